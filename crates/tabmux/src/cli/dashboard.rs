//! `tabmux dashboard`

use std::process::Stdio;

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
    let entry: Value = answered(
        Client {
            home,
            start: Start::Always,
        }
        .post("dashboard", &())
        .await,
    )?;
    let url = entry["url"].as_str().unwrap_or_default();
    if args.json {
        output::json(&entry);
        return Ok(());
    }
    say(url);
    output::note("that URL signs in one tab, within five minutes.");
    if !args.print && tabmux_chrome::has_display(Os::CURRENT, &tabmux_chrome::own_env()) {
        // Other users can read a program's arguments, so the URL goes by way of a file.
        let file = home.dir.join("dashboard.html");
        let mut command = dialog::opener(Os::CURRENT, &file.to_string_lossy());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let page = format!(
            "<meta http-equiv=refresh content=\"0;url={}\">",
            xml(url).replace('"', "%22")
        );
        if let Err(error) =
            files::write_whole(&file, page).and_then(|()| tabmux_os::spawn_detached(command))
        {
            output::note(format!(
                "cannot open a browser ({error}). Open the URL yourself."
            ));
        }
    }
    Ok(())
}
