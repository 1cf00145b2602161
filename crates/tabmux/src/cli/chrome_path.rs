//! `tabmux chrome-path`

use std::path::{Path, PathBuf};

use tabmux_base::{
    files,
    home::{Home, variable},
    problem::{Context, Result},
    program,
};

use super::{output::say, stand_in};

const NEXT: &str = "Set TABMUX_HOME to a folder you can write.";

pub fn run(home: &Home) -> Result<()> {
    say(install(home)?.display());
    Ok(())
}

/// Writes the stand-in if it is missing or names another tabmux, and gives its path.
pub fn install(home: &Home) -> Result<PathBuf> {
    home.create()?;
    write(home, home.stand_in())
}

/// Like [`install`], for a stand-in that shares this very browser.
pub fn install_for(home: &Home, browser: &Path) -> Result<PathBuf> {
    let text = browser.to_string_lossy();
    let digest = sha1_smol::Sha1::from(text.as_bytes()).digest().to_string();
    let folder = home.stand_ins_dir().join(&digest[..12]);
    let record = folder.join(stand_in::WANTED_FILE);
    if !record.exists() {
        let written = files::write_whole(&record, text.as_bytes());
        written.or_explain(format!("cannot write {}", record.display()), NEXT)?;
    }
    let name = home.stand_in();
    write(home, folder.join(name.file_name().unwrap_or_default()))
}

fn write(home: &Home, path: PathBuf) -> Result<PathBuf> {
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
    written.or_explain(format!("cannot write {}", path.display()), NEXT)?;
    Ok(path)
}
