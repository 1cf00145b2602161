//! What the guard remembers of one session: what it has said, the launches, and the scripts that the agent wrote.
//!
//! Each fact is a file, and creating one is atomic, so hooks that run at once need no lock.

use std::{
    fs,
    io::{Read, Write},
    path::{Component, Path, PathBuf},
    time::{Duration, SystemTime},
};

const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const LARGEST_SCRIPT: usize = 2 << 20;
#[rustfmt::skip]
const SCRIPTS: [&str; 19] = [
    "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "py", "rb", "go", "java", "php", "cs", "sh", "bash", "zsh",
    "ps1", "",
];

pub struct Memory {
    dir: PathBuf,
}

/// The path that `typed` means in `cwd`, without looking at the disk.
pub(crate) fn locate(cwd: &Path, typed: &str) -> PathBuf {
    let typed = typed.replace('\\', "/");
    let in_home = ["~/", "$HOME/", "${HOME}/"]
        .iter()
        .find_map(|start| typed.strip_prefix(start))
        .zip(std::env::home_dir());
    let whole = in_home.map_or_else(|| cwd.join(&typed), |(rest, home)| home.join(rest));
    let mut path = PathBuf::new();
    for part in whole.components() {
        if part == Component::ParentDir {
            _ = path.pop()
        } else {
            path.push(part)
        }
    }
    path
}

fn digest(text: &[u8]) -> String {
    sha1_smol::Sha1::from(text).digest().to_string()
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata()
        .ok()
        .filter(|metadata| metadata.is_file() || metadata.is_dir())?
        .modified()
        .ok()
}

fn is_script(path: &Path) -> bool {
    SCRIPTS.iter().any(|ending| {
        path.extension()
            .unwrap_or_default()
            .eq_ignore_ascii_case(ending)
    }) && !path
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        || path.ends_with("package.json")
}

impl Memory {
    /// `root` holds a folder for each session.
    pub fn of(root: &Path, session: &str) -> Self {
        Self {
            dir: root.join(digest(session.as_bytes())),
        }
    }

    /// Removes the sessions that have been quiet for a week.
    pub fn prune(root: &Path) {
        for entry in fs::read_dir(root).into_iter().flatten().flatten() {
            if modified(&entry.path()).and_then(|time| time.elapsed().ok()) > Some(KEPT_FOR) {
                _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    /// Drops the copies of scripts. What was said is kept, since the session may be resumed.
    pub fn forget_scripts(&self) {
        self.facts("script-")
            .for_each(|file| _ = fs::remove_file(file));
    }

    fn facts<'a>(&self, kind: &'a str) -> impl Iterator<Item = PathBuf> + use<'a> {
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        entries
            .filter(move |entry| entry.file_name().to_string_lossy().starts_with(kind))
            .map(|entry| entry.path())
    }

    fn file(&self, kind: &str, key: &[u8]) -> PathBuf {
        self.dir.join(format!("{kind}-{}", digest(key)))
    }

    fn create(&self, file: &Path, exclusive: bool) -> Option<fs::File> {
        if !self.dir.exists() {
            Self::prune(self.dir.parent()?);
            tabmux_os::create_private_dir(&self.dir).ok()?;
        }
        tabmux_os::private_file()
            .write(true)
            .create(true)
            .truncate(true)
            .create_new(exclusive)
            .open(file)
            .ok()
    }

    /// True for one caller in the session, and for none if that cannot be recorded.
    pub(crate) fn is_first(&self, key: &str) -> bool {
        self.create(&self.file("once", key.as_bytes()), true)
            .is_some()
    }

    /// Adds a call's launches, unless its `key` has been seen, and gives the session's total.
    pub(crate) fn count_launches(&self, key: Option<&str>, launches: usize) -> usize {
        let key = key.map_or_else(
            || format!("{} {:?}", std::process::id(), SystemTime::now()),
            String::from,
        );
        (0..launches.min(20)).for_each(|index| {
            _ = self.create(
                &self.file("launch", format!("{key} {index}").as_bytes()),
                false,
            )
        });
        self.facts("launch-").count().max(launches)
    }

    /// Keeps a note until [`Self::take_notes`].
    pub fn leave_note(&self, name: &str, text: &str) {
        _ = self
            .create(&self.file("note", name.as_bytes()), false)
            .map(|mut file| file.write_all(text.as_bytes()));
    }

    /// Each note goes to one caller.
    pub fn take_notes(&self) -> Vec<String> {
        let take = |file| {
            fs::read_to_string(&file)
                .ok()
                .filter(|text| !text.is_empty() && fs::remove_file(&file).is_ok())
        };
        self.facts("note-").filter_map(take).collect()
    }

    fn copy_of(&self, path: &Path) -> PathBuf {
        self.file("script", path.as_os_str().as_encoded_bytes())
    }

    /// The file on disk, or what the agent last meant to write there if that is newer.
    pub(crate) fn read(&self, path: &Path) -> Option<String> {
        let newest = [self.copy_of(path), path.to_owned()]
            .into_iter()
            .filter(|file| file.is_file())
            .max_by_key(|file| modified(file))?;
        let (mut file, mut bytes) = (fs::File::open(newest).ok()?, Vec::new());
        (&mut file)
            .take(512)
            .read_to_end(&mut bytes)
            .ok()
            .filter(|_| !bytes.contains(&0))?;
        file.take(LARGEST_SCRIPT as u64)
            .read_to_end(&mut bytes)
            .ok()?;
        Some(
            String::from_utf8_lossy(&bytes)
                .trim_start_matches('\u{feff}')
                .replace("\r\n", "\n"),
        )
    }

    pub(crate) fn write(&self, path: &Path, content: &str) {
        if is_script(path) {
            let content = &content.as_bytes()[..content.len().min(LARGEST_SCRIPT)];
            _ = self
                .create(&self.copy_of(path), false)
                .map(|mut file| file.write_all(content));
        }
    }

    /// Where `old` is not found, all that is known is that `new` is somewhere in the file.
    pub(crate) fn edit(&self, path: &Path, old: &str, new: &str, all: bool) {
        if !is_script(path) {
            return;
        }
        let text = self.read(path).unwrap_or_default();
        if !old.is_empty() && text.contains(old) {
            self.write(path, &text.replacen(old, new, if all { 1000 } else { 1 }));
        } else if !text.contains(new) {
            self.write(path, &format!("{text}\n{new}"));
        }
    }
}
