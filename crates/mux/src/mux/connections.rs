//! Client connections: opening, closing, and everything that is written to them.

use std::collections::BTreeMap;

use super::{Mux, call::Caller};
use crate::{
    action::{Action, CloseReason},
    ids::{CdpSessionId, ConnectionId, LeaseId, TargetId},
    limits,
    log::{self, Direction},
    tables::sessions::CdpSession,
    wire::{
        CdpError, Outcome,
        message::{self, Message},
        object::Object,
        request::{BadRequest, Request},
    },
};

/// What a client connects to.
#[derive(Clone, Debug)]
pub enum Entry {
    Browser,
    /// One of the lease's pages, by target id.
    Page(String),
    /// The browser, for the person's live view.
    Viewer,
}

#[derive(Default)]
pub(crate) struct Connections(BTreeMap<ConnectionId, Connection>);

struct Connection {
    lease: LeaseId,
    /// The session that a message without `sessionId` means. `None` until the connection is open.
    root: Option<CdpSessionId>,
    unanswered: usize,
    is_viewer: bool,
}

/// Where a message on one of a client's sessions goes.
struct Route<'a> {
    connection: ConnectionId,
    /// The `sessionId` to put on it, which a connection's root has none of.
    label: Option<&'a CdpSessionId>,
}

impl Connections {
    pub(crate) fn of(&self, lease: LeaseId) -> Vec<ConnectionId> {
        let own = self
            .0
            .iter()
            .filter(|(_, connection)| connection.lease == lease);
        own.map(|(id, _)| *id).collect()
    }

    pub(crate) fn root(&self, id: ConnectionId) -> Option<CdpSessionId> {
        self.0.get(&id)?.root.clone()
    }

    pub(crate) fn is_viewer(&self, id: ConnectionId) -> bool {
        self.0
            .get(&id)
            .is_some_and(|connection| connection.is_viewer)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    fn contains(&self, id: ConnectionId) -> bool {
        self.0.contains_key(&id)
    }
}

impl Connection {
    fn route<'a>(&self, id: ConnectionId, session: &'a CdpSessionId) -> Route<'a> {
        let label = if self.root.as_ref() == Some(session) {
            None
        } else {
            Some(session)
        };
        Route {
            connection: id,
            label,
        }
    }
}

impl Mux {
    /// Begins a connection. [`Action::Open`] or [`Action::Close`] follows.
    pub fn connect(&mut self, lease: LeaseId, entry: Entry) -> ConnectionId {
        let id = ConnectionId(self.next_serial());
        let connection = Connection {
            lease,
            root: None,
            unanswered: 0,
            is_viewer: matches!(entry, Entry::Viewer),
        };
        self.connections.0.insert(id, connection);
        if !self.leases.is_live(lease) {
            self.close(id, CloseReason::LeaseEnded);
            return id;
        }
        match entry {
            Entry::Browser => self.with_first_tab(lease, move |mux, outcome| match outcome {
                Ok(()) => mux.open_on_browser(id, lease),
                Err(error) => mux.close(id, CloseReason::Refused(error.message)),
            }),
            Entry::Viewer => self.open_on_browser(id, lease),
            Entry::Page(page) => self.open_on_page(id, lease, page.as_str().into()),
        }
        id
    }

    fn open_on_browser(&mut self, id: ConnectionId, lease: LeaseId) {
        if self.connections.contains(id) {
            let root = self.new_browser_session_id();
            self.open(id, root, CdpSession::root(id, lease, None));
        }
    }

    fn open_on_page(&mut self, id: ConnectionId, lease: LeaseId, page: TargetId) {
        if self.targets.owned(lease, &page).is_err() {
            self.close(id, CloseReason::PageGone);
            return;
        }
        self.attach(&page.clone(), move |mux, session| match session {
            Ok(root) if mux.connections.contains(id) => {
                mux.open(id, root, CdpSession::root(id, lease, Some(page)))
            }
            Ok(root) => {
                mux.detach(&root);
            }
            Err(_) => mux.close(id, CloseReason::PageGone),
        });
    }

    fn open(&mut self, id: ConnectionId, root: CdpSessionId, session: CdpSession) {
        self.sessions.insert(&root, session);
        if let Some(connection) = self.connections.0.get_mut(&id) {
            connection.root = Some(root);
        }
        self.actions.push_back(Action::Open(id));
    }

    /// Forgets a connection. The lease keeps its tabs.
    pub fn disconnect(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.0.remove(&id) else {
            return;
        };
        if let Some(root) = &connection.root {
            self.end_session(root);
        }
        self.on_connection_gone(id, connection.lease);
    }

    /// Chrome is lost. Fails the calls that wait for it, and closes every connection.
    pub fn abandon(&mut self, reason: &str) {
        self.fail_all_calls(&CdpError::refused(reason));
        while let Some(&id) = self.connections.0.keys().next() {
            self.close(id, CloseReason::Lost(reason.to_owned()));
        }
    }

    pub(crate) fn close(&mut self, id: ConnectionId, reason: CloseReason) {
        if self.connections.contains(id) {
            self.actions.push_back(Action::Close(id, reason));
            self.disconnect(id);
        }
    }

    /// How many of the connection's calls have no reply yet.
    pub fn unanswered(&self, id: ConnectionId) -> usize {
        self.connections
            .0
            .get(&id)
            .map_or(0, |connection| connection.unanswered)
    }

    /// Takes one message from a client whose connection is open.
    pub fn handle_request(&mut self, id: ConnectionId, request: Result<Request, BadRequest>) {
        let Some(connection) = self.connections.0.get_mut(&id) else {
            return;
        };
        let Some(root) = &connection.root else { return };
        let request = match request {
            Ok(request) => request,
            Err(bad) => {
                let client = log::Client {
                    lease: connection.lease,
                    connection: id,
                };
                log::bad_request(client, bad.error.code);
                let reply = message::reply(bad.id, &Err(bad.error), None);
                self.actions.push_back(Action::ToClient(id, reply));
                return;
            }
        };
        let caller = Caller {
            connection: id,
            lease: connection.lease,
            session: request.session.as_ref().unwrap_or(root).clone(),
            id: request.id,
            method: request.method.clone(),
            called_at: self.now,
        };
        log::call(
            Direction::ClientToMux,
            Some(caller.client()),
            caller.id,
            &caller.method,
        );
        if !connection.is_viewer {
            self.last_request = self.now;
        }
        connection.unanswered += 1;
        match limits::UNANSWERED_CALLS.check(connection.unanswered) {
            Ok(()) => self.serve(caller, request),
            Err(error) => self.reply(&caller, Err(error)),
        }
    }

    pub(crate) fn reply(&mut self, caller: &Caller, outcome: Outcome) {
        if let Err(error) = &outcome {
            self.notify_if_refused(caller, error);
        }
        if let Some(route) = self.count_as_answered(caller, outcome.is_err()) {
            // Chrome names no session that it does not have, and Playwright passes over only such a reply.
            let is_lost = outcome
                .as_ref()
                .is_err_and(|error| *error == CdpError::no_session());
            let label = if is_lost { None } else { route.label };
            let reply = message::reply(Some(caller.id), &outcome, label);
            self.actions
                .push_back(Action::ToClient(route.connection, reply));
        }
    }

    /// Sends Chrome's reply on to the client that made the call.
    pub(crate) fn pass_reply(&mut self, caller: &Caller, message: Message) {
        if let Some(route) = self.count_as_answered(caller, message.is_error()) {
            let reply = message.readdress(Some(caller.id), route.label);
            self.actions
                .push_back(Action::ToClient(route.connection, reply));
        }
    }

    /// Gives the way for the reply, unless the client is gone.
    fn count_as_answered<'a>(&mut self, caller: &'a Caller, failed: bool) -> Option<Route<'a>> {
        let connection = self.connections.0.get_mut(&caller.connection)?;
        connection.unanswered -= 1;
        self.handovers.note_answer(caller.connection, self.now);
        let took = self.now.saturating_sub(caller.called_at);
        log::reply(
            Direction::MuxToClient,
            Some(caller.client()),
            caller.id,
            &caller.method,
            took,
            failed,
        );
        // The command log is of what agents do.
        if !connection.is_viewer {
            self.actions.push_back(Action::Called {
                lease: caller.lease,
                method: caller.method.clone(),
                took,
                failed,
            });
        }
        Some(connection.route(caller.connection, &caller.session))
    }

    /// Sends an event of our own making on a client's session.
    pub(crate) fn emit(&mut self, session: &CdpSessionId, method: &str, params: &Object) {
        if let Some(route) = self.route_event(session, method) {
            let event = message::event(method, params, route.label);
            self.actions
                .push_back(Action::ToClient(route.connection, event));
        }
    }

    /// Sends one of Chrome's events on a client's session.
    pub(crate) fn pass_event(&mut self, session: &CdpSessionId, message: Message) {
        if let Some(route) = self.route_event(session, message.method()) {
            let event = message.readdress(None, route.label);
            self.actions
                .push_back(Action::ToClient(route.connection, event));
        }
    }

    fn route_event<'a>(&self, session: &'a CdpSessionId, method: &str) -> Option<Route<'a>> {
        let client = self.client_of(session.as_str())?;
        let connection = self.connections.0.get(&client.connection)?;
        log::event(Direction::MuxToClient, Some(client), method);
        Some(connection.route(client.connection, session))
    }

    /// `None` unless a client holds the session.
    pub(crate) fn client_of(&self, session: &str) -> Option<log::Client> {
        let session = self.sessions.get(session)?;
        Some(log::Client {
            lease: session.lease,
            connection: session.connection,
        })
    }
}
