//! The browsers that have leases or are lingering. This is the only writer of their rows, and knows leases only by
//! their ids and terms.

mod browser;
mod card;
mod instances;
mod launcher;
mod plan;
mod starts;
mod task;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use tabmux_accounts::keyring::Keyring;
use tabmux_api::{events::StopReason, types::BrowserKind};
use tabmux_base::{
    blocking,
    home::Home,
    name::Name,
    problem::{Problem, Result},
    sync::lock,
};
use tabmux_mux::Holding;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::{
    browser::{Browser, BrowserRecord, Reservation, State},
    card::CardEntry,
    starts::Started,
};
use self::{instances::Instances, launcher::Launcher, task::BrowserTask};
use crate::{
    config_source::ConfigSource, driver::DriverContext, events::EventLog, spec::BrowserOptions,
};

pub struct Browsers {
    table: Mutex<Table>,
    launcher: Arc<Launcher>,
}

#[derive(Default)]
struct Table {
    by_name: BTreeMap<Name, Arc<Browser>>,
    /// For each name, a token that is cancelled when the last one to have taken a [`Turn`] is done.
    turns: BTreeMap<Name, CancellationToken>,
}

/// A place in the line for one browser name, and so for its profile. A new Chrome must wait for a namesake that is
/// still closing, and for the deletion of that profile.
pub struct Turn {
    previous: Option<CancellationToken>,
    _done: DropGuard,
}

/// A browser that an earlier daemon stored, whose task has not begun.
pub struct Restored {
    pub browser: Arc<Browser>,
    task: Option<BrowserTask>,
}

impl Browsers {
    pub fn new(
        home: Home,
        config: ConfigSource,
        keyring: Arc<Keyring>,
        drivers: Arc<DriverContext>,
        events: EventLog,
    ) -> Self {
        let instances = Instances::new(home.running_dir(), drivers.writer.clone());
        let launcher = Launcher {
            home,
            config,
            keyring,
            drivers,
            events,
            instances,
        };
        Self {
            table: Mutex::default(),
            launcher: Arc::new(launcher),
        }
    }

    pub fn get(&self, name: &Name) -> Option<Arc<Browser>> {
        lock(&self.table).by_name.get(name).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Browser>> {
        lock(&self.table).by_name.values().cloned().collect()
    }

    /// The browser that a request with these options gets, made if need be. Nothing keeps a browser without a lease
    /// from being retired, so the caller must add its lease before it next awaits.
    pub async fn choose(&self, name: &Name, options: &BrowserOptions) -> Result<Arc<Browser>> {
        if options.own.is_some() {
            return self.add_own(options).await;
        }
        let mut name = name.clone();
        let mut planned = None;
        if options.launch.is_some() {
            let mut record = self.plan(name, options.clone()).await?;
            name = plan::name_for_launch(&record.launch, options.launch_group.as_ref());
            record.name = name.clone();
            planned = Some(record);
        }
        // Planning takes time, so after each plan the table is looked at again.
        loop {
            let existing = self.get(&name);
            if let Some(browser) = &existing {
                plan::require_shareable(&browser.record())?;
            }
            if let Some(browser) = &existing
                && browser.has_leases()
            {
                let outcome = self.refit(browser, options).await;
                if browser.is_retired() {
                    continue;
                }
                if let Some(twin) = self.twin_for(&browser.record(), options).await {
                    name = twin;
                    planned = None;
                    continue;
                }
                return outcome.map(|()| browser.clone());
            }
            let Some(wanted) = planned.take() else {
                planned = Some(self.plan(name.clone(), options.clone()).await?);
                continue;
            };
            if let Some(lingering) = existing {
                if plan::can_reuse(&lingering.record(), &wanted) {
                    return Ok(lingering);
                }
                self.retire_if_unused(&lingering, StopReason::Replaced);
            }
            return Ok(self.add(wanted));
        }
    }

    /// Gives a browser that is in use the options of one more request, and fails if it cannot have them.
    pub async fn refit(&self, browser: &Browser, options: &BrowserOptions) -> Result<()> {
        plan::require_keepable(&browser.record(), options)?;
        self.replan(browser, Some(options)).await?;
        plan::require_fit(&browser.record(), options)
    }

    /// The browser that stands in for `default` while that is in use with a window and one without is wanted, or the
    /// other way round.
    async fn twin_for(&self, browser: &BrowserRecord, options: &BrowserOptions) -> Option<Name> {
        let twin = plan::name_of_twin(browser, options)?;
        // The person may have given that name to a kept browser.
        let home = self.launcher.home.clone();
        let name = twin.clone();
        let has_profile = blocking!(home.is_kept(&name)).await;
        let is_taken = self.get(&twin).is_some_and(|other| {
            let other = other.record();
            other.kind != BrowserKind::Throwaway || other.options.open
        });
        (!has_profile && !is_taken).then_some(twin)
    }

    async fn add_own(&self, options: &BrowserOptions) -> Result<Arc<Browser>> {
        let name = plan::name_for_own(options);
        let record = self.plan(name.clone(), options.clone()).await?;
        if let Some(namesake) = self.get(&name) {
            self.retire_if_unused(&namesake, StopReason::Replaced);
        }
        if self.get(&name).is_some() {
            return Err(Problem::conflict(
                format!("that profile folder is in use by browser {name}"),
                format!(
                    "Close that browser first, or launch with another folder than {}.",
                    record.profile.unwrap_or_default().display()
                ),
            ));
        }
        Ok(self.add(record))
    }

    /// How a browser with these options would be started now.
    pub async fn plan(&self, name: Name, options: BrowserOptions) -> Result<BrowserRecord> {
        let config = self
            .launcher
            .config
            .load(options.config_file.clone())
            .await?;
        let home = self.launcher.home.clone();
        blocking!(plan::make(name, options, &config, &home)).await
    }

    /// Plans a browser afresh, with a `later` request's options, unless its Chrome is running or on its way.
    ///
    /// A plan binds only while that Chrome runs. A lease from `tabmux run` may wait hours for its first client, and by
    /// then the config may have changed, or another lease may have brought a display.
    pub async fn replan(&self, browser: &Browser, later: Option<&BrowserOptions>) -> Result<()> {
        while browser.can_be_replanned() {
            let old = browser.record();
            let mut options = old.options.clone();
            if let Some(later) = later {
                options = options.merged_with(later.clone());
            }
            let mut planned = self.plan(old.name.clone(), options).await?;
            // If another request has changed the browser meanwhile, its options must not be lost.
            if browser.can_be_replanned() && Arc::ptr_eq(&old, &browser.record()) {
                planned.created = old.created;
                planned.profile = old.profile.clone().or(planned.profile);
                return browser.update(|record| *record = planned).stored().await;
            }
        }
        Ok(())
    }

    fn add(&self, record: BrowserRecord) -> Arc<Browser> {
        let Restored { browser, task } = self.restore(record);
        // If this cannot be stored, neither can the lease that follows it, and that fails the request.
        browser.update(|_| {}).in_background();
        if let Some(task) = task {
            task.spawn(None);
        }
        browser
    }

    /// Enters a browser in the table. Call [`Restored::adopt`] once its leases have been added.
    pub fn restore(&self, record: BrowserRecord) -> Restored {
        let name = record.name.clone();
        let (browser, start_requests) = Browser::new(record, self.launcher.drivers.writer.clone());
        let mut table = lock(&self.table);
        table.by_name.insert(name.clone(), browser.clone());
        let mut task = None;
        if let Some(requests) = start_requests {
            let turn = table.take_turn(name);
            task = Some(BrowserTask::new(
                browser.clone(),
                self.launcher.clone(),
                requests,
                turn,
            ));
        }
        Restored { browser, task }
    }

    /// Takes the browser out of the table and has its Chrome stopped, unless it has a lease. Gives whether it did.
    pub fn retire_if_unused(&self, browser: &Browser, reason: StopReason) -> bool {
        if browser.has_leases() || browser.is_retired() {
            return false;
        }
        lock(&self.table).by_name.remove(&browser.record().name);
        browser.retire(reason);
        true
    }

    /// Waits until no Chrome has this name's profile open, and keeps new ones off it while the turn is held.
    pub async fn reserve_name(&self, name: &Name) -> Result<Turn> {
        if self.get(name).is_some() {
            let error = format!("browser {name} is in use by a new connection");
            return Err(Problem::conflict(error, "Try again when that has ended."));
        }
        let turn = lock(&self.table).take_turn(name.clone());
        turn.wait().await;
        Ok(turn)
    }

    /// Returns when every retired browser's Chrome and folder are gone.
    pub async fn until_retired_are_gone(&self) {
        let mut closing = Vec::new();
        {
            let table = lock(&self.table);
            for (name, done) in &table.turns {
                if !table.by_name.contains_key(name) {
                    closing.push(done.clone());
                }
            }
        }
        for done in closing {
            done.cancelled().await;
        }
    }

    /// Whether there is no browser, and nothing is left to remove of any.
    pub fn is_empty(&self) -> bool {
        lock(&self.table).by_name.is_empty() && self.launcher.instances.is_empty()
    }

    /// Removes the folders in `running` that nobody is responsible for, with their Chromes. Gives their number.
    pub async fn remove_leftovers(&self) -> usize {
        self.launcher.instances.remove_leftovers().await
    }

    /// The profile folder of a kept browser.
    pub async fn kept_profile(&self, record: &BrowserRecord) -> Option<PathBuf> {
        self.launcher.kept_profile(record).await
    }

    /// The browsers that stand for this profile of the everyday Chrome.
    pub fn behind_profile(&self, profile_id: &str) -> Vec<Arc<Browser>> {
        let mut browsers = self.all();
        browsers.retain(|browser| {
            let record = browser.record();
            record.kind == BrowserKind::Mine && record.mine_profile.as_deref() == Some(profile_id)
        });
        browsers
    }
}

impl Table {
    fn take_turn(&mut self, name: Name) -> Turn {
        self.turns.retain(|_, done| !done.is_cancelled());
        let done = CancellationToken::new();
        let previous = self.turns.insert(name, done.clone());
        Turn {
            previous,
            _done: done.drop_guard(),
        }
    }
}

impl Turn {
    async fn wait(&self) {
        if let Some(previous) = &self.previous {
            previous.cancelled().await;
        }
    }
}

impl Restored {
    /// Takes over the Chrome that the earlier daemon left, or removes what is left of it, and begins the browser's task.
    pub async fn adopt(self, reservation: Reservation, holdings: Vec<Holding>) {
        if let Some(task) = self.task {
            task.adopt_and_spawn(reservation, holdings).await;
        }
    }
}
