//! Sharing state between tasks, and keeping work that blocks off their thread.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks the mutex even if a task has panicked while it held it, since that must not take the other tasks with it.
///
/// The tasks share one thread, so locking a mutex twice hangs for good. Hold a guard only within the type that owns
/// the mutex, and call nothing of another type's meanwhile that could come back to it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts work that blocks on another thread, and gives a future for its result. A panic there goes on here.
pub fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = T> {
    let task = tokio::task::spawn_blocking(work);
    async move {
        match task.await {
            Ok(output) => output,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The work was cancelled, which happens only as the runtime shuts down and drops this task too.
            Err(_) => std::future::pending().await,
        }
    }
}

/// Evaluates an expression on another thread, moving what it names there. Await the result.
///
/// The crates that carry CDP traffic forbid calls that block, in their `clippy.toml`. This is the way around that.
#[macro_export]
macro_rules! blocking {
    ($work:expr) => {
        $crate::sync::in_background(move || {
            #[allow(
                clippy::disallowed_methods,
                clippy::let_and_return,
                clippy::let_unit_value
            )]
            let output = $work;
            output
        })
    };
}

/// Runs a future that blocks now and then. Call it only within [`blocking!`]. Blocks.
pub fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Handle::current().block_on(future)
}
