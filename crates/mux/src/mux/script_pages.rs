//! Running a script of the host's at a site's origin, which is the only way to reach that origin's storage.
//!
//! The page is a hidden one that no lease owns, so no client and no person sees it. We answer its request ourselves, so
//! the site gets none.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use super::{Mux, upstream::Then};
use crate::{
    address::{self, BLANK},
    ids::{CdpSessionId, ContextId, TargetId},
    tables::{
        helpers::{Helper, Parent, Role},
        targets::Target,
        timers::Timer,
    },
    wire::{
        CdpError, Outcome,
        message::Message,
        object::{Object, object},
    },
};

/// A script may wait for a database that another page of the origin does not let go of.
const LONGEST_SCRIPT: Duration = Duration::from_secs(20);

/// Chrome connects to the address that a navigation starts at, whoever answers it, but not to one that it is redirected
/// to. So each starts at this port of its host, which Chrome never dials. Another host would cost another renderer.
const FIRST_STOP: &str = ":1/to/";

/// Internal to tabmux.
#[doc(hidden)]
#[derive(Clone)]
pub struct OriginScript {
    pub origin: String,
    /// It may give a promise. It must check that it is at the origin, since Chrome may have gone to another.
    pub expression: Arc<str>,
}

#[derive(Default)]
pub(crate) struct ScriptPages {
    runs: BTreeMap<u64, Run>,
}

struct Run {
    page: Option<TargetId>,
    session: Option<CdpSessionId>,
    waiting: VecDeque<OriginScript>,
    results: Vec<Object>,
    then: Box<dyn Then<Vec<Object>>>,
}

impl ScriptPages {
    /// Chrome announces a hidden page, with no address, before it says which call made it. A client's own is given to
    /// its lease by that reply.
    pub(crate) fn may_be_opening(&self, target: &Target) -> bool {
        target.info.type_name() == "other"
            && target.source().is_none()
            && self.runs.values().any(|run| run.page.is_none())
    }

    pub(crate) fn len(&self) -> usize {
        self.runs.len()
    }
}

impl Mux {
    /// Gives `then` the result of `Runtime.evaluate` for each script. That of one which could not be run is empty.
    pub(crate) fn run_at_origins(
        &mut self,
        context: Option<ContextId>,
        scripts: Vec<OriginScript>,
        then: impl Then<Vec<Object>>,
    ) {
        if scripts.is_empty() || !self.capabilities.may_open_own_tabs {
            then(self, vec![Object::default(); scripts.len()]);
            return;
        }
        let id = self.next_serial();
        let run = Run {
            page: None,
            session: None,
            waiting: scripts.into(),
            results: Vec::new(),
            then: Box::new(then),
        };
        self.script_pages.runs.insert(id, run);
        self.open_hidden_page(context.clone(), move |mux, page| match page {
            Ok(page) => mux.attach_script_page(id, page),
            Err(_) => mux.open_beside_card(id, context),
        });
    }

    /// A hidden page lasts no longer than the session that made it, and the next daemon ends the hub's.
    fn open_hidden_page(
        &mut self,
        context: Option<ContextId>,
        then: impl Then<Result<TargetId, CdpError>>,
    ) {
        let hub = self.root.hub();
        let params =
            object! {"url": BLANK, "hidden": true, "background": true, "browserContextId": context};
        self.call(
            hub.as_ref(),
            "Target.createTarget",
            params,
            |mux, outcome| then(mux, outcome.and_then(|result| result.required("targetId"))),
        );
    }

    /// Chrome makes a hidden page only while it has some other. The card is one that no lease is given.
    fn open_beside_card(&mut self, id: u64, context: Option<ContextId>) {
        let params = object! {"url": self.settings.card_url, "background": true, "browserContextId": context};
        self.call(None, "Target.createTarget", params, move |mux, outcome| {
            let Ok(card) = outcome.and_then(|result| result.required::<TargetId>("targetId"))
            else {
                mux.end_script_run(id);
                return;
            };
            mux.open_hidden_page(context, move |mux, page| {
                // A window would only flash up, and come again with the lease's first tab, which has a card before it.
                if !mux.settings.headed || mux.usage.serves_launches {
                    mux.call_and_forget(None, "Target.closeTarget", object! {"targetId": card});
                }
                match page {
                    Ok(page) => mux.attach_script_page(id, page),
                    Err(_) => mux.end_script_run(id),
                }
            });
        });
    }

    fn attach_script_page(&mut self, id: u64, page: TargetId) {
        if let Some(run) = self.script_pages.runs.get_mut(&id) {
            run.page = Some(page.clone());
        }
        self.attach(&page.clone(), move |mux, session| {
            let Ok(session) = session else {
                mux.end_script_run(id);
                return;
            };
            let helper = Helper {
                target: page,
                role: Role::Script,
                parent: Parent::Hub,
            };
            mux.helpers.insert(&session, helper);
            // A service worker of the site's would answer with the site's own page, and ask the site for more.
            let setup = [
                mux.call_and_forget(Some(&session), "Network.enable", object! {}),
                mux.call_and_forget(
                    Some(&session),
                    "Network.setBypassServiceWorker",
                    object! {"bypass": true},
                ),
                mux.call_and_forget(Some(&session), "Fetch.enable", object! {}),
            ];
            if let Some(run) = mux.script_pages.runs.get_mut(&id) {
                run.session = Some(session);
            }
            mux.set_timer(Timer::GiveUpScript(id), LONGEST_SCRIPT);
            mux.after(setup, move |mux| mux.run_next_script(id));
        });
    }

    fn run_next_script(&mut self, id: u64) {
        let Some(run) = self.script_pages.runs.get(&id) else {
            return;
        };
        let (Some(script), Some(session)) = (run.waiting.front().cloned(), run.session.clone())
        else {
            self.end_script_run(id);
            return;
        };
        self.timers.cancel(&Timer::GiveUpScript(id));
        self.set_timer(Timer::GiveUpScript(id), LONGEST_SCRIPT);
        let params = object! {"url": first_stop(&script.origin)};
        self.call(
            Some(&session.clone()),
            "Page.navigate",
            params,
            move |mux, navigated| {
                if navigated.is_err() {
                    mux.end_script_run(id);
                    return;
                }
                let params = object! {"expression": &*script.expression, "awaitPromise": true};
                mux.call(
                    Some(&session),
                    "Runtime.evaluate",
                    params,
                    move |mux, outcome| mux.finish_script(id, outcome),
                );
            },
        );
    }

    fn finish_script(&mut self, id: u64, outcome: Outcome) {
        match (self.script_pages.runs.get_mut(&id), outcome) {
            (Some(run), Ok(result)) => {
                run.waiting.pop_front();
                run.results.push(result);
                self.run_next_script(id);
            }
            _ => self.end_script_run(id),
        }
    }

    pub(crate) fn end_script_run(&mut self, id: u64) {
        let Some(mut run) = self.script_pages.runs.remove(&id) else {
            return;
        };
        self.timers.cancel(&Timer::GiveUpScript(id));
        if let Some(session) = &run.session {
            self.fail_calls_on_with(session, &CdpError::refused("the script took too long"));
            self.end_helper(session);
        }
        if let Some(page) = &run.page {
            self.call_and_forget(None, "Target.closeTarget", object! {"targetId": page});
        }
        let count = run.results.len() + run.waiting.len();
        run.results.resize(count, Object::default());
        (run.then)(self, run.results);
    }

    pub(crate) fn on_script_page_event(&mut self, session: &CdpSessionId, message: &Message) {
        if message.method() != "Fetch.requestPaused" {
            return;
        }
        let paused = message.params();
        let request: Object = paused.get("request").unwrap_or_default();
        let url: String = request.get("url").unwrap_or_default();
        let (status, header) = match url.split_once(FIRST_STOP) {
            Some((_, origin)) => (302, object! {"name": "location", "value": origin}),
            None => (200, object! {"name": "content-type", "value": "text/html"}),
        };
        let id: Option<String> = paused.get("requestId");
        let params = object! {"requestId": id, "responseCode": status, "responseHeaders": [header], "body": ""};
        self.call_and_forget(Some(session), "Fetch.fulfillRequest", params);
    }
}

/// The address that redirects to the origin.
fn first_stop(origin: &str) -> String {
    let (scheme, _) = origin.split_once(':').unwrap_or_default();
    let host = address::web_host(origin).unwrap_or_default();
    format!("{scheme}://{host}{FIRST_STOP}{origin}")
}
