//! Deciding which logins a request adds to a lease, and from where.
//!
//! A lease stores which sites it has and from where, and never their data. So a Chrome that starts later, for a `run`
//! or after a crash, gets them afresh.

mod giving;
mod reading;
mod saving;

use std::sync::Arc;

use tabmux_accounts::{
    saved,
    sources::{Source, saved_login_named_by},
};
use tabmux_api::types::{BrowserKind, LeaseRequest, LoginsAdded, LoginsRequest};
use tabmux_base::{
    blocking,
    config::Config,
    picking::the_lease,
    problem::{Problem, Result},
};
use tabmux_logins::Endpoint;

pub(super) use self::reading::{LoginBatch, MOST_READERS};
use super::{Service, is_agents_own};
use crate::{
    leases::Lease,
    principal::Principal,
    spec::{
        self, AllowedRequest, Login,
        consent::{Question, question_for},
    },
};

/// Some sites, and where their logins are to come from.
pub(super) struct Order {
    source: Source,
    sites: Vec<Endpoint>,
}

/// The logins that a request for a lease adds to it.
pub(super) enum NewLogins {
    Read(Vec<LoginBatch>),
    /// These are not read until the person has agreed, and they can be asked only about a lease that exists.
    ToConfirm(Vec<Order>),
}

impl Service {
    /// `tabmux logins add`, and the MCP tool.
    pub async fn add_logins(
        self: &Arc<Self>,
        principal: &Principal,
        mut request: LoginsRequest,
    ) -> Result<LoginsAdded> {
        spec::require_few(request.sites.len())?;
        if *principal != Principal::Local {
            request.config_file = None;
            request.env.clear();
        }
        let _counted = self.admission.open_request(principal)?;
        self.sweep_leases().await;
        let lease = self.lease_for_logins(principal, &request);
        let held = match &lease {
            Ok(lease) => lease.record().logins.clone(),
            Err(_) => Vec::new(),
        };
        let from = request.from.as_deref();
        let sites = self.granted_sites(principal, &request.sites, from, &held)?;
        let lease = lease?;
        let config = self.config_source.load(request.config_file).await?;
        require_allowed(&sites, &config)?;
        let question = question_for(config.confirm_logins, request.consent, principal);
        if question == Question::InHost {
            return Ok(LoginsAdded {
                needs_consent: true,
                jar: lease.record().spec.settings.jar,
                logins: Vec::new(),
                notices: Vec::new(),
            });
        }
        let orders = self.order_logins(sites, from, &held, &config).await?;
        if question == Question::InDashboard {
            self.confirm_orders(&lease, &orders).await?;
            // The grant may have changed while the person was away.
            self.granted_sites(principal, &request.sites, from, &held)?;
        }
        let principal = principal.clone();
        self.run_to_end(|service| async move {
            let _counted = service.admission.open_request(&principal)?;
            let batches = service
                .read_orders(&principal, orders, &config, &request.env)
                .await?;
            let (logins, notices) = service.give_logins(&lease, batches, &config).await?;
            lease.touch();
            let record = lease.record();
            service.update_card(&record.browser);
            Ok(LoginsAdded {
                needs_consent: false,
                jar: record.spec.settings.jar,
                logins,
                notices,
            })
        })
        .await
    }

    /// The sites as far as the grant has them. That of a saved login also covers its renewal.
    fn granted_sites(
        &self,
        principal: &Principal,
        sites: &[Endpoint],
        from: Option<&str>,
        held: &[Login],
    ) -> Result<Vec<Endpoint>> {
        let rights = self.rights_of(principal)?;
        let is_from_saved = |site| matches!(source_for(site, held), Some(Source::Saved(name)) if rights.require_saved(name).is_ok());
        if from.is_none() && sites.iter().all(is_from_saved) {
            return Ok(sites.to_vec());
        }
        rights.granted_logins(sites, from)
    }

    fn lease_for_logins(
        &self,
        principal: &Principal,
        request: &LoginsRequest,
    ) -> Result<Arc<Lease>> {
        let mut candidates = self.leases_of_without_launches(
            principal,
            &request.session,
            request.label.as_ref(),
            request.browser.as_ref(),
        );
        candidates.retain(|lease| request.id.is_none_or(|id| id == lease.id.0));
        let lease = the_lease(&request.session, candidates, &[&is_agents_own])?;
        if self.browser_of(&lease)?.record().kind == BrowserKind::Mine {
            return Err(Problem::invalid(
                "nothing is copied into `mine`, which has your logins already",
                "Open the site in that lease.",
            ));
        }
        Ok(lease)
    }

    /// A request that names a saved login and no site means all of that login's sites.
    pub(super) async fn with_saved_sites(
        &self,
        principal: &Principal,
        request: &LeaseRequest,
    ) -> Result<LeaseRequest> {
        let mut request = request.clone();
        if request.sites.is_empty()
            && let Some(name) = request.from.as_deref().and_then(saved_login_named_by)
        {
            self.rights_of(principal)?.require_saved(&name)?;
            let home = self.home.clone();
            request.sites = blocking!(saved::header_of(&home, &name)).await?.sites;
        }
        Ok(request)
    }

    /// A site that the `standing` lease has from the same source is not copied again, since the site may have renewed
    /// its cookies there.
    pub(super) async fn plan_new_logins(
        &self,
        request: &AllowedRequest,
        standing: Option<&Lease>,
        config: &Config,
    ) -> Result<NewLogins> {
        if request.sites.is_empty() {
            return Ok(NewLogins::Read(Vec::new()));
        }
        let held = standing.map(|lease| lease.record().logins.clone());
        let held = held.unwrap_or_default();
        let is_held = |site: &Endpoint| held.iter().any(|login| login.report.endpoint() == *site);
        let mut new_sites = request.sites.clone();
        new_sites.retain(|site| !is_held(site));
        require_allowed(&new_sites, config)?;

        let from = request.from.as_deref();
        let mut orders = self
            .order_logins(request.sites.clone(), from, &held, config)
            .await?;
        for Order { source, sites } in &mut orders {
            sites.retain(|site| !is_held(site) || source_for(site, &held) != Some(source));
            require_allowed(sites, config)?;
        }
        orders.retain(|order| !order.sites.is_empty());
        if question_for(config.confirm_logins, None, &request.spec.principal) != Question::None {
            return Ok(NewLogins::ToConfirm(orders));
        }
        Ok(NewLogins::Read(
            self.read_requested(orders, request, config).await?,
        ))
    }

    /// With no `from`, a lease stays with the source that it has, so that its agent never becomes another user unasked.
    async fn order_logins(
        &self,
        sites: Vec<Endpoint>,
        from: Option<&str>,
        held: &[Login],
        config: &Config,
    ) -> Result<Vec<Order>> {
        if from.is_some() || held.is_empty() {
            let from = from.unwrap_or(&config.site_cookie_source).to_owned();
            let home = self.home.clone();
            let config = config.clone();
            let source = blocking!(Source::find(&from, &home, &config)).await?;
            return Ok(vec![Order { source, sites }]);
        }
        let mut orders = Vec::new();
        for site in sites {
            if let Some(source) = source_for(&site, held) {
                add_to_orders(&mut orders, source, site);
            }
        }
        Ok(orders)
    }

    pub(super) async fn obtain_new_logins(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        planned: NewLogins,
        request: &AllowedRequest,
        config: &Config,
    ) -> Result<Vec<LoginBatch>> {
        match planned {
            NewLogins::Read(batches) => Ok(batches),
            NewLogins::ToConfirm(orders) => {
                self.confirm_orders(lease, &orders).await?;
                self.read_requested(orders, request, config).await
            }
        }
    }

    async fn confirm_orders(self: &Arc<Self>, lease: &Arc<Lease>, orders: &[Order]) -> Result<()> {
        for order in orders {
            self.confirm_logins(lease, &order.sites, &order.source.name())
                .await?;
        }
        Ok(())
    }

    async fn read_requested(
        &self,
        orders: Vec<Order>,
        request: &AllowedRequest,
        config: &Config,
    ) -> Result<Vec<LoginBatch>> {
        let _counted = self.admission.open_request(&request.spec.principal)?;
        let desktop = &request.browser_options.desktop;
        self.read_orders(&request.spec.principal, orders, config, desktop)
            .await
    }
}

/// Where the lease has this site from, or a site that covers it, or else its latest login.
fn source_for<'a>(site: &Endpoint, held: &'a [Login]) -> Option<&'a Source> {
    let same = held.iter().find(|login| login.report.endpoint() == *site);
    let related = held
        .iter()
        .rfind(|login| login.report.site.covers(site.site.as_str()));
    Some(&same.or(related).or(held.last())?.source)
}

fn add_to_orders(orders: &mut Vec<Order>, source: &Source, site: Endpoint) {
    match orders.iter_mut().find(|order| order.source == *source) {
        Some(order) => order.sites.push(site),
        None => orders.push(Order {
            source: source.clone(),
            sites: vec![site],
        }),
    }
}

fn require_allowed(sites: &[Endpoint], config: &Config) -> Result<()> {
    if sites.is_empty() {
        return Ok(());
    }
    let rules = config.rules()?;
    match sites.iter().find_map(|named| rules.objection(&named.site)) {
        Some(why) => Err(Problem::forbidden(
            why,
            "Leave it out. `tabmux config` shows the rules, which are the person's to change.",
        )),
        None => Ok(()),
    }
}
