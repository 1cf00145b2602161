//! Finds the coding agent among the processes above this one.

use std::path::Path;

use tabmux_base::{config::Config, home::variable};
use tabmux_os::{Process, ProcessInfo};

use crate::agent_host::Host;

/// The processes above this one, nearest first.
pub struct Lineage(Vec<ProcessInfo>);

impl Lineage {
    pub fn of_this_process() -> Self {
        Self(tabmux_os::ancestors().collect())
    }

    pub fn processes(&self) -> &[ProcessInfo] {
        &self.0
    }

    /// The agent that this command runs under, if any.
    pub fn agent(&self, config: &Config) -> Option<Process> {
        let named = self
            .0
            .iter()
            .find(|ancestor| is_named(ancestor, &config.owner_process_names));
        // Another host that was started from Claude Code's shell has inherited Claude's variable.
        let is_below_another_host = self
            .nearest_host()
            .is_some_and(|(host, _)| host != Host::Claude);
        if !is_below_another_host && let Some(claude) = claude_by_variable() {
            return Some(claude);
        }
        Some(named?.process)
    }

    pub fn nearest_host(&self) -> Option<(Host, Process)> {
        self.hosts().next()
    }

    /// Whether a host other than this one is further up.
    pub fn has_host_besides(&self, nearest: Host) -> bool {
        self.hosts().any(|(host, _)| host != nearest)
    }

    /// The arguments of the processes between this one and its host.
    pub fn args_below_host(&self) -> impl Iterator<Item = &String> {
        let host = self.nearest_host().map(|(_, process)| process);
        let below = self
            .0
            .iter()
            .take_while(move |ancestor| Some(ancestor.process) != host);
        below.flat_map(|ancestor| &ancestor.args)
    }

    fn hosts(&self) -> impl Iterator<Item = (Host, Process)> {
        let claude = claude_by_variable();
        self.0.iter().filter_map(move |ancestor| {
            if Some(ancestor.process) == claude {
                return Some((Host::Claude, ancestor.process));
            }
            let names = names_of(ancestor);
            let mut hosts = Host::ALL.into_iter();
            let host = hosts.find(|host| names.iter().any(|name| name == host.process_name()))?;
            Some((host, ancestor.process))
        })
    }
}

fn claude_by_variable() -> Option<Process> {
    Process::of(variable("CLAUDE_PID")?.parse().ok()?)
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
    // Cursor's is a script in a folder of each version, whichever name it is started by.
    if process
        .args
        .iter()
        .any(|arg| arg.replace('\\', "/").contains("/cursor-agent/versions/"))
    {
        names.push("cursor-agent".to_owned());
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
        let names = [" Claude ", "gemini", "bash", "cursor-agent"].map(String::from);
        for (name, args, expected) in [
            ("claude", "claude --resume", true),
            ("Claude.exe", "", true),
            ("2.1.87", "/h/.local/share/claude/versions/2.1.87", true),
            ("node", "node /usr/bin/gemini", true),
            (
                "node",
                "/h/.local/bin/agent --use-system-ca /h/cursor-agent/versions/1/index.js",
                true,
            ),
            (
                "node.exe",
                r"node.exe C:\a\cursor-agent\versions\1\index.js",
                true,
            ),
            ("agent", "/usr/bin/agent", false),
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
