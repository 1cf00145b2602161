//! Calls that the host makes for itself, and work that it does for the multiplexer.

use serde_json::value::RawValue;

use crate::{
    Action, ExtensionMethod, LeaseId, Mux,
    ids::{ContextId, JobId},
    mux::upstream::Outcome,
    wire::{CdpError, object::object},
};

/// Names a call of the host's in its [`Action::Answer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ticket(u64);

impl Mux {
    pub(crate) fn ticket(&mut self) -> Ticket {
        Ticket(self.next_serial())
    }

    pub(crate) fn answer_host(&mut self, ticket: Ticket, outcome: Outcome) {
        self.actions.push_back(Action::Answer(
            ticket,
            outcome
                .map(|result| result.to_vec())
                .map_err(|error| error.message),
        ));
    }

    pub(crate) fn await_host(
        &mut self,
        then: impl FnOnce(&mut Mux, Outcome) + Send + 'static,
    ) -> Ticket {
        let ticket = self.ticket();
        self.host_calls.insert(ticket, Box::new(then));
        ticket
    }

    /// Takes the outcome of an [`Action::Ask`] or an [`Action::Fetch`].
    pub fn handle_answer(&mut self, ticket: Ticket, answer: Result<serde_json::Value, String>) {
        let result =
            answer.map(|result| serde_json::from_str(&result.to_string()).unwrap_or_default());
        self.host_calls
            .remove(&ticket)
            .into_iter()
            .zip([result])
            .for_each(|(then, result)| then(self, result.map_err(CdpError::refused)));
    }

    /// If anything waits for Chrome, gives it a call that a sound Chrome answers at once. Gives whether anything does.
    pub fn probe(&mut self) -> bool {
        let waits = self.upstream.awaits_chrome();
        if waits {
            self.call_and_forget(None, "Browser.getVersion", object! {});
        }
        waits
    }

    /// Gets the shared jar's cookies: at least those that concern these sites.
    pub fn cookies_about(&mut self, sites: &[&str]) -> Ticket {
        if self.capabilities.lists_all_cookies {
            return self.cookies(None, None);
        }
        let ticket = self.ticket();
        self.call(
            None,
            ExtensionMethod::Cookies.name(),
            object! {"sites": sites},
            move |mux, outcome| mux.answer_host(ticket, outcome),
        );
        ticket
    }

    /// Has the extension read its files again.
    pub fn reload_extension(&mut self) {
        self.call_and_forget(None, ExtensionMethod::Reload.name(), object! {});
    }

    /// Gets all cookies, or sets the given ones, in a lease's jar or with no lease in the shared jar.
    pub fn cookies(&mut self, lease: Option<LeaseId>, set: Option<Box<RawValue>>) -> Ticket {
        let ticket = self.ticket();
        let method = if set.is_some() {
            "Storage.setCookies"
        } else {
            "Storage.getCookies"
        };
        let ask = move |mux: &mut Mux, context: Option<ContextId>| {
            mux.call(
                None,
                method,
                object! {"cookies": set, "browserContextId": context},
                move |mux, outcome| {
                    mux.answer_host(ticket, outcome);
                },
            );
        };
        match lease {
            None => ask(self, None),
            Some(lease) => self.in_context(lease, None, move |mux, context| match context {
                Ok(context) => ask(mux, context),
                Err(error) => mux
                    .actions
                    .push_back(Action::Answer(ticket, Err(error.message))),
            }),
        }
        ticket
    }

    /// Has every context that the lease's clients make from now on start with these cookies too.
    pub fn seed_contexts(&mut self, lease: LeaseId, cookies: Box<RawValue>) {
        self.leases
            .entry(lease)
            .and_modify(|lease| lease.initial_cookies.push(cookies));
    }

    pub(crate) fn set_initial_cookies(
        &mut self,
        lease: LeaseId,
        context: &ContextId,
    ) -> Vec<JobId> {
        let initial_cookies = self
            .leases
            .get(&lease)
            .map(|lease| lease.initial_cookies.clone())
            .unwrap_or_default();
        let set = |cookies| {
            self.call_and_forget(
                None,
                "Storage.setCookies",
                object! {"cookies": cookies, "browserContextId": context},
            )
        };
        initial_cookies.into_iter().map(set).collect()
    }
}
