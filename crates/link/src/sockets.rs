//! The desktop's end of socket forwarding.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use serde_json::{Value, json};
use tabmux_base::{config::SocketForwarding, frames, home::expand_tilde, sync::lock};
use tokio::sync::mpsc;

use super::streams::{Stream, splice};

/// Claude's native host listens in a folder of this name, followed by the user's.
pub const CLAUDES_FOLDER: &str = "claude-mcp-browser-bridge-";
const LARGEST_REQUEST: u32 = 1 << 20;
const LARGEST_REPLY: u32 = 64 << 20;
const LONGEST_TURN: Duration = Duration::from_secs(120);

/// By socket, across all links.
static TURNS: Mutex<BTreeMap<PathBuf, Weak<tokio::sync::Mutex<()>>>> = Mutex::new(BTreeMap::new());

pub fn is_claudes(socket: &Path) -> bool {
    socket
        .parent()
        .and_then(Path::file_name)
        .is_some_and(|name| name.to_string_lossy().starts_with(CLAUDES_FOLDER))
}

/// The live sockets of this user's that match.
pub fn scan(config: &SocketForwarding) -> Vec<PathBuf> {
    let patterns = config
        .watch_paths
        .iter()
        .filter(|_| config.enabled)
        .map(|pattern| expand_tilde(pattern.trim()));
    let paths = patterns
        .filter_map(|pattern| glob::glob(&pattern.to_string_lossy()).ok())
        .flatten()
        .flatten();
    let live = paths.filter(|path| {
        path.to_str().is_some() && tabmux_os::is_own_socket(path) && tabmux_os::is_listening(path)
    });
    live.take(config.max_socket_forwards).collect()
}

pub async fn forward(mut client: Stream, path: PathBuf) -> io::Result<()> {
    if !is_claudes(&path) {
        return splice(client, tabmux_os::connect_local(&path).await?).await;
    }
    loop {
        let request = frames::read(&mut client, LARGEST_REQUEST).await?;
        // In a task of its own: if the client left, the reply would go to the next one.
        let (sender, mut heard) = mpsc::channel(16);
        let turn = tokio::spawn(take_turn(path.clone(), request, sender));
        while let Some(notification) = heard.recv().await {
            frames::write(&mut client, &notification).await?;
        }
        frames::write(&mut client, &turn.await??).await?;
    }
}

/// The host has no request ids, and sends every reply to every client. So it has one client at a time, with one request.
async fn take_turn(
    path: PathBuf,
    request: Vec<u8>,
    notifications: mpsc::Sender<Vec<u8>>,
) -> io::Result<Vec<u8>> {
    let turn = {
        let mut turns = lock(&TURNS);
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&path).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(path.clone(), Arc::downgrade(&turn));
        turn
    };
    let _alone = turn.lock().await;
    let method = |frame: &[u8]| {
        serde_json::from_slice::<Value>(frame)
            .ok()
            .and_then(|mut message| Some(message.get_mut("method")?.take()))
    };
    let exchange = async {
        let mut host = tabmux_os::connect_local(&path).await?;
        frames::write(&mut host, &request).await?;
        loop {
            let frame = frames::read(&mut host, LARGEST_REPLY).await?;
            if method(&frame).is_none_or(|its| Some(its) == method(&request)) {
                return Ok(frame);
            }
            _ = notifications.try_send(frame);
        }
    };
    let late = json!({"error": {"content": [{"type": "text", "text": "tabmux: Claude's native host did not answer within two minutes"}]}});
    tokio::time::timeout(LONGEST_TURN, exchange)
        .await
        .unwrap_or_else(|_| Ok(late.to_string().into()))
}
