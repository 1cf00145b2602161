//! Installing tabmux into other programs. Each part only plans its changes, so that they can be shown, checked or made.

pub mod agents;
pub mod desktop;
pub mod extension;
pub mod json_file;
pub mod service;

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use tabmux_base::{
    dialog::xml,
    home::{Home, variable},
    problem::{Code, Context, Problem, Result},
};
use tabmux_guard::quote;
use tabmux_os::Os;

const CHECK_ACCESS: &str = "Check its permissions, and that it is saved as UTF-8.";

/// What installing or removing a part takes.
#[derive(Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// They run after the files are written, or before they are removed.
    pub commands: Vec<Step>,
}

pub struct Step {
    /// A program and its arguments.
    pub words: Vec<String>,
    on_failure: OnFailure,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    Stop,
    /// For a step that fails when it has nothing to do.
    GoOn,
    /// For a step that fails until the one before has taken effect.
    Retry,
}

impl Step {
    /// The error is what the program said.
    fn run(&self) -> Result<(), String> {
        const RETRY_FOR: Duration = Duration::from_secs(15);
        let start = Instant::now();
        loop {
            let output = Command::new(&self.words[0])
                .args(&self.words[1..])
                .stdin(Stdio::null())
                .output();
            let output = output.map_err(|error| error.to_string())?;
            if output.status.success() || self.on_failure == OnFailure::GoOn {
                return Ok(());
            }
            if self.on_failure == OnFailure::Stop || start.elapsed() > RETRY_FOR {
                return Err(String::from_utf8_lossy(&output.stderr).trim().to_owned());
            }
            std::thread::sleep(Duration::from_millis(500));
        }
    }
}

impl Plan {
    pub fn file(&mut self, path: PathBuf, text: impl Into<String>) -> Result<()> {
        let text: String = text.into();
        self.changes.push(Change {
            executable: text.starts_with("#!"),
            new: Some(text),
            ..Change::of(path)?
        });
        Ok(())
    }

    pub fn run(&mut self, words: &[&str]) {
        self.run_or(OnFailure::Stop, words);
    }

    pub fn run_or(&mut self, on_failure: OnFailure, words: &[&str]) {
        self.commands.push(Step {
            words: words.iter().map(|word| (*word).to_owned()).collect(),
            on_failure,
        });
    }

    /// With `remove`, the plan that takes these files away.
    pub fn unless(mut self, remove: bool) -> Self {
        self.changes
            .iter_mut()
            .filter(|_| remove)
            .for_each(|change| change.new = None);
        self
    }

    pub fn is_needed(&self) -> bool {
        self.changes.iter().any(Change::is_needed)
    }

    pub fn run_commands(&self) -> Result<()> {
        for (index, step) in self.commands.iter().enumerate() {
            let Err(why) = step.run() else { continue };
            let next = format!(
                "The files are in place. In your desktop session, run:\n{}",
                lines(&self.commands[index..])
            );
            return Err(Problem::new(
                Code::NeedsPerson,
                format!("{} failed: {why}", step.words[0]),
                next,
            ));
        }
        Ok(())
    }
}

pub fn lines(commands: &[Step]) -> String {
    commands
        .iter()
        .map(|step| {
            step.words
                .iter()
                .map(|word| quote(word))
                .collect::<Vec<_>>()
                .join(" ")
        })
        .collect::<Vec<_>>()
        .join("\n")
}

/// The variables by which another program's child finds this home.
pub fn variables(home: &Home) -> Vec<(&'static str, String)> {
    let all = [
        ("TABMUX_HOME", &home.dir),
        ("TABMUX_CONFIG", &home.config_file),
    ]
    .into_iter();
    all.filter(|(name, _)| variable(name).is_some())
        .map(|(name, path)| (name, path.to_string_lossy().into_owned()))
        .collect()
}

/// A script that runs `program` in this home, with `args` and then its own.
pub fn script(os: Os, home: &Home, program: &Path, args: &str) -> String {
    let (variables, program) = (variables(home).into_iter(), program.to_string_lossy());
    if os == Os::Windows {
        let sets: String = variables
            .map(|(name, value)| format!("set \"{name}={}\"\r\n", value.replace('%', "%%")))
            .collect();
        return format!(
            "@echo off\r\nchcp 65001 >nul\r\n{sets}\"{}\" {args} %*\r\n",
            program.replace('%', "%%")
        );
    }
    let exports: String = variables
        .map(|(name, value)| format!("export {name}={}\n", quote(&value)))
        .collect();
    format!(
        "#!/bin/sh\n{exports}exec {} {args} \"$@\"\n",
        quote(&program)
    )
}

/// Where that script goes.
pub fn script_path(os: Os, home: &Home, name: &str) -> PathBuf {
    home.dir
        .join("bin")
        .join(name)
        .with_extension(if os == Os::Windows { "cmd" } else { "" })
}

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

fn plist(entries: &str) -> String {
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\"><dict>\n{entries}\n</dict></plist>\n"
    )
}
