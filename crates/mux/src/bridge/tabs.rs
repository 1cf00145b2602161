//! The extension's tabs and their real sessions: arriving, losing the debugger, getting it back, and leaving.

use std::collections::BTreeSet;

use super::{Bridge, NO_REPLY};
use crate::{
    extension::ExtensionMethod,
    grouped::subtree,
    ids::CdpSessionId,
    wire::{
        message::Message,
        object::{Object, object},
    },
};

impl Bridge {
    /// Takes an event that is on no session. Gives whether the multiplexer must see it too.
    pub(super) fn on_extension_event(&mut self, message: &Message) -> bool {
        let params = message.params();
        let page = params.get::<CdpSessionId>("targetId");
        match (ExtensionMethod::parse(message.method()), page) {
            (Some(ExtensionMethod::Tabs), _) => {
                self.reconcile(params.get("tabs").unwrap_or_default())
            }
            (Some(ExtensionMethod::Tab), _) => self.add_page(&params),
            (Some(ExtensionMethod::Gone), Some(page)) => self.remove(&page),
            (Some(ExtensionMethod::Moved), Some(page)) => self.update(&page, &params),
            (Some(ExtensionMethod::Attached), Some(page)) => self.start_afresh(&page),
            (Some(ExtensionMethod::Detached), Some(page)) => {
                if let Some(real) = self.reals.get_mut(&page) {
                    real.attached = false;
                }
                return true;
            }
            _ => return true,
        }
        false
    }

    fn add_page(&mut self, description: &Object) {
        let info: Object = description.get("targetInfo").unwrap_or_default();
        let Some(id) = info.get::<CdpSessionId>("targetId") else {
            return;
        };
        if self.reals.get(&id).is_some() {
            return;
        }
        self.reals.insert(&id, info, None);
        self.emit_info(&id, "Target.targetCreated");
        self.emit(None, ExtensionMethod::Granted.name(), description);
    }

    /// The extension has connected, and these are all its tabs.
    fn reconcile(&mut self, descriptions: Vec<Object>) {
        let held = self.held.take().unwrap_or_default();
        let mut missing: BTreeSet<_> = self.reals.pages().into_iter().collect();
        for description in descriptions {
            let info: Object = description.get("targetInfo").unwrap_or_default();
            let Some(id) = info.get::<CdpSessionId>("targetId") else {
                continue;
            };
            let was_known = missing.remove(&id);
            self.add_page(&description);
            self.update(&id, &info);
            // On a tab that is new to us, an earlier daemon's clients may have left anything.
            if !was_known || description.get("attached") != Some(true) {
                self.reattach(&id);
            }
        }
        for page in missing {
            self.remove(&page);
        }
        self.to_extension.extend(held);
    }

    fn update(&mut self, id: &CdpSessionId, changes: &Object) {
        let Some(real) = self.reals.get_mut(id) else {
            return;
        };
        for key in ["url", "title"] {
            if let Some(value) = changes.raw(key) {
                real.info.set(key, &value);
            }
        }
        self.emit_info(id, "Target.targetInfoChanged");
    }

    fn emit_info(&mut self, id: &CdpSessionId, method: &str) {
        let Some(real) = self.reals.get(id) else {
            return;
        };
        let infos: Vec<_> = real
            .levels()
            .iter()
            .map(|&level| real.info(level))
            .collect();
        for info in infos {
            self.emit(None, method, &object! {"targetInfo": info});
        }
    }

    /// Removes a real session and all below it, the deepest first.
    fn remove(&mut self, top: &CdpSessionId) {
        let doomed = subtree(top.clone(), |id| self.reals.children(id));
        for id in doomed.iter().rev() {
            for view in self.views.select(id, |_| true) {
                self.drop_view(&view);
            }
            let Some(real) = self.reals.remove(id) else {
                continue;
            };
            for &level in real.levels().iter().rev() {
                self.emit(
                    None,
                    "Target.targetDestroyed",
                    &object! {"targetId": real.target_id(level)},
                );
            }
        }
    }

    pub(crate) fn reattach_if_lost(&mut self, page: &CdpSessionId) {
        if self.reals.get(page).is_some_and(|real| !real.attached) {
            self.reattach(page);
        }
    }

    /// Has the extension start a new real session, with what the views have set.
    pub(super) fn reattach(&mut self, page: &CdpSessionId) {
        if let Some(real) = self.reals.get_mut(page) {
            real.attached = true;
        }
        let mut settings = Vec::new();
        for (_, view) in self.views.of(page) {
            settings.extend(view.settings.replay());
        }
        let params = object! {"targetId": page, "settings": settings};
        self.send_to_extension(
            NO_REPLY,
            None,
            ExtensionMethod::Attach.name(),
            &params.to_vec(),
        );
    }

    /// The new session is about to announce its contexts and children.
    fn start_afresh(&mut self, page: &CdpSessionId) {
        for child in self.reals.children(page) {
            self.remove(&child);
        }
        if let Some(real) = self.reals.get_mut(page) {
            real.contexts.clear();
        }
        let event = "Runtime.executionContextsCleared";
        for view in self.views.select(page, |view| view.settings.hears(event)) {
            self.emit(Some(&view), event, &object! {});
        }
    }

    /// Takes an event of a real session.
    pub(super) fn on_event(&mut self, id: &CdpSessionId, message: Message) {
        match message.method() {
            "Target.attachedToTarget" => self.on_child(id, &message.params()),
            "Target.detachedFromTarget" => {
                if let Some(child) = message.params().get("sessionId") {
                    self.remove(&child);
                }
            }
            "Target.targetInfoChanged" => {
                let info = message.params().get("targetInfo").unwrap_or_default();
                if let Ok((child, _)) = self.reals.find(&info) {
                    self.update(&child, &info);
                }
            }
            _ => {
                self.track_contexts(id, &message);
                self.pass_to_views(id, message);
            }
        }
    }

    fn track_contexts(&mut self, id: &CdpSessionId, message: &Message) {
        let Some(real) = self.reals.get_mut(id) else {
            return;
        };
        match message.method() {
            "Runtime.executionContextCreated" => {
                real.contexts.extend(message.params().get("context"))
            }
            "Runtime.executionContextsCleared" => real.contexts.clear(),
            "Runtime.executionContextDestroyed" => {
                let ended = message.params().get::<i64>("executionContextId");
                real.contexts.retain(|context| context.get("id") != ended);
            }
            _ => {}
        }
    }

    fn pass_to_views(&mut self, id: &CdpSessionId, message: Message) {
        let mut listeners = self
            .views
            .select(id, |view| view.settings.hears(message.method()));
        // The last one gets the message itself, so that with one listener nothing is copied.
        let Some(last) = listeners.pop() else { return };
        for view in listeners {
            self.send_to_mux(message.clone().readdress(None, Some(&view)));
        }
        self.send_to_mux(message.readdress(None, Some(&last)));
    }

    fn on_child(&mut self, parent: &CdpSessionId, params: &Object) {
        let Some(above) = self.reals.get(parent) else {
            return;
        };
        let Some(id) = params.get::<CdpSessionId>("sessionId") else {
            return;
        };
        let Some(mut info) = params.get::<Object>("targetInfo") else {
            return;
        };
        info.set("browserContextId", &above.info.raw("browserContextId"));
        self.reals.insert(&id, info, Some(parent));

        let waiting = params.get("waitingForDebugger") == Some(true);
        let views = self
            .views
            .select(parent, |view| view.settings.auto_attaches());
        if waiting && views.is_empty() {
            self.send_to_extension(
                NO_REPLY,
                Some(&id),
                "Runtime.runIfWaitingForDebugger",
                b"{}",
            );
        }
        for view in views {
            self.auto_attach(&view, &id, waiting);
        }
    }
}
