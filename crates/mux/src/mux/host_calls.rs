//! Calls that the host makes for itself, and work that it does for the multiplexer.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{Mux, upstream::Then};
use crate::{
    action::Action,
    extension::ExtensionMethod,
    ids::{ContextId, LeaseId, Ticket},
    limits,
    wire::{
        CdpError, Outcome,
        object::{Object, object},
    },
};

/// What waits for [`Mux::handle_answer`].
#[derive(Default)]
pub(crate) struct HostCalls(BTreeMap<Ticket, HostCall>);

struct HostCall {
    lease: LeaseId,
    then: Box<dyn Then<Outcome>>,
}

impl HostCalls {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl Mux {
    pub(crate) fn new_ticket(&mut self) -> Ticket {
        Ticket(self.next_serial())
    }

    pub(crate) fn answer_host(&mut self, ticket: Ticket, outcome: Outcome) {
        let answer = match outcome {
            Ok(result) => Ok(result.to_vec()),
            Err(error) => Err(error.message),
        };
        self.actions.push_back(Action::Answer(ticket, answer));
    }

    /// Gives the ticket for an action that the host answers.
    pub(crate) fn await_host(
        &mut self,
        lease: LeaseId,
        then: impl Then<Outcome>,
    ) -> Result<Ticket, CdpError> {
        let under_way = self
            .host_calls
            .0
            .values()
            .filter(|call| call.lease == lease);
        limits::HOST_CALLS.check(under_way.count() + 1)?;
        let ticket = self.new_ticket();
        self.host_calls.0.insert(
            ticket,
            HostCall {
                lease,
                then: Box::new(then),
            },
        );
        Ok(ticket)
    }

    /// Takes the outcome of an [`Action::Ask`] or an [`Action::Fetch`].
    pub fn handle_answer(&mut self, ticket: Ticket, answer: Result<serde_json::Value, String>) {
        let Some(HostCall { then, .. }) = self.host_calls.0.remove(&ticket) else {
            return;
        };
        let outcome = match answer {
            Ok(result) => Ok(Object::parse_or_empty(result.to_string().as_bytes())),
            Err(why) => Err(CdpError::refused(why)),
        };
        then(self, outcome);
    }

    /// If anything waits for Chrome, gives it a call that a sound Chrome answers at once. Gives whether anything does.
    pub fn probe(&mut self) -> bool {
        let waits = self.upstream.awaits_chrome();
        if waits {
            self.call_and_forget(None, "Browser.getVersion", object! {});
        }
        waits
    }

    /// Has the extension read its files again.
    pub fn reload_extension(&mut self) {
        self.call_and_forget(None, ExtensionMethod::Reload.name(), object! {});
    }

    /// Gets the shared jar's cookies: at least those that concern these sites.
    pub fn cookies_about(&mut self, sites: &[&str]) -> Ticket {
        if self.capabilities.lists_all_cookies {
            return self.cookies(None, None);
        }
        let ticket = self.new_ticket();
        self.call_for_host(
            ticket,
            ExtensionMethod::Cookies.name(),
            object! {"sites": sites},
        );
        ticket
    }

    /// Gets all cookies, or sets the given ones, in a lease's jar or with no lease in the shared jar.
    pub fn cookies(&mut self, lease: Option<LeaseId>, set: Option<Box<RawValue>>) -> Ticket {
        let ticket = self.new_ticket();
        match lease {
            None => self.get_or_set_cookies(ticket, None, set),
            Some(lease) => self.in_context(lease, None, move |mux, context| match context {
                Ok(context) => mux.get_or_set_cookies(ticket, context, set),
                Err(error) => mux.answer_host(ticket, Err(error)),
            }),
        }
        ticket
    }

    pub(crate) fn get_or_set_cookies(
        &mut self,
        ticket: Ticket,
        context: Option<ContextId>,
        set: Option<Box<RawValue>>,
    ) {
        let method = if set.is_some() {
            "Storage.setCookies"
        } else {
            "Storage.getCookies"
        };
        self.call_for_host(
            ticket,
            method,
            object! {"cookies": set, "browserContextId": context},
        );
    }

    fn call_for_host(&mut self, ticket: Ticket, method: &'static str, params: Object) {
        self.call(None, method, params, move |mux, outcome| {
            mux.answer_host(ticket, outcome)
        });
    }
}
