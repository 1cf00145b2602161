//! A headless Chrome that does one thing in a template. It exits when the process that started it does.

use std::{path::Path, process::Child, time::Duration};

use serde_json::{Value, json};
use tabmux_base::{
    cdp::{Cdp, CdpError, Pipe},
    problem::{Code, Problem, Result},
};
use tabmux_chrome::{Instance, flags};
use tabmux_logins::Cookie;
use tabmux_os::{PipeWriter, WatchedReader};

use super::{Scratch, Templates};

const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct OneShotChrome {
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
    pub(super) fn start(templates: &Templates, profile: &Path) -> Result<Self> {
        let mut launch = templates.launch()?;
        let scratch = templates.scratch()?;
        // With the base's extensions off, Claude's cannot pair before the person asks it to.
        launch
            .flags
            .retain(|flag| flags::name(flag) != "--load-extension");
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
    pub(super) async fn call(&mut self, method: &str, params: Value) -> Result<bool> {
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
    pub(super) async fn store_cookies(mut self, cookies: &[Cookie]) -> Result<()> {
        for cookie in cookies {
            self.call("Storage.setCookies", json!({"cookies": [cookie]}))
                .await?;
        }
        self.finish().await
    }

    /// Has Chrome save the profile and exit.
    pub(super) async fn finish(mut self) -> Result<()> {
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
