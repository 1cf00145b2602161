//! Getting a lease's files to Chrome, and Chrome's to the lease.

use std::{
    io,
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use serde_json::json;
use tabmux_base::files::remove_tree;
use tabmux_link::files;
use tabmux_mux::{Delivery, LeaseId, Ticket};

use super::{Daemon, Lease, delivery, random_hex, switchboard::Switchboard};

/// A page may read a file at any time, so a lease's uploads stay on the desktop until it ends.
const MOST_UPLOADED: u64 = 10 << 30;

impl Daemon {
    fn uploads_dir(&self, instance: &str, lease: LeaseId) -> PathBuf {
        self.instance(instance)
            .staging_dir()
            .join(format!("uploads-{}", lease.0))
    }

    pub(super) fn remove_uploads(&self, lease: &Lease) {
        if let Some(board) = lease
            .browser
            .board()
            .filter(|_| lease.record().principal.link().is_some())
        {
            let dir = self.uploads_dir(&board.instance, lease.id);
            tokio::task::spawn_blocking(move || remove_tree(&dir));
        }
    }
}

impl Switchboard {
    fn lease(&self, id: LeaseId) -> io::Result<Arc<Lease>> {
        self.daemon
            .tables()
            .leases
            .get(&id)
            .cloned()
            .ok_or_else(|| io::Error::other("the lease has ended"))
    }

    pub(super) async fn fetch(self: Arc<Self>, ticket: Ticket, id: LeaseId, paths: Vec<String>) {
        let one = async |path: &str| {
            let (lease, into) = (
                self.lease(id)?,
                self.daemon
                    .uploads_dir(&self.instance, id)
                    .join(random_hex::<4>()),
            );
            let allow = |size: u64| match lease.uploaded.fetch_update(Relaxed, Relaxed, |sum| {
                sum.checked_add(size).filter(|sum| *sum <= MOST_UPLOADED)
            }) {
                Ok(_) => Ok(()),
                Err(_) => Err(io::Error::other("a lease may upload 10 GB in all")),
            };
            files::fetch_upload(&self.daemon.streams_of(&lease)?, path, &into, allow)
                .await
                .inspect_err(|_| _ = remove_tree(&into))
        };
        let mut here = Vec::new();
        for path in &paths {
            here.push(one(path).await.map_err(|error| {
                format!("cannot upload {path} from the far side of the link: {error}")
            }));
        }
        let answer = here
            .into_iter()
            .map(|path| Ok(path?.to_string_lossy().into_owned()))
            .collect::<Result<Vec<_>, String>>();
        self.with(|mux| mux.handle_answer(ticket, answer.map(|files| json!({"files": files}))));
    }

    pub(super) async fn deliver(
        self: Arc<Self>,
        Delivery {
            lease,
            guid,
            source,
            folder,
            name,
        }: Delivery,
    ) {
        let file = source.unwrap_or(
            self.daemon
                .instance(&self.instance)
                .staging_dir()
                .join(&guid),
        );
        let delivered = async {
            if let Some(lease) = lease
                .map(|id| self.lease(id))
                .transpose()?
                .filter(|lease| lease.record().principal.link().is_some())
            {
                let sent = loop {
                    let streams = self.daemon.streams_of(&lease)?;
                    let sent =
                        files::send_download(&streams, &file, folder.clone(), name.clone()).await;
                    // A lease outlives a break of its link, and so does its file.
                    if sent.is_ok() || streams.is_up() || self.lease(lease.id).is_err() {
                        break sent;
                    }
                    tokio::time::sleep(Duration::from_secs(1)).await;
                };
                _ = tokio::fs::remove_file(&file).await;
                return sent;
            }
            let (file, folder) = (file.clone(), folder.or(self.downloads_dir.clone()));
            tokio::task::spawn_blocking(move || delivery::deliver(&file, folder.as_deref(), &name))
                .await?
        };
        let path = delivered.await.inspect_err(|error| {
            self.daemon
                .events
                .record("download-fail", json!({"reason": error.to_string()}))
        });
        self.with(|mux| {
            mux.handle_delivered(
                &guid,
                path.ok()
                    .map(|path| path.to_string_lossy().into_owned())
                    .as_deref(),
            )
        });
    }
}
