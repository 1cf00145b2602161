//! A headless Chrome that does one thing in a template. It exits when the process that started it does.

use std::{path::Path, process::Child, time::Duration};

use serde_json::{Value, json};
use tabmux_chrome::{FrameReader, Instance, flags};
use tabmux_logins::Cookie;
use tabmux_os::{PipeReader, PipeWriter};
use tokio::io::AsyncWriteExt;

use super::{Scratch, Templates};
use crate::problem::{Code, Problem, Result};

const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Errand {
    reader: FrameReader<PipeReader>,
    writer: PipeWriter,
    /// Dropped after the pipe, whose closing makes Chrome exit.
    chrome: Started,
}

struct Started {
    child: Child,
    instance: Instance,
    _scratch: Scratch,
}

impl Errand {
    pub(super) fn start(templates: &Templates, profile: &Path) -> Result<Self> {
        let (mut launch, scratch) = (templates.launch()?, templates.scratch()?);
        // With the base's extensions off, Claude's cannot pair before the person asks it to.
        launch.flags.retain(|flag| flags::name(flag) != "--load-extension");
        launch.flags.extend(["--headless=new", "--disable-extensions"].map(String::from));
        let instance = Instance::at(scratch.dir.path().join(crate::daemon::random_hex::<6>()));
        let (child, pipe) = instance.start(&launch, profile, false).map_err(failed)?;
        let chrome = Started { child, instance, _scratch: scratch };
        Ok(Self { reader: FrameReader::new(pipe.reader, usize::MAX), writer: pipe.writer, chrome })
    }

    /// False if Chrome answers with an error.
    pub(super) async fn call(&mut self, method: &str, params: Value) -> Result<bool> {
        let message = format!("{}\0", json!({"id": 1, "method": method, "params": params}));
        let exchange = async {
            self.writer.write_all(message.as_bytes()).await.ok()?;
            Some(self.reader.next().await.ok()??.starts_with(br#"{"id":1,"result""#))
        };
        let answer = tokio::time::timeout(PATIENCE, exchange).await.ok().flatten();
        answer.ok_or_else(|| {
            failed(format!(
                "it did not answer. The end of its stderr:\n{}",
                self.chrome.instance.last_words().join("\n")
            ))
        })
    }

    /// Writes the cookies into the profile, less any that Chrome rejects.
    pub(super) async fn store_cookies(mut self, cookies: &[Cookie]) -> Result<()> {
        for cookie in cookies {
            self.call("Storage.setCookies", json!({"cookies": [cookie]})).await?;
        }
        self.finish().await
    }

    /// Has Chrome save the profile and exit.
    pub(super) async fn finish(mut self) -> Result<()> {
        _ = self.call("Browser.close", json!({})).await;
        tokio::task::spawn_blocking(move || drop(self)).await.map_err(failed)
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        _ = self.instance.remove(Duration::from_secs(10));
        _ = self.child.wait();
    }
}

fn failed(why: impl std::fmt::Display) -> Problem {
    Problem::new(
        Code::ChromeFailed,
        format!("Chrome failed: {why}"),
        "Check `chrome` and `chrome_args` with `tabmux config`.",
    )
}
