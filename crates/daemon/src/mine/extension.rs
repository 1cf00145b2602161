//! The greeting with tabmux's extension, which arrives through its native messaging host.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tabmux_api::extension::{ID, PROTOCOL};
use tabmux_base::{blocking, config::Config, name::slug, net::Duplex, sync::lock};
use tabmux_chrome::FrameReader;
use tabmux_logins::Profile;
use tabmux_mux::{ExtensionMethod, Way};
use tabmux_os::Os;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::{Arrival, Identity, MineProfiles, Status};

pub(super) const ID_PREFIX: &str = "extension-";
const GREETING_PATIENCE: Duration = Duration::from_secs(10);

/// The extension's first words. They are the same in every version of the protocol, as is the call to reload.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Hello {
    protocol: u32,
    build: String,
    /// A random name for the profile, which the extension keeps.
    profile: String,
    /// A random text that the extension has just written into its storage.
    mark: String,
}

impl MineProfiles {
    /// Finds out which profile this is, and passes the connection on. With an extension that speaks another version of
    /// the protocol, it returns only when the connection is over.
    pub async fn greet_extension(
        &self,
        stream: Box<dyn Duplex>,
        config: &Config,
    ) -> io::Result<()> {
        let (reader, mut writer) = tokio::io::split(stream);
        let mut frames = FrameReader::new(reader, usize::MAX);
        let data_dir: Option<PathBuf> = read_params(&mut frames, ExtensionMethod::Host).await?;
        send(&mut writer, ExtensionMethod::Hello).await?;
        let greeting = read_params(&mut frames, ExtensionMethod::Hello);
        let hello: Hello = tokio::time::timeout(GREETING_PATIENCE, greeting).await??;

        let config = config.clone();
        let mark = hello.mark.clone();
        let profile = blocking!(find_profile(data_dir, &config, &mark)).await;
        let identity = self.identify(&hello, profile);
        if hello.protocol == PROTOCOL {
            self.announce(Arrival {
                identity,
                frames,
                writer,
            });
            return Ok(());
        }

        let id = identity.id.clone();
        let since = self.set_status(identity, Status::Stale);
        let outcome = tokio::select! {
            ended = read_to_end(&mut frames) => ended,
            () = self.reloading.notified() => send(&mut writer, ExtensionMethod::Reload).await,
        };
        self.remove_if(&id, |profile| profile.since == since);
        outcome
    }

    fn identify(&self, hello: &Hello, profile: Option<Profile>) -> Identity {
        let id = format!("{ID_PREFIX}{}", slug(&hello.profile));
        let mut candidates = Vec::new();
        if let Some(profile) = profile {
            candidates.extend([profile.name, profile.folder]);
            candidates.extend(profile.browser.map(String::from));
        }
        candidates.push(hello.profile.chars().take(8).collect());
        candidates.push(id.clone());
        let mut names: Vec<_> = candidates.iter().map(|name| slug(name)).collect();
        names.retain(|name| !name.is_empty());
        // Chrome calls the first profile of every installation the same, so a name that is taken goes to the back.
        names.sort_by_key(|name| self.is_name_of_another(name, &id));
        Identity {
            id,
            names,
            way: Way::Extension,
            build: Some(hello.build.clone()),
        }
    }

    fn is_name_of_another(&self, name: &String, own_id: &str) -> bool {
        let state = lock(&self.state);
        state.by_id.iter().any(|(id, other)| {
            id != own_id && other.is_present() && other.identity.names.contains(name)
        })
    }
}

async fn send(writer: &mut (impl AsyncWrite + Unpin), method: ExtensionMethod) -> io::Result<()> {
    let message = format!(
        "{}\0",
        json!({"id": 0, "method": method.name(), "params": {}})
    );
    writer.write_all(message.as_bytes()).await
}

/// Passes over all messages up to the next one with this method.
async fn read_params<T: DeserializeOwned>(
    frames: &mut FrameReader<impl AsyncRead + Unpin>,
    method: ExtensionMethod,
) -> io::Result<T> {
    while let Some(frame) = frames.next().await? {
        // What was meant for an earlier daemon may hold text that is no valid Unicode.
        let mut message: Value = serde_json::from_slice(&frame).unwrap_or_default();
        if message["method"] == method.name() {
            return Ok(serde_json::from_value(message["params"].take())?);
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

async fn read_to_end(frames: &mut FrameReader<impl AsyncRead + Unpin>) -> io::Result<()> {
    while frames.next().await?.is_some() {}
    Ok(())
}

/// The profile in whose storage the extension has just written the mark. Blocks.
#[allow(
    clippy::disallowed_methods,
    reason = "it is only called in the background"
)]
fn find_profile(data_dir: Option<PathBuf>, config: &Config, mark: &str) -> Option<Profile> {
    if mark.is_empty() {
        return None;
    }
    let mut data_dirs = Vec::from_iter(data_dir);
    data_dirs.push(config.main_chrome_dir());
    data_dirs.extend(Config::usual_chrome_dirs());
    let mut profiles = data_dirs
        .iter()
        .flat_map(|dir| Profile::all_in(dir, Os::CURRENT));
    profiles.find(|profile| has_mark(&profile.path, mark))
}

/// A profile that cannot be read counts as one without the mark, and the connection then goes by its random name. Blocks.
#[allow(
    clippy::disallowed_methods,
    reason = "it is only called in the background"
)]
fn has_mark(profile: &Path, mark: &str) -> bool {
    let Ok(storage) = fs::read_dir(profile.join("Local Extension Settings").join(ID)) else {
        return false;
    };
    for entry in storage.flatten() {
        let file = entry.path();
        if file.extension().is_some_and(|ending| ending == "log")
            && let Ok(log) = fs::read(file)
            && String::from_utf8_lossy(&log).contains(mark)
        {
            return true;
        }
    }
    false
}
