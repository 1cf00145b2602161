//! Windows' data protection, under which Chrome keeps a profile's key.

use std::io;

/// Decrypts what Windows' data protection has encrypted for this user. Blocks. Internal to tabmux.
#[doc(hidden)]
#[cfg(windows)]
pub fn unprotect(protected: &[u8]) -> io::Result<Vec<u8>> {
    use std::ptr::{null, null_mut};

    use windows_sys::Win32::{
        Foundation::LocalFree,
        Security::Cryptography::{
            CRYPT_INTEGER_BLOB, CRYPTPROTECT_UI_FORBIDDEN, CryptUnprotectData,
        },
    };
    let length = u32::try_from(protected.len()).map_err(io::Error::other)?;
    let input = CRYPT_INTEGER_BLOB {
        cbData: length,
        pbData: protected.as_ptr().cast_mut(),
    };
    let mut output = CRYPT_INTEGER_BLOB::default();
    // SAFETY: the input is only read, and the output is a live value.
    let succeeded = unsafe {
        CryptUnprotectData(
            &input,
            null_mut(),
            null(),
            null(),
            null(),
            CRYPTPROTECT_UI_FORBIDDEN,
            &mut output,
        )
    };
    crate::windows::check(succeeded)?;
    // SAFETY: after a success the output is a buffer of that length, which is copied before it is freed.
    unsafe {
        let plain = std::slice::from_raw_parts(output.pbData, output.cbData as usize).to_vec();
        LocalFree(output.pbData.cast());
        Ok(plain)
    }
}

/// Only Windows has that protection. Internal to tabmux.
#[doc(hidden)]
#[cfg(not(windows))]
pub fn unprotect(_protected: &[u8]) -> io::Result<Vec<u8>> {
    Err(io::ErrorKind::Unsupported.into())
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
