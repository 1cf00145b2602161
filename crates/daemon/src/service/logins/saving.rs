//! Keeping a lease's login under a name.

use std::sync::Arc;

use tabmux_accounts::{
    login_data::{LoginData, Wanted},
    reports, saved,
    sources::Source,
    storage::origin_of,
};
use tabmux_api::{
    events::Event,
    types::{BrowserKind, KeyPlace, LoginReport, LoginSaved, SaveLoginRequest},
};
use tabmux_base::{
    blocking,
    name::Name,
    picking::the_lease,
    problem::{Code, Problem, Result},
};
use tabmux_chrome::Env;
use tabmux_logins::{Endpoint, Rules};
use tabmux_mux::{Place, Visit};

use super::{Service, is_agents_own, require_allowed};
use crate::{driver::MuxDriver, jars, leases::Lease, principal::Principal, spec};

/// What a lease has of some sites, ready to be saved.
struct Captured {
    data: LoginData,
    reports: Vec<LoginReport>,
}

impl Service {
    /// `tabmux logins save`
    pub async fn save_login(
        self: &Arc<Self>,
        principal: &Principal,
        mut request: SaveLoginRequest,
    ) -> Result<LoginSaved> {
        self.rights_of(principal)?.require_saved(&request.name)?;
        spec::require_few(request.sites.len())?;
        if *principal != Principal::Local {
            request.env.clear();
        }
        let _counted = self.admission.open_request(principal)?;
        self.sweep_leases().await;
        let candidates = self.leases_of(
            principal,
            &request.session,
            request.label.as_ref(),
            request.browser.as_ref(),
        );
        // The pages of a `run` are mostly in the leases of its launches.
        let has_tabs = |lease: &Arc<Lease>| self.tab_count(lease) > 0;
        let lease = the_lease(&request.session, candidates, &[&has_tabs, &is_agents_own])?;
        self.run_to_end(|service| async move {
            let mut sites = request.sites.clone();
            if sites.is_empty() {
                let logins = &lease.record().logins;
                sites.extend(logins.iter().map(|login| login.report.endpoint()));
            }
            let captured = service
                .capture(&lease, sites, request.sites.is_empty(), &request.name)
                .await?;
            service
                .require_renewal(&lease, &request.name, &captured)
                .await?;
            service
                .store_login(&lease, request.name, captured, &request.env)
                .await
        })
        .await
    }

    /// Saves the login of the lease's open tabs, as the person has chosen with their answer to an ask. Gives
    /// notices.
    pub(in crate::service) async fn keep_login(
        &self,
        principal: &Principal,
        lease: &Lease,
        name: Name,
    ) -> Result<Vec<String>> {
        // The one who asked has the ask's link too, so the link can do no more than they can.
        if !principal.is_person() {
            let rights = self.rights_of(&lease.record().spec.principal)?;
            rights.require_saved(&name).map_err(|problem| Problem {
                next: "To keep the login, answer in `tabmux dashboard`.".to_owned(),
                ..problem
            })?;
        }
        let captured = self.capture(lease, Vec::new(), true, &name).await?;
        let is_captured = |site: &Endpoint| {
            let mut reports = captured.reports.iter();
            reports.any(|report| report.endpoint().includes(site))
        };
        if let Some(older) = self.saved_sites(&name).await
            && !older.iter().all(is_captured)
        {
            return Err(Problem::conflict(
                format!("there is a saved login {name} already, for other sites"),
                "Choose another name.",
            ));
        }
        if !principal.is_person() {
            self.require_renewal(lease, &name, &captured).await?;
        }
        let desktop = self.browser_of(lease)?.record().options.desktop.clone();
        let saved = self.store_login(lease, name, captured, &desktop).await?;
        let mut notices = saved.notices;
        for what in saved.logins.into_iter().flat_map(|login| login.left_out) {
            notices.push(format!("left out: {what}"));
        }
        Ok(notices)
    }

    async fn saved_sites(&self, name: &Name) -> Option<Vec<Endpoint>> {
        let home = self.home.clone();
        let name = name.clone();
        let header = blocking!(saved::header_of(&home, &name)).await.ok()?;
        Some(header.sites)
    }

    /// Others may have a grant for the same name. So a caller from another machine cannot put more sites under it, nor
    /// the person's own session.
    async fn require_renewal(&self, lease: &Lease, name: &Name, captured: &Captured) -> Result<()> {
        let record = lease.record();
        if record.spec.principal.is_person() {
            return Ok(());
        }
        let older = self.saved_sites(name).await;
        for site in captured.reports.iter().map(LoginReport::endpoint) {
            let is_new = older
                .as_ref()
                .is_some_and(|older| !older.iter().any(|own| own.includes(&site)));
            let is_borrowed = record.logins.iter().any(|login| {
                let is_related = login.report.site.covers(site.site.as_str())
                    || site.site.covers(login.report.site.as_str());
                is_related && login.source != Source::Saved(name.clone())
            });
            if is_new || is_borrowed {
                return Err(Problem::forbidden(
                    format!(
                        "{} may save under {name} only that login's sites, and none that was copied from elsewhere, such as {site}",
                        record.spec.principal
                    ),
                    "Name its sites with --sites, or have the person save it in `tabmux dashboard`.",
                ));
            }
        }
        Ok(())
    }

    /// If the sites `are_guessed`, those of the open tabs join them, and one that has nothing is passed over.
    async fn capture(
        &self,
        lease: &Lease,
        mut sites: Vec<Endpoint>,
        are_guessed: bool,
        name: &Name,
    ) -> Result<Captured> {
        saved::require_valid(name)?;
        let driver = self.driver_to_save_from(lease).await?;
        let config = self
            .config_source
            .load(lease.record().spec.config_file.clone())
            .await?;
        let visits = driver
            .with(|mux| mux.visits(Some(lease.id)))
            .unwrap_or_default();
        if are_guessed {
            add_open_sites(&mut sites, &visits);
        } else {
            require_allowed(&sites, &config)?;
        }
        let data = read_lease(lease, &driver, &sites, config.rules()?, visits).await?;
        let source = Source::Saved(name.clone()).name();
        let mut all: Vec<_> = sites
            .iter()
            .map(|site| reports::report(&data, site, &source))
            .collect();
        let mut lacking = Vec::new();
        for report in all.extract_if(.., |report| report.is_empty()) {
            lacking.push(report.endpoint());
        }
        if all.is_empty() || (!are_guessed && !lacking.is_empty()) {
            return Err(nothing_to_save(&lacking));
        }
        Ok(Captured { data, reports: all })
    }

    async fn driver_to_save_from(&self, lease: &Lease) -> Result<Arc<MuxDriver>> {
        let browser = self.browser_of(lease)?;
        if browser.record().kind == BrowserKind::Mine {
            return Err(Problem::invalid(
                "no login is saved from `mine`, where it is your own session",
                "Take a lease with `tabmux up --private`, sign in there, and save that.",
            ));
        }
        let Some(driver) = browser.driver() else {
            return Err(Problem::conflict(
                "the lease's browser is not running, so it has no login to save",
                "Sign in within the lease, and save while that page is open. A script's login is gone once it closes its browser.",
            ));
        };
        self.introduce(lease, &browser, &driver)?;
        self.restore_logins(lease, &driver).await?;
        Ok(driver)
    }

    async fn store_login(
        &self,
        lease: &Lease,
        name: Name,
        captured: Captured,
        desktop: &Env,
    ) -> Result<LoginSaved> {
        let Captured { data, reports } = captured;
        let sites: Vec<_> = reports.iter().map(LoginReport::endpoint).collect();
        let home = self.home.clone();
        let keyring = self.keyring.clone();
        let env = spec::with_own_env(desktop);
        let own_name = name.clone();
        let own_sites = sites.clone();
        let _turn = self.login_readers.acquire().await;
        let (replaced, key) = blocking!({
            let replaced = Source::Saved(own_name.clone()).profile(&home).exists();
            (
                replaced,
                saved::save(&home, &own_name, &own_sites, data, &keyring, &env),
            )
        })
        .await;
        let key = key?;

        let mut notices = Vec::new();
        if key == KeyPlace::File {
            notices.push(
                "there is no keyring here, so the login's key is in a file beside it, which only you can read.".to_owned(),
            );
        }
        for login in &lease.record().logins {
            if login.source.is_persons_own()
                && sites.iter().any(|named| named.site == login.report.site)
            {
                notices.push(format!(
                    "{} was copied from {}. Unless it has been signed in to anew, this is still your own session.",
                    login.report.site, login.report.source
                ));
            }
        }
        lease.touch();
        lease.record_event(Event::LoginSave {
            name: name.clone(),
            sites,
        });
        Ok(LoginSaved {
            name,
            replaced,
            key,
            logins: reports,
            notices,
        })
    }
}

/// The sites that a sign-in has only passed through, such as a provider of identities, are not among them.
fn add_open_sites(sites: &mut Vec<Endpoint>, visits: &[Visit]) {
    for visit in visits {
        if visit.is_open
            && let Ok(site) = visit.origin.parse::<Endpoint>()
            && !sites.iter().any(|known| known.includes(&site))
        {
            sites.push(site);
        }
    }
}

/// A client may have made contexts beside the jar. The one that was last at one of the sites is read.
async fn read_lease(
    lease: &Lease,
    driver: &MuxDriver,
    sites: &[Endpoint],
    rules: Rules,
    mut visits: Vec<Visit>,
) -> Result<LoginData> {
    let wanted = Wanted::new(sites, rules);
    visits.retain(|visit| wanted.has_origin(&visit.origin));
    let place = match visits.first() {
        Some(latest) => latest.place.clone(),
        None => Place::JarOf(lease.id),
    };
    visits.retain(|visit| visit.place == place);
    let mut origins: Vec<_> = visits.into_iter().map(|visit| visit.origin).collect();
    for login in &lease.record().logins {
        origins.extend(login.origins.clone());
    }
    // Visits are not known from before a restart of the daemon, or of a kept browser.
    for site in sites {
        let is_at_site = |origin: &String| origin.parse().is_ok_and(|it| site.includes(&it));
        if !origins.iter().any(is_at_site) {
            origins.extend(origin_of(&format!("https://{site}")));
            origins.extend(origin_of(&format!("http://{site}")));
        }
    }
    let (origins, beyond) = wanted.choose_origins(origins);
    let mut storage = jars::read_storage(driver, &place, &origins).await?;
    // Half a login must not take the place of a whole one.
    if let Some(unread) = storage.iter().find(|storage| storage.is_unread()) {
        return Err(Problem::new(
            Code::ChromeFailed,
            format!(
                "the storage of {} could not be read, so nothing was saved",
                unread.origin
            ),
            "Close any dialog in the lease's tabs, and try again.",
        ));
    }
    storage.extend(beyond);
    let cookies = jars::cookies_in(driver, &place).await?;
    Ok(LoginData::new(cookies, storage).narrowed_to(&wanted))
}

fn nothing_to_save(lacking: &[Endpoint]) -> Problem {
    if lacking.is_empty() {
        return Problem::invalid(
            "the lease has no copied login and no tab at a site, so nothing was saved",
            "Name the sites with --sites H,H.",
        );
    }
    Problem::new(
        Code::NeedsPerson,
        format!(
            "the lease has no cookie and no storage for {}, so nothing was saved",
            Endpoint::join(lacking, ",")
        ),
        "Sign in within the lease first; `tabmux ask` has the person do that. A script must save before it closes its browser.",
    )
}
