//! The calls that hand a page files by their paths. Over a link, the host first brings those files here.

use crate::{
    action::Action,
    mux::{Mux, call::Call},
    wire::{CdpError, object::Object},
};

impl Mux {
    pub(crate) fn set_file_input(&mut self, call: Call) -> Result<(), CdpError> {
        let paths = call.params.required("files")?;
        self.forward_with_files(call, paths, |params, paths| params.set("files", &paths))
    }

    pub(crate) fn forward_drag(&mut self, call: Call) -> Result<(), CdpError> {
        let data: Object = call.params.required("data")?;
        let paths = data.optional("files")?.unwrap_or_default();
        self.forward_with_files(call, paths, |params, paths| {
            params.set("data", &data.with("files", &paths))
        })
    }

    /// A drag names its files at each move, and gives them to the page only at the drop.
    fn note_if_uploading(&mut self, call: &Call, paths: &[String]) {
        let kind: Option<String> = call.params.get("type");
        if kind.is_none_or(|kind| kind == "drop") {
            self.note_uploads(&call.caller, paths);
        }
    }

    /// `set_paths` writes the paths that the files have on this machine into the call's params.
    fn forward_with_files(
        &mut self,
        mut call: Call,
        paths: Vec<String>,
        set_paths: impl FnOnce(&mut Object, Vec<String>) + Send + 'static,
    ) -> Result<(), CdpError> {
        let lease = call.caller.lease;
        if !paths.is_empty() {
            if self.leases.is_linked(lease) {
                return self.fetch_and_forward(call, paths, set_paths);
            }
            self.require_local(lease, "a file's path")?;
        }
        self.note_if_uploading(&call, &paths);
        set_paths(&mut call.params, paths);
        self.forward(call)
    }

    fn fetch_and_forward(
        &mut self,
        call: Call,
        paths: Vec<String>,
        set_paths: impl FnOnce(&mut Object, Vec<String>) + Send + 'static,
    ) -> Result<(), CdpError> {
        let lease = call.caller.lease;
        let far_paths = paths.clone();
        let ticket = self.await_host(lease, move |mux, outcome| {
            mux.continue_call(call, |mux, mut call| {
                set_paths(&mut call.params, outcome?.required("files")?);
                mux.note_if_uploading(&call, &far_paths);
                mux.forward(call)
            });
        })?;
        self.actions.push_back(Action::Fetch {
            ticket,
            lease,
            paths,
        });
        Ok(())
    }
}
