//! What a browser's leases have asked of it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tabmux_api::types::LaunchRequest;
use tabmux_base::name::Name;
use tabmux_chrome::Env;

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
}

impl BrowserOptions {
    /// An agent host may strip the display from an MCP server's environment, so the daemon's own fills the gaps.
    pub fn desktop_or_own(&self) -> Env {
        let mut env = tabmux_chrome::own_env();
        env.extend(self.desktop.clone());
        env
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
