//! What goes into every lease's history: its pages, downloads and uploads. None of it costs a call to Chrome.
//!
//! Nothing is told of a tab that the person has lent, nor of its popups, since they may go on using it.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Mux, call::Caller};
use crate::{
    Notice, Step, address,
    ids::{LeaseId, TargetId},
    tables::targets::Target,
    wire::object::Object,
};

const LONGEST_NAME: usize = 255;
/// One call may name any number of files.
const MOST_UPLOADS_NOTED: usize = 100;

impl Mux {
    /// The lease in whose history the target's doings belong, if any.
    pub(crate) fn historian_of(&self, id: &TargetId) -> Option<LeaseId> {
        let page = self.targets.get(self.targets.page_of(id)?)?;
        if page.is_persons {
            return None;
        }
        page.owner()
    }

    pub(crate) fn note_step(&mut self, source: &TargetId, step: Step) {
        if let Some(lease) = self.historian_of(source) {
            self.note_step_of_lease(lease, step);
        }
    }

    fn note_step_of_lease(&mut self, lease: LeaseId, step: Step) {
        let by_person = self.is_controlled(lease);
        self.notify(Notice::Step {
            lease,
            step,
            by_person,
        });
    }

    /// Call when a target has been given to a lease, or has moved.
    pub(crate) fn note_page(&mut self, id: &TargetId) {
        // A page that is found at the start is in the history already.
        let is_new_page =
            self.root.has_started() && self.targets.get(id).is_some_and(Target::is_page);
        if !is_new_page {
            return;
        }
        let url = self.address_of_page(id);
        if !address::is_blank(&url) {
            self.note_step(id, Step::Page { url });
        }
    }

    pub(crate) fn note_download(&mut self, lease: LeaseId, url: &str, name: &str) {
        let step = Step::Download {
            url: address::without_secrets(url),
            name: file_name(name),
        };
        self.note_step_of_lease(lease, step);
    }

    /// The files go to the page or frame that the call is on.
    pub(crate) fn note_uploads(&mut self, caller: &Caller, paths: &[String]) {
        if let Some(receiver) = self.sessions.target_of(&caller.session).cloned() {
            self.note_uploads_to(&receiver, paths);
        }
    }

    /// Only the last part of each path is kept.
    pub(crate) fn note_uploads_to(&mut self, receiver: &TargetId, paths: &[String]) {
        let url = address::without_secrets(self.targets.get(receiver).map_or("", Target::url));
        for path in paths.iter().take(MOST_UPLOADS_NOTED) {
            self.note_step(
                receiver,
                Step::Upload {
                    url: url.clone(),
                    name: file_name(path),
                },
            );
        }
    }

    /// For the script with which Playwright hands over the files themselves. Its newer versions write the arguments
    /// into the script's text.
    pub(crate) fn note_uploads_in_script(&mut self, caller: &Caller, params: &[u8]) {
        let params = Object::parse_or_empty(params);
        let mut names = names_in(
            &params
                .get::<String>("functionDeclaration")
                .unwrap_or_default(),
        );
        names.extend(names_in(params.raw("arguments").map_or("", RawValue::get)));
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

/// The value of each member called `name`. Playwright writes one as `"name","x"`, and used to as `"k":"name","v":"x"`.
fn names_in(arguments: &str) -> Vec<String> {
    let mut names = Vec::new();
    for rest in arguments.split(r#""name","#).skip(1) {
        let value = rest.strip_prefix(r#""v":"#).unwrap_or(rest);
        names.extend(String::deserialize(
            &mut serde_json::Deserializer::from_str(value),
        ));
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_as_each_version_of_playwright_writes_them() {
        let newer = r#"[["o","name","a \"1\".txt","buffer","AA=="],["o","name","b.txt"]]"#;
        let older = r#"[{"o":[{"k":"name","v":"a \"1\".txt"}]},{"o":[{"k":"name","v":"b.txt"}]}]"#;
        for arguments in [newer, older] {
            assert_eq!(names_in(arguments), ["a \"1\".txt", "b.txt"]);
        }
    }
}
