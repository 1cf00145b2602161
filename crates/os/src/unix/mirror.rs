//! Checks who owns a socket and its folder, at both ends of a link that mirrors it.
//!
//! A file that cannot be looked at passes no check.

use std::{
    fs, io,
    os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt},
    path::Path,
};

use rustix::{io::Errno, net};

/// Whether it is a socket of this user's, in a folder of theirs or root's, and neither is a symlink. Blocks.
pub fn is_own_socket(path: &Path) -> bool {
    let Ok(socket) = path.symlink_metadata() else {
        return false;
    };
    if !socket.file_type().is_socket() || !is_ours(&socket) {
        return false;
    }
    path.parent().is_some_and(is_trusted_folder)
}

fn is_trusted_folder(path: &Path) -> bool {
    let Ok(folder) = path.symlink_metadata() else {
        return false;
    };
    // macOS's /tmp is a symlink of root's.
    if path == Path::new("/tmp") {
        return true;
    }
    folder.is_dir() && (is_ours(&folder) || folder.uid() == 0)
}

/// Makes the folder, or makes it private if it is this user's and holds nothing but sockets. Blocks.
pub fn claim_socket_folder(folder: &Path) -> io::Result<()> {
    crate::create_private_dir(folder)?;
    let metadata = folder.symlink_metadata()?;
    if !metadata.is_dir() || !is_ours(&metadata) {
        return Err(io::Error::other(
            "its folder is a symlink or someone else's; remove that, or set container_path_prefix",
        ));
    }
    if permission_bits(&metadata) == 0o700 {
        return Ok(());
    }
    if holds_files_or_folders(folder)? {
        return Err(io::Error::other(
            "its folder has other files and is not 0700; chmod it, or set container_path_prefix",
        ));
    }
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))
}

fn holds_files_or_folders(folder: &Path) -> io::Result<bool> {
    // An entry that cannot be looked at has been removed since the listing.
    for entry in fs::read_dir(folder)?.flatten() {
        if let Ok(kind) = entry.file_type()
            && (kind.is_file() || kind.is_dir())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether any process accepts connections on the socket. This does not wait for that process.
pub fn is_listening(socket: &Path) -> bool {
    // `AGAIN` means that the listener's backlog is full.
    matches!(connect_without_waiting(socket), Ok(()) | Err(Errno::AGAIN))
}

fn connect_without_waiting(socket: &Path) -> Result<(), Errno> {
    let address = net::SocketAddrUnix::new(socket)?;
    let probe = net::socket(net::AddressFamily::UNIX, net::SocketType::STREAM, None)?;
    rustix::io::ioctl_fionbio(&probe, true)?;
    net::connect(&probe, &address)
}

/// Whether the socket and its folder are for this user alone, which Claude Code demands before it connects. Blocks.
pub fn is_private_socket(path: &Path) -> bool {
    let Some(folder) = path.parent() else {
        return false;
    };
    is_ours_with_mode(path, 0o600) && is_ours_with_mode(folder, 0o700)
}

fn is_ours_with_mode(path: &Path, mode: u32) -> bool {
    let Ok(metadata) = path.metadata() else {
        return false;
    };
    is_ours(&metadata) && permission_bits(&metadata) == mode
}

fn is_ours(metadata: &fs::Metadata) -> bool {
    metadata.uid() == crate::user_id()
}

fn permission_bits(metadata: &fs::Metadata) -> u32 {
    metadata.mode() & 0o777
}
