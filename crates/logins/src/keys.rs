//! Chrome's encryption of cookie values.

use aes::cipher::{BlockModeDecrypt, KeyIvInit, block_padding::Pkcs7};
use aes_gcm::{Aes256Gcm, KeyInit, aead::Aead};
use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256};
use tabmux_os::Os;

use crate::Skip;

// These are Chrome's constants on Linux and macOS.
const SALT: &[u8] = b"saltysalt";
const CBC_IV: [u8; 16] = [b' '; 16];

/// The keys that a store's values may be under.
pub struct Keys {
    os: Os,
    /// The AES-128 keys of Linux and macOS, each derived from a password.
    cbc_keys: Vec<[u8; 16]>,
    windows_key: Option<[u8; 32]>,
}

impl Keys {
    /// Starts with the fixed keys that Chrome uses where it has no keyring.
    pub fn new(os: Os) -> Self {
        let mut keys = Self {
            os,
            cbc_keys: Vec::new(),
            windows_key: None,
        };
        match os {
            Os::Linux => {
                keys.add(b"peanuts");
                keys.add(b"");
            }
            Os::MacOs => keys.add(b"mock_password"),
            Os::Windows => {}
        }
        keys
    }

    /// Adds the key for a password from the keyring.
    pub fn add(&mut self, password: &[u8]) {
        let rounds = if self.os == Os::MacOs { 1003 } else { 1 };
        let key = pbkdf2::pbkdf2_hmac_array::<sha1::Sha1, 16>(password, SALT, rounds);
        self.cbc_keys.push(key);
    }

    /// Adds the key of a profile on Windows, from the text of its `Local State`. `unprotect` is the system's
    /// decryption. Internal to tabmux.
    #[doc(hidden)]
    pub fn add_from_local_state(
        &mut self,
        local_state: &[u8],
        unprotect: impl Fn(&[u8]) -> std::io::Result<Vec<u8>>,
    ) -> Result<(), String> {
        let Some(protected) = protected_key(local_state) else {
            return Err("the profile has no key".to_owned());
        };
        let key = match unprotect(&protected) {
            Ok(key) => key,
            Err(error) => {
                return Err(format!(
                    "Windows did not decrypt the profile's key ({error})"
                ));
            }
        };
        let Ok(key) = key.try_into() else {
            return Err("the profile's key has the wrong length".to_owned());
        };
        self.windows_key = Some(key);
        Ok(())
    }

    /// Decrypts a cookie's value. The first three bytes name the scheme. Inside, Chrome has put a hash of the cookie's
    /// domain before the value, which also shows whether the key was right.
    pub(crate) fn decrypt(&self, domain: &str, encrypted: &[u8]) -> Result<Vec<u8>, Skip> {
        let domain_hash = Sha256::digest(domain);
        let is_windows = self.os == Os::Windows;
        let value = match encrypted.split_at_checked(3) {
            Some((b"v10", body)) if is_windows => self.decrypt_gcm(body, &domain_hash),
            Some((b"v10" | b"v11", body)) if !is_windows => self.decrypt_cbc(body, &domain_hash),
            Some((b"v12" | b"v20", _)) => return Err(Skip::AppBound),
            _ => None,
        };
        value.ok_or(Skip::Undecryptable)
    }

    /// Tries each key. A wrong one gives bad padding or a wrong hash.
    fn decrypt_cbc(&self, body: &[u8], domain_hash: &[u8]) -> Option<Vec<u8>> {
        for key in &self.cbc_keys {
            let cipher = cbc::Decryptor::<aes::Aes128>::new(key.into(), &CBC_IV.into());
            if let Ok(plain) = cipher.decrypt_padded_vec::<Pkcs7>(body)
                && let Some(value) = plain.strip_prefix(domain_hash)
            {
                return Some(value.to_vec());
            }
        }
        None
    }

    /// On Windows, Chrome binds cookies to itself only in its default folder. In any other, such as a kept browser's,
    /// they are under AES-GCM with the profile's key.
    fn decrypt_gcm(&self, body: &[u8], domain_hash: &[u8]) -> Option<Vec<u8>> {
        let key = self.windows_key?;
        let (nonce, encrypted) = body.split_first_chunk::<12>()?;
        let cipher = Aes256Gcm::new(&key.into());
        // The error says no more than that the key or the data is wrong.
        let plain = cipher.decrypt(nonce.into(), encrypted).ok()?;
        let value = plain.strip_prefix(domain_hash)?;
        Some(value.to_vec())
    }
}

/// The profile's key as Windows has encrypted it. A damaged `Local State` counts as one that has no key.
fn protected_key(local_state: &[u8]) -> Option<Vec<u8>> {
    let state: serde_json::Value = serde_json::from_slice(local_state).ok()?;
    let encoded = state["os_crypt"]["encrypted_key"].as_str()?;
    let tagged = BASE64_STANDARD.decode(encoded).ok()?;
    let protected = tagged.strip_prefix(b"DPAPI")?;
    Some(protected.to_vec())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// "secret" for example.com under the Keychain password "hunter2", made with Python's hashlib and OpenSSL.
    const FROM_A_MAC: &[u8] = b"v10\
        \xe1\xd0\x29\x20\xc0\x76\xd7\xe9\xac\x3b\x2d\x92\x90\x85\x42\x53\x00\x9a\xea\x95\x99\x90\xe9\xbe\
        \xb5\xb1\x78\x24\x72\x81\x28\xc7\x89\x6a\x67\x16\x1a\x3e\x0c\x84\xb4\x3d\xc9\x23\x41\x17\x24\x9f";

    #[test]
    fn the_macos_key_opens_only_its_own_domains_value() {
        let mut keys = Keys::new(Os::MacOs);
        assert_eq!(
            keys.decrypt("example.com", FROM_A_MAC),
            Err(Skip::Undecryptable)
        );
        keys.add(b"hunter2");
        assert_eq!(keys.decrypt("example.com", FROM_A_MAC).unwrap(), b"secret");
        assert_eq!(
            keys.decrypt("other.com", FROM_A_MAC),
            Err(Skip::Undecryptable)
        );
    }

    /// "secret" for example.com under a key of 32 sevens, made with Node.js.
    const FROM_WINDOWS: &str = "djEwAQEBAQEBAQEBAQEB1ZgvQX4QVauP41Aw8AOSRLaTO1+Hugu4S+NRN+B6L/yx12vC+Weh4kSdDrY5Q8MVz+tjaR1P";

    #[test]
    fn a_kept_profiles_cookies_on_windows_open_with_its_key_and_app_bound_ones_never() {
        let sealed = BASE64_STANDARD.decode(FROM_WINDOWS).unwrap();
        let mut keys = Keys::new(Os::Windows);
        assert_eq!(
            keys.decrypt("example.com", &sealed),
            Err(Skip::Undecryptable)
        );

        let unprotect = |protected: &[u8]| Ok(protected.repeat(32));
        assert!(keys.add_from_local_state(b"{}", unprotect).is_err());
        let encoded_key = BASE64_STANDARD.encode(b"DPAPI\x07");
        let state = serde_json::json!({"os_crypt": {"encrypted_key": encoded_key}});
        keys.add_from_local_state(state.to_string().as_bytes(), unprotect)
            .unwrap();
        assert_eq!(keys.decrypt("example.com", &sealed).unwrap(), b"secret");
        assert_eq!(keys.decrypt("other.com", &sealed), Err(Skip::Undecryptable));
        assert_eq!(keys.decrypt("example.com", b"v20..."), Err(Skip::AppBound));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..Default::default() })]

        #[test]
        fn noise_never_passes_for_a_value(tag in "v1[0-2]|", body in prop::collection::vec(any::<u8>(), 0..70)) {
            let noise = [tag.as_bytes(), &body].concat();
            prop_assert!(Keys::new(Os::Linux).decrypt("a.test", &noise).is_err());
        }
    }
}
