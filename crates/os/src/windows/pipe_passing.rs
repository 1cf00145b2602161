//! A launcher's pipe is not handed to the daemon here. The stand-in relays it.

use std::{fs::File, io};

use super::local_socket::LocalStream;

/// Internal to tabmux.
#[doc(hidden)]
pub async fn send_pipe(_stream: &LocalStream, _pipe: (File, File)) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Internal to tabmux.
#[doc(hidden)]
pub async fn receive_pipe(_stream: &LocalStream) -> io::Result<(File, File)> {
    Err(io::ErrorKind::Unsupported.into())
}
