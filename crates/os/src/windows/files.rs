//! Files and folders take their access rules from the user's profile folder, which is private already.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// Blocks.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

pub fn private_file() -> fs::OpenOptions {
    fs::File::options()
}

pub fn short_alias(dir: &Path, _id: &str) -> io::Result<PathBuf> {
    Ok(dir.to_owned())
}

pub fn remove_short_alias(_dir: &Path, _id: &str) -> io::Result<()> {
    Ok(())
}

/// On Windows a file's extension decides whether it can be run.
pub fn make_executable(_: &Path) -> io::Result<()> {
    Ok(())
}
