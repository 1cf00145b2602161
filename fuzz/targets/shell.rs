//! The guard's shell splitter accepts anything, and reads back what `quote` wrote.
#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../crates/guard/src/shell.rs"]
mod shell;

use shell::{Dialect, quote, split};

libfuzzer_sys::fuzz_target!(|text: &str| {
    split(text, Dialect::Posix);
    split(text, Dialect::PowerShell);
    if !text.contains('\r') {
        let commands = split(&format!("echo {}", quote(text)), Dialect::Posix);
        assert_eq!(commands.len(), 1);
        assert_eq!(commands[0].words.len(), 2);
        assert_eq!(commands[0].words[1].text, text);
    }
});
