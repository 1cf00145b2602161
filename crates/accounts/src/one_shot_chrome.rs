//! A headless Chrome that does one thing in a profile. It exits when the process that started it does.

use std::{path::Path, process::Child, time::Duration};

use serde_json::{Value, json};
use tabmux_base::{
    cdp::{Cdp, CdpError, Pipe},
    problem::{Code, Problem, Result},
};
use tabmux_chrome::{Instance, Launch, flags};
use tabmux_logins::Cookie;
use tabmux_os::{PipeWriter, WatchedReader};

use crate::scratch::Scratch;

const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct OneShotChrome {
    cdp: Cdp<Pipe<WatchedReader, PipeWriter>>,
    /// Dropped after the pipe, whose closing makes Chrome exit.
    chrome: Started,
}

struct Started {
    child: Child,
    instance: Instance,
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
        if let Err(error) = self.instance.remove(Duration::from_secs(10)) {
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
