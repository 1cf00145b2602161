//! The extension's tabs and their real sessions: arriving, losing the debugger, getting it back, and leaving.

use super::{Bridge, NO_REPLY};
use crate::{
    ExtensionMethod,
    ids::CdpSessionId,
    wire::{
        message::Message,
        object::{Object, object},
    },
};

pub(super) struct RealSession {
    pub info: Object,
    /// The session that a frame or worker hangs below.
    pub parent: Option<CdpSessionId>,
    pub attached: bool,
    /// Chrome announces each JavaScript context once, and a view that comes later needs them too.
    pub contexts: Vec<Object>,
}

impl RealSession {
    /// An extension cannot see a tab's target, which Puppeteer needs. Its id is made from the page's.
    pub(super) fn target_id(&self, on_tab: bool) -> String {
        let id: String = self.info.get("targetId").unwrap_or_default();
        if on_tab {
            id.chars().rev().collect()
        } else {
            id
        }
    }

    pub(super) fn info(&self, on_tab: bool) -> Object {
        let info = self.info.clone();
        if !on_tab {
            return info;
        }
        info.with("type", &"tab")
            .with("targetId", &self.target_id(true))
            .with("openerId", &())
            .with("openerFrameId", &())
    }
}

impl Bridge {
    pub(super) fn tab_of<'a>(&'a self, real: &'a CdpSessionId) -> &'a CdpSessionId {
        self.reals
            .get(real)
            .and_then(|real| real.parent.as_ref())
            .map_or(real, |parent| self.tab_of(parent))
    }

    pub(super) fn children(&self, parent: Option<&CdpSessionId>) -> Vec<CdpSessionId> {
        self.reals
            .iter()
            .filter(|(_, real)| real.parent.as_ref() == parent)
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Gives whether the multiplexer must see the message too.
    pub(super) fn on_extension_message(&mut self, message: &Message) -> bool {
        if message.id().is_some() {
            return true;
        }
        let params = message.params();
        let tab = params
            .get::<CdpSessionId>("targetId")
            .filter(|tab| self.reals.contains_key(tab));
        match (ExtensionMethod::parse(message.method()), tab) {
            (Some(ExtensionMethod::Tabs), _) => {
                self.reconcile(params.get("tabs").unwrap_or_default())
            }
            (Some(ExtensionMethod::Tab), _) => self.add_tab(&params),
            (Some(ExtensionMethod::Gone), Some(tab)) => self.remove(&tab),
            (Some(ExtensionMethod::Moved), Some(tab)) => self.update(&tab, &params),
            (Some(ExtensionMethod::Attached), Some(tab)) => self.start_afresh(&tab),
            (Some(ExtensionMethod::Detached), Some(tab)) => {
                self.reals
                    .entry(tab)
                    .and_modify(|real| real.attached = false);
                return true;
            }
            _ => return true,
        }
        false
    }

    fn add_tab(&mut self, described: &Object) {
        let info: Object = described.get("targetInfo").unwrap_or_default();
        let Some(id) = info
            .get::<CdpSessionId>("targetId")
            .filter(|id| !self.reals.contains_key(id))
        else {
            return;
        };
        let real = RealSession {
            info,
            parent: None,
            attached: true,
            contexts: Vec::new(),
        };
        for on_tab in [true, false] {
            self.emit(
                None,
                "Target.targetCreated",
                &object! {"targetInfo": real.info(on_tab)},
            );
        }
        self.reals.insert(id, real);
        self.emit(None, ExtensionMethod::Granted.name(), described);
    }

    /// The extension has connected, and these are all its tabs.
    fn reconcile(&mut self, tabs: Vec<Object>) {
        let (held, mut gone) = (self.held.take(), self.children(None));
        for described in tabs {
            let info: Object = described.get("targetInfo").unwrap_or_default();
            let Some(id) = info.get::<CdpSessionId>("targetId") else {
                continue;
            };
            let known = gone.extract_if(.., |tab| *tab == id).count() > 0;
            self.add_tab(&described);
            self.update(&id, &info);
            // On a tab that is new to us, an earlier daemon's clients may have left anything.
            if !known || described.get("attached") != Some(true) {
                self.reattach(&id);
            }
        }
        gone.iter().for_each(|tab| self.remove(tab));
        self.to_extension.extend(held.into_iter().flatten());
    }

    pub(super) fn update(&mut self, id: &CdpSessionId, news: &Object) {
        let Some(real) = self.reals.get_mut(id) else {
            return;
        };
        for key in ["url", "title"] {
            news.raw(key)
                .iter()
                .for_each(|value| real.info.set(key, value));
        }
        for info in [true, false].map(|on_tab| real.info(on_tab)) {
            self.emit(
                None,
                "Target.targetInfoChanged",
                &object! {"targetInfo": info},
            );
        }
    }

    pub(super) fn remove(&mut self, id: &CdpSessionId) {
        self.children(Some(id))
            .iter()
            .for_each(|child| self.remove(child));
        self.views_of(id, |_| true)
            .iter()
            .for_each(|view| self.drop_view(view));
        let Some(real) = self.reals.remove(id) else {
            return;
        };
        for on_tab in [false]
            .into_iter()
            .chain(real.parent.is_none().then_some(true))
        {
            self.emit(
                None,
                "Target.targetDestroyed",
                &object! {"targetId": real.target_id(on_tab)},
            );
        }
    }

    pub(crate) fn reattach_if_lost(&mut self, tab: &CdpSessionId) {
        if self.reals.get(tab).is_some_and(|real| !real.attached) {
            self.reattach(tab);
        }
    }

    /// Has the extension start a new real session, with what the views have set.
    pub(super) fn reattach(&mut self, tab: &CdpSessionId) {
        self.reals
            .entry(tab.clone())
            .and_modify(|real| real.attached = true);
        let views = self
            .views
            .values()
            .filter(|view| view.real == *tab && !view.on_tab);
        let settings: Vec<_> = views.flat_map(|view| view.settings.replay()).collect();
        self.send_to_extension(
            NO_REPLY,
            None,
            ExtensionMethod::Attach.name(),
            &object! {"targetId": tab, "settings": settings}.to_vec(),
        );
    }

    /// The new session is about to announce its contexts and children.
    fn start_afresh(&mut self, tab: &CdpSessionId) {
        self.children(Some(tab))
            .iter()
            .for_each(|child| self.remove(child));
        self.reals
            .entry(tab.clone())
            .and_modify(|real| real.contexts.clear());
        for view in self.views_of(tab, |view| {
            view.settings.hears("Runtime.executionContextsCleared")
        }) {
            self.emit(Some(&view), "Runtime.executionContextsCleared", &object! {});
        }
    }

    pub(super) fn on_event(&mut self, id: &CdpSessionId, message: Message) {
        let Some(real) = self.reals.get_mut(id) else {
            return;
        };
        match message.method() {
            "Target.attachedToTarget" => return self.on_child(id, &message.params()),
            "Target.detachedFromTarget" => {
                return message
                    .params()
                    .get("sessionId")
                    .iter()
                    .for_each(|child| self.remove(child));
            }
            "Target.targetInfoChanged" => {
                let info = message.params().get("targetInfo").unwrap_or_default();
                return self
                    .find(&info)
                    .iter()
                    .for_each(|(child, _)| self.update(child, &info));
            }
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
        let views = self.views_of(id, |view| view.settings.hears(message.method()));
        for (view, copy) in views.iter().zip(std::iter::repeat_n(message, views.len())) {
            self.send_to_mux(copy.readdress(None, Some(view)));
        }
    }

    fn on_child(&mut self, parent: &CdpSessionId, params: &Object) {
        let (Some(id), Some(info)) = (
            params.get::<CdpSessionId>("sessionId"),
            params.get::<Object>("targetInfo"),
        ) else {
            return;
        };
        let info = info.with(
            "browserContextId",
            &self.reals[parent].info.raw("browserContextId"),
        );
        self.reals.insert(
            id.clone(),
            RealSession {
                info,
                parent: Some(parent.clone()),
                attached: true,
                contexts: Vec::new(),
            },
        );
        let (waiting, views) = (
            params.get("waitingForDebugger") == Some(true),
            self.views_of(parent, |view| view.settings.auto_attaches()),
        );
        if waiting && views.is_empty() {
            self.send_to_extension(
                NO_REPLY,
                Some(&id),
                "Runtime.runIfWaitingForDebugger",
                b"{}",
            );
        }
        views.iter().for_each(|view| self.nest(view, &id, waiting));
    }
}
