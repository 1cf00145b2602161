//! One run of Chrome, and the folder that holds what it writes, apart from a kept profile and an outside cache.
//!
//! The folder also says which process it belongs to, so it can be cleaned up with no other record.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Child, Stdio},
    time::{Duration, Instant},
};

use tabmux_os::{Os, PipeReader, PipeWriter, Process, WatchedReader};
use tokio::io::AsyncWriteExt;

use crate::{Launch, diagnosis::DEBUGGING_REFUSED, flags, remove_outside_cache};

/// Ends whatever a dead daemon half wrote, in such a way that Chrome rejects it rather than runs it.
const RESYNC: &[u8] = b"!\0";

pub struct Pipe {
    pub reader: PipeReader,
    pub writer: PipeWriter,
}

#[derive(Clone, Debug)]
pub struct Instance {
    dir: PathBuf,
}

impl Instance {
    /// The instance in `dir`, whose name must be unique on this machine. Touches nothing.
    pub fn at(dir: PathBuf) -> Self {
        Self { dir }
    }

    pub fn throwaway_profile(&self) -> PathBuf {
        self.dir.join("profile")
    }

    pub fn staging_dir(&self) -> PathBuf {
        self.dir.join("downloads")
    }

    /// Holds the page that says who is using a headed browser.
    pub fn card_dir(&self) -> PathBuf {
        self.dir.join("card")
    }

    fn temp_dir(&self) -> PathBuf {
        self.dir.join("tmp")
    }

    fn id(&self) -> String {
        self.dir
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// Starts Chrome on `profile`. The caller reaps the child. Unless it `outlives_us`, it exits when the pipe is dropped.
    pub fn start(
        &self,
        launch: &Launch,
        profile: &Path,
        outlives_us: bool,
    ) -> io::Result<(Child, Pipe)> {
        for dir in [self.temp_dir(), self.staging_dir()] {
            tabmux_os::create_private_dir(&dir)?;
        }
        let mut command = launch.command(profile, Some(&self.dir))?;
        command
            .args(flags::complete(
                &launch.flags,
                Os::CURRENT,
                tabmux_os::is_root(),
            ))
            .current_dir(&self.dir);
        let temp = tabmux_os::short_alias(&self.temp_dir(), &self.id())?;
        command.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, &temp)));
        // Crash reports would otherwise go into the person's everyday profile folder.
        command.env("BREAKPAD_DUMP_LOCATION", self.dir.join("crashes"));
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(fs::File::create(self.dir.join("stderr"))?);

        let (child, reader, writer) =
            tabmux_os::spawn_with_debug_pipe(command, &self.dir, outlives_us)?;
        fs::write(
            self.dir.join("process.json"),
            serde_json::to_vec(&Process::of(child.id()))?,
        )?;
        Ok((child, Pipe { reader, writer }))
    }

    /// Connects to a Chrome that an earlier daemon started.
    pub async fn reconnect(&self) -> io::Result<Pipe> {
        let (reader, mut writer) = tabmux_os::reopen_debug_pipe(&self.dir)?;
        tokio::time::timeout(Duration::from_secs(2), writer.write_all(RESYNC)).await??;
        Ok(Pipe { reader, writer })
    }

    /// Chrome's main process, alive or not.
    pub fn process(&self) -> Option<Process> {
        serde_json::from_slice(&fs::read(self.dir.join("process.json")).ok()?).ok()?
    }

    /// The last lines that Chrome printed.
    pub fn last_words(&self) -> Vec<String> {
        crate::last_lines(&self.stderr())
    }

    /// All that Chrome has printed. Internal to tabmux.
    #[doc(hidden)]
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.join("stderr")).unwrap_or_default()).into_owned()
    }

    /// Returns if Chrome says that a policy forbids debugging. It then runs on, and never answers. Internal to tabmux.
    #[doc(hidden)]
    pub async fn until_debugging_is_refused(&self) {
        loop {
            tokio::time::sleep(Duration::from_millis(250)).await;
            let printed = tokio::fs::read(self.dir.join("stderr"))
                .await
                .unwrap_or_default();
            if String::from_utf8_lossy(&printed).contains(DEBUGGING_REFUSED) {
                return;
            }
        }
    }

    /// Asks a Chrome that nobody is connected to, to exit. False if none is there.
    pub async fn ask_to_exit(&self) -> bool {
        let Ok(Pipe { reader, mut writer }) = self.reconnect().await else {
            return false;
        };
        let Ok(mut reader) = WatchedReader::new(reader) else {
            return false;
        };
        // Chrome blocks if its output is not read.
        tokio::spawn(async move { tokio::io::copy(&mut reader, &mut tokio::io::sink()).await });
        let close = writer.write_all(b"{\"id\":1,\"method\":\"Browser.close\"}\0");
        matches!(
            tokio::time::timeout(Duration::from_secs(2), close).await,
            Ok(Ok(()))
        )
    }

    /// Gives Chrome `grace` to exit, kills what is left of it, and deletes the folder. Blocks.
    pub fn remove(&self, grace: Duration) -> io::Result<()> {
        let mark = self.dir.to_string_lossy();
        // These exit by themselves once Chrome has. They are waited for and not killed, since the crash handler is in
        // a session of its own, and the family may include a program that the person opened a download with.
        let mut followers = Process::all_mentioning(&mark);
        if let Some(main) = self.process() {
            followers.extend(main.family(&mark));
            wait_for_exit(&[main], grace);
            let left = main.family(&mark);
            left.iter().for_each(|process| process.kill());
            wait_for_exit(&left, Duration::from_secs(5));
        }
        wait_for_exit(&followers, Duration::from_secs(2));
        tabmux_os::remove_short_alias(&self.temp_dir(), &self.id())?;
        remove_outside_cache(&self.dir)?;
        match fs::remove_dir_all(&self.dir) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}

fn wait_for_exit(processes: &[Process], limit: Duration) {
    let start = Instant::now();
    while processes.iter().any(|process| process.is_alive()) && start.elapsed() < limit {
        std::thread::sleep(Duration::from_millis(10));
    }
}
