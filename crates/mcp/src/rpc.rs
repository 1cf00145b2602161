//! JSON-RPC with one message a line, to a host or to a stock server.
//!
//! Parameters and results stay the text that they came as. The SDK's own service would parse each into its types and
//! write it again, which loses every field that those do not have, so only its types are used, for tabmux's own messages.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use rmcp::model::{ErrorCode, ErrorData};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use tabmux_base::sync::lock;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    sync::{mpsc, oneshot},
    task::{AbortHandle, JoinHandle, JoinSet},
};

const LONGEST_LINE: u64 = 256 << 20;
const MOST_OPEN_REQUESTS: usize = 1000;
/// A sender waits while this many messages have not been written.
const MOST_QUEUED: usize = 64;
/// How long the requests that are under way may go on after the other side has stopped writing.
const LAST_WORDS: Duration = Duration::from_secs(1);
const CANCELLED: &str = "notifications/cancelled";

pub type Raw = Box<RawValue>;
/// A `result`, or an `error`.
pub type Reply = Result<Raw, Raw>;

/// The other side has gone.
pub struct Closed;

pub trait Handler: Send + Sync + 'static {
    /// The future is dropped if the other side cancels the request.
    fn request(
        self: Arc<Self>,
        method: String,
        params: Option<Raw>,
    ) -> impl Future<Output = Reply> + Send;

    /// Nothing more is read until this has returned.
    fn notification(
        self: Arc<Self>,
        method: String,
        params: Option<Raw>,
    ) -> impl Future<Output = ()> + Send;

    /// Takes a line that is no message, and gives whether the other side is to get an error for it.
    fn stray_line(&self, line: &[u8]) -> bool;
}

pub struct Peer {
    state: Mutex<State>,
}

struct State {
    /// This is `None` once the peer is closed.
    lines: Option<mpsc::Sender<Vec<u8>>>,
    last_id: u64,
    awaited: HashMap<u64, oneshot::Sender<Reply>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Message {
    #[serde(default)]
    jsonrpc: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Raw>,
}

pub fn raw(value: &impl Serialize) -> Raw {
    serde_json::value::to_raw_value(value).expect("messages are plain data")
}

pub fn error(code: ErrorCode, message: impl ToString) -> Raw {
    raw(&ErrorData::new(code, message.to_string(), None))
}

/// Reads parameters. None count as an empty object.
pub fn parse<'a, T: Deserialize<'a>>(params: Option<&'a RawValue>) -> Result<T, Raw> {
    serde_json::from_str(params.map_or("{}", RawValue::get))
        .map_err(|why| error(ErrorCode::INVALID_PARAMS, why))
}

impl Peer {
    /// The task ends when the peer has been closed and all has been written.
    pub fn new(
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> (Arc<Self>, JoinHandle<io::Result<()>>) {
        let (lines, queue) = mpsc::channel(MOST_QUEUED);
        let state = State {
            lines: Some(lines),
            last_id: 0,
            awaited: HashMap::new(),
        };
        let peer = Self {
            state: Mutex::new(state),
        };
        (Arc::new(peer), tokio::spawn(write_lines(queue, writer)))
    }

    /// Dropping the future cancels the request.
    pub async fn request(&self, method: &str, params: Option<Raw>) -> Result<Reply, Closed> {
        let (sender, reply) = oneshot::channel();
        let id = {
            let mut state = lock(&self.state);
            state.last_id += 1;
            let id = state.last_id;
            state.awaited.insert(id, sender);
            id
        };
        let _cancel = CancelOnDrop { peer: self, id };
        let mut message = Message::call(method, params);
        message.id = Some(id.into());
        self.send(message).await?;
        reply.await.map_err(|_| Closed)
    }

    pub async fn notify(&self, method: &str, params: Option<Raw>) {
        // Nobody waits for a notification, so nobody needs to know that it was lost.
        _ = self.send(Message::call(method, params)).await;
    }

    /// Like [`Self::notify`], but a side that has stopped reading misses it.
    pub fn notify_now(&self, method: &str, params: Option<Raw>) {
        if let Some(lines) = &lock(&self.state).lines {
            _ = lines.try_send(Message::call(method, params).into_line());
        }
    }

    /// Fails every request, and closes the writer.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        state.lines = None;
        state.awaited.clear();
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.state).lines.is_none()
    }

    async fn send(&self, message: Message) -> Result<(), Closed> {
        let lines = lock(&self.state).lines.clone().ok_or(Closed)?;
        lines.send(message.into_line()).await.map_err(|_| Closed)
    }

    async fn reply(&self, id: Value, reply: Reply) {
        let mut message = Message {
            id: Some(id),
            ..Message::default()
        };
        match reply {
            Ok(result) => message.result = Some(result),
            Err(error) => message.error = Some(error),
        }
        // A side that has gone needs no reply.
        _ = self.send(message).await;
    }

    /// Reads until the end. Each request runs as a task of its own, so that a slow one holds up no other.
    pub async fn read(
        self: &Arc<Self>,
        reader: impl AsyncRead + Unpin,
        handler: Arc<impl Handler>,
    ) -> io::Result<()> {
        let mut reader = BufReader::with_capacity(64 << 10, reader);
        let mut tasks = JoinSet::new();
        let mut open_requests: HashMap<String, AbortHandle> = HashMap::new();
        while let Some(line) = next_line(&mut reader).await? {
            while tasks.try_join_next().is_some() {}
            open_requests.retain(|_, task| !task.is_finished());

            let Some(message) = Message::parse(&line) else {
                if !line.trim_ascii().is_empty() && handler.stray_line(&line) {
                    let why = error(
                        ErrorCode::PARSE_ERROR,
                        "each line must be one JSON-RPC message",
                    );
                    self.reply(Value::Null, Err(why)).await;
                }
                continue;
            };
            match (message.method, message.id) {
                (Some(_), Some(id)) if open_requests.len() >= MOST_OPEN_REQUESTS => {
                    let why =
                        format!("{MOST_OPEN_REQUESTS} requests are under way, which is the limit");
                    self.reply(id, Err(error(ErrorCode::INVALID_REQUEST, why)))
                        .await;
                }
                (Some(method), Some(id)) => {
                    let key = id.to_string();
                    let peer = self.clone();
                    let answering = handler.clone().request(method, message.params);
                    let task = tasks.spawn(async move { peer.reply(id, answering.await).await });
                    open_requests.insert(key, task);
                }
                (Some(method), None) if method == CANCELLED => {
                    let params: Value = parse(message.params.as_deref()).unwrap_or_default();
                    if let Some(task) = open_requests.remove(&params["requestId"].to_string()) {
                        task.abort();
                    }
                }
                (Some(method), None) => handler.clone().notification(method, message.params).await,
                (None, id) => self.take_reply(id, message.result, message.error),
            }
        }
        lock(&self.state).awaited.clear();
        // Those that take longer are dropped with the set.
        let finishing = async { while tasks.join_next().await.is_some() {} };
        _ = tokio::time::timeout(LAST_WORDS, finishing).await;
        Ok(())
    }

    fn take_reply(&self, id: Option<Value>, result: Option<Raw>, error: Option<Raw>) {
        let awaited = id.and_then(|id| lock(&self.state).awaited.remove(&id.as_u64()?));
        // The reply to a cancelled request may still come.
        let Some(awaited) = awaited else { return };
        let reply = match error {
            Some(error) => Err(error),
            None => Ok(result.unwrap_or_default()),
        };
        _ = awaited.send(reply);
    }
}

struct CancelOnDrop<'a> {
    peer: &'a Peer,
    id: u64,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let was_unanswered = lock(&self.peer.state).awaited.remove(&self.id).is_some();
        if was_unanswered {
            let params = raw(&json!({"requestId": self.id}));
            self.peer.notify_now(CANCELLED, Some(params));
        }
    }
}

impl Message {
    fn call(method: &str, params: Option<Raw>) -> Self {
        Self {
            method: Some(method.to_owned()),
            params,
            ..Self::default()
        }
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        // serde would also take a list, as the fields in their order.
        if !line.trim_ascii_start().starts_with(b"{") {
            return None;
        }
        let message: Self = serde_json::from_slice(line).ok()?;
        if message.method.is_none() && message.id.is_none() && message.error.is_none() {
            return None;
        }
        Some(message)
    }

    fn into_line(mut self) -> Vec<u8> {
        self.jsonrpc = "2.0".to_owned();
        let mut line = serde_json::to_vec(&self).expect("messages are plain data");
        line.push(b'\n');
        line
    }
}

async fn next_line(reader: &mut BufReader<impl AsyncRead + Unpin>) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    match reader
        .take(LONGEST_LINE)
        .read_until(b'\n', &mut line)
        .await? as u64
    {
        0 => Ok(None),
        LONGEST_LINE => Err(io::Error::other(format!(
            "a message is over {} MB long",
            LONGEST_LINE >> 20
        ))),
        _ => Ok(Some(line)),
    }
}

async fn write_lines(
    mut queue: mpsc::Receiver<Vec<u8>>,
    mut writer: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    while let Some(line) = queue.recv().await {
        writer.write_all(&line).await?;
        writer.flush().await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_result_passes_as_the_text_that_it_was(text in ".*", digits in "[1-9][0-9]{0,30}", ending in "\r?\n") {
            let result = format!(r#"{{"z": {}, "unknown":{digits}.0}}"#, json!(text));
            let line = format!(r#"{{"result":{result},"id":7,"jsonrpc":"2.0"}}{ending}"#);
            let written = Message::parse(line.as_bytes()).unwrap().into_line();
            let expected = format!("{{\"jsonrpc\":\"2.0\",\"id\":7,\"result\":{result}}}\n");
            prop_assert_eq!(String::from_utf8(written).unwrap(), expected);
        }

        #[test]
        fn whatever_is_read_as_a_message_is_written_as_one_line(line in r#"(\{|\}|\[|\]|,|:|"id"|"method"|"params"|1|null|\\n| ){0,12}"#) {
            for line in [format!(r#"{{"method":"m","params":{line}}}"#), line] {
                if let Some(message) = Message::parse(line.as_bytes()) {
                    let written = message.into_line();
                    prop_assert_eq!(written.iter().filter(|byte| **byte == b'\n').count(), 1);
                    prop_assert!(Message::parse(&written).is_some());
                }
            }
        }
    }
}
