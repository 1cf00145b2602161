//! Finds the coding agent among the processes above this one.

use std::path::Path;

use tabmux_base::{config::Config, home::variable};
use tabmux_os::{Process, ProcessInfo};

/// The agent that this command runs under, if any.
pub fn find(config: &Config) -> Option<Process> {
    let by_variable = variable("CLAUDE_PID").and_then(|pid| Process::of(pid.parse().ok()?));
    by_variable.or_else(|| {
        let mut ancestors = tabmux_os::ancestors();
        Some(
            ancestors
                .find(|ancestor| is_named(ancestor, &config.owner_process_names))?
                .process,
        )
    })
}

fn is_named(process: &ProcessInfo, names: &[String]) -> bool {
    let stem = |path: &str| {
        Path::new(path)
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
    };
    let [first, second] = [0, 1].map(|index| process.args.get(index).map_or("", String::as_str));
    let program = stem(first);
    // `sh -c 'tabmux up'` exits with its command, whatever it is called.
    if program.ends_with("sh")
        && second.starts_with('-')
        && !second.starts_with("--")
        && second.contains('c')
    {
        return false;
    }
    let script = (["node", "bun", "deno"].contains(&program.as_str())
        || program.starts_with("python"))
    .then(|| stem(second));
    // Claude Code's native build is a file named after its version.
    let versioned = first
        .replace('\\', "/")
        .contains("/claude/versions/")
        .then(|| "claude".to_owned());
    let known: Vec<_> = [Some(stem(&process.name)), Some(program), script, versioned]
        .into_iter()
        .flatten()
        .collect();
    names
        .iter()
        .map(|name| stem(name.trim()))
        .any(|name| !name.is_empty() && known.contains(&name))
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
