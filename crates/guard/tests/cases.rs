//! The guard on whole sessions. All labels are model-labelled.

#![allow(clippy::disallowed_methods, reason = "no daemon runs this")]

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

/// Judges a command in a new project that has this one file, while no browser is running.
fn judge_with_file(command: &str, name: &str, content: &[u8]) -> Verdict {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join(name), content).unwrap();
    let memory = Memory::of(&dir.path().join("sessions"), "session");
    judge(&memory, 0, dir.path(), Act::Run(command, Dialect::Posix))
}

#[test]
fn a_script_is_read_with_any_line_end() {
    let lines = [
        "\u{feff}# Takes pictures.",
        "for url in urls:",
        "    p.chromium.launch()",
    ];
    for line_end in ["\n", "\r\n", "\r"] {
        let script = lines.join(line_end);
        let verdict = judge_with_file("python shots.py", "shots.py", script.as_bytes());
        assert_eq!(
            verdict.reasons[0], "launch: `p.chromium.launch` in a loop",
            "{line_end:?}"
        );
    }
}

#[test]
fn a_script_in_utf_16_is_named_and_a_compiled_program_is_not() {
    let units = "\u{feff}chrome --headless".encode_utf16();
    let bytes: Vec<u8> = units.flat_map(u16::to_le_bytes).collect();
    let script = judge_with_file("pwsh shots.ps1", "shots.ps1", &bytes);
    assert!(script.reasons[0].ends_with("shots.ps1 was not read: it is not UTF-8 text"));

    let program = judge_with_file("./shots", "shots", b"\x7fELF\0");
    assert!(program.reasons[0].starts_with("no launch"));
}
