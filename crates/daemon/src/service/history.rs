//! Reading the history, and putting into it what the multiplexers tell.

use jiff::Timestamp;
use tabmux_api::types::{Deed, HistoryEntry, HistoryQuery, HistorySession};
use tabmux_base::{
    name::Name,
    problem::{Code, Problem, Result},
};
use tabmux_mux::Step;

use super::Service;
use crate::{
    history::{Limits, Scope},
    leases::Lease,
    principal::Principal,
    spec::naming::session_meant,
};

impl Service {
    pub async fn history(
        &self,
        principal: &Principal,
        mut query: HistoryQuery,
    ) -> Result<Vec<HistoryEntry>> {
        let scope = self.history_scope(principal)?;
        // Whoever has just seen a command exit expects to find its end.
        self.sweep_leases().await;
        self.trim_history().await;
        if let Some(typed) = &query.session {
            let mut known = self.sessions_in_history(scope.clone(), typed).await?;
            known.extend(self.live_sessions(principal));
            query.session = session_meant(typed, known)?.or(query.session);
        }
        self.history
            .read(move |database| database.entries(&scope, &query))
            .await
    }

    pub async fn history_sessions(&self, principal: &Principal) -> Result<Vec<HistorySession>> {
        let scope = self.history_scope(principal)?;
        self.history
            .read(move |database| database.sessions(&scope))
            .await
    }

    pub async fn picture(&self, principal: &Principal, id: i64) -> Result<Vec<u8>> {
        let scope = self.history_scope(principal)?;
        let picture = self
            .history
            .read(move |database| database.picture(&scope, id))
            .await?;
        picture.ok_or_else(|| {
            Problem::new(
                Code::NotFound,
                "no such picture",
                "It may have been removed for its age, or for room.",
            )
        })
    }

    pub(super) fn history_scope(&self, principal: &Principal) -> Result<Scope> {
        // This refuses the link of an ask.
        self.rights_of(principal)?;
        if principal.is_person() {
            return Ok(Scope::default());
        }
        // A token that is made under the name of a revoked one is another caller.
        let mut since = Timestamp::UNIX_EPOCH;
        for token in self.credentials.tokens() {
            if principal.uses_token(&token.name) {
                since = token.created;
            }
        }
        Ok(Scope {
            principal: Some(principal.to_string()),
            since,
        })
    }

    /// Those whose names begin with `start`.
    pub(super) async fn sessions_in_history(
        &self,
        scope: Scope,
        start: &Name,
    ) -> Result<Vec<Name>> {
        let start = start.to_string();
        let names = self
            .history
            .read(move |database| database.sessions_starting(&scope, &start))
            .await?;
        Ok(names.into_iter().flat_map(Name::try_from).collect())
    }

    /// Applies the limits that the config has now. A config that cannot be read changes none.
    pub(super) async fn trim_history(&self) {
        if let Ok(config) = self.config_source.load(None).await {
            self.history.set_limits(Limits::of(&config));
        }
    }
}

pub(super) fn record_step(lease: &Lease, step: Step, by_person: bool) {
    let deed = match step {
        Step::Page { url } => Deed::Page { url },
        Step::Request {
            method,
            url,
            status,
        } => Deed::Request {
            method,
            url,
            status,
        },
        Step::Download { url, name } => Deed::Download { url, name },
        Step::Upload { url, name } => Deed::Upload { url, name },
        Step::Picture { url, data } => return lease.add_picture_to_history(url, data),
    };
    lease.add_to_history(deed, by_person);
}
