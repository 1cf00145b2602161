//! The live view's part in lists, pasting and file inputs, which Chrome's own interface would otherwise serve.
//!
//! A viewer may run no script of its own. These run one fixed script, in a world that the page cannot reach.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use crate::{
    ids::{CdpSessionId, JobId, LeaseId, TargetId},
    limits,
    mux::{Mux, call::Caller, upstream::Then},
    wire::{
        CdpError, Outcome,
        object::{Object, object},
        request::Request,
    },
};

const SCRIPT: &str = include_str!("../../../assets/help-person.js");
const WORLD: &str = "tabmux";
/// A page may have any number of frames, and the person's next key waits for them.
const MOST_FRAMES_IN_A_PROCESS: usize = 64;

/// For each lease, the file input that the person has last clicked.
#[derive(Default)]
pub(crate) struct FileChoosers(BTreeMap<LeaseId, FileChooser>);

struct FileChooser {
    watch: CdpSessionId,
    frame: String,
    node: i64,
}

impl FileChoosers {
    pub(crate) fn forget(&mut self, lease: LeaseId) {
        self.0.remove(&lease);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl Mux {
    /// `Tabmux.describe` and `Tabmux.choose`.
    pub(super) fn help_in_page(
        &mut self,
        caller: Caller,
        operation: &'static str,
        request: &Request,
    ) -> Result<(), CdpError> {
        limits::SETTING_BYTES.check(request.params.len())?;
        let page = self.page_in_bounds(&caller)?;
        self.run_in_frames(&page, operation, &request.object()?, move |mux, facts| {
            mux.reply(&caller, Ok(facts));
        });
        Ok(())
    }

    /// `Tabmux.paste`. The page hears of it first, as it would of a real paste. No clipboard is touched.
    pub(super) fn paste(&mut self, caller: Caller, request: &Request) -> Result<(), CdpError> {
        limits::LARGE_SETTING_BYTES.check(request.params.len())?;
        let text: String = request.object()?.required("text")?;
        let page = self.page_in_bounds(&caller)?;
        let params = object! {"text": text};
        self.run_in_frames(&page, "paste", &params.clone(), move |mux, facts| {
            let has_control = mux.handovers.controller(caller.lease) == Some(caller.connection);
            if facts.get("isHandled") == Some(true)
                || !has_control
                || !mux.sessions.contains(&caller.session)
            {
                mux.reply(&caller, Ok(object! {}));
            } else {
                mux.forward_raw(caller, "Input.insertText", &params.to_vec());
            }
        });
        Ok(())
    }

    pub(crate) fn on_file_chooser(&mut self, target: &TargetId, params: &Object) {
        let Some(lease) = self.targets.owner(target) else {
            return;
        };
        let Some(watch) = self.helpers.watch_of(target) else {
            return;
        };
        // A picker that a script opens with no input has no node, and cannot be served.
        let (Some(frame), Some(node)) = (params.get("frameId"), params.get("backendNodeId")) else {
            return;
        };
        if !self.is_controlled(lease) {
            return;
        }
        let chooser = FileChooser { watch, frame, node };
        self.viewers.file_choosers.0.insert(lease, chooser);
        let multiple = params.get::<String>("mode").as_deref() == Some("selectMultiple");
        self.emit_to_controller(lease, "Tabmux.filesWanted", &object! {"multiple": multiple});
    }

    /// `Tabmux.giveFiles`. The files come with the call, so none of this machine's can be named.
    pub(super) fn give_files(&mut self, caller: Caller, request: &Request) -> Result<(), CdpError> {
        limits::GIVEN_FILE_BYTES.check(request.params.len())?;
        let files = request.object()?;
        let Some(FileChooser { watch, frame, node }) =
            self.viewers.file_choosers.0.remove(&caller.lease)
        else {
            return Err(CdpError::refused(
                "no file input is waiting; click it again",
            ));
        };
        let given: Vec<Object> = files.required("files")?;
        let names: Vec<String> = given.iter().filter_map(|file| file.get("name")).collect();
        if let Some(receiver) = self.helpers.get(&watch).map(|helper| helper.target.clone()) {
            self.note_uploads_to(&receiver, &names);
        }
        self.with_world(&watch.clone(), &frame, move |mux, world| {
            let Ok(world) = world else {
                return mux.reply(&caller, Err(input_is_gone()));
            };
            let params = object! {"backendNodeId": node, "executionContextId": world};
            mux.call(
                Some(&watch.clone()),
                "DOM.resolveNode",
                params,
                move |mux, outcome| {
                    let input = outcome
                        .ok()
                        .and_then(|result| result.get::<Object>("object"));
                    let Some(input) = input else {
                        return mux.reply(&caller, Err(input_is_gone()));
                    };
                    let place = object! {"objectId": input.raw("objectId")};
                    mux.run_script(&watch, place, "giveFiles", &files, move |mux, outcome| {
                        mux.reply(&caller, outcome)
                    });
                },
            );
        });
        Ok(())
    }

    pub(super) fn page_in_bounds(&self, caller: &Caller) -> Result<TargetId, CdpError> {
        let page = self
            .page_of_session(&caller.session)
            .ok_or_else(CdpError::no_target)?;
        self.require_in_bounds(&page, &caller.method)?;
        Ok(page)
    }

    /// `then` gets the members of all the frames' results in one object.
    fn run_in_frames(
        &mut self,
        page: &TargetId,
        operation: &'static str,
        argument: &Object,
        then: impl Then<Object>,
    ) {
        let facts = Arc::new(Mutex::new(Object::default()));
        let mut jobs = Vec::new();
        for part in self.targets.parts_of(page) {
            let is_usable = self
                .targets
                .get(&part)
                .is_some_and(|part| part.shows_document())
                && !self.crashes.contains(&part)
                && !self.bounds.is_outside(&part);
            if is_usable && let Some(watch) = self.helpers.watch_of(&part) {
                let run = FrameRun {
                    watch,
                    operation,
                    argument: argument.clone(),
                    facts: facts.clone(),
                };
                jobs.push(self.run_in_process(run));
            }
        }
        self.after(jobs, move |mux| {
            let facts = facts.lock().map(|facts| facts.clone()).unwrap_or_default();
            then(mux, facts);
        });
    }

    /// Runs the script in the frames that one watch reaches.
    fn run_in_process(&mut self, run: FrameRun) -> JobId {
        let job = self.begin_job();
        self.call(
            Some(&run.watch.clone()),
            "Page.getFrameTree",
            object! {},
            move |mux, outcome| {
                let mut jobs = Vec::new();
                for frame in frames_in(&outcome.unwrap_or_default()) {
                    jobs.push(mux.run_in_frame(&frame, run.clone()));
                }
                mux.after(jobs, move |mux| mux.finish_job(job));
            },
        );
        job
    }

    /// A frame that goes meanwhile says nothing.
    fn run_in_frame(&mut self, frame: &str, run: FrameRun) -> JobId {
        let job = self.begin_job();
        self.with_world(&run.watch.clone(), frame, move |mux, world| {
            let Ok(world) = world else {
                return mux.finish_job(job);
            };
            let FrameRun {
                watch,
                operation,
                argument,
                facts,
            } = run;
            let place = object! {"executionContextId": world};
            mux.run_script(&watch, place, operation, &argument, move |mux, outcome| {
                let said = outcome.unwrap_or_default();
                if let Ok(mut facts) = facts.lock() {
                    for key in said.keys() {
                        facts.set(&key, &said.raw(&key));
                    }
                }
                mux.finish_job(job);
            });
        });
        job
    }

    fn with_world(
        &mut self,
        watch: &CdpSessionId,
        frame: &str,
        then: impl Then<Result<i64, CdpError>>,
    ) {
        let params = object! {"frameId": frame, "worldName": WORLD};
        self.call(
            Some(watch),
            "Page.createIsolatedWorld",
            params,
            |mux, outcome| {
                then(
                    mux,
                    outcome.and_then(|result| result.required("executionContextId")),
                );
            },
        );
    }

    /// `place` names a world, or an element in one.
    fn run_script(
        &mut self,
        watch: &CdpSessionId,
        place: Object,
        operation: &str,
        argument: &Object,
        then: impl Then<Outcome>,
    ) {
        let function = format!(
            "function (operation, argument) {{ {SCRIPT}; return help(operation, argument, this); }}"
        );
        let params = place
            .with("functionDeclaration", &function)
            .with(
                "arguments",
                &[object! {"value": operation}, object! {"value": argument}],
            )
            .with("returnByValue", &true);
        self.call(
            Some(watch),
            "Runtime.callFunctionOn",
            params,
            |mux, outcome| {
                let value = outcome.and_then(|reply| {
                    let result: Object = reply.required("result")?;
                    result
                        .get("value")
                        .ok_or_else(|| CdpError::refused("the page did not take that"))
                });
                then(mux, value);
            },
        );
    }
}

#[derive(Clone)]
struct FrameRun {
    watch: CdpSessionId,
    operation: &'static str,
    argument: Object,
    /// What the frames have said so far.
    facts: Arc<Mutex<Object>>,
}

/// The ids in a reply to `Page.getFrameTree`, outermost first.
fn frames_in(reply: &Object) -> Vec<String> {
    let mut trees: Vec<Object> = Vec::from_iter(reply.get("frameTree"));
    let mut frames = Vec::new();
    for index in 0..MOST_FRAMES_IN_A_PROCESS {
        let Some(tree) = trees.get(index) else { break };
        let frame: Object = tree.get("frame").unwrap_or_default();
        let children: Vec<Object> = tree.get("childFrames").unwrap_or_default();
        frames.extend(frame.get("id"));
        trees.extend(children);
    }
    frames
}

fn input_is_gone() -> CdpError {
    CdpError::refused("the file input is gone from the page; click it again")
}
