//! The token that stands for the person.

use std::{
    fs,
    io::{self, Write},
};

use crate::{
    config::Config,
    home::Home,
    problem::{Context, Result},
    random::random_hex,
};

/// Makes it if there is none.
pub fn admin_token(home: &Home, config: &Config) -> Result<String> {
    let file = config
        .admin_token_file
        .clone()
        .unwrap_or(home.dir.join("admin-token"));
    let read = || -> io::Result<String> {
        if config.admin_token_file.is_none() && !file.exists() {
            let mut draft = tempfile::NamedTempFile::new_in(&home.dir)?;
            writeln!(draft, "{}", random_hex::<32>())?;
            _ = draft.persist_noclobber(&file);
        }
        let token = fs::read_to_string(&file)?
            .trim_start_matches('\u{feff}')
            .trim()
            .to_owned();
        if token.len() < 16 {
            Err(io::Error::other("it has under 16 characters"))
        } else {
            Ok(token)
        }
    };
    home.create()?;
    read().or_explain(
        format!("cannot use the admin token in {}", file.display()),
        "Put a long random word there, or delete tabmux's own file to get a new one.",
    )
}
