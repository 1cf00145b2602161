//! Files and folders that only their owner may read.

use std::{
    fs, io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

/// Creates the folder and its missing parents. One that exists is left as it is.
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
pub fn short_alias(dir: &Path, id: &str) -> io::Result<PathBuf> {
    if dir.as_os_str().len() <= 50 {
        return Ok(dir.to_owned());
    }
    symlink(dir, alias(id))?;
    Ok(alias(id))
}

pub fn remove_short_alias(dir: &Path, id: &str) -> io::Result<()> {
    if fs::read_link(alias(id)).is_ok_and(|target| target == dir) {
        fs::remove_file(alias(id))
    } else {
        Ok(())
    }
}

fn alias(id: &str) -> PathBuf {
    format!("/tmp/tabmux-{id}").into()
}

pub fn make_executable(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(0o755))
}
