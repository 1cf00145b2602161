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
    let Args::Explain {
        powershell,
        command,
    } = args
    else {
        say(BUNDLED.trim_end());
        return Ok(());
    };
    let scratch =
        tempfile::tempdir().or_explain("cannot make a folder to work in", "Check TMPDIR.")?;
    let (patterns, line) = (guarding::patterns(home), command.join(" "));
    patterns
        .complaints
        .iter()
        .for_each(|complaint| output::note(format!("warning: {complaint}")));
    let act = Act::Run(
        &line,
        if powershell {
            Dialect::PowerShell
        } else {
            Dialect::Posix
        },
    );
    let cwd = std::env::current_dir().unwrap_or_default();
    let verdict = guarding::judge(
        &patterns,
        &Memory::of(scratch.path(), "explain"),
        &[act],
        &cwd,
        None,
    );
    let topics: Vec<_> = verdict
        .notices
        .iter()
        .map(|notice| notice.topic.name())
        .collect();
    say(if topics.is_empty() {
        "Silent.".to_owned()
    } else {
        format!("Notice: {}.", topics.join(" and "))
    });
    verdict
        .reasons
        .iter()
        .for_each(|reason| say(format!("  {}", printable(reason))));
    verdict
        .notices
        .iter()
        .for_each(|notice| say(format!("\n{}", notice.context)));
    Ok(())
}
