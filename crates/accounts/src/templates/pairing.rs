//! Pairings: the Claude extension's storage, as it is once a person has paired it with an account.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use tabmux_api::events::Event;
use tabmux_base::{
    files,
    name::Name,
    problem::{Code, Context, Problem, Result},
};

use super::{Templates, WRITABLE, window::Window};

/// The extension may store more after its device id.
const SETTLING: Duration = Duration::from_secs(3);

impl Templates {
    pub(super) fn pairing_dir(&self, account: &Name) -> PathBuf {
        self.account_dir(account).join("pairing")
    }

    pub(super) fn storage_in(&self, profile: &Path) -> PathBuf {
        profile
            .join("Default/Local Extension Settings")
            .join(self.config.extension_id.as_str())
    }

    /// Reads that one key of an extension's storage, from a copy: opening a LevelDB writes to it.
    pub(super) fn device_id_in(&self, storage: &Path) -> Result<Option<String>> {
        if !storage.join("CURRENT").exists() {
            return Ok(None);
        }
        let scratch = self.scratch()?;
        let what = format!(
            "cannot read the extension's storage in {}",
            storage.display()
        );
        let copy = scratch.dir.path().join("storage");
        files::clone_tree(storage, &copy, &|path| path.ends_with("LOCK"))
            .or_explain(&what, WRITABLE)?;
        let options = rusty_leveldb::Options {
            create_if_missing: false,
            ..Default::default()
        };
        let mut storage = rusty_leveldb::DB::open(copy, options)
            .or_explain(what, "Pair again with `tabmux template pair`.")?;
        let id = storage
            .get(self.config.device_id_key.as_bytes())
            .and_then(|value| serde_json::from_slice::<String>(&value).ok());
        Ok(id.filter(|id| !id.is_empty() && id.chars().all(|c| c.is_ascii_graphic())))
    }

    /// `None` if the account is not paired. Blocks.
    pub fn device_id(&self, account: &Name) -> Result<Option<String>> {
        let _lock = self.lock_contents()?;
        files::recover(&self.pairing_dir(account))
            .or_explain("cannot restore the pairing", WRITABLE)?;
        self.device_id_in(&self.pairing_dir(account))
    }

    /// The device id of an account whose browser can be made. Blocks.
    pub fn require_ready(&self, account: &Name) -> Result<String> {
        self.account(account)?;
        self.require_base()?;
        self.device_id(account)?.ok_or_else(|| {
            let next = format!("A person must run `tabmux template pair {account}`.");
            Problem::new(
                Code::NeedsPerson,
                format!("account {account} is not paired"),
                next,
            )
        })
    }

    /// Makes the profile of the account's browser, but for its cookies. Blocks.
    pub fn make_profile(&self, account: &Name, profile: &Path) -> Result<()> {
        self.clone_base(profile)?;
        let _lock = self.lock_contents()?;
        let storage = self.storage_in(profile);
        let what = "cannot copy the pairing";
        files::remove_tree(&storage).or_explain(what, WRITABLE)?;
        files::clone_tree(&self.pairing_dir(account), &storage, &|_| false)
            .or_explain(what, WRITABLE)
    }

    /// Has the person pair the extension in a signed-in copy of the base. Gives the device id. Blocks.
    pub async fn pair(&self, account: &Name, limit: Duration) -> Result<String> {
        self.account(account)?;
        self.require_base()?;
        let _claim = self.claim(
            &format!("pairing-{}", account.folded()),
            &format!("the pairing of {account}"),
        )?;
        let login = self.claude_login_here(account).await?;
        let scratch = self.scratch()?;
        let profile = scratch.dir.path().join("profile");
        self.clone_base(&profile)?;
        self.start_one_shot_chrome(&profile)?
            .store_cookies(&login.cookies)
            .await?;

        let task = format!(
            "It is signed in to claude.ai as {account}. Click the Claude icon in its toolbar. It closes once it is paired."
        );
        let storage = self.storage_in(&profile);
        let mut paired: Option<Instant> = None;
        let window = Window::open(
            self,
            account,
            &profile,
            std::slice::from_ref(&self.config.claude_url),
            &task,
        )?;
        let settled = || {
            // Storage that Chrome is writing may not be readable, and the next look tries again.
            if paired.is_none() && matches!(self.device_id_in(&storage), Ok(Some(_))) {
                paired = Some(Instant::now());
            }
            paired.is_some_and(|since| since.elapsed() > SETTLING)
        };
        window.wait(limit, settled).await?;
        let id = self.device_id_in(&storage)?.ok_or_else(|| {
            Problem::new(
                Code::NeedsPerson,
                "the window was closed before the extension was paired",
                "Run this again, and click its icon.",
            )
        })?;
        self.replace(&storage, &self.pairing_dir(account))?;
        self.record(Event::Pair {
            account: account.clone(),
            device_id: id.clone(),
        });
        Ok(id)
    }
}
