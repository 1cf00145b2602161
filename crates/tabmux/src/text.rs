//! Spelling values for people to read.

use serde::Serialize;

/// How a value is spelled in JSON, without quotes if it is a string.
pub fn word(value: &impl Serialize) -> String {
    word_or_json(value, true)
}

pub fn word_or_json(value: &impl Serialize, bare: bool) -> String {
    let text = serde_json::to_string(value).unwrap_or_default();
    serde_json::from_str(&text)
        .ok()
        .filter(|_| bare)
        .unwrap_or(text)
}

/// Somebody else's text, made safe for a terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}

pub fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}
