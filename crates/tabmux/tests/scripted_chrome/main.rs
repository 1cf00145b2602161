//! The daemon, its local socket, its lock, Chrome's pipe and the hooks, on a system with no Chrome, such as Wine.
//! Started with Chrome's flags, this program plays Chrome.

#![allow(clippy::disallowed_methods, reason = "no daemon runs this")]

#[cfg(windows)]
mod windows;

use std::{
    env,
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::TempDir;

#[cfg(unix)]
fn debugging_pipe() -> (File, File) {
    tabmux_os::inherited_debug_pipe().unwrap()
}

#[cfg(windows)]
#[allow(unsafe_code)]
fn debugging_pipe() -> (File, File) {
    use std::os::windows::io::FromRawHandle;
    let handles = env::args()
        .find_map(|arg| Some(arg.strip_prefix("--remote-debugging-io-pipes=")?.to_owned()))
        .unwrap();
    // SAFETY: the daemon made these handles for this process, and nothing else here uses them.
    let open =
        |handle: &str| unsafe { File::from_raw_handle(handle.parse::<usize>().unwrap() as _) };
    handles
        .split_once(',')
        .map(|(read, write)| (open(read), open(write)))
        .unwrap()
}

fn play_chrome() {
    let (input, mut output) = debugging_pipe();
    let mut say = |message: Value| output.write_all(format!("{message}\0").as_bytes()).unwrap();
    let info = |id: &Value| json!({"targetInfo": {"targetId": id, "type": "page", "url": "about:blank", "title": "Scripted"}});
    for (serial, call) in BufReader::new(input)
        .split(0)
        .map_while(Result::ok)
        .enumerate()
    {
        let (call, fresh): (Value, _) = (
            serde_json::from_slice(&call).unwrap(),
            json!(format!("C{serial:031X}")),
        );
        let result = match call["method"].as_str().unwrap() {
            "Browser.close" => return,
            "Browser.getVersion" => json!({"product": "Scripted/1"}),
            "Target.attachToBrowserTarget" | "Target.attachToTarget" => json!({"sessionId": fresh}),
            "Target.getTargetInfo" => info(&call["params"]["targetId"]),
            "Target.createTarget" => {
                say(json!({"method": "Target.targetCreated", "params": info(&fresh)}));
                json!({"targetId": fresh})
            }
            "Target.closeTarget" => {
                say(json!({"method": "Target.targetDestroyed", "params": call["params"]}));
                json!({})
            }
            _ => json!({}),
        };
        say(json!({"id": call["id"], "result": result}));
    }
}

const TABMUX: &str = env!("CARGO_BIN_EXE_tabmux");

/// A home whose config names this program as Chrome, and is saved as Notepad saves it.
fn scratch_home() -> TempDir {
    let scratch = tempfile::Builder::new().prefix("é t").tempdir().unwrap();
    let config = format!(
        "\u{feff}listen = 0\r\nheadless = true\r\ndaemon_idle_seconds = 20\r\nowner_process_names = []\r\nchrome = '{}'\r\n",
        env::current_exe().unwrap().display()
    );
    fs::write(scratch.path().join("config.toml"), config).unwrap();
    scratch
}

fn isolated(program: impl AsRef<Path>, home: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    let needed = env::vars().filter(|(name, _)| {
        name.starts_with("WINE") || ["SYSTEMROOT", "LANG"].contains(&name.to_uppercase().as_str())
    });
    command
        .env_clear()
        .envs(needed)
        .envs(["HOME", "USERPROFILE", "TABMUX_HOME"].map(|name| (name, home)));
    command.env("TABMUX_GUARD_RUNNING", "1");
    command
}

/// Whether the condition comes true within 20 seconds.
fn eventually(condition: impl Fn() -> bool) -> bool {
    for _ in 0..200 {
        if condition() {
            return true;
        }
        thread::sleep(Duration::from_millis(100));
    }
    false
}

fn tabmux(home: &Path, line: &str, input: &str) -> String {
    let mut command = isolated(TABMUX, home);
    let mut child = command
        .args(line.split(' '))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success(),
        "tabmux {line}: {}",
        fs::read_to_string(home.join("daemon.log")).unwrap_or_default()
    );
    String::from_utf8(output.stdout).unwrap()
}

fn get(url: &str) -> String {
    let (host, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let (mut stream, mut reply) = (TcpStream::connect(host).unwrap(), String::new());
    stream
        .write_all(
            format!("GET /{path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").as_bytes(),
        )
        .unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

fn main() {
    if env::args().any(|arg| arg == "--remote-debugging-pipe") {
        return play_chrome();
    }
    #[cfg(windows)]
    {
        windows::play_host_if_asked();
        windows::check_all();
    }
    leases_and_hooks_work();
    println!("scripted Chrome: ok");
}

fn leases_and_hooks_work() {
    let scratch = scratch_home();
    let home = scratch.path();
    let json = |line: &str| {
        serde_json::from_str::<Value>(&tabmux(home, &format!("{line} --json"), "")).unwrap()
    };

    let leases = thread::scope(|scope| {
        ["a", "b", "c"]
            .map(|name| scope.spawn(move || json(&format!("up --session {name}"))))
            .map(|up| up.join().unwrap())
    });
    let events = tabmux(home, "events", "");
    assert_eq!(
        ["daemon-start", "browser-start"].map(|event| events.matches(event).count()),
        [1, 1],
        "{events}"
    );
    for lease in &leases {
        let base = lease["cdp_http"].as_str().unwrap();
        assert!(get(&format!("{base}/json/version")).contains("Scripted/1"));
        assert_eq!(
            get(&format!("{base}/json/list"))
                .matches("Scripted")
                .count(),
            1
        );
    }

    assert!(
        tabmux(home, "hook session-start", r#"{"session_id": "a"}"#)
            .contains("tabmux up --session a")
    );
    let launch = json!({"session_id": "a", "tool_name": "PowerShell", "tool_input": {"command": "chrome.exe --headless"}});
    assert!(tabmux(home, "hook pre-tool", &launch.to_string()).contains("tabmux (browser):"));
    tabmux(home, "hook session-end", r#"{"session_id": "a"}"#);
    assert!(
        eventually(|| json("status")["leases"] == 2),
        "the hook ends its session's lease"
    );

    let chrome =
        tabmux_os::Process::of(json("list")["browsers"][0]["pid"].as_u64().unwrap() as u32)
            .unwrap();
    tabmux(home, "stop", "");
    assert!(!chrome.is_alive() && fs::read_dir(home.join("running")).unwrap().count() == 0);
}
