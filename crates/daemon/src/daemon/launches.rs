//! The leases that the launch stand-in takes.

use std::{io, path::PathBuf, sync::Arc};

use bytes::Bytes;
use futures_util::{sink, stream};
use serde_json::{Value, json};
use tabmux_api::types::{LaunchRequest, LeaseKind, LeaseRequest};
use tabmux_base::{
    name::Name,
    problem::{Problem, Result},
};
use tabmux_chrome::{FrameReader, Launch, flags};
use tabmux_mux::{Entry, Jar, MAX_REQUEST_BYTES};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::{Connection, Daemon, Lease, Principal, logins::Login};

pub const LAUNCH_PREFIX: &str = "launch-";

impl Daemon {
    /// Fills in what follows from a request being a launch, and from the `tabmux run` that it is below.
    /// Gives the logins that it inherits.
    pub(super) fn complete_launch(
        &self,
        principal: &Principal,
        request: &mut LeaseRequest,
    ) -> Result<Vec<Login>> {
        let Some(launch) = &request.launch else {
            return Ok(Vec::new());
        };
        if let Some(flag) = launch.flags.iter().find(|flag| flags::is_reserved(flag)) {
            return Err(Problem::invalid(
                format!("{flag} is tabmux's to choose"),
                "Leave it out.",
            ));
        }
        let mut runs: Vec<_> = self
            .all_leases()
            .iter()
            .map(|lease| lease.record().clone())
            .collect();
        runs.retain(|lease| lease.kind == LeaseKind::Run && lease.principal == *principal);
        let run = launch
            .below
            .iter()
            .find_map(|above| runs.iter().find(|run| run.owner == Some(*above)));
        if let Some(run) = run {
            (request.only, request.expose, request.resume) =
                (run.only.clone(), run.expose.clone(), run.resume.clone());
            (request.session, request.label) = (run.session.clone(), run.label.clone());
            (request.purpose, request.origin) = (run.purpose.clone(), run.origin.clone());
        }
        (request.kind, request.jar, request.keep) = (LeaseKind::Launch, Some(Jar::Private), false);
        // Such a rule could send the fence's own port, or an allowed name, anywhere.
        let redirects =
            |rule: &str| rule.trim().starts_with("map") && !rule.trim().ends_with("~notfound");
        for flag in ["--host-resolver-rules", "--host-rules"]
            .into_iter()
            .filter(|_| !request.only.is_empty())
        {
            if flags::value(&launch.flags, flag)
                .is_some_and(|rules| rules.to_lowercase().split(',').any(redirects))
            {
                return Err(Problem::invalid(
                    format!("{flag} could lead out of this run's fence"),
                    "Put it in `chrome_args` instead.",
                ));
            }
        }
        Ok(run.map(|run| run.logins.clone()).unwrap_or_default())
    }

    pub(super) async fn open_first_tabs(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        urls: &[String],
    ) -> Result<()> {
        for url in urls {
            let reply = self
                .connect(lease, Entry::Browser)
                .await?
                .call("Target.createTarget", json!({"url": url}))
                .await;
            let reply: Value = reply
                .and_then(|reply| serde_json::from_slice(&reply).ok())
                .unwrap_or_default();
            if reply["result"].is_null() {
                let why = reply["error"]["message"]
                    .as_str()
                    .unwrap_or("Chrome exited");
                return Err(Problem::invalid(
                    format!("cannot open the first tab: {why}"),
                    "Launch with another address.",
                ));
            }
        }
        Ok(())
    }

    /// Serves CDP as Chrome does on its debugging pipe. A launch ends with this connection.
    pub async fn serve_pipe(
        &self,
        lease: &Lease,
        connection: Connection,
        pipe: impl AsyncRead + AsyncWrite,
    ) {
        let (reader, writer) = tokio::io::split(pipe);
        let incoming = stream::unfold(
            FrameReader::new(reader, MAX_REQUEST_BYTES),
            |mut frames| async move {
                Some((frames.next().await.transpose()?.map(Bytes::from), frames))
            },
        );
        let outgoing = sink::unfold(writer, |mut writer, message: Bytes| async move {
            writer
                .write_all_buf(&mut bytes::Buf::chain(message, &b"\0"[..]))
                .await?;
            io::Result::Ok(writer)
        });
        connection.serve(incoming, outgoing).await;
        self.end_if_launch(lease);
    }

    pub(super) fn end_if_launch(&self, lease: &Lease) {
        if lease.record().kind == LeaseKind::Launch {
            self.end_lease(lease, "closed");
        }
    }
}

/// Made from all that shapes the Chrome, so that equal launches meet.
pub(super) fn browser_name(launch: &Launch) -> Name {
    let digest = sha1_smol::Sha1::from(format!("{launch:?}"))
        .digest()
        .to_string();
    format!("{LAUNCH_PREFIX}{}", &digest[..12])
        .parse()
        .expect("a valid name")
}

/// Selenium's way to choose a download folder, which our own handling of downloads would override.
pub(super) fn downloads_dir(launch: &LaunchRequest) -> Option<PathBuf> {
    let preferences: Value =
        serde_json::from_str(launch.profile_files.get("Default/Preferences")?).ok()?;
    preferences["download"]["default_directory"]
        .as_str()
        .map(PathBuf::from)
}
