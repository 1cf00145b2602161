//! Whose a socket is, at the two ends of its mirroring.

use std::{
    fs, io,
    os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt},
    path::Path,
};

use rustix::net;

fn is_ours(entry: &fs::Metadata) -> bool {
    entry.uid() == rustix::process::geteuid().as_raw()
}

/// Whether it is a socket of this user's, in a folder of theirs or root's, and neither is a symlink.
pub fn is_own_socket(path: &Path) -> bool {
    // macOS's /tmp is a symlink of root's.
    let folder = path
        .parent()
        .and_then(|folder| folder.symlink_metadata().ok());
    let is_safe = |folder: fs::Metadata| {
        folder.is_dir() && (is_ours(&folder) || folder.uid() == 0)
            || path.parent() == Some("/tmp".as_ref())
    };
    path.symlink_metadata()
        .is_ok_and(|entry| entry.file_type().is_socket() && is_ours(&entry))
        && folder.is_some_and(is_safe)
}

/// Makes the folder, or makes it private if it is this user's and holds nothing but sockets.
pub fn claim_socket_folder(folder: &Path) -> io::Result<()> {
    crate::create_private_dir(folder)?;
    let entry = folder.symlink_metadata()?;
    if !entry.is_dir() || !is_ours(&entry) {
        return Err(io::Error::other(
            "its folder is a symlink or someone else's; remove that, or set container_path_prefix",
        ));
    }
    if entry.mode() & 0o777 != 0o700 {
        if fs::read_dir(folder)?.flatten().any(|file| {
            file.file_type()
                .is_ok_and(|kind| kind.is_file() || kind.is_dir())
        }) {
            return Err(io::Error::other(
                "its folder has other files and is not 0700; chmod it, or set container_path_prefix",
            ));
        }
        fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    }
    Ok(())
}

pub fn is_listening(socket: &Path) -> bool {
    let Ok(address) = net::SocketAddrUnix::new(socket) else {
        return false;
    };
    // Not blocking, since its backlog may be full.
    let probe = net::socket(net::AddressFamily::UNIX, net::SocketType::STREAM, None);
    probe.is_ok_and(|probe| {
        rustix::io::ioctl_fionbio(&probe, true).is_ok()
            && matches!(
                net::connect(&probe, &address),
                Ok(()) | Err(rustix::io::Errno::AGAIN)
            )
    })
}

/// What Claude Code asks of a socket before it connects.
pub fn is_private_socket(path: &Path) -> bool {
    let has = |path: &Path, mode| {
        path.metadata()
            .is_ok_and(|entry| is_ours(&entry) && entry.mode() & 0o777 == mode)
    };
    has(path, 0o600) && path.parent().is_some_and(|folder| has(folder, 0o700))
}
