//! A CDP client for tabmux's own short jobs. It makes one call at a time over a pipe, and ignores events.

use serde_json::{Value, json};
use tabmux_chrome::FrameReader;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

#[derive(Debug, thiserror::Error)]
pub enum CdpError {
    #[error("the connection closed")]
    Closed,
    /// Holds Chrome's message.
    #[error("{0}")]
    Refused(String),
}

pub struct Cdp<R, W> {
    frames: FrameReader<R>,
    writer: W,
    last_id: u64,
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Cdp<R, W> {
    pub fn new(reader: R, writer: W) -> Self {
        Self {
            frames: FrameReader::new(reader, usize::MAX),
            writer,
            last_id: 0,
        }
    }

    /// Calls the browser itself, and gives the result.
    pub async fn call(&mut self, method: &str, params: Value) -> Result<Value, CdpError> {
        self.exchange(json!({"method": method, "params": params}))
            .await
    }

    pub async fn call_in(
        &mut self,
        session: &str,
        method: &str,
        params: Value,
    ) -> Result<Value, CdpError> {
        self.exchange(json!({"sessionId": session, "method": method, "params": params}))
            .await
    }

    /// Gives a session on the target.
    pub async fn attach(&mut self, target: &Value) -> Result<String, CdpError> {
        let attached = self
            .call(
                "Target.attachToTarget",
                json!({"targetId": target, "flatten": true}),
            )
            .await?;
        Ok(attached["sessionId"]
            .as_str()
            .unwrap_or_default()
            .to_owned())
    }

    pub async fn evaluate(&mut self, session: &str, expression: &str) -> Result<Value, CdpError> {
        let mut evaluated = self
            .call_in(
                session,
                "Runtime.evaluate",
                json!({"expression": expression}),
            )
            .await?;
        Ok(evaluated["result"]["value"].take())
    }

    async fn exchange(&mut self, mut call: Value) -> Result<Value, CdpError> {
        self.last_id += 1;
        call["id"] = json!(self.last_id);
        self.writer
            .write_all(format!("{call}\0").as_bytes())
            .await
            .map_err(|_| CdpError::Closed)?;
        loop {
            let Ok(Some(frame)) = self.frames.next().await else {
                return Err(CdpError::Closed);
            };
            let mut reply: Value = serde_json::from_slice(&frame).unwrap_or_default();
            if reply["id"] != self.last_id {
                continue;
            }
            return match reply["error"]["message"].as_str() {
                Some(message) => Err(CdpError::Refused(message.to_owned())),
                None => Ok(reply["result"].take()),
            };
        }
    }
}
