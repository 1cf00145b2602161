//! A launcher's pipe is not handed to the daemon here. The stand-in relays it.

use std::{
    fs::File,
    future::{Ready, ready},
    io,
};

use super::local_socket::LocalStream;

/// Internal to tabmux.
#[doc(hidden)]
pub fn send_pipe(_stream: &LocalStream, _pipe: (File, File)) -> Ready<io::Result<()>> {
    ready(Err(io::ErrorKind::Unsupported.into()))
}

/// Internal to tabmux.
#[doc(hidden)]
pub fn receive_pipe(_stream: &LocalStream) -> Ready<io::Result<(File, File)>> {
    ready(Err(io::ErrorKind::Unsupported.into()))
}
