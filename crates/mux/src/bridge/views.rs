//! Many sessions on a target that has one.

use super::{
    Bridge, HUB, NO_REPLY,
    settings::{Settings, is_switch_off},
};
use crate::{
    ids::CdpSessionId,
    mux::upstream::Outcome,
    wire::{
        CdpError,
        object::{Object, object},
    },
};

const START_SCREENCAST: &str = "Page.startScreencast";

pub(super) struct View {
    pub real: CdpSessionId,
    /// Whether it is on the made-up tab target, which can do nothing but lead to the page.
    pub on_tab: bool,
    parent: CdpSessionId,
    pub settings: Settings,
}

impl Bridge {
    /// Oldest first.
    pub(super) fn views_of(
        &self,
        real: &CdpSessionId,
        wanted: impl Fn(&View) -> bool,
    ) -> Vec<CdpSessionId> {
        self.views
            .iter()
            .filter(|(_, view)| view.real == *real && wanted(view))
            .map(|(id, _)| id.clone())
            .collect()
    }

    fn add_view(
        &mut self,
        parent: &CdpSessionId,
        real: &CdpSessionId,
        on_tab: bool,
    ) -> CdpSessionId {
        self.serial += 1;
        let id = CdpSessionId::from(format!("B{:031X}", self.serial).as_str());
        self.views.insert(
            id.clone(),
            View {
                real: real.clone(),
                on_tab,
                parent: parent.clone(),
                settings: Settings::default(),
            },
        );
        id
    }

    pub(super) fn attach(&mut self, params: &Object) -> Outcome {
        let (real, on_tab) = self.find(params)?;
        Ok(object! {"sessionId": self.add_view(&HUB.into(), &real, on_tab)})
    }

    /// Auto-attaches a view to something below it, once.
    pub(super) fn nest(&mut self, parent: &CdpSessionId, real: &CdpSessionId, waiting: bool) {
        if self
            .views_of(real, |view| view.parent == *parent)
            .is_empty()
        {
            let (view, info) = (
                self.add_view(parent, real, false),
                self.reals[real].info(false),
            );
            self.emit(
                Some(parent),
                "Target.attachedToTarget",
                &object! {"sessionId": view, "targetInfo": info, "waitingForDebugger": waiting},
            );
        }
    }

    fn below(&self, parent: &CdpSessionId) -> Vec<CdpSessionId> {
        self.views
            .iter()
            .filter(|(_, view)| view.parent == *parent)
            .map(|(id, _)| id.clone())
            .collect()
    }

    pub(super) fn drop_view(&mut self, id: &CdpSessionId) {
        let Some(View {
            real,
            on_tab,
            parent,
            ..
        }) = self.views.remove(id)
        else {
            return;
        };
        let target = self.reals.get(&real).map(|real| real.target_id(on_tab));
        self.emit(
            Some(&parent),
            "Target.detachedFromTarget",
            &object! {"sessionId": id, "targetId": target},
        );
    }

    /// Ends a view, and as far as possible what it has set.
    pub(super) fn detach(&mut self, id: &CdpSessionId) -> Object {
        self.below(id)
            .iter()
            .for_each(|child| _ = self.detach(child));
        let Some(view) = self.views.get_mut(id) else {
            return object! {};
        };
        let (real, settings) = (view.real.clone(), std::mem::take(&mut view.settings));
        self.drop_view(id);
        // The one that stays is the multiplexer's own.
        let was_last =
            self.views_of(&real, |view| !view.on_tab).len() <= 1 && *self.tab_of(&real) == real;
        if was_last && settings.replay().next().is_some() {
            self.reattach(&real);
            return object! {};
        }
        for domain in settings.domains() {
            self.call_on_real(NO_REPLY, &real, &format!("{domain}.disable"), b"{}");
        }
        if settings.get(START_SCREENCAST).is_some() {
            self.call_on_real(NO_REPLY, &real, "Page.stopScreencast", b"{}");
        }
        object! {}
    }

    pub(super) fn command_on_view(
        &mut self,
        id: i32,
        session: &CdpSessionId,
        method: &str,
        params: &[u8],
    ) {
        let Some(view) = self.views.get_mut(session) else {
            return self.answer(id, Err(CdpError::no_session()));
        };
        let real = view.real.clone();
        if method == "Target.detachFromTarget" {
            let child = serde_json::from_slice::<Object>(params)
                .unwrap_or_default()
                .required("sessionId");
            let outcome = child.map(|child| self.detach(&child));
            return self.answer(id, outcome);
        }
        if view.on_tab {
            match method {
                "Target.setAutoAttach" => self.nest(session, &real, false),
                "Runtime.runIfWaitingForDebugger" => {}
                _ => {
                    return self.answer(
                        id,
                        Err(CdpError::new(-32601, format!("'{method}' wasn't found"))),
                    );
                }
            }
            return self.answer(id, Ok(object! {}));
        }
        // Before this call is recorded, or it would be made twice.
        self.reattach_if_lost(&self.tab_of(&real).clone());
        let Some(view) = self.views.get_mut(session) else {
            return;
        };
        let is_new = view.settings.record(method, params);
        if method == "Runtime.enable" && is_new {
            for context in self.reals[&real].contexts.clone() {
                self.emit(
                    Some(session),
                    "Runtime.executionContextCreated",
                    &object! {"context": context},
                );
            }
        } else if method == "Target.setAutoAttach" && view.settings.auto_attaches() {
            self.children(Some(&real))
                .iter()
                .for_each(|child| self.nest(session, child, false));
        }
        self.call_on_real(id, &real, method, params);
    }

    /// Makes the call, but turns nothing off that another view has on.
    fn call_on_real(&mut self, id: i32, real: &CdpSessionId, method: &str, params: &[u8]) {
        let mut all = self
            .views
            .values()
            .filter(|view| view.real == *real)
            .map(|view| &view.settings);
        if method == START_SCREENCAST || method == "Page.stopScreencast" {
            // There is one camera. The latest view has it, so a client wins over our own tiny screencast.
            let Some(latest) = all
                .rev()
                .find_map(|settings| settings.get(START_SCREENCAST))
                .map(<[u8]>::to_vec)
            else {
                return self.send_to_extension(id, Some(real), method, params);
            };
            self.send_to_extension(NO_REPLY, Some(real), "Page.stopScreencast", b"{}");
            return self.send_to_extension(id, Some(real), START_SCREENCAST, &latest);
        }
        let opposite = method
            .strip_suffix(".disable")
            .map(|domain| format!("{domain}.enable"));
        let opposite = opposite
            .as_deref()
            .or_else(|| is_switch_off(method, params).then_some(method));
        if opposite.is_some_and(|on| all.any(|settings| settings.get(on).is_some())) {
            return self.answer(id, Ok(object! {}));
        }
        if method == "Runtime.disable" {
            self.reals
                .entry(real.clone())
                .and_modify(|real| real.contexts.clear());
        }
        self.send_to_extension(id, Some(real), method, params);
    }
}
