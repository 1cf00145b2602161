//! The cache that Chrome keeps outside a profile.
//!
//! For a profile below the user's settings folder (`~/Library/Application Support`, or `~/.config`), Chrome puts the
//! HTTP and code caches at the same relative path below the user's cache folder. They hold pages that were fetched
//! with the profile's logins, so they must go when it does.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use tabmux_os::Os;

/// Where Chrome puts the caches of the profiles in `folder`, if that is not `folder` itself. Internal to tabmux.
#[doc(hidden)]
pub fn outside_cache(folder: &Path) -> Option<PathBuf> {
    let settings = dirs::config_dir()?;
    let caches = dirs::cache_dir()?;
    cache_of(Os::CURRENT, &settings, &caches, folder)
}

/// Removes that cache, and the folders above it that this leaves empty. Blocks. Internal to tabmux.
#[doc(hidden)]
pub fn remove_outside_cache(folder: &Path) -> io::Result<()> {
    let Some(cache) = outside_cache(folder) else {
        return Ok(());
    };
    let Some(caches) = dirs::cache_dir() else {
        return Ok(());
    };
    match fs::remove_dir_all(&cache) {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) => return Err(error),
    }
    for parent in cache.ancestors().skip(1) {
        if parent == caches {
            break;
        }
        // This fails at the first folder that still holds something.
        if fs::remove_dir(parent).is_err() {
            break;
        }
    }
    Ok(())
}

fn cache_of(os: Os, settings: &Path, caches: &Path, folder: &Path) -> Option<PathBuf> {
    if os == Os::Windows {
        return None;
    }
    let relative = folder.strip_prefix(settings).ok()?;
    // The result gets deleted, so it must lie strictly below the user's cache folder.
    let is_plain = relative
        .components()
        .all(|part| matches!(part, Component::Normal(_)));
    if relative.as_os_str().is_empty() || !is_plain {
        return None;
    }
    Some(caches.join(relative))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cache(os: Os, folder: &str) -> Option<PathBuf> {
        let settings = Path::new("/u/Library/Application Support");
        let caches = Path::new("/u/Library/Caches");
        cache_of(os, settings, caches, Path::new(folder))
    }

    #[test]
    fn only_a_folder_below_the_settings_folder_has_an_outside_cache() {
        let running = "/u/Library/Application Support/tabmux/running/1a";
        let expected = PathBuf::from("/u/Library/Caches/tabmux/running/1a");
        assert_eq!(cache(Os::MacOs, running), Some(expected));
        assert_eq!(cache(Os::Windows, running), None);
        for folder in [
            "/tmp/running/1a",
            "/u/Library/Application Support",
            "/u/Library/Application Support/../x",
        ] {
            assert_eq!(cache(Os::MacOs, folder), None, "{folder}");
        }
    }
}
