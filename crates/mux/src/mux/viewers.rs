//! What the person's live view may call, and asking the person for help.

mod passwords;
mod scripts;

use std::{collections::BTreeMap, time::Duration};

use super::{
    Mux,
    call::{Call, Caller},
    dialogs::ANSWER_DIALOG,
};
use crate::{
    action::Action,
    ids::{CdpSessionId, ConnectionId, LeaseId, TargetId},
    tables::{targets::Target, timers::Timer},
    wire::{
        CdpError,
        object::{Object, object},
        request::Request,
    },
};

const ONLY_WATCHING: &str = "a live view may only watch, and give input while it has control";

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

/// What the viewer that has control may call too. Navigation to an address and drags are left out, since those would
/// have the lease's right to files.
const CONTROLLING: [&str; 4] = [
    "Input.dispatchMouseEvent",
    "Input.dispatchKeyEvent",
    "Input.imeSetComposition",
    "Input.insertText",
];

const TYPING: [&str; 4] = [
    "Input.dispatchKeyEvent",
    "Input.imeSetComposition",
    "Input.insertText",
    "Tabmux.paste",
];

#[derive(Default)]
pub(crate) struct Viewers {
    /// The calls that are answered with a success when their timer fires.
    late_replies: BTreeMap<u64, Caller>,
    /// For each connection, the session on which it last called `Tabmux.ask`.
    asking_sessions: BTreeMap<ConnectionId, CdpSessionId>,
    file_choosers: scripts::FileChoosers,
    challenges: passwords::Challenges,
}

impl Viewers {
    pub(crate) fn forget_connection(&mut self, connection: ConnectionId) {
        self.asking_sessions.remove(&connection);
    }

    pub(crate) fn len(&self) -> usize {
        self.late_replies.len()
            + self.asking_sessions.len()
            + self.file_choosers.len()
            + self.challenges.len()
    }
}

impl Mux {
    /// A viewer's calls pass this before the policy. With no script and no cookies, a link to a view gives no more than
    /// a look over the agent's shoulder and a turn at its keyboard.
    pub(crate) fn serve_viewer(
        &mut self,
        caller: Caller,
        request: &Request,
    ) -> Result<(), CdpError> {
        let has_control = self.handovers.controller(caller.lease) == Some(caller.connection);
        if has_control {
            self.handovers
                .note_viewer(caller.lease, is_act(request), self.now);
        }
        if has_control && TYPING.contains(&&*request.method) {
            self.note_typing(&caller.session);
        }
        match &*request.method {
            "Tabmux.takeControl" => self.take_control(caller, request),
            "Tabmux.giveBack" => {
                self.give_back_control(caller.lease, caller.connection);
                self.reply(&caller, Ok(object! {}));
                Ok(())
            }
            "Tabmux.getControl" => {
                let control = self.control_as_seen_by(caller.lease, caller.connection);
                self.reply(&caller, Ok(control));
                Ok(())
            }
            "Page.startScreencast" => {
                self.show_open_dialog(&caller);
                self.apply_policy(caller, request)
            }
            method if WATCHING.contains(&method) => self.apply_policy(caller, request),
            _ if !has_control => Err(CdpError::refused(ONLY_WATCHING)),
            ANSWER_DIALOG => self.answer_dialog(caller, request),
            "Tabmux.describe" => self.help_in_page(caller, "describe", request),
            "Tabmux.choose" => self.help_in_page(caller, "choose", request),
            "Tabmux.paste" => self.paste(caller, request),
            "Tabmux.giveFiles" => self.give_files(caller, request),
            "Tabmux.givePassword" => self.give_password(&caller, request),
            "Tabmux.goBack" => self.go_through_history(caller, -1),
            "Tabmux.goForward" => self.go_through_history(caller, 1),
            // `Page.reload` itself can carry a script.
            "Tabmux.reload" => {
                self.page_in_bounds(&caller)?;
                self.forward_raw(caller, "Page.reload", b"{}");
                Ok(())
            }
            method if CONTROLLING.contains(&method) => self.apply_policy(caller, request),
            _ => Err(CdpError::refused(ONLY_WATCHING)),
        }
    }

    fn go_through_history(&mut self, caller: Caller, step: isize) -> Result<(), CdpError> {
        let page = self.page_in_bounds(&caller)?;
        let watch = self
            .helpers
            .watch_of(&page)
            .ok_or_else(CdpError::no_target)?;
        self.call(
            Some(&watch),
            "Page.getNavigationHistory",
            object! {},
            move |mux, outcome| {
                let history = outcome.unwrap_or_default();
                let entries: Vec<Object> = history.get("entries").unwrap_or_default();
                let current: usize = history.get("currentIndex").unwrap_or_default();
                match current
                    .checked_add_signed(step)
                    .and_then(|index| entries.get(index))
                {
                    Some(entry) if mux.sessions.contains(&caller.session) => {
                        let params = object! {"entryId": entry.raw("id")};
                        mux.forward_raw(caller, "Page.navigateToHistoryEntry", &params.to_vec());
                    }
                    _ => mux.reply(&caller, Err(CdpError::refused("there is no page to go to"))),
                }
            },
        );
        Ok(())
    }

    /// Call when control has changed. Chrome's own prompts go to the view for as long as the person has it.
    pub(crate) fn redirect_prompts_of(&mut self, lease: LeaseId) {
        if !self.is_controlled(lease) {
            self.viewers.file_choosers.forget(lease);
            self.viewers.challenges.forget(lease);
        }
        for id in self.targets.select_of(lease, Target::shows_document) {
            self.redirect_prompts_in(&id);
        }
    }

    pub(crate) fn redirect_prompts_in(&mut self, id: &TargetId) {
        self.update_file_pickers(id);
        if self.targets.get(id).is_some_and(Target::is_page) {
            self.intercept_challenges(id, self.is_in_persons_hands(id));
        }
    }

    /// Whether the person has control of the target's lease.
    pub(crate) fn is_in_persons_hands(&self, id: &TargetId) -> bool {
        self.targets
            .owner(id)
            .is_some_and(|lease| self.is_controlled(lease))
    }

    fn emit_to_controller(&mut self, lease: LeaseId, method: &str, params: &Object) {
        if let Some(viewer) = self.handovers.controller(lease)
            && let Some(root) = self.connections.root(viewer)
        {
            self.emit(&root, method, params);
        }
    }

    pub(crate) fn reply_after(&mut self, caller: Caller, delay: Duration) {
        let number = self.next_serial();
        self.viewers.late_replies.insert(number, caller);
        self.set_timer(Timer::LateReply(number), delay);
    }

    pub(crate) fn send_late_reply(&mut self, number: u64) {
        if let Some(caller) = self.viewers.late_replies.remove(&number) {
            self.reply(&caller, Ok(object! {}));
        }
    }

    /// Tells each of the lease's views who has control.
    pub(crate) fn announce_control(&mut self, lease: LeaseId) {
        for connection in self.connections.of(lease) {
            if self.connections.is_viewer(connection)
                && let Some(root) = self.connections.root(connection)
            {
                let control = self.control_as_seen_by(lease, connection);
                self.emit(&root, "Tabmux.controlChanged", &control);
            }
        }
    }

    fn control_as_seen_by(&self, lease: LeaseId, viewer: ConnectionId) -> Object {
        let holder = match self.handovers.controller(lease) {
            None => "agent",
            Some(holder) if holder == viewer => "this view",
            Some(_) => "another view",
        };
        object! {"holder": holder}
    }

    pub(crate) fn ask_person(&mut self, call: Call) -> Result<(), CdpError> {
        let Caller {
            connection, lease, ..
        } = call.caller;
        let session = call.caller.session.clone();
        self.note_present_page(&call.caller);
        let params = call.params.to_vec();
        let ticket =
            self.await_host(lease, move |mux, outcome| mux.reply(&call.caller, outcome))?;
        self.viewers.asking_sessions.insert(connection, session);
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
        self.announce_ask_with_notice(connection, link, None);
    }

    /// Internal to tabmux. The `notice` is for an agent that must itself tell the person.
    #[doc(hidden)]
    pub fn announce_ask_with_notice(
        &mut self,
        connection: ConnectionId,
        link: &str,
        notice: Option<&str>,
    ) {
        let Some(root) = self.connections.root(connection) else {
            return;
        };
        let params = object! {"link": link, "notice": notice};
        // Playwright and Puppeteer show their users only the events of a session that those have opened.
        if let Some(session) = self.viewers.asking_sessions.remove(&connection)
            && session != root
        {
            self.emit(&session, "Tabmux.asked", &params);
        }
        self.emit(&root, "Tabmux.asked", &params);
    }
}

/// Whether the call of a viewer that has control may change a page. A pointer that only passes over it does not.
fn is_act(request: &Request) -> bool {
    match &*request.method {
        "Input.dispatchMouseEvent" => {
            let kind: Option<String> = Object::parse_or_empty(&request.params).get("type");
            kind.as_deref() != Some("mouseMoved")
        }
        "Tabmux.takeControl" | "Tabmux.giveBack" | "Tabmux.getControl" | "Tabmux.describe" => false,
        method => !WATCHING.contains(&method),
    }
}
