//! `tabmux report`

use std::{fs, path::PathBuf};

use tabmux_base::{
    home::Home,
    problem::{Context, Result},
};

use super::output::{self, say};
use crate::{doctor::Doctor, report};

#[derive(clap::Args)]
pub struct Args {
    /// Write it to this file [default: print it]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let mut doctor = Doctor {
        home,
        fix: false,
        checks: Vec::new(),
    };
    // A report is wanted most when something is broken, so no failure keeps it from being written.
    if let Err(problem) = output::waiting("the checks", doctor.examine(false)).await {
        doctor.outcome("the remaining checks", Err(problem));
    }
    let text = report::text(home, &doctor.checks);
    let Some(file) = args.output else {
        say(text.trim_end());
        return Ok(());
    };
    fs::write(&file, text).or_explain(
        format!("cannot write {}", file.display()),
        "Name a file in a folder you can write.",
    )?;
    say(format!(
        "Wrote {}. Read it over before you share it.",
        file.display()
    ));
    Ok(())
}
