//! `tabmux claude-chrome`

use std::{ffi::OsString, process::Command};

use tabmux_base::problem::{Problem, Result};

use crate::{
    claude_state::{FEATURES, FLAG, state_file},
    setup::json_file,
};

#[derive(clap::Args)]
pub struct Args {
    /// The command. If it is left out or starts with a flag, `claude` is put in front
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

pub fn run(Args { mut command }: Args) -> Result<()> {
    turn_off_cloud_bridge()?;
    let names_a_program = command
        .first()
        .is_some_and(|first| !first.as_encoded_bytes().starts_with(b"-"));
    if !names_a_program {
        command.insert(0, "claude".into());
    }
    let mut program = match which::which(&command[0]) {
        Ok(path) => Command::new(path),
        // Trying to run it gives the better error.
        Err(_) => Command::new(&command[0]),
    };
    program.args(&command[1..]);
    let error = tabmux_os::become_command(program);
    Err(Problem::invalid(
        format!("cannot run {}: {error}", command[0].display()),
        "Check that it is installed and on PATH.",
    ))
}

fn turn_off_cloud_bridge() -> Result<()> {
    let mut change = json_file::plan(state_file(), false, |root| {
        let features = root
            .object_value_or_create(FEATURES)
            .ok_or(format!("its {FEATURES} is not an object"))?;
        if let Some(flag) = features.get(FLAG) {
            flag.set_value(false.into());
        } else {
            features.append(FLAG, false.into());
        }
        Ok(())
    })?;
    // Claude Code sets it back at every start, so a backup each time would pile up.
    change.foreign = false;
    if change.is_needed() {
        change.apply()?;
    }
    Ok(())
}
