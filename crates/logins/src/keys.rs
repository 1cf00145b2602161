//! Chrome's encryption of cookie values.

use aes::cipher::{BlockModeDecrypt, KeyIvInit, block_padding::Pkcs7};
use aes_gcm::{Aes256Gcm, KeyInit, aead::Aead};
use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256};
use tabmux_os::Os;

use crate::Skip;

/// The keys that a store's values may be under.
pub struct Keys {
    os: Os,
    keys: Vec<[u8; 16]>,
    windows_key: Option<[u8; 32]>,
}

impl Keys {
    /// Starts with the fixed keys that Chrome uses where it has no keyring.
    pub fn new(os: Os) -> Self {
        let mut keys = Self {
            os,
            keys: Vec::new(),
            windows_key: None,
        };
        match os {
            Os::Linux => [&b"peanuts"[..], b""]
                .into_iter()
                .for_each(|password| keys.add(password)),
            Os::MacOs => keys.add(b"mock_password"),
            Os::Windows => {}
        }
        keys
    }

    /// Adds the key for a password from the keyring.
    pub fn add(&mut self, password: &[u8]) {
        let rounds = if self.os == Os::MacOs { 1003 } else { 1 };
        self.keys.push(pbkdf2::pbkdf2_hmac_array::<sha1::Sha1, 16>(
            password,
            b"saltysalt",
            rounds,
        ));
    }

    /// Adds the key of a profile on Windows, from the text of its `Local State`. `unprotect` is the system's decryption.
    /// Internal to tabmux.
    #[doc(hidden)]
    pub fn add_from_local_state(
        &mut self,
        local_state: &[u8],
        unprotect: impl Fn(&[u8]) -> std::io::Result<Vec<u8>>,
    ) -> Result<(), String> {
        let state: serde_json::Value = serde_json::from_slice(local_state).unwrap_or_default();
        let stored = state["os_crypt"]["encrypted_key"]
            .as_str()
            .and_then(|text| BASE64_STANDARD.decode(text).ok());
        let protected = stored
            .as_deref()
            .and_then(|key| key.strip_prefix(b"DPAPI"))
            .ok_or("the profile has no key")?;
        let key = unprotect(protected)
            .map_err(|error| format!("Windows did not decrypt the profile's key ({error})"))?;
        self.windows_key = Some(
            key.try_into()
                .map_err(|_| "the profile's key has the wrong length")?,
        );
        Ok(())
    }

    /// The value is prefixed with a hash of its domain, which also shows whether the key was right.
    pub(crate) fn open(&self, domain: &str, sealed: &[u8]) -> Result<Vec<u8>, Skip> {
        let hash = Sha256::digest(domain);
        let body = match sealed.split_at_checked(3) {
            Some((b"v10", body)) if self.os == Os::Windows => {
                return self.open_on_windows(body, &hash).ok_or(Skip::Undecryptable);
            }
            Some((b"v10" | b"v11", body)) if self.os != Os::Windows => body,
            Some((b"v12" | b"v20", _)) => return Err(Skip::AppBound),
            _ => return Err(Skip::Undecryptable),
        };
        let with = |key: &[u8; 16]| {
            let cipher = cbc::Decryptor::<aes::Aes128>::new(key.into(), &[b' '; 16].into());
            Some(
                cipher
                    .decrypt_padded_vec::<Pkcs7>(body)
                    .ok()?
                    .strip_prefix(hash.as_slice())?
                    .to_vec(),
            )
        };
        self.keys.iter().find_map(with).ok_or(Skip::Undecryptable)
    }

    /// Chrome binds cookies to itself only in its default folder. In any other, such as a kept browser's, they are
    /// under AES-GCM with the profile's key.
    fn open_on_windows(&self, body: &[u8], domain_hash: &[u8]) -> Option<Vec<u8>> {
        let (nonce, encrypted) = body.split_first_chunk::<12>()?;
        let plain = Aes256Gcm::new(&self.windows_key?.into())
            .decrypt(nonce.into(), encrypted)
            .ok()?;
        Some(plain.strip_prefix(domain_hash)?.to_vec())
    }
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
            keys.open("example.com", FROM_A_MAC),
            Err(Skip::Undecryptable)
        );
        keys.add(b"hunter2");
        assert_eq!(keys.open("example.com", FROM_A_MAC).unwrap(), b"secret");
        assert_eq!(keys.open("other.com", FROM_A_MAC), Err(Skip::Undecryptable));
    }

    /// "secret" for example.com under a key of 32 sevens, made with Node.js.
    const FROM_WINDOWS: &str = "djEwAQEBAQEBAQEBAQEB1ZgvQX4QVauP41Aw8AOSRLaTO1+Hugu4S+NRN+B6L/yx12vC+Weh4kSdDrY5Q8MVz+tjaR1P";

    #[test]
    fn a_kept_profiles_cookies_on_windows_open_with_its_key_and_app_bound_ones_never() {
        let sealed = BASE64_STANDARD.decode(FROM_WINDOWS).unwrap();
        let mut keys = Keys::new(Os::Windows);
        assert_eq!(keys.open("example.com", &sealed), Err(Skip::Undecryptable));

        let unprotect = |protected: &[u8]| Ok(protected.repeat(32));
        assert!(keys.add_from_local_state(b"{}", unprotect).is_err());
        let state = serde_json::json!({"os_crypt": {"encrypted_key": BASE64_STANDARD.encode(b"DPAPI\x07")}});
        keys.add_from_local_state(state.to_string().as_bytes(), unprotect)
            .unwrap();
        assert_eq!(keys.open("example.com", &sealed).unwrap(), b"secret");
        assert_eq!(keys.open("other.com", &sealed), Err(Skip::Undecryptable));
        assert_eq!(keys.open("example.com", b"v20..."), Err(Skip::AppBound));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..Default::default() })]

        #[test]
        fn noise_never_passes_for_a_value(tag in "v1[0-2]|", body in prop::collection::vec(any::<u8>(), 0..70)) {
            prop_assert!(Keys::new(Os::Linux).open("a.test", &[tag.as_bytes(), &body].concat()).is_err());
        }
    }
}
