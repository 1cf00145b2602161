//! A named pipe that only the daemon's user may open. Pipe names are common to the whole machine, so the name is
//! random, and the file at the socket's path holds it.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::windows::named_pipe::{ClientOptions, NamedPipeServer},
};
use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;

use super::named_pipe::{create_pipe, random_pipe_name};

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

pub type LocalStream = Box<dyn Duplex>;

pub struct LocalListener {
    name: String,
    /// The instance of the pipe that the next client gets.
    next: NamedPipeServer,
    path: PathBuf,
}

impl LocalListener {
    /// Blocks.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let name = random_pipe_name()?;
        let next = create_pipe(&name, true)?;
        fs::write(path, &name)?;
        Ok(Self {
            name,
            next,
            path: path.to_owned(),
        })
    }

    pub async fn accept(&mut self) -> io::Result<LocalStream> {
        self.next.connect().await?;
        let fresh = create_pipe(&self.name, false)?;
        let connected = std::mem::replace(&mut self.next, fresh);
        Ok(Box::new(connected))
    }
}

impl Drop for LocalListener {
    fn drop(&mut self) {
        // If the folder was deleted and made again, the file there is another daemon's.
        let is_own = fs::read_to_string(&self.path).is_ok_and(|name| name == self.name);
        if is_own {
            // A file that stays names a pipe that is gone, and the next daemon overwrites it.
            _ = fs::remove_file(&self.path);
        }
    }
}

pub async fn connect_local(path: &Path) -> io::Result<LocalStream> {
    let name = fs::read_to_string(path)?;
    loop {
        match ClientOptions::new().open(&name) {
            Ok(client) => return Ok(Box::new(client)),
            // Another client took the instance, and the daemon is about to make the next.
            Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY.cast_signed()) => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            Err(error) => return Err(error),
        }
    }
}

pub fn check_socket_path(_path: &Path) -> io::Result<()> {
    Ok(())
}
