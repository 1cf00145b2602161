//! Stopping the helper processes that a lease's commands have left, on whichever machine they ran.

use std::io;

use tabmux_api::types::LeaseKind;
use tabmux_base::{
    blocking, frames,
    helper_processes::{HelperFolder, folder_name},
    name::Name,
};
use tabmux_link::{
    protocol::{SILENCE, ToFar},
    streams::Streams,
};

use super::Service;
use crate::{leases::Lease, principal::Principal};

impl Service {
    pub(super) fn stop_helpers(&self, lease: &Lease) -> impl Future<Output = ()> + use<> {
        let record = lease.record();
        let name = folder_name(&record.secret);
        let mut folder = None;
        let mut link = None;
        if matches!(record.spec.settings.kind, LeaseKind::Up | LeaseKind::Run) {
            if record.spec.principal == Principal::Local {
                folder = Some(HelperFolder::new(&self.home, name.clone()));
            } else if let Some(link_name) = record.spec.principal.link() {
                link = Some(self.links.streams(link_name));
            }
        }
        // An on-demand daemon must not exit before this is done.
        self.tasks.track_future(async move {
            if let Some(folder) = folder {
                blocking!(folder.clear()).await;
            }
            if let Some(streams) = link
                && let Err(error) = stop_on_far_side(streams, name).await
            {
                tracing::debug!("cannot stop a lease's helpers on the far side: {error}");
            }
        })
    }
}

async fn stop_on_far_side(streams: io::Result<Streams>, folder: Name) -> io::Result<()> {
    let mut stream = streams?.open(&ToFar::StopHelpers { folder }).await?;
    tokio::time::timeout(SILENCE, frames::read_outcome(&mut stream)).await?
}
