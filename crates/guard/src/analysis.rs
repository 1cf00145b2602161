//! Follows a command line into all that it would run: through wrappers, functions and scripts.

mod launchers;
mod package_managers;
mod programs;
mod script_code;
mod scripts;
mod shell_commands;

use std::{
    collections::HashMap,
    fmt, io,
    path::{Path, PathBuf},
};

use crate::{
    Memory, Patterns,
    memory::is_script,
    paths,
    shell::{self, Command, Dialect},
    text::first_chars,
};

/// How much of a command is quoted in a notice.
const MAX_DESCRIPTION_CHARS: usize = 80;

#[derive(Default)]
pub(crate) struct Findings {
    pub launches: Vec<Launch>,
    /// The first command or call that spreads work over the machine.
    pub fan_out: Option<String>,
    /// Whether the command also probes for a browser, or attaches to one.
    pub attaches: bool,
    /// What was seen and raises no notice, each with the reason.
    pub remarks: Vec<String>,
}

impl Findings {
    pub(crate) fn repeated_launch(&self) -> Option<&Launch> {
        self.launches
            .iter()
            .find(|launch| launch.repetition.is_some())
    }
}

pub(crate) struct Launch {
    /// The command or the call, as a notice quotes it.
    pub description: String,
    pub repetition: Option<Repetition>,
    /// Where in the agent's command line `tabmux run --` would turn the launch into a lease, if anywhere.
    pub fix_offset: Option<usize>,
}

/// What makes a command run many times.
#[derive(Clone, Copy)]
pub(crate) enum Repetition {
    Loop,
    FanOut,
    TestWorkers,
}

impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let setting = match self.repetition {
            None => "",
            Some(Repetition::Loop) => " in a loop",
            Some(Repetition::FanOut) => " in a fan-out",
            Some(Repetition::TestWorkers) => " in a runner with a browser per worker",
        };
        write!(f, "`{}`{setting}", self.description)
    }
}

/// What is known about the circumstances in which a command runs.
#[derive(Clone, Default)]
struct Context {
    cwd: PathBuf,
    repetition: Option<Repetition>,
    /// Whether it runs instead of an earlier command, as after `||`.
    is_alternative: bool,
    /// Where the command that leads here starts in the agent's own line.
    fix_offset: Option<usize>,
    /// Whether its words are in the agent's own line, so that their offsets count from the start of that.
    is_in_agents_line: bool,
    /// Whether a `tabmux run` is anywhere above it.
    is_under_run: bool,
    /// Whether it is the very command that a `tabmux run` is given.
    is_command_of_run: bool,
    /// How many lists and commands lead here.
    depth: u8,
}

/// The state of one walk through a command line. Each submodule adds the methods for one kind of thing to visit.
struct Analyzer<'a> {
    patterns: &'a Patterns,
    memory: &'a Memory,
    findings: Findings,
    /// The shell variables and functions that have been defined so far.
    variables: HashMap<String, String>,
    functions: HashMap<String, Vec<Command>>,
    visited_commands: usize,
}

pub(crate) fn analyze(
    line: &str,
    dialect: Dialect,
    cwd: &Path,
    patterns: &Patterns,
    memory: &Memory,
) -> Findings {
    let mut analyzer = Analyzer {
        patterns,
        memory,
        findings: Findings::default(),
        variables: HashMap::new(),
        functions: HashMap::new(),
        visited_commands: 0,
    };
    let context = Context {
        cwd: paths::resolve(Path::new(""), &cwd.to_string_lossy()),
        is_in_agents_line: true,
        ..Context::default()
    };
    analyzer.visit_list(shell::split(line, dialect), context);
    analyzer.findings
}

impl Analyzer<'_> {
    /// Reads a file that a command may use. A script that is there but cannot be read gets a remark.
    fn read_file(&mut self, path: &Path) -> Option<String> {
        let error = match self.memory.read(path) {
            Ok(text) => return Some(text),
            Err(error) => error,
        };
        // Many words are only tried as file names, and a file with no extension is usually a compiled program.
        let exists = error.kind() != io::ErrorKind::NotFound;
        if exists && is_script(path) && path.extension().is_some() {
            let remark = format!("{} was not read: {error}", path.display());
            self.findings.remarks.push(remark);
        }
        None
    }

    fn record_fan_out(&mut self, description: &str) {
        if self.findings.fan_out.is_none() {
            self.findings.fan_out = Some(first_chars(description, MAX_DESCRIPTION_CHARS));
        }
    }

    /// `is_leasable` says whether `tabmux run` would turn the launch into a lease.
    fn record_launch(&mut self, description: &str, is_leasable: bool, context: &Context) {
        let description =
            first_chars(description, MAX_DESCRIPTION_CHARS).replace(char::is_control, " ");
        if is_leasable && context.is_under_run {
            let remark = format!("`{description}` gets a lease from tabmux run");
            self.findings.remarks.push(remark);
            return;
        }
        // Of several alternatives only one runs, so they count as one launch.
        if context.is_alternative
            && context.repetition.is_none()
            && !self.findings.launches.is_empty()
        {
            return;
        }
        let fix_offset = if is_leasable {
            context.fix_offset
        } else {
            None
        };
        self.findings.launches.push(Launch {
            description,
            repetition: context.repetition,
            fix_offset,
        });
    }
}
