//! Installing tabmux into other programs. Each part only plans its changes, so that they can be shown, checked or made.

mod change;
pub mod desktop;
pub mod extension;
pub mod first_start;
pub mod hook_entries;
pub mod hosts;
pub mod json_file;
pub mod mcp_entry;
mod scripts;
pub mod service;

use std::{
    path::PathBuf,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use tabmux_base::problem::{Code, Problem, Result};
use tabmux_guard::quote;

pub use self::change::Change;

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
    pub fn removing_if(mut self, remove: bool) -> Self {
        if remove {
            for change in &mut self.changes {
                change.new = None;
            }
        }
        self
    }

    pub fn needed_changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.is_needed())
    }

    /// Writes the files, and then runs the commands.
    pub fn install(&self) -> Result<()> {
        for change in self.needed_changes() {
            change.apply()?;
        }
        self.run_commands()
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

/// The commands as a person would type them, one to a line.
pub fn lines(commands: &[Step]) -> String {
    let mut lines = Vec::new();
    for step in commands {
        let words: Vec<_> = step.words.iter().map(|word| quote(word)).collect();
        lines.push(words.join(" "));
    }
    lines.join("\n")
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
