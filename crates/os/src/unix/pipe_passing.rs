//! Hands a launcher's debugging pipe to the daemon, so that no process stands between the two.

use std::{
    fs::File,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::AsFd,
};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::io::Interest;

use super::local_socket::LocalStream;

const SPACE: usize = rustix::cmsg_space!(ScmRights(2));

/// Only Linux can keep a Chrome that starts at this very moment from inheriting what is received.
#[cfg(target_os = "linux")]
const RECEIVING: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const RECEIVING: RecvFlags = RecvFlags::empty();

/// Internal to tabmux.
#[doc(hidden)]
pub async fn send_pipe(stream: &LocalStream, (input, output): (File, File)) -> io::Result<()> {
    let send = || {
        let ends = [input.as_fd(), output.as_fd()];
        let mut space = [MaybeUninit::uninit(); SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&ends));
        // Descriptors travel only with some data.
        sendmsg(
            stream,
            &[IoSlice::new(&[0])],
            &mut control,
            SendFlags::empty(),
        )?;
        Ok(())
    };
    stream.async_io(Interest::WRITABLE, send).await
}

/// Takes what [`send_pipe`] has sent. Internal to tabmux.
#[doc(hidden)]
pub async fn receive_pipe(stream: &LocalStream) -> io::Result<(File, File)> {
    let receive = || {
        let mut space = [MaybeUninit::uninit(); SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        recvmsg(
            stream,
            &mut [IoSliceMut::new(&mut [0])],
            &mut control,
            RECEIVING,
        )?;
        let mut ends = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                ends.extend(descriptors.map(File::from));
            }
        }
        Ok(ends)
    };
    let ends = stream.async_io(Interest::READABLE, receive).await?;
    for end in &ends {
        rustix::io::fcntl_setfd(end, rustix::io::FdFlags::CLOEXEC)?;
    }
    let [input, output] = ends
        .try_into()
        .map_err(|_| io::Error::other("the stand-in sent no pipe"))?;
    Ok((input, output))
}
