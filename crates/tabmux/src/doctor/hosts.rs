//! The hooks and the MCP server in each agent host that the person uses.

use std::path::Path;

use tabmux_base::{config::Config, refusal};
use tabmux_mcp::callers::hosts_that_share;

use super::{Doctor, Verdict};
use crate::{
    agent_host::Host,
    setup::{
        hosts::{self, Entry},
        mcp_entry,
    },
};

impl Doctor<'_> {
    pub(super) fn agent_hosts(&mut self, program: &Path, config: &Config) {
        let mut has_server = false;
        for host in Host::ALL {
            let is_in_use = host.hooks_file().parent().is_some_and(refusal::may_exist);
            if !is_in_use && !mcp_entry::is_registered(host) {
                continue;
            }
            let has_hooks = self.entry(host, Entry::Hooks, "hooks", program);
            if self.entry(host, Entry::McpServer, "MCP server", program) {
                has_server = true;
                self.subagents(host, has_hooks);
            }
        }
        if has_server {
            let found =
                mcp_entry::require_server_program(config).map(|()| config.mcp_command.join(" "));
            self.outcome("stock MCP server", found);
        }
        for host in hosts_that_share(self.home) {
            self.report(
                "MCP callers",
                Verdict::Note,
                format!("the last calls from {host} did not say who made them, so its agents share one browser"),
                "Claude Code says so once `tabmux setup claude` has added its hooks. Of the others, only Codex does.",
            );
        }
    }

    /// Gives whether the entry is installed.
    fn entry(&mut self, host: Host, entry: Entry, what: &str, program: &Path) -> bool {
        let installed = match hosts::plan(host, &[entry], program, true) {
            Ok(removal) => removal.is_needed(),
            // The file is broken, which the check goes on to report.
            Err(_) => true,
        };
        let plan = hosts::plan(host, &[entry], program, false);
        self.part(
            &format!("{what} for {}", host.name()),
            host.name(),
            installed,
            plan,
        );
        installed
    }

    fn subagents(&mut self, host: Host, has_hooks: bool) {
        let remedy = match host {
            Host::Claude if !has_hooks => "Run `tabmux setup claude`, whose hooks tell them apart.",
            Host::Claude | Host::Codex => return,
            Host::Gemini | Host::Cursor => {
                "A subagent that runs `tabmux up --label NAME` in its shell gets tabs of its own."
            }
        };
        let detail = "its MCP calls cannot be told apart, so its subagents share one browser";
        self.report(
            &format!("subagents of {}", host.name()),
            Verdict::Note,
            detail,
            remedy,
        );
    }
}
