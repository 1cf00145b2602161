//! What Chrome prints: the file that holds it, and the part of it that is worth showing.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

/// The size above which the file is emptied.
const MAX_FILE_BYTES: u64 = 8_000_000;

/// How much of the file's end is kept when it is emptied.
const TAIL_BYTES: u64 = 1_000_000;

/// The end of a browser's stderr, made short enough and safe for a terminal. Internal to tabmux.
#[doc(hidden)]
pub fn last_lines(stderr: &str) -> Vec<String> {
    const MAX_LINES: usize = 8;
    const MAX_LINE_CHARS: usize = 300;
    let mut lines = Vec::new();
    for line in stderr.lines() {
        let line = line.trim_end();
        // A crash ends with a stack trace and registers, which would push out the line that says why.
        if line.starts_with("Received signal ") || line.starts_with("#0 0x") {
            break;
        }
        if !line.is_empty() {
            let printable = line.chars().filter(|c| !c.is_control());
            lines.push(printable.take(MAX_LINE_CHARS).collect());
        }
    }
    let first_kept = lines.len().saturating_sub(MAX_LINES);
    lines.split_off(first_kept)
}

/// The file that one Chrome has as its stderr, and the one older file beside it.
pub(crate) struct StderrLog {
    pub current: PathBuf,
    older: PathBuf,
}

impl StderrLog {
    pub(crate) fn in_folder(dir: &Path) -> Self {
        Self {
            current: dir.join("stderr"),
            older: dir.join("stderr.1"),
        }
    }

    /// Gives an empty file that is open for appending. In any other mode Chrome would go on writing at its old offset
    /// after the file was emptied, and the file would be as long as before.
    pub(crate) fn create(&self) -> io::Result<File> {
        // One open cannot both truncate and append.
        File::create(&self.current)?;
        File::options().append(true).open(&self.current)
    }

    /// Chrome holds the file open, so it is emptied rather than renamed. What Chrome prints meanwhile is lost.
    pub(crate) fn trim(&self) -> io::Result<()> {
        let mut file = match File::options().read(true).write(true).open(&self.current) {
            Ok(file) => file,
            // Chrome has not started yet, or its folder has been removed.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            Err(error) => return Err(error),
        };
        let size = file.metadata()?.len();
        if size <= MAX_FILE_BYTES {
            return Ok(());
        }
        let mut tail = Vec::new();
        file.seek(SeekFrom::Start(size - TAIL_BYTES))?;
        (&file).take(TAIL_BYTES).read_to_end(&mut tail)?;
        // The file is emptied first, so that this also helps on a full disk.
        file.set_len(0)?;
        fs::write(&self.older, tail)
    }

    pub(crate) fn read(&self) -> String {
        // Either file may be missing. The text only adds detail to a report of some other failure.
        let mut printed = fs::read(&self.older).unwrap_or_default();
        printed.extend(fs::read(&self.current).unwrap_or_default());
        String::from_utf8_lossy(&printed).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::Instance;

    fn size_of(file: &Path) -> u64 {
        fs::metadata(file).unwrap().len()
    }

    #[test]
    fn stderr_stays_bounded_while_chrome_holds_it_open() {
        let dir = tempfile::tempdir().unwrap();
        let instance = Instance::at(dir.path().to_owned());
        let log = StderrLog::in_folder(dir.path());
        let mut chrome = log.create().unwrap();
        let filler = vec![b'.'; MAX_FILE_BYTES as usize];

        for round in 0..2 {
            chrome.write_all(&filler).unwrap();
            write!(chrome, "\nbefore {round}\n").unwrap();
            instance.trim_stderr().unwrap();
            chrome.write_all(b"after\n").unwrap();

            assert_eq!(fs::read(&log.current).unwrap(), b"after\n");
            assert_eq!(size_of(&log.older), TAIL_BYTES);
            let ending = format!("before {round}\nafter\n");
            assert!(instance.stderr().ends_with(&ending));
        }
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);
    }

    #[test]
    fn a_missing_stderr_and_one_at_the_limit_are_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let log = StderrLog::in_folder(dir.path());
        log.trim().unwrap();
        assert!(!log.current.exists());

        fs::write(&log.current, vec![b'.'; MAX_FILE_BYTES as usize]).unwrap();
        log.trim().unwrap();
        assert_eq!(size_of(&log.current), MAX_FILE_BYTES);
        assert!(!log.older.exists());
    }
}
