//! tabmux lets many coding agents share one real Chrome. `docs/architecture.md` is the map.

mod accounts;
mod agents_app;
mod api;
mod badge;
mod cdp;
mod chrome_choice;
mod cli;
mod config;
mod daemon;
mod dialog;
mod doctor;
mod events;
mod everyday;
mod fence;
mod files;
mod frames;
mod gateway;
mod home;
mod hooks;
mod keyring;
mod link;
mod name;
mod native;
mod picking;
mod preferences;
mod problem;
mod program;
mod refusal;
mod report;
mod setup;
mod sign_in;
mod sources;
mod tls;

fn main() -> std::process::ExitCode {
    cli::main()
}
