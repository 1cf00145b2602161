//! `tabmux setup`

use std::path::{Path, PathBuf};

use tabmux_base::{
    config::Config,
    home::Home,
    problem::{Problem, Result},
    program,
};
use tabmux_os::Os;

use super::{
    block_on, load_config,
    output::{self, say},
    stop,
};
use crate::{
    agent_host::Host,
    setup::{
        Change, Plan, desktop, extension,
        hosts::{self, Entry},
        mcp_entry, service,
    },
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    part: Part,
    /// Undo it
    #[arg(long, global = true)]
    remove: bool,
    /// Show the change, and make none
    #[arg(long, global = true)]
    dry_run: bool,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Part {
    /// The hooks and the MCP server for Claude Code
    Claude(HostArgs),
    /// The hooks and the MCP server for Codex
    Codex(HostArgs),
    /// The hooks and the MCP server for Gemini CLI
    Gemini(HostArgs),
    /// The hooks and the MCP server for Cursor
    Cursor(HostArgs),
    /// The extension that lets agents into your everyday Chrome
    Extension {
        /// For the browser that runs on this folder [default: Chrome, Chromium, Edge and Brave]
        #[arg(long, value_name = "DIR")]
        user_data_dir: Option<PathBuf>,
    },
    /// The daemon, started when you log in
    Service,
    /// A launcher for your everyday Chrome with no debugging bar, which can be the default browser
    Launcher,
    /// An offer to restart your everyday Chrome whenever it starts with the debugging bar
    Watch,
    /// Every part. Only with --remove
    All,
}

#[derive(clap::Args, Clone, Copy, Default)]
struct HostArgs {
    /// Only the hooks
    #[arg(long)]
    no_mcp: bool,
}

pub fn run(home: &Home, args: Args) -> Result<()> {
    let mut plans = args.part.plan(home, args.remove)?;
    let installs = !args.remove && !args.dry_run;
    if installs {
        program::install(home)?;
    }
    let is_done = plans.iter().all(|plan| !plan.is_needed());
    // An installation keeps a plan whose files are in place, so that a command that failed last time is run again.
    if args.remove {
        plans.retain(Plan::is_needed);
    }
    for plan in &plans {
        if args.dry_run {
            args.preview(home, plan);
        } else {
            args.carry_out(home, plan)?;
        }
    }
    if is_done && args.remove {
        args.tell("There is nothing to remove.");
    } else if is_done {
        args.tell("It is set up already.");
    }
    if installs && matches!(args.part, Part::Codex(HostArgs { no_mcp: false })) {
        args.tell("Starting the browser server once, so that Codex finds its tools in time…");
        if let Err(error) = crate::setup::first_start::run() {
            output::warn(format!(
                "Codex's first turn may have no browser tools: {error}."
            ));
        }
    }
    if args.json {
        print_json(home, &plans);
    } else if installs {
        say(args.part.what_remains(home));
    }
    Ok(())
}

impl Args {
    fn preview(&self, home: &Home, plan: &Plan) {
        for change in plan.needed_changes() {
            if is_extension_file(home, change) {
                let verb = if change.new.is_some() {
                    "write"
                } else {
                    "remove"
                };
                self.tell(&format!("would {verb} {}", change.path.display()));
            } else {
                self.tell(change.diff().trim_end());
            }
        }
        for line in crate::setup::lines(&plan.commands).lines() {
            self.tell(&format!("would run {line}"));
        }
    }

    fn carry_out(&self, home: &Home, plan: &Plan) -> Result<()> {
        // A command that fails must not keep the files from being removed.
        if self.remove
            && let Err(problem) = run_commands(plan)
        {
            output::warn(problem.error);
        }
        for change in plan.needed_changes() {
            let backup = change.apply()?;
            if is_extension_file(home, change) {
                continue;
            }
            let verb = if change.new.is_some() {
                "Wrote"
            } else {
                "Removed"
            };
            let mut line = format!("{verb} {}.", change.path.display());
            if let Some(backup) = backup {
                line += &format!(" The old one is {}.", backup.display());
            }
            self.tell(&line);
        }
        if !self.remove {
            run_commands(plan)?;
        }
        Ok(())
    }

    fn tell(&self, line: &str) {
        if !self.json {
            say(line);
        }
    }
}

impl Part {
    fn plan(&self, home: &Home, remove: bool) -> Result<Vec<Plan>> {
        let os = Os::CURRENT;
        let program = program::lasting_path(home)?;
        let plan = match self {
            Self::Claude(args) => args.plan(Host::Claude, &program, remove)?,
            Self::Codex(args) => args.plan(Host::Codex, &program, remove)?,
            Self::Gemini(args) => args.plan(Host::Gemini, &program, remove)?,
            Self::Cursor(args) => args.plan(Host::Cursor, &program, remove)?,
            Self::Extension { user_data_dir } => {
                let config = load_config(home)?;
                extension::plan(os, home, &config, user_data_dir.as_deref(), remove)?
            }
            Self::Service => service::plan(os, home, &program, remove)?,
            Self::Launcher => desktop::launcher(os, home, &program, remove)?,
            Self::Watch => desktop::watch(home, remove)?,
            Self::All if remove => return plan_removal_of_all(home),
            Self::All => {
                return Err(Problem::invalid(
                    "`setup all` only removes",
                    "Add --remove, or name the part to install.",
                ));
            }
        };
        Ok(vec![plan])
    }

    fn what_remains(&self, home: &Home) -> String {
        match self {
            Self::Claude(args) => args.what_remains(Host::Claude, home),
            Self::Codex(args) => args.what_remains(Host::Codex, home),
            Self::Gemini(args) => args.what_remains(Host::Gemini, home),
            Self::Cursor(args) => args.what_remains(Host::Cursor, home),
            Self::All => String::new(),
            Self::Extension { .. } => format!(
                "Now, in each profile that agents may use:\n  1. Open chrome://extensions, turn on Developer mode, and leave it on.\n  \
                 2. Click Load unpacked, and choose {}\n     If it is loaded already, click its reload arrow.\n\
                 Then `tabmux doctor` checks it, and `tabmux up --browser mine` takes a lease there.",
                home.extension_dir().display()
            ),
            Self::Service if block_on(stop::service_answers(home)).unwrap_or(false) => {
                "The daemon runs now, and whenever you log in.".to_owned()
            }
            Self::Service => {
                "The service is installed, but its daemon has not answered. `tabmux doctor` checks it.".to_owned()
            }
            Self::Launcher => {
                "To have links open through it, choose it as the default browser in the system's settings.".to_owned()
            }
            Self::Watch => "It works in a Chrome that has tabmux's extension, from its next start.".to_owned(),
        }
    }
}

impl HostArgs {
    fn plan(self, host: Host, program: &Path, remove: bool) -> Result<Plan> {
        let mut entries = vec![Entry::Hooks];
        if !self.no_mcp {
            entries.push(Entry::McpServer);
        }
        if !self.no_mcp && !remove {
            for remark in mcp_entry::remarks(host) {
                output::note(remark);
            }
        }
        hosts::plan(host, &entries, program, remove)
    }

    fn what_remains(self, host: Host, home: &Home) -> String {
        let mut lines = Vec::new();
        if self.no_mcp {
            lines.push("Sessions that start from now on use the hooks. A sandboxed one has no browser without the MCP server.".to_owned());
        } else {
            lines.push(
                "Sessions that start from now on use the hooks and the MCP server `tabmux`."
                    .to_owned(),
            );
            lines.push("The host asks before it uses those tools. Do not allow browser_run_code_unsafe for good: it runs a model's code as you.".to_owned());
            lines.extend(missing_server(home));
        }
        let about_host = match host {
            Host::Claude => return lines.join("\n"),
            Host::Codex => {
                "Codex skips new hooks until you trust them: start it, and open /hooks. Its sandboxed shell cannot reach tabmux, so its agents use the MCP tools."
            }
            Host::Gemini => {
                "Gemini CLI uses them only in folders that you have trusted. Its subagents share one browser."
            }
            Host::Cursor => {
                "Cursor's editor may not pass on what the hooks say. Add this to its rules: \"For a browser, use the tools of the MCP server tabmux, and do not launch one.\""
            }
        };
        lines.push(about_host.to_owned());
        lines.join("\n")
    }
}

/// A warning if the stock server's program is not installed. `doctor` reports a config that cannot be read.
fn missing_server(home: &Home) -> Option<String> {
    let (config, _) = Config::load(home).ok()?;
    let problem = mcp_entry::require_server_program(&config).err()?;
    Some(format!("But {}. {}", problem.error, problem.next))
}

fn plan_removal_of_all(home: &Home) -> Result<Vec<Plan>> {
    let parts = [
        Part::Claude(HostArgs::default()),
        Part::Codex(HostArgs::default()),
        Part::Gemini(HostArgs::default()),
        Part::Cursor(HostArgs::default()),
        Part::Extension {
            user_data_dir: None,
        },
        Part::Service,
        Part::Launcher,
        Part::Watch,
    ];
    let mut plans = Vec::new();
    for part in parts {
        plans.extend(part.plan(home, true)?);
    }
    Ok(plans)
}

/// The extension has too many files to show each in full.
fn is_extension_file(home: &Home, change: &Change) -> bool {
    change.path.starts_with(home.extension_dir())
}

fn run_commands(plan: &Plan) -> Result<()> {
    if let Some(step) = plan.commands.first() {
        output::note(format!("running {}…", step.words[0]));
    }
    plan.run_commands()
}

fn print_json(home: &Home, plans: &[Plan]) {
    let changes = plans.iter().flat_map(Plan::needed_changes);
    let changed: Vec<_> = changes.map(|change| &change.path).collect();
    output::json(&serde_json::json!({
        "changed": changed,
        "extension_dir": home.extension_dir(),
        "extension_id": tabmux_api::extension::ID,
    }));
}
