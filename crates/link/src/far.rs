//! The far side of a link.

use std::{
    fs::File,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::{Duration, SystemTime},
};

use axum::serve::ListenerExt;
use tabmux_api::{
    client::{Client, Start},
    types::{Cleanup, Status, StopRequest},
};
use tabmux_base::{
    VERSION, frames,
    home::Home,
    link_memory::{Memory, recall},
    net,
    net::Listener,
    problem::{Context, Problem, Result},
    random::random_hex,
};
use tabmux_os::LocalListener;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinSet,
};

use super::{
    Hello, News, PROTOCOL, Report, SILENCE, ToDesktop, ToFar, files,
    mirrors::Mirrors,
    streams::{MOST_STREAMS, Stream, Streams, multiplex, splice},
};

pub struct Far {
    home: Home,
    pub hello: Hello,
    gateway: TcpListener,
    _lock: File,
}

impl Far {
    /// Takes the place of this home's daemon.
    pub async fn prepare(home: &Home) -> Result<Self> {
        home.create()?;
        let lock = tabmux_os::private_file()
            .write(true)
            .create(true)
            .open(home.lock_file());
        let lock = lock.or_explain(
            "cannot open the lock",
            "Set TABMUX_HOME to a folder you can write.",
        )?;
        let taken = async {
            let client = Client {
                home,
                start: Start::Never,
            };
            while lock.try_lock().is_err() {
                // A command may have started a daemon here before the link was up.
                if client.get::<Status>("status").await.is_ok_and(|status| {
                    status.is_some_and(|it| it.pid.is_some() && it.browsers == 0)
                }) {
                    _ = client
                        .post::<Cleanup>("stop", &StopRequest::default())
                        .await;
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(3), taken).await.map_err(|_| {
            let error = format!("another link, or a daemon with browsers, is serving {}", home.dir.display());
            Problem::conflict(error, "End that (`tabmux stop` ends a daemon), or give this link its own TABMUX_HOME.")
        })?;
        let memory = recall(home);
        let bound = net::bind((Ipv4Addr::LOCALHOST, memory.port).into())
            .or_else(|_| net::bind((Ipv4Addr::LOCALHOST, 0).into()));
        let (gateway, address) = bound.or_explain(
            "cannot listen on loopback",
            "Check that the loopback interface is up.",
        )?;
        let hello = Hello {
            protocol: PROTOCOL,
            version: VERSION.to_owned(),
            id: Some(memory.id)
                .filter(|id| !id.is_empty())
                .unwrap_or_else(random_hex::<8>),
            host: tabmux_os::host_name(),
            user: tabmux_os::user_name()
                .or(tabmux_base::home::variable("USER"))
                .unwrap_or("unknown".to_owned()),
            port: address.port(),
        };
        Ok(Self {
            home: home.clone(),
            hello,
            gateway,
            _lock: lock,
        })
    }

    /// Returns when the link has broken.
    pub async fn serve(self, connection: impl AsyncRead + AsyncWrite + Unpin) -> Result<()> {
        let socket = self.home.socket()?;
        let local = LocalListener::bind(&socket).or_explain(
            format!("cannot listen on {}", socket.display()),
            "Set TABMUX_HOME to a local folder.",
        )?;
        let (sender, mut inbound) = mpsc::unbounded_channel();
        let (streams, traffic) = multiplex(connection, yamux::Mode::Client, |stream, _| {
            _ = sender.send(stream)
        });
        let (place, (beat, mut beats)) = (Arc::new((self.home, self.hello)), mpsc::channel(1));
        let accept = async {
            let mut tasks = JoinSet::new();
            while let Some(stream) = inbound.recv().await {
                while tasks.try_join_next().is_some() {}
                tasks.spawn(answer(stream, streams.clone(), place.clone(), beat.clone()));
            }
        };
        tokio::select! {
            () = traffic => {}
            () = accept => {}
            () = async { while tokio::time::timeout(SILENCE, beats.recv()).await.is_ok() {} } => {}
            () = relay(Listener(local), streams.clone(), ToDesktop::Api) => {}
            () = relay_tcp(self.gateway, streams.clone(), ToDesktop::Gateway) => {}
        }
        Ok(())
    }
}

/// Carries each connection to the desktop.
pub(super) async fn relay(
    mut listener: impl axum::serve::Listener,
    streams: Streams,
    purpose: ToDesktop,
) {
    let mut tasks = JoinSet::new();
    loop {
        let ((client, _), streams, purpose) =
            (listener.accept().await, streams.clone(), purpose.clone());
        while tasks.try_join_next().is_some() {}
        // One stream too many would end the whole link.
        if tasks.len() < MOST_STREAMS / 4 {
            tasks.spawn(async move { splice(client, streams.open(&purpose).await?).await });
        }
    }
}

async fn relay_tcp(listener: TcpListener, streams: Streams, purpose: ToDesktop) {
    relay(
        listener.tap_io(|stream| _ = stream.set_nodelay(true)),
        streams,
        purpose,
    )
    .await;
}

async fn answer(
    mut stream: Stream,
    streams: Streams,
    place: Arc<(Home, Hello)>,
    beat: mpsc::Sender<()>,
) -> io::Result<()> {
    match frames::hear(&mut stream).await? {
        ToFar::Control => keep_in_touch(stream, &streams, &place, beat).await,
        ToFar::Dial { port } => {
            let server = TcpStream::connect(
                &[
                    SocketAddr::from((Ipv6Addr::LOCALHOST, port)),
                    (Ipv4Addr::LOCALHOST, port).into(),
                ][..],
            )
            .await;
            let refused = |error: &io::Error| {
                io::Error::other(format!("port {port} on the far side of the link: {error}"))
            };
            frames::report(
                &mut stream,
                server
                    .as_ref()
                    .map_err(refused)
                    .and_then(|server| server.set_nodelay(true)),
            )
            .await?;
            splice(server?, stream).await
        }
        ToFar::Listen { port, secret } => {
            let bound = net::bind((Ipv4Addr::LOCALHOST, port).into());
            frames::say(
                &mut stream,
                &bound
                    .as_ref()
                    .map(|(_, address)| address.port())
                    .map_err(ToString::to_string),
            )
            .await?;
            tokio::select! {
                () = relay_tcp(bound?.0, streams, ToDesktop::Port { secret }) => Ok(()),
                closed = stream.read_u8() => closed.map(drop),
            }
        }
        ToFar::Upload { path } => files::send_upload(stream, &path).await,
        ToFar::Download { folder, name, size } => {
            files::receive_download(stream, folder.as_deref(), &name, size).await
        }
    }
}

async fn keep_in_touch(
    mut stream: Stream,
    streams: &Streams,
    (home, hello): &(Home, Hello),
    beat: mpsc::Sender<()>,
) -> io::Result<()> {
    let mut mirrors = Mirrors::default();
    for turn in 0_u64.. {
        let mut news: News = frames::hear(&mut stream).await?;
        _ = beat.try_send(());
        if turn % 4 == 0 {
            let memory = Memory {
                id: hello.id.clone(),
                port: hello.port,
                kept_until: SystemTime::now().checked_add(Duration::from_secs(news.grace_seconds)),
            };
            _ = tabmux_base::files::write_whole(&home.link_file(), serde_json::to_vec(&memory)?);
        }
        news.owners.retain(|owner| !owner.is_alive());
        let report = Report {
            dead: news.owners,
            mirrors: mirrors.follow(news.sockets, &news.prefix, &hello.user, streams),
        };
        frames::say(&mut stream, &report).await?;
    }
    Ok(())
}
