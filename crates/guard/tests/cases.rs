//! The guard on whole sessions. All labels are model-labelled.

use std::{fs, path::Path};

use serde_json::Value;
use tabmux_guard::{Act, Dialect, Guard, Memory, Patterns, Running, Verdict};

fn play(sessions: &Path, name: &str, count: usize, cwd: &Path, act: Act<'_>) -> Verdict {
    let (patterns, memory) = (Patterns::new(None), Memory::of(sessions, name));
    let running = || Running {
        count,
        ..Running::default()
    };
    Guard {
        patterns: &patterns,
        memory: &memory,
        budget: 2,
        running: &running,
    }
    .judge(&[act], cwd, None)
}

/// Where the browser notice is raised, the parallel one is not judged.
fn first_topic(verdict: &Verdict) -> Option<&'static str> {
    verdict.notices.first().map(|notice| notice.topic.name())
}

#[test]
fn sessions_of_tool_calls() {
    let (dir, mut wrong) = (tempfile::tempdir().unwrap(), Vec::new());
    for line in include_str!("sessions.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let (name, running) = (
            case["name"].as_str().unwrap(),
            case["browsers_running"].as_u64().unwrap(),
        );
        for (index, call) in case["calls"].as_array().unwrap().iter().enumerate() {
            let field = |key: &str| call["tool_input"][key].as_str().unwrap();
            let act = match call["tool_name"].as_str().unwrap() {
                "Bash" => Act::Run(field("command"), Dialect::Posix),
                "PowerShell" => Act::Run(field("command"), Dialect::PowerShell),
                "Write" => Act::Write {
                    path: field("file_path"),
                    content: field("content"),
                },
                "Edit" => Act::Edit {
                    path: field("file_path"),
                    old: field("old_string"),
                    new: field("new_string"),
                    all: false,
                },
                _ => continue,
            };
            let verdict = play(
                dir.path(),
                name,
                running as usize,
                "/home/dev/app".as_ref(),
                act,
            );
            if first_topic(&verdict) != case["expect"][index][0].as_str() {
                wrong.push(format!("{name}, call {index}: {:?}", verdict.reasons));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// `commands.txt` explains its format.
#[test]
fn commands_in_a_project_on_disk() {
    let (dir, mut wrong) = (tempfile::tempdir().unwrap(), Vec::new());
    let project = dir.path().join("project");
    for section in include_str!("commands.txt").split("\n== ").skip(1) {
        let (header, body) = section.split_once('\n').unwrap();
        let (kind, argument) = header.split_once(' ').unwrap();
        if kind == "file" {
            fs::create_dir_all(project.join(argument).parent().unwrap()).unwrap();
            fs::write(project.join(argument), body).unwrap();
            continue;
        }
        for line in body.lines().filter(|line| !line.is_empty()) {
            let (line, fix) = line.split_once("  =>  ").unwrap_or((line, ""));
            let (dialect, line) = line
                .strip_prefix("PS> ")
                .map_or((Dialect::Posix, line), |rest| (Dialect::PowerShell, rest));
            let command = line.replace('⏎', "\n");
            let verdict = play(
                dir.path(),
                &format!("{header}{line}"),
                argument.parse().unwrap(),
                &project,
                Act::Run(&command, dialect),
            );
            let advises = fix.is_empty()
                || verdict
                    .notices
                    .first()
                    .is_some_and(|notice| notice.context.contains(fix));
            if first_topic(&verdict).unwrap_or("silent") != kind || !advises {
                wrong.push(format!("{header}: {line}: {:?}", verdict.reasons));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
