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
        let (name, [old, new]) = (
            self.path.to_string_lossy(),
            [&self.old, &self.new].map(|text| text.as_deref().unwrap_or_default()),
        );
        diffy::DiffOptions::new()
            .set_original_filename(name.to_string())
            .set_modified_filename(name.to_string())
            .create_patch(old, new)
            .to_string()
    }

    /// Gives the backup, if it made one.
    pub fn apply(&self) -> Result<Option<PathBuf>> {
        let apply = || -> io::Result<_> {
            let backup = self
                .old
                .as_ref()
                .filter(|_| self.foreign)
                .map(|old| back_up(&self.path, old))
                .transpose()?;
            match &self.new {
                Some(text) => self.write(text)?,
                None => {
                    fs::remove_file(&self.path)?;
                    let ours = |dir: &&Path| {
                        dir.to_string_lossy().to_lowercase().contains("tabmux")
                            || dir.ends_with("extension")
                            || dir.ends_with("NativeMessagingHosts")
                    };
                    _ = self
                        .path
                        .ancestors()
                        .skip(1)
                        .take(3)
                        .take_while(ours)
                        .try_for_each(fs::remove_dir);
                }
            }
            Ok(backup)
        };
        apply().or_explain(
            format!("cannot change {}", self.path.display()),
            "Check its permissions and its folder's.",
        )
    }

    /// Atomically, through any symlinks, and with the mode that the file has.
    fn write(&self, text: &str) -> io::Result<()> {
        let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
        let real = std::iter::successors(Some(self.path.clone()), follow)
            .take(40)
            .last()
            .unwrap_or_default();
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
        Ok(draft.persist(real).map(drop)?)
    }
}

/// An earlier backup is never overwritten, and serves again if it has the same text.
fn back_up(path: &Path, text: &str) -> io::Result<PathBuf> {
    let mut names = (1..).map(|number| path.with_added_extension(format!("tabmux-{number}.bak")));
    let is_free = |name: &PathBuf| name.symlink_metadata().is_err();
    let backup = names
        .find(|name| is_free(name) || fs::read_to_string(name).is_ok_and(|its| its == text))
        .unwrap_or_default();
    if is_free(&backup) {
        fs::copy(path, &backup)?;
    }
    Ok(backup)
}
