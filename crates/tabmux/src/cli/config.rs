//! `tabmux config`

use tabmux_accounts::{
    templates,
    templates::import::{Imported, import_dbr},
};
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

fn import(home: &Home, file: Option<String>, force: bool, json: bool) -> Result<()> {
    let usual = [
        variable("CLAUDE_BROWSER_CONFIG")
            .unwrap_or("~/.config/claude-browser/config.json".to_owned()),
        "~/.config/dbr/config.toml".to_owned(),
    ];
    // A file that tabmux may not look for stays in the list, so that reading it reports the refusal.
    let mut files: Vec<_> = usual
        .iter()
        .map(|file| expand_tilde(file))
        .filter(|file| refusal::may_exist(file))
        .collect();
    if file.is_some() || files.is_empty() {
        files = vec![expand_tilde(file.as_ref().unwrap_or(&usual[0]).trim())];
    }
    let mut done = Imported::default();
    for file in files {
        let is_dbrs = file
            .extension()
            .is_some_and(|ending| ending.eq_ignore_ascii_case("toml"));
        let more = if is_dbrs {
            import_dbr(home, &file, force)
        } else {
            templates::import::import(home, &file, force)
        }?;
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
    for (heading, lines) in groups.iter().filter(|(_, lines)| !lines.is_empty()) {
        say(heading);
        lines
            .iter()
            .for_each(|line| say(format!("  {}", output::printable(line))));
    }
    say(format!(
        "The config is {}. `tabmux template list` shows which accounts are ready.",
        home.config_file.display()
    ));
    Ok(())
}

pub fn run(home: &Home, args: Args) -> Result<()> {
    if let Some(Action::Import { file, force }) = args.action {
        return import(home, file, force, args.json);
    }
    let mut config = load_config(home)?;
    config.main_chrome_dir = Some(config.main_chrome_dir());
    let env = tabmux_chrome::own_env();
    match config.find_chrome(&env, home, Purpose::HeadlessThrowaway) {
        Ok(found) => config.chrome = Some(found),
        Err(problem) => output::note(format!("warning: {problem}")),
    }
    config
        .headless
        .get_or_insert_with(|| !tabmux_chrome::has_display(Os::CURRENT, &env));
    let mut entries = config.entries();
    if args.json {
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
        say(toml::Value::try_from(value).map_or_else(
            |_| format!("# {key} is not set"),
            |value| format!("{key} = {value}"),
        ));
    }
    Ok(())
}
