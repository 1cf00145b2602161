//! Taking a mutex.

use std::{
    sync::{Mutex, MutexGuard, PoisonError, TryLockError},
    time::Duration,
};

/// A panic in one task must not take the others with it, so poisoning is ignored.
#[track_caller]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // In tests, taking a lock twice fails and says where.
    let stuck = || {
        (0..2000).all(|_| {
            matches!(mutex.try_lock(), Err(TryLockError::WouldBlock)) && {
                std::thread::sleep(Duration::from_millis(1));
                true
            }
        })
    };
    debug_assert!(!stuck(), "deadlock");
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
