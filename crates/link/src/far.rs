//! The far side of a link.

use std::{
    fs::File,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::{Duration, SystemTime},
};

use tabmux_api::{
    client::{Client, Start},
    types::{Cleanup, Status, StopRequest},
};
use tabmux_base::{
    VERSION, blocking, frames,
    helper_processes::HelperFolder,
    home::{Home, variable},
    link_memory::LinkMemory,
    net,
    problem::{Context, Problem, Result},
    random::random_hex,
};
use tabmux_os::LocalListener;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Notify,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    files,
    mirrors::Mirrors,
    protocol::{Hello, PROTOCOL, Poll, Report, SILENCE, ToDesktop, ToFar},
    relay::{relay, relay_tcp},
    streams::{Stream, Streams, multiplex, splice},
};

/// How long a daemon or another link gets to let go of the home.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
/// The link's memory is written once in this many polls.
const POLLS_PER_SAVE: u64 = 4;

pub struct Far {
    home: Home,
    pub hello: Hello,
    gateway: TcpListener,
    _lock: File,
}

/// What the tasks that answer the desktop share.
struct Responder {
    home: Home,
    hello: Hello,
    streams: Streams,
    polled: Notify,
}

impl Far {
    /// Takes the place of this home's daemon.
    pub async fn prepare(home: &Home) -> Result<Self> {
        let lock = take_lock(home).await?;
        let own_home = home.clone();
        let memory = blocking!(LinkMemory::load(&own_home)).await;
        // The leases' URLs have the last link's port in them, so that one is tried first.
        let bound = net::bind(loopback(memory.port)).or_else(|_| net::bind(loopback(0)));
        let (gateway, address) = bound.or_explain(
            "cannot listen on loopback",
            "Check that the loopback interface is up.",
        )?;
        let id = if memory.id.is_empty() {
            random_hex::<8>()
        } else {
            memory.id
        };
        let user = blocking!(tabmux_os::user_name()).await.or(variable("USER"));
        let hello = Hello {
            protocol: PROTOCOL,
            version: VERSION.to_owned(),
            id,
            host: tabmux_os::host_name(),
            user: user.unwrap_or("unknown".to_owned()),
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
        let what = format!("cannot listen on {}", socket.display());
        let local = blocking!(LocalListener::bind(&socket)).await;
        let local = local.or_explain(what, "Set TABMUX_HOME to a local folder.")?;
        let (streams, mut inbound, traffic) = multiplex(connection, yamux::Mode::Client);
        let responder = Arc::new(Responder {
            home: self.home,
            hello: self.hello,
            streams: streams.clone(),
            polled: Notify::new(),
        });
        let answering = async {
            let mut tasks = JoinSet::new();
            while let Some(stream) = inbound.recv().await {
                // A failure has been reported on its stream, or has closed that.
                while tasks.try_join_next().is_some() {}
                tasks.spawn(responder.clone().answer(stream));
            }
        };
        tokio::select! {
            () = traffic => {}
            () = answering => {}
            () = responder.until_silence() => {}
            () = relay(net::Listener(local), streams.clone(), ToDesktop::Api) => {}
            () = relay_tcp(self.gateway, streams.clone(), ToDesktop::Gateway) => {}
        }
        Ok(())
    }
}

async fn take_lock(home: &Home) -> Result<File> {
    let own_home = home.clone();
    let lock = blocking!(own_home.open_lock_file()).await?;
    let taking = async {
        while lock.try_lock().is_err() {
            stop_idle_daemon(home).await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    if tokio::time::timeout(LOCK_PATIENCE, taking).await.is_err() {
        return Err(Problem::conflict(
            format!(
                "another link, or a daemon with browsers, is serving {}",
                home.dir.display()
            ),
            "End that (`tabmux stop` ends a daemon), or give this link its own TABMUX_HOME.",
        ));
    }
    Ok(lock)
}

/// A command may have started a daemon here before the link was up.
async fn stop_idle_daemon(home: &Home) {
    let client = Client {
        home,
        start: Start::Never,
    };
    if let Ok(Some(status)) = client.get::<Status>("status").await
        && status.pid.is_some()
        && status.browsers == 0
    {
        // If it does not stop, the lock stays taken, and the caller reports that.
        _ = client
            .post::<Cleanup>("stop", &StopRequest::default())
            .await;
    }
}

fn loopback(port: u16) -> SocketAddr {
    SocketAddr::from((Ipv4Addr::LOCALHOST, port))
}

impl Responder {
    async fn until_silence(&self) {
        while tokio::time::timeout(SILENCE, self.polled.notified())
            .await
            .is_ok()
        {}
    }

    async fn answer(self: Arc<Self>, mut stream: Stream) -> io::Result<()> {
        match frames::read_json(&mut stream).await? {
            ToFar::Control => self.answer_polls(stream).await,
            ToFar::Dial { port } => dial(stream, port).await,
            ToFar::Listen { port, secret } => self.listen(stream, port, secret).await,
            ToFar::StopHelpers { folder } => {
                let folder = HelperFolder::new(&self.home, folder);
                blocking!(folder.clear()).await;
                frames::write_outcome(&mut stream, Ok(())).await
            }
            ToFar::Upload { path } => files::send_upload(stream, path).await,
            ToFar::Download { place, size } => files::receive_download(stream, place, size).await,
        }
    }

    async fn listen(&self, mut stream: Stream, port: u16, secret: String) -> io::Result<()> {
        let (listener, address) = match net::listen(loopback(port)).await {
            Ok(bound) => bound,
            Err(error) => return frames::write_outcome(&mut stream, Err(error)).await,
        };
        frames::write_outcome(&mut stream, Ok(address.port())).await?;
        tokio::select! {
            () = relay_tcp(listener, self.streams.clone(), ToDesktop::Port { secret }) => {}
            // The desktop sends nothing more. It closes the stream to close the port.
            _ = stream.read_u8() => {}
        }
        Ok(())
    }

    async fn answer_polls(&self, mut stream: Stream) -> io::Result<()> {
        let mut mirrors = Mirrors::default();
        let mut saving: Option<AbortOnDropHandle<()>> = None;
        for count in 0_u64.. {
            let poll: Poll = frames::read_json(&mut stream).await?;
            self.polled.notify_one();
            // A slow disk must not make this side seem silent, so the write is not waited for.
            if count % POLLS_PER_SAVE == 0
                && saving.as_ref().is_none_or(AbortOnDropHandle::is_finished)
            {
                let save = self.save_memory(Duration::from_secs(poll.grace_seconds));
                saving = Some(AbortOnDropHandle::new(tokio::spawn(save)));
            }
            let user = self.hello.user.clone();
            let streams = self.streams.clone();
            let report;
            (mirrors, report) = blocking!({
                let mut dead = poll.owners;
                dead.retain(|owner| !owner.is_alive());
                let views = mirrors.follow(poll.sockets, &poll.prefix, &user, &streams);
                (
                    mirrors,
                    Report {
                        dead,
                        mirrors: views,
                    },
                )
            })
            .await;
            frames::write_json(&mut stream, &report).await?;
        }
        Ok(())
    }

    fn save_memory(&self, grace: Duration) -> impl Future<Output = ()> + use<> {
        let memory = LinkMemory {
            id: self.hello.id.clone(),
            port: self.hello.port,
            kept_until: SystemTime::now().checked_add(grace),
        };
        let home = self.home.clone();
        blocking!(if let Err(error) = memory.save(&home) {
            tracing::warn!("cannot write {}: {error}", home.link_file().display());
        })
    }
}

async fn dial(mut stream: Stream, port: u16) -> io::Result<()> {
    let addresses = [
        SocketAddr::from((Ipv6Addr::LOCALHOST, port)),
        loopback(port),
    ];
    let server = match TcpStream::connect(&addresses[..]).await {
        Ok(server) => server,
        Err(error) => {
            let error =
                io::Error::other(format!("port {port} on the far side of the link: {error}"));
            return frames::write_outcome(&mut stream, Err(error)).await;
        }
    };
    net::send_without_delay(&server);
    frames::write_outcome(&mut stream, Ok(())).await?;
    splice(server, stream).await
}
