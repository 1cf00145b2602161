//! Doing what a driver asks for and cannot do itself.

use std::sync::Arc;

use tabmux_api::{events::Event, types::EndReason};
use tabmux_mux::{ConnectionId, LeaseId};
use tokio_util::sync::CancellationToken;

use super::{Service, history::record_step, transfers::Downloads};
use crate::driver::{HostTask, MuxDriver, Notice, Notices};

impl Service {
    /// Returns when the driver is shut. Nothing here is waited for, so that one lease's notice holds up no other's.
    pub(super) async fn serve_notices(
        self: Arc<Self>,
        driver: Arc<MuxDriver>,
        mut notices: Notices,
    ) {
        let mut downloads = Downloads::new(self.clone(), driver.clone());
        downloads.resume_those_of_earlier_daemons().await;
        while let Some(notice) = notices.recv().await {
            match notice {
                Notice::Blocked(lease, host, port) => {
                    if let Some(lease) = self.leases.get(lease) {
                        lease.record_block(&host, port);
                    }
                }
                Notice::Refused(lease, method, reason) => {
                    if let Some(lease) = self.leases.get(lease) {
                        lease.record_refusal(&method, &reason);
                    }
                }
                Notice::Stalled(lease) => {
                    if let Some(lease) = self.leases.get(lease) {
                        lease.record_stall();
                    }
                }
                Notice::Step(lease, step, by_person) => {
                    if let Some(lease) = self.leases.get(lease) {
                        record_step(&lease, step, by_person);
                    }
                }
                Notice::Dismissed => self.dismiss(&driver),
                Notice::Ask {
                    task,
                    connection,
                    lease,
                    params,
                    client_gone,
                } => {
                    let question = Question {
                        task,
                        connection,
                        lease,
                        params,
                        client_gone,
                    };
                    tokio::spawn(self.clone().answer_question(driver.clone(), question));
                }
                Notice::Fetch { task, lease, paths } => {
                    tokio::spawn(
                        self.clone()
                            .fetch_uploads(driver.clone(), task, lease, paths),
                    );
                }
                Notice::DownloadBegan(delivery) => downloads.begin(delivery),
                Notice::Deliver(delivery) => downloads.deliver(delivery),
                Notice::Discard { guid, source } => downloads.discard(guid, source),
                Notice::Rebuilt => {
                    downloads.watch_those_under_way();
                    self.record_recovery(&driver);
                }
            }
        }
    }

    /// The person has clicked the extension's button.
    fn dismiss(&self, driver: &MuxDriver) {
        for browser in self.browsers.behind_profile(driver.upstream_id()) {
            for lease in self.leases_in(&browser) {
                self.end_lease(&lease, EndReason::Person);
            }
        }
    }

    fn record_recovery(&self, driver: &MuxDriver) {
        for browser in self.browsers.all() {
            let record = browser.record();
            if record.instance.as_deref() == Some(driver.upstream_id()) {
                self.events.record(Event::BrowserRecover {
                    browser: record.name.clone(),
                });
            }
        }
    }

    async fn answer_question(self: Arc<Self>, driver: Arc<MuxDriver>, question: Question) {
        let Question {
            task,
            connection,
            lease,
            params,
            client_gone,
        } = question;
        let asking = self.ask_over_cdp(lease, &params, |ask| {
            driver.announce_ask(task, connection, &ask)
        });
        let answer = match client_gone.run_until_cancelled(asking).await {
            Some(Ok(answer)) => Ok(answer),
            Some(Err(problem)) => Err(format!("{}. {}", problem.error, problem.next)),
            None => Err("the client has gone".to_owned()),
        };
        driver.answer(task, answer);
    }
}

/// A client's call of `Tabmux.ask`.
struct Question {
    task: HostTask,
    connection: ConnectionId,
    lease: LeaseId,
    params: Vec<u8>,
    client_gone: CancellationToken,
}
