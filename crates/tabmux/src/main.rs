//! tabmux lets many coding agents share one real Chrome. `docs/architecture.md` is the map.

mod api;
mod cli;
mod config;
mod daemon;
mod events;
mod gateway;
mod home;
mod name;
mod problem;

fn main() -> std::process::ExitCode {
    cli::main()
}
