//! Only Unix sockets are mirrored.

use std::{io, path::Path};

pub fn is_own_socket(_: &Path) -> bool {
    false
}

pub fn claim_socket_folder(_: &Path) -> io::Result<()> {
    Err(io::Error::other("sockets are not mirrored on Windows"))
}

pub fn is_listening(_: &Path) -> bool {
    false
}

pub fn is_private_socket(_: &Path) -> bool {
    false
}
