//! Who is calling, what they are granted, and making and revoking tokens.

use std::sync::Arc;

use tabmux_api::{
    events::Event,
    types::{EndReason, Grant, TokenView},
};
use tabmux_base::{
    admin_token, blocking,
    name::{DEFAULT_BROWSER, Name},
    problem::{Code, Problem, Result},
    sign_in::HAS_LOGINS,
};
use tabmux_mux::LeaseId;

use super::Service;
use crate::{
    addresses::BaseUrls,
    credentials::{PassKind, Usage},
    leases::Lease,
    principal::Principal,
    spec::access::{BrowserFacts, Rights},
};

/// Whoever accepts a request finds this out before the service sees it.
#[derive(Clone)]
pub struct Caller {
    pub principal: Principal,
    /// How this caller reaches the daemon.
    pub urls: BaseUrls,
    /// The secret that it has shown, if it needed one.
    pub secret: Option<String>,
}

impl Service {
    /// Whose secret this is, for a request to the API.
    pub fn identify(&self, secret: &str) -> Option<Principal> {
        self.credentials
            .identify(secret, Usage::Api)
            .or_else(|| self.helper_with(secret))
    }

    /// Whose secret this is, for a request that only connects to a fresh or a named lease.
    pub fn identify_dialler(&self, secret: &str) -> Option<Principal> {
        self.credentials.identify(secret, Usage::Dial)
    }

    fn helper_with(&self, secret: &str) -> Option<Principal> {
        for lease in self.leases.all() {
            if lease.open_ask().is_some_and(|ask| ask.has_secret(secret)) {
                return Some(Principal::Helper(lease.id.0));
            }
        }
        None
    }

    /// Counts a request against its principal's rate. `None` stands for all who have shown a bad secret.
    pub fn charge(&self, principal: Option<&Principal>) -> Result<()> {
        self.credentials.charge(principal)
    }

    /// Returns when the caller's secret no longer works. For a caller that needed none, it never does.
    pub async fn until_revoked(&self, caller: &Caller) {
        let mut revocations = self.credentials.revocations();
        while caller
            .secret
            .as_ref()
            .is_none_or(|secret| self.identify(secret).is_some())
        {
            revocations
                .changed()
                .await
                .expect("the credentials hold the sender");
        }
    }

    pub(super) fn rights_of(&self, principal: &Principal) -> Result<Rights> {
        let grant = match principal {
            Principal::Local | Principal::Admin => {
                return Ok(Rights {
                    principal: principal.clone(),
                    grant: None,
                });
            }
            Principal::Open => Some(Grant {
                browsers: vec!["*".to_owned()],
                ..Grant::default()
            }),
            Principal::Token(name) => self.credentials.token(name).map(|token| token.grant),
            Principal::Link(name) => self.links.grant(name),
            Principal::Helper(_) => None,
        };
        if grant.is_none() {
            return Err(Problem::forbidden(
                "this credential cannot do that",
                "Use a token from `tabmux token create`.",
            ));
        }
        Ok(Rights {
            principal: principal.clone(),
            grant,
        })
    }

    /// Another principal's lease is as good as none.
    pub(super) fn lease_for(&self, principal: &Principal, id: i64) -> Result<Arc<Lease>> {
        match self.leases.get(LeaseId(id)) {
            Some(lease) if lease.is_visible_to(principal) => Ok(lease),
            _ => Err(Problem::new(
                Code::NotFound,
                "no such lease",
                "`tabmux list` shows the leases.",
            )),
        }
    }

    pub(super) async fn browser_facts(&self, name: &Name) -> BrowserFacts {
        // This one is a throwaway whatever folders there are, so the usual request need not look at the disk.
        if name.is(DEFAULT_BROWSER) {
            return self.with_present_state(name, BrowserFacts::default());
        }
        let home = self.home.clone();
        let owned_name = name.clone();
        let on_disk = blocking!({
            let profile = home.kept_profile(&owned_name);
            let was_made_over_network = profile.starts_with(&home.data_root);
            BrowserFacts {
                planned: None,
                has_profile: profile.is_dir(),
                is_persons: profile.exists()
                    && (!was_made_over_network || profile.join(HAS_LOGINS).exists()),
            }
        })
        .await;
        self.with_present_state(name, on_disk)
    }

    /// Adds what the table of browsers says at this instant.
    pub(super) fn with_present_state(&self, name: &Name, mut facts: BrowserFacts) -> BrowserFacts {
        if let Some(browser) = self.browsers.get(name) {
            let record = browser.record();
            facts.planned = Some(record.kind);
            facts.is_persons |= record.is_persons();
        }
        facts
    }

    pub(super) async fn may_use_browser(&self, rights: &Rights, name: &Name) -> bool {
        let mut facts = BrowserFacts::default();
        if rights.needs_browser_facts() {
            facts = self.browser_facts(name).await;
        }
        rights.require_browser(name, facts).is_ok()
    }

    pub fn tokens(&self, principal: &Principal) -> Result<Vec<TokenView>> {
        principal.require_person()?;
        Ok(self.credentials.tokens())
    }

    pub async fn create_token(
        self: &Arc<Self>,
        principal: &Principal,
        name: Name,
        grant: Grant,
    ) -> Result<TokenView> {
        principal.require_person()?;
        self.run_to_end(|service| async move {
            let token = service.credentials.create_token(name, grant).await?;
            service.events.record(Event::TokenCreate {
                name: token.name.clone(),
            });
            Ok(token)
        })
        .await
    }

    /// Ends the token's leases and links too. The admin token is replaced by a new one.
    pub async fn revoke_token(self: &Arc<Self>, principal: &Principal, name: Name) -> Result<()> {
        if name.is("admin") && *principal != Principal::Local {
            return Err(Problem::forbidden(
                "the admin token is replaced only on the daemon's own machine",
                "Run `tabmux token revoke admin` there.",
            ));
        }
        principal.require_person()?;
        self.run_to_end(|service| async move { service.revoke(name).await })
            .await
    }

    async fn revoke(self: &Arc<Self>, mut name: Name) -> Result<()> {
        let mut deletion = None;
        if let Some(token) = self.credentials.token(&name) {
            name = token.name;
            deletion = Some(self.credentials.revoke_token(&name));
        } else if name.is("admin") && self.config.admin_token_file.is_none() {
            let home = self.home.clone();
            let fresh = blocking!(admin_token::replace(&home)).await?;
            self.credentials.replace_admin_token(&fresh);
        } else {
            let error = format!("no token is called {name}");
            return Err(Problem::new(
                Code::NotFound,
                error,
                "`tabmux token list` shows them.",
            ));
        }
        self.events
            .record(Event::TokenRevoke { name: name.clone() });
        let leases = self
            .leases
            .matching(|lease| lease.spec.principal.uses_token(&name));
        self.end_and_wait(leases, EndReason::Revoked).await;
        match deletion {
            Some(deletion) => deletion.stored().await,
            None => Ok(()),
        }
    }

    /// An address that signs one tab in to the dashboard.
    pub fn dashboard_link(&self, caller: &Caller) -> Result<String> {
        caller.principal.require_person()?;
        let code = self
            .credentials
            .issue_pass(PassKind::SignInCode, &Principal::Admin);
        Ok(format!("{}/#code={code}", caller.urls.ui))
    }

    /// Trades the code in such an address for the dashboard's credential.
    pub fn redeem_code(&self, code: &str) -> Result<String> {
        self.credentials.redeem(code)
    }

    /// A secret that stands for the principal's token in a URL, and can only connect.
    pub fn dial_pass(&self, principal: &Principal) -> String {
        self.credentials.issue_pass(PassKind::Dial, principal)
    }
}
