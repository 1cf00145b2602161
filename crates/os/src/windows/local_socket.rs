//! A named pipe that only the daemon's user may open. Pipe names are common to the whole machine, so the name is
//! random, and the file at the socket's path holds it.

use std::{
    fs, io,
    os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle},
    path::{Path, PathBuf},
    ptr,
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::windows::named_pipe::{ClientOptions, NamedPipeServer, ServerOptions},
};
use windows_sys::Win32::{
    Foundation::{ERROR_PIPE_BUSY, LocalFree},
    Security::{
        Authorization::{
            ConvertSidToStringSidA, ConvertStringSecurityDescriptorToSecurityDescriptorA,
            SDDL_REVISION_1,
        },
        GetTokenInformation, SECURITY_ATTRIBUTES, TOKEN_QUERY, TOKEN_USER, TokenUser,
    },
    System::Threading::{GetCurrentProcess, OpenProcessToken},
};

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

pub type LocalStream = Box<dyn Duplex>;

pub struct LocalListener {
    name: String,
    next: NamedPipeServer,
    path: PathBuf,
}

impl LocalListener {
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
        Ok(Box::new(std::mem::replace(
            &mut self.next,
            create_pipe(&self.name, false)?,
        )))
    }
}

impl Drop for LocalListener {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

pub async fn connect_local(path: &Path) -> io::Result<LocalStream> {
    let name = fs::read_to_string(path)?;
    loop {
        match ClientOptions::new().open(&name) {
            Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY.cast_signed()) => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            opened => return Ok(Box::new(opened?)),
        }
    }
}

pub fn check_socket_path(_path: &Path) -> io::Result<()> {
    Ok(())
}

pub(super) fn random_pipe_name() -> io::Result<String> {
    let random = || getrandom::u64().map_err(io::Error::other);
    Ok(format!(
        r"\\.\pipe\tabmux-{:016x}{:016x}",
        random()?,
        random()?
    ))
}

pub(super) fn create_pipe(name: &str, first: bool) -> io::Result<NamedPipeServer> {
    let only_this_user = format!("D:P(A;;GA;;;{})\0", user_sid()?);
    let mut descriptor = ptr::null_mut();
    // SAFETY: the string ends in NUL, and the descriptor is freed only after the pipe has copied it.
    unsafe {
        check(ConvertStringSecurityDescriptorToSecurityDescriptorA(
            only_this_user.as_ptr(),
            SDDL_REVISION_1,
            &raw mut descriptor,
            ptr::null_mut(),
        ))?;
        let mut attributes = SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: descriptor,
            bInheritHandle: 0,
        };
        let pipe = ServerOptions::new()
            .first_pipe_instance(first)
            .create_with_security_attributes_raw(name, (&raw mut attributes).cast());
        LocalFree(descriptor);
        pipe
    }
}

fn user_sid() -> io::Result<String> {
    // Room for a TOKEN_USER and the longest SID, aligned for a pointer.
    let mut buffer = [0usize; 32];
    let (mut token, mut length, mut text) = (ptr::null_mut(), 0, ptr::null_mut());
    // SAFETY: every out-pointer is valid, each result is checked before it is read, and the SID points into `buffer`.
    unsafe {
        check(OpenProcessToken(
            GetCurrentProcess(),
            TOKEN_QUERY,
            &raw mut token,
        ))?;
        let token = OwnedHandle::from_raw_handle(token);
        let size = size_of_val(&buffer) as u32;
        check(GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            buffer.as_mut_ptr().cast(),
            size,
            &raw mut length,
        ))?;
        check(ConvertSidToStringSidA(
            (*buffer.as_ptr().cast::<TOKEN_USER>()).User.Sid,
            &raw mut text,
        ))?;
        let sid = std::ffi::CStr::from_ptr(text.cast())
            .to_string_lossy()
            .into_owned();
        LocalFree(text.cast());
        Ok(sid)
    }
}

fn check(result: i32) -> io::Result<()> {
    if result == 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}
