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

use crate::streams::{Stream, splice};

/// Claude's native host listens in a folder of this name, followed by the user's.
pub const CLAUDES_FOLDER: &str = "claude-mcp-browser-bridge-";
const LARGEST_REQUEST: u32 = 1 << 20;
const LARGEST_REPLY: u32 = 64 << 20;
const LONGEST_TURN: Duration = Duration::from_secs(120);

/// A lock for each of Claude's sockets, across all links.
static TURNS: Mutex<BTreeMap<PathBuf, Weak<tokio::sync::Mutex<()>>>> = Mutex::new(BTreeMap::new());

pub fn is_claudes(socket: &Path) -> bool {
    let folder = socket
        .parent()
        .and_then(Path::file_name)
        .unwrap_or_default();
    folder.to_string_lossy().starts_with(CLAUDES_FOLDER)
}

/// The sockets that match `watch_paths`, are this user's, and have a listener. Blocks.
#[allow(
    clippy::disallowed_methods,
    reason = "it is only called in the background"
)]
pub fn scan(config: &SocketForwarding) -> Vec<PathBuf> {
    let mut found = Vec::new();
    if !config.enabled {
        return found;
    }
    for pattern in &config.watch_paths {
        let pattern = expand_tilde(pattern.trim());
        let paths = match glob::glob(&pattern.to_string_lossy()) {
            Ok(paths) => paths,
            Err(error) => {
                tracing::debug!("bad pattern {} in watch_paths: {error}", pattern.display());
                continue;
            }
        };
        // A folder that cannot be read holds no socket of this user's.
        for path in paths.flatten() {
            let can_be_sent = path.to_str().is_some();
            if can_be_sent && tabmux_os::is_own_socket(&path) && tabmux_os::is_listening(&path) {
                found.push(path);
            }
        }
    }
    found.truncate(config.max_socket_forwards);
    found
}

pub async fn forward(mut client: Stream, path: PathBuf) -> io::Result<()> {
    if !is_claudes(&path) {
        return splice(client, tabmux_os::connect_local(&path).await?).await;
    }
    loop {
        let request = frames::read(&mut client, LARGEST_REQUEST).await?;
        // The turn has a task of its own. If it ended with this client, its reply would go to the next one.
        let (sender, mut notifications) = mpsc::channel(16);
        let turn = tokio::spawn(take_turn(path.clone(), request, sender));
        while let Some(notification) = notifications.recv().await {
            frames::write(&mut client, &notification).await?;
        }
        let reply = turn.await??;
        frames::write(&mut client, &reply).await?;
    }
}

/// The host has no request ids, and sends every reply to every client. So it gets one client at a time, with one request.
async fn take_turn(
    path: PathBuf,
    request: Vec<u8>,
    notifications: mpsc::Sender<Vec<u8>>,
) -> io::Result<Vec<u8>> {
    let turn = turn_for(&path);
    let _alone = turn.lock().await;
    match tokio::time::timeout(LONGEST_TURN, exchange(&path, &request, notifications)).await {
        Ok(reply) => reply,
        Err(_) => {
            let text = "tabmux: Claude's native host did not answer within two minutes";
            let reply = json!({"error": {"content": [{"type": "text", "text": text}]}});
            Ok(reply.to_string().into())
        }
    }
}

fn turn_for(socket: &Path) -> Arc<tokio::sync::Mutex<()>> {
    let mut turns = lock(&TURNS);
    turns.retain(|_, turn| turn.strong_count() > 0);
    let turn = turns
        .get(socket)
        .and_then(Weak::upgrade)
        .unwrap_or_default();
    turns.insert(socket.to_owned(), Arc::downgrade(&turn));
    turn
}

async fn exchange(
    socket: &Path,
    request: &[u8],
    notifications: mpsc::Sender<Vec<u8>>,
) -> io::Result<Vec<u8>> {
    let mut host = tabmux_os::connect_local(socket).await?;
    frames::write(&mut host, request).await?;
    loop {
        let frame = frames::read(&mut host, LARGEST_REPLY).await?;
        let method = method_of(&frame);
        if method.is_none() || method == method_of(request) {
            return Ok(frame);
        }
        // A client that is gone or does not read misses the notification, and must not hold up the turn.
        _ = notifications.try_send(frame);
    }
}

fn method_of(frame: &[u8]) -> Option<Value> {
    #[derive(serde::Deserialize)]
    struct Message {
        method: Option<Value>,
    }
    let message: Message = serde_json::from_slice(frame).ok()?;
    message.method
}
