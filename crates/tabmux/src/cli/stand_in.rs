//! The launch stand-in: takes Chrome's command line, and gives the launcher a private lease on a shared Chrome, or
//! on one of its own if it needs that.
//!
//! It stays for as long as the launch does, since launchers take its exit for the browser's. It holds one connection
//! to the daemon, and when either side drops that, the lease and this process both end.

mod launch;
mod passing_on;
mod wanted;

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    mem::ManuallyDrop,
    path::Path,
    time::Duration,
};

use tabmux_api::{
    client::{Client, Start},
    types::{LaunchRequest, LeaseKind, LeaseRequest},
};
use tabmux_base::{
    home::{Home, STAND_IN_NAME, variable},
    link_memory,
    problem::{Context, Result},
};
use tabmux_os::Process;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use self::launch::Launch;
pub use self::wanted::WANTED_FILE;
use super::{
    block_on,
    lease_args::{self, LeaseArgs},
    load_config,
};
use crate::agent_process::Lineage;

/// The first argument that makes tabmux the stand-in.
pub const COMMAND: &str = "stand-in";
/// The pid of the `tabmux run` that a process is below, even if it has left its ancestors.
pub const RUN_VARIABLE: &str = "TABMUX_RUN";
/// The id of the standing lease that this `tabmux run` has used, if it took none of its own.
pub const LEASE_VARIABLE: &str = "TABMUX_RUN_LEASE";

const WATCH_INTERVAL: Duration = Duration::from_millis(250);

/// Chrome's arguments, if this process was started as the stand-in.
pub fn arguments() -> Option<Vec<OsString>> {
    let mut args = std::env::args_os().skip(1).peekable();
    if args.next_if(|first| first == COMMAND).is_some() || is_named_as_chrome() {
        return Some(args.collect());
    }
    None
}

pub fn run(home: &Home, args: Vec<OsString>) -> Result<()> {
    let launch = match Launch::read(&args, is_far_from_chrome(home)) {
        Ok(launch) => launch,
        Err(why) => return passing_on::pass_on(home, &args, &why),
    };
    let mut pipe = None;
    if launch.line.pipe {
        let what = "--remote-debugging-pipe needs descriptors 3 and 4";
        pipe = Some(tabmux_os::inherited_debug_pipe().or_explain(what, "Use a port instead.")?);
    }
    // The pipe is left open on an error, or the launcher would give up before it has read why.
    block_on(serve_launch(home, &launch, ManuallyDrop::new(pipe)))
}

/// Whether the daemon is on another machine, where this one's files are not.
fn is_far_from_chrome(home: &Home) -> bool {
    variable("TABMUX_URL").is_some() || link_memory::is_expected(home)
}

/// On Windows the stand-in is a copy of tabmux, and Playwright runs hard links to it that have Chrome's names.
fn is_named_as_chrome() -> bool {
    let Ok(own) = std::env::current_exe().and_then(fs::canonicalize) else {
        return false;
    };
    let names = [
        STAND_IN_NAME,
        "chrome",
        "headless_shell",
        "chrome-headless-shell",
    ];
    names
        .iter()
        .any(|name| own.file_stem() == Some(name.as_ref()))
}

async fn serve_launch(
    home: &Home,
    launch: &Launch,
    mut pipe: ManuallyDrop<Option<(File, File)>>,
) -> Result<()> {
    let (request, launchers) = request(home, launch).await?;
    let grant = lease_args::take(home, &request).await?;
    let client = Client {
        home,
        start: Start::Never,
    };
    let stream = client.open_pipe(grant.secret(), &mut pipe).await?;
    let (mut from_daemon, mut to_daemon) = tokio::io::split(stream);
    let termination = tabmux_os::termination().or_explain("cannot catch signals", "Try again.")?;
    if let Some(port) = grant.port {
        announce(port, launch.line.profile.as_deref())?;
    }
    let relaying = relay(
        &mut from_daemon,
        &mut to_daemon,
        ManuallyDrop::into_inner(pipe),
    );
    tokio::select! {
        // An error in copying means no more than that a side has hung up.
        _ = relaying => {}
        () = termination => {}
        () = first_exit(&launchers) => return Ok(()),
    }
    // The launcher may go on to use its profile, so the daemon hangs up only once Chrome has saved that.
    if launch.kept_profile().is_some() && to_daemon.shutdown().await.is_ok() {
        _ = tokio::io::copy(&mut from_daemon, &mut tokio::io::sink()).await;
    }
    Ok(())
}

/// The `tabmux run` that set our environment.
fn run_above() -> Option<Process> {
    Process::of(variable(RUN_VARIABLE)?.parse().ok()?)
}

fn standing_lease_above() -> Option<i64> {
    variable(LEASE_VARIABLE)?.parse().ok()
}

/// The request, and the processes that the launch does not outlive.
async fn request(home: &Home, launch: &Launch) -> Result<(LeaseRequest, Vec<Process>)> {
    let line = &launch.line;
    let lineage = Lineage::of_this_process();
    let ancestors = lineage.processes();
    let run = run_above();
    // A WebDriver server outlives a script that is killed, and would keep the browser.
    let has_driver = ancestors
        .first()
        .is_some_and(|parent| parent.name.contains("driver"));
    let depth = if has_driver { 2 } else { 1 };
    let script = ancestors.get(depth - 1);
    let launchers = ancestors
        .iter()
        .take(depth)
        .map(|ancestor| ancestor.process)
        .chain(run)
        .collect();

    let config = load_config(home)?;
    let mut executable = wanted::displaced();
    // Who names the stand-in and has set `chrome` has chosen the browser already.
    if executable.is_none() && (run.is_some() || config.chrome.is_none()) {
        let file = script.and_then(|script| script.args.get(1));
        executable = wanted::downloaded(line, file.map(Path::new));
    }

    let mut request = LeaseArgs::default()
        .request_below(home, &config, LeaseKind::Launch, &lineage)
        .await?;
    request.own = launch.needs_own_chrome;
    request.purpose = script.map(|script| describe(&script.args));
    request.port = line.port;
    request.headless = Some(line.is_headless());

    request.launch = Some(LaunchRequest {
        flags: line
            .flags
            .iter()
            .map(|flag| with_absolute_path(flag))
            .collect(),
        urls: line.urls.clone(),
        executable,
        profile: launch.kept_profile().map(Path::to_owned),
        profile_files: launch.profile_files(),
        allowed_origins: launch.allowed_origins.clone(),
        within_lease: standing_lease_above(),
        below: run
            .into_iter()
            .chain(ancestors.iter().map(|ancestor| ancestor.process))
            .collect(),
    });
    Ok((request, launchers))
}

/// The program, and its script if it has one. Other arguments may be secrets.
fn describe(args: &[String]) -> String {
    let script = args.get(1).filter(|arg| Path::new(arg).is_file());
    let names = args
        .first()
        .into_iter()
        .chain(script)
        .filter_map(|arg| Path::new(arg).file_name()?.to_str());
    let description = names.collect::<Vec<_>>().join(" ");
    description.chars().take(100).collect()
}

/// The shared Chrome works in another folder than the launcher.
fn with_absolute_path(flag: &str) -> String {
    if let Some((name, value)) = flag.split_once('=')
        && (Path::new(value).is_file() || value.starts_with("./"))
        && let Ok(absolute) = std::path::absolute(value)
        && let Some(absolute) = absolute.to_str()
    {
        return format!("{name}={absolute}");
    }
    flag.to_owned()
}

/// Tells of the debug port in both of Chrome's ways.
fn announce(port: u16, profile: Option<&Path>) -> Result<()> {
    let route = "/devtools/browser/tabmux";
    if let Some(profile) = profile {
        let file = profile.join("DevToolsActivePort");
        let draft = file.with_extension("new");
        let what = format!("cannot write {}", file.display());
        let next = "Check --user-data-dir.";
        fs::create_dir_all(profile).or_explain(&what, next)?;
        fs::write(&draft, format!("{port}\n{route}")).or_explain(&what, next)?;
        fs::rename(draft, &file).or_explain(&what, next)?;
    }
    // This is one write, since a launcher may match on the first piece that it reads. One that has closed our stderr
    // reads the file instead.
    _ = io::stderr()
        .write_all(format!("\nDevTools listening on ws://127.0.0.1:{port}{route}\n").as_bytes());
    Ok(())
}

/// Returns when the daemon or the launcher hangs up.
async fn relay(
    from_daemon: &mut (impl AsyncRead + Unpin),
    to_daemon: &mut (impl AsyncWrite + Unpin),
    pipe: Option<(File, File)>,
) -> io::Result<u64> {
    const BUFFER: usize = 256 * 1024;
    let mut from_daemon = BufReader::with_capacity(BUFFER, from_daemon);
    let Some(pipe) = pipe else {
        return tokio::io::copy_buf(&mut from_daemon, &mut tokio::io::sink()).await;
    };
    let (input, mut output) = tabmux_os::into_async_pipe(pipe)?;
    let mut input = BufReader::with_capacity(BUFFER, input);
    tokio::select! {
        copied = tokio::io::copy_buf(&mut from_daemon, &mut output) => copied,
        copied = tokio::io::copy_buf(&mut input, to_daemon) => copied,
    }
}

async fn first_exit(processes: &[Process]) {
    while processes.iter().all(|process| process.is_alive()) {
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}
