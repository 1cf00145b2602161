//! The one connection to each socket of Claude in Chrome's native host, for all links.
//!
//! The host tells its extension of each client that comes or goes, and after any has gone the extension takes itself
//! for disconnected. So the connection is held for as long as a link mirrors the socket, and also shows that it is live.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use serde_json::{Value, json};
use tabmux_base::frames;
use tabmux_os::LocalStream;
use tokio::{
    io::{ReadHalf, WriteHalf},
    sync::{Mutex, mpsc, watch},
};
use tokio_util::task::AbortOnDropHandle;

const LARGEST_REPLY: u32 = 64 << 20;
const LONGEST_TURN: Duration = Duration::from_secs(120);

static OPEN: Mutex<BTreeMap<PathBuf, Weak<HostConnection>>> = Mutex::const_new(BTreeMap::new());

pub struct HostConnection {
    /// The host has no request ids, and sends every reply to every client. So it gets one request at a time, from
    /// whoever holds this.
    writer: Mutex<WriteHalf<LocalStream>>,
    /// Where the host's frames go. Between turns they are for its other clients, and go nowhere.
    listener: watch::Sender<Option<mpsc::Sender<Vec<u8>>>>,
    reading: AbortOnDropHandle<()>,
}

impl HostConnection {
    /// The connection that is open, or else a new one.
    pub async fn to(socket: &Path) -> io::Result<Arc<Self>> {
        let mut open = OPEN.lock().await;
        open.retain(|_, host| {
            host.upgrade()
                .is_some_and(|host| !host.reading.is_finished())
        });
        if let Some(host) = open.get(socket).and_then(Weak::upgrade) {
            return Ok(host);
        }
        let (reader, writer) = tokio::io::split(tabmux_os::connect_local(socket).await?);
        let listener = watch::Sender::new(None);
        let host = Arc::new(Self {
            writer: Mutex::new(writer),
            reading: AbortOnDropHandle::new(tokio::spawn(read_frames(reader, listener.clone()))),
            listener,
        });
        open.insert(socket.to_owned(), Arc::downgrade(&host));
        Ok(host)
    }

    /// Gives the reply. Whatever else the host says meanwhile goes to `notifications`.
    pub async fn take_turn(
        self: Arc<Self>,
        request: Vec<u8>,
        notifications: mpsc::Sender<Vec<u8>>,
    ) -> io::Result<Vec<u8>> {
        let mut writer = self.writer.lock().await;
        let (listener, mut heard) = mpsc::channel(1);
        self.listener.send_replace(Some(listener));
        let exchange = async {
            frames::write(&mut *writer, &request).await?;
            // The host may have gone while this waited for its turn.
            while (!self.reading.is_finished() || !heard.is_empty())
                && let Some(frame) = heard.recv().await
            {
                let method = method_of(&frame);
                if method.is_none() || method == method_of(&request) {
                    return Ok(frame);
                }
                // A client that is gone or does not read misses the notification, and must not hold up the turn.
                _ = notifications.try_send(frame);
            }
            Err(io::ErrorKind::UnexpectedEof.into())
        };
        match tokio::time::timeout(LONGEST_TURN, exchange).await {
            Ok(reply) => reply,
            Err(_) => {
                let text = "tabmux: Claude's native host did not answer within two minutes";
                let reply = json!({"error": {"content": [{"type": "text", "text": text}]}});
                Ok(reply.to_string().into())
            }
        }
    }
}

async fn read_frames(
    mut reader: ReadHalf<LocalStream>,
    listener: watch::Sender<Option<mpsc::Sender<Vec<u8>>>>,
) {
    while let Ok(frame) = frames::read(&mut reader, LARGEST_REPLY).await {
        let present = listener.borrow().clone();
        if let Some(present) = present {
            // This fails if that turn is over.
            _ = present.send(frame).await;
        }
    }
    listener.send_replace(None);
}

fn method_of(frame: &[u8]) -> Option<Value> {
    #[derive(serde::Deserialize)]
    struct Message {
        method: Option<Value>,
    }
    let message: Message = serde_json::from_slice(frame).ok()?;
    message.method
}
