//! Files and folders that only their owner may read.

use std::{
    fs, io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

/// Creates the folder and its missing parents. One that exists is left as it is. Blocks.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
}

/// Options under which a created file is private.
pub fn private_file() -> fs::OpenOptions {
    let mut options = fs::File::options();
    options.mode(0o600);
    options
}

/// A path to `dir` that is short enough to be Chrome's `TMPDIR`: Chrome binds a socket some fifty bytes below it, and
/// aborts if that is too long. For a deep folder this is a symlink in `/tmp`, named after the unique `id`.
/// Blocks.
pub fn short_alias(dir: &Path, id: &str) -> io::Result<PathBuf> {
    const MAX_TMPDIR_BYTES: usize = 50;
    if dir.as_os_str().len() <= MAX_TMPDIR_BYTES {
        return Ok(dir.to_owned());
    }
    let alias = alias_path(id);
    if fs::read_link(&alias).is_ok_and(|target| target == dir) {
        return Ok(alias);
    }
    symlink(dir, &alias)?;
    Ok(alias)
}

/// Removes the link that [`short_alias`] made, if it made one. Blocks.
pub fn remove_short_alias(dir: &Path, id: &str) -> io::Result<()> {
    let alias = alias_path(id);
    let is_ours = fs::read_link(&alias).is_ok_and(|target| target == dir);
    if is_ours {
        fs::remove_file(alias)?;
    }
    Ok(())
}

fn alias_path(id: &str) -> PathBuf {
    format!("/tmp/tabmux-{id}").into()
}

/// Lets everyone read and run the file. Blocks.
pub fn make_executable(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(0o755))
}
