//! The CDP client for tabmux's own short jobs. It makes one call at a time.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use tabmux_chrome::FrameReader;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

#[derive(Debug, thiserror::Error)]
pub enum CdpError {
    #[error("the connection closed")]
    Closed,
    #[error("{}", .0.message)]
    Refused(Refusal),
    /// This leaves out serde's own message, which could quote a cookie's value.
    #[error("Chrome's reply has an unknown form")]
    UnknownForm,
}

/// The `error` of a reply.
#[derive(Debug, Deserialize)]
pub struct Refusal {
    pub code: i32,
    pub message: String,
}

/// Carries whole messages to and from a browser.
pub trait Transport {
    fn send(&mut self, message: String) -> impl Future<Output = Result<(), CdpError>>;
    fn receive(&mut self) -> impl Future<Output = Result<Vec<u8>, CdpError>>;
}

/// Messages with a NUL after each, as on Chrome's debugging pipe.
pub struct Pipe<R, W> {
    frames: FrameReader<R>,
    writer: W,
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Transport for Pipe<R, W> {
    async fn send(&mut self, mut message: String) -> Result<(), CdpError> {
        message.push('\0');
        let written = self.writer.write_all(message.as_bytes()).await;
        written.map_err(|_| CdpError::Closed)
    }

    async fn receive(&mut self) -> Result<Vec<u8>, CdpError> {
        match self.frames.next().await {
            Ok(Some(frame)) => Ok(frame.into()),
            Ok(None) | Err(_) => Err(CdpError::Closed),
        }
    }
}

/// A reply or an event. Its payload stays raw, since a page's title may hold what no Rust string can.
#[derive(Deserialize)]
struct Message {
    id: Option<u64>,
    method: Option<String>,
    params: Option<Box<RawValue>>,
    result: Option<Box<RawValue>>,
    error: Option<Refusal>,
}

pub struct Cdp<T> {
    transport: T,
    last_id: u64,
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Cdp<Pipe<R, W>> {
    pub fn over_pipe(reader: R, writer: W) -> Self {
        let frames = FrameReader::new(reader, usize::MAX);
        Self::new(Pipe { frames, writer })
    }
}

impl<T: Transport> Cdp<T> {
    pub fn new(transport: T) -> Self {
        Self {
            transport,
            last_id: 0,
        }
    }

    /// Calls the browser itself, and gives the result. Events that come meanwhile are dropped.
    pub async fn call<R: DeserializeOwned>(
        &mut self,
        method: &str,
        params: Value,
    ) -> Result<R, CdpError> {
        self.send(None, method, params).await?;
        self.reply().await
    }

    /// Like [`Self::call`], on a session.
    pub async fn call_in<R: DeserializeOwned>(
        &mut self,
        session: &str,
        method: &str,
        params: Value,
    ) -> Result<R, CdpError> {
        self.send(Some(session), method, params).await?;
        self.reply().await
    }

    /// Makes a call without waiting for its reply.
    pub async fn send(
        &mut self,
        session: Option<&str>,
        method: &str,
        params: Value,
    ) -> Result<(), CdpError> {
        self.last_id += 1;
        let mut call = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = session {
            call["sessionId"] = json!(session);
        }
        self.transport.send(call.to_string()).await
    }

    /// Waits for the next event of this kind, and gives its params.
    pub async fn event<R: DeserializeOwned>(&mut self, method: &str) -> Result<R, CdpError> {
        loop {
            let message = self.next_message().await?;
            if message.method.as_deref() == Some(method) {
                let params = message.params.ok_or(CdpError::UnknownForm)?;
                return decode(params.get().as_bytes());
            }
        }
    }

    /// Gives a session on the target.
    pub async fn attach(&mut self, target: &str) -> Result<String, CdpError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Attached {
            session_id: String,
        }
        let params = json!({"targetId": target, "flatten": true});
        let attached: Attached = self.call("Target.attachToTarget", params).await?;
        Ok(attached.session_id)
    }

    /// Opens a tab, and gives its id.
    pub async fn open_tab(&mut self, url: &str) -> Result<String, CdpError> {
        let target: Target = self
            .call("Target.createTarget", json!({"url": url}))
            .await?;
        Ok(target.target_id)
    }

    /// The id of the oldest tab, if there is any.
    pub async fn first_tab(&mut self) -> Result<Option<String>, CdpError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Targets {
            target_infos: Vec<Target>,
        }
        let params = json!({"filter": [{"type": "page"}]});
        let targets: Targets = self.call("Target.getTargets", params).await?;
        let first = targets.target_infos.into_iter().next();
        Ok(first.map(|target| target.target_id))
    }

    pub async fn evaluate(&mut self, session: &str, expression: &str) -> Result<Value, CdpError> {
        let params = json!({"expression": expression});
        let mut evaluated: Value = self.call_in(session, "Runtime.evaluate", params).await?;
        Ok(evaluated["result"]["value"].take())
    }

    async fn reply<R: DeserializeOwned>(&mut self) -> Result<R, CdpError> {
        loop {
            let message = self.next_message().await?;
            if message.id != Some(self.last_id) {
                continue;
            }
            if let Some(refusal) = message.error {
                return Err(CdpError::Refused(refusal));
            }
            let result = message.result.ok_or(CdpError::UnknownForm)?;
            return decode(result.get().as_bytes());
        }
    }

    async fn next_message(&mut self) -> Result<Message, CdpError> {
        let bytes = self.transport.receive().await?;
        decode(&bytes)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Target {
    target_id: String,
}

/// Reads some JSON of Chrome's.
pub fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, CdpError> {
    serde_json::from_slice(json).map_err(|_| CdpError::UnknownForm)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_call_gets_its_own_reply_whatever_comes_between() {
        let from_chrome = [
            r#"{"method":"Target.targetCreated","params":{"title":"\ud800"}}"#,
            r#"{"id":7,"result":{}}"#,
            r#"{"id":1,"result":{"targetId":"A"}}"#,
            r#"{"id":2,"error":{"code":-32602,"message":"no such target"}}"#,
            r#"{"id":3,"result":{"sessionId":5}}"#,
            "",
        ]
        .join("\0");
        let mut cdp = Cdp::over_pipe(from_chrome.as_bytes(), tokio::io::sink());

        assert_eq!(cdp.open_tab("about:blank").await.unwrap(), "A");
        assert_eq!(
            cdp.attach("B").await.unwrap_err().to_string(),
            "no such target"
        );
        assert!(matches!(cdp.attach("A").await, Err(CdpError::UnknownForm)));
        assert!(matches!(cdp.attach("A").await, Err(CdpError::Closed)));
    }
}
