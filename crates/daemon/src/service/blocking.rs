//! Stopping an agent so that it stays stopped, and telling it so.

use std::sync::Arc;

use tabmux_api::{
    events::Event,
    types::{Blocked, EndReason, LeaseKind, LeaseSettings, STOPPED_BY_PERSON, Unblocked},
};
use tabmux_base::{
    name::Name,
    problem::{Code, Problem, Result},
};
use tabmux_mux::LeaseId;

use super::{Service, connecting::DIALLED_PREFIX};
use crate::{
    history::Scope,
    leases::{Lease, LeaseRecord},
    principal::Principal,
    spec::{AllowedRequest, naming::session_meant},
    stops::{Dialler, End},
};

const LONGEST_PLAIN_ID: usize = 2;

impl Service {
    pub async fn block(self: &Arc<Self>, principal: &Principal, typed: Name) -> Result<Blocked> {
        principal.require_person()?;
        self.run_to_end(|service| async move { service.block_and_end(typed).await })
            .await
    }

    async fn block_and_end(&self, typed: Name) -> Result<Blocked> {
        self.stops.read_again_if_unreadable().await;
        let known = self.session_to_block(&typed).await?;
        let is_known = known.is_some();
        let session = known.unwrap_or(typed);
        let own = self
            .leases
            .matching(|lease| lease.spec.settings.session == session);
        let dialler = match own.first() {
            Some(lease) => dialler_of_lease(&lease.record()),
            None => self.stops.dialler_of(&session),
        };
        let notice = notice_of_block(&session, is_known, dialler.as_ref());
        let block = self.stops.block(session.clone(), dialler)?;
        self.events.record(Event::SessionBlock { session });
        let leases = self
            .leases
            .matching(|lease| self.require_lease_unblocked(lease).is_err());
        let (cleanup, saved) = tokio::join!(
            self.stop_and_wait(leases, EndReason::Blocked, true),
            self.stops.save()
        );
        saved?;
        Ok(Blocked {
            block,
            ended: cleanup.ended,
            notice,
        })
    }

    /// Gives `None` for a session that has never been seen.
    async fn session_to_block(&self, typed: &Name) -> Result<Option<Name>> {
        let mut known = self.live_sessions(&Principal::Local);
        known.extend(self.stops.blocks().into_iter().map(|block| block.session));
        // A history that cannot be read must not keep the person from blocking.
        known.extend(
            self.sessions_in_history(Scope::default(), typed)
                .await
                .unwrap_or_default(),
        );
        if known.contains(typed) || self.stops.has_ended(typed) {
            return Ok(Some(typed.clone()));
        }
        let Some(id) = self.lease_id_in(&Principal::Local, typed)? else {
            return session_meant(typed, known);
        };
        let lease = self.lease_for(&Principal::Local, id.0)?;
        Ok(Some(lease.record().spec.settings.session.clone()))
    }

    pub async fn unblock(
        self: &Arc<Self>,
        principal: &Principal,
        typed: Name,
    ) -> Result<Unblocked> {
        principal.require_person()?;
        self.run_to_end(|service| async move { service.lift_block(typed).await })
            .await
    }

    async fn lift_block(&self, typed: Name) -> Result<Unblocked> {
        self.stops.read_again_if_unreadable().await;
        self.stops.require_unblocked(&[], None)?;
        let mut blocked: Vec<_> = self
            .stops
            .blocks()
            .into_iter()
            .map(|block| block.session)
            .collect();
        if self.is_whole_name(&Principal::Local, &typed).await {
            blocked.retain(|session| *session == typed);
        }
        let Some(session) = session_meant(&typed, blocked)? else {
            return Ok(Unblocked {
                session: typed,
                was_blocked: false,
            });
        };
        self.stops.unblock(&session);
        self.events.record(Event::SessionUnblock {
            session: session.clone(),
        });
        self.stops.save().await?;
        Ok(Unblocked {
            session,
            was_blocked: true,
        })
    }

    /// The sessions of the leases that the principal sees, and of their main agents.
    pub(super) fn live_sessions(&self, principal: &Principal) -> Vec<Name> {
        let mut sessions = Vec::new();
        for lease in self.leases.all() {
            if lease.is_visible_to(principal) {
                sessions.extend(
                    sessions_of(&lease.record().spec.settings)
                        .into_iter()
                        .cloned(),
                );
            }
        }
        sessions
    }

    /// Whether some session has or had this name. Such a name is never taken for the start of another, so that a
    /// command which is run twice does not reach further the second time.
    pub(super) async fn is_whole_name(&self, principal: &Principal, name: &Name) -> bool {
        if self.live_sessions(principal).contains(name) || self.stops.has_ended(name) {
            return true;
        }
        let Ok(scope) = self.history_scope(principal) else {
            return false;
        };
        let past = self.sessions_in_history(scope, name).await;
        past.is_ok_and(|sessions| sessions.contains(name))
    }

    /// The same goes for the id of a lease that has ended. A short number is always an id, since most would otherwise be
    /// the start of some session's too.
    pub(super) fn lease_id_in(
        &self,
        principal: &Principal,
        name: &Name,
    ) -> Result<Option<LeaseId>> {
        let text = name.to_string();
        let Ok(id) = text.parse().map(LeaseId) else {
            return Ok(None);
        };
        if text != id.0.to_string() || !self.leases.has_given_out(id) {
            return Ok(None);
        }
        if text.len() > LONGEST_PLAIN_ID
            && session_meant(name, self.live_sessions(principal))?.is_some()
        {
            return Err(Problem::conflict(
                format!(
                    "{name} is ambiguous: it is a lease's id, and the start of a session's name"
                ),
                "Give more of the session's name. `tabmux list` shows each lease's session.",
            ));
        }
        Ok(Some(id))
    }

    pub(super) fn require_unblocked(&self, allowed: &AllowedRequest) -> Result<()> {
        let spec = &allowed.spec;
        // Such a launch would have neither the fence of its command nor its recording.
        if let Some(launch) = &allowed.browser_options.launch
            && self
                .stops
                .was_command_stopped(&spec.principal, &launch.below)
        {
            return Err(Problem::new(
                Code::NeedsPerson,
                format!("{STOPPED_BY_PERSON} this command's browser, so it gets no other"),
                "Ask the user before you run it again.",
            ));
        }
        let dialler = dialler_of(&spec.principal, &spec.settings, &allowed.browser);
        self.stops
            .require_unblocked(&sessions_of(&spec.settings), dialler.as_ref())
    }

    pub(super) fn require_lease_unblocked(&self, lease: &LeaseRecord) -> Result<()> {
        self.stops.require_unblocked(
            &sessions_of(&lease.spec.settings),
            dialler_of_lease(lease).as_ref(),
        )
    }

    pub(super) fn note_end(&self, lease: &Lease, by_person: bool) {
        let record = lease.record();
        self.stops.note_end(End {
            principal: record.spec.principal.clone(),
            session: record.spec.settings.session.clone(),
            label: record.spec.settings.label.clone(),
            dialler: dialler_of_lease(&record),
            secret: record.secret.clone(),
            command: record
                .spec
                .owner
                .filter(|_| record.spec.settings.kind.encloses_launches()),
            by_person,
            is_told: false,
        });
    }

    /// The error for a client that comes back to the URL of a lease that the person has ended.
    pub fn refusal_if_stopped(&self, secret: &str) -> Option<Problem> {
        if !self.stops.was_stopped(secret) {
            return None;
        }
        Some(Problem::new(
            Code::Unauthorized,
            format!("{STOPPED_BY_PERSON} this lease"),
            "Ask the user before you go on.",
        ))
    }

    /// For an agent's first lease after the person has ended one. Most clients hide why their connection closed.
    pub(super) fn notice_of_stop(&self, lease: &Lease) -> Option<String> {
        let spec = &lease.record().spec;
        if !self.stops.take_news(
            &spec.principal,
            &spec.settings.session,
            spec.settings.label.as_ref(),
        ) {
            return None;
        }
        Some(format!(
            "{STOPPED_BY_PERSON} this session's last lease, and its tabs are gone. Ask the user before you go on."
        ))
    }
}

fn notice_of_block(session: &Name, is_known: bool, dialler: Option<&Dialler>) -> Option<String> {
    if let Some(Dialler {
        principal,
        browser,
        who,
    }) = dialler
    {
        let who = who
            .as_deref()
            .map_or("no `who`".to_owned(), |who| format!("who={who}"));
        return Some(format!(
            "this client gets a new session each time, so the block is on all that dial browser {browser} as {principal} with {who}."
        ));
    }
    if !is_known {
        return Some(format!(
            "no session called {session} has been seen. `tabmux list` shows those that have leases."
        ));
    }
    if session.folded().starts_with(DIALLED_PREFIX) {
        return Some("this client gets a new session each time, and can no longer be told from others. Block it while it is connected, or revoke its token.".to_owned());
    }
    None
}

fn sessions_of(settings: &LeaseSettings) -> Vec<&Name> {
    let mut sessions = vec![&settings.session];
    sessions.extend(settings.subagent.as_ref().map(|subagent| &subagent.parent));
    sessions
}

fn dialler_of_lease(lease: &LeaseRecord) -> Option<Dialler> {
    dialler_of(
        &lease.spec.principal,
        &lease.spec.settings,
        lease.named_browser(),
    )
}

fn dialler_of(principal: &Principal, settings: &LeaseSettings, browser: &Name) -> Option<Dialler> {
    if settings.kind != LeaseKind::Connection {
        return None;
    }
    Some(Dialler {
        principal: principal.clone(),
        browser: browser.clone(),
        who: settings.origin.clone(),
    })
}
