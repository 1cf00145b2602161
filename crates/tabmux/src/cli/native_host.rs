//! The native messaging host that Chrome starts for the extension. It relays to whichever daemon is running.

use std::{
    io::{self, Write},
    time::Duration,
};

use serde_json::json;
use tabmux_api::client::{Client, Start};
use tabmux_base::{home::Home, problem::Result};
use tabmux_chrome::FrameReader;
use tokio::{io::AsyncWriteExt, sync::mpsc};

use super::mine;
use crate::{everyday::Everyday, native};

const RETRY: Duration = Duration::from_millis(250);

pub async fn run(home: &Home) -> Result<()> {
    let chrome = Everyday::above();
    chrome.iter().for_each(|chrome| mine::watch(home, chrome));
    let greeting = format!(
        "{}\0",
        json!({"method": tabmux_mux::ExtensionMethod::Host.name(), "params": chrome.and_then(|chrome| chrome.data_dir)})
    );
    let (sender, mut from_chrome) = mpsc::channel(16);
    std::thread::spawn(move || {
        while native::decode(&mut io::stdin().lock())
            .is_ok_and(|message| sender.blocking_send(message + "\0").is_ok())
        {}
        std::process::exit(0)
    });
    let mut start = Start::Always;
    loop {
        if let Ok(stream) = (Client { home, start })
            .upgrade("extension", (tabmux_api::headers::LEASE, ""))
            .await
        {
            let (reader, mut writer) = tokio::io::split(stream);
            let upward = async {
                writer.write_all(greeting.as_bytes()).await.ok()?;
                loop {
                    writer
                        .write_all(from_chrome.recv().await?.as_bytes())
                        .await
                        .ok()?;
                }
            };
            let downward = async {
                let (mut frames, mut stdout) = (FrameReader::new(reader, usize::MAX), io::stdout());
                loop {
                    let message = native::encode(str::from_utf8(&frames.next().await.ok()??).ok()?);
                    stdout
                        .write_all(&message)
                        .and_then(|()| stdout.flush())
                        .ok()?;
                }
            };
            let _: Option<()> = tokio::select! {
                ended = upward => ended,
                ended = downward => ended,
            };
            tokio::time::sleep(RETRY).await;
            // A daemon that was stopped on purpose has removed its socket, and stays stopped.
            start = if home.socket()?.exists() {
                Start::Always
            } else {
                Start::Never
            };
        } else {
            start = Start::Never;
            tokio::time::sleep(RETRY).await;
        }
        while from_chrome.try_recv().is_ok() {}
    }
}
