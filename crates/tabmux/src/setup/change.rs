//! One file's change: showing it, backing up the old text, and writing the new.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use tabmux_base::problem::{Context, Result};

const CHECK_ACCESS: &str = "Check its permissions, and that it is saved as UTF-8.";

/// What a file should hold. `None` is no file.
pub struct Change {
    pub path: PathBuf,
    pub old: Option<String>,
    pub new: Option<String>,
    /// Whether the file is the user's, and so is backed up.
    pub foreign: bool,
    pub executable: bool,
}

impl Change {
    /// Starts from the file as it is.
    pub fn of(path: PathBuf) -> Result<Self> {
        let old = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.or_explain(format!("cannot read {}", path.display()), CHECK_ACCESS)?),
        };
        Ok(Self {
            path,
            new: old.clone(),
            old,
            foreign: false,
            executable: false,
        })
    }

    pub fn is_needed(&self) -> bool {
        self.old != self.new
    }

    pub fn diff(&self) -> String {
        let name = self.path.to_string_lossy();
        let old = self.old.as_deref().unwrap_or_default();
        let new = self.new.as_deref().unwrap_or_default();
        diffy::DiffOptions::new()
            .set_original_filename(name.to_string())
            .set_modified_filename(name.to_string())
            .create_patch(old, new)
            .to_string()
    }

    /// The texts of the file's backups, newest first.
    pub fn backups(&self) -> Vec<String> {
        let mut texts = Vec::new();
        while let Ok(text) = fs::read_to_string(backup_path(&self.path, texts.len() + 1)) {
            texts.push(text);
        }
        texts.reverse();
        texts
    }

    /// Gives the backup, if it made one.
    pub fn apply(&self) -> Result<Option<PathBuf>> {
        self.back_up_and_change().or_explain(
            format!("cannot change {}", self.path.display()),
            "Check its permissions and its folder's.",
        )
    }

    fn back_up_and_change(&self) -> io::Result<Option<PathBuf>> {
        let mut backup = None;
        if self.foreign
            && let Some(old) = &self.old
        {
            backup = Some(back_up(&self.path, old)?);
        }
        match &self.new {
            Some(text) => self.write(text)?,
            None => {
                fs::remove_file(&self.path)?;
                remove_empty_folders_above(&self.path);
            }
        }
        Ok(backup)
    }

    /// Writes atomically, through any symlinks, and with the mode that the file has.
    fn write(&self, text: &str) -> io::Result<()> {
        let real = follow_symlinks(&self.path);
        let dir = real.parent().unwrap_or(&real);
        tabmux_os::create_private_dir(dir)?;
        let mut draft = tempfile::NamedTempFile::new_in(dir)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        match real.metadata() {
            Ok(old) => draft.as_file().set_permissions(old.permissions())?,
            Err(_) if self.executable => tabmux_os::make_executable(draft.path())?,
            Err(_) => {}
        }
        draft.persist(real)?;
        Ok(())
    }
}

/// An earlier backup is never overwritten, and serves again if it has the same text.
fn back_up(path: &Path, text: &str) -> io::Result<PathBuf> {
    let mut number = 1;
    loop {
        let backup = backup_path(path, number);
        if backup.symlink_metadata().is_err() {
            fs::copy(path, &backup)?;
            return Ok(backup);
        }
        if fs::read_to_string(&backup).is_ok_and(|saved| saved == text) {
            return Ok(backup);
        }
        number += 1;
    }
}

fn backup_path(path: &Path, number: usize) -> PathBuf {
    path.with_added_extension(format!("tabmux-{number}.bak"))
}

/// Unlike `canonicalize`, this also follows a link whose target does not exist yet.
fn follow_symlinks(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    // The limit ends a loop of links.
    for _ in 1..40 {
        let Ok(target) = fs::read_link(&path) else {
            break;
        };
        path.pop();
        path.push(target);
    }
    path
}

/// Only folders that tabmux made are removed.
fn remove_empty_folders_above(file: &Path) {
    for dir in file.ancestors().skip(1).take(3) {
        let is_ours = dir.to_string_lossy().to_lowercase().contains("tabmux")
            || dir.ends_with("extension")
            || dir.ends_with("NativeMessagingHosts");
        // Removing a folder that still has something in it fails, which ends the climb.
        if !is_ours || fs::remove_dir(dir).is_err() {
            return;
        }
    }
}
