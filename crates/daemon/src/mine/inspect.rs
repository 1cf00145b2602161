//! The way into the everyday Chrome with no extension: the switch at chrome://inspect/#remote-debugging.
//!
//! Chrome asks the person about each WebSocket, so there is one for all agents, and it is never retried by itself.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use axum::BoxError;
use futures_util::{SinkExt, StreamExt};
use tabmux_api::events::Event;
use tabmux_base::{
    blocking,
    config::Config,
    net::{self, Duplex},
    problem::Result,
    refusal,
};
use tabmux_chrome::FrameReader;
use tabmux_logins::BRANDS;
use tabmux_mux::Way;
use tabmux_os::Os;
use tokio::{
    io::{AsyncWriteExt, DuplexStream},
    net::TcpStream,
};
use tokio_websockets::{ClientBuilder, Error, Limits, Message, WebSocketStream, upgrade};

use super::{Arrival, Identity, MineProfiles, Status};

pub(super) const ID_PREFIX: &str = "inspect-";
const PIPE_BUFFER: usize = 1 << 20;

/// A browser that has had its switch on. It may have exited since.
pub(super) struct Switch {
    brand: &'static str,
    data_dir: PathBuf,
    port: u16,
    route: String,
}

impl Switch {
    pub fn id(&self) -> String {
        let path = self.data_dir.as_os_str().as_encoded_bytes();
        let digest = sha1_smol::Sha1::from(path).digest().to_string();
        format!("{ID_PREFIX}{}", &digest[..12])
    }

    /// Chrome answers the handshake only when the person has clicked. A refusal is final, and any other failure may be
    /// that of another program that has the port.
    async fn open_socket(&self) -> Result<WebSocketStream<TcpStream>, Error> {
        match self
            .open_socket_at((Ipv4Addr::LOCALHOST, self.port).into())
            .await
        {
            // Chrome listens on IPv6 if its port is taken on IPv4.
            Err(error) if !is_denial(&error) => {
                self.open_socket_at((Ipv6Addr::LOCALHOST, self.port).into())
                    .await
            }
            outcome => outcome,
        }
    }

    async fn open_socket_at(
        &self,
        address: SocketAddr,
    ) -> Result<WebSocketStream<TcpStream>, Error> {
        let url = format!("ws://{address}{}", self.route);
        let client = ClientBuilder::new().uri(&url).map_err(io::Error::other)?;
        let stream = TcpStream::connect(address).await?;
        net::send_without_delay(&stream);
        let whole_messages = tokio_websockets::Config::default().frame_size(usize::MAX);
        let client = client.limits(Limits::unlimited()).config(whole_messages);
        let (socket, _) = client.connect_on(stream).await?;
        Ok(socket)
    }

    /// `text` is that of Chrome's `DevToolsActivePort` file: a port and a path, a line each.
    fn parse(text: &str, brand: &'static str, data_dir: &Path) -> Option<Self> {
        let mut words = text.split_whitespace();
        let port = words.next()?.parse().ok()?;
        let route = words.next()?.to_owned();
        Some(Self {
            brand,
            data_dir: data_dir.to_owned(),
            port,
            route,
        })
    }
}

/// The browsers that `name` fits and that have had their switch on, best first. With none, it is an error if tabmux may
/// not read the folder of one that fits.
pub(super) async fn find_switches(config: &Config, name: &str) -> Result<Vec<Switch>> {
    let config = config.clone();
    let name = name.to_owned();
    blocking!({
        let mut data_dirs = vec![config.main_chrome_dir()];
        if config.main_chrome_dir.is_none() || !name.is_empty() {
            data_dirs.extend(Config::usual_chrome_dirs());
        }
        let mut found = Vec::new();
        let mut refused = None;
        for (index, dir) in data_dirs.iter().enumerate() {
            let brand = brand_of(dir);
            if !name.is_empty() && name != brand || data_dirs[..index].contains(dir) {
                continue;
            }
            let file = dir.join("DevToolsActivePort");
            match std::fs::read_to_string(&file) {
                Ok(text) => {
                    let written = std::fs::metadata(&file).and_then(|file| file.modified());
                    found.extend(
                        Switch::parse(&text, brand, dir).map(|switch| (switch, written.ok())),
                    );
                }
                Err(error) if refusal::is_refusal(&error) => {
                    refused.get_or_insert_with(|| refusal::of_folder(&file));
                }
                // The file is missing unless the switch has been on.
                Err(_) => {}
            }
        }
        match refused {
            Some(problem) if found.is_empty() => Err(problem),
            _ => Ok(without_displaced(found)),
        }
    })
    .await
}

/// The file outlives its browser, and browsers prefer the same port. Of those that name one port, the last to write has it.
fn without_displaced(found: Vec<(Switch, Option<SystemTime>)>) -> Vec<Switch> {
    let claims: Vec<_> = found
        .iter()
        .map(|(switch, written)| (switch.port, *written))
        .collect();
    let mut switches = Vec::new();
    for (switch, written) in found {
        if !claims
            .iter()
            .any(|(port, other)| *port == switch.port && *other > written)
        {
            switches.push(switch);
        }
    }
    switches
}

/// Whether the person has said no, to which Chrome answers 403.
fn is_denial(error: &Error) -> bool {
    matches!(
        error,
        Error::Upgrade(upgrade::Error::DidNotSwitchProtocols(403))
    )
}

fn brand_of(data_dir: &Path) -> &'static str {
    match BRANDS
        .iter()
        .find(|brand| data_dir.ends_with(brand.folder(Os::CURRENT)))
    {
        Some(brand) => brand.name,
        None => "inspect",
    }
}

impl MineProfiles {
    /// The wait for the person's click goes on even if whoever asked gives up.
    pub(super) fn ask_for_consent(self: &Arc<Self>, switch: Switch) {
        let identity = Identity {
            id: switch.id(),
            names: vec![switch.brand.to_owned()],
            way: Way::Inspect,
            build: None,
        };
        self.set_status(identity.clone(), Status::Waiting);
        tokio::spawn(self.clone().dial(switch, identity));
    }

    async fn dial(self: Arc<Self>, switch: Switch, identity: Identity) {
        let socket = match switch.open_socket().await {
            Ok(socket) => socket,
            Err(error) if is_denial(&error) => {
                self.events.record(Event::MineDenied { way: Way::Inspect });
                self.set_status(identity, Status::Denied);
                return;
            }
            Err(error) => {
                tracing::debug!(
                    "{} is not where it had its switch on: {error}",
                    switch.brand
                );
                self.remove_if(&identity.id, |_| true);
                return;
            }
        };
        let (drivers_end, sockets_end) = tokio::io::duplex(PIPE_BUFFER);
        let (reader, writer) = tokio::io::split(Box::new(drivers_end) as Box<dyn Duplex>);
        self.announce(Arrival {
            identity,
            frames: FrameReader::new(reader, usize::MAX),
            writer,
        });
        if let Err(error) = relay(socket, sockets_end).await {
            tracing::info!("the connection to {} ended: {error}", switch.brand);
        }
    }
}

/// Makes the WebSocket look like Chrome's pipe, until either ends.
async fn relay(socket: WebSocketStream<TcpStream>, pipe: DuplexStream) -> Result<(), BoxError> {
    let (mut to_chrome, mut from_chrome) = socket.split();
    let (reader, mut writer) = tokio::io::split(pipe);
    let inward = async {
        while let Some(message) = from_chrome.next().await {
            let message = message?;
            if message.is_text() {
                writer.write_all(message.as_payload()).await?;
                writer.write_all(&[0]).await?;
            }
        }
        Ok(())
    };
    let outward = async {
        let mut frames = FrameReader::new(reader, usize::MAX);
        while let Some(frame) = frames.next().await? {
            to_chrome.send(Message::text(frame)).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = inward => ended,
        ended = outward => ended,
    }
}
