//! tabmux lets many coding agents share one real Chrome. `docs/architecture.md` is the map.

mod accounts;
mod api;
mod badge;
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
mod link;
mod name;
mod native;
mod picking;
mod problem;
mod setup;
mod sources;
mod tls;

fn main() -> std::process::ExitCode {
    cli::main()
}
