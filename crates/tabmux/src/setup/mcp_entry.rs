//! The MCP server `tabmux` in each agent host's settings.
//!
//! An entry that is there already keeps whatever the person has added to it, such as flags.

use std::{
    fs,
    path::{Path, PathBuf},
};

use jsonc_parser::cst::CstObject;
use serde_json::{Map, Value, json};
use tabmux_base::{config::Config, home::expand_tilde, problem::Problem};
use toml_edit::{DocumentMut, Item, Table};

use super::json_file;
use crate::{agent_host::Host, claude_state, environment};

const NAME: &str = "tabmux";
/// This is longer than an ask waits for the person.
const TOOL_TIMEOUT_SECONDS: i64 = 660;
/// The first start may download the stock server.
const STARTUP_TIMEOUT_SECONDS: i64 = 60;
/// A server with one of these in its name or command drives a browser.
const BROWSER_WORDS: [&str; 7] = [
    "playwright",
    "chrome",
    "puppeteer",
    "browser",
    "selenium",
    "stagehand",
    "webdriver",
];

pub fn file(host: Host) -> PathBuf {
    match host {
        Host::Claude => claude_state::state_file(),
        Host::Codex => host.hooks_file().with_file_name("config.toml"),
        Host::Gemini => host.hooks_file(),
        Host::Cursor => expand_tilde("~/.cursor/mcp.json"),
    }
}

/// The text with our server, or with no `program` without it. The error is what is wrong in it.
pub fn edit(host: Host, text: &str, program: Option<&Path>) -> Result<String, String> {
    let present = servers(host, text)?.remove(NAME);
    let is_another_program = present.as_ref().is_some_and(|entry| !is_ours(entry));
    if is_another_program || present.is_none() && program.is_none() {
        return Ok(text.to_owned());
    }
    let mut members = None;
    if let Some(program) = program {
        let present = present.unwrap_or_default();
        let mut missing = wanted(host, program);
        missing.retain(|(key, value)| {
            present
                .get(key)
                .is_none_or(|old| *key == "command" && old != value)
        });
        if missing.is_empty() {
            return Ok(text.to_owned());
        }
        members = Some(missing);
    }
    if host == Host::Codex {
        return edit_toml(text, members);
    }
    let edited = json_file::edited(text, host == Host::Gemini, |root| edit_json(root, members))?;
    Ok(edited.unwrap_or(text.to_owned()))
}

/// Whether the host's settings have our server.
pub fn is_registered(host: Host) -> bool {
    servers_in(host, &file(host)).get(NAME).is_some_and(is_ours)
}

/// Fails if the program of `mcp_command` is not installed.
pub fn require_server_program(config: &Config) -> Result<(), Problem> {
    let program = &config.mcp_command[0];
    if which::which(program).is_ok() {
        return Ok(());
    }
    Err(Problem::invalid(
        format!("its browser tools need {program}, which is not on PATH"),
        tabmux_mcp::cure_for_missing(program),
    ))
}

/// A sentence for each server that `setup` leaves alone, and that the person should know of.
pub fn remarks(host: Host) -> Vec<String> {
    let mut files = vec![file(host)];
    if host == Host::Claude {
        files.push(".mcp.json".into());
    }
    let mut remarks = Vec::new();
    for file in files {
        for (name, entry) in servers_in(host, &file) {
            if is_ours(&entry) {
                continue;
            }
            let words = format!("{name} {} {}", entry["command"], entry["args"]).to_lowercase();
            if name == NAME {
                remarks.push(format!(
                    "{} has another server named {NAME}, which is left as it is. Rename it, and run this again.",
                    file.display()
                ));
            } else if BROWSER_WORDS.iter().any(|word| words.contains(word)) {
                remarks.push(format!(
                    "{} also has the browser server {name:?}, which is left as it is. An agent that picks its tools gets \
                     no browser of its own, so consider removing it.",
                    file.display()
                ));
            }
        }
    }
    remarks
}

fn wanted(host: Host, program: &Path) -> Vec<(&'static str, Value)> {
    let mut members = vec![
        ("command", json!(program.to_string_lossy())),
        ("args", json!(["mcp"])),
    ];
    match host {
        Host::Claude | Host::Cursor => members.insert(0, ("type", json!("stdio"))),
        // Codex gives a server only a few variables, and these besides.
        Host::Codex => members.extend([
            ("env_vars", json!(environment::all_that_matter())),
            ("startup_timeout_sec", json!(STARTUP_TIMEOUT_SECONDS)),
            ("tool_timeout_sec", json!(TOOL_TIMEOUT_SECONDS)),
        ]),
        // Gemini takes away those whose names look like a secret's.
        Host::Gemini => members.extend([
            (
                "env",
                json!({"TABMUX_TOKEN": "${TABMUX_TOKEN:-}", "XAUTHORITY": "${XAUTHORITY:-}"}),
            ),
            ("timeout", json!(TOOL_TIMEOUT_SECONDS * 1000)),
        ]),
    }
    members
}

fn is_ours(entry: &Value) -> bool {
    let program = Path::new(entry["command"].as_str().unwrap_or_default());
    program.file_stem().is_some_and(|stem| stem == NAME) && entry["args"][0] == "mcp"
}

/// A file that cannot be read has none. Planning a change to it reports why.
fn servers_in(host: Host, file: &Path) -> Map<String, Value> {
    servers(host, &fs::read_to_string(file).unwrap_or_default()).unwrap_or_default()
}

fn servers(host: Host, text: &str) -> Result<Map<String, Value>, String> {
    let mut settings = Value::Null;
    let mut key = "mcpServers";
    if host == Host::Codex {
        // The error's own text would quote the line, which may hold a key.
        settings = toml::from_str(text).map_err(|error| {
            let offset = error.span().unwrap_or_default().start;
            let line = text[..offset].split('\n').count();
            format!("it is not valid TOML (line {line}: {})", error.message())
        })?;
        key = "mcp_servers";
    } else {
        json_file::edited(text, host == Host::Gemini, |root| {
            settings = root.to_serde_value().unwrap_or_default();
            Ok(())
        })?;
    }
    match settings[key].take() {
        Value::Object(servers) => Ok(servers),
        Value::Null => Ok(Map::new()),
        _ => Err(format!("its {key:?} does not hold servers by name")),
    }
}

/// Sets these members of our entry, or with none removes it.
fn edit_json(root: &CstObject, members: Option<Vec<(&str, Value)>>) -> Result<(), String> {
    let servers = root.object_value_or_set("mcpServers");
    let Some(members) = members else {
        let emptied = if servers.properties().len() == 1 {
            root.get("mcpServers")
        } else {
            servers.get(NAME)
        };
        emptied.expect("the entry was found").remove();
        return Ok(());
    };
    let entry = servers.object_value_or_set(NAME);
    for (key, value) in members {
        match entry.get(key) {
            Some(member) => member.set_value(json_file::input(value)),
            None => _ = entry.append(key, json_file::input(value)),
        }
    }
    Ok(())
}

/// Like [`edit_json`].
fn edit_toml(text: &str, members: Option<Vec<(&str, Value)>>) -> Result<String, String> {
    let body = text.trim_start_matches('\u{feff}');
    let mut document: DocumentMut = body
        .parse()
        .map_err(|error| format!("it is not valid TOML ({error})"))?;
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let servers = document
        .entry("mcp_servers")
        .or_insert(Item::Table(implicit));
    let is_inline = servers.is_inline_table();
    let servers = servers.as_table_like_mut().expect("it was read as a table");
    match members {
        None => _ = servers.remove(NAME),
        Some(members) => {
            let empty = if is_inline {
                toml_edit::value(toml_edit::InlineTable::new())
            } else {
                toml_edit::table()
            };
            let entry = servers.entry(NAME).or_insert(empty);
            for (key, value) in members {
                // A JSON text, number or list of texts is TOML too.
                let value: toml_edit::Value = value
                    .to_string()
                    .replace("\",\"", "\", \"")
                    .parse()
                    .expect("it is such a value");
                entry[key] = toml_edit::value(value);
            }
        }
    }
    // toml_edit writes neither a byte order mark nor Windows' line ends.
    let mut edited = document.to_string();
    if body.contains("\r\n") {
        edited = edited.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Ok(format!("{}{edited}", &text[..text.len() - body.len()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn installed(host: Host, text: &str, program: &str) -> String {
        edit(host, text, Some(Path::new(program))).unwrap()
    }

    #[test]
    fn the_plugin_has_the_server_that_setup_installs() {
        let text = include_str!("../../../../plugin/.mcp.json");
        assert_eq!(installed(Host::Claude, text, "tabmux"), text);
    }

    #[test]
    fn the_rest_of_a_file_stays_as_it_was() {
        for (host, text) in [
            (Host::Codex, ""),
            (
                Host::Codex,
                "\u{feff}# mine\r\nmodel = 'x'  # why\r\n\r\n[mcp_servers.a]\r\ncommand = 'a'\r\n\r\n[z]\r\n# end\r\n",
            ),
            (Host::Codex, "mcp_servers.a.command = 'a'\n"),
            (
                Host::Claude,
                "{\n\t\"n\": 1.50,\n\t\"mcpServers\": {\n\t\t\"a\": {}\n\t}\n}",
            ),
            (Host::Gemini, "{\r\n  // mine\r\n  \"n\": 1\r\n}\r\n"),
        ] {
            let with = installed(host, text, r"/A \B/tabmux");
            assert_eq!(
                servers(host, &with).unwrap()[NAME]["command"],
                r"/A \B/tabmux",
                "{with}"
            );
            assert_eq!(installed(host, &with, r"/A \B/tabmux"), with);
            assert_eq!(edit(host, &with, None).unwrap(), text);
        }
    }

    #[test]
    fn the_persons_flags_are_kept_and_their_own_server_of_that_name_is_not_touched() {
        let flagged =
            "mcp_servers = { tabmux = { command = '/old/tabmux', args = ['mcp', '--headless'] } }";
        let entry =
            &servers(Host::Codex, &installed(Host::Codex, flagged, "/new/tabmux")).unwrap()[NAME];
        assert_eq!(entry["command"], "/new/tabmux");
        assert_eq!(entry["args"], json!(["mcp", "--headless"]));

        let theirs =
            r#"{"mcpServers": {"tabmux": {"command": "tabmux", "args": ["run", "--", "x"]}}}"#;
        assert_eq!(installed(Host::Claude, theirs, "/new/tabmux"), theirs);
        assert_eq!(edit(Host::Claude, theirs, None).unwrap(), theirs);
    }
}
