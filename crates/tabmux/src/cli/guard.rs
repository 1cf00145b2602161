//! `tabmux guard`

use tabmux_base::{
    home::Home,
    problem::{Context, Result},
};
use tabmux_guard::{Act, BUNDLED, Dialect, Memory};

use super::output::{self, printable, say};
use crate::hooks::guarding;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Show what the guard would say of a command, as the first of a session. Nothing is run
    Explain {
        /// Read it as PowerShell
        #[arg(long)]
        powershell: bool,
        /// The command, in quotes
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    /// Print the built-in pattern file, to start one of your own from
    Patterns,
}

pub fn run(home: &Home, args: Args) -> Result<()> {
    match args {
        Args::Explain {
            powershell,
            command,
        } => {
            let dialect = if powershell {
                Dialect::PowerShell
            } else {
                Dialect::Posix
            };
            explain(home, &command.join(" "), dialect)
        }
        Args::Patterns => {
            say(BUNDLED.trim_end());
            Ok(())
        }
    }
}

fn explain(home: &Home, line: &str, dialect: Dialect) -> Result<()> {
    // An empty memory makes this the first command of a session, and leaves real sessions alone.
    let scratch =
        tempfile::tempdir().or_explain("cannot make a folder to work in", "Check TMPDIR.")?;
    let memory = Memory::of(scratch.path(), "explain");
    let patterns = guarding::patterns(home);
    for complaint in &patterns.complaints {
        output::warn(complaint);
    }
    let cwd = std::env::current_dir().unwrap_or_default();
    let verdict = guarding::judge(&patterns, &memory, &[Act::Run(line, dialect)], &cwd, None);

    let topics: Vec<_> = verdict
        .notices
        .iter()
        .map(|notice| notice.topic.name())
        .collect();
    if topics.is_empty() {
        say("Silent.");
    } else {
        say(format!("Notice: {}.", topics.join(" and ")));
    }
    for reason in &verdict.reasons {
        say(format!("  {}", printable(reason)));
    }
    for notice in &verdict.notices {
        say(format!("\n{}", notice.context));
    }
    Ok(())
}
