//! The person's hand in a lease: watching its tabs, taking control of them, and being asked for help.

use std::collections::BTreeMap;

use super::{
    Mux,
    call::{Call, Caller},
    dialogs::ANSWER_DIALOG,
};
use crate::{
    action::Action,
    ids::{ConnectionId, LeaseId},
    limits,
    wire::{CdpError, object::object, request::Request},
};

/// What any viewer may call.
const WATCHING: [&str; 7] = [
    "Target.setDiscoverTargets",
    "Target.getTargets",
    "Target.attachToTarget",
    "Target.detachFromTarget",
    "Page.startScreencast",
    "Page.stopScreencast",
    "Page.screencastFrameAck",
];

/// What the viewer that has control may call too. Navigation and drags are left out, since those would have the
/// lease's right to files.
const CONTROLLING: [&str; 3] = [
    "Input.dispatchMouseEvent",
    "Input.dispatchKeyEvent",
    "Input.insertText",
];

#[derive(Default)]
pub(crate) struct Viewers {
    controls: BTreeMap<LeaseId, Control>,
}

struct Control {
    viewer: ConnectionId,
    /// The agent's input, which is sent on when the person lets go.
    held: Vec<(Caller, Request)>,
    held_bytes: usize,
}

impl Viewers {
    pub(crate) fn len(&self) -> usize {
        self.controls.len()
    }

    fn has_control(&self, lease: LeaseId, viewer: ConnectionId) -> bool {
        self.controls
            .get(&lease)
            .is_some_and(|control| control.viewer == viewer)
    }
}

impl Mux {
    pub fn is_controlled(&self, lease: LeaseId) -> bool {
        self.viewers.controls.contains_key(&lease)
    }

    /// A viewer's calls pass this before the policy. With no script and no cookies, a link to a view gives no more than
    /// a look over the agent's shoulder and a turn at its keyboard.
    pub(crate) fn serve_viewer(
        &mut self,
        caller: Caller,
        request: &Request,
    ) -> Result<(), CdpError> {
        let has_control = self.viewers.has_control(caller.lease, caller.connection);
        match &*request.method {
            "Tabmux.takeControl" => self.take_control(&caller),
            "Tabmux.giveBack" => {
                self.give_back_control(caller.lease, caller.connection);
                self.reply(&caller, Ok(object! {}));
                Ok(())
            }
            ANSWER_DIALOG if has_control => self.answer_dialog(caller, request),
            "Page.startScreencast" => {
                self.show_open_dialog(&caller);
                self.apply_policy(caller, request)
            }
            method if WATCHING.contains(&method) => self.apply_policy(caller, request),
            method if has_control && CONTROLLING.contains(&method) => {
                self.apply_policy(caller, request)
            }
            _ => Err(CdpError::refused(
                "a live view may only watch, and give input while it has control",
            )),
        }
    }

    fn take_control(&mut self, caller: &Caller) -> Result<(), CdpError> {
        let new = Control {
            viewer: caller.connection,
            held: Vec::new(),
            held_bytes: 0,
        };
        let control = self.viewers.controls.entry(caller.lease).or_insert(new);
        if control.viewer != caller.connection {
            return Err(CdpError::refused("another view has control"));
        }
        self.reply(caller, Ok(object! {}));
        Ok(())
    }

    /// An agent's calls pass this before the policy, so that its input waits while the person has control.
    pub(crate) fn serve_agent(&mut self, caller: Caller, request: Request) -> Result<(), CdpError> {
        match self.viewers.controls.get_mut(&caller.lease) {
            // Clients dismiss dialogs by themselves, and this one is the person's.
            Some(_) if &*request.method == ANSWER_DIALOG => {
                self.reply(&caller, Ok(object! {}));
                Ok(())
            }
            Some(control) if is_input(&request.method) => {
                limits::HELD_INPUT_BYTES.check(control.held_bytes + request.params.len())?;
                control.held_bytes += request.params.len() + size_of::<(Caller, Request)>();
                control.held.push((caller, request));
                Ok(())
            }
            _ => self.serve_with_own_clipboard(caller, request),
        }
    }

    pub(crate) fn give_back_control(&mut self, lease: LeaseId, viewer: ConnectionId) {
        if !self.viewers.has_control(lease, viewer) {
            return;
        }
        let Some(control) = self.viewers.controls.remove(&lease) else {
            return;
        };
        for (caller, request) in control.held {
            self.serve(caller, request);
        }
    }

    pub(crate) fn ask_person(&mut self, call: Call) -> Result<(), CdpError> {
        let Caller {
            connection, lease, ..
        } = call.caller;
        let params = call.params.to_vec();
        let ticket =
            self.await_host(lease, move |mux, outcome| mux.reply(&call.caller, outcome))?;
        self.actions.push_back(Action::Ask {
            ticket,
            connection,
            lease,
            params,
        });
        Ok(())
    }

    /// Tells the client that asked where the person can answer.
    pub fn announce_ask(&mut self, connection: ConnectionId, link: &str) {
        if let Some(root) = self.connections.root(connection) {
            self.emit(&root, "Tabmux.asked", &object! {"link": link});
        }
    }
}

fn is_input(method: &str) -> bool {
    method.starts_with("Input.")
        || matches!(
            method,
            "Page.navigate" | "Page.reload" | "Page.navigateToHistoryEntry"
        )
}
