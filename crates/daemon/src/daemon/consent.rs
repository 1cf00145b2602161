//! The way into the everyday Chrome with no extension: the switch at chrome://inspect/#remote-debugging.
//!
//! Chrome asks the person about each WebSocket, so there is one for all agents, and it is never retried by itself.

use std::{
    net::Ipv4Addr,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{SinkExt, StreamExt};
use tabmux_api::types::ProfileState;
use tabmux_base::{config::Config, problem::Result, refusal};
use tabmux_chrome::FrameReader;
use tabmux_logins::BRANDS;
use tabmux_mux::Way;
use tabmux_os::Os;
use tokio::{
    io::{AsyncWriteExt, DuplexStream},
    net::TcpStream,
};
use tokio_websockets::{ClientBuilder, Limits, Message, WebSocketStream};

use super::{Daemon, mine::Door};

pub const QUIET_AFTER_DENIAL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Switch {
    name: &'static str,
    dir: PathBuf,
    port: u16,
    route: String,
}

impl Switch {
    pub fn id(&self) -> String {
        format!(
            "inspect-{}",
            &sha1_smol::Sha1::from(self.dir.as_os_str().as_encoded_bytes())
                .digest()
                .to_string()[..12]
        )
    }
}

/// The first browser that has had its switch on, among those that `name` fits. It may have exited since.
/// With none, it is an error if tabmux may not read the folder of one that fits.
pub fn find(config: &Config, name: &str) -> Result<Option<Switch>> {
    let others = Config::usual_chrome_dirs()
        .filter(|_| config.main_chrome_dir.is_none() || !name.is_empty());
    let mut outcome = Ok(None);
    for dir in [config.main_chrome_dir()].into_iter().chain(others) {
        let brand = BRANDS
            .iter()
            .find(|brand| dir.ends_with(brand.folder(Os::CURRENT)))
            .map_or("inspect", |brand| brand.name);
        if !["", brand].contains(&name) {
            continue;
        }
        let file = dir.join("DevToolsActivePort");
        match std::fs::read_to_string(&file) {
            Ok(text) => {
                if let [port, route, ..] = text.split_whitespace().collect::<Vec<_>>()[..]
                    && let Ok(port) = port.parse()
                {
                    return Ok(Some(Switch {
                        name: brand,
                        dir,
                        port,
                        route: route.to_owned(),
                    }));
                }
            }
            Err(error) if refusal::is_refusal(&error) && outcome.is_ok() => {
                outcome = Err(refusal::of_folder(&file))
            }
            Err(_) => {}
        }
    }
    outcome
}

impl Daemon {
    /// Goes on waiting for the click when whoever asked has given up.
    pub(super) fn ask_consent(self: &Arc<Self>, switch: Switch) {
        let door = move |state| Door {
            names: vec![switch.name.to_owned()],
            way: Way::Inspect,
            state,
            build: None,
            board: None,
            since: Instant::now(),
        };
        let (daemon, id) = (self.clone(), switch.id());
        self.tables()
            .doors
            .insert(id.clone(), door(ProfileState::Waiting));
        tokio::spawn(async move {
            let client = ClientBuilder::new()
                .uri(&format!("ws://127.0.0.1:{}{}", switch.port, switch.route));
            let (Ok(stream), Ok(client)) = (
                TcpStream::connect((Ipv4Addr::LOCALHOST, switch.port)).await,
                client,
            ) else {
                daemon.tables().doors.remove(&id);
                return;
            };
            _ = stream.set_nodelay(true);
            let client = client
                .limits(Limits::unlimited())
                .config(tokio_websockets::Config::default().frame_size(usize::MAX));
            let Ok((socket, _)) = client.connect_on(stream).await else {
                daemon
                    .events
                    .record("mine-denied", serde_json::json!({"way": Way::Inspect}));
                daemon.tables().doors.insert(id, door(ProfileState::Denied));
                return;
            };
            let (ours, theirs) = tokio::io::duplex(1 << 20);
            tokio::spawn(as_pipe(socket, theirs));
            let (reader, writer) = tokio::io::split(ours);
            daemon
                .enter(
                    id,
                    door(ProfileState::Connected),
                    FrameReader::new(reader, usize::MAX),
                    writer,
                )
                .await;
        });
    }
}

async fn as_pipe(socket: WebSocketStream<TcpStream>, pipe: DuplexStream) -> Option<()> {
    let ((mut sink, mut stream), (reader, mut writer)) = (socket.split(), tokio::io::split(pipe));
    let inward = async {
        loop {
            let message = stream.next().await?.ok()?;
            if message.is_text() {
                writer.write_all(message.as_payload()).await.ok()?;
                writer.write_all(&[0]).await.ok()?;
            }
        }
    };
    let outward = async {
        let mut frames = FrameReader::new(reader, usize::MAX);
        loop {
            sink.send(Message::text(frames.next().await.ok()??))
                .await
                .ok()?;
        }
    };
    tokio::select! {
        ended = inward => ended,
        ended = outward => ended,
    }
}
