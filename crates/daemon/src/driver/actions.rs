//! Carrying out a multiplexer's actions, and passing on to the service those that need more than the driver knows.

use std::{path::PathBuf, sync::Arc};

use tabmux_api::types::AskView;
use tabmux_mux::{Action, ConnectionId, Delivery, LeaseId, Step, Ticket};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{ClientEnd, ClientQueue, Inner, MuxDriver, Phase};

pub type Notices = mpsc::UnboundedReceiver<Notice>;

/// Something for the service to do.
pub enum Notice {
    /// A lease's fence has refused this host and port.
    Blocked(LeaseId, String, u16),
    /// A lease's call of this method was refused, for this reason.
    Refused(LeaseId, Arc<str>, String),
    /// A lease's call has waited long in a browser with a window.
    Stalled(LeaseId),
    /// Something for a lease's history, and whether the person had control.
    Step(LeaseId, Step, bool),
    /// The person has clicked the extension's button, to end every lease.
    Dismissed,
    /// A client asks for the person's help. `client_gone` is cancelled when it disconnects.
    Ask {
        task: HostTask,
        connection: ConnectionId,
        lease: LeaseId,
        params: Vec<u8>,
        client_gone: CancellationToken,
    },
    /// These files are to be brought over the lease's link.
    Fetch {
        task: HostTask,
        lease: LeaseId,
        paths: Vec<String>,
    },
    DownloadBegan(Delivery),
    Deliver(Delivery),
    Discard {
        guid: String,
        source: Option<PathBuf>,
    },
    /// A new multiplexer has taken the place of one that failed. It knows of no download that was under way.
    Rebuilt,
}

/// Names work that a multiplexer is waiting for.
#[derive(Clone, Copy)]
pub struct HostTask {
    generation: u64,
    ticket: Ticket,
}

impl MuxDriver {
    pub(super) fn carry_out(&self, inner: &mut Inner, action: Action) {
        let generation = inner.generation;
        match action {
            Action::ToChrome(message) => self.send_to_chrome(inner, message),
            Action::ToClient(id, message) => self.send_to_client(inner, id, message),
            Action::Called {
                lease,
                method,
                took,
                failed,
            } => inner.calls.add(lease, method, took, failed),
            Action::Started => {
                self.phase.send_replace(Phase::Open);
            }
            Action::Open(id) => {
                if let Some(client) = inner.clients.get(&id) {
                    client.open();
                }
            }
            Action::Close(id, reason) => {
                if let Some(client) = inner.clients.remove(&id) {
                    client.end(ClientEnd::Closed(reason));
                }
            }
            Action::Remember(holding) => self.holdings.remember(holding),
            Action::Forget(id) => self.holdings.forget(id),
            Action::LeaseCleared(lease) => {
                inner.clearing.remove(&lease);
            }
            Action::Answer(ticket, answer) => {
                if let Some(caller) = inner.own_calls.remove(&ticket) {
                    // The caller may have given up.
                    _ = caller.send(answer);
                }
            }
            Action::Ask {
                ticket,
                connection,
                lease,
                params,
            } => {
                let task = HostTask { generation, ticket };
                match inner.clients.get(&connection).map(ClientQueue::gone) {
                    Some(client_gone) => inner.notify(Notice::Ask {
                        task,
                        connection,
                        lease,
                        params,
                        client_gone,
                    }),
                    None => inner
                        .mux
                        .handle_answer(ticket, Err("the client has gone".to_owned())),
                }
            }
            Action::Fetch {
                ticket,
                lease,
                paths,
            } => {
                let task = HostTask { generation, ticket };
                inner.notify(Notice::Fetch { task, lease, paths });
            }
            // A notice tells the same, with the port.
            Action::Blocked(..) => {}
            Action::Dismissed => inner.notify(Notice::Dismissed),
            Action::Deliver(delivery) => inner.notify(Notice::Deliver(delivery)),
            Action::Discard { guid, source } => inner.notify(Notice::Discard { guid, source }),
        }
    }

    /// Gives the outcome of a [`Notice::Ask`] or a [`Notice::Fetch`].
    pub fn answer(&self, task: HostTask, answer: Result<serde_json::Value, String>) {
        self.with_generation(task.generation, |inner| {
            inner.mux.handle_answer(task.ticket, answer)
        });
    }

    /// Tells the client behind a [`Notice::Ask`] where the person can answer.
    pub fn announce_ask(&self, task: HostTask, connection: ConnectionId, ask: &AskView) {
        let link = ask.link.as_deref().unwrap_or_default();
        self.with_generation(task.generation, |inner| {
            inner
                .mux
                .announce_ask_with_notice(connection, link, ask.notice.as_deref())
        });
    }
}

impl Inner {
    pub(super) fn notify(&self, notice: Notice) {
        if let Some(notices) = &self.notices {
            // Nobody receives once the daemon is exiting.
            _ = notices.send(notice);
        }
    }

    pub(super) fn pass_on_notices(&mut self) {
        while let Some(notice) = self.mux.poll_notice() {
            match notice {
                tabmux_mux::Notice::DownloadBegan(delivery) => {
                    self.notify(Notice::DownloadBegan(delivery));
                }
                tabmux_mux::Notice::Refused {
                    lease,
                    method,
                    reason,
                } => self.notify(Notice::Refused(lease, method, reason)),
                tabmux_mux::Notice::Blocked { lease, host, port } => {
                    self.notify(Notice::Blocked(lease, host, port));
                }
                tabmux_mux::Notice::Stalled(lease) => self.notify(Notice::Stalled(lease)),
                tabmux_mux::Notice::Step {
                    lease,
                    step,
                    by_person,
                } => self.notify(Notice::Step(lease, step, by_person)),
                _ => {}
            }
        }
    }
}
