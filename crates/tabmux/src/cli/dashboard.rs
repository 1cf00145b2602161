//! `tabmux dashboard`

use std::{io, process::Stdio};

use serde_json::Value;
use tabmux_api::client::{Client, Start, answered};
use tabmux_base::{dialog, dialog::xml, files, home::Home, problem::Result};
use tabmux_os::Os;

use super::output::{self, say};

#[derive(clap::Args)]
pub struct Args {
    /// Only print the URL
    #[arg(long, visible_alias = "no-open")]
    print: bool,
    /// Only print the URL, as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let client = Client {
        home,
        start: Start::Always,
    };
    let entry: Value = answered(client.post("dashboard", &()).await)?;
    let url = entry["url"].as_str().unwrap_or_default();
    if args.json {
        output::json(&entry);
        return Ok(());
    }
    say(url);
    output::note("that URL signs in one tab, within five minutes.");
    let has_display = tabmux_chrome::has_display(Os::CURRENT, &tabmux_chrome::own_env());
    if !args.print
        && has_display
        && let Err(error) = open_in_browser(home, url)
    {
        output::note(format!(
            "cannot open a browser ({error}). Open the URL yourself."
        ));
    }
    Ok(())
}

/// Other users can read a program's arguments, so the URL goes by way of a file.
fn open_in_browser(home: &Home, url: &str) -> io::Result<()> {
    let file = home.dir.join("dashboard.html");
    let escaped = xml(url).replace('"', "%22");
    let page = format!("<meta http-equiv=refresh content=\"0;url={escaped}\">");
    files::write_whole(&file, page)?;
    let mut command = dialog::opener(Os::CURRENT, &file.to_string_lossy());
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    tabmux_os::spawn_detached(command)?;
    Ok(())
}
