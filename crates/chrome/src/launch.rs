//! How to start Chrome, whether on a debugging pipe or as an ordinary window.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use serde::{Deserialize, Serialize};

use crate::Env;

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
    /// Readies the profile, and gives the command that uses it, without flags.
    pub(crate) fn command(&self, profile: &Path) -> io::Result<Command> {
        tabmux_os::create_private_dir(&profile.join("Default"))?;
        for (name, text) in PROFILE_FILES.iter().filter_map(|name| self.profile_files.get_key_value(*name)) {
            let draft = profile.join(name).with_added_extension("new");
            fs::write(&draft, text).and_then(|()| fs::rename(draft, profile.join(name)))?;
        }
        let mut command = Command::new(&self.executable);
        command.arg([OsString::from("--user-data-dir="), profile.into()].into_iter().collect::<OsString>());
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
        let mut command = self.command(profile)?;
        command
            .arg("--no-first-run")
            .args(tabmux_os::is_root().then_some("--no-sandbox"))
            .args(&self.flags)
            .arg("--")
            .args(urls);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    }
}
