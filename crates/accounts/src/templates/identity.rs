//! Identities: for each account, a profile of its own that holds its claude.ai login.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tabmux_api::events::Event;
use tabmux_base::{
    files,
    name::Name,
    problem::{Code, Context, Problem, Result},
};
use tabmux_chrome::Env;
use tabmux_logins::Sealed;

use super::{Templates, WRITABLE, is_open, read_json, window::Window};
use crate::{keyring::Keyring, login_data::CopiedCookies, sources, sources::Source};

pub(super) const SESSION_COOKIE: &str = "sessionKey";

/// `identity.json`. An identity without one was never finished.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub source: String,
    pub seeded: Timestamp,
    pub refreshed: Option<Timestamp>,
}

impl Identity {
    pub(super) fn new(source: &str) -> Self {
        Self {
            source: source.to_owned(),
            seeded: Timestamp::now(),
            refreshed: None,
        }
    }
}

/// Where an account's claude.ai login comes from, and how it stands.
#[derive(Serialize)]
pub struct LoginState {
    pub identity: Option<Identity>,
    /// Its profile in the main Chrome, which is used if it has no identity.
    pub main_profile: Option<String>,
    pub signed_in: bool,
    pub expires: Option<Timestamp>,
}

impl Templates {
    pub(super) fn identity_dir(&self, account: &Name) -> PathBuf {
        self.account_dir(account).join("identity")
    }

    /// A file that is missing or damaged means that there is no identity.
    fn identity(&self, account: &Name) -> Option<Identity> {
        let file = self.identity_dir(account).join("identity.json");
        let json = read_json(&file).ok()?;
        serde_json::from_value(json).ok()
    }

    pub(super) fn save_identity(&self, dir: &Path, identity: &Identity) -> Result<()> {
        files::write_whole(&dir.join("identity.json"), json!(identity).to_string())
            .or_explain("cannot save the identity", WRITABLE)
    }

    /// The live session cookie of a profile. Its value is never read.
    fn session_in(&self, profile: &Path) -> Result<Option<Sealed>> {
        let now = Timestamp::now().as_second() as f64;
        let cookies = sources::peek(profile, |domain| self.config.is_claudes(domain))?;
        Ok(cookies.into_iter().rfind(|sealed| {
            sealed.cookie.name == SESSION_COOKIE && !sealed.cookie.has_expired(now)
        }))
    }

    fn main_profile(&self, account: &Name) -> Result<Option<PathBuf>> {
        let Some(name) = self.account(account)?.profile else {
            return Ok(None);
        };
        let source = Source::find(&name, &self.home, &self.config)?;
        if !matches!(source, Source::Profile(_) | Source::Browser(_)) {
            return Err(Problem::invalid(
                format!("the profile of account {account} is {name:?}, which is none of Chrome's"),
                "Name a profile of Chrome or of its kin in the config.",
            ));
        }
        Ok(Some(source.profile(&self.home)))
    }

    fn login_profile(&self, account: &Name) -> Result<Option<PathBuf>> {
        match self.identity(account) {
            Some(_) => Ok(Some(self.identity_dir(account).join("Default"))),
            None => self.main_profile(account),
        }
    }

    fn session_of(&self, account: &Name) -> Result<Option<Sealed>> {
        match self.login_profile(account)? {
            Some(profile) => self.session_in(&profile),
            None => Ok(None),
        }
    }

    /// Blocks.
    pub fn login_state(&self, account: &Name) -> Result<LoginState> {
        let session = self.session_of(account).unwrap_or_else(|problem| {
            tabmux_base::terminal::note(format!(
                "warning: the login of {account} cannot be checked: {problem}"
            ));
            None
        });
        Ok(LoginState {
            identity: self.identity(account),
            main_profile: self.account(account)?.profile,
            signed_in: session.is_some(),
            expires: session.and_then(expiry),
        })
    }

    /// The cookies of Claude's hosts, and no others, for the account's browser. Blocks.
    pub async fn claude_login(
        &self,
        account: &Name,
        keyring: &Keyring,
        env: &Env,
    ) -> Result<CopiedCookies> {
        self.read_login(account, self.login_profile(account)?, keyring, env)
            .await
    }

    /// The same for a command of the person's, which says when it waits for the keyring. Blocks.
    pub async fn claude_login_here(&self, account: &Name) -> Result<CopiedCookies> {
        self.read_login_here(account, self.login_profile(account)?)
            .await
    }

    async fn read_login_here(
        &self,
        account: &Name,
        profile: Option<PathBuf>,
    ) -> Result<CopiedCookies> {
        let keyring = Keyring::default();
        let env = tabmux_chrome::own_env();
        let reading = self.read_login(account, profile, &keyring, &env);
        tabmux_base::terminal::with_progress(reading, async || keyring.progress()).await
    }

    async fn read_login(
        &self,
        account: &Name,
        profile: Option<PathBuf>,
        keyring: &Keyring,
        env: &Env,
    ) -> Result<CopiedCookies> {
        // The person may have meant a doubtful rule to hold for this login too.
        self.config.rules()?;
        let config = self.config.clone();
        let copied = match &profile {
            Some(profile) => {
                CopiedCookies::read(
                    profile,
                    move |domain| config.is_claudes(domain),
                    keyring,
                    env,
                )
                .await?
            }
            None => CopiedCookies::default(),
        };
        if copied
            .cookies
            .iter()
            .any(|cookie| cookie.name == SESSION_COOKIE)
        {
            return Ok(copied);
        }
        let place = match profile {
            Some(path) => format!(" in {}", path.display()),
            None => ": it has no identity, and no profile in the config".to_owned(),
        };
        let mut next =
            format!("A person can sign in with `tabmux template identity login {account}`.");
        let (_, skipped) = copied.count(|_| true);
        if let Some(advice) = copied.advice(&skipped) {
            next = format!("{advice}\n{next}");
        }
        Err(Problem::new(
            Code::NeedsPerson,
            format!("account {account} has no claude.ai login{place}"),
            next,
        ))
    }

    fn claim_identity(&self, account: &Name) -> Result<File> {
        self.account(account)?;
        let claim = self.claim(
            &format!("identity-{}", account.folded()),
            &format!("the identity of {account}"),
        )?;
        if is_open(&self.identity_dir(account)) {
            return Err(Problem::conflict(
                format!("a Chrome has the identity of {account} open"),
                "Quit that Chrome first.",
            ));
        }
        Ok(claim)
    }

    /// Makes the identity anew, from the account's profile in the main Chrome. Blocks.
    pub async fn seed(&self, account: &Name) -> Result<()> {
        let _claim = self.claim_identity(account)?;
        let profile = self.main_profile(account)?.ok_or_else(|| {
            let next = format!("Name one in `accounts`, or sign in with `tabmux template identity login {account}`.");
            Problem::invalid(format!("account {account} has no profile in the config to copy its login from"), next)
        })?;
        let login = self.read_login_here(account, Some(profile.clone())).await?;
        let scratch = self.scratch()?;
        let draft = scratch.dir.path().join("identity");
        self.start_one_shot_chrome(&draft)?
            .store_cookies(&login.cookies)
            .await?;
        let session = self.session_in(&draft.join("Default"))?.ok_or_else(|| {
            Problem::new(
                Code::NeedsPerson,
                "Chrome did not save the login",
                format!("Use `tabmux template identity login {account}`."),
            )
        })?;
        let source = format!(
            "main-chrome:{}",
            profile.file_name().unwrap_or_default().display()
        );
        self.save_identity(&draft, &Identity::new(&source))?;
        self.replace(&draft, &self.identity_dir(account))?;
        self.record(Event::IdentitySeed {
            account: account.clone(),
            expires: expiry(session),
        });
        Ok(())
    }

    /// Has the person sign in, in the identity itself. Blocks.
    pub async fn login(&self, account: &Name, limit: Duration) -> Result<()> {
        let _claim = self.claim_identity(account)?;
        let dir = self.identity_dir(account);
        // Chrome may have the cookie file locked, which counts as no login yet.
        let updated = || match self.session_in(&dir.join("Default")) {
            Ok(Some(session)) => Some(session.updated),
            Ok(None) | Err(_) => None,
        };
        let before = updated();
        let url = format!("{}/login", self.config.claude_url.trim_end_matches('/'));
        let task = format!(
            "Sign in to claude.ai there as {account}. It closes once Chrome has saved the login, which takes half a minute."
        );
        Window::open(self, account, &dir, &[url], &task)?
            .wait(limit, || updated() > before)
            .await?;
        if updated().is_none() {
            return Err(Problem::new(
                Code::NeedsPerson,
                "the window was closed with nobody signed in",
                "Run this again, and sign in.",
            ));
        }
        self.save_identity(&dir, &Identity::new("login"))?;
        self.record(Event::IdentityLogin {
            account: account.clone(),
            expires: self.login_state(account)?.expires,
        });
        Ok(())
    }

    /// Loads claude.ai in the identity for a while, in case that extends its login. Blocks.
    pub async fn refresh(&self, account: &Name) -> Result<()> {
        let _claim = self.claim_identity(account)?;
        let dir = self.identity_dir(account);
        let sign_in =
            format!("A person can sign in with `tabmux template identity login {account}`.");
        let identity = self.identity(account).ok_or_else(|| {
            Problem::new(
                Code::NeedsPerson,
                format!("account {account} has no identity"),
                &sign_in,
            )
        })?;
        let before = self.login_state(account)?.expires;
        // Saved first, so that one that keeps failing does not starve the others.
        self.save_identity(
            &dir,
            &Identity {
                refreshed: Some(Timestamp::now()),
                ..identity
            },
        )?;
        let mut chrome = self.start_one_shot_chrome(&dir)?;
        chrome
            .call(
                "Target.createTarget",
                json!({"url": self.config.claude_url}),
            )
            .await?;
        tokio::time::sleep(self.config.identity_refresh_seconds.duration()).await;
        chrome.finish().await?;
        let after = self.login_state(account)?;
        if !after.signed_in {
            self.record(Event::IdentityStale {
                account: account.clone(),
                expires_before: before,
                expires: after.expires,
            });
            let error = format!("the identity of {account} is signed out");
            return Err(Problem::new(Code::NeedsPerson, error, sign_in));
        }
        self.record(Event::IdentityRefresh {
            account: account.clone(),
            expires_before: before,
            expires: after.expires,
        });
        Ok(())
    }

    /// The accounts whose identity was last refreshed at least `age` ago, longest first. Blocks.
    pub fn unrefreshed(&self, age: Duration) -> Result<Vec<Name>> {
        let mut due = Vec::new();
        for name in self.accounts()?.into_keys() {
            let Some(identity) = self.identity(&name) else {
                continue;
            };
            let last = identity.refreshed.unwrap_or(identity.seeded);
            if last + age <= Timestamp::now() {
                due.push((last, name));
            }
        }
        due.sort();
        Ok(due.into_iter().map(|(_, name)| name).collect())
    }

    /// The one identity that a gc should refresh. Blocks.
    pub fn due(&self) -> Result<Option<Name>> {
        let age = self.config.identity_refresh_hours.duration();
        if age.is_zero() {
            return Ok(None);
        }
        let due = self.unrefreshed(age)?;
        Ok(due
            .into_iter()
            .find(|name| self.claim_identity(name).is_ok()))
    }
}

/// A cookie that lasts for one browser session has no expiry.
fn expiry(session: Sealed) -> Option<Timestamp> {
    if session.cookie.expires > 0.0 {
        Timestamp::from_second(session.cookie.expires as i64).ok()
    } else {
        None
    }
}
