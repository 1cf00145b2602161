//! One process of the stock server.

use std::{
    io::{self, Write},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    time::Duration,
};

use rmcp::model::ErrorCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tabmux_base::{
    problem::{Code, Context, Problem, Result},
    sync::lock,
};
use tabmux_os::ProcessGroup;
use tokio::{
    io::AsyncReadExt,
    process::{Child, ChildStderr},
    sync::{Notify, watch},
};

use crate::rpc::{self, Closed, Handler, Peer, Raw, Reply};

/// `npx` may have to download the server first.
const START_LIMIT: Duration = Duration::from_secs(120);
/// A server that answers no ping for this long is taken for hung.
const PING_LIMIT: Duration = Duration::from_secs(10);
/// How long its output is still read after it has exited. A process that it started may keep the pipes open.
const DRAIN: Duration = Duration::from_millis(100);
const KEPT_STDERR_BYTES: usize = 1500;
const MOST_PAGES_OF_TOOLS: usize = 100;

/// The host, as a stock server meets it.
#[derive(Clone)]
pub struct Upstream {
    /// The parameters of the host's `initialize`.
    pub greeting: Raw,
    /// Gets the server's requests and notifications. A server that only lists its tools has none.
    pub peer: Option<Arc<Peer>>,
    /// Is told when the server's tools are known or have changed.
    pub tools_changed: Arc<Notify>,
}

/// What a server offers to a model.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Offer {
    pub instructions: Option<String>,
    pub tools: Vec<Raw>,
}

pub struct StockServer {
    program: String,
    peer: Arc<Peer>,
    upstream: Upstream,
    group: Mutex<Option<ProcessGroup>>,
    /// What it offered when it started, or why it did not start.
    first_offer: watch::Sender<Option<Result<Offer>>>,
    /// Its tools now. A page can add some.
    tools: Mutex<Vec<Raw>>,
    stderr: Mutex<Vec<u8>>,
}

impl StockServer {
    /// The server runs until [`Self::stop`].
    pub fn spawn(
        mut command: Command,
        group: ProcessGroup,
        upstream: Upstream,
    ) -> Result<Arc<Self>> {
        let program = command.get_program().to_string_lossy().into_owned();
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = group.spawn(command).or_explain(
            format!("cannot run the MCP server {program}"),
            cure_for_missing(&program),
        )?;
        let (peer, _writing) = Peer::new(child.stdin.take().expect("stdin is piped"));
        let server = Arc::new(Self {
            program,
            peer,
            upstream,
            group: Mutex::new(Some(group)),
            first_offer: watch::Sender::new(None),
            tools: Mutex::default(),
            stderr: Mutex::default(),
        });
        tokio::spawn(server.clone().read_until_exit(child));
        tokio::spawn(server.clone().start());
        Ok(server)
    }

    /// Waits until the server takes calls.
    pub async fn started(&self) -> Result<Offer> {
        let mut offers = self.first_offer.subscribe();
        let offer = offers
            .wait_for(Option::is_some)
            .await
            .expect("this holds the sender");
        offer.clone().expect("it was waited for")
    }

    /// What it offered at its start, if that is over.
    pub fn first_offer(&self) -> Option<Offer> {
        self.first_offer.borrow().clone()?.ok()
    }

    pub fn tools(&self) -> Vec<Raw> {
        lock(&self.tools).clone()
    }

    pub fn is_running(&self) -> bool {
        !self.peer.is_closed()
    }

    /// The pid of the watchdog that leads its group. That outlives a crash, until [`Self::stop`].
    pub fn leader(&self) -> Option<u32> {
        lock(&self.group).as_ref().map(ProcessGroup::leader)
    }

    /// Ends the server and all that it has started.
    pub fn stop(&self) {
        self.peer.close();
        *lock(&self.group) = None;
    }

    pub async fn call_tool(self: &Arc<Self>, params: Option<Raw>) -> Result<Reply> {
        let mut check = CheckOnDrop(Some(self.clone()));
        let reply = self.peer.request("tools/call", params).await;
        check.0 = None;
        reply.map_err(|Closed| {
            Problem::new(
                Code::Failed,
                format!(
                    "the browser's MCP server stopped during this call{}",
                    self.last_words()
                ),
                "The next call starts it again. Look at the page before you repeat an action.",
            )
        })
    }

    pub fn notify(&self, method: &str, params: Option<Raw>) {
        self.peer.notify_now(method, params);
    }

    async fn read_until_exit(self: Arc<Self>, mut child: Child) {
        let stdout = child.stdout.take().expect("stdout is piped");
        let stderr = child.stderr.take().expect("stderr is piped");
        let reading = async {
            if let Err(error) = self.peer.read(stdout, self.clone()).await {
                self.keep_stderr(error.to_string().as_bytes());
            }
            // The reason why it has stopped may still be on its way.
            tokio::time::sleep(DRAIN).await;
        };
        tokio::select! {
            () = reading => {}
            () = self.relay_stderr(stderr) => {}
            () = async { drop(child.wait().await); tokio::time::sleep(DRAIN).await } => {}
        }
        self.peer.close();
    }

    /// It never returns, since a server may close its stderr and go on.
    async fn relay_stderr(&self, mut stderr: ChildStderr) {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
            self.keep_stderr(&buffer[..count]);
        }
        std::future::pending().await
    }

    fn keep_stderr(&self, bytes: &[u8]) {
        // A host that has closed our stderr does not want this.
        _ = io::stderr().write_all(bytes);
        let mut kept = lock(&self.stderr);
        kept.extend(bytes);
        let excess = kept.len().saturating_sub(KEPT_STDERR_BYTES);
        kept.drain(..excess);
    }

    fn last_words(&self) -> String {
        match String::from_utf8_lossy(&lock(&self.stderr)).trim() {
            "" => String::new(),
            text => format!(". It said:\n{text}"),
        }
    }

    async fn start(self: Arc<Self>) {
        let greeted = match tokio::time::timeout(START_LIMIT, self.greet()).await {
            Ok(greeted) => greeted,
            Err(_) => Err(format!(
                "it did not answer within {} seconds",
                START_LIMIT.as_secs()
            )),
        };
        let offer = match greeted {
            Ok(offer) => {
                lock(&self.tools).clone_from(&offer.tools);
                self.upstream.tools_changed.notify_one();
                Ok(offer)
            }
            Err(why) => {
                self.peer.close();
                let said = self.last_words();
                let error = format!("the MCP server {} did not start: {why}{said}", self.program);
                Err(Problem::new(Code::Failed, error, cure_for_failure(&said)))
            }
        };
        self.first_offer.send_replace(Some(offer));
    }

    async fn greet(&self) -> Result<Offer, String> {
        #[derive(Deserialize)]
        struct Greeting {
            instructions: Option<String>,
        }
        let greeting: Greeting = self
            .ask("initialize", self.upstream.greeting.clone())
            .await?;
        self.peer.notify("notifications/initialized", None).await;
        Ok(Offer {
            instructions: greeting.instructions,
            tools: self.list_tools().await?,
        })
    }

    async fn list_tools(&self) -> Result<Vec<Raw>, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            tools: Vec<Raw>,
            next_cursor: Option<Value>,
        }
        let mut tools = Vec::new();
        let mut params = json!({});
        for _ in 0..MOST_PAGES_OF_TOOLS {
            let page: Page = self.ask("tools/list", rpc::raw(&params)).await?;
            tools.extend(page.tools);
            match page.next_cursor {
                Some(cursor) => params["cursor"] = cursor,
                None => return Ok(tools),
            }
        }
        Err(format!(
            "its list of tools has over {MOST_PAGES_OF_TOOLS} pages"
        ))
    }

    async fn ask<T: serde::de::DeserializeOwned>(
        &self,
        method: &str,
        params: Raw,
    ) -> Result<T, String> {
        match self.peer.request(method, Some(params)).await {
            Ok(Ok(result)) => serde_json::from_str(result.get())
                .map_err(|why| format!("its reply to {method} is no MCP ({why})")),
            Ok(Err(error)) => Err(format!("it refused {method} with {error}")),
            Err(Closed) => {
                // Its stderr may still be on its way.
                tokio::time::sleep(2 * DRAIN).await;
                Err("it exited".to_owned())
            }
        }
    }

    async fn refresh_tools(self: Arc<Self>) {
        // A server that cannot list its tools keeps those that it had.
        if let Ok(tools) = self.list_tools().await {
            *lock(&self.tools) = tools;
            self.upstream.tools_changed.notify_one();
        }
    }

    /// The group stays, since its watchdog owns the lease. The next call replaces it.
    async fn give_up_if_hung(self: Arc<Self>) {
        let ping = self.peer.request("ping", None);
        if tokio::time::timeout(PING_LIMIT, ping).await.is_err() {
            self.keep_stderr(b"tabmux: the server has stopped answering.\n");
            self.peer.close();
        }
    }
}

/// A host cancels a call when it has waited too long, which is the first sign of a server that hangs.
struct CheckOnDrop(Option<Arc<StockServer>>);

impl Drop for CheckOnDrop {
    fn drop(&mut self) {
        if let Some(server) = self.0.take() {
            tokio::spawn(server.give_up_if_hung());
        }
    }
}

impl Handler for StockServer {
    async fn request(self: Arc<Self>, method: String, params: Option<Raw>) -> Reply {
        if let Some(host) = &self.upstream.peer
            && let Ok(reply) = host.request(&method, params).await
        {
            return reply;
        }
        Err(rpc::error(
            ErrorCode::METHOD_NOT_FOUND,
            "there is no host to ask",
        ))
    }

    async fn notification(self: Arc<Self>, method: String, params: Option<Raw>) {
        if method == "notifications/tools/list_changed" {
            tokio::spawn(self.refresh_tools());
        } else if let Some(host) = &self.upstream.peer {
            host.notify(&method, params).await;
        }
    }

    /// Some servers and their wrappers print a banner on stdout.
    fn stray_line(&self, line: &[u8]) -> bool {
        self.keep_stderr(line);
        false
    }
}

const INSTALL_NODE: &str = "Install Node.js 20 or later from https://nodejs.org, so that `npx` is on the PATH of the agent's host.";

pub fn cure_for_missing(program: &str) -> String {
    if ["npx", "node"].contains(&program) {
        return INSTALL_NODE.to_owned();
    }
    "Install it, or correct `mcp_command` in tabmux's config or the command after `tabmux mcp --`."
        .to_owned()
}

/// `said` is the end of the server's stderr.
fn cure_for_failure(said: &str) -> &'static str {
    let mentions = |words: &[&str]| words.iter().any(|word| said.contains(word));
    if mentions(&[
        "ENOTFOUND",
        "EAI_AGAIN",
        "ECONNREFUSED",
        "ENETUNREACH",
        "ETIMEDOUT",
        "ENOTCACHED",
        "network",
    ]) {
        return "npm could not download it. Connect to the network or set npm's proxy, and try again. Or install the \
                server with `npm install -g`, and name its program as `mcp_command` in tabmux's config.";
    }
    if mentions(&["env: ", "EBADENGINE", "requires Node"]) && mentions(&["node", "Node"]) {
        return INSTALL_NODE;
    }
    "Run that server's command in a terminal to see more. It comes after `tabmux mcp --`, or else from `mcp_command` \
     in `tabmux config`. The first run of `npx` needs the network."
}
