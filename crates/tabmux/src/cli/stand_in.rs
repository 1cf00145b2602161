//! The launch stand-in: takes Chrome's command line, and gives the launcher a private lease on a shared Chrome.
//!
//! It stays for as long as the launch does, since launchers take its exit for the browser's. It holds one connection
//! to the daemon, and when either side drops that, the lease and this process both end.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    mem::ManuallyDrop,
    path::Path,
    process::Command,
    time::Duration,
};

use tabmux_api::{
    client::{Client, Start},
    headers,
    types::{LaunchRequest, LeaseKind, LeaseRequest},
};
use tabmux_base::{
    chrome_choice::Purpose,
    home::{Home, STAND_IN_NAME, variable},
    problem::{Context, Problem, Result},
};
use tabmux_chrome::{CommandLine, PROFILE_FILES, Unshareable};
use tabmux_os::Process;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};

use super::{
    block_on,
    lease_args::{self, LeaseArgs},
    list, load_config, output,
};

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
    let line = match parse(&args) {
        Ok(line) => line,
        Err(why) => return pass_on(home, &args, &why),
    };
    let mut pipe = None;
    if line.pipe {
        let what = "--remote-debugging-pipe needs descriptors 3 and 4";
        pipe = Some(tabmux_os::inherited_debug_pipe().or_explain(what, "Use a port instead.")?);
    }
    // The pipe is left open on an error, or the launcher would give up before it has read why.
    block_on(serve_launch(home, &line, ManuallyDrop::new(pipe)))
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

fn parse(args: &[OsString]) -> Result<CommandLine, Unshareable> {
    let mut texts = Vec::new();
    for arg in args {
        let Some(text) = arg.to_str() else {
            return Err(Unshareable::Argument(
                "an argument that is not UTF-8".to_owned(),
            ));
        };
        texts.push(text.to_owned());
    }
    CommandLine::parse(&texts)
}

async fn serve_launch(
    home: &Home,
    line: &CommandLine,
    pipe: ManuallyDrop<Option<(File, File)>>,
) -> Result<()> {
    let (request, launchers) = request(home, line).await?;
    let grant = lease_args::take(home, &request).await?;
    let client = Client {
        home,
        start: Start::Never,
    };
    let stream = client
        .upgrade("pipe", (headers::LEASE, grant.secret()))
        .await?;
    if let Some(port) = grant.port {
        announce(port, line.profile.as_deref())?;
    }
    tokio::select! {
        () = relay(stream, ManuallyDrop::into_inner(pipe)) => {}
        () = first_exit(&launchers) => {}
    }
    Ok(())
}

/// Gives a launch that cannot share a browser to the real Chrome.
fn pass_on(home: &Home, args: &[OsString], why: &Unshareable) -> Result<()> {
    let asks_for_version = matches!(why, Unshareable::OneShot(flag) if flag.ends_with("version"));
    if !asks_for_version && block_on(is_confined(home))? {
        let error = format!(
            "this launch needs a Chrome of its own ({why}), which would have neither the logins nor the fence of its `tabmux run`, nor any other of its options"
        );
        return Err(Problem::invalid(
            error,
            "Launch without that, or use a run with no option that confines it, such as --sites or --only.",
        ));
    }
    let chrome = load_config(home)?.find_chrome(
        &tabmux_chrome::own_env(),
        home,
        Purpose::HeadlessThrowaway,
    )?;
    if !matches!(why, Unshareable::OneShot(_)) {
        output::note(format!("this launch gets a Chrome of its own: {why}."));
    }
    let mut command = Command::new(&chrome);
    command.args(args);
    let error = tabmux_os::become_command(command);
    Err(Problem::invalid(
        format!("cannot run {}: {error}", chrome.display()),
        "Check `chrome` with `tabmux config`.",
    ))
}

/// The `tabmux run` that set our environment.
fn run_above() -> Option<Process> {
    Process::of(variable(RUN_VARIABLE)?.parse().ok()?)
}

fn standing_lease_above() -> Option<i64> {
    variable(LEASE_VARIABLE)?.parse().ok()
}

/// Whether this process is below a `tabmux run` whose lease is confined, as by logins or a fence.
async fn is_confined(home: &Home) -> Result<bool> {
    let mut above: Vec<_> = tabmux_os::ancestors()
        .map(|ancestor| ancestor.process.pid)
        .collect();
    if let Some(run) = run_above() {
        above.push(run.pid);
    }
    for browser in list::fetch(home).await?.browsers {
        for lease in browser.leases {
            let is_above = lease.owner_pid.is_some_and(|pid| above.contains(&pid));
            // A daemon of an earlier release does not report `confined`.
            let is_confined =
                lease.confined || !lease.sites.is_empty() || !lease.settings.only.is_empty();
            let encloses = lease.settings.kind.encloses_launches() && is_above
                || Some(lease.id) == standing_lease_above();
            if encloses && is_confined {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The request, and the processes that the launch does not outlive.
async fn request(home: &Home, line: &CommandLine) -> Result<(LeaseRequest, Vec<Process>)> {
    let ancestors: Vec<_> = tabmux_os::ancestors().collect();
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

    let mut request = LeaseArgs::default()
        .request(home, LeaseKind::Launch)
        .await?;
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
        profile_files: read_profile_files(line.profile.as_deref()),
        within_lease: standing_lease_above(),
        below: run
            .into_iter()
            .chain(ancestors.iter().map(|ancestor| ancestor.process))
            .collect(),
    });
    Ok((request, launchers))
}

/// The settings that the launcher has put into its own profile folder. Most launchers write none.
fn read_profile_files(profile: Option<&Path>) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    let Some(profile) = profile else {
        return files;
    };
    for name in PROFILE_FILES {
        if let Ok(text) = fs::read_to_string(profile.join(name)) {
            files.insert(name.to_owned(), text);
        }
    }
    files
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

/// Returns when the daemon or the launcher hangs up. An error in copying means no more than that, and is dropped.
async fn relay(stream: impl AsyncRead + AsyncWrite, pipe: Option<(File, File)>) {
    const BUFFER: usize = 256 * 1024;
    let (from_daemon, mut to_daemon) = tokio::io::split(stream);
    let mut from_daemon = BufReader::with_capacity(BUFFER, from_daemon);
    let Some((input, output)) = pipe else {
        _ = tokio::io::copy_buf(&mut from_daemon, &mut tokio::io::sink()).await;
        return;
    };
    let mut input = BufReader::with_capacity(BUFFER, tokio::fs::File::from(input));
    let mut output = tokio::fs::File::from(output);
    tokio::select! {
        _ = tokio::io::copy_buf(&mut from_daemon, &mut output) => {}
        _ = tokio::io::copy_buf(&mut input, &mut to_daemon) => {}
    }
}

async fn first_exit(processes: &[Process]) {
    while processes.iter().all(|process| process.is_alive()) {
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}
