//! What the stand-in needs, so that a launcher can run it in place of Chrome.

use std::{fs::File, io, os::windows::io::FromRawHandle, path::Path};

use tokio::io::{AsyncRead, AsyncWrite};

/// Launchers run only real executables here, so this is a copy of `program`, which knows its job by its name and
/// takes its variables from the launcher. Blocks.
pub fn write_stand_in(
    path: &Path,
    program: &Path,
    _subcommand: &str,
    _variables: &[(&str, &Path)],
) -> io::Result<()> {
    if crate::is_copy_of(path, program) {
        Ok(())
    } else {
        crate::copy_program(program, path)
    }
}

/// The debugging pipe that a launcher passed, as the C runtime's descriptors 3 and 4. Call it once.
pub fn inherited_debug_pipe() -> io::Result<(File, File)> {
    let from_launcher = take_inherited(3)?;
    let to_launcher = take_inherited(4)?;
    Ok((from_launcher, to_launcher))
}

/// An anonymous pipe cannot be waited on here, so each end gets a thread. Internal to tabmux.
#[doc(hidden)]
pub fn into_async_pipe(
    (from_launcher, to_launcher): (File, File),
) -> io::Result<(impl AsyncRead + Unpin, impl AsyncWrite + Unpin)> {
    let reader = tokio::fs::File::from(from_launcher);
    let writer = tokio::fs::File::from(to_launcher);
    Ok((reader, writer))
}

fn take_inherited(fd: i32) -> io::Result<File> {
    // SAFETY: the call only looks the descriptor up.
    let handle = unsafe { libc::get_osfhandle(fd) };
    if handle < 0 {
        return Err(io::ErrorKind::NotFound.into());
    }
    // SAFETY: it is open, and nothing in this process uses the descriptor.
    Ok(unsafe { File::from_raw_handle(handle as _) })
}

/// A symlink would need Developer Mode or an administrator, and a junction or a hard link needs neither. A hard link
/// does not follow when its original is replaced. Blocks.
pub fn link_path(original: &Path, link: &Path) -> io::Result<()> {
    if link.symlink_metadata().is_ok() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    // As with a symlink, a relative path starts at the link's folder.
    let original = link.with_file_name("").join(original);
    if original.is_dir() {
        junction::create(original, link)
    } else {
        std::fs::hard_link(original, link)
    }
}
