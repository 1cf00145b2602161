//! `tabmux completions` and `tabmux man`

use clap::CommandFactory;
use tabmux_base::problem::Result;

use super::{Cli, output::say};

pub fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tabmux", &mut script);
    say(String::from_utf8_lossy(&script));
    Ok(())
}

/// One page, with a section for each command.
pub fn man() -> Result<()> {
    fn sections(command: &clap::Command, above: &str, page: &mut Vec<u8>) {
        for command in command
            .get_subcommands()
            .filter(|command| !command.is_hide_set() && command.get_name() != "help")
        {
            let (name, mut options) = (format!("{above} {}", command.get_name()), Vec::new());
            _ = clap_mangen::Man::new(command.clone()).render_options_section(&mut options);
            let about = command
                .get_about()
                .map(|about| about.to_string().replace('\\', "\\e"))
                .unwrap_or_default();
            page.extend(
                String::from_utf8_lossy(&options)
                    .replace(".SH OPTIONS", &format!(".SH \"{name}\"\n{about}"))
                    .as_bytes(),
            );
            sections(command, &name, page);
        }
    }
    let (mut command, mut page) = (Cli::command(), Vec::new());
    command.build();
    let man = clap_mangen::Man::new(command.clone());
    _ = man
        .render_title(&mut page)
        .and_then(|()| man.render_name_section(&mut page))
        .and_then(|()| man.render_synopsis_section(&mut page));
    sections(&command, "tabmux", &mut page);
    say(String::from_utf8_lossy(&page));
    Ok(())
}
