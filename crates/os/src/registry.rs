//! Windows' registry.

use std::io;

/// Whether the machine's or the user's registry has this value. Blocks. Internal to tabmux.
#[doc(hidden)]
#[cfg(windows)]
pub fn has_registry_value(key: &str, name: &str) -> io::Result<bool> {
    /// `ERROR_FILE_NOT_FOUND`, as an `HRESULT`.
    const NOT_FOUND: i32 = 0x8007_0002_u32.cast_signed();
    for root in [
        windows_registry::LOCAL_MACHINE,
        windows_registry::CURRENT_USER,
    ] {
        match root.open(key).and_then(|key| key.get_type(name)) {
            Ok(_) => return Ok(true),
            Err(error) if error.code().0 == NOT_FOUND => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(false)
}

/// Other systems have no registry, and so no value in it. Internal to tabmux.
#[doc(hidden)]
#[cfg(not(windows))]
pub fn has_registry_value(_key: &str, _name: &str) -> io::Result<bool> {
    Ok(false)
}

#[cfg(all(test, windows))]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_seen_only_while_it_is_there() {
        let key = format!(r"SOFTWARE\tabmux-test-{}", std::process::id());
        assert!(!has_registry_value(&key, "UserDataDir").unwrap());
        let created = windows_registry::CURRENT_USER.create(&key).unwrap();
        created.set_string("UserDataDir", "x").unwrap();
        drop(created);
        let has_set_value = has_registry_value(&key, "UserDataDir").unwrap();
        let has_other_value = has_registry_value(&key, "Other").unwrap();
        windows_registry::CURRENT_USER.remove_tree(&key).unwrap();
        assert!(has_set_value);
        assert!(!has_other_value);
    }
}
