//! The greeting with tabmux's extension, which arrives through its native messaging host.

use std::{
    fs,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use serde::{Deserialize, de::DeserializeOwned};
use tabmux_api::{
    extension::{ID, PROTOCOL},
    types::ProfileState,
};
use tabmux_base::{config::Config, name::slug};
use tabmux_chrome::FrameReader;
use tabmux_logins::Profile;
use tabmux_mux::{Mux, Way};
use tabmux_os::Os;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::{Daemon, mine::Door};

/// These two, and the answer to the first, are the same in every version of the protocol.
const HELLO: &[u8] = b"{\"id\":0,\"method\":\"Tabmux.hello\",\"params\":{}}\0";
const RELOAD: &[u8] = b"{\"id\":0,\"method\":\"Tabmux.reload\",\"params\":{}}\0";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hello {
    protocol: u32,
    build: String,
    /// Random, and kept by the extension.
    profile: String,
    mark: String,
}

async fn hear<T: DeserializeOwned>(
    frames: &mut FrameReader<impl AsyncRead + Unpin>,
    method: &str,
) -> Option<T> {
    loop {
        let mut message: serde_json::Value =
            serde_json::from_slice(&frames.next().await.ok()??).unwrap_or_default();
        if message["method"] == method {
            return serde_json::from_value(message["params"].take()).ok();
        }
    }
}

/// The profile in whose storage the extension has just written the mark.
fn find_profile(dirs: impl Iterator<Item = PathBuf>, mark: &str) -> Option<Profile> {
    dirs.flat_map(|dir| Profile::all_in(&dir, Os::CURRENT))
        .find(|profile| {
            let files = fs::read_dir(profile.path.join("Local Extension Settings").join(ID))
                .into_iter()
                .flatten()
                .flatten();
            let mut logs = files
                .map(|entry| entry.path())
                .filter(|file| file.extension().is_some_and(|ending| ending == "log"));
            !mark.is_empty()
                && logs.any(|file| {
                    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).contains(mark)
                })
        })
}

impl Daemon {
    pub async fn serve_extension(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
    ) -> Option<()> {
        let (reader, mut writer) = tokio::io::split(stream);
        let mut frames = FrameReader::new(reader, usize::MAX);
        let data_dir: Option<PathBuf> = hear(&mut frames, "Tabmux.host").await?;
        writer.write_all(HELLO).await.ok()?;
        let hello: Hello =
            tokio::time::timeout(Duration::from_secs(10), hear(&mut frames, "Tabmux.hello"))
                .await
                .ok()??;

        let dirs = data_dir
            .into_iter()
            .chain([self.config.main_chrome_dir()])
            .chain(Config::usual_chrome_dirs());
        let found = find_profile(dirs, &hello.mark).map(|it| {
            [
                it.name,
                it.folder,
                it.browser.unwrap_or_default().to_owned(),
            ]
        });
        let id = format!("extension-{}", slug(&hello.profile));
        let taken = |name: &String| {
            self.tables()
                .doors
                .iter()
                .any(|(other, door)| *other != id && door.is_there() && door.names.contains(name))
        };
        let names = found
            .into_iter()
            .flatten()
            .chain([hello.profile.chars().take(8).collect(), id.clone()])
            .map(|name| slug(&name));
        let mut names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
        // Chrome calls the first profile of every installation the same.
        names.sort_by_key(taken);
        let door = Door {
            names,
            way: Way::Extension,
            state: ProfileState::Stale,
            build: Some(hello.build),
            board: None,
            since: Instant::now(),
        };
        if hello.protocol == PROTOCOL {
            self.enter(id, door, frames, writer).await;
            return Some(());
        }
        let since = door.since;
        self.tables().doors.insert(id.clone(), door);
        tokio::select! {
            _ = hear::<()>(&mut frames, "nothing that it says") => {}
            () = self.reloading.notified() => { _ = writer.write_all(RELOAD).await; }
        }
        self.tables().doors.retain(|_, door| door.since != since);
        Some(())
    }

    /// Has each extension that does not run these files read its folder again.
    pub fn reload_extensions(&self, build: &str) {
        self.reloading.notify_waiters();
        let is_old = |door: &&Door| door.build.as_ref().is_some_and(|its| its != build);
        let boards: Vec<_> = self
            .tables()
            .doors
            .values()
            .filter(is_old)
            .filter_map(Door::board)
            .collect();
        boards
            .iter()
            .for_each(|board| board.with(Mux::reload_extension));
    }
}
