//! What a model reads of tabmux's own tools.

use serde_json::json;

use crate::{
    rpc::{self, Raw},
    tool_list::State,
};

pub fn all(stock_tools: &State) -> Vec<Raw> {
    let mut about_status =
        "Tells whose browser you have, with its logins, its limits and the hosts that were blocked. It starts no browser."
            .to_owned();
    match stock_tools {
        State::Known(_) => {}
        State::Unknown => about_status += " The browser's own tools are still being installed.",
        State::Failed(problem) => {
            about_status += &format!(
                " The browser's own tools are missing, and this tries again to get them: {problem}"
            );
        }
    }
    let status = json!({
        "name": "tabmux_status",
        "description": about_status,
        "inputSchema": {"type": "object", "properties": {}},
        "annotations": {"readOnlyHint": true, "openWorldHint": false},
    });
    let login = json!({
        "name": "tabmux_login",
        "description": "Copies the user's login for these sites into your browser, if the user agrees when tabmux asks \
            them. Name only what the task needs, and load the page again afterwards.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "sites": {"type": "array", "items": {"type": "string"}, "description": "Hosts, such as github.com"},
                "in_dashboard": {"type": "boolean", "description": "Ask in tabmux's dashboard, if the user says that they saw no question"},
            },
            "required": ["sites"],
        },
    });
    let ask = json!({
        "name": "tabmux_ask",
        "description": "Asks the user to do something in your tabs, such as a sign-in, a code or a captcha, and waits \
            until they have. They answer in `tabmux dashboard`, so say that before you call this.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "message": {"type": "string", "description": "What the user should do"},
                "timeout_seconds": {"type": "number", "description": "How long to wait; 600 if not given"},
            },
            "required": ["message"],
        },
        "annotations": {"destructiveHint": false, "openWorldHint": false},
    });
    vec![rpc::raw(&status), rpc::raw(&login), rpc::raw(&ask)]
}
