//! Getting a lease's files to Chrome, and Chrome's downloads to the lease.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde_json::json;
use tabmux_api::events::Event;
use tabmux_base::{blocking, files, home::subfolders, random::random_hex};
use tabmux_chrome::Instance;
use tabmux_link::{files as link_files, protocol::DownloadPlace, streams::link_is_down};
use tabmux_mux::{Delivery, LeaseId};
use tokio::task::JoinHandle;

use super::Service;
use crate::{
    downloads::{self, Download, Progress},
    driver::{HostTask, MuxDriver},
    leases::Lease,
};

/// How often a download is looked at that no multiplexer hears of, and a link that a download waits for.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// A download that has no file at this many looks in a row has been given up.
const MOST_MISSES: u32 = 20;

/// The downloads of one driver that have begun and not ended.
pub(super) struct Downloads {
    service: Arc<Service>,
    driver: Arc<MuxDriver>,
    /// Each is there by its guid, with the task that writes its note.
    under_way: BTreeMap<String, (Download, JoinHandle<()>)>,
}

impl Downloads {
    pub fn new(service: Arc<Service>, driver: Arc<MuxDriver>) -> Self {
        Self {
            service,
            driver,
            under_way: BTreeMap::new(),
        }
    }

    pub async fn resume_those_of_earlier_daemons(&self) {
        let Some(staging_dir) = self.driver.staging_dir() else {
            return;
        };
        for download in blocking!(downloads::noted(&staging_dir)).await {
            tokio::spawn(
                self.service
                    .clone()
                    .deliver_when_complete(self.driver.clone(), download),
            );
        }
    }

    /// Call when the multiplexer that heard of them has been replaced.
    pub fn watch_those_under_way(&mut self) {
        for (download, _) in std::mem::take(&mut self.under_way).into_values() {
            tokio::spawn(
                self.service
                    .clone()
                    .deliver_when_complete(self.driver.clone(), download),
            );
        }
    }

    pub fn begin(&mut self, delivery: Delivery) {
        let Some(staging_dir) = self.driver.staging_dir() else {
            return;
        };
        let download = self.describe(delivery);
        let noted = download.clone();
        let writing = tokio::spawn(blocking!(
            if let Err(error) = noted.write_note(&staging_dir) {
                tracing::warn!("a download would not survive the daemon's death: {error}");
            }
        ));
        self.under_way
            .insert(download.guid.clone(), (download, writing));
    }

    pub fn deliver(&mut self, delivery: Delivery) {
        let (download, writing) = self.take(delivery);
        let service = self.service.clone();
        let driver = self.driver.clone();
        self.service.tasks.spawn(async move {
            until_noted(writing).await;
            let path = service.deliver(&download, driver.staging_dir()).await;
            let path = path.as_deref().map(Path::to_string_lossy);
            driver.with(|mux| mux.handle_delivered(&download.guid, path.as_deref()));
        });
    }

    pub fn discard(&mut self, guid: String, source: Option<PathBuf>) {
        let staging_dir = self.driver.staging_dir();
        // In the everyday Chrome, a download that was given up has no file that tabmux knows of.
        if source.is_none() && staging_dir.is_none() {
            return;
        }
        let (download, writing) = self.take(Delivery {
            lease: None,
            guid,
            source,
            folder: None,
            name: String::new(),
        });
        tokio::spawn(async move {
            until_noted(writing).await;
            blocking!(download.clean_up(staging_dir.as_deref())).await;
        });
    }

    /// A download goes where it was meant to when it began, even if its lease has ended since.
    fn take(&mut self, delivery: Delivery) -> (Download, Option<JoinHandle<()>>) {
        match self.under_way.remove(&delivery.guid) {
            Some((download, writing)) => (download, Some(writing)),
            None => (self.describe(delivery), None),
        }
    }

    fn describe(
        &self,
        Delivery {
            lease,
            guid,
            source,
            folder,
            name,
        }: Delivery,
    ) -> Download {
        let staged = self.driver.staging_dir().unwrap_or_default().join(&guid);
        let mut download = Download {
            guid,
            file: source.unwrap_or(staged),
            lease: lease.map(|id| id.0),
            // Unless its lease is known to be local, the folder that it names must not be taken for one on this machine.
            is_for_far_side: lease.is_some(),
            folder,
            working_dir: None,
            downloads_dir: self.driver.downloads_dir(),
            name,
        };
        if let Some(lease) = self.service.lease_of(&download) {
            let spec = &lease.record().spec;
            download.is_for_far_side = spec.principal.link().is_some();
            download.working_dir = spec.working_dir.clone();
        }
        download
    }
}

/// A note must not be written after it has been removed.
async fn until_noted(writing: Option<JoinHandle<()>>) {
    if let Some(writing) = writing
        && let Err(error) = writing.await
    {
        tracing::error!("noting a download failed: {error}");
    }
}

impl Service {
    fn lease_of(&self, download: &Download) -> Option<Arc<Lease>> {
        self.leases.get(LeaseId(download.lease?))
    }

    /// Delivers the downloads that Chrome has finished while no daemon ran. This comes before any lease or Chrome of the
    /// last daemon's is removed, since the script that waited for such a file has usually exited with an error.
    pub(super) async fn deliver_finished_downloads(&self) {
        let running_dir = self.home.running_dir();
        let finished = blocking!({
            let mut finished = Vec::new();
            for id in subfolders(&running_dir) {
                let staging_dir = Instance::at(running_dir.join(id)).staging_dir();
                for download in downloads::noted(&staging_dir) {
                    if !download.is_for_far_side && download.progress() == Progress::Complete {
                        finished.push((download, staging_dir.clone()));
                    }
                }
            }
            finished
        })
        .await;
        for (download, staging_dir) in finished {
            self.deliver(&download, Some(staging_dir)).await;
        }
    }

    /// For a download that no multiplexer will report, whose end therefore shows only in its file.
    async fn deliver_when_complete(self: Arc<Self>, driver: Arc<MuxDriver>, download: Download) {
        let mut misses = 0;
        while misses < MOST_MISSES {
            let looked_at = download.clone();
            match blocking!(looked_at.progress()).await {
                Progress::Complete => {
                    self.deliver(&download, driver.staging_dir()).await;
                    return;
                }
                Progress::UnderWay => misses = 0,
                Progress::Missing => misses += 1,
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
            // Its note is then the next daemon's, or goes with Chrome's folder.
            if driver.is_shut() {
                return;
            }
        }
        self.record_failure(&download, "Chrome gave it up".to_owned());
        let staging_dir = driver.staging_dir();
        blocking!(download.clean_up(staging_dir.as_deref())).await;
    }

    /// Gives the file's new path. If that fails, the cause is an event, and a staged file is removed.
    async fn deliver(&self, download: &Download, staging_dir: Option<PathBuf>) -> Option<PathBuf> {
        let own = download.clone();
        let outcome = if download.is_for_far_side {
            self.send_over_link(download).await
        } else {
            blocking!(own.move_into_place()).await
        };
        // With no staging folder, the file is in the person's Downloads folder, and is theirs until it is delivered.
        if outcome.is_ok() || staging_dir.is_some() {
            let own = download.clone();
            blocking!(own.clean_up(staging_dir.as_deref())).await;
        }
        match outcome {
            Ok(path) => Some(path),
            Err(error) => {
                self.record_failure(download, error.to_string());
                None
            }
        }
    }

    fn record_failure(&self, download: &Download, reason: String) {
        let event = Event::DownloadFail { reason };
        match self.lease_of(download) {
            Some(lease) => lease.record_event(event),
            None => self.events.record(event),
        }
    }

    /// A lease outlives a break of its link, and so does its file.
    async fn send_over_link(&self, download: &Download) -> io::Result<PathBuf> {
        let place = DownloadPlace {
            folder: download.folder.clone(),
            working_dir: download.working_dir.clone(),
            name: download.name.clone(),
        };
        while let Some(lease) = self.lease_of(download) {
            let _turn = lease.transfer_turn().await;
            let record = lease.record();
            let link = record.spec.principal.link().ok_or_else(link_is_down)?;
            if let Ok(streams) = self.links.streams(link) {
                let sent = link_files::send_download(&streams, &download.file, place.clone()).await;
                if sent.is_ok() || streams.is_up() {
                    return sent;
                }
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
        Err(io::Error::other("the lease has ended"))
    }

    /// Brings files from the far side of the lease's link, and tells the multiplexer where they are now.
    pub(super) async fn fetch_uploads(
        self: Arc<Self>,
        driver: Arc<MuxDriver>,
        task: HostTask,
        lease: LeaseId,
        paths: Vec<String>,
    ) {
        let mut files = Vec::new();
        for path in paths {
            match self.fetch_upload(&driver, lease, &path).await {
                Ok(file) => files.push(file.to_string_lossy().into_owned()),
                Err(error) => {
                    let why =
                        format!("cannot upload {path} from the far side of the link: {error}");
                    driver.answer(task, Err(why));
                    return;
                }
            }
        }
        driver.answer(task, Ok(json!({"files": files})));
    }

    async fn fetch_upload(
        &self,
        driver: &MuxDriver,
        id: LeaseId,
        path: &str,
    ) -> io::Result<PathBuf> {
        let lease = self
            .leases
            .get(id)
            .ok_or_else(|| io::Error::other("the lease has ended"))?;
        let _turn = lease.transfer_turn().await;
        let record = lease.record();
        let streams = self
            .links
            .streams(record.spec.principal.link().ok_or_else(link_is_down)?)?;
        let uploads_dir = uploads_dir(driver, id)
            .ok_or_else(|| io::Error::other("this browser takes no uploads"))?;
        let into = uploads_dir.join(random_hex::<4>());
        let fetched =
            link_files::fetch_upload(&streams, path, &into, |bytes| lease.allow_upload(bytes))
                .await;
        if !lease.is_live() {
            remove_folder(uploads_dir).await;
        } else if fetched.is_err() {
            remove_folder(into).await;
        }
        fetched
    }

    /// The future removes what an ended lease has uploaded over its link.
    pub(super) fn remove_uploads(
        &self,
        lease: &Lease,
        driver: &MuxDriver,
    ) -> impl Future<Output = ()> + use<> {
        let mut folder = None;
        if lease.record().spec.principal.link().is_some() {
            folder = uploads_dir(driver, lease.id);
        }
        async {
            if let Some(folder) = folder {
                remove_folder(folder).await;
            }
        }
    }
}

fn uploads_dir(driver: &MuxDriver, lease: LeaseId) -> Option<PathBuf> {
    Some(driver.staging_dir()?.join(format!("uploads-{}", lease.0)))
}

async fn remove_folder(folder: PathBuf) {
    if let Err(error) = blocking!(files::remove_tree(&folder)).await {
        tracing::warn!("uploads stay until their Chrome stops: {error}");
    }
}
