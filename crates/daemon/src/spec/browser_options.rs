//! What a browser's leases have asked of it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tabmux_api::types::LaunchRequest;
use tabmux_base::{name::Name, proxy::Upstream};
use tabmux_chrome::Env;
use tabmux_logins::Endpoint;

/// This starts the name of each browser that is made for launches through the stand-in.
pub const LAUNCH_PREFIX: &str = "launch-";

/// Stored as JSON, with the browser.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct BrowserOptions {
    pub keep: bool,
    /// Whether it was dialled by name, through `/cdp?session=`.
    pub named: bool,
    /// Whether a caller with no token made it.
    pub open: bool,
    pub headless: Option<bool>,
    pub config_file: Option<PathBuf>,
    pub account: Option<Name>,
    /// The variables that lead to the caller's display and programs.
    pub desktop: Env,
    pub chrome_env: Env,
    pub launch: Option<LaunchRequest>,
    /// Launches share a Chrome only if their `tabmux run`s have named the same browser, or none.
    pub launch_group: Option<Name>,
    /// Whether its launches go through a fence's proxy.
    pub is_proxied: bool,
    /// Set if the browser is for one lease.
    pub own: Option<OwnBrowser>,
}

/// What a Chrome that one lease has to itself must know of that lease.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnBrowser {
    pub is_local: bool,
    /// The sites that a fence lets Chrome reach without its proxy, where Chrome has no other proxy.
    pub direct_sites: Vec<Endpoint>,
    pub upstream: Option<Upstream>,
    pub working_dir: Option<PathBuf>,
}

/// The daemon's own variables fill the gaps in a caller's.
pub fn with_own_env(desktop: &Env) -> Env {
    let mut env = tabmux_chrome::own_env();
    env.extend(desktop.clone());
    env
}

impl BrowserOptions {
    /// Whether the Chrome is started for one launcher, just as that would have started it.
    pub fn is_launchers_own(&self) -> bool {
        self.own.is_some() && self.launch.is_some()
    }

    /// An agent host may strip the display from an MCP server's environment, so the daemon's own fills the gaps.
    pub fn desktop_or_own(&self) -> Env {
        with_own_env(&self.desktop)
    }

    /// These options, with those of a later request.
    pub fn merged_with(mut self, later: Self) -> Self {
        let Self {
            keep,
            named,
            open,
            headless,
            config_file,
            account,
            desktop,
            chrome_env,
            launch,
            // These decided which browser it is.
            launch_group: _,
            is_proxied: _,
            own: _,
        } = later;
        self.keep |= keep;
        self.named |= named;
        self.open |= open;
        // Earlier leases rely on these.
        self.headless = self.headless.or(headless);
        self.account = self.account.or(account);
        self.launch = self.launch.or(launch);
        // The later caller's surroundings are more likely to exist still.
        self.config_file = config_file.or(self.config_file);
        self.desktop.extend(desktop);
        self.chrome_env = chrome_env;
        self
    }
}
