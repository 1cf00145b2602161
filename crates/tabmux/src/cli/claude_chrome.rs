//! `tabmux claude-chrome`

use std::{ffi::OsString, process::Command};

use tabmux_base::problem::{Problem, Result};

use crate::{
    claude_state::{FEATURES, FLAG, state_file},
    setup::{Change, json_file},
};

#[derive(clap::Args)]
pub struct Args {
    /// The command. If it is left out or starts with a flag, `claude` is put in front
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

pub fn run(Args { mut command }: Args) -> Result<()> {
    let change = json_file::plan(state_file(), false, |root| {
        let features = root
            .object_value_or_create(FEATURES)
            .ok_or(format!("its {FEATURES} is not an object"))?;
        match features.get(FLAG) {
            Some(flag) => flag.set_value(false.into()),
            None => _ = features.append(FLAG, false.into()),
        }
        Ok(())
    })?;
    // Claude Code sets it back at every start, so a backup each time would pile up.
    Some(Change {
        foreign: false,
        ..change
    })
    .filter(Change::is_needed)
    .map(|change| change.apply())
    .transpose()?;
    if command
        .first()
        .is_none_or(|first| first.as_encoded_bytes().starts_with(b"-"))
    {
        command.insert(0, "claude".into());
    }
    let mut program =
        Command::new(which::which(&command[0]).map_or(command[0].clone(), Into::into));
    program.args(&command[1..]);
    let error = tabmux_os::become_command(program);
    Err(Problem::invalid(
        format!("cannot run {}: {error}", command[0].display()),
        "Check that it is installed and on PATH.",
    ))
}
