//! Many sessions on a target that has one.

use super::{
    Bridge, HUB, NO_REPLY,
    settings::{START_SCREENCAST, STOP_SCREENCAST, is_kept, undone_by},
    tables::{Level, View},
};
use crate::{
    grouped::subtree,
    ids::CdpSessionId,
    limits,
    wire::{
        CdpError, Outcome,
        object::{Object, object},
    },
};

/// The JavaScript contexts that a real session had announced when this view enabled `Runtime`.
pub(super) struct CatchUp {
    view: CdpSessionId,
    contexts: Vec<Object>,
}

impl Bridge {
    pub(super) fn attach(&mut self, params: &Object) -> Outcome {
        let (real, level) = self.reals.find(params)?;
        let view = self.views.add(&HUB.into(), &real, level);
        Ok(object! {"sessionId": view})
    }

    /// Attaches a view to something below it, once.
    pub(super) fn auto_attach(&mut self, parent: &CdpSessionId, id: &CdpSessionId, waiting: bool) {
        let Some(real) = self.reals.get(id) else {
            return;
        };
        if self.views.of(id).any(|(_, view)| view.parent == *parent) {
            return;
        }
        let info = real.info(Level::Content);
        let view = self.views.add(parent, id, Level::Content);
        let params = object! {"sessionId": view, "targetInfo": info, "waitingForDebugger": waiting};
        self.emit(Some(parent), "Target.attachedToTarget", &params);
    }

    pub(super) fn drop_view(&mut self, id: &CdpSessionId) -> Option<View> {
        let view = self.views.remove(id)?;
        let target = self
            .reals
            .get(&view.real)
            .map(|real| real.target_id(view.level));
        let params = object! {"sessionId": id, "targetId": target};
        self.emit(Some(&view.parent), "Target.detachedFromTarget", &params);
        Some(view)
    }

    /// Ends the view that a call names and all below it, the deepest first.
    pub(super) fn detach_named(&mut self, params: &Object) -> Outcome {
        let top: CdpSessionId = params.required("sessionId")?;
        let doomed = subtree(top, |id| self.views.children(id));
        for id in doomed.iter().rev() {
            if let Some(view) = self.drop_view(id) {
                self.undo_settings(&view);
            }
        }
        Ok(object! {})
    }

    /// Ends what a view had set, as far as that can be done without disturbing the others.
    fn undo_settings(&mut self, ended: &View) {
        let real = &ended.real;
        let remaining = self.views.select(real, |view| view.level == Level::Content);
        // The one that stays is the multiplexer's own.
        let was_last = remaining.len() <= 1 && self.reals.page_of(real) == *real;
        if was_last && !ended.settings.is_empty() {
            self.reattach(real);
            return;
        }
        for domain in ended.settings.domains() {
            self.call_on_real(NO_REPLY, real, &format!("{domain}.disable"), b"{}");
        }
        if ended.settings.get(START_SCREENCAST).is_some() {
            self.call_on_real(NO_REPLY, real, STOP_SCREENCAST, b"{}");
        }
    }

    pub(super) fn command_on_view(
        &mut self,
        id: i32,
        session: &CdpSessionId,
        method: &str,
        params: &[u8],
    ) {
        let Some(view) = self.views.get(session) else {
            self.answer(id, Err(CdpError::no_session()));
            return;
        };
        let real = view.real.clone();
        match (view.level, method) {
            (_, "Target.detachFromTarget") => {
                let outcome = self.detach_named(&Object::parse_or_empty(params));
                self.answer(id, outcome);
            }
            (Level::Tab, "Target.setAutoAttach") => {
                self.auto_attach(session, &real, false);
                self.answer(id, Ok(object! {}));
            }
            (Level::Tab, "Runtime.runIfWaitingForDebugger") => self.answer(id, Ok(object! {})),
            (Level::Tab, _) => {
                let error = CdpError::new(-32601, format!("'{method}' wasn't found"));
                self.answer(id, Err(error));
            }
            (Level::Content, _) => {
                if let Err(error) = self.require_room_for_setting(&real, method, params) {
                    self.answer(id, Err(error));
                    return;
                }
                // This comes before the call is recorded, or the call would be made twice.
                self.reattach_if_lost(&self.reals.page_of(&real));
                self.record_setting(id, session, method, params);
                self.call_on_real(id, &real, method, params);
            }
        }
    }

    fn require_room_for_setting(
        &self,
        real: &CdpSessionId,
        method: &str,
        params: &[u8],
    ) -> Result<(), CdpError> {
        if !is_kept(method) {
            return Ok(());
        }
        let mut count = 1;
        let mut bytes = params.len();
        for (_, view) in self.views.of(real) {
            for size in view.settings.sizes_besides(method) {
                count += 1;
                bytes += size;
            }
        }
        limits::TAB_SETTINGS.check(count)?;
        limits::TAB_SETTING_BYTES.check(bytes)
    }

    /// Notes what a call turns on, and tells the view what the real session has announced already.
    fn record_setting(&mut self, id: i32, session: &CdpSessionId, method: &str, params: &[u8]) {
        let Some(view) = self.views.get_mut(session) else {
            return;
        };
        let was_set = view.settings.get(method).is_some();
        view.settings.record(method, params);
        let real = view.real.clone();
        if method == "Runtime.enable" && !was_set {
            let contexts = self.reals.get(&real).map(|real| real.contexts.clone());
            let catch_up = CatchUp {
                view: session.clone(),
                contexts: contexts.unwrap_or_default(),
            };
            self.catching_up.insert(id, catch_up);
        } else if method == "Target.setAutoAttach" && view.settings.auto_attaches() {
            for child in self.reals.children(&real) {
                self.auto_attach(session, &child, false);
            }
        }
    }

    /// Chrome announces the contexts after its replies to earlier calls, and Playwright drops one that comes before
    /// the frame tree.
    pub(super) fn catch_up(&mut self, CatchUp { view, mut contexts }: CatchUp) {
        let Some(real) = self
            .views
            .get(&view)
            .and_then(|view| self.reals.get(&view.real))
        else {
            return;
        };
        // The view has heard by itself of those that came or went meanwhile.
        contexts.retain(|old| real.contexts.iter().any(|now| now.to_vec() == old.to_vec()));
        for context in contexts {
            let params = object! {"context": context};
            self.emit(Some(&view), "Runtime.executionContextCreated", &params);
        }
    }

    /// Makes the call, but turns nothing off that another view has on.
    fn call_on_real(&mut self, id: i32, real: &CdpSessionId, method: &str, params: &[u8]) {
        let is_screencast = method == START_SCREENCAST || method == STOP_SCREENCAST;
        if is_screencast && let Some(latest) = self.latest_setting(real, START_SCREENCAST) {
            // A session has one screencast. The latest view gets it, so a client wins over our own tiny one.
            self.send_to_extension(NO_REPLY, Some(real), STOP_SCREENCAST, b"{}");
            self.send_to_extension(id, Some(real), START_SCREENCAST, &latest);
            return;
        }
        if let Some(setting) = undone_by(method, params)
            && self.latest_setting(real, &setting).is_some()
        {
            self.answer(id, Ok(object! {}));
            return;
        }
        if method == "Runtime.disable"
            && let Some(real) = self.reals.get_mut(real)
        {
            real.contexts.clear();
        }
        self.send_to_extension(id, Some(real), method, params);
    }

    /// The params with which the newest view that has this setting made it.
    fn latest_setting(&self, real: &CdpSessionId, method: &str) -> Option<Vec<u8>> {
        let settings = self
            .views
            .of(real)
            .filter_map(|(_, view)| view.settings.get(method));
        settings.last().map(<[u8]>::to_vec)
    }
}
