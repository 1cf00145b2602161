//! Being taken for Chrome.

use std::{
    fs::{self, File},
    io,
    os::windows::io::FromRawHandle,
    path::Path,
};

/// Launchers run only real executables here, so this is a copy of `program`, which knows its job by its name and
/// takes its variables from the launcher.
pub fn write_stand_in(path: &Path, program: &Path, _subcommand: &str, _variables: &[(&str, &Path)]) -> io::Result<()> {
    let modified = |path: &Path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
    if modified(path) == modified(program) { Ok(()) } else { fs::copy(program, path).map(drop) }
}

/// The debugging pipe that a launcher passed, as the C runtime's descriptors 3 and 4. Call it once.
pub fn inherited_debug_pipe() -> io::Result<(File, File)> {
    let take = |fd| {
        // SAFETY: the call only looks the descriptor up.
        let handle = unsafe { libc::get_osfhandle(fd) };
        if handle < 0 {
            return Err(io::ErrorKind::NotFound.into());
        }
        // SAFETY: it is open, and nothing in this process uses the descriptor.
        io::Result::Ok(unsafe { File::from_raw_handle(handle as _) })
    };
    Ok((take(3)?, take(4)?))
}

/// Needs Developer Mode, or an administrator.
pub fn link_path(original: &Path, link: &Path) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if original.is_dir() { symlink_dir(original, link) } else { symlink_file(original, link) }
}
