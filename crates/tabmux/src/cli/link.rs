//! `tabmux link`

use std::{
    ffi::OsString,
    io::IsTerminal,
    process::Stdio,
    time::{Duration, Instant},
};

use tabmux_api::{
    client,
    client::{Client, Start},
    remote::Remote,
    types::{Grant, LinkView},
};
use tabmux_base::{
    home::Home,
    name::{Name, slug},
    problem::{Code, Context, Problem, Result},
};
use tabmux_link::{
    far::Far,
    protocol::{Hello, LinkRequest, MARK},
};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::{
    output::{self, count, printable, say},
    token::{self, GrantArgs},
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Enough to type an SSH password.
const GREETING_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Subcommand)]
pub enum Args {
    /// On the desktop: keep a link up over a command's stdio, as in `link exec -- ssh HOST tabmux link stdio`
    Exec {
        /// Its name in lists [default: made from the far side's host name]
        #[arg(long)]
        name: Option<Name>,
        #[command(flatten)]
        grant: GrantArgs,
        /// A command that runs `tabmux link stdio` on the far side
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// On the far side: keep a link up by dialling the desktop, with $TABMUX_TOKEN
    Connect {
        /// Such as http://host.docker.internal:9334
        url: String,
    },
    /// On the far side: serve a link on stdin and stdout. `link exec` runs this
    Stdio,
    /// Show the links, and the sockets that each mirrors
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let ended = tabmux_os::termination().or_explain("cannot catch signals", "Try again.")?;
    let work = async {
        match args {
            Args::Exec {
                name,
                grant,
                command,
            } => {
                keep_up(false, async |up| {
                    exec(home, &command, name.clone(), grant.grant(true), up).await
                })
                .await
            }
            Args::Connect { url } => {
                let remote = Remote::parse(&url)?;
                keep_up(true, async |up| connect(home, &remote, up).await).await
            }
            Args::Stdio => stdio(home).await,
            Args::List { json } => list(home, json).await,
        }
    };
    tokio::select! {
        outcome = work => outcome,
        () = ended => Ok(()),
    }
}

/// Tries again and again, but not after a refusal. Unless `patient`, a first attempt that fails is final too.
///
/// An attempt sets its argument once the link is up.
async fn keep_up(
    mut patient: bool,
    mut attempt: impl AsyncFnMut(&mut bool) -> Result<()>,
) -> Result<()> {
    let mut pause = FIRST_PAUSE;
    loop {
        let began = Instant::now();
        let mut up = false;
        let outcome = attempt(&mut up).await;
        patient |= up;
        pause = if up && began.elapsed() > Duration::from_secs(2) {
            FIRST_PAUSE
        } else {
            LONGEST_PAUSE.min(pause * 2)
        };
        let why = match outcome {
            Err(problem) if !patient || is_refusal(&problem) => return Err(problem),
            Err(problem) if problem.code == Code::Conflict => {
                format!("{}. {}", problem.error, problem.next)
            }
            Err(problem) => format!("{}.", problem.error),
            Ok(()) => "the link broke.".to_owned(),
        };
        output::note(format!("{why} Trying again in {} s.", pause.as_secs_f32()));
        tokio::time::sleep(pause).await;
    }
}

fn is_refusal(problem: &Problem) -> bool {
    matches!(
        problem.code,
        Code::Unauthorized | Code::Forbidden | Code::Invalid | Code::NotFound
    )
}

fn header(request: &LinkRequest) -> String {
    hex::encode(output::word(request))
}

async fn exec(
    home: &Home,
    command: &[OsString],
    name: Option<Name>,
    grant: Grant,
    up: &mut bool,
) -> Result<()> {
    let next = "The command must run `tabmux link stdio` on the far side, with stdin open and no terminal: `docker exec -i`, `ssh -T`.";
    let child = tokio::process::Command::new(&command[0])
        .args(&command[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn();
    let mut child = child.or_explain(format!("cannot run {}", command[0].display()), next)?;
    let mut from_far = BufReader::new(child.stdout.take().expect("stdout is piped"));
    let mut to_far = child.stdin.take().expect("stdin is piped");
    let greeting = tokio::time::timeout(GREETING_TIMEOUT, read_hello(&mut from_far));
    let Ok(Some(hello)) = output::waiting("the far side to answer", greeting).await else {
        return Err(Problem::new(
            Code::Failed,
            "no tabmux answered on the far side",
            next,
        ));
    };
    let name = name.unwrap_or_else(|| default_name(command, &hello));
    let news = format!(
        "link {name} is up, to {}@{}, and is granted: {}.",
        printable(&hello.user),
        printable(&hello.host),
        token::describe(&grant)
    );
    let request = LinkRequest {
        hello,
        terms: Some((name, grant)),
    };
    let client = Client {
        home,
        start: Start::Always,
    };
    let daemon = client.upgrade("link", (MARK, &header(&request))).await?;
    output::note(news);
    *up = true;
    let (from_daemon, mut to_daemon) = tokio::io::split(daemon);
    let mut from_daemon = BufReader::with_capacity(64 * 1024, from_daemon);
    // Whether a side hangs up or fails, the link is over, and the caller says so.
    tokio::select! {
        _ = tokio::io::copy_buf(&mut from_far, &mut to_daemon) => {}
        _ = tokio::io::copy_buf(&mut from_daemon, &mut to_far) => {}
    }
    // At the end of its input, the far side removes its sockets. If it takes too long, it is killed.
    drop(to_far);
    _ = tokio::time::timeout(Duration::from_secs(1), child.wait()).await;
    Ok(())
}

/// Gives `None` if the far side's output ends, or has no greeting that can be read.
async fn read_hello(from_far: impl AsyncBufRead + Unpin) -> Option<Hello> {
    let start_of_greeting = format!("{MARK} {{");
    // A login shell may print something first.
    let mut lines = from_far.take(64 * 1024).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = String::from_utf8_lossy(&line);
        if let Some((_, members)) = line.split_once(&start_of_greeting) {
            return serde_json::from_str(&format!("{{{members}")).ok();
        }
    }
    None
}

fn default_name(command: &[OsString], hello: &Hello) -> Name {
    // The command is in it, so that no far side can pose as another.
    let identity = format!("{command:?}{}", hello.id);
    let digest = sha1_smol::Sha1::from(identity).digest().to_string();
    let host: String = slug(&hello.host).chars().filter(char::is_ascii).collect();
    let name = format!("{host}-{}", &digest[..6]);
    name.trim_start_matches('-').parse().expect("a valid name")
}

async fn stdio(home: &Home) -> Result<()> {
    if std::io::stdin().is_terminal() {
        return Err(Problem::invalid(
            "`link stdio` is on a terminal, which would garble the link",
            "Run it through `tabmux link exec`, with no -t.",
        ));
    }
    let far = Far::prepare(home).await?;
    let what = "cannot use stdio";
    let next = "Run this through `tabmux link exec`, with stdin open.";
    let (input, mut output) = tabmux_os::stdio().or_explain(what, next)?;
    output
        .write_all(format!("{MARK} {}\n", output::word(&far.hello)).as_bytes())
        .await
        .or_explain(what, next)?;
    output.flush().await.or_explain(what, next)?;
    far.serve(tokio::io::join(input, output)).await
}

async fn connect(home: &Home, remote: &Remote, up: &mut bool) -> Result<()> {
    let far = output::waiting("this side's daemon to make way", Far::prepare(home)).await?;
    let request = LinkRequest {
        hello: far.hello.clone(),
        terms: None,
    };
    let dial = async {
        client::upgrade(
            remote.dial("/api/v1/link").await?,
            (MARK, &header(&request)),
        )
        .await
    };
    let desktop = output::waiting("the desktop to answer", dial).await?;
    output::note("the link is up. `tabmux up` here now gets a lease on the desktop.");
    *up = true;
    far.serve(desktop).await
}

async fn list(home: &Home, json: bool) -> Result<()> {
    let client = Client {
        home,
        start: Start::Never,
    };
    let links: Vec<LinkView> = client.get("links").await?.unwrap_or_default();
    if json {
        output::json(&serde_json::json!({"links": links}));
        return Ok(());
    }
    if links.is_empty() {
        say("No link is up. `tabmux link --help` says how to start one.");
    }
    for link in &links {
        let state = if link.up { "up" } else { "down" };
        say(format!(
            "{}: {state}, to {}@{}, {}, granted {}",
            link.name,
            link.user,
            link.host,
            count(link.leases, "lease"),
            token::describe(&link.grant)
        ));
        for mirror in &link.sockets {
            let why = match &mirror.error {
                Some(why) => format!(" (not mirrored: {why})"),
                None => String::new(),
            };
            say(printable(&format!(
                "  {} -> {}{why}",
                mirror.host_path.display(),
                mirror.far_path.display()
            )));
        }
    }
    Ok(())
}
