//! The guard on whole sessions. All labels are model-labelled.

use std::{fs, path::Path};

use serde_json::Value;
use tabmux_guard::{Act, Dialect, Guard, Memory, Patterns, Running, Verdict};

/// Judges one act with the bundled patterns, while `browsers` browsers are running.
fn judge(memory: &Memory, browsers: usize, cwd: &Path, act: Act<'_>) -> Verdict {
    let running = || Running {
        count: browsers,
        ..Running::default()
    };
    let guard = Guard {
        patterns: &Patterns::new(None),
        memory,
        budget: 2,
        running: &running,
    };
    guard.judge(&[act], cwd, None)
}

/// Where the browser notice is raised, the parallel one is not judged.
fn first_topic(verdict: &Verdict) -> Option<&'static str> {
    let notice = verdict.notices.first()?;
    Some(notice.topic.name())
}

/// The act of a recorded tool call, if the guard looks at that tool.
fn act_of(call: &Value) -> Option<Act<'_>> {
    let field = |key: &str| call["tool_input"][key].as_str().unwrap();
    match call["tool_name"].as_str().unwrap() {
        "Bash" => Some(Act::Run(field("command"), Dialect::Posix)),
        "PowerShell" => Some(Act::Run(field("command"), Dialect::PowerShell)),
        "Write" => Some(Act::Write {
            path: field("file_path"),
            content: field("content"),
        }),
        "Edit" => Some(Act::Edit {
            path: field("file_path"),
            old: field("old_string"),
            new: field("new_string"),
            all: false,
        }),
        _ => None,
    }
}

#[test]
fn sessions_of_tool_calls() {
    let dir = tempfile::tempdir().unwrap();
    let mut failures = Vec::new();
    for line in include_str!("sessions.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let name = case["name"].as_str().unwrap();
        let browsers = case["browsers_running"].as_u64().unwrap() as usize;
        let memory = Memory::of(dir.path(), name);
        for (index, call) in case["calls"].as_array().unwrap().iter().enumerate() {
            let Some(act) = act_of(call) else {
                continue;
            };
            let verdict = judge(&memory, browsers, Path::new("/home/dev/app"), act);
            if first_topic(&verdict) != case["expect"][index][0].as_str() {
                failures.push(format!("{name}, call {index}: {:?}", verdict.reasons));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

/// One line of `commands.txt`, which explains its format.
struct CommandCase<'a> {
    command: String,
    dialect: Dialect,
    /// Text that the notice must contain.
    advice: Option<&'a str>,
}

impl<'a> CommandCase<'a> {
    fn parse(line: &'a str) -> Self {
        let (line, advice) = match line.split_once("  =>  ") {
            Some((line, advice)) => (line, Some(advice)),
            None => (line, None),
        };
        let (line, dialect) = match line.strip_prefix("PS> ") {
            Some(line) => (line, Dialect::PowerShell),
            None => (line, Dialect::Posix),
        };
        Self {
            command: line.replace('⏎', "\n"),
            dialect,
            advice,
        }
    }

    fn is_advised_by(&self, verdict: &Verdict) -> bool {
        let Some(advice) = self.advice else {
            return true;
        };
        let notice = verdict.notices.first();
        notice.is_some_and(|notice| notice.context.contains(advice))
    }
}

#[test]
fn commands_in_a_project_on_disk() {
    let dir = tempfile::tempdir().unwrap();
    let project = dir.path().join("project");
    let mut failures = Vec::new();
    for section in include_str!("commands.txt").split("\n== ").skip(1) {
        let (header, body) = section.split_once('\n').unwrap();
        let (kind, argument) = header.split_once(' ').unwrap();
        if kind == "file" {
            let file = project.join(argument);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, body).unwrap();
            continue;
        }
        let browsers = argument.parse().unwrap();
        for line in body.lines().filter(|line| !line.is_empty()) {
            let case = CommandCase::parse(line);
            let memory = Memory::of(dir.path(), &format!("{header}{line}"));
            let act = Act::Run(&case.command, case.dialect);
            let verdict = judge(&memory, browsers, &project, act);
            let topic = first_topic(&verdict).unwrap_or("silent");
            if topic != kind || !case.is_advised_by(&verdict) {
                failures.push(format!("{header}: {line}: {:?}", verdict.reasons));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
