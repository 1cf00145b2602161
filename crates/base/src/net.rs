//! Listening, and streams of bytes.

use std::{io, net::SocketAddr};

use tabmux_os::{LocalListener, LocalStream};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream},
};

use crate::blocking;

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

/// Like [`bind`], with an error that names the program which has the port.
pub async fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let error = match bind(address) {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => error,
        bound => return bound,
    };
    let holder = match blocking!(port_holder(address.port())).await {
        Some(holder) => holder,
        None => "another user's program, or one in a container,".to_owned(),
    };
    Err(io::Error::new(
        error.kind(),
        format!("{error}; {holder} has that port"),
    ))
}

/// The system tells only of this user's own processes. Blocks.
fn port_holder(port: u16) -> Option<String> {
    let all = listeners::get_all().ok()?;
    let holder = all.into_iter().find(|listener| {
        listener.protocol == listeners::Protocol::TCP
            && listener.state == listeners::SocketState::Listen
            && listener.socket.port() == port
    })?;
    let name = holder.process.name.escape_debug();
    Some(format!("{name} (pid {})", holder.process.pid))
}

/// Small messages should leave at once. If the option cannot be set, the connection has ended, which its reader sees.
pub fn send_without_delay(stream: &TcpStream) {
    _ = stream.set_nodelay(true);
}

/// Gives the listener and the address that it got.
pub fn bind(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    // On Unix this lets a new daemon have the port at once. On Windows it would let us steal one that is in use.
    socket.set_reuseaddr(tabmux_os::Os::CURRENT != tabmux_os::Os::Windows)?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(1024)?, address))
}

pub struct Listener(pub LocalListener);

impl axum::serve::Listener for Listener {
    type Io = LocalStream;
    type Addr = ();

    async fn accept(&mut self) -> (LocalStream, ()) {
        loop {
            match self.0.accept().await {
                Ok(stream) => return (stream, ()),
                Err(error) => {
                    tracing::error!("cannot accept on the local socket: {error}");
                    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                }
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<()> {
        Ok(())
    }
}
