//! What the guard remembers of one session: what it has said, the launches, and the scripts that the agent wrote.
//!
//! Each fact is a file, and creating one is atomic, so hooks that run at once need no lock.
//!
//! A hook must never fail the agent's tool call. So a fact that cannot be written or read is treated as unknown, which
//! at worst costs a notice.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use crate::text::normalized;

const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const MAX_SCRIPT_BYTES: usize = 2 << 20;
/// A file with a NUL among this many first bytes is taken for a binary one.
const SNIFFED_BYTES: u64 = 512;
const MAX_LAUNCHES_PER_CALL: usize = 20;
const MAX_REPLACEMENTS: usize = 1000;
const SCRIPT_EXTENSIONS: [&str; 19] = [
    "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "py", "rb", "go", "java", "php", "cs",
    "sh", "bash", "zsh", "ps1", "",
];

pub struct Memory {
    dir: PathBuf,
}

impl Memory {
    /// `root` holds a folder for each session.
    pub fn of(root: &Path, session: &str) -> Self {
        Self {
            dir: root.join(digest(session.as_bytes())),
        }
    }

    /// Removes the sessions that have been quiet for a week. Blocks.
    pub fn prune(root: &Path) {
        let Ok(entries) = fs::read_dir(root) else {
            return;
        };
        for entry in entries.flatten() {
            let session = entry.path();
            if is_expired(&session) {
                // What cannot be removed now is tried again when the next session starts.
                _ = fs::remove_dir_all(session);
            }
        }
    }

    /// Drops the copies of scripts. What was said is kept, since the session may be resumed. Blocks.
    pub fn forget_scripts(&self) {
        for file in self.fact_files("script-") {
            // A copy that stays goes with the session's folder, after a week.
            _ = fs::remove_file(file);
        }
    }

    /// Keeps a note until [`Self::take_notes`]. Blocks.
    pub fn leave_note(&self, name: &str, text: &str) {
        self.save(&self.fact_file("note", name.as_bytes()), text.as_bytes());
    }

    /// Gives the notes and forgets them, so that each goes to one caller. Blocks.
    pub fn take_notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for file in self.fact_files("note-") {
            let Ok(text) = fs::read_to_string(&file) else {
                continue;
            };
            // An empty note is still being written. Of two hooks that read a note, only one can remove it.
            if !text.is_empty() && fs::remove_file(&file).is_ok() {
                notes.push(text);
            }
        }
        notes
    }

    /// True for one caller in the session, and for none if that cannot be recorded.
    pub(crate) fn is_first(&self, key: &str) -> bool {
        let file = self.fact_file("once", key.as_bytes());
        self.create(&file, true).is_ok()
    }

    /// Adds a call's launches, unless its `key` has been seen, and gives the session's total.
    pub(crate) fn count_launches(&self, key: Option<&str>, launches: usize) -> usize {
        let key = match key {
            Some(key) => key.to_owned(),
            None => format!("{} {:?}", std::process::id(), SystemTime::now()),
        };
        for index in 0..launches.min(MAX_LAUNCHES_PER_CALL) {
            let file = self.fact_file("launch", format!("{key} {index}").as_bytes());
            self.save(&file, b"");
        }
        self.fact_files("launch-").len().max(launches)
    }

    /// The file on disk, or what the agent last meant to write there if that is newer. Anything but an ordinary file
    /// is `NotFound`, and a file that is not text is `InvalidData`.
    pub(crate) fn read(&self, path: &Path) -> io::Result<String> {
        let copy = self.copy_of(path);
        match (copy.is_file(), path.is_file()) {
            (true, true) if modified(&copy) > modified(path) => read_text(&copy),
            (true, false) => read_text(&copy),
            (_, true) => read_text(path),
            (false, false) => Err(io::ErrorKind::NotFound.into()),
        }
    }

    /// Keeps a copy of what the agent is about to write, if that is a script.
    pub(crate) fn write(&self, path: &Path, content: &str) {
        if is_script(path) {
            let length = content.len().min(MAX_SCRIPT_BYTES);
            self.save(&self.copy_of(path), &content.as_bytes()[..length]);
        }
    }

    /// Applies an edit to the copy of a script. Where `old` is not found, all that is known is that `new` is somewhere
    /// in the file, so it is appended.
    pub(crate) fn edit(&self, path: &Path, old: &str, new: &str, all: bool) {
        if !is_script(path) {
            return;
        }
        let text = self.read(path).unwrap_or_default();
        if !old.is_empty() && text.contains(old) {
            let count = if all { MAX_REPLACEMENTS } else { 1 };
            self.write(path, &text.replacen(old, new, count));
        } else if !text.contains(new) {
            self.write(path, &format!("{text}\n{new}"));
        }
    }

    fn copy_of(&self, path: &Path) -> PathBuf {
        self.fact_file("script", path.as_os_str().as_encoded_bytes())
    }

    fn fact_file(&self, kind: &str, key: &[u8]) -> PathBuf {
        self.dir.join(format!("{kind}-{}", digest(key)))
    }

    fn fact_files(&self, prefix: &str) -> Vec<PathBuf> {
        let Ok(entries) = fs::read_dir(&self.dir) else {
            return Vec::new();
        };
        let mut files = Vec::new();
        for entry in entries.flatten() {
            if entry.file_name().to_string_lossy().starts_with(prefix) {
                files.push(entry.path());
            }
        }
        files
    }

    fn save(&self, file: &Path, content: &[u8]) {
        if let Ok(mut file) = self.create(file, false) {
            // On a full disk the fact is lost, and the tool call goes on.
            _ = file.write_all(content);
        }
    }

    /// A session's first fact makes its folder, and is the occasion to remove old sessions.
    fn create(&self, file: &Path, must_be_new: bool) -> io::Result<File> {
        if !self.dir.exists() {
            if let Some(root) = self.dir.parent() {
                Self::prune(root);
            }
            tabmux_os::create_private_dir(&self.dir)?;
        }
        tabmux_os::private_file()
            .write(true)
            .create(true)
            .truncate(true)
            .create_new(must_be_new)
            .open(file)
    }
}

fn digest(text: &[u8]) -> String {
    sha1_smol::Sha1::from(text).digest().to_string()
}

/// When an ordinary file or a folder was last changed.
fn modified(path: &Path) -> Option<SystemTime> {
    let metadata = path.metadata().ok()?;
    if !metadata.is_file() && !metadata.is_dir() {
        return None;
    }
    metadata.modified().ok()
}

fn is_expired(session: &Path) -> bool {
    let Some(changed) = modified(session) else {
        return false;
    };
    changed.elapsed().is_ok_and(|age| age > KEPT_FOR)
}

pub(crate) fn is_script(path: &Path) -> bool {
    if path.ends_with("package.json") {
        return true;
    }
    let name = path.file_name().unwrap_or_default();
    if name.as_encoded_bytes().starts_with(b".") {
        return false;
    }
    let extension = path.extension().unwrap_or_default();
    SCRIPT_EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

/// The start of a text file, with no byte order mark and with Unix line ends. A binary file is `InvalidData`.
fn read_text(path: &Path) -> io::Result<String> {
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    (&file).take(SNIFFED_BYTES).read_to_end(&mut bytes)?;
    if bytes.contains(&0) {
        return Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "it is not UTF-8 text",
        ));
    }
    file.take(MAX_SCRIPT_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(normalized(&String::from_utf8_lossy(&bytes)))
}
