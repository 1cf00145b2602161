//! Reading the config again, as each new lease and each new Chrome does.

use std::path::PathBuf;

use tabmux_base::{
    blocking,
    config::{Config, Overrides},
    home::Home,
    problem::Result,
};

#[derive(Clone)]
pub struct ConfigSource {
    home: Home,
    flags: Overrides,
}

impl ConfigSource {
    pub fn new(home: Home, flags: Overrides) -> Self {
        Self { home, flags }
    }

    /// Reads the file that a caller has `named`, or else the daemon's own. The flags of `serve` go over either.
    pub async fn load(&self, named: Option<PathBuf>) -> Result<Config> {
        let mut home = self.home.clone();
        if let Some(file) = named {
            home.config_file = file;
            home.config_named = true;
        }
        // The command that made the request has shown the warnings.
        let (config, _warnings) = blocking!(Config::load(&home)).await?;
        Ok(self.flags.applied_to(config))
    }
}
