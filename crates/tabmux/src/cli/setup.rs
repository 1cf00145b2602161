//! `tabmux setup`

use std::path::PathBuf;

use tabmux_base::{home::Home, problem::Result, program};
use tabmux_os::Os;

use super::{
    block_on, load_config,
    output::{self, say},
    stop,
};
use crate::setup::{Plan, agents::Agent, desktop, extension, lines, service};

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

impl Part {
    fn plan(&self, home: &Home, remove: bool) -> Result<Vec<Plan>> {
        let (os, program) = (Os::CURRENT, program::lasting_path(home)?);
        let hooks = |agent: Agent| {
            Ok(Plan {
                changes: vec![agent.plan((!remove).then_some(&program))?],
                ..Plan::default()
            })
        };
        let plan = match self {
            Self::Claude => hooks(Agent::Claude),
            Self::Codex => hooks(Agent::Codex),
            Self::Gemini => hooks(Agent::Gemini),
            Self::Cursor => hooks(Agent::Cursor),
            Self::Extension { user_data_dir } => extension::plan(
                os,
                home,
                &load_config(home)?,
                user_data_dir.as_deref(),
                remove,
            ),
            Self::Service => service::plan(os, home, &program, remove),
            Self::Launcher => desktop::launcher(os, home, &program, remove),
            Self::Watch => desktop::watch(home, remove),
            Self::All if !remove => Err(tabmux_base::problem::Problem::invalid(
                "`setup all` only removes",
                "Add --remove, or name the part to install.",
            )),
            Self::All => {
                let extension = Self::Extension {
                    user_data_dir: None,
                };
                let all = [
                    Self::Claude,
                    Self::Codex,
                    Self::Gemini,
                    Self::Cursor,
                    extension,
                    Self::Service,
                    Self::Launcher,
                    Self::Watch,
                ];
                return Ok(all
                    .iter()
                    .map(|part| part.plan(home, true))
                    .collect::<Result<Vec<_>>>()?
                    .into_iter()
                    .flatten()
                    .collect());
            }
        };
        Ok(vec![plan?])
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

pub fn run(home: &Home, args: Args) -> Result<()> {
    let mut plans = args.part.plan(home, args.remove)?;
    if !args.remove && !args.dry_run {
        program::install(home)?;
    }
    let is_done = plans.iter().all(|plan| !plan.is_needed());
    // A command that failed last time is run again.
    plans.retain(|plan| plan.is_needed() || !args.remove);
    let tell = |line: &str| {
        if !args.json {
            say(line)
        }
    };
    for plan in &plans {
        let run_commands = || {
            plan.commands
                .first()
                .inspect(|step| output::note(format!("running {}…", step.words[0])));
            plan.run_commands()
        };
        if args.remove
            && !args.dry_run
            && let Err(problem) = run_commands()
        {
            output::note(format!("warning: {}", problem.error));
        }
        for change in plan.changes.iter().filter(|change| change.is_needed()) {
            let is_bulk = change.path.starts_with(home.extension_dir());
            if args.dry_run {
                let verb = if change.new.is_some() {
                    "write"
                } else {
                    "remove"
                };
                tell(
                    if is_bulk {
                        format!("would {verb} {}", change.path.display())
                    } else {
                        change.diff()
                    }
                    .trim_end(),
                );
                continue;
            }
            let backup = change
                .apply()?
                .map(|path| format!(" The old one is {}.", path.display()))
                .unwrap_or_default();
            if !is_bulk {
                tell(&format!(
                    "{} {}.{backup}",
                    if change.new.is_some() {
                        "Wrote"
                    } else {
                        "Removed"
                    },
                    change.path.display()
                ));
            }
        }
        if args.dry_run {
            lines(&plan.commands)
                .lines()
                .for_each(|line| tell(&format!("would run {line}")));
        } else if !args.remove {
            run_commands()?;
        }
    }
    if is_done {
        tell(if args.remove {
            "There is nothing to remove."
        } else {
            "It is set up already."
        });
    }
    if args.json {
        let changed: Vec<_> = plans
            .iter()
            .flat_map(|plan| &plan.changes)
            .filter(|change| change.is_needed())
            .map(|change| &change.path)
            .collect();
        output::json(
            &serde_json::json!({"changed": changed, "extension_dir": home.extension_dir(), "extension_id": tabmux_api::extension::ID}),
        );
    } else if !args.remove && !args.dry_run {
        say(args.part.what_remains(home));
    }
    Ok(())
}
