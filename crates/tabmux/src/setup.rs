//! Installing tabmux into other programs. Each part only plans its changes, so that they can be shown, checked or made.

pub mod agents;
pub mod json_file;

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::problem::{Context, Result};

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
        Ok(Self { path, new: old.clone(), old, foreign: false, executable: false })
    }

    pub fn is_needed(&self) -> bool {
        self.old != self.new
    }

    pub fn diff(&self) -> String {
        let (name, [old, new]) =
            (self.path.to_string_lossy(), [&self.old, &self.new].map(|text| text.as_deref().unwrap_or_default()));
        similar::TextDiff::from_lines(old, new).unified_diff().header(&name, &name).to_string()
    }

    /// Gives the backup, if it made one.
    pub fn apply(&self) -> Result<Option<PathBuf>> {
        let apply = || -> io::Result<_> {
            let backup = (self.foreign && self.old.is_some()).then(|| back_up(&self.path)).transpose()?;
            match &self.new {
                Some(text) => self.write(text)?,
                None => fs::remove_file(&self.path)?,
            }
            Ok(backup)
        };
        apply().or_explain(format!("cannot change {}", self.path.display()), "Check its permissions and its folder's.")
    }

    /// Atomically, through any symlinks, and with the mode that the file has.
    fn write(&self, text: &str) -> io::Result<()> {
        let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
        let real = std::iter::successors(Some(self.path.clone()), follow).take(40).last().unwrap_or_default();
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

/// An earlier backup is never overwritten.
fn back_up(path: &Path) -> io::Result<PathBuf> {
    let mut names = (1..).map(|number| path.with_added_extension(format!("tabmux-{number}.bak")));
    let backup = names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
    fs::copy(path, &backup).map(|_| backup)
}

/// This program, by the name on `PATH` if that is it: a package manager keeps that one across upgrades.
pub fn own_path() -> Result<PathBuf> {
    let real = std::env::current_exe()
        .and_then(fs::canonicalize)
        .or_explain("cannot find this program", "Run it by its path.")?;
    let on_path =
        which::which("tabmux").ok().filter(|path| path.is_absolute() && path.canonicalize().is_ok_and(|it| it == real));
    Ok(on_path.or(std::env::current_exe().ok()).unwrap_or(real))
}
