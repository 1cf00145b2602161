//! One run of Chrome, and the folder that holds what it writes, apart from a kept profile and an outside cache.
//!
//! The folder also says which process it belongs to, so it can be cleaned up with no other record.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    process::{Child, Stdio},
    time::{Duration, Instant},
};

use tabmux_os::{Os, PipeReader, PipeWriter, Process, WatchedReader};
use tokio::io::AsyncWriteExt;

use crate::{Launch, diagnosis::DEBUGGING_REFUSED, flags, remove_outside_cache};

/// Ends whatever a dead daemon half wrote, in such a way that Chrome rejects it rather than runs it.
const RESYNC: &[u8] = b"!\0";

/// The size in bytes above which [`Instance::trim_stderr`] empties Chrome's stderr.
const STDERR_LIMIT: u64 = 8_000_000;

/// How many of the last bytes of Chrome's stderr are kept when it is emptied.
const STDERR_TAIL: u64 = 1_000_000;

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

    fn stderr_file(&self) -> PathBuf {
        self.dir.join("stderr")
    }

    fn older_stderr_file(&self) -> PathBuf {
        self.dir.join("stderr.1")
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
            .stderr(self.create_stderr()?);

        let (child, reader, writer) =
            tabmux_os::spawn_with_debug_pipe(command, &self.dir, outlives_us)?;
        fs::write(
            self.dir.join("process.json"),
            serde_json::to_vec(&Process::of(child.id()))?,
        )?;
        Ok((child, Pipe { reader, writer }))
    }

    /// Gives an empty file for Chrome's stderr, open for appending. In any other mode Chrome would go on writing at
    /// its old offset after the file was emptied, and the file would be as long as before.
    fn create_stderr(&self) -> io::Result<File> {
        // One open cannot both truncate and append.
        File::create(self.stderr_file())?;
        File::options().append(true).open(self.stderr_file())
    }

    /// If Chrome's stderr is over 8 MB, moves its last megabyte to one older file and empties it. Chrome holds the file
    /// open, so it cannot be renamed, and what Chrome prints during the copy is lost. Blocks. Internal to tabmux.
    #[doc(hidden)]
    pub fn trim_stderr(&self) -> io::Result<()> {
        let opened = File::options()
            .read(true)
            .write(true)
            .open(self.stderr_file());
        let mut file = match opened {
            Ok(file) => file,
            // Chrome has not started yet, or its folder has been removed.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            Err(error) => return Err(error),
        };
        let size = file.metadata()?.len();
        if size <= STDERR_LIMIT {
            return Ok(());
        }
        let mut tail = Vec::new();
        file.seek(SeekFrom::Start(size - STDERR_TAIL))?;
        (&file).take(STDERR_TAIL).read_to_end(&mut tail)?;
        // The file is emptied first, so that this also helps on a full disk.
        file.set_len(0)?;
        fs::write(self.older_stderr_file(), tail)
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

    /// What Chrome has printed, less what [`Self::trim_stderr`] has dropped. Blocks. Internal to tabmux.
    #[doc(hidden)]
    pub fn stderr(&self) -> String {
        // Either file may be missing. The text only adds detail to a report of some other failure.
        let mut printed = fs::read(self.older_stderr_file()).unwrap_or_default();
        printed.extend(fs::read(self.stderr_file()).unwrap_or_default());
        String::from_utf8_lossy(&printed).into_owned()
    }

    /// Returns if Chrome says that a policy forbids debugging. It then runs on, and never answers. Internal to tabmux.
    #[doc(hidden)]
    pub async fn until_debugging_is_refused(&self) {
        loop {
            tokio::time::sleep(Duration::from_millis(250)).await;
            let printed = tokio::fs::read(self.stderr_file())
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

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn size_of(file: PathBuf) -> u64 {
        fs::metadata(file).unwrap().len()
    }

    #[test]
    fn stderr_stays_bounded_while_chrome_holds_it_open() {
        let dir = tempfile::tempdir().unwrap();
        let instance = Instance::at(dir.path().to_owned());
        let mut chrome = instance.create_stderr().unwrap();

        for round in 0..2 {
            chrome
                .write_all(&vec![b'.'; STDERR_LIMIT as usize])
                .unwrap();
            write!(chrome, "\nbefore {round}\n").unwrap();
            instance.trim_stderr().unwrap();
            chrome.write_all(b"after\n").unwrap();

            assert_eq!(fs::read(instance.stderr_file()).unwrap(), b"after\n");
            assert_eq!(size_of(instance.older_stderr_file()), STDERR_TAIL);
            assert!(
                instance
                    .stderr()
                    .ends_with(&format!("before {round}\nafter\n"))
            );
        }
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);
    }

    #[test]
    fn a_missing_stderr_and_one_at_the_limit_are_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let instance = Instance::at(dir.path().to_owned());
        instance.trim_stderr().unwrap();
        assert!(!instance.stderr_file().exists());

        fs::write(instance.stderr_file(), vec![b'.'; STDERR_LIMIT as usize]).unwrap();
        instance.trim_stderr().unwrap();
        assert_eq!(size_of(instance.stderr_file()), STDERR_LIMIT);
        assert!(!instance.older_stderr_file().exists());
    }
}
