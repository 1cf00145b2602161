//! Named pipes that only this user may open.

use std::{
    ffi::CStr,
    io,
    os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle},
    ptr,
};

use tokio::net::windows::named_pipe::{NamedPipeServer, ServerOptions};
use windows_sys::Win32::{
    Foundation::LocalFree,
    Security::{
        Authorization::{
            ConvertSidToStringSidA, ConvertStringSecurityDescriptorToSecurityDescriptorA,
            SDDL_REVISION_1,
        },
        GetTokenInformation, SECURITY_ATTRIBUTES, TOKEN_QUERY, TOKEN_USER, TokenUser,
    },
    System::Threading::{GetCurrentProcess, OpenProcessToken},
};

use super::check;

pub(super) fn random_pipe_name() -> io::Result<String> {
    let high = getrandom::u64().map_err(io::Error::other)?;
    let low = getrandom::u64().map_err(io::Error::other)?;
    Ok(format!(r"\\.\pipe\tabmux-{high:016x}{low:016x}"))
}

/// Makes one instance of the pipe. With `is_first`, this fails if the name is taken already.
pub(super) fn create_pipe(name: &str, is_first: bool) -> io::Result<NamedPipeServer> {
    let only_this_user = format!("D:P(A;;GA;;;{})\0", user_sid()?);
    let mut descriptor = ptr::null_mut();
    // SAFETY: the string ends in NUL, and the pointer for the result is valid.
    let succeeded = unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorA(
            only_this_user.as_ptr(),
            SDDL_REVISION_1,
            &raw mut descriptor,
            ptr::null_mut(),
        )
    };
    check(succeeded)?;

    let mut attributes = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: descriptor,
        bInheritHandle: 0,
    };
    let mut options = ServerOptions::new();
    options.first_pipe_instance(is_first);
    // SAFETY: the attributes are valid, and the descriptor is freed only after the pipe has copied it.
    unsafe {
        let pipe = options.create_with_security_attributes_raw(name, (&raw mut attributes).cast());
        LocalFree(descriptor);
        pipe
    }
}

/// This user's security identifier, as text.
fn user_sid() -> io::Result<String> {
    let token = process_token()?;
    // This has room for a TOKEN_USER and the longest SID, and is aligned for a pointer.
    let mut buffer = [0_usize; 32];
    let size = size_of_val(&buffer) as u32;
    let mut used_size = 0;
    // SAFETY: the token is open, and the size is the buffer's.
    let succeeded = unsafe {
        GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            buffer.as_mut_ptr().cast(),
            size,
            &raw mut used_size,
        )
    };
    check(succeeded)?;

    let mut text = ptr::null_mut();
    // SAFETY: the buffer now holds a TOKEN_USER whose SID points into it. The text is read only after a success, and is
    // copied before it is freed.
    unsafe {
        let user = &*buffer.as_ptr().cast::<TOKEN_USER>();
        check(ConvertSidToStringSidA(user.User.Sid, &raw mut text))?;
        let sid = CStr::from_ptr(text.cast()).to_string_lossy().into_owned();
        LocalFree(text.cast());
        Ok(sid)
    }
}

fn process_token() -> io::Result<OwnedHandle> {
    let mut token = ptr::null_mut();
    // SAFETY: the pointer for the result is valid.
    let succeeded = unsafe { OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &raw mut token) };
    check(succeeded)?;
    // SAFETY: the handle is new, and nothing else owns it.
    Ok(unsafe { OwnedHandle::from_raw_handle(token) })
}
