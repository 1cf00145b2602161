//! The far side's end of socket forwarding.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use tabmux_api::types::MirrorView;
use tabmux_base::net::Listener;
use tabmux_os::LocalListener;
use tokio_util::task::AbortOnDropHandle;

use super::{
    ToDesktop, far,
    sockets::{CLAUDES_FOLDER, is_claudes},
    streams::Streams,
};

/// By the desktop's path. Dropping one removes its socket.
#[derive(Default)]
pub struct Mirrors(BTreeMap<PathBuf, AbortOnDropHandle<()>>);

fn place(original: &Path, prefix: &str, user: &str) -> PathBuf {
    let (folder, name) = (
        original.parent().unwrap_or(original),
        original.file_name().unwrap_or_default(),
    );
    match prefix.trim() {
        "" if is_claudes(original) => folder
            .with_file_name(format!("{CLAUDES_FOLDER}{user}"))
            .join(name),
        "" => original.to_owned(),
        prefix => Path::new(prefix).join(name),
    }
}

fn bind(path: &Path) -> io::Result<LocalListener> {
    tabmux_os::claim_socket_folder(path.parent().unwrap_or(path))?;
    if path.symlink_metadata().is_ok()
        && (!tabmux_os::is_own_socket(path) || tabmux_os::is_listening(path))
    {
        return Err(io::Error::other("something else is there"));
    }
    LocalListener::bind(path)
}

impl Mirrors {
    pub fn follow(
        &mut self,
        originals: Vec<PathBuf>,
        prefix: &str,
        user: &str,
        streams: &Streams,
    ) -> Vec<MirrorView> {
        self.0.retain(|original, _| {
            originals.contains(original) && place(original, prefix, user).exists()
        });
        let mirror = |host_path: PathBuf| {
            let far_path = place(&host_path, prefix, user);
            let made = (!self.0.contains_key(&host_path))
                .then(|| bind(&far_path))
                .transpose()
                .map(|listener| {
                    let serve = |listener| {
                        far::relay(
                            Listener(listener),
                            streams.clone(),
                            ToDesktop::Socket {
                                path: host_path.clone(),
                            },
                        )
                    };
                    self.0.extend(listener.map(|listener| {
                        (
                            host_path.clone(),
                            AbortOnDropHandle::new(tokio::spawn(serve(listener))),
                        )
                    }));
                });
            MirrorView {
                host_path,
                far_path,
                error: made.err().map(|error| error.to_string()),
            }
        };
        originals.into_iter().map(mirror).collect()
    }
}
