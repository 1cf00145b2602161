//! `tabmux completions` and `tabmux man`

use std::io;

use clap::CommandFactory;
use tabmux_base::problem::{Context, Result};

use super::{Cli, output::say};

pub fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tabmux", &mut script);
    say(String::from_utf8_lossy(&script));
    Ok(())
}

/// One page, with a section for each command.
pub fn man() -> Result<()> {
    let page = render_page().or_explain("cannot make the manual page", "Use `tabmux --help`.")?;
    say(String::from_utf8_lossy(&page));
    Ok(())
}

fn render_page() -> io::Result<Vec<u8>> {
    let mut command = Cli::command();
    command.build();
    let man = clap_mangen::Man::new(command.clone());
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    render_subcommands(&command, "tabmux", &mut page)?;
    Ok(page)
}

fn render_subcommands(
    parent: &clap::Command,
    parent_name: &str,
    page: &mut Vec<u8>,
) -> io::Result<()> {
    for command in parent.get_subcommands() {
        if command.is_hide_set() || command.get_name() == "help" {
            continue;
        }
        let name = format!("{parent_name} {}", command.get_name());
        let about = match command.get_about() {
            Some(about) => about.to_string().replace('\\', "\\e"),
            None => String::new(),
        };
        let mut options = Vec::new();
        clap_mangen::Man::new(command.clone()).render_options_section(&mut options)?;
        let heading = format!(".SH \"{name}\"\n{about}");
        let section = String::from_utf8_lossy(&options).replace(".SH OPTIONS", &heading);
        page.extend(section.as_bytes());
        render_subcommands(command, &name, page)?;
    }
    Ok(())
}
