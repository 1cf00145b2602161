//! Reading logins from whatever is on disk.

mod cache;

use std::{path::Path, sync::Arc};

use tabmux_base::{
    config::Config,
    home::Home,
    problem::Result,
    sync::{block_on, in_background},
};
use tabmux_chrome::Env;

use self::cache::StorageCache;
use crate::{
    keyring::Keyring,
    login_data::{CopiedCookies, LoginData, Wanted},
    saved,
    sources::{
        Source,
        chrome::{self, indexed_db, local_storage},
        files, firefox,
    },
};

#[derive(Clone)]
pub struct Reader {
    home: Home,
    keyring: Arc<Keyring>,
    cache: Arc<StorageCache>,
}

impl Reader {
    pub fn new(home: Home, keyring: Arc<Keyring>) -> Self {
        Self {
            home,
            keyring,
            cache: Arc::default(),
        }
    }

    /// `env` leads to the caller's desktop and browsers. Blocks.
    pub fn read(
        &self,
        source: &Source,
        wanted: &Wanted,
        config: &Config,
        env: &Env,
    ) -> Result<LoginData> {
        let data = match source {
            Source::Profile(_) | Source::Browser(_) => {
                self.read_profile(&source.profile(&self.home), wanted, config, env)?
            }
            Source::Firefox(profile) => firefox::read(profile, wanted)?,
            Source::File(file) => files::read(file)?,
            Source::Saved(name) => saved::load(&self.home, name, &self.keyring, env)?,
        };
        Ok(data.narrowed_to(wanted))
    }

    fn read_profile(
        &self,
        profile: &Path,
        wanted: &Wanted,
        config: &Config,
        env: &Env,
    ) -> Result<LoginData> {
        let reading_storage = {
            let reader = self.clone();
            let profile = profile.to_owned();
            let wanted = wanted.clone();
            let config = config.clone();
            let env = env.clone();
            in_background(move || reader.read_storage(&profile, &wanted, &config, &env))
        };
        let own_wanted = wanted.clone();
        let is_wanted = move |domain: &str| own_wanted.has_cookie_domain(domain);
        let cookies = block_on(CopiedCookies::read(profile, is_wanted, &self.keyring, env));
        let storage = block_on(reading_storage);
        Ok(LoginData {
            cookies: cookies?,
            may_be_stale: chrome::is_running(profile),
            device_bound: chrome::device_bound_sites(profile),
            ..storage
        })
    }

    /// Many sites need only their cookies, so storage that cannot be read is reported and is no error.
    fn read_storage(
        &self,
        profile: &Path,
        wanted: &Wanted,
        config: &Config,
        env: &Env,
    ) -> LoginData {
        let mut data = LoginData::default();
        let files = local_storage::files_of(profile);
        match self
            .cache
            .get_or_read(&files, wanted, || local_storage::read(profile, wanted))
        {
            Ok(storage) => data.storage.extend(storage),
            Err(why) => data
                .left_out
                .push(format!("localStorage could not be read ({why})")),
        }
        let folders = indexed_db::folders_of(profile, wanted);
        if folders.is_empty() {
            return data;
        }
        let files: Vec<_> = folders.values().flatten().cloned().collect();
        let read = || indexed_db::read(&folders, wanted, &self.home, config, env);
        match self.cache.get_or_read(&files, wanted, read) {
            Ok(storage) => data.storage.extend(storage),
            Err(problem) => {
                let why = problem.error.lines().next().unwrap_or_default();
                data.left_out
                    .push(format!("IndexedDB could not be read ({why})"));
            }
        }
        data
    }

    /// The wanted origins that have any storage in a profile of Chrome's, as far as that is on disk. Blocks.
    pub fn origins_in(&self, source: &Source, wanted: &Wanted) -> Vec<String> {
        let profile = source.profile(&self.home);
        let mut origins: Vec<_> = indexed_db::folders_of(&profile, wanted)
            .into_keys()
            .collect();
        // The caller knows the origins of the running browser's pages too.
        for storage in local_storage::read(&profile, wanted).unwrap_or_default() {
            origins.push(storage.origin);
        }
        origins
    }

    /// Call regularly, so that no login stays in memory for long.
    pub fn forget_unused(&self) {
        self.cache.forget_unused();
    }
}
