//! A browser that did not start: what was seen, and the likely cause.

use std::{
    io,
    path::{Path, PathBuf},
    process::ExitStatus,
    time::Duration,
};

use tabmux_chrome::Cause;
use tabmux_os::Os;

/// A browser that did not start.
pub struct Failure {
    pub executable: PathBuf,
    symptom: Symptom,
    pub(super) cause: Option<Cause>,
    last_words: Vec<String>,
}

/// What was seen of a browser that did not start. Each text follows the browser's name.
#[derive(Debug, thiserror::Error)]
pub enum Symptom {
    #[error("was not started")]
    NotTried,
    #[error("could not be started: {0}")]
    NotSpawned(#[from] io::Error),
    #[error("exited at start ({0})")]
    Exited(ExitStatus),
    #[error("closed its debugging pipe at start")]
    PipeClosed,
    #[error("does not serve its debugging pipe")]
    PipeNotServed,
    #[error("did not answer within {} seconds (--wait allows more)", .0.as_secs_f32())]
    NoAnswer(Duration),
    /// Holds Chrome's message.
    #[error("started, but loaded no page ({0})")]
    PageRefused(String),
    #[error("loaded no page within {} seconds", .0.as_secs_f32())]
    NoPage(Duration),
}

impl Failure {
    /// The failure that is certain to come with a profile in `folder`, if there is one. Blocks.
    pub fn foreseen(executable: &Path, folder: &Path) -> Option<Self> {
        let cause = Cause::before_start(
            Os::CURRENT,
            executable,
            folder,
            std::env::home_dir().as_deref(),
        )?;
        let symptom = Symptom::NotTried;
        Some(Self {
            executable: executable.to_owned(),
            symptom,
            cause: Some(cause),
            last_words: Vec::new(),
        })
    }

    /// Blocks.
    pub fn observed(executable: &Path, symptom: Symptom, stderr: &str) -> Self {
        let cause = Cause::after_start(executable, stderr);
        Self {
            executable: executable.to_owned(),
            symptom,
            cause,
            last_words: tabmux_chrome::last_lines(stderr),
        }
    }

    /// One line that follows the browser's name.
    pub fn reason(&self) -> String {
        let cause = match &self.cause {
            None => return self.symptom.to_string(),
            Some(Cause::Snap) => {
                "it is a snap, whose confinement keeps it out of tabmux's folder".to_owned()
            }
            Some(Cause::SnapMissing) => "it only starts a snap, which is not installed".to_owned(),
            Some(Cause::NoSandbox) => "this system does not let it make its sandbox".to_owned(),
            Some(Cause::MissingLibrary(library)) => format!("the library {library} is missing"),
            Some(Cause::DebuggingForbidden) => {
                "an administrator's policy forbids remote debugging".to_owned()
            }
            Some(Cause::HeadlessForbidden) => {
                "an administrator's policy forbids headless mode".to_owned()
            }
            Some(Cause::ForcedProfile(place)) => {
                format!("{place}, so it would open your own profile")
            }
            Some(Cause::NoDisplay) => "it cannot reach the display".to_owned(),
            Some(Cause::WindowsProgram) => {
                "it is a Windows program, which cannot be debugged from here".to_owned()
            }
        };
        format!("{}: {cause}", self.symptom)
    }

    pub fn headline(&self) -> String {
        format!("Chrome ({}) {}", self.executable.display(), self.reason())
    }

    pub fn in_full(&self) -> String {
        if self.last_words.is_empty() {
            return self.headline();
        }
        format!(
            "{}. The end of its stderr:\n  {}",
            self.headline(),
            self.last_words.join("\n  ")
        )
    }
}
