//! The desktop's end of socket forwarding.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use tabmux_base::{blocking, config::SocketForwarding, frames, home::expand_tilde};
use tokio::sync::mpsc;

use crate::{
    claude_host::HostConnection,
    streams::{Stream, splice},
};

/// Claude's native host listens in a folder of this name, followed by the user's.
pub const CLAUDES_FOLDER: &str = "claude-mcp-browser-bridge-";
const LARGEST_REQUEST: u32 = 1 << 20;

pub fn is_claudes(socket: &Path) -> bool {
    let folder = socket
        .parent()
        .and_then(Path::file_name)
        .unwrap_or_default();
    folder.to_string_lossy().starts_with(CLAUDES_FOLDER)
}

/// Finds the sockets to mirror, again and again, and holds a connection to each of Claude's.
#[derive(Default)]
pub struct Scanner {
    held: Vec<Arc<HostConnection>>,
}

impl Scanner {
    /// The sockets that match `watch_paths`, are this user's, and have a listener.
    pub async fn scan(&mut self, config: SocketForwarding) -> Vec<PathBuf> {
        let most = config.max_socket_forwards;
        let mut found = Vec::new();
        let mut held = Vec::new();
        for socket in blocking!(candidates(&config)).await {
            if found.len() == most {
                break;
            }
            if is_claudes(&socket) {
                // A host that has exited leaves its socket behind.
                let Ok(host) = HostConnection::to(&socket).await else {
                    continue;
                };
                held.push(host);
            }
            found.push(socket);
        }
        self.held = held;
        found
    }
}

/// Claude's sockets are not tried here.
#[allow(
    clippy::disallowed_methods,
    reason = "it is only called in the background"
)]
fn candidates(config: &SocketForwarding) -> Vec<PathBuf> {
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
            if !can_be_sent || !tabmux_os::is_own_socket(&path) {
                continue;
            }
            if is_claudes(&path) || tabmux_os::is_listening(&path) {
                found.push(path);
            }
        }
    }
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
        let host = HostConnection::to(&path).await?;
        let turn = tokio::spawn(host.take_turn(request, sender));
        while let Some(notification) = notifications.recv().await {
            frames::write(&mut client, &notification).await?;
        }
        let reply = turn.await??;
        frames::write(&mut client, &reply).await?;
    }
}
