//! Choosing the browser for a request, and how its Chrome is started.
//!
//! A plan is binding only while that Chrome runs. A lease from `tabmux run` may wait hours for its first client, and
//! by then the config may have changed, or another lease may have brought a display.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tabmux_accounts::templates::Templates;
use tabmux_api::types::{BrowserKind, LaunchRequest, LeaseKind, LeaseRequest};
use tabmux_base::{
    chrome_choice::{Chooser, Purpose, SEARCH_VARIABLES},
    config::Config,
    home::Home,
    name::{DEFAULT_BROWSER, Name},
    problem::{Code, Problem, Result},
    units::Seconds,
};
use tabmux_chrome::{Env, Launch, flags};
use tabmux_os::Os;

use super::{
    Daemon,
    browser::{Browser, BrowserRecord},
    launches,
};

pub fn default_browser() -> Name {
    DEFAULT_BROWSER.parse().expect("a valid name")
}

/// What a browser's leases have asked of it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Wishes {
    keep: bool,
    /// Whether it was dialled by name, and whether a caller with no token made it.
    pub named: bool,
    pub open: bool,
    headless: Option<bool>,
    pub config_file: Option<PathBuf>,
    pub account: Option<Name>,
    desktop: Env,
    chrome_env: Env,
    launch: Option<LaunchRequest>,
}

impl Wishes {
    /// An agent host may strip the display from an MCP server's environment, so the daemon's own is the fallback.
    pub fn desktop_or_own(&self) -> Env {
        tabmux_chrome::own_env()
            .into_iter()
            .chain(self.desktop.clone())
            .collect()
    }

    /// These, with a later request's on top.
    fn and(mut self, request: &LeaseRequest) -> Self {
        self.desktop.extend(request.env.clone());
        Self {
            keep: self.keep || request.keep,
            named: self.named || request.kind == LeaseKind::Named,
            open: self.open || request.is_open,
            headless: self.headless.or(request.headless),
            config_file: request.config_file.clone().or(self.config_file),
            account: self.account.or(request.account.clone()),
            desktop: self.desktop,
            chrome_env: request.chrome_env.clone(),
            launch: self.launch.or(request.launch.clone()),
        }
    }
}

impl Daemon {
    pub fn load_config(&self, named: Option<&PathBuf>) -> Result<Config> {
        let home = named.map(|file| Home {
            config_file: file.clone(),
            config_named: true,
            ..self.home.clone()
        });
        Ok(self
            .flags
            .applied_to(Config::load(home.as_ref().unwrap_or(&self.home))?.0))
    }

    /// The browser that the request names, made if need be. The caller adds a lease before it next awaits.
    pub(super) async fn browser_for(
        &self,
        request: &LeaseRequest,
        config: &Config,
    ) -> Result<Arc<Browser>> {
        let mut name = request.browser.clone().unwrap_or_else(default_browser);
        let plan = |name: &Name| self.plan(name.clone(), Wishes::default().and(request), config);
        if request.launch.is_some() {
            name = launches::browser_name(&plan(&name)?.launch);
        }
        loop {
            let unused = {
                let mut tables = self.tables();
                if tables.stopping {
                    return Err(Problem::new(
                        Code::Stopping,
                        "the daemon is stopping",
                        "Try again.",
                    ));
                }
                let existing = tables.browsers.get(&name).cloned();
                if let Some(browser) = existing
                    .as_ref()
                    .filter(|browser| tables.leases_in(browser).next().is_some())
                {
                    // Its profile would be among those that need no token.
                    if request.keep
                        && browser.record().wishes.open
                        && browser.record().kind != BrowserKind::Kept
                    {
                        return Err(Problem::conflict(
                            format!("browser {name} is a throwaway of a caller with no token"),
                            "Choose another name.",
                        ));
                    }
                    self.replan(browser, Some(request))?;
                    return check_fit(&browser.record(), request).map(|()| browser.clone());
                }
                let wanted = plan(&name)?;
                match existing {
                    Some(warm)
                        if warm.record().may_linger()
                            && warm.record().kind == wanted.kind
                            && warm.record().launch == wanted.launch =>
                    {
                        return Ok(warm);
                    }
                    Some(unused) => unused,
                    None => {
                        return self
                            .store
                            .save_browser(&wanted)
                            .map(|()| tables.add_browser(wanted));
                    }
                }
            };
            self.retire_if_unused(&unused, "replaced").await;
        }
    }

    /// Plans a browser afresh, unless its Chrome is running or starting.
    pub(super) fn replan(&self, browser: &Browser, request: Option<&LeaseRequest>) -> Result<()> {
        if !browser.is_at_rest() || browser.record().kind == BrowserKind::Mine {
            return Ok(());
        }
        let old = browser.record();
        let wishes = request.into_iter().fold(old.wishes.clone(), Wishes::and);
        let config = self.load_config(wishes.config_file.as_ref())?;
        let record = {
            let planned = self.plan(old.name.clone(), wishes, &config)?;
            BrowserRecord {
                created: old.created,
                profile: old.profile.clone().or(planned.profile.clone()),
                ..planned
            }
        };
        self.store.save_browser(&record)?;
        browser.set_record(record);
        Ok(())
    }

    /// How the request's browser would be started if it were not running.
    pub(super) fn plan_afresh(&self, name: &Name, request: &LeaseRequest) -> Result<BrowserRecord> {
        let config = self.load_config(request.config_file.as_ref())?;
        self.plan(name.clone(), Wishes::default().and(request), &config)
    }

    fn plan(&self, name: Name, wishes: Wishes, config: &Config) -> Result<BrowserRecord> {
        if name.profile_of_mine().is_some() {
            return Ok(BrowserRecord {
                name,
                kind: BrowserKind::Mine,
                headless: false,
                launch: Launch::default(),
                fallbacks: Vec::new(),
                linger_seconds: config.linger_seconds,
                downloads_dir: None,
                created: Timestamp::now(),
                instance: None,
                wishes,
                device_id: None,
                has_logins: false,
                profile: None,
                door: None,
            });
        }
        let templates = Templates {
            home: self.home.clone(),
            config: config.clone(),
        };
        let device_id = wishes
            .account
            .as_ref()
            .map(|account| templates.require_ready(account))
            .transpose()?;
        let env = wishes.desktop_or_own();
        let has_display = tabmux_chrome::has_display(Os::CURRENT, &env);
        let by_flag = config
            .chrome_args
            .iter()
            .any(|flag| flags::name(flag) == "--headless")
            .then_some(true);
        let headless = wishes
            .headless
            .or(config.headless)
            .or(by_flag)
            .unwrap_or(!has_display);
        if !headless && !has_display && Os::CURRENT == Os::Linux {
            let next = "Set DISPLAY or WAYLAND_DISPLAY, or use --headless.";
            return Err(Problem::invalid(
                "a headed browser needs a display, and there is none",
                next,
            ));
        }
        let launch = wishes.launch.as_ref();
        let found = self.home.kept_profile(&name);
        let kept =
            launch.is_none() && device_id.is_none() && (wishes.keep || self.home.is_kept(&name));
        let profile = if found.is_dir() || !(wishes.named || wishes.open) {
            found
        } else {
            self.home.data_root.join(name.folded())
        };
        let purpose = if kept {
            Purpose::Kept(&profile)
        } else if headless && device_id.is_none() {
            Purpose::HeadlessThrowaway
        } else {
            Purpose::FullBrowser
        };
        let config_file = wishes
            .config_file
            .as_ref()
            .unwrap_or(&self.home.config_file);
        let mut fallbacks = Chooser {
            config,
            config_file,
            env: &env,
        }
        .candidates(purpose)?;
        let executable = fallbacks.remove(0);
        let mut chosen = if launch.is_some() {
            Vec::new()
        } else {
            flags::defaults(headless, !kept && device_id.is_none())
        };
        if !kept {
            chosen.extend(flags::against_downloads(device_id.is_some()));
        }
        chosen.extend((!config.allow_unproxied_udp).then(|| flags::NO_UNPROXIED_UDP.to_owned()));
        chosen.extend(
            config
                .chrome_args
                .iter()
                .filter(|flag| headless || flags::name(flag) != "--headless")
                .cloned(),
        );
        chosen.extend(launch.iter().flat_map(|launch| launch.flags.clone()));
        let display = wishes
            .desktop
            .iter()
            .filter(|(name, _)| !headless && !SEARCH_VARIABLES.contains(&name.as_str()));
        Ok(BrowserRecord {
            name,
            kind: if kept {
                BrowserKind::Kept
            } else {
                BrowserKind::Throwaway
            },
            headless,
            launch: Launch {
                executable,
                flags: chosen,
                env: display
                    .chain(&wishes.chrome_env)
                    .map(|(name, value)| (name.clone(), value.clone()))
                    .collect(),
                profile_files: launch
                    .map_or_else(BTreeMap::new, |launch| launch.profile_files.clone()),
            },
            fallbacks,
            profile: kept.then_some(profile),
            linger_seconds: if wishes.named {
                Seconds::new(0)
            } else {
                config.linger_seconds
            },
            downloads_dir: launch
                .and_then(launches::downloads_dir)
                .or(config.downloads_dir.clone()),
            created: Timestamp::now(),
            instance: None,
            has_logins: device_id.is_some(),
            device_id,
            wishes,
            door: None,
        })
    }
}

/// Whether a browser that is in use is what the request asks for.
fn check_fit(browser: &BrowserRecord, request: &LeaseRequest) -> Result<()> {
    let state = if request
        .headless
        .is_some_and(|headless| headless != browser.headless)
    {
        if browser.headless {
            "headless"
        } else {
            "headed"
        }
    } else if request.keep && browser.kind != BrowserKind::Kept {
        "as a throwaway"
    } else {
        return Ok(());
    };
    Err(Problem::conflict(
        format!(
            "browser {} is already in use {state}, for all of its leases whatever their --label",
            browser.name
        ),
        format!(
            "Use another one with --browser NAME, or end all its leases with `tabmux down {}`.",
            browser.name
        ),
    ))
}
