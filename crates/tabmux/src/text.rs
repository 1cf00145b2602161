//! Spelling values for people to read.

use serde::Serialize;

/// How a value is spelled in JSON, without quotes if it is a string.
pub fn word(value: &impl Serialize) -> String {
    let text = json_text(value);
    serde_json::from_str::<String>(&text).unwrap_or(text)
}

/// The text is empty for a value that JSON cannot hold, such as a path that is not UTF-8.
pub fn json_text(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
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
