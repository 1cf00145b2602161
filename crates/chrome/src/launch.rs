//! How to start Chrome, whether on a debugging pipe or as an ordinary window.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use serde::{Deserialize, Serialize};
use tabmux_os::Os;

use crate::{Env, flags, policy};

/// What launchers write into a new profile to configure Chrome.
pub const PROFILE_FILES: [&str; 2] = ["Default/Preferences", "Local State"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    pub executable: PathBuf,
    pub flags: Vec<String>,
    /// Changes to our own environment. An empty value removes the variable.
    pub env: Env,
    /// The text to write into any of [`PROFILE_FILES`], by its name.
    #[serde(default)]
    pub profile_files: BTreeMap<String, String>,
}

impl Launch {
    /// Whether the browser is the headless shell, which has no browser windows. Internal to tabmux.
    #[doc(hidden)]
    pub fn is_headless_shell(&self) -> bool {
        let name = self.executable.file_name().unwrap_or_default();
        name.to_string_lossy().contains("headless")
    }

    /// Starts a Chrome for a person, which nothing debugs. Blocks.
    pub fn open_window(&self, profile: &Path, urls: &[String]) -> io::Result<Child> {
        let mut command = self.window_command(profile, urls)?;
        command.stderr(Stdio::null());
        command.spawn()
    }

    /// Readies the profile, and gives the command behind [`Self::open_window`]. Its stderr is the caller's to direct.
    /// Blocks. Internal to tabmux.
    #[doc(hidden)]
    pub fn window_command(&self, profile: &Path, urls: &[String]) -> io::Result<Command> {
        let mut command = self.command(profile, None)?;
        command.args(flags::for_any_start(Os::CURRENT, tabmux_os::is_root()));
        command.args(&self.flags).arg("--").args(urls);
        // Crash reports would otherwise go into the person's everyday profile folder.
        command.env("BREAKPAD_DUMP_LOCATION", profile.join("Crashpad"));
        command.stdin(Stdio::null()).stdout(Stdio::null());
        Ok(command)
    }

    /// Readies the profile, and gives the command that uses it, without flags. Chrome also writes to `scratch`.
    pub(crate) fn command(&self, profile: &Path, scratch: Option<&Path>) -> io::Result<Command> {
        if let Some(policy) = policy::forced_profile(Os::CURRENT, &self.executable) {
            let reason = format!("{policy}, so it would open your own profile");
            return Err(io::Error::other(reason));
        }
        self.write_profile_files(profile)?;

        let mut writable_folders = vec![profile];
        if let Some(scratch) = scratch {
            writable_folders.push(scratch);
        }
        let mut command = match flatpak_command(&self.executable, &writable_folders) {
            Some(command) => command,
            None => Command::new(&self.executable),
        };
        let mut profile_flag = OsString::from("--user-data-dir=");
        profile_flag.push(profile);
        command.arg(profile_flag);
        for (name, value) in &self.env {
            if value.is_empty() {
                command.env_remove(name);
            } else {
                command.env(name, value);
            }
        }
        Ok(command)
    }

    fn write_profile_files(&self, profile: &Path) -> io::Result<()> {
        tabmux_os::create_private_dir(&profile.join("Default"))?;
        for name in PROFILE_FILES {
            let Some(text) = self.profile_files.get(name) else {
                continue;
            };
            let file = profile.join(name);
            let draft = file.with_added_extension("new");
            fs::write(&draft, text)?;
            fs::rename(draft, file)?;
        }
        Ok(())
    }
}

/// The command for a browser that is a Flatpak. Such a one sees only the folders that it is granted, and the command
/// that it exports grants none of ours.
fn flatpak_command(executable: &Path, folders: &[&Path]) -> Option<Command> {
    if !executable.parent()?.ends_with("flatpak/exports/bin") {
        return None;
    }
    let app_id = executable.file_name()?;
    // With no `flatpak` on PATH, the exported command is all that there is to try.
    let flatpak = which::which("flatpak").ok()?;
    let mut command = Command::new(flatpak);
    command.arg("run");
    for folder in folders {
        let escaped = folder.display().to_string().replace(':', r"\:");
        command.arg(format!("--filesystem={escaped}"));
    }
    command.arg(app_id);
    Some(command)
}
