//! What the stand-in needs, so that a launcher can run it in place of Chrome.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::{
        fd::FromRawFd,
        unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    },
    path::Path,
};

use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::unix::pipe,
};

/// Makes `path` a program that runs `program` with `subcommand`, its own arguments, and these variables. Blocks.
///
/// It is a script, since some launchers resolve a link before they run it, and some clear the environment.
pub fn write_stand_in(
    path: &Path,
    program: &Path,
    subcommand: &str,
    variables: &[(&str, &Path)],
) -> io::Result<()> {
    let script = stand_in_script(program, subcommand, variables);
    if fs::read(path).is_ok_and(|present| present == script) {
        return Ok(());
    }
    // The script is replaced in one step, since a launcher may run it at any moment.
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

/// The script is made of bytes, since a path need not be UTF-8.
fn stand_in_script(program: &Path, subcommand: &str, variables: &[(&str, &Path)]) -> Vec<u8> {
    let mut script = b"#!/bin/sh\n".to_vec();
    for (name, value) in variables {
        script.extend_from_slice(format!("export {name}=").as_bytes());
        push_quoted(&mut script, value);
        script.push(b'\n');
    }
    script.extend_from_slice(format!("export {}=\"$0\"\n", crate::STAND_IN_PATH).as_bytes());
    script.extend_from_slice(b"exec ");
    push_quoted(&mut script, program);
    script.extend_from_slice(format!(" {subcommand} \"$@\"\n").as_bytes());
    script
}

fn push_quoted(script: &mut Vec<u8>, path: &Path) {
    script.push(b'\'');
    for &byte in path.as_os_str().as_bytes() {
        if byte == b'\'' {
            script.extend_from_slice(br"'\''");
        } else {
            script.push(byte);
        }
    }
    script.push(b'\'');
}

/// The debugging pipe that a launcher passed: what it writes, and what it reads. Call it once, before opening
/// anything.
pub fn inherited_debug_pipe() -> io::Result<(File, File)> {
    let from_launcher = take_inherited(3)?;
    let to_launcher = take_inherited(4)?;
    Ok((from_launcher, to_launcher))
}

/// Lets the runtime wait on the launcher's pipe itself, with no thread in between. Internal to tabmux.
#[doc(hidden)]
pub fn into_async_pipe(
    (from_launcher, to_launcher): (File, File),
) -> io::Result<(impl AsyncRead + Unpin, impl AsyncWrite + Unpin)> {
    rustix::io::ioctl_fionbio(&from_launcher, true)?;
    rustix::io::ioctl_fionbio(&to_launcher, true)?;
    // Node.js passes sockets, which are read and written as pipes are.
    let reader = pipe::Receiver::from_file_unchecked(from_launcher)?;
    let writer = pipe::Sender::from_file_unchecked(to_launcher)?;
    Ok((reader, writer))
}

fn take_inherited(fd: i32) -> io::Result<File> {
    // SAFETY: the call only keeps children from inheriting it, and fails on a descriptor that is not open.
    let status = unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
    if status < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and nothing in this process owns it yet.
    Ok(unsafe { File::from_raw_fd(fd) })
}

/// Makes `link` lead to `original`, which may be a file or a folder. Blocks.
pub fn link_path(original: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}
