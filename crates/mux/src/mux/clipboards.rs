//! A clipboard for each lease of a headless browser, as a Chrome of its own would give it.
//!
//! Chrome has one clipboard. So the leases that use it take turns: a call that may touch it waits until a page of ours
//! has put that lease's contents there. A lease that never uses it waits for nothing.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use super::{Mux, call::Caller, upstream::Then};
use crate::{
    address::BLANK,
    ids::{CdpSessionId, ContextId, LeaseId, TargetId},
    tables::timers::Timer,
    wire::{CdpError, input, object::object, request::Request},
};

/// A click may start a copy that ends just after the click is answered.
const GRACE: Duration = Duration::from_millis(30);
/// A call that takes longer is waiting for something else, such as a dialog.
const LONGEST_TURN: Duration = Duration::from_millis(500);
const LOOK_INTERVAL: Duration = Duration::from_millis(10);
const LONGEST_SWAP: Duration = Duration::from_secs(10);

const SWAP: &str = include_str!("../../assets/swap-clipboard.js");

#[derive(Default)]
pub(crate) struct Clipboards {
    users: BTreeSet<LeaseId>,
    /// The leases that have given input, and so may have copied something before they counted as users.
    typists: BTreeSet<LeaseId>,
    /// Whether any lease ever has.
    has_had_input: bool,
    /// The user whose contents Chrome's clipboard has.
    holder: Option<LeaseId>,
    latest_use: Option<Use>,
    waiting: VecDeque<(Caller, Request)>,
    /// The number of the swap that is under way, and the lease that it is for.
    swap: Option<(u64, Option<LeaseId>)>,
    /// The context of our page, and a session on that page.
    page: Option<(ContextId, CdpSessionId)>,
}

/// A call of the holder's that may touch the clipboard.
struct Use {
    session: CdpSessionId,
    began: Duration,
    last_seen_pending: Duration,
}

impl Clipboards {
    pub(crate) fn len(&self) -> usize {
        self.users.len()
            + self.typists.len()
            + self.waiting.len()
            + usize::from(self.page.is_some())
    }

    fn is_waiting(&self, lease: LeaseId) -> bool {
        self.waiting.iter().any(|(caller, _)| caller.lease == lease)
    }
}

impl Mux {
    /// An agent's calls pass this before the policy.
    pub(crate) fn serve_with_own_clipboard(
        &mut self,
        caller: Caller,
        request: Request,
    ) -> Result<(), CdpError> {
        // A browser with a window has the desktop's clipboard, as any other would.
        if self.settings.headed || self.usage.has_one_lease || !self.capabilities.may_open_own_tabs
        {
            return self.apply_policy(caller, &request);
        }
        let lease = caller.lease;
        let state = &mut self.clipboards;
        if !state.users.contains(&lease) && shows_use(&request) {
            state.users.insert(lease);
            let has_no_others_contents = state.typists.contains(&lease) || !state.has_had_input;
            if state.holder.is_none() && state.swap.is_none() && has_no_others_contents {
                state.holder = Some(lease);
            }
        }
        if request.method.starts_with("Input.") {
            state.typists.insert(lease);
            state.has_had_input = true;
        }
        if !state.users.contains(&lease) || !(state.is_waiting(lease) || may_touch(&request)) {
            return self.apply_policy(caller, &request);
        }
        if state.holder == Some(lease) && state.waiting.is_empty() && state.swap.is_none() {
            return self.serve_holder(caller, &request);
        }
        state.waiting.push_back((caller, request));
        self.pass_clipboard();
        Ok(())
    }

    fn serve_holder(&mut self, caller: Caller, request: &Request) -> Result<(), CdpError> {
        self.clipboards.latest_use = Some(Use {
            session: caller.session.clone(),
            began: self.now,
            last_seen_pending: self.now,
        });
        self.apply_policy(caller, request)
    }

    /// Gives the clipboard to the lease that has waited longest, once its holder has finished with it.
    pub(crate) fn pass_clipboard(&mut self) {
        let Some((next, _)) = self.clipboards.waiting.front() else {
            return;
        };
        let next = next.lease;
        if self.clipboards.swap.is_some() {
            return;
        }
        if self.is_clipboard_in_use() {
            self.set_timer(Timer::PassClipboard, LOOK_INTERVAL);
        } else {
            self.swap_clipboard(Some(next));
        }
    }

    fn is_clipboard_in_use(&mut self) -> bool {
        let Some(latest) = &mut self.clipboards.latest_use else {
            return false;
        };
        if self.upstream.has_client_call_on(&latest.session) {
            latest.last_seen_pending = self.now;
        }
        self.now < latest.last_seen_pending + GRACE && self.now < latest.began + LONGEST_TURN
    }

    /// With `None`, the clipboard is emptied.
    fn swap_clipboard(&mut self, coming: Option<LeaseId>) {
        let number = self.next_serial();
        self.clipboards.swap = Some((number, coming));
        self.set_timer(Timer::GiveUpClipboardSwap, LONGEST_SWAP);
        let state = &self.clipboards;
        let users: Vec<_> = state.users.iter().map(|lease| lease.0).collect();
        let arguments = serde_json::json!([
            state.holder.map(|lease| lease.0),
            coming.map(|lease| lease.0),
            users
        ]);
        let expression = format!("{SWAP}; swap(...{arguments})");
        self.with_clipboard_page(move |mux, session| {
            // The calls that wait are served all the same. The failure is in the log.
            let Ok(session) = session else {
                mux.finish_clipboard_swap(number);
                return;
            };
            let params = object! {"expression": expression, "awaitPromise": true};
            mux.call(Some(&session), "Runtime.evaluate", params, move |mux, _| {
                mux.finish_clipboard_swap(number)
            });
        });
    }

    pub(crate) fn give_up_clipboard_swap(&mut self) {
        self.close_clipboard_page();
        if let Some((number, _)) = self.clipboards.swap {
            self.finish_clipboard_swap(number);
        }
    }

    fn finish_clipboard_swap(&mut self, number: u64) {
        let Some((_, coming)) = self
            .clipboards
            .swap
            .take_if(|(latest, _)| *latest == number)
        else {
            return;
        };
        self.timers.cancel(&Timer::GiveUpClipboardSwap);
        self.clipboards.holder = coming;
        self.clipboards.latest_use = None;
        if let Some(lease) = coming
            && !self.clipboards.users.contains(&lease)
        {
            self.forget_clipboard_of(lease);
            return;
        }
        for (caller, request) in std::mem::take(&mut self.clipboards.waiting) {
            if Some(caller.lease) != coming {
                self.clipboards.waiting.push_back((caller, request));
            } else if !self.sessions.contains(&caller.session) {
                self.reply(&caller, Err(CdpError::no_session()));
            } else if self.is_controlled(caller.lease) {
                // The person has taken control while the call waited here.
                self.serve(caller, request);
            } else if let Err(error) = self.serve_holder(caller.clone(), &request) {
                self.reply(&caller, Err(error));
            }
        }
        self.pass_clipboard();
        self.close_clipboard_page_if_unused();
    }

    /// What an ended lease has copied must not wait for the next one.
    pub(crate) fn forget_clipboard_of(&mut self, lease: LeaseId) {
        let state = &mut self.clipboards;
        state.users.remove(&lease);
        state.typists.remove(&lease);
        state.waiting.retain(|(caller, _)| caller.lease != lease);
        if state.holder == Some(lease) && state.swap.is_none() {
            state.holder = None;
            self.swap_clipboard(None);
        }
        self.close_clipboard_page_if_unused();
    }

    fn close_clipboard_page_if_unused(&mut self) {
        if self.clipboards.users.is_empty() && self.clipboards.swap.is_none() {
            self.close_clipboard_page();
        }
    }

    fn close_clipboard_page(&mut self) {
        if let Some((context, session)) = self.clipboards.page.take() {
            self.fail_calls_on(&session);
            self.dispose_unlisted_context(&context);
        }
    }

    fn dispose_unlisted_context(&mut self, context: &ContextId) {
        let params = object! {"browserContextId": context};
        self.call_and_forget(None, "Target.disposeBrowserContext", params);
    }

    /// The page has a context of its own, which is no lease's. The next daemon disposes of any such.
    fn with_clipboard_page(&mut self, then: impl Then<Result<CdpSessionId, CdpError>>) {
        if let Some((_, session)) = self.clipboards.page.clone() {
            then(self, Ok(session));
            return;
        }
        self.create_context(object! {}, |mux, context| match context {
            Ok(context) => mux.open_clipboard_page(context, then),
            Err(error) => then(mux, Err(error)),
        });
    }

    fn open_clipboard_page(
        &mut self,
        context: ContextId,
        then: impl Then<Result<CdpSessionId, CdpError>>,
    ) {
        let permissions = ["clipboardReadWrite", "clipboardSanitizedWrite"];
        let params = object! {"permissions": permissions, "browserContextId": context};
        self.call_and_forget(None, "Browser.grantPermissions", params);

        let params = object! {"url": BLANK, "browserContextId": context};
        let load = move |mux: &mut Mux, session: Result<CdpSessionId, CdpError>| {
            let Ok(session) = session else {
                mux.dispose_unlisted_context(&context);
                then(mux, session);
                return;
            };
            mux.close_clipboard_page();
            mux.clipboards.page = Some((context, session.clone()));
            // Only a secure page has `navigator.clipboard`, and a file counts as one.
            let params = object! {"url": mux.settings.card_url};
            mux.call(
                Some(&session.clone()),
                "Page.navigate",
                params,
                |mux, outcome| then(mux, outcome.map(|_| session)),
            );
        };
        self.call(
            None,
            "Target.createTarget",
            params,
            |mux, outcome| match outcome.and_then(|result| result.required::<TargetId>("targetId"))
            {
                Ok(page) => {
                    mux.attach(&page, load);
                }
                Err(error) => load(mux, Err(error)),
            },
        );
    }
}

/// Whether the call shows that its lease uses the clipboard.
fn shows_use(request: &Request) -> bool {
    match &*request.method {
        "Browser.grantPermissions" | "Browser.setPermission" => mentions(request, "clipboard"),
        "Runtime.evaluate" | "Runtime.callFunctionOn" => mentions(request, "navigator.clipboard"),
        "Input.dispatchKeyEvent" => request
            .object()
            .is_ok_and(|params| input::uses_clipboard(&params) == Ok(true)),
        _ => false,
    }
}

fn may_touch(request: &Request) -> bool {
    match &*request.method {
        "Runtime.evaluate" | "Runtime.callFunctionOn" => {
            mentions(request, "lipboard") || mentions(request, "execCommand")
        }
        method => method.starts_with("Input."),
    }
}

fn mentions(request: &Request, text: &str) -> bool {
    memchr::memmem::find(&request.params, text.as_bytes()).is_some()
}
