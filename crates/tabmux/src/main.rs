//! tabmux lets many coding agents share one real Chrome. `docs/architecture.md` is the map.

#![allow(
    clippy::disallowed_methods,
    reason = "a command has no other work to hold up"
)]

mod agent_host;
mod agent_process;
mod claude_state;
mod cli;
mod doctor;
mod environment;
mod everyday;
mod hooks;
mod identity;
mod native;
mod report;
mod setup;
mod text;

fn main() -> std::process::ExitCode {
    cli::main()
}
