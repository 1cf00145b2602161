//! `tabmux setup`

use super::output::say;
use crate::{
    home::Home,
    problem::Result,
    setup::{Change, agents::Agent, own_path},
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
}

pub fn run(_: &Home, args: Args) -> Result<()> {
    match args.part {
        Part::Claude => args.hooks(Agent::Claude),
        Part::Codex => args.hooks(Agent::Codex),
        Part::Gemini => args.hooks(Agent::Gemini),
        Part::Cursor => args.hooks(Agent::Cursor),
    }
}

impl Args {
    fn hooks(&self, agent: Agent) -> Result<()> {
        let change = agent.plan(Some(own_path()?).filter(|_| !self.remove).as_deref())?;
        if self.carry_out(&[change])? && !self.remove {
            say(match agent {
                Agent::Codex => "Codex skips new hooks until you trust them: start it, and open /hooks.",
                _ => "Sessions that start from now on use the hooks.",
            });
        }
        Ok(())
    }

    /// Gives whether anything was changed.
    fn carry_out(&self, changes: &[Change]) -> Result<bool> {
        let needed: Vec<_> = changes.iter().filter(|change| change.is_needed()).collect();
        if needed.is_empty() {
            say(if self.remove { "There is nothing to remove." } else { "It is set up already." });
        }
        for change in &needed {
            if self.dry_run {
                say(change.diff().trim_end());
                continue;
            }
            let backup = change.apply()?.map(|path| format!(" The old one is {}.", path.display())).unwrap_or_default();
            say(format!(
                "{} {}.{backup}",
                if change.new.is_some() { "Wrote" } else { "Removed" },
                change.path.display()
            ));
        }
        Ok(!needed.is_empty() && !self.dry_run)
    }
}
