//! Reading the cookies of some sites out of a profile on disk, and decrypting them.

use std::{collections::BTreeMap, fs, path::Path};

use tabmux_base::{
    problem::{Problem, Result},
    refusal,
    sync::in_background,
};
use tabmux_chrome::Env;
use tabmux_logins::{Brand, Keys, Sealed, Skip, Store, StoreError, all_brands};
use tabmux_os::Os;

use super::SIGN_IN_THERE;
use crate::{
    keyring::{Keyring, session_bus},
    login_data::CopiedCookies,
};

impl CopiedCookies {
    /// Reads a profile on disk. The keyring is asked only if a wanted cookie needs it. `env` is the caller's desktop.
    pub async fn read(
        profile: &Path,
        wanted: impl Fn(&str) -> bool + Send + 'static,
        keyring: &Keyring,
        env: &Env,
    ) -> Result<Self> {
        let path = profile.to_owned();
        let sealed = in_background(move || peek(&path, wanted)).await?;
        let mut keys = Keys::new(Os::CURRENT);
        let keyring_trouble = add_password(&mut keys, &sealed, profile, keyring, env)
            .await
            .err();
        let mut copied = Self {
            keyring_trouble,
            ..Self::default()
        };
        for cookie in &sealed {
            match cookie.open(&keys) {
                Ok(cookie) => copied.cookies.push(cookie),
                Err(why) => copied.skipped.push((cookie.cookie.domain.clone(), why)),
            }
        }
        let now = jiff::Timestamp::now().as_second() as f64;
        copied.skip(Skip::Expired, |cookie| cookie.has_expired(now));
        Ok(copied)
    }

    /// What to do if cookies could not be decrypted.
    pub fn advice(&self, skipped: &BTreeMap<Skip, usize>) -> Option<String> {
        if skipped.contains_key(&Skip::AppBound) {
            let why = match Os::CURRENT {
                Os::Linux => {
                    "Their key is the desktop's secret portal's, which gives it to that browser alone"
                }
                Os::MacOs | Os::Windows => "They are app-bound: only that browser can decrypt them",
            };
            return Some(format!("{why}. Instead, {SIGN_IN_THERE}."));
        }
        if !skipped.contains_key(&Skip::Undecryptable) {
            return None;
        }
        let why = self
            .keyring_trouble
            .as_deref()
            .unwrap_or("the keyring has no password that fits");
        Some(format!(
            "They could not be decrypted: {why}. Run tabmux in your desktop session with the keyring unlocked, or {SIGN_IN_THERE}."
        ))
    }
}

/// The cookies in a profile whose domain `wanted` picks, with their values unread. Blocks.
pub fn peek(profile: &Path, wanted: impl Fn(&str) -> bool) -> Result<Vec<Sealed>> {
    let Some(store) = Store::of(profile) else {
        return Ok(Vec::new());
    };
    store
        .read(wanted)
        .map_err(|error| explain_store_error(&error))
}

/// As in "1 expired, 2 denied".
pub fn describe_skips(skipped: &BTreeMap<Skip, usize>) -> String {
    let mut parts = Vec::new();
    for (why, count) in skipped {
        let json = serde_json::to_string(why).unwrap_or_default();
        let words = json.trim_matches('"').replace('_', " ");
        parts.push(format!("{count} {words}"));
    }
    parts.join(", ")
}

fn explain_store_error(error: &StoreError) -> Problem {
    if let StoreError::Unreadable(file) = error
        && fs::File::open(file).is_err_and(|error| refusal::is_refusal(&error))
    {
        return refusal::of_profile(file);
    }
    let next = match error {
        _ if Os::CURRENT == Os::Windows => format!("On Windows, {SIGN_IN_THERE}."),
        StoreError::Locked(_) => {
            "Try again in a moment. If it stays so, start that browser and quit it.".to_owned()
        }
        StoreError::UnknownVersion(..) => {
            format!("Update tabmux or that browser, or {SIGN_IN_THERE}.")
        }
        _ => "Choose another profile with --from; `tabmux logins sources` lists them.".to_owned(),
    };
    Problem::invalid(format!("the cookie file {error}"), next)
}

/// Adds the keyring's password for this profile to `keys`, if any of the cookies needs it.
async fn add_password(
    keys: &mut Keys,
    sealed: &[Sealed],
    profile: &Path,
    keyring: &Keyring,
    env: &Env,
) -> Result<(), String> {
    let count_locked = |keys: &Keys| {
        sealed
            .iter()
            .filter(|cookie| matches!(cookie.open(keys), Err(Skip::Undecryptable)))
            .count()
    };
    let locked = count_locked(keys);
    if locked == 0 {
        return Ok(());
    }
    if Os::CURRENT == Os::Windows {
        let mut file = profile.join("Local State");
        if !file.exists() {
            file = profile.with_file_name("Local State");
        }
        let state = tokio::fs::read(&file)
            .await
            .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        return keys.add_from_local_state(&state, tabmux_os::unprotect);
    }
    let bus = session_bus(env);
    for name in keyring_names(Os::CURRENT, profile) {
        if let Some(password) = keyring.password(name, bus.as_deref()).await? {
            keys.add(&password);
        }
        // A profile has one password, so what the right one leaves locked is damaged.
        if count_locked(keys) < locked {
            break;
        }
    }
    Ok(())
}

/// The keyring items that may hold a profile's password, likeliest first.
fn keyring_names(os: Os, profile: &Path) -> Vec<&'static str> {
    let data_dirs = profile.ancestors().take(2);
    let own = data_dirs.filter_map(|dir| Brand::of_folder(dir, os)).last();
    let mut names = Vec::from_iter(own.map(|brand| brand.keyring_name(os)));
    // The Keychain asks the person about each item, so there no other browser's is tried on the off chance.
    if os == Os::MacOs && own.is_some() {
        return names;
    }
    for brand in all_brands() {
        if !names.contains(&brand.keyring_name(os)) {
            names.push(brand.keyring_name(os));
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keychain_is_asked_for_a_known_browsers_item_alone() {
        assert_eq!(
            keyring_names(Os::MacOs, "/u/Microsoft Edge/Default".as_ref()),
            ["Microsoft Edge"]
        );
        assert_eq!(
            keyring_names(Os::MacOs, "/u/Arc/User Data/Default".as_ref()),
            ["Arc"]
        );
        assert_eq!(
            keyring_names(Os::MacOs, "/u/com.operasoftware.Opera".as_ref()),
            ["Opera"]
        );
        assert_eq!(
            keyring_names(Os::MacOs, "/u/tabmux/profiles/work/Default".as_ref()),
            [
                "Chrome",
                "Chromium",
                "Microsoft Edge",
                "Brave",
                "Arc",
                "Vivaldi",
                "Opera"
            ]
        );
        assert_eq!(
            keyring_names(Os::Linux, "/u/microsoft-edge/Default".as_ref()),
            ["chromium", "chrome", "brave"]
        );
    }
}
