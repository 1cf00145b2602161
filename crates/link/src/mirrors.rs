//! The far side's end of socket forwarding.

#![allow(
    clippy::disallowed_methods,
    reason = "all of this runs in the background"
)]

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use tabmux_api::types::MirrorView;
use tabmux_base::net;
use tabmux_os::LocalListener;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    protocol::ToDesktop,
    relay::relay,
    sockets::{CLAUDES_FOLDER, is_claudes},
    streams::Streams,
};

#[derive(Default)]
pub struct Mirrors {
    /// The task that serves each mirror, by the socket's path on the desktop. Dropping one removes its socket.
    tasks: BTreeMap<PathBuf, AbortOnDropHandle<()>>,
}

impl Mirrors {
    /// Makes a mirror of each of these sockets that has none, and removes all others. Blocks.
    pub fn follow(
        &mut self,
        originals: Vec<PathBuf>,
        prefix: &str,
        user: &str,
        streams: &Streams,
    ) -> Vec<MirrorView> {
        self.tasks.retain(|original, _| {
            originals.contains(original) && mirror_path(original, prefix, user).exists()
        });
        let mut views = Vec::new();
        for host_path in originals {
            let far_path = mirror_path(&host_path, prefix, user);
            let mut error = None;
            if !self.tasks.contains_key(&host_path) {
                match bind(&far_path) {
                    Ok(listener) => self.serve(&host_path, listener, streams),
                    Err(why) => error = Some(why.to_string()),
                }
            }
            views.push(MirrorView {
                host_path,
                far_path,
                error,
            });
        }
        views
    }

    fn serve(&mut self, original: &Path, listener: LocalListener, streams: &Streams) {
        let purpose = ToDesktop::Socket {
            path: original.to_owned(),
        };
        let task = tokio::spawn(relay(net::Listener(listener), streams.clone(), purpose));
        self.tasks
            .insert(original.to_owned(), AbortOnDropHandle::new(task));
    }
}

fn mirror_path(original: &Path, prefix: &str, user: &str) -> PathBuf {
    let name = original.file_name().unwrap_or_default();
    if !prefix.trim().is_empty() {
        return Path::new(prefix.trim()).join(name);
    }
    if !is_claudes(original) {
        return original.to_owned();
    }
    // Claude Code looks in the folder that is named after its own user, who may be another one here.
    let folder = original.parent().unwrap_or(original);
    folder
        .with_file_name(format!("{CLAUDES_FOLDER}{user}"))
        .join(name)
}

fn bind(path: &Path) -> io::Result<LocalListener> {
    tabmux_os::claim_socket_folder(path.parent().unwrap_or(path))?;
    let is_stale_socket = || tabmux_os::is_own_socket(path) && !tabmux_os::is_listening(path);
    if path.symlink_metadata().is_ok() && !is_stale_socket() {
        return Err(io::Error::other("something else is there"));
    }
    LocalListener::bind(path)
}
