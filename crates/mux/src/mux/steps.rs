//! What goes into every lease's history: its pages, downloads and uploads. None of it costs a call to Chrome.
//!
//! Nothing is told of a tab that the person has lent, since they may go on using it.

use serde_json::Value;

use super::{Mux, call::Caller};
use crate::{
    Notice, Step, address,
    ids::{LeaseId, TargetId},
    tables::targets::Target,
};

const LONGEST_NAME: usize = 255;
/// One call may name any number of files.
const MOST_UPLOADS_NOTED: usize = 100;

impl Mux {
    /// The lease in whose history the target's doings belong, if any.
    pub(crate) fn historian_of(&self, id: &TargetId) -> Option<LeaseId> {
        let page = self.targets.get(self.targets.page_of(id)?)?;
        let has_lent_opener = page
            .info
            .opener()
            .is_some_and(|opener| self.targets.is_lent(opener));
        if page.lent || has_lent_opener {
            return None;
        }
        page.owner()
    }

    pub(crate) fn note_step(&mut self, source: &TargetId, step: Step) {
        if let Some(lease) = self.historian_of(source) {
            let by_person = self.is_controlled(lease);
            self.notify(Notice::Step {
                lease,
                step,
                by_person,
            });
        }
    }

    /// Call when a target has been given to a lease, or has moved.
    pub(crate) fn note_page(&mut self, id: &TargetId) {
        // A page that is found at the start is in the history already.
        let is_new_page =
            self.root.has_started() && self.targets.get(id).is_some_and(Target::is_page);
        let url = self.address_of_page(id);
        if is_new_page && !address::is_blank(&url) {
            self.note_step(id, Step::Page { url });
        }
    }

    pub(crate) fn note_download(&mut self, lease: LeaseId, url: &str, name: &str) {
        let step = Step::Download {
            url: address::without_secrets(url),
            name: file_name(name),
        };
        let by_person = self.is_controlled(lease);
        self.notify(Notice::Step {
            lease,
            step,
            by_person,
        });
    }

    /// Only the last part of each path is kept.
    pub(crate) fn note_uploads(&mut self, caller: &Caller, paths: &[String]) {
        let Some(page) = self.page_of_session(&caller.session) else {
            return;
        };
        let url = self.address_of_page(&page);
        for path in paths.iter().take(MOST_UPLOADS_NOTED) {
            self.note_step(
                &page,
                Step::Upload {
                    url: url.clone(),
                    name: file_name(path),
                },
            );
        }
    }

    /// For a call that has the files themselves in its params.
    pub(crate) fn note_uploads_in(&mut self, caller: &Caller, params: &[u8]) {
        let params: Value = serde_json::from_slice(params).unwrap_or_default();
        let mut names = Vec::new();
        collect_names(&params, &mut names);
        self.note_uploads(caller, &names);
    }

    /// The address of the page that the target is, or is part of.
    pub(crate) fn address_of_page(&self, id: &TargetId) -> String {
        let page = self
            .targets
            .page_of(id)
            .and_then(|page| self.targets.get(page));
        address::without_secrets(page.map_or("", Target::url))
    }
}

fn file_name(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
    name.chars().take(LONGEST_NAME).collect()
}

/// Finds each member called `name`. Playwright writes a member as `{"k": key, "v": value}`.
fn collect_names(value: &Value, names: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            for item in items {
                collect_names(item, names);
            }
        }
        Value::Object(members) => {
            let name = if value["k"] == "name" {
                &value["v"]
            } else {
                &value["name"]
            };
            names.extend(name.as_str().map(str::to_owned));
            for member in members.values() {
                collect_names(member, names);
            }
        }
        _ => {}
    }
}
