//! `tabmux config`

use tabmux_os::Os;

use super::{
    load_config,
    output::{self, say},
};
use crate::{home::Home, problem::Result};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(home: &Home, args: Args) -> Result<()> {
    let mut config = load_config(home)?;
    let env = tabmux_chrome::own_env();
    match tabmux_chrome::find(config.chrome.as_deref(), &env) {
        Ok(found) => config.chrome = Some(found),
        Err(error) => output::note(format!("warning: {error}")),
    }
    config.headless.get_or_insert_with(|| !tabmux_chrome::has_display(Os::CURRENT, &env));
    let mut entries = config.entries();
    if args.json {
        entries.insert("config_file".to_owned(), home.config_file.to_string_lossy().into());
        entries.insert("home".to_owned(), home.dir.to_string_lossy().into());
        output::json(&entries);
        return Ok(());
    }
    let missing = if home.config_file.exists() { "" } else { " (not there, so these are the defaults)" };
    say(format!("# Config file: {}{missing}", home.config_file.display()));
    say(format!("# State and profiles: {}", home.dir.display()));
    for (key, value) in entries {
        say(if value.is_null() { format!("# {key} is not set") } else { format!("{key} = {value}") });
    }
    Ok(())
}
