//! The person's hand in a lease: watching its tabs, taking control of them, and being asked for help.

use crate::{
    Action, ConnectionId, LeaseId, Mux, Request,
    ids::TargetId,
    mux::commands::Call,
    mux::connections::Caller,
    wire::{
        CdpError,
        message::Message,
        object::{Object, object},
    },
};

const MOST_HELD_BYTES: usize = 1 << 20;
const DIALOG_OPENS: &str = "Page.javascriptDialogOpening";
const ANSWER_DIALOG: &str = "Page.handleJavaScriptDialog";

#[rustfmt::skip]
const WATCHING: [&str; 7] = [
    "Target.setDiscoverTargets", "Target.getTargets", "Target.attachToTarget", "Target.detachFromTarget",
    "Page.startScreencast", "Page.stopScreencast", "Page.screencastFrameAck",
];

/// No navigation and no drag: those would have the lease's right to files.
const STEERING: [&str; 3] = [
    "Input.dispatchMouseEvent",
    "Input.dispatchKeyEvent",
    "Input.insertText",
];

pub(crate) struct Control {
    viewer: ConnectionId,
    /// The agent's input, which is sent on when the person lets go.
    held: Vec<(Caller, Request)>,
    bytes: usize,
}

fn is_input(method: &str) -> bool {
    method.starts_with("Input.")
        || [
            "Page.navigate",
            "Page.reload",
            "Page.navigateToHistoryEntry",
        ]
        .contains(&method)
}

impl Mux {
    pub fn is_controlled(&self, lease: LeaseId) -> bool {
        self.leases
            .get(&lease)
            .is_some_and(|lease| lease.control.is_some())
    }

    /// A viewer's calls pass this before the policy. With no script and no cookies, a link to a view gives no more than
    /// a look over the agent's shoulder and a turn at its keyboard.
    pub(crate) fn serve_viewer(
        &mut self,
        caller: Caller,
        request: Request,
    ) -> Result<(), CdpError> {
        let control = self
            .leases
            .get(&caller.lease)
            .and_then(|lease| lease.control.as_ref());
        let (taken, has_control) = (
            control.is_some(),
            control.is_some_and(|control| control.viewer == caller.connection),
        );
        let page = self
            .page_of_session(&caller.session)
            .and_then(|page| self.targets.get(&page));
        match request.method.as_str() {
            "Tabmux.takeControl" if taken && !has_control => {
                return Err(CdpError::refused("another view has control"));
            }
            "Tabmux.takeControl" => {
                let control = Control {
                    viewer: caller.connection,
                    held: Vec::new(),
                    bytes: 0,
                };
                self.leases
                    .entry(caller.lease)
                    .and_modify(|lease| _ = lease.control.get_or_insert(control));
                self.reply(&caller, Ok(object! {}));
            }
            "Tabmux.giveBack" => {
                self.give_back_control(caller.lease, caller.connection);
                self.reply(&caller, Ok(object! {}));
            }
            // Only a session that was listening when a dialog opened can answer it.
            ANSWER_DIALOG if has_control => {
                let watch = page
                    .and_then(|page| page.watch.clone())
                    .ok_or_else(CdpError::no_target)?;
                self.relay(caller, Some(&watch), ANSWER_DIALOG, &request.params);
            }
            method if WATCHING.contains(&method) || has_control && STEERING.contains(&method) => {
                if let Some(dialog) = page
                    .and_then(|page| page.dialog.clone())
                    .filter(|_| method == "Page.startScreencast")
                {
                    self.emit(&caller.session, DIALOG_OPENS, &dialog);
                }
                return self.apply_policy(caller, &request);
            }
            _ => {
                return Err(CdpError::refused(
                    "a live view may only watch, and give input while it has control",
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn serve_agent(&mut self, caller: Caller, request: Request) -> Result<(), CdpError> {
        match self
            .leases
            .get_mut(&caller.lease)
            .and_then(|lease| lease.control.as_mut())
        {
            // Clients dismiss dialogs by themselves, and this one is the person's.
            Some(_) if request.method == ANSWER_DIALOG => self.reply(&caller, Ok(object! {})),
            Some(control) if is_input(&request.method) => {
                if control.bytes + request.params.len() > MOST_HELD_BYTES {
                    return Err(CdpError::refused(
                        "the person has control of this lease; try again when they give it back",
                    ));
                }
                control.bytes += request.params.len() + size_of::<(Caller, Request)>();
                control.held.push((caller, request));
            }
            _ => return self.apply_policy(caller, &request),
        }
        Ok(())
    }

    pub(crate) fn give_back_control(&mut self, lease: LeaseId, viewer: ConnectionId) {
        let control = self
            .leases
            .get_mut(&lease)
            .and_then(|lease| lease.control.take_if(|control| control.viewer == viewer));
        for (caller, request) in control.into_iter().flat_map(|control| control.held) {
            self.serve(caller, request);
        }
    }

    pub(crate) fn on_dialog_event(&mut self, page: &TargetId, message: &Message) {
        let params = message.params();
        self.targets.entry(page.clone()).and_modify(|page| {
            page.dialog = (message.method() == DIALOG_OPENS).then(|| params.clone())
        });
        let views = self.sessions_where(|session| {
            session.target.as_ref() == Some(page)
                && self
                    .connections
                    .get(&session.connection)
                    .is_some_and(|it| it.is_viewer)
        });
        views
            .iter()
            .for_each(|view| self.emit(view, message.method(), &params));
    }

    pub(crate) fn ask_person(&mut self, Call { caller, params, .. }: Call) -> Result<(), CdpError> {
        let Caller {
            connection, lease, ..
        } = caller;
        let ticket = self.await_host(move |mux, outcome| mux.reply(&caller, outcome));
        self.actions.push_back(Action::Ask {
            ticket,
            connection,
            lease,
            params: params.to_vec(),
        });
        Ok(())
    }

    /// Tells the client that asked where the person can answer.
    pub fn announce_ask(&mut self, connection: ConnectionId, link: &str) {
        if let Some(root) = self
            .connections
            .get(&connection)
            .and_then(|connection| connection.root.clone())
        {
            self.emit(
                &root,
                "Tabmux.asked",
                &Object::default().with("link", &link),
            );
        }
    }
}
