//! The socket on which the daemon serves its own user.

use std::{
    fs, io,
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        net::SocketAddr,
    },
    path::{Path, PathBuf},
};

use tokio::net::{UnixListener, UnixStream};

pub type LocalStream = UnixStream;

/// Removes its socket when dropped.
pub struct LocalListener {
    listener: UnixListener,
    path: PathBuf,
    inode: u64,
}

impl LocalListener {
    /// The caller must hold the daemon's lock, since whatever is at `path` is taken for stale. Blocks.
    pub fn bind(path: &Path) -> io::Result<Self> {
        // Usually nothing is there. If something is and stays, binding reports it.
        _ = fs::remove_file(path);
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
        Ok(Self {
            listener,
            path: path.to_owned(),
            inode: fs::metadata(path)?.ino(),
        })
    }

    /// Other users are turned away here too, in case one connected before the mode was set.
    pub async fn accept(&mut self) -> io::Result<LocalStream> {
        loop {
            let (stream, _) = self.listener.accept().await?;
            if let Ok(peer) = stream.peer_cred()
                && peer.uid() == crate::user_id()
            {
                return Ok(stream);
            }
        }
    }
}

impl Drop for LocalListener {
    fn drop(&mut self) {
        // If the folder was deleted and made again, the socket there is another daemon's.
        let is_own = fs::metadata(&self.path).is_ok_and(|file| file.ino() == self.inode);
        if is_own {
            // A socket that stays refuses connections, and the next daemon replaces it.
            _ = fs::remove_file(&self.path);
        }
    }
}

/// `NotFound` and `ConnectionRefused` mean that no daemon listens.
pub async fn connect_local(path: &Path) -> io::Result<LocalStream> {
    UnixStream::connect(path).await
}

/// Fails if the path is too long for a socket on this system.
pub fn check_socket_path(path: &Path) -> io::Result<()> {
    SocketAddr::from_pathname(path)?;
    Ok(())
}
