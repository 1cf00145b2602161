//! The messages of an agent's host, and which part answers each.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use rmcp::model::{
    CallToolResult, ContentBlock, ErrorCode, Implementation, InitializeResult, ProtocolVersion,
    ServerCapabilities, ToolsCapability,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tabmux_base::{
    VERSION,
    problem::{Context, Result},
};

use crate::{
    Settings,
    callers::Caller,
    host::Host,
    own_tools::{self, OwnCall},
    rpc::{self, Handler, Peer, Raw, Reply},
};

/// Hosts give a server 30 seconds to start. Tools that take longer to list are announced when they are known.
const LISTING_PATIENCE: Duration = Duration::from_secs(25);
/// Hosts kill a server a few seconds after they have asked it to exit. Its leases then end by themselves.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

const INSTRUCTIONS: &str = "Use these tools for anything in a web browser, and do not launch one. They work from a \
    sandboxed session too. The browser starts signed out: tabmux_login brings the user's login for a site if they \
    agree, and tabmux_ask gets their help with a password, a code or a captcha.";

struct Connection {
    settings: Arc<Settings>,
    peer: Arc<Peer>,
    host: OnceLock<Arc<Host>>,
}

/// Serves the host on stdio, until that closes or this process is asked to exit.
pub async fn serve(settings: Settings) -> Result<()> {
    let asked_to_exit =
        tabmux_os::termination().or_explain("cannot catch signals", "Try again.")?;
    let (peer, writing) = Peer::new(tokio::io::stdout());
    let connection = Arc::new(Connection {
        settings: Arc::new(settings),
        peer: peer.clone(),
        host: OnceLock::new(),
    });
    let outcome = tokio::select! {
        read = peer.read(tokio::io::stdin(), connection.clone()) => read,
        () = asked_to_exit => Ok(()),
    };
    peer.close();
    let tidying = async {
        if let Some(host) = connection.host.get() {
            host.browsers.end_all().await;
        }
        writing.await
    };
    // The host has gone, so there is nobody to tell of a failure.
    _ = tokio::time::timeout(EXIT_PATIENCE, tidying).await;
    outcome.or_explain("cannot read from the agent's host", "Start a new session.")
}

impl Handler for Connection {
    async fn request(self: Arc<Self>, method: String, params: Option<Raw>) -> Reply {
        match (method.as_str(), self.host.get()) {
            ("ping", _) => Ok(rpc::raw(&json!({}))),
            ("initialize", None) => self.initialize(params).await,
            ("tools/list", Some(host)) => Ok(host.list_tools()),
            ("tools/call", Some(host)) => call_tool(host, params).await,
            ("initialize" | "tools/list" | "tools/call", _) => Err(rpc::error(
                ErrorCode::INVALID_REQUEST,
                "send initialize first, and once",
            )),
            // A host that tries `server/discover` goes on with `initialize` after this.
            _ => Err(rpc::error(
                ErrorCode::METHOD_NOT_FOUND,
                format!("tabmux has no method {method}"),
            )),
        }
    }

    /// The others are about one server's requests, or about the handshake, which each server has by itself.
    async fn notification(self: Arc<Self>, method: String, params: Option<Raw>) {
        if method == "notifications/roots/list_changed"
            && let Some(host) = self.host.get()
        {
            for server in host.browsers.servers() {
                server.notify(&method, params.clone());
            }
        }
    }

    fn stray_line(&self, _line: &[u8]) -> bool {
        true
    }
}

impl Connection {
    async fn initialize(&self, params: Option<Raw>) -> Reply {
        let mut greeting = Value::Object(rpc::parse(params.as_deref())?);
        let version = agreed_version(&greeting["protocolVersion"]);
        greeting["protocolVersion"] = json!(version);
        let host = self.host.get_or_init(|| {
            Arc::new(Host::new(
                self.settings.clone(),
                self.peer.clone(),
                &greeting,
            ))
        });
        tokio::spawn(host.clone().announce_changes());
        if host.tool_list.offer().is_none() {
            host.learn_tools(LISTING_PATIENCE).await;
        }

        let mut tools = ToolsCapability::default();
        tools.list_changed = Some(true);
        let mut capabilities = ServerCapabilities::default();
        capabilities.tools = Some(tools);
        let mut instructions = INSTRUCTIONS.to_owned();
        if let Some(theirs) = host.tool_list.offer().and_then(|offer| offer.instructions) {
            instructions += &format!("\n\n{theirs}");
        }
        let result = InitializeResult::new(capabilities)
            .with_protocol_version(version)
            .with_server_info(Implementation::new("tabmux", VERSION))
            .with_instructions(instructions);
        Ok(rpc::raw(&result))
    }
}

fn agreed_version(wanted: &Value) -> ProtocolVersion {
    for version in ProtocolVersion::KNOWN_VERSIONS {
        if version.has_initialize() && json!(version) == *wanted {
            return version.clone();
        }
    }
    ProtocolVersion::LATEST_WITH_INITIALIZE
}

async fn call_tool(host: &Arc<Host>, params: Option<Raw>) -> Reply {
    #[derive(Deserialize)]
    struct Call {
        name: String,
        arguments: Option<Raw>,
        #[serde(default, rename = "_meta")]
        meta: Value,
    }
    let call: Call = rpc::parse(params.as_deref())?;
    let caller = Caller::of(&host.settings.home, &call.meta);
    host.note_sharing(caller == Caller::Unknown);
    let outcome = match own_tools::named(&call.name) {
        Some(tool) => {
            let own_call = OwnCall {
                host,
                caller,
                arguments: call.arguments,
                progress_token: call.meta.get("progressToken").cloned(),
            };
            let text = own_call.run(tool).await;
            text.map(|text| Ok(rpc::raw(&tool_result(CallToolResult::success, text))))
        }
        None => host.pass_on(&caller, params).await,
    };
    // A model sees the text of a failed tool, but a host may hide a protocol error from it.
    outcome.unwrap_or_else(|problem| {
        let text = format!("tabmux: {problem}");
        Ok(rpc::raw(&tool_result(CallToolResult::error, text)))
    })
}

fn tool_result(kind: fn(Vec<ContentBlock>) -> CallToolResult, text: String) -> CallToolResult {
    let mut result = kind(vec![ContentBlock::text(text)]);
    // This field is of a later protocol than any that has `initialize`.
    result.result_type = None;
    result
}
