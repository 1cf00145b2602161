//! A page's alerts, confirmations and prompts: who hears of one, and who answers it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Mux, call::Caller};
use crate::{
    ids::{CdpSessionId, LeaseId, TargetId},
    limits,
    wire::{
        CdpError,
        message::Message,
        object::{Object, object},
        request::Request,
    },
};

const DIALOG_OPENS: &str = "Page.javascriptDialogOpening";
pub(crate) const ANSWER_DIALOG: &str = "Page.handleJavaScriptDialog";

#[derive(Default)]
pub(crate) struct Dialogs {
    /// For each page, the params of the `Page.javascriptDialogOpening` that is still unanswered.
    open: BTreeMap<TargetId, Object>,
    /// Those of the pages whose dialog an agent's client has heard of.
    heard: BTreeSet<TargetId>,
    /// The answers that agents have given while the person had control.
    deferred: BTreeMap<TargetId, Object>,
}

impl Dialogs {
    pub(crate) fn is_open(&self, page: &TargetId) -> bool {
        self.open.contains_key(page)
    }

    pub(crate) fn forget(&mut self, page: &TargetId) {
        self.open.remove(page);
        self.heard.remove(page);
        self.deferred.remove(page);
    }

    pub(crate) fn len(&self) -> usize {
        self.open.len() + self.heard.len() + self.deferred.len()
    }
}

impl Mux {
    /// Only a session that was listening when a dialog opened can answer it, so the page's watch does.
    pub(crate) fn answer_dialog(
        &mut self,
        caller: Caller,
        request: &Request,
    ) -> Result<(), CdpError> {
        let page = self
            .page_of_session(&caller.session)
            .ok_or_else(CdpError::no_target)?;
        let watch = self
            .helpers
            .watch_of(&page)
            .ok_or_else(CdpError::no_target)?;
        self.relay(caller, Some(&watch), ANSWER_DIALOG, &request.params);
        Ok(())
    }

    /// Clients dismiss dialogs by themselves, and while the person has control a dialog is theirs.
    pub(crate) fn defer_answer_to_dialog(
        &mut self,
        caller: &Caller,
        request: &Request,
    ) -> Result<(), CdpError> {
        limits::SETTING_BYTES.check(request.params.len())?;
        if let Some(page) = self.page_of_session(&caller.session)
            && self.dialogs.is_open(&page)
        {
            self.dialogs.deferred.insert(page, request.object()?);
        }
        self.reply(caller, Ok(object! {}));
        Ok(())
    }

    /// Call when the person gives control back. A dialog that no client is going to answer would stall its tab.
    pub(crate) fn settle_open_dialogs(&mut self, lease: LeaseId, person_has_acted: bool) {
        let dismissal = object! {"accept": false};
        let pages = self
            .targets
            .select_of(lease, |page| self.dialogs.is_open(page.info.id()));
        for page in pages {
            let answer = match self.dialogs.deferred.remove(&page) {
                // An agent that accepts every dialog must not confirm what the person began and left.
                Some(_) if person_has_acted => dismissal.clone(),
                Some(agents_answer) => agents_answer,
                None if person_has_acted && !self.dialogs.heard.contains(&page) => {
                    dismissal.clone()
                }
                None => continue,
            };
            self.call_on_watch(&page, ANSWER_DIALOG, answer);
        }
    }

    pub(crate) fn show_open_dialog(&mut self, caller: &Caller) {
        if let Some(page) = self.page_of_session(&caller.session)
            && let Some(dialog) = self.dialogs.open.get(&page).cloned()
        {
            self.emit(&caller.session, DIALOG_OPENS, &dialog);
        }
    }

    /// A viewer may not enable `Page`, so it hears of dialogs from the page's watch.
    pub(crate) fn on_dialog_event(&mut self, page: &TargetId, message: &Message) {
        let params = message.params();
        let is_open = message.method() == DIALOG_OPENS;
        let opening = if is_open {
            self.dialogs.open.insert(page.clone(), params.clone());
            Some(params.clone())
        } else {
            self.dialogs.heard.remove(page);
            self.dialogs.deferred.remove(page);
            self.dialogs.open.remove(page)
        };
        let kind = opening.and_then(|opening| opening.get::<String>("type"));
        if kind.as_deref() == Some("beforeunload") {
            self.put_asking_tab_behind(page, !is_open);
        }
        if params.get("hasBrowserHandler") == Some(false) {
            self.dismiss_unless_heard(page.clone(), kind.as_deref() == Some("beforeunload"));
        }
        for id in self.sessions.on_target(page) {
            let session = self.sessions.get(&id);
            if session.is_some_and(|session| self.connections.is_viewer(session.connection)) {
                self.emit(&id, message.method(), &params);
            }
        }
    }

    /// Call when a client's session is told that a dialog has opened.
    pub(crate) fn note_dialog_as_heard(&mut self, session: &CdpSessionId) {
        self.dialogs.heard.extend(self.page_of_session(session));
    }

    /// The headless shell answers a dialog by itself unless some session listens, and the watch always does.
    fn dismiss_unless_heard(&mut self, page: TargetId, accept: bool) {
        // Chrome has told every session by the time that it answers this.
        self.call(None, "Browser.getVersion", object! {}, move |mux, _| {
            let is_controlled = mux.is_in_persons_hands(&page);
            let is_open = mux.dialogs.is_open(&page);
            if is_open && !is_controlled && !mux.dialogs.heard.contains(&page) {
                mux.call_on_watch(&page, ANSWER_DIALOG, object! {"accept": accept});
            }
        });
    }
}
