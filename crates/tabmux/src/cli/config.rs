//! `tabmux config`

use std::path::PathBuf;

use tabmux_accounts::templates::import::{self, Imported};
use tabmux_base::{
    chrome_choice::Purpose,
    home::{Home, expand_tilde, variable},
    problem::Result,
    refusal,
};
use tabmux_os::Os;

use super::{
    load_config,
    output::{self, say},
};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Convert claude-browser's config and copy its templates, and take dbr's socket forwarding
    Import {
        /// claude-browser's config.json or dbr's config.toml [default: both, where they usually are]
        file: Option<String>,
        /// Replace the keys and templates that tabmux has already
        #[arg(long)]
        force: bool,
    },
}

pub fn run(home: &Home, args: Args) -> Result<()> {
    match args.action {
        Some(Action::Import { file, force }) => import(home, file, force, args.json),
        None => show(home, args.json),
    }
}

/// Prints the settings in force, with those that tabmux works out for itself filled in.
fn show(home: &Home, json: bool) -> Result<()> {
    let mut config = load_config(home)?;
    config.main_chrome_dir = Some(config.main_chrome_dir());
    let env = tabmux_chrome::own_env();
    match config.find_chrome(&env, home, Purpose::HeadlessThrowaway) {
        Ok(found) => config.chrome = Some(found),
        Err(problem) => output::warn(problem),
    }
    if config.headless.is_none() {
        config.headless = Some(!tabmux_chrome::has_display(Os::CURRENT, &env));
    }
    let mut entries = config.entries();
    if json {
        entries.insert(
            "config_file".to_owned(),
            home.config_file.to_string_lossy().into(),
        );
        entries.insert("home".to_owned(), home.dir.to_string_lossy().into());
        output::json(&entries);
        return Ok(());
    }
    let missing = if home.config_file.exists() {
        ""
    } else {
        " (not there, so these are the defaults)"
    };
    say(format!(
        "# Config file: {}{missing}",
        home.config_file.display()
    ));
    say(format!("# State and profiles: {}", home.dir.display()));
    for (key, value) in entries {
        match toml::Value::try_from(value) {
            Ok(value) => say(format!("{key} = {value}")),
            // TOML has no null.
            Err(_) => say(format!("# {key} is not set")),
        }
    }
    Ok(())
}

fn import(home: &Home, file: Option<String>, force: bool, json: bool) -> Result<()> {
    let mut done = Imported::default();
    for file in files_to_import(file) {
        let is_dbrs = file
            .extension()
            .is_some_and(|ending| ending.eq_ignore_ascii_case("toml"));
        let more = if is_dbrs {
            import::import_dbr(home, &file, force)?
        } else {
            import::import(home, &file, force)?
        };
        done.copied.extend(more.copied);
        done.kept.extend(more.kept);
        done.left_out.extend(more.left_out);
    }
    if json {
        output::json(&done);
        return Ok(());
    }
    let groups = [
        ("Copied:", done.copied),
        ("Kept as it is; --force replaces it:", done.kept),
        ("Left out:", done.left_out),
    ];
    for (heading, lines) in groups {
        if !lines.is_empty() {
            say(heading);
        }
        for line in lines {
            say(format!("  {}", output::printable(&line)));
        }
    }
    say(format!(
        "The config is {}. `tabmux template list` shows which accounts are ready.",
        home.config_file.display()
    ));
    Ok(())
}

fn files_to_import(named: Option<String>) -> Vec<PathBuf> {
    if let Some(file) = named {
        return vec![expand_tilde(file.trim())];
    }
    let usual = "~/.config/claude-browser/config.json";
    let claude_browser = expand_tilde(
        variable("CLAUDE_BROWSER_CONFIG")
            .as_deref()
            .unwrap_or(usual),
    );
    let dbr = expand_tilde("~/.config/dbr/config.toml");
    let mut files = vec![claude_browser.clone(), dbr];
    // A file that tabmux may not look for stays in the list, so that reading it reports the refusal.
    files.retain(|file| refusal::may_exist(file));
    if files.is_empty() {
        // Reading it reports that it is missing.
        files.push(claude_browser);
    }
    files
}
