//! Changing a profile's settings for the next start of its Chrome.

use std::{fs, path::Path};

use serde_json::Value;
use tabmux_chrome::Launch;

/// Has `launch` write `file` of the profile with `change` merged into it. Blocks.
pub fn change(launch: &mut Launch, profile: &Path, file: &str, change: Value) {
    let text = launch
        .profile_files
        .get(file)
        .cloned()
        .or_else(|| fs::read_to_string(profile.join(file)).ok());
    // What we cannot read is Chrome's to repair, and is not overwritten.
    if let Ok(mut settings) = serde_json::from_str(text.as_deref().unwrap_or("{}")) {
        merge(&mut settings, change);
        launch
            .profile_files
            .insert(file.to_owned(), settings.to_string());
    }
}

fn merge(into: &mut Value, change: Value) {
    match (into, change) {
        (Value::Object(into), Value::Object(change)) => {
            for (key, value) in change {
                merge(into.entry(key).or_insert(Value::Null), value);
            }
        }
        (into, change) => *into = change,
    }
}
