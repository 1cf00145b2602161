//! Finds the coding agent among the processes above this one.

use std::path::Path;

use tabmux_base::{config::Config, home::variable};
use tabmux_os::{Process, ProcessInfo};

/// The agent that this command runs under, if any.
pub fn find(config: &Config) -> Option<Process> {
    if let Some(pid) = variable("CLAUDE_PID")
        && let Ok(pid) = pid.parse()
        && let Some(process) = Process::of(pid)
    {
        return Some(process);
    }
    let agent =
        tabmux_os::ancestors().find(|ancestor| is_named(ancestor, &config.owner_process_names))?;
    Some(agent.process)
}

fn is_named(process: &ProcessInfo, names: &[String]) -> bool {
    let own_names = names_of(process);
    names.iter().any(|name| {
        let name = stem(name.trim());
        !name.is_empty() && own_names.contains(&name)
    })
}

/// The names that a process may go by, however its program was installed.
fn names_of(process: &ProcessInfo) -> Vec<String> {
    let first = process.args.first().map_or("", String::as_str);
    let second = process.args.get(1).map_or("", String::as_str);
    let program = stem(first);
    // `sh -c 'tabmux up'` exits with its command, whatever it is called.
    let has_dash_c = second.starts_with('-') && !second.starts_with("--") && second.contains('c');
    if program.ends_with("sh") && has_dash_c {
        return Vec::new();
    }
    let mut names = vec![stem(&process.name)];
    if ["node", "bun", "deno"].contains(&program.as_str()) || program.starts_with("python") {
        names.push(stem(second));
    }
    // Claude Code's native build is a file named after its version.
    if first.replace('\\', "/").contains("/claude/versions/") {
        names.push("claude".to_owned());
    }
    names.push(program);
    names
}

fn stem(path: &str) -> String {
    let stem = Path::new(path).file_stem().unwrap_or_default();
    stem.to_string_lossy().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agents_are_known_however_they_were_installed() {
        let names = [" Claude ", "gemini", "bash"].map(String::from);
        for (name, args, expected) in [
            ("claude", "claude --resume", true),
            ("Claude.exe", "", true),
            ("2.1.87", "/h/.local/share/claude/versions/2.1.87", true),
            ("node", "node /usr/bin/gemini", true),
            ("bash", "/bin/bash", true),
            ("bash", "/bin/bash -lc tabmux", false),
            ("vim", "vim claude", false),
            ("claude-helper", "claude-helper", false),
        ] {
            let args = args.split_whitespace().map(String::from).collect();
            let process = ProcessInfo {
                process: Process::current().unwrap(),
                parent: None,
                name: name.into(),
                args,
            };
            assert_eq!(is_named(&process, &names), expected, "{process:?}");
        }
    }
}
