//! The daemon's own life: taking the home's lock, opening its ports, serving, and exiting.

use std::{
    fs::{self, File, TryLockError},
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use same_file::Handle;
use tabmux_api::client::connect_if_running;
use tabmux_base::{
    admin_token::admin_token,
    blocking,
    config::{Config, Overrides},
    home::Home,
    net,
    problem::{Context, Problem, Result},
    tls,
};
use tabmux_os::LocalListener;
use tokio::{net::TcpListener, sync::mpsc};

use crate::{
    addresses::Addresses,
    http::{self, Listeners},
    service::{Mode, Service, Setup, Stored},
    store,
    writes::{Change, Writer},
};

/// This is longer than a daemon takes to adopt its browsers or to close them.
const LOCK_PATIENCE: Duration = Duration::from_secs(45);
const HOME_LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// A daemon whose home has just been deleted gives up its ports within this time.
const PORT_PATIENCE: Duration = Duration::from_millis(1500);

/// What a daemon tells of itself once it answers.
pub struct Serving<'a> {
    /// The config, with the flags of `serve` applied.
    pub config: &'a Config,
    pub cdp_address: SocketAddr,
    pub ui_address: SocketAddr,
}

/// Runs the daemon. `ready` is called once it answers.
pub async fn serve(
    mut home: Home,
    config: Config,
    flags: Overrides,
    mode: Mode,
    ready: impl FnOnce(Serving<'_>),
) -> Result<()> {
    let config = flags.applied_to(config);
    if let Some(data_root) = &config.data_root {
        home.data_root = data_root.clone();
    }
    let socket = home.socket()?;
    let tls_config = config.clone();
    let tls = blocking!(tls::acceptor(&tls_config)).await?;
    let Some(lock) = take_lock(&home).await? else {
        return match mode {
            Mode::OnDemand => Ok(()),
            Mode::Foreground => Err(Problem::conflict(
                format!("a daemon is already running for {}", home.dir.display()),
                "`tabmux status` shows it. To replace it, run `tabmux stop --keep-browsers` first.",
            )),
        };
    };
    let (writer, stored, admin_token) = open_state(&home, &config).await?;

    let ports = Ports {
        home: &home,
        stored: &stored,
        writer: &writer,
    };
    let (cdp, cdp_address) = ports.listen("listen", "port", config.listen).await?;
    let mut listeners = Listeners {
        cdp,
        ui: None,
        open: None,
        tls,
    };
    let mut ui_address = cdp_address;
    if let Some(configured) = config.ui_listen
        && (configured != config.listen || configured.port() == 0)
    {
        let (listener, address) = ports.listen("ui_listen", "ui_listen", configured).await?;
        listeners.ui = Some(listener);
        ui_address = address;
    }
    if let Some(port) = config.open_port
        && port != cdp_address.port()
    {
        let bound = listen_patiently((Ipv4Addr::LOCALHOST, port).into()).await;
        let (listener, _) = bound.or_explain(
            format!("cannot listen on open_port {port}"),
            "Free that port, or change `open_port` in the config.",
        )?;
        listeners.open = Some(listener);
    }

    let addresses = Addresses::new(cdp_address, ui_address, &config);
    let (inbound, inbound_receiver) = mpsc::unbounded_channel();
    let setup = Setup {
        home: home.clone(),
        config,
        flags,
        mode,
        addresses,
        admin_token,
        writer,
        inbound,
    };
    let service = Service::start(setup, stored).await?;

    let what = format!("cannot listen on {}", socket.display());
    let local = blocking!(LocalListener::bind(&socket)).await;
    let local = local.or_explain(what, "Set TABMUX_HOME to a folder on a local disk.")?;
    let termination = tabmux_os::termination().or_explain("cannot catch signals", "Try again.")?;
    let mut servers = http::serve(&service, local, listeners, inbound_receiver);
    ready(Serving {
        config: service.config(),
        cdp_address,
        ui_address,
    });

    let on_signal = async {
        termination.await;
        service.stop_on_signal().await;
    };
    let mut is_homeless = false;
    tokio::select! {
        () = service.until_stopped() => {}
        () = on_signal => {}
        () = service.keep_house() => service.stop_when_idle().await,
        () = until_home_is_gone(&home, lock.clone()) => is_homeless = true,
    }
    if is_homeless {
        servers.close_ports();
        service.stop_without_home().await;
        blocking!(remove_empty_home(&home)).await;
    }
    service.finish().await;
    servers.finish().await;
    Ok(())
}

/// Gives `None` if another daemon serves this home. One that is starting or exiting is waited for.
async fn take_lock(home: &Home) -> Result<Option<Arc<File>>> {
    let own_home = home.clone();
    let file = Arc::new(blocking!(own_home.open_lock_file()).await?);
    let what = format!("cannot lock {}", home.lock_file().display());
    let asked = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => {
                return Err(error).or_explain(
                    what,
                    "Set TABMUX_HOME to a folder on a local disk that you can write.",
                );
            }
        }
        if connect_if_running(home).await?.is_some() {
            return Ok(None);
        }
        if asked.elapsed() > LOCK_PATIENCE {
            return Err(Problem::conflict(
                format!("{what}: a daemon holds it and does not answer"),
                "End that process: the last daemon-start row of `tabmux events` has its pid.",
            ));
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Reads the state file and the admin token.
async fn open_state(home: &Home, config: &Config) -> Result<(Writer, Stored, String)> {
    let home = home.clone();
    let config = config.clone();
    blocking!({
        if let (Ok(dir), Ok(data_root)) = (home.dir.canonicalize(), home.data_root.canonicalize())
            && dir.join("profiles").starts_with(data_root)
        {
            return Err(Problem::invalid(
                "the data root holds tabmux's own files, which would be taken for profiles",
                "Give it a folder of its own.",
            ));
        }
        let (writer, stored) = store::open(&home.state_file())?;
        Ok((writer, stored, admin_token(&home, &config)?))
    })
    .await
}

struct Ports<'a> {
    home: &'a Home,
    stored: &'a Stored,
    writer: &'a Writer,
}

impl Ports<'_> {
    /// Gives the listener, and the address at which this machine reaches it.
    ///
    /// Port 0 means the port of the last run, since leases' URLs have that in them. Only if there is no lease may it be
    /// given up for another.
    async fn listen(
        &self,
        config_key: &str,
        stored_key: &'static str,
        configured: SocketAddr,
    ) -> Result<(TcpListener, SocketAddr)> {
        let mut wanted = configured;
        if configured.port() == 0
            && let Some(last) = self.stored.numbers.get(stored_key)
        {
            wanted.set_port(u16::try_from(*last).unwrap_or(0));
        }
        let bound = if wanted != configured && self.stored.leases.is_empty() {
            net::bind(wanted).or_else(|_| net::bind(configured))
        } else {
            listen_patiently(wanted).await
        };
        let next = format!(
            "Free that port, or choose another with `{config_key}` in {}; {config_key} = \"127.0.0.1:0\" picks a free one.",
            self.home.config_file.display()
        );
        let (listener, mut address) =
            bound.or_explain(format!("cannot listen on {wanted}"), next)?;
        let port = Change::SetNumber {
            key: stored_key,
            value: address.port().into(),
        };
        self.writer.write(port).stored().await?;
        match address {
            SocketAddr::V4(_) if address.ip().is_unspecified() => {
                address.set_ip(Ipv4Addr::LOCALHOST.into())
            }
            SocketAddr::V6(_) if address.ip().is_unspecified() => {
                address.set_ip(Ipv6Addr::LOCALHOST.into())
            }
            _ => {}
        }
        Ok((listener, address))
    }
}

async fn listen_patiently(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let asked = Instant::now();
    while asked.elapsed() < PORT_PATIENCE {
        match net::bind(address) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                tokio::time::sleep(Duration::from_millis(50)).await
            }
            bound => return bound,
        }
    }
    net::listen(address).await
}

async fn until_home_is_gone(home: &Home, lock: Arc<File>) {
    loop {
        tokio::time::sleep(HOME_LOOK_INTERVAL).await;
        let home = home.clone();
        let lock = lock.clone();
        if blocking!(is_home_gone(&home, &lock)).await {
            return;
        }
    }
}

/// Whether the home has been deleted or moved, or another daemon's has been made in its place. A disk that merely fails
/// to answer is no reason to end anybody's lease. Blocks.
#[allow(
    clippy::disallowed_methods,
    reason = "it is only called in the background"
)]
fn is_home_gone(home: &Home, lock: &File) -> bool {
    match Handle::from_path(home.lock_file()) {
        Ok(present) => lock
            .try_clone()
            .and_then(Handle::from_file)
            .is_ok_and(|held| held != present),
        Err(error) => {
            error.kind() == io::ErrorKind::NotFound
                && matches!(fs::exists(home.state_file()), Ok(false))
        }
    }
}

/// A Chrome makes the folders above its profile again as it exits. Blocks.
#[allow(
    clippy::disallowed_methods,
    reason = "it is only called in the background"
)]
fn remove_empty_home(home: &Home) {
    // If these are not empty, they are a new daemon's.
    if fs::remove_dir(home.running_dir()).is_ok() {
        _ = fs::remove_dir(&home.dir);
    }
}
