//! Leases, clients, viewers, pages, the person, the clock and restarts act in a seeded random order, against a model of
//! each upstream.
//!
//! Throughout, no lease may see or affect what is another's, or pass a limit. At rest, every call has had one reply,
//! nothing is left paused, and each lease sees all that is its own. At the end, the multiplexer's tables are empty.
//!
//! `SEEDS=2000 cargo test -p tabmux-mux --test simulation` runs more seeds of each kind. `SEED=17` runs that one, and
//! prints every message.

mod checks;
mod chrome;
mod client;
mod extension;
mod handover;
mod names;
mod referee;
mod scenarios;
mod steps;
mod world;

use std::{env, ops::Range, panic};

use tabmux_mux::{Usage, Way};
use world::{Setup, World};

const STEPS: usize = 1500;
const SEEDS: u64 = 60;

#[test]
fn headless_chrome_on_a_pipe() {
    run_seeds(|_| Setup {
        mine: None,
        headed: false,
        usage: Usage::default(),
    });
}

#[test]
fn headed_chrome_on_a_pipe() {
    run_seeds(|_| Setup {
        mine: None,
        headed: true,
        usage: Usage::default(),
    });
}

#[test]
fn a_chrome_for_launches() {
    run_seeds(|seed| Setup {
        mine: None,
        headed: seed % 4 == 0,
        usage: Usage {
            serves_launches: true,
            has_one_lease: false,
            copies_window_bounds: true,
        },
    });
}

#[test]
fn the_persons_chrome_through_inspect() {
    run_seeds(|seed| Setup {
        mine: Some(Way::Inspect),
        headed: seed % 4 > 0,
        usage: Usage::default(),
    });
}

#[test]
fn the_persons_chrome_through_the_extension() {
    run_seeds(|seed| Setup {
        mine: Some(Way::Extension),
        headed: seed % 4 > 0,
        usage: Usage::default(),
    });
}

fn run_seeds(setup_for: fn(u64) -> Setup) {
    let mut failed = Vec::new();
    for seed in seeds() {
        let outcome = panic::catch_unwind(|| {
            let mut world = World::new(setup_for(seed), seed);
            for _ in 0..STEPS {
                world.step();
            }
            world.check_end();
        });
        if outcome.is_err() {
            println!("that was seed {seed}");
            failed.push(seed);
        }
    }
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}

fn seeds() -> Range<u64> {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    match number("SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..number("SEEDS").unwrap_or(SEEDS),
    }
}
