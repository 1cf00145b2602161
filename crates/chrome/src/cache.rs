//! The cache that Chrome keeps outside a profile.
//!
//! For a profile below the user's settings folder (`~/Library/Application Support`, or `~/.config`), Chrome puts the
//! HTTP and code caches at the same relative path below the user's cache folder. They hold pages that were fetched
//! with the profile's logins, so they must go when it does.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use tabmux_os::Os;

/// Where Chrome puts the caches of the profiles in `folder`, if that is not `folder` itself. Internal to tabmux.
#[doc(hidden)]
pub fn outside_cache(folder: &Path) -> Option<PathBuf> {
    twin_of(
        Os::CURRENT,
        &dirs::config_dir()?,
        &dirs::cache_dir()?,
        folder,
    )
}

/// Removes that cache, and the folders above it that this leaves empty. Blocks. Internal to tabmux.
#[doc(hidden)]
pub fn remove_outside_cache(folder: &Path) -> io::Result<()> {
    let (Some(twin), Some(caches)) = (outside_cache(folder), dirs::cache_dir()) else {
        return Ok(());
    };
    match fs::remove_dir_all(&twin) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        removed => removed?,
    }
    for parent in twin.ancestors().skip(1) {
        if parent == caches || fs::remove_dir(parent).is_err() {
            break;
        }
    }
    Ok(())
}

fn twin_of(os: Os, settings: &Path, caches: &Path, folder: &Path) -> Option<PathBuf> {
    let relative = folder.strip_prefix(settings).ok()?;
    let is_plain = relative
        .components()
        .all(|part| matches!(part, std::path::Component::Normal(_)));
    if os == Os::Windows || relative.as_os_str().is_empty() || !is_plain {
        return None;
    }
    Some(caches.join(relative))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_folder_below_the_settings_folder_has_a_twin() {
        let twin = |os, folder: &str| {
            twin_of(
                os,
                "/u/Library/Application Support".as_ref(),
                "/u/Library/Caches".as_ref(),
                folder.as_ref(),
            )
        };
        let running = "/u/Library/Application Support/tabmux/running/1a";
        assert_eq!(
            twin(Os::MacOs, running),
            Some("/u/Library/Caches/tabmux/running/1a".into())
        );
        assert_eq!(twin(Os::Windows, running), None);
        for folder in [
            "/tmp/running/1a",
            "/u/Library/Application Support",
            "/u/Library/Application Support/../x",
        ] {
            assert_eq!(twin(Os::MacOs, folder), None, "{folder}");
        }
    }
}
