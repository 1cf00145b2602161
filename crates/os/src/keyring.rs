//! The password that a browser keeps in the system's keyring. The system may ask the person first.

/// `name` is the browser's name there. `bus` is the session bus's address, where there is such a thing.
#[cfg(target_os = "linux")]
pub async fn browser_password(name: &str, bus: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    use secret_service::{EncryptionType, SecretService};
    let bus = bus.ok_or("there is no session bus (DBUS_SESSION_BUS_ADDRESS is not set)")?;
    let fetch = async {
        let connection = zbus::connection::Builder::address(bus).build().await?;
        let service = SecretService::connect_with_existing(EncryptionType::Dh, connection).await?;
        let found = service.search_items([("application", name)].into()).await?;
        for item in found.unlocked.iter().chain(&found.locked) {
            item.unlock().await?;
            // Chrome keeps a dummy item beside its password.
            if item.get_label().await?.ends_with("Safe Storage") {
                return item.get_secret().await.map(Some);
            }
        }
        Ok::<_, secret_service::Error>(None)
    };
    fetch
        .await
        .map_err(|error| format!("the Secret Service failed: {error}"))
}

#[cfg(target_os = "macos")]
pub async fn browser_password(name: &str, _bus: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    const ITEM_NOT_FOUND: i32 = -25300;
    let name = name.to_owned();
    let fetch = move || {
        security_framework::passwords::get_generic_password(&format!("{name} Safe Storage"), &name)
    };
    match tokio::task::spawn_blocking(fetch)
        .await
        .map_err(|error| error.to_string())?
    {
        Err(error) if error.code() == ITEM_NOT_FOUND => Ok(None),
        fetched => fetched
            .map(Some)
            .map_err(|error| format!("the Keychain refused: {error}")),
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub async fn browser_password(_name: &str, _bus: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    Ok(None)
}

/// Decrypts what Windows' data protection has encrypted for this user. Internal to tabmux.
#[doc(hidden)]
#[cfg(windows)]
pub fn unprotect(protected: &[u8]) -> std::io::Result<Vec<u8>> {
    use std::ptr::{null, null_mut};

    use windows_sys::Win32::{
        Foundation::LocalFree,
        Security::Cryptography::{
            CRYPT_INTEGER_BLOB, CRYPTPROTECT_UI_FORBIDDEN, CryptUnprotectData,
        },
    };
    let length = u32::try_from(protected.len()).map_err(std::io::Error::other)?;
    let input = CRYPT_INTEGER_BLOB {
        cbData: length,
        pbData: protected.as_ptr().cast_mut(),
    };
    let mut output = CRYPT_INTEGER_BLOB::default();
    // SAFETY: the input is only read. On success the output is a buffer of that length, which we copy and then free.
    unsafe {
        if CryptUnprotectData(
            &input,
            null_mut(),
            null(),
            null(),
            null(),
            CRYPTPROTECT_UI_FORBIDDEN,
            &mut output,
        ) == 0
        {
            return Err(std::io::Error::last_os_error());
        }
        let plain = std::slice::from_raw_parts(output.pbData, output.cbData as usize).to_vec();
        LocalFree(output.pbData.cast());
        Ok(plain)
    }
}

/// Only Windows has that protection. Internal to tabmux.
#[doc(hidden)]
#[cfg(not(windows))]
pub fn unprotect(_protected: &[u8]) -> std::io::Result<Vec<u8>> {
    Err(std::io::ErrorKind::Unsupported.into())
}

#[cfg(all(test, windows))]
mod tests {
    use std::ptr::null;

    use windows_sys::Win32::Security::Cryptography::{CRYPT_INTEGER_BLOB, CryptProtectData};

    #[test]
    fn what_windows_protects_for_this_user_is_read_back() {
        let mut key = [7_u8; 32];
        let input = CRYPT_INTEGER_BLOB {
            cbData: 32,
            pbData: key.as_mut_ptr(),
        };
        let mut output = CRYPT_INTEGER_BLOB::default();
        // SAFETY: the input is valid, and on success the output is a buffer of that length, which is never freed.
        let protected = unsafe {
            assert_ne!(
                CryptProtectData(&input, null(), null(), null(), null(), 0, &mut output),
                0
            );
            std::slice::from_raw_parts(output.pbData, output.cbData as usize)
        };
        assert_eq!(super::unprotect(protected).unwrap(), key);
        assert!(super::unprotect(&key).is_err());
    }
}
