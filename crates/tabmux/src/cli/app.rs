//! `tabmux app`

use tabmux_accounts::{badge::Badge, templates::Templates};
use tabmux_base::{
    chrome_choice::Purpose,
    home::Home,
    name::Name,
    problem::{Problem, Result},
};

use super::{load_config, output::say};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Build the accounts' badged apps (on Linux, desktop entries) now rather than when their browsers start
    Build {
        /// Only this account's
        #[arg(long, value_name = "A", conflicts_with = "all")]
        account: Option<Name>,
        /// Every account's [default]
        #[arg(long)]
        all: bool,
    },
    /// Exit 1 if an account's app is missing, or older than the installed Chrome
    Check,
}

pub fn run(home: &Home, args: Args) -> Result<()> {
    let templates = Templates {
        home: home.clone(),
        config: load_config(home)?,
    };
    let chrome =
        templates
            .config
            .find_chrome(&tabmux_chrome::own_env(), home, Purpose::FullBrowser)?;
    let accounts = match &args {
        Args::Build {
            account: Some(one), ..
        } => {
            templates.account(one)?;
            vec![one.clone()]
        }
        _ => templates.accounts()?.into_keys().collect(),
    };
    if accounts.is_empty() {
        say("There are no accounts. Any other headed browser gets its badge as it starts.");
    }
    let mut all_current = true;
    for account in accounts {
        let badge = Badge::new(&account, &templates.config);
        if let Args::Build { .. } = args {
            badge.build(&chrome)?;
        }
        let is_current = badge.is_current(&chrome);
        let state = if is_current {
            "is current"
        } else {
            "is missing or out of date"
        };
        all_current &= is_current;
        say(match badge.app() {
            Some(app) => format!("{account}: {} {state}", app.display()),
            None => format!("{account}: its profile's colour marks it, and needs no app"),
        });
    }
    if all_current {
        Ok(())
    } else {
        Err(Problem::invalid(
            "an app is not current",
            "`tabmux app build` builds it, as does its browser's next start.",
        ))
    }
}
