//! Claude accounts, and the templates that their browsers are made from.
//!
//! ```text
//! templates/_base/              a profile with the extension, and no login or pairing
//! templates/ACCOUNT/pairing/    the extension's storage, once it is paired
//! templates/ACCOUNT/identity/   a profile that holds the account's claude.ai login
//! templates/.work/              what is being built
//! ```
//!
//! None of this needs the daemon. File locks keep commands and the daemon apart.

pub mod base;
pub mod identity;
pub mod import;
pub mod pairing;
mod window;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
};

use serde_json::Value;
use tabmux_api::events::{self, Event, Row};
use tabmux_base::{
    chrome_choice::Purpose,
    config::{Account, Config},
    files,
    home::{Home, subfolders},
    name::Name,
    problem::{Context, Problem, Result},
};
use tabmux_chrome::{Launch, flags};

use crate::{
    one_shot_chrome::OneShotChrome,
    scratch::{self, Scratch, WRITABLE, is_open},
};

/// What an account's browser is called, before the account's name.
pub const BROWSER_PREFIX: &str = "acct-";

#[derive(Clone)]
pub struct Templates {
    pub home: Home,
    pub config: Config,
}

impl Templates {
    fn dir(&self) -> PathBuf {
        self.home.dir.join("templates")
    }

    fn account_dir(&self, account: &Name) -> PathBuf {
        self.dir().join(account.folded())
    }

    fn record(&self, event: Event) {
        events::append(&self.home.events_file(), &Row::now(event, None));
    }

    /// Those in the config, in the registry, and on disk, in that order of precedence. Blocks.
    pub fn accounts(&self) -> Result<BTreeMap<Name, Account>> {
        let stored = subfolders(&self.dir())
            .into_iter()
            .filter(|name| !name.starts_with(['.', '_']));
        let mut all: BTreeMap<Name, Account> = stored
            .filter_map(|name| Some((name.parse().ok()?, Account::default())))
            .collect();
        if let Some(file) = &self.config.registry {
            let registry = read_json(file).or_explain(
                format!("cannot read the registry {}", file.display()),
                "Correct it, or `registry` in the config.",
            )?;
            for (name, entry) in registry["accounts"].as_object().into_iter().flatten() {
                // The registry is another tool's, and may have names that tabmux cannot use.
                let Ok(name) = name.parse() else { continue };
                let profile = entry["chrome_profile_dir"].as_str().map(String::from);
                all.insert(
                    name,
                    Account {
                        profile,
                        badge: None,
                    },
                );
            }
        }
        all.extend(self.config.accounts.clone());
        Ok(all)
    }

    /// Blocks.
    pub fn account(&self, name: &Name) -> Result<Account> {
        let all = self.accounts()?;
        // Such a folder is the base's, or one of tabmux's own.
        let is_reserved = name.folded().starts_with(['.', '_']);
        if let Some(account) = all.get(name)
            && !is_reserved
        {
            return Ok(account.clone());
        }
        let mut error = format!("there is no account {name}");
        if !all.is_empty() {
            let known: Vec<_> = all.keys().map(Name::to_string).collect();
            error += &format!(" (known: {})", known.join(", "));
        }
        let next = format!(
            "Add it to {}, as in: accounts.{name} = \"Profile 3\", or = {{}} with no profile.",
            self.home.config_file.display()
        );
        Err(Problem::invalid(error, next))
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let open = || {
            tabmux_os::create_private_dir(&self.dir())?;
            tabmux_os::private_file()
                .read(true)
                .write(true)
                .create(true)
                .open(self.dir().join(format!(".{name}.lock")))
        };
        open().or_explain(
            format!("cannot write in {}", self.dir().display()),
            WRITABLE,
        )
    }

    /// Held briefly, while a template is copied or replaced. Blocks.
    fn lock_contents(&self) -> Result<File> {
        let file = self.lock_file("contents")?;
        file.lock()
            .or_explain("cannot lock the templates", WRITABLE)?;
        Ok(file)
    }

    /// Held for as long as a command works on something, which `what` names.
    fn claim(&self, name: &str, what: &str) -> Result<File> {
        let file = self.lock_file(name)?;
        if file.try_lock().is_err() {
            return Err(Problem::conflict(
                format!("another tabmux command is working on {what}"),
                "Let it finish, or interrupt it.",
            ));
        }
        Ok(file)
    }

    fn replace(&self, new: &Path, place: &Path) -> Result<()> {
        let _lock = self.lock_contents()?;
        files::swap_in(new, place)
            .or_explain(format!("cannot replace {}", place.display()), WRITABLE)
    }

    fn scratch(&self) -> Result<Scratch> {
        Scratch::within(&self.dir().join(".work"))
    }

    /// Removes what a killed command left in `.work`. Blocks.
    pub fn sweep(&self) {
        scratch::sweep(&self.dir().join(".work"));
    }

    /// With the base's extensions off, Claude's cannot pair before the person asks it to.
    fn start_one_shot_chrome(&self, profile: &Path) -> Result<OneShotChrome> {
        let mut launch = self.launch()?;
        launch
            .flags
            .retain(|flag| flags::name(flag) != "--load-extension");
        OneShotChrome::start(launch, self.scratch()?, profile)
    }

    /// How to start Chrome on a template.
    fn launch(&self) -> Result<Launch> {
        let executable =
            self.config
                .find_chrome(&tabmux_chrome::own_env(), &self.home, Purpose::FullBrowser)?;
        let configured = self
            .config
            .chrome_args
            .iter()
            .filter(|flag| flags::name(flag) != "--headless")
            .cloned();
        let flags = flags::for_any_profile().chain(configured).collect();
        Ok(Launch {
            executable,
            flags,
            env: BTreeMap::new(),
            profile_files: BTreeMap::new(),
        })
    }
}

fn read_json(file: &Path) -> std::io::Result<Value> {
    let text = fs::read_to_string(file)?;
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
}
