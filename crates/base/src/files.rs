//! Copying and replacing folders and files, so that a crash leaves the old or the new and nothing between.

use std::{
    fs, io,
    io::Write,
    path::{Path, PathBuf},
};

/// Copies a folder, sharing blocks where the file system can. Entries whose path `left_out` picks are passed over.
/// Blocks.
pub fn clone_tree(from: &Path, to: &Path, left_out: &impl Fn(&Path) -> bool) -> io::Result<()> {
    tabmux_os::create_private_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let kind = entry.file_type()?;
        let source = entry.path();
        if left_out(&source) {
            continue;
        }
        let target = to.join(entry.file_name());
        if kind.is_dir() {
            clone_tree(&source, &target, left_out)?;
        } else if kind.is_symlink() {
            tabmux_os::link_path(&fs::read_link(source)?, &target)?;
        } else if kind.is_file() {
            reflink_copy::reflink_or_copy(source, target)?;
        }
    }
    Ok(())
}

/// A folder that is not there counts as removed. Blocks.
pub fn remove_tree(dir: &Path) -> io::Result<()> {
    match fs::remove_dir_all(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// For a file that nobody needs any more, and that may be gone already. Blocks.
pub fn remove_file_or_log(file: &Path) {
    if let Err(error) = fs::remove_file(file)
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!("cannot remove {}: {error}", file.display());
    }
}

/// Moves `new` to `place`. If that is cut short, [`recover`] brings the old one back. Blocks.
pub fn swap_in(new: &Path, place: &Path) -> io::Result<()> {
    recover(place)?;
    tabmux_os::create_private_dir(place.parent().unwrap_or(place))?;
    if place.exists() {
        fs::rename(place, displaced(place))?;
    }
    let moved = fs::rename(new, place);
    recover(place)?;
    moved
}

/// Finishes or undoes a [`swap_in`] that was cut short. Blocks.
pub fn recover(place: &Path) -> io::Result<()> {
    match (displaced(place).exists(), place.exists()) {
        (true, false) => fs::rename(displaced(place), place),
        (true, true) => remove_tree(&displaced(place)),
        (false, _) => Ok(()),
    }
}

/// Writes a private file that readers see whole or not at all. Blocks.
pub fn write_whole(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    draft_of(path, content.as_ref())?.persist(path)?;
    Ok(())
}

/// Like [`write_whole`], for what a power cut must not lose, such as a login that the person made by hand. Blocks.
pub fn write_lasting(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    let draft = draft_of(path, content.as_ref())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}

fn draft_of(path: &Path, content: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let dir = path.parent().unwrap_or(path);
    tabmux_os::create_private_dir(dir)?;
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.write_all(content)?;
    Ok(draft)
}

fn displaced(place: &Path) -> PathBuf {
    place.with_added_extension("old")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_swap_that_fails_or_is_cut_short_keeps_the_old_folder() {
        let dir = tempfile::tempdir().unwrap();
        let place = dir.path().join("base");
        write_whole(&place.join("file"), "old").unwrap();
        assert!(swap_in(&dir.path().join("missing"), &place).is_err());
        fs::rename(&place, displaced(&place)).unwrap();
        recover(&place).unwrap();
        assert_eq!(fs::read_to_string(place.join("file")).unwrap(), "old");
    }
}
