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
use tokio::{io::AsyncWriteExt, time::timeout};

use crate::{Launch, diagnosis::DEBUGGING_REFUSED, flags, remove_outside_cache, stderr::StderrLog};

/// Ends whatever a dead daemon half wrote, in such a way that Chrome rejects it rather than runs it.
const RESYNC: &[u8] = b"!\0";

const CLOSE_COMMAND: &[u8] = b"{\"id\":1,\"method\":\"Browser.close\"}\0";

/// A hung Chrome reads nothing, so a write to its pipe may never end.
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);

/// How long a killed process is given to disappear.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// How long Chrome's helpers are given to notice that it has exited.
const HELPER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Pipe {
    pub reader: PipeReader,
    pub writer: PipeWriter,
}

#[derive(Clone, Debug)]
pub struct Instance {
    dir: PathBuf,
}

impl Instance {
    /// The instance in `dir`, whose name must be unique on this machine. This touches nothing on disk.
    pub fn at(dir: PathBuf) -> Self {
        Self { dir }
    }

    pub fn throwaway_profile(&self) -> PathBuf {
        self.dir.join("profile")
    }

    /// Holds downloads until they are delivered.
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

    fn process_file(&self) -> PathBuf {
        self.dir.join("process.json")
    }

    fn stderr_log(&self) -> StderrLog {
        StderrLog::in_folder(&self.dir)
    }

    fn id(&self) -> String {
        let name = self.dir.file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }

    /// Starts Chrome on `profile`. The caller reaps the child. Unless it `outlives_us`, it exits when the pipe is
    /// dropped. Blocks.
    pub fn start(
        &self,
        launch: &Launch,
        profile: &Path,
        outlives_us: bool,
    ) -> io::Result<(Child, Pipe)> {
        let args = flags::complete(&launch.flags, Os::CURRENT, tabmux_os::is_root());
        self.spawn(launch, args, profile, &self.dir, outlives_us)
    }

    /// Like [`Self::start`], for a Chrome that one launcher has to itself. It gets none of the flags that sharing needs,
    /// and reads relative paths from `working_dir`. Blocks. Internal to tabmux.
    #[doc(hidden)]
    pub fn start_unshared(
        &self,
        launch: &Launch,
        profile: &Path,
        working_dir: Option<&Path>,
    ) -> io::Result<(Child, Pipe)> {
        let args = flags::complete_unshared(&launch.flags, Os::CURRENT, tabmux_os::is_root());
        let working_dir = working_dir.filter(|dir| dir.is_dir()).unwrap_or(&self.dir);
        self.spawn(launch, args, profile, working_dir, true)
    }

    fn spawn(
        &self,
        launch: &Launch,
        args: Vec<String>,
        profile: &Path,
        working_dir: &Path,
        outlives_us: bool,
    ) -> io::Result<(Child, Pipe)> {
        tabmux_os::create_private_dir(&self.temp_dir())?;
        tabmux_os::create_private_dir(&self.staging_dir())?;

        let mut command = launch.command(profile, Some(&self.dir))?;
        command.args(args).current_dir(working_dir);
        let temp = tabmux_os::short_alias(&self.temp_dir(), &self.id())?;
        for name in ["TMPDIR", "TMP", "TEMP"] {
            command.env(name, &temp);
        }
        // Crash reports would otherwise go into the person's everyday profile folder.
        command.env("BREAKPAD_DUMP_LOCATION", self.dir.join("crashes"));
        command.stdin(Stdio::null());
        command.stdout(Stdio::null());
        command.stderr(self.stderr_log().create()?);

        let (child, reader, writer) =
            tabmux_os::spawn_with_debug_pipe(command, &self.dir, outlives_us)?;
        let process = Process::of(child.id());
        fs::write(self.process_file(), serde_json::to_vec(&process)?)?;
        Ok((child, Pipe { reader, writer }))
    }

    /// Connects to a Chrome that an earlier daemon started.
    pub async fn reconnect(&self) -> io::Result<Pipe> {
        let (reader, mut writer) = tabmux_os::reopen_debug_pipe(&self.dir)?;
        timeout(WRITE_TIMEOUT, writer.write_all(RESYNC)).await??;
        Ok(Pipe { reader, writer })
    }

    /// Chrome's main process, alive or not. Blocks.
    pub fn process(&self) -> Option<Process> {
        // The file is missing or cut short if a start did not get that far. It holds `null` if Chrome died at once.
        let record = fs::read(self.process_file()).ok()?;
        serde_json::from_slice(&record).unwrap_or(None)
    }

    /// The last lines that Chrome printed. Blocks.
    pub fn last_words(&self) -> Vec<String> {
        crate::last_lines(&self.stderr())
    }

    /// What Chrome has printed, less what [`Self::trim_stderr`] has dropped. Blocks. Internal to tabmux.
    #[doc(hidden)]
    pub fn stderr(&self) -> String {
        self.stderr_log().read()
    }

    /// If Chrome's stderr is over 8 MB, moves its last megabyte to one older file and empties it. Blocks.
    /// Internal to tabmux.
    #[doc(hidden)]
    pub fn trim_stderr(&self) -> io::Result<()> {
        self.stderr_log().trim()
    }

    /// Returns if Chrome says that a policy forbids debugging. It then runs on, and never answers. Internal to tabmux.
    #[doc(hidden)]
    pub async fn until_debugging_is_refused(&self) {
        let file = self.stderr_log().current;
        loop {
            tokio::time::sleep(Duration::from_millis(250)).await;
            // A read that fails is tried again in the next round.
            if let Ok(printed) = tokio::fs::read(&file).await
                && String::from_utf8_lossy(&printed).contains(DEBUGGING_REFUSED)
            {
                return;
            }
        }
    }

    /// Asks a Chrome that nobody is connected to, to exit. Gives `false` if there is none, or if it cannot be asked.
    pub async fn ask_to_exit(&self) -> bool {
        self.send_close_command().await.is_ok()
    }

    async fn send_close_command(&self) -> io::Result<()> {
        let Pipe { reader, mut writer } = self.reconnect().await?;
        let mut reader = WatchedReader::new(reader)?;
        // Chrome blocks if its output is not read. The task ends with the pipe, and how that ends does not matter.
        tokio::spawn(async move { tokio::io::copy(&mut reader, &mut tokio::io::sink()).await });
        timeout(WRITE_TIMEOUT, writer.write_all(CLOSE_COMMAND)).await?
    }

    /// Gives Chrome `grace` to exit, kills what is left of it, and deletes the folder. Blocks.
    pub fn remove(&self, grace: Duration) -> io::Result<()> {
        self.end_processes(grace);
        tabmux_os::remove_short_alias(&self.temp_dir(), &self.id())?;
        remove_outside_cache(&self.dir)?;
        match fs::remove_dir_all(&self.dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    fn end_processes(&self, grace: Duration) {
        // Chrome's processes have this folder in their arguments.
        let mark = self.dir.to_string_lossy();
        // These exit by themselves once Chrome has. They are waited for and not killed, since the crash handler is in
        // a session of its own, and the family may include a program that the person opened a download with.
        let mut helpers = Process::all_mentioning(&mark);
        if let Some(main) = self.process() {
            helpers.extend(main.family(&mark));
            wait_for_exit(&[main], grace);
            let survivors = main.family(&mark);
            for process in &survivors {
                process.kill();
            }
            wait_for_exit(&survivors, KILL_TIMEOUT);
        }
        wait_for_exit(&helpers, HELPER_TIMEOUT);
    }
}

fn wait_for_exit(processes: &[Process], limit: Duration) {
    let deadline = Instant::now() + limit;
    for process in processes {
        process.exits_within(deadline.saturating_duration_since(Instant::now()));
    }
}
