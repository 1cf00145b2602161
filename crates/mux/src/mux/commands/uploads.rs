//! The calls that hand a page files by their paths. Over a link, the host first brings those files here.

use super::Call;
use crate::{
    Action, Mux,
    wire::{CdpError, object::Object},
};

impl Mux {
    pub(crate) fn set_file_input(&mut self, call: Call) -> Result<(), CdpError> {
        let paths = call.params.required("files")?;
        self.with_files(call, paths, |params, paths| params.with("files", paths))
    }

    pub(crate) fn forward_drag(&mut self, call: Call) -> Result<(), CdpError> {
        let data: Object = call.params.required("data")?;
        let paths = data.optional("files")?.unwrap_or_default();
        self.with_files(call, paths, |params, paths| {
            params.with("data", &data.with("files", paths))
        })
    }

    fn with_files(
        &mut self,
        call: Call,
        paths: Vec<String>,
        fill: impl FnOnce(Object, &Vec<String>) -> Object + Send + 'static,
    ) -> Result<(), CdpError> {
        let lease = call.caller.lease;
        if !paths.is_empty() && self.capabilities.confines_leases {
            return Err(CdpError::refused("in `mine` no file is read by its path"));
        }
        if paths.is_empty() || !self.is_linked(lease) {
            paths
                .first()
                .map(|_| self.require_local(lease, "a file's path"))
                .transpose()?;
            return self.forward(Call {
                params: fill(call.params, &paths),
                ..call
            });
        }
        let ticket = self.await_host(move |mux, outcome| {
            match outcome.and_then(|result| result.required("files")) {
                Ok(_) if !mux.sessions.contains_key(&call.caller.session) => {
                    mux.reply(&call.caller, Err(CdpError::no_session()))
                }
                Ok(here) => mux.forward_raw(
                    call.caller,
                    &call.method,
                    &fill(call.params, &here).to_vec(),
                ),
                Err(error) => mux.reply(&call.caller, Err(error)),
            }
        });
        self.actions.push_back(Action::Fetch {
            ticket,
            lease,
            paths,
        });
        Ok(())
    }
}
