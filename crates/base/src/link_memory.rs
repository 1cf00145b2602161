//! What the far side of a link remembers from one link to the next.

use std::{fs, time::SystemTime};

use serde::{Deserialize, Serialize};

use crate::home::Home;

#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    pub id: String,
    pub port: u16,
    /// Until when the desktop keeps the leases if the link breaks now.
    pub kept_until: Option<SystemTime>,
}

pub fn recall(home: &Home) -> Memory {
    fs::read(home.link_file())
        .ok()
        .and_then(|text| serde_json::from_slice(&text).ok())
        .unwrap_or_default()
}

/// Whether this home's link was up so lately that it may come back.
pub fn is_expected(home: &Home) -> bool {
    recall(home)
        .kept_until
        .is_some_and(|until| until > SystemTime::now())
}
