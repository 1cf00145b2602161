//! Edits another program's JSON file, and leaves every other byte of it as it is.

use std::path::PathBuf;

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstObject, CstRootNode},
};
use serde_json::Value;
use tabmux_base::problem::{Problem, Result};

use super::Change;

/// `comments` is whether that program allows them. `edit` fails with what is wrong in the file.
pub fn plan(
    path: PathBuf,
    comments: bool,
    edit: impl FnOnce(&CstObject) -> Result<(), String>,
) -> Result<Change> {
    let mut change = Change {
        foreign: true,
        ..Change::of(path)?
    };
    let edited =
        edited(change.old.as_deref().unwrap_or_default(), comments, edit).map_err(|why| {
            Problem::invalid(
                format!("{} was left as it is: {why}", change.path.display()),
                "Correct it, then run this again.",
            )
        })?;
    change.new = edited.or(change.new);
    Ok(change)
}

pub fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members
                .into_iter()
                .rev()
                .map(|(key, value)| (key, input(value)))
                .collect(),
        ),
    }
}

/// `None` if nothing changed.
pub fn edited(
    text: &str,
    comments: bool,
    edit: impl FnOnce(&CstObject) -> Result<(), String>,
) -> Result<Option<String>, String> {
    let (mark, json) = text.split_at(if text.starts_with('\u{feff}') { 3 } else { 0 });
    let json = if json.trim().is_empty() { "{}\n" } else { json };
    if !comments {
        serde_json::from_str::<serde::de::IgnoredAny>(json)
            .map_err(|error| format!("it is not valid JSON, which has no comments and no comma before a closing bracket ({error})"))?;
    }
    let options = ParseOptions {
        allow_trailing_commas: false,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    let root = CstRootNode::parse(json, &options)
        .map_err(|error| format!("it is not valid JSON ({error})"))?;
    edit(&root.object_value().ok_or("it is not a JSON object")?)?;
    let new = root.to_string();
    if new == json {
        return Ok(None);
    }
    Ok(Some(format!("{mark}{new}")))
}
