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
    /// The text of any of [`PROFILE_FILES`].
    #[serde(default)]
    pub profile_files: BTreeMap<String, String>,
}

impl Launch {
    /// Readies the profile, and gives the command that uses it, without flags. Chrome also writes to `scratch`.
    pub(crate) fn command(&self, profile: &Path, scratch: Option<&Path>) -> io::Result<Command> {
        if let Some(policy) = policy::forced_profile(Os::CURRENT, &self.executable) {
            return Err(io::Error::other(format!(
                "{policy}, so it would open your own profile"
            )));
        }
        tabmux_os::create_private_dir(&profile.join("Default"))?;
        for (name, text) in PROFILE_FILES
            .iter()
            .filter_map(|name| self.profile_files.get_key_value(*name))
        {
            let draft = profile.join(name).with_added_extension("new");
            fs::write(&draft, text).and_then(|()| fs::rename(draft, profile.join(name)))?;
        }
        let mut command = program(&self.executable, [profile].into_iter().chain(scratch));
        command.arg(
            [OsString::from("--user-data-dir="), profile.into()]
                .into_iter()
                .collect::<OsString>(),
        );
        for (name, value) in &self.env {
            if value.is_empty() {
                command.env_remove(name)
            } else {
                command.env(name, value)
            };
        }
        Ok(command)
    }

    /// Starts a Chrome for a person, which nothing debugs.
    pub fn open_window(&self, profile: &Path, urls: &[String]) -> io::Result<Child> {
        self.window_command(profile, urls)?
            .stderr(Stdio::null())
            .spawn()
    }

    /// The command behind [`Self::open_window`], whose stderr is the caller's to direct. Internal to tabmux.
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
}

/// A Flatpak sees only the folders that it is granted, and the command that it exports grants none of ours.
fn program<'a>(executable: &Path, folders: impl Iterator<Item = &'a Path>) -> Command {
    let is_exported = executable
        .parent()
        .is_some_and(|folder| folder.ends_with("flatpak/exports/bin"));
    if is_exported
        && let Some(app_id) = executable.file_name()
        && let Ok(flatpak) = which::which("flatpak")
    {
        let mut command = Command::new(flatpak);
        command.arg("run");
        for folder in folders {
            command.arg(format!(
                "--filesystem={}",
                folder.display().to_string().replace(':', r"\:")
            ));
        }
        command.arg(app_id);
        return command;
    }
    Command::new(executable)
}
