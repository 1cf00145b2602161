//! Passing a lease's tabs from its agent to the person, and back.
//!
//! While the person has control, each of the agent's calls that has an [`Effect`] waits. When control comes back:
//!
//! | The call | The person has not acted | The person has acted |
//! |---|---|---|
//! | A distraction or a resize | is sent | is sent |
//! | A library's search for an element | is sent | fails |
//! | Input, a navigation, or any other script or action | fails | fails |
//!
//! An action is never sent late, since CDP has no way for a client to say that it has given up on a call. A library's
//! click begins with a script that only looks, so that one goes on if its client still wants it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use super::{Mux, call::Caller, dialogs::ANSWER_DIALOG};
use crate::{
    ids::{CdpSessionId, ConnectionId, LeaseId, TargetId},
    limits,
    policy::effects::{self, Effect, KnownScript},
    tables::{targets::Target, timers::Timer},
    wire::{CdpError, object::object, request::Request},
};

/// This is less than the 30 seconds after which most clients give up, so that the agent learns the reason.
const LONGEST_WAIT: Duration = Duration::from_millis(19_500);
/// A library that has been answered makes the next call of the same action within this time.
const NEXT_STEP_WITHIN: Duration = Duration::from_millis(300);
/// A click is several calls, which a client sends together.
const BURST: Duration = Duration::from_millis(200);
/// A view whose network has gone may never be seen to close. A phone lets a hidden page speak once a minute.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

/// A person whose connection breaks may be in the middle of a password, and their view is back in a second or two.
const RETURN_WITHIN: Duration = Duration::from_secs(5);

const HAS_CONTROL: &str = "a person has control of this browser, so the call was not sent. \
    Wait for them to finish, look at the page again, and then retry";
const HAD_CONTROL: &str = "a person has had control of this browser, so the call was not sent. \
    They have given it back: look at the page again, and then retry";

#[derive(Default)]
pub(crate) struct Handovers {
    controls: BTreeMap<LeaseId, Control>,
    /// The connections whose client is known to be Playwright.
    playwrights: BTreeSet<ConnectionId>,
    /// The clients whose latest script was a step of one of Playwright's actions.
    actions: BTreeMap<ConnectionId, ActionUnderWay>,
    /// The pages that the person may have changed, and at which their agent has not looked since. Each has the time at
    /// which the agent was told so, if it has been.
    unseen: BTreeMap<TargetId, Option<Duration>>,
}

struct Control {
    viewer: ConnectionId,
    /// What the view calls itself, on each of its connections.
    view_name: Option<String>,
    began: Duration,
    /// Control ends at this time, unless the view is heard from before.
    deadline: Duration,
    person_has_acted: bool,
    /// Whether an action of the agent's has failed for the person's sake. A script's failure may go unseen in a poll.
    agent_knows: bool,
    /// The oldest comes first.
    held: VecDeque<HeldCall>,
    held_bytes: usize,
}

struct HeldCall {
    caller: Caller,
    request: Request,
    effect: Effect,
}

struct ActionUnderWay {
    has_guard: bool,
    last_answered: Duration,
}

impl HeldCall {
    fn size(&self) -> usize {
        self.request.params.len() + size_of::<Self>()
    }
}

impl Handovers {
    pub(crate) fn controller(&self, lease: LeaseId) -> Option<ConnectionId> {
        Some(self.controls.get(&lease)?.viewer)
    }

    pub(crate) fn note_answer(&mut self, connection: ConnectionId, now: Duration) {
        if let Some(action) = self.actions.get_mut(&connection) {
            action.last_answered = now;
        }
    }

    /// Call for each call of the viewer that has control.
    pub(crate) fn note_viewer(&mut self, lease: LeaseId, has_acted: bool, now: Duration) {
        if let Some(control) = self.controls.get_mut(&lease) {
            control.deadline = now + LONGEST_SILENCE;
            control.person_has_acted |= has_acted;
        }
    }

    pub(crate) fn forget_page(&mut self, page: &TargetId) {
        self.unseen.remove(page);
    }

    pub(crate) fn len(&self) -> usize {
        self.controls.len() + self.playwrights.len() + self.actions.len() + self.unseen.len()
    }

    fn is_halfway(&self, connection: ConnectionId, now: Duration) -> bool {
        self.actions
            .get(&connection)
            .is_some_and(|action| action.has_guard || now < action.last_answered + NEXT_STEP_WITHIN)
    }
}

impl Mux {
    pub fn is_controlled(&self, lease: LeaseId) -> bool {
        self.handovers.controls.contains_key(&lease)
    }

    /// A view takes control from the agent, or from another view. One that only means to `resume` after a break in its
    /// connection takes it from no other. The reply says whether the agent has had no turn since this view's last.
    pub(crate) fn take_control(
        &mut self,
        caller: Caller,
        request: &Request,
    ) -> Result<(), CdpError> {
        limits::SETTING_BYTES.check(request.params.len())?;
        let params = request.object()?;
        let view_name: Option<String> = params.optional("view")?;
        let lease = caller.lease;
        let earlier = self.handovers.controls.get(&lease);
        let is_unbroken =
            earlier.is_some_and(|control| view_name.is_some() && control.view_name == view_name);
        if params.flag("resume")? && earlier.is_some() && !is_unbroken {
            return Err(CdpError::refused("another view has control"));
        }
        let new = Control {
            viewer: caller.connection,
            view_name: None,
            began: self.now,
            deadline: self.now,
            person_has_acted: false,
            agent_knows: false,
            held: VecDeque::new(),
            held_bytes: 0,
        };
        let control = self.handovers.controls.entry(lease).or_insert(new);
        control.viewer = caller.connection;
        control.view_name = view_name;
        control.deadline = self.now + LONGEST_SILENCE;
        self.set_timer(Timer::Control(lease), LONGEST_SILENCE);
        self.on_control_changed(lease);
        let connections = self.connections.of(lease);
        let is_halfway = |id: &ConnectionId| self.handovers.is_halfway(*id, self.now);
        if !is_unbroken && connections.iter().any(is_halfway) {
            // The action's client has this long to take its guard out of the page.
            self.reply_after(caller, NEXT_STEP_WITHIN);
        } else {
            self.reply(&caller, Ok(object! {"isUnbroken": is_unbroken}));
        }
        Ok(())
    }

    /// An agent's calls pass this before the policy.
    pub(crate) fn serve_agent(&mut self, caller: Caller, request: Request) -> Result<(), CdpError> {
        let playwrights = &mut self.handovers.playwrights;
        if !playwrights.contains(&caller.connection)
            && effects::is_playwrights(&request.method, &request.params)
        {
            playwrights.insert(caller.connection);
        }
        if !self.is_controlled(caller.lease) {
            self.require_look_before_input(&caller, &request)?;
            return self.pass_agents_call(caller, request);
        }
        if &*request.method == ANSWER_DIALOG {
            return self.defer_answer_to_dialog(&caller, &request);
        }
        let effect = effects::effect_of(&request.method, &request.params);
        if self.may_pass_under_control(&caller, effect) {
            return self.pass_agents_call(caller, request);
        }
        // Playwright takes its guard away when a step fails, and begins the action again. That then waits.
        let is_later_step = &*request.method == "DOM.scrollIntoViewIfNeeded"
            || self.handovers.is_halfway(caller.connection, self.now);
        if is_later_step && matches!(effect, Effect::Action | Effect::Release) {
            return Err(CdpError::refused(HAS_CONTROL));
        }
        self.hold_call(HeldCall {
            caller,
            request,
            effect,
        })
    }

    fn pass_agents_call(&mut self, caller: Caller, request: Request) -> Result<(), CdpError> {
        if effects::is_script(&request.method) {
            let script = effects::known_script(&request.method, &request.params);
            if script == Some(KnownScript::Upload) {
                self.note_uploads_in_script(&caller, &request.params);
            }
            self.follow_action(caller.connection, script);
        }
        self.serve_with_own_clipboard(caller, request)
    }

    fn follow_action(&mut self, connection: ConnectionId, script: Option<KnownScript>) {
        let has_guard = match script {
            Some(KnownScript::BeginGuard) => true,
            Some(KnownScript::Step | KnownScript::Upload) => false,
            Some(KnownScript::Library) => return,
            Some(KnownScript::EndGuard) | None => {
                self.handovers.actions.remove(&connection);
                return;
            }
        };
        let action = ActionUnderWay {
            has_guard,
            last_answered: self.now,
        };
        self.handovers.actions.insert(connection, action);
    }

    fn may_pass_under_control(&self, caller: &Caller, effect: Effect) -> bool {
        let Some(control) = self.handovers.controls.get(&caller.lease) else {
            return true;
        };
        match effect {
            Effect::None => true,
            // A popup that the person opens must be set up, or its client would never be able to use it.
            Effect::Resize => self
                .page_of_session(&caller.session)
                .and_then(|page| self.targets.get(&page))
                .is_some_and(|page| page.appeared > control.began),
            // What was pressed before the person came must not stay down.
            Effect::Release => !control.person_has_acted && control.held.is_empty(),
            Effect::Distraction | Effect::Search | Effect::Script | Effect::Action => false,
        }
    }

    /// An agent that has not heard of the person's turn may have chosen where to click from an old picture.
    fn require_look_before_input(
        &mut self,
        caller: &Caller,
        request: &Request,
    ) -> Result<(), CdpError> {
        if self.handovers.unseen.is_empty() {
            return Ok(());
        }
        let Some(page) = self.page_of_session(&caller.session) else {
            return Ok(());
        };
        let Some(told_at) = self.handovers.unseen.get_mut(&page) else {
            return Ok(());
        };
        let is_input = request.method.starts_with("Input.");
        if is_input && self.now < *told_at.get_or_insert(self.now) + BURST {
            return Err(CdpError::refused(HAD_CONTROL));
        }
        if is_input || effects::is_look(&request.method, &request.params) {
            self.handovers.unseen.remove(&page);
        }
        Ok(())
    }

    fn hold_call(&mut self, call: HeldCall) -> Result<(), CdpError> {
        let lease = call.caller.lease;
        let Some(control) = self.handovers.controls.get_mut(&lease) else {
            return Err(CdpError::refused(HAD_CONTROL));
        };
        limits::HELD_CALL_BYTES.check(control.held_bytes + call.size())?;
        control.held_bytes += call.size();
        control.held.push_back(call);
        self.set_timer(Timer::FailHeldCalls(lease), LONGEST_WAIT);
        Ok(())
    }

    pub(crate) fn fail_calls_that_waited_long(&mut self, lease: LeaseId) {
        while let Some(control) = self.handovers.controls.get_mut(&lease)
            && let Some(oldest) = control.held.pop_front()
        {
            let left = (oldest.caller.called_at + LONGEST_WAIT).saturating_sub(self.now);
            if !left.is_zero() {
                control.held.push_front(oldest);
                self.set_timer(Timer::FailHeldCalls(lease), left);
                return;
            }
            control.held_bytes -= oldest.size();
            control.agent_knows |= oldest.effect == Effect::Action;
            self.fail_plainly(&oldest.caller, HAS_CONTROL);
        }
    }

    /// Call before a client hears that a document of this session's has gone. Playwright would drop its waiting script
    /// then, and try again a moment later on the page that the person has gone to.
    pub(crate) fn fail_scripts_for_old_document(&mut self, session: &CdpSessionId) {
        let lease = self.sessions.get(session).map(|session| session.lease);
        let Some(control) = lease.and_then(|lease| self.handovers.controls.get_mut(&lease)) else {
            return;
        };
        if !control.person_has_acted {
            return;
        }
        let is_stale = |call: &HeldCall| {
            effects::is_script(&call.caller.method) && call.caller.session == *session
        };
        let (stale, others) = std::mem::take(&mut control.held)
            .into_iter()
            .partition::<VecDeque<_>, _>(is_stale);
        control.held = others;
        control.held_bytes -= stale.iter().map(HeldCall::size).sum::<usize>();
        for call in stale {
            self.fail_plainly(&call.caller, HAS_CONTROL);
        }
    }

    /// Playwright takes any protocol error of a script for a navigation, and tries again. An exception reaches its user.
    /// With agent-browser it is the other way round.
    pub(crate) fn fail_plainly(&mut self, caller: &Caller, why: &str) {
        let error = CdpError::refused(why);
        if !effects::is_script(&caller.method)
            || !self.handovers.playwrights.contains(&caller.connection)
        {
            self.reply(caller, Err(error));
            return;
        }
        let exception = object! {
            "type": "object",
            "subtype": "error",
            "className": "Error",
            "description": format!("Error: {}", error.message),
        };
        let details = object! {
            "exceptionId": 0,
            "text": error.message,
            "lineNumber": 0,
            "columnNumber": 0,
            "exception": exception,
        };
        let result = object! {"result": exception, "exceptionDetails": details};
        self.reply(caller, Ok(result));
    }

    pub(crate) fn end_control_if_silent(&mut self, lease: LeaseId) {
        let Some(control) = self.handovers.controls.get(&lease) else {
            return;
        };
        let left = control.deadline.saturating_sub(self.now);
        if left.is_zero() {
            self.end_control(lease);
        } else {
            self.set_timer(Timer::Control(lease), left);
        }
    }

    /// Call when a connection has gone, an agent's or a view's. Only a view that has a name can come back.
    pub(crate) fn forget_connection_in_handover(&mut self, lease: LeaseId, id: ConnectionId) {
        self.handovers.actions.remove(&id);
        self.handovers.playwrights.remove(&id);
        let control = self.handovers.controls.get_mut(&lease);
        let Some(control) = control.filter(|control| control.viewer == id) else {
            return;
        };
        if control.view_name.is_none() || !self.leases.is_live(lease) {
            self.end_control(lease);
            return;
        }
        control.deadline = self.now + RETURN_WITHIN;
        self.timers.cancel(&Timer::Control(lease));
        self.set_timer(Timer::Control(lease), RETURN_WITHIN);
    }

    pub(crate) fn give_back_control(&mut self, lease: LeaseId, viewer: ConnectionId) {
        if self.handovers.controller(lease) == Some(viewer) {
            self.end_control(lease);
        }
    }

    /// Internal to tabmux. Call when an agent's ask ends. It has its tabs back, and expects them to have changed.
    #[doc(hidden)]
    pub fn end_help(&mut self, lease: LeaseId) {
        self.end_control(lease);
        for page in self.targets.select_of(lease, Target::is_page) {
            self.handovers.forget_page(&page);
        }
    }

    pub(crate) fn end_control(&mut self, lease: LeaseId) {
        let Some(control) = self.handovers.controls.remove(&lease) else {
            return;
        };
        self.timers.cancel(&Timer::Control(lease));
        self.timers.cancel(&Timer::FailHeldCalls(lease));
        self.on_control_changed(lease);
        self.settle_open_dialogs(lease, control.person_has_acted);
        let mut agent_knows = control.agent_knows;
        for call in control.held {
            let is_still_good = match call.effect {
                Effect::None | Effect::Distraction | Effect::Resize => true,
                Effect::Search => !control.person_has_acted,
                Effect::Script | Effect::Release | Effect::Action => false,
            };
            if is_still_good {
                self.serve(call.caller, call.request);
            } else {
                agent_knows |= call.effect == Effect::Action;
                self.fail_plainly(&call.caller, HAD_CONTROL);
            }
        }
        if control.person_has_acted && !agent_knows {
            for page in self.targets.select_of(lease, Target::is_page) {
                self.handovers.unseen.insert(page, None);
            }
        }
    }

    /// Fails every call that waits for the person. Call before the lease's connections are closed.
    pub(crate) fn fail_held_calls(&mut self, lease: LeaseId, why: &str) {
        let Some(control) = self.handovers.controls.get_mut(&lease) else {
            return;
        };
        control.held_bytes = 0;
        for call in std::mem::take(&mut control.held) {
            self.fail_plainly(&call.caller, why);
        }
    }
}
