//! `tabmux setup`

use std::path::{Path, PathBuf};

use tabmux_base::{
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
use crate::setup::{Change, Plan, agents::Agent, desktop, extension, service};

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
    /// The hooks for Claude Code
    Claude,
    /// The hooks for Codex
    Codex,
    /// The hooks for Gemini CLI
    Gemini,
    /// The hooks for Cursor
    Cursor,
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
            Self::Claude => plan_hooks(Agent::Claude, &program, remove)?,
            Self::Codex => plan_hooks(Agent::Codex, &program, remove)?,
            Self::Gemini => plan_hooks(Agent::Gemini, &program, remove)?,
            Self::Cursor => plan_hooks(Agent::Cursor, &program, remove)?,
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
            Self::Codex => "Codex skips new hooks until you trust them: start it, and open /hooks.".to_owned(),
            Self::Claude | Self::Gemini | Self::Cursor | Self::All => {
                "Sessions that start from now on use the hooks.".to_owned()
            }
            Self::Extension { .. } => format!(
                "Now, in each profile that agents may use:\n  1. Open chrome://extensions, and turn on Developer mode.\n  \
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

fn plan_hooks(agent: Agent, program: &Path, remove: bool) -> Result<Plan> {
    let program = if remove { None } else { Some(program) };
    Ok(Plan::of(agent.plan(program)?))
}

fn plan_removal_of_all(home: &Home) -> Result<Vec<Plan>> {
    let parts = [
        Part::Claude,
        Part::Codex,
        Part::Gemini,
        Part::Cursor,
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
