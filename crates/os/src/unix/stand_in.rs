//! Being taken for Chrome.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::{
        fd::FromRawFd,
        unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    },
    path::Path,
};

/// Makes `path` a program that runs `program` with `subcommand`, its own arguments, and these variables.
///
/// It is a script, since some launchers resolve a link before they run it, and some clear the environment.
pub fn write_stand_in(
    path: &Path,
    program: &Path,
    subcommand: &str,
    variables: &[(&str, &Path)],
) -> io::Result<()> {
    let quoted = |path: &Path| {
        let parts: Vec<_> = path
            .as_os_str()
            .as_bytes()
            .split(|byte| *byte == b'\'')
            .collect();
        [b"'", parts.join(&br"'\''"[..]).as_slice(), b"'"].concat()
    };
    let mut script = b"#!/bin/sh\n".to_vec();
    for (name, value) in variables {
        script.extend([format!("export {name}=").as_bytes(), &quoted(value), b"\n"].concat());
    }
    script.extend(
        [
            b"exec ",
            quoted(program).as_slice(),
            format!(" {subcommand} \"$@\"\n").as_bytes(),
        ]
        .concat(),
    );
    if fs::read(path).is_ok_and(|present| present == script) {
        return Ok(());
    }
    let draft = path.with_extension(std::process::id().to_string());
    File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o700)
        .open(&draft)?
        .write_all(&script)?;
    fs::rename(draft, path)
}

/// The debugging pipe that a launcher passed: what it writes, and what it reads. Call it once, before opening
/// anything.
pub fn inherited_debug_pipe() -> io::Result<(File, File)> {
    let take = |fd| {
        // SAFETY: the call only keeps children from inheriting it, and fails on a descriptor that is not open.
        if unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) } < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: it is open, and nothing in this process owns it yet.
        Ok(unsafe { File::from_raw_fd(fd) })
    };
    Ok((take(3)?, take(4)?))
}

pub fn link_path(original: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}
