//! `tabmux chrome-path`

use std::path::PathBuf;

use tabmux_base::{
    home::{Home, variable},
    problem::{Context, Result},
    program,
};

use super::{output::say, stand_in};

pub fn run(home: &Home) -> Result<()> {
    say(install(home)?.display());
    Ok(())
}

/// Writes the stand-in if it is missing or names another tabmux, and gives its path.
pub fn install(home: &Home) -> Result<PathBuf> {
    home.create()?;
    let path = home.stand_in();
    let mut variables = Vec::new();
    if variable("TABMUX_HOME").is_some() {
        variables.push(("TABMUX_HOME", home.dir.as_path()));
    }
    let written = tabmux_os::write_stand_in(
        &path,
        &program::install(home)?,
        stand_in::COMMAND,
        &variables,
    );
    written.or_explain(
        format!("cannot write {}", path.display()),
        "Set TABMUX_HOME to a folder you can write.",
    )?;
    Ok(path)
}
