//! The token that stands for the person.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use crate::{
    config::Config,
    home::Home,
    problem::{Context, Result},
    random::random_hex,
};

const SHORTEST: usize = 16;
const NEXT: &str = "Put a long random word there, or delete tabmux's own file to get a new one.";

/// Reads the token. Unless the config names its file, it is made if there is none. Blocks.
pub fn admin_token(home: &Home, config: &Config) -> Result<String> {
    home.create()?;
    let file = config.admin_token_file.clone().unwrap_or(own_file(home));
    let what = format!("cannot use the admin token in {}", file.display());
    if config.admin_token_file.is_none() && !file.exists() {
        let draft = new_token_file(home).or_explain(&what, NEXT)?;
        // If another command has made one meanwhile, that one counts. Any other failure shows when the file is read.
        _ = draft.persist_noclobber(&file);
    }
    read(&file).or_explain(what, NEXT)
}

/// Puts a new token into tabmux's own file, and gives it. Blocks.
pub fn replace(home: &Home) -> Result<String> {
    let file = own_file(home);
    let what = format!("cannot replace the admin token in {}", file.display());
    let next = "Check that the folder can be written and the disk has room.";
    let draft = new_token_file(home).or_explain(&what, next)?;
    draft.persist(&file).or_explain(&what, next)?;
    read(&file).or_explain(what, next)
}

fn own_file(home: &Home) -> PathBuf {
    home.dir.join("admin-token")
}

fn new_token_file(home: &Home) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(&home.dir)?;
    writeln!(draft, "{}", random_hex::<32>())?;
    Ok(draft)
}

fn read(file: &Path) -> io::Result<String> {
    let text = fs::read_to_string(file)?;
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.len() < SHORTEST {
        return Err(io::Error::other(format!(
            "it has under {SHORTEST} characters"
        )));
    }
    Ok(token.to_owned())
}
