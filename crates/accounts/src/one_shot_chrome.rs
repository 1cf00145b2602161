//! A headless Chrome that does one thing in a profile. It exits when the process that started it does.

use std::{path::Path, process::Child, time::Duration};

use serde_json::{Value, json};
use tabmux_base::{
    cdp::{Cdp, CdpError, Pipe},
    problem::{Code, Problem, Result},
};
use tabmux_chrome::{Instance, Launch, flags};
use tabmux_logins::Cookie;
use tabmux_mux::OriginScript;
use tabmux_os::{PipeWriter, WatchedReader};

use crate::{scratch::Scratch, storage::Evaluated};

const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct OneShotChrome {
    cdp: Cdp<Pipe<WatchedReader, PipeWriter>>,
    /// Dropped after the pipe, whose closing makes Chrome exit.
    chrome: Started,
}

struct Started {
    child: Child,
    instance: Instance,
    /// How long Chrome gets to exit by itself.
    grace: Duration,
    _scratch: Scratch,
}

impl OneShotChrome {
    pub(crate) fn start(mut launch: Launch, scratch: Scratch, profile: &Path) -> Result<Self> {
        launch
            .flags
            .extend(["--headless=new", "--disable-extensions"].map(String::from));
        launch.flags.extend(flags::against_downloads(true));
        let folder = tabmux_base::random::random_hex::<6>();
        let instance = Instance::at(scratch.dir.path().join(folder));
        let (child, pipe) = instance.start(&launch, profile, false).map_err(failed)?;
        let chrome = Started {
            child,
            instance,
            grace: Duration::from_secs(10),
            _scratch: scratch,
        };
        let reader = WatchedReader::new(pipe.reader).map_err(failed)?;
        Ok(Self {
            cdp: Cdp::over_pipe(reader, pipe.writer),
            chrome,
        })
    }

    /// False if Chrome answers with an error.
    pub(crate) async fn call(&mut self, method: &str, params: Value) -> Result<bool> {
        match tokio::time::timeout(PATIENCE, self.cdp.call::<Value>(method, params)).await {
            Ok(Ok(_)) => Ok(true),
            Ok(Err(CdpError::Refused(_))) => Ok(false),
            Ok(Err(CdpError::Closed | CdpError::UnknownForm)) | Err(_) => {
                let last_words = self.chrome.instance.last_words().join("\n");
                Err(failed(format!(
                    "it did not answer. The end of its stderr:\n{last_words}"
                )))
            }
        }
    }

    /// Runs the script in an empty page at its origin, which no server is asked for. Gives the result of `Runtime.evaluate`.
    pub(crate) async fn run_at_origin(&mut self, script: &OriginScript) -> Result<Evaluated> {
        match tokio::time::timeout(PATIENCE, self.try_at_origin(script)).await {
            Ok(outcome) => outcome.map_err(failed),
            Err(_) => Err(failed("it did not answer")),
        }
    }

    async fn try_at_origin(&mut self, script: &OriginScript) -> Result<Evaluated, CdpError> {
        let cdp = &mut self.cdp;
        let page = cdp.open_tab("about:blank").await?;
        let session = cdp.attach(&page).await?;
        for method in ["Page.enable", "Fetch.enable"] {
            cdp.call_in::<Value>(&session, method, json!({})).await?;
        }
        let params = json!({"url": script.origin});
        cdp.send(Some(&session), "Page.navigate", params).await?;
        let paused: Value = cdp.event("Fetch.requestPaused").await?;
        let headers = json!([{"name": "content-type", "value": "text/html"}]);
        let params = json!({"requestId": paused["requestId"], "responseCode": 200, "responseHeaders": headers, "body": ""});
        cdp.send(Some(&session), "Fetch.fulfillRequest", params)
            .await?;
        cdp.event::<Value>("Page.frameNavigated").await?;
        let params = json!({"expression": *script.expression, "awaitPromise": true});
        let evaluated = cdp.call_in(&session, "Runtime.evaluate", params).await?;
        cdp.send(None, "Target.closeTarget", json!({"targetId": page}))
            .await?;
        Ok(evaluated)
    }

    /// Ends Chrome without letting it save the profile. Blocks.
    pub(crate) fn discard(mut self) {
        self.chrome.grace = Duration::ZERO;
    }

    /// Writes the cookies into the profile, less any that Chrome rejects.
    pub(crate) async fn store_cookies(mut self, cookies: &[Cookie]) -> Result<()> {
        for cookie in cookies {
            self.call("Storage.setCookies", json!({"cookies": [cookie]}))
                .await?;
        }
        self.finish().await
    }

    /// Has Chrome save the profile and exit.
    pub(crate) async fn finish(mut self) -> Result<()> {
        // Chrome may exit before it answers, and the closing of its pipe ends it anyway.
        _ = self.call("Browser.close", json!({})).await;
        tokio::task::spawn_blocking(move || drop(self))
            .await
            .map_err(failed)
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if let Err(error) = self.instance.remove(self.grace) {
            tracing::warn!("cannot remove the folder of a one-shot Chrome: {error}");
        }
        // This only reaps the process, whose status is of no use.
        _ = self.child.wait();
    }
}

fn failed(why: impl std::fmt::Display) -> Problem {
    Problem::new(
        Code::ChromeFailed,
        format!("Chrome failed: {why}"),
        "`tabmux doctor` tries the browser, and says what it needs.",
    )
}
