//! The native messaging host that Chrome starts for the extension. It relays to whichever daemon is running.

use std::{
    io::{self, Write},
    time::Duration,
};

use serde_json::json;
use tabmux_api::client::{Client, Start};
use tabmux_base::{home::Home, problem::Result};
use tabmux_chrome::FrameReader;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
};

use super::mine;
use crate::{everyday::EverydayChrome, native};

const RETRY: Duration = Duration::from_millis(250);

pub async fn run(home: &Home) -> Result<()> {
    let mut data_dir = None;
    if let Some(chrome) = EverydayChrome::above() {
        mine::watch(home, &chrome);
        data_dir = chrome.data_dir;
    }
    let method = tabmux_mux::ExtensionMethod::Host.name();
    let greeting = format!("{}\0", json!({"method": method, "params": data_dir}));
    let mut from_chrome = read_stdin_in_background();
    let mut start = Start::Always;
    loop {
        let client = Client { home, start };
        let connection = client
            .upgrade("extension", (tabmux_api::headers::LEASE, ""))
            .await;
        // Having no daemon is normal here, so a failure to connect is only a reason to try again.
        let was_connected = connection.is_ok();
        if let Ok(stream) = connection {
            relay(stream, &greeting, &mut from_chrome).await;
        }
        tokio::time::sleep(RETRY).await;
        // A daemon that was stopped on purpose has removed its socket, and stays stopped.
        start = if was_connected && home.socket()?.exists() {
            Start::Always
        } else {
            Start::Never
        };
        // What the extension said to the last daemon would mean nothing to the next.
        while from_chrome.try_recv().is_ok() {}
    }
}

/// Gives the extension's messages, each with a NUL after it. The process exits when Chrome closes the port.
fn read_stdin_in_background() -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel(16);
    std::thread::spawn(move || {
        while let Ok(message) = native::decode(&mut io::stdin().lock()) {
            if sender.blocking_send(message + "\0").is_err() {
                break;
            }
        }
        std::process::exit(0)
    });
    receiver
}

/// Returns when either direction ends.
async fn relay(
    daemon: impl AsyncRead + AsyncWrite,
    greeting: &str,
    from_chrome: &mut mpsc::Receiver<String>,
) {
    let (reader, writer) = tokio::io::split(daemon);
    // Whatever the error, the cure is to connect again.
    tokio::select! {
        _ = copy_to_daemon(greeting, from_chrome, writer) => {}
        _ = copy_to_chrome(reader) => {}
    }
}

async fn copy_to_daemon(
    greeting: &str,
    from_chrome: &mut mpsc::Receiver<String>,
    mut daemon: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    daemon.write_all(greeting.as_bytes()).await?;
    while let Some(message) = from_chrome.recv().await {
        daemon.write_all(message.as_bytes()).await?;
    }
    Ok(())
}

async fn copy_to_chrome(daemon: impl AsyncRead + Unpin) -> io::Result<()> {
    let mut frames = FrameReader::new(daemon, usize::MAX);
    let mut stdout = io::stdout();
    while let Ok(Some(frame)) = frames.next().await {
        let message = str::from_utf8(&frame).map_err(io::Error::other)?;
        stdout.write_all(&native::encode(message))?;
        stdout.flush()?;
    }
    Ok(())
}
