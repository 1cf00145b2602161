//! Client connections: opening, closing, and everything that is written to them.

use std::{sync::Arc, time::Duration};

use crate::{
    Action, BadRequest, CloseReason, ConnectionId, LeaseId, Mux, Request,
    ids::{CdpSessionId, TargetId},
    mux::sessions::CdpSession,
    mux::tabs::NewTab,
    mux::upstream::Outcome,
    wire::{
        CdpError,
        message::{self, Message},
        object::Object,
    },
};

/// Bounds the memory that one client's unanswered calls take, here and in Chrome.
const MAX_UNANSWERED: usize = 10_000;

/// What a client connects to.
#[derive(Clone, Debug)]
pub enum Entry {
    Browser,
    /// One of the lease's pages, by target id.
    Page(String),
    /// The browser, for the person's live view.
    Viewer,
}

pub(crate) struct Connection {
    pub lease: LeaseId,
    /// The session that a message without `sessionId` means. `None` until the connection is open.
    pub root: Option<CdpSessionId>,
    unanswered: usize,
    pub is_viewer: bool,
}

/// Who made a call, and so where its reply goes.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub connection: ConnectionId,
    pub lease: LeaseId,
    pub session: CdpSessionId,
    id: i32,
    /// The method, and when it was called. `None` for a viewer, whose calls are in no log.
    logged: Option<(Arc<str>, Duration)>,
}

impl Mux {
    /// Begins a connection. [`Action::Open`] or [`Action::Close`] follows.
    pub fn connect(&mut self, lease: LeaseId, entry: Entry) -> ConnectionId {
        let id = ConnectionId(self.next_serial());
        self.connections.insert(
            id,
            Connection {
                lease,
                root: None,
                unanswered: 0,
                is_viewer: matches!(entry, Entry::Viewer),
            },
        );
        if self.leases.get(&lease).is_none_or(|lease| lease.ending) {
            self.close(id, CloseReason::LeaseEnded);
            return id;
        }
        match entry {
            Entry::Browser => self.open_on_browser(id, lease),
            Entry::Viewer => {
                let root = self.add_browser_session(id, lease, None);
                self.open(id, root);
            }
            Entry::Page(page) => self.open_on_page(id, lease, page.as_str().into()),
        }
        id
    }

    fn open_on_browser(&mut self, id: ConnectionId, lease_id: LeaseId) {
        let has_tab = self.tab_count(lease_id) > 0;
        let Some(lease) = self.leases.get_mut(&lease_id) else {
            return;
        };
        if std::mem::take(&mut lease.terms.first_tab) && !has_tab {
            let job = self.begin_job();
            self.leases
                .entry(lease_id)
                .and_modify(|lease| lease.making_first_tab = Some(job));
            self.open_tab(lease_id, NewTab::blank(), move |mux, page| {
                if let Err(error) = page {
                    mux.leases
                        .entry(lease_id)
                        .and_modify(|lease| lease.terms.first_tab = true);
                    mux.close(id, CloseReason::Refused(error.message));
                }
                mux.finish_job(job);
            });
        }
        self.after(
            self.leases
                .get(&lease_id)
                .and_then(|lease| lease.making_first_tab),
            move |mux| {
                if mux.connections.contains_key(&id) {
                    let root = mux.add_browser_session(id, lease_id, None);
                    mux.open(id, root);
                }
            },
        );
    }

    fn open_on_page(&mut self, id: ConnectionId, lease: LeaseId, page: TargetId) {
        if self.owned(lease, &page).is_err() {
            return self.close(id, CloseReason::PageGone);
        }
        self.attach(&page.clone(), move |mux, session| match session {
            Ok(session) if mux.connections.contains_key(&id) => {
                mux.sessions.insert(
                    session.clone(),
                    CdpSession::new(id, lease, None, Some(page)),
                );
                mux.open(id, session);
            }
            Ok(session) => _ = mux.detach(&session),
            Err(_) => mux.close(id, CloseReason::PageGone),
        });
    }

    fn open(&mut self, id: ConnectionId, root: CdpSessionId) {
        self.connections
            .entry(id)
            .and_modify(|connection| connection.root = Some(root));
        self.actions.push_back(Action::Open(id));
    }

    /// Forgets a connection. The lease keeps its tabs.
    pub fn disconnect(&mut self, id: ConnectionId) {
        let Some(Connection { lease, root, .. }) = self.connections.remove(&id) else {
            return;
        };
        root.iter().for_each(|root| self.end_session(root));
        self.give_back_control(lease, id);
    }

    /// Chrome is lost. Fails the calls that wait for it, and closes every connection.
    pub fn abandon(&mut self, reason: &str) {
        self.fail_calls(|_| true, &CdpError::refused(reason));
        for id in self.connections.keys().copied().collect::<Vec<_>>() {
            self.close(id, CloseReason::Lost(reason.to_owned()));
        }
    }

    pub(crate) fn close(&mut self, id: ConnectionId, reason: CloseReason) {
        if self.connections.contains_key(&id) {
            self.actions.push_back(Action::Close(id, reason));
            self.disconnect(id);
        }
    }

    /// How many of the connection's calls have no reply yet.
    pub fn unanswered(&self, id: ConnectionId) -> usize {
        self.connections
            .get(&id)
            .map_or(0, |connection| connection.unanswered)
    }

    /// Takes one message from a client whose connection is open.
    pub fn handle_request(&mut self, id: ConnectionId, request: Result<Request, BadRequest>) {
        let Some(Connection {
            lease,
            root: Some(root),
            unanswered,
            is_viewer,
        }) = self.connections.get_mut(&id)
        else {
            return;
        };
        let request = match request {
            Ok(request) => request,
            Err(BadRequest { id: call, error }) => {
                return self.actions.push_back(Action::ToClient(
                    id,
                    message::reply(call, &Err(error), None),
                ));
            }
        };
        *unanswered += 1;
        let logged = (!*is_viewer).then(|| (request.method.as_str().into(), self.now));
        if logged.is_some() {
            self.spares.last_request = self.now;
        }
        let session = request.session.as_ref().unwrap_or(root).clone();
        let caller = Caller {
            connection: id,
            lease: *lease,
            session,
            id: request.id,
            logged,
        };
        if *unanswered > MAX_UNANSWERED {
            let why =
                format!("{MAX_UNANSWERED} calls on this connection are unanswered; wait for some");
            return self.reply(&caller, Err(CdpError::refused(why)));
        }
        self.serve(caller, request);
    }

    pub(crate) fn serve(&mut self, caller: Caller, request: Request) {
        let verdict = if self
            .sessions
            .get(&caller.session)
            .is_none_or(|session| session.connection != caller.connection)
        {
            Err(CdpError::no_session())
        } else if self
            .connections
            .get(&caller.connection)
            .is_some_and(|connection| connection.is_viewer)
        {
            self.serve_viewer(caller.clone(), request)
        } else {
            self.serve_agent(caller.clone(), request)
        };
        if let Err(error) = verdict {
            self.reply(&caller, Err(error));
        }
    }

    /// Counts the call as answered. Gives the `sessionId` for its reply, unless the client is gone.
    fn settle<'a>(&mut self, caller: &'a Caller, failed: bool) -> Option<Option<&'a CdpSessionId>> {
        let connection = self.connections.get_mut(&caller.connection)?;
        connection.unanswered -= 1;
        if let Some((method, called)) = caller.logged.clone() {
            self.actions.push_back(Action::Called {
                lease: caller.lease,
                method,
                took: self.now.saturating_sub(called),
                failed,
            });
        }
        Some(connection.label(&caller.session))
    }

    pub(crate) fn reply(&mut self, caller: &Caller, outcome: Outcome) {
        if let Some(label) = self.settle(caller, outcome.is_err()) {
            let reply = message::reply(Some(caller.id), &outcome, label);
            self.actions
                .push_back(Action::ToClient(caller.connection, reply));
        }
    }

    pub(crate) fn pass_reply(&mut self, caller: &Caller, message: Message) {
        if let Some(label) = self.settle(caller, message.is_error()) {
            self.actions.push_back(Action::ToClient(
                caller.connection,
                message.readdress(Some(caller.id), label),
            ));
        }
    }

    /// Sends an event of our own making on a client's session.
    pub(crate) fn emit(&mut self, session: &CdpSessionId, method: &str, params: &Object) {
        if let Some((connection, label)) = self.route(session) {
            self.actions.push_back(Action::ToClient(
                connection,
                message::event(method, params, label),
            ));
        }
    }

    pub(crate) fn pass_event(&mut self, session: &CdpSessionId, message: Message) {
        if let Some((connection, label)) = self.route(session) {
            self.actions
                .push_back(Action::ToClient(connection, message.readdress(None, label)));
        }
    }

    fn route<'a>(
        &self,
        session: &'a CdpSessionId,
    ) -> Option<(ConnectionId, Option<&'a CdpSessionId>)> {
        let id = self.sessions.get(session)?.connection;
        Some((id, self.connections.get(&id)?.label(session)))
    }
}

impl Connection {
    fn label<'a>(&self, session: &'a CdpSessionId) -> Option<&'a CdpSessionId> {
        (self.root.as_ref() != Some(session)).then_some(session)
    }
}
