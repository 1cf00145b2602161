//! What the far side of a link remembers from one link to the next.

use std::{fs, io, time::SystemTime};

use serde::{Deserialize, Serialize};

use crate::{files, home::Home};

#[derive(Default, Serialize, Deserialize)]
pub struct LinkMemory {
    pub id: String,
    pub port: u16,
    /// Until when the desktop keeps the leases if the link breaks now.
    pub kept_until: Option<SystemTime>,
}

impl LinkMemory {
    /// A file that is missing or damaged is the same as none: the next link is a new one. Blocks.
    pub fn load(home: &Home) -> Self {
        let text = fs::read(home.link_file()).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    /// Blocks.
    pub fn save(&self, home: &Home) -> io::Result<()> {
        files::write_whole(&home.link_file(), serde_json::to_vec(self)?)
    }
}

/// Whether this home's link was up so lately that it may come back. Blocks.
pub fn is_expected(home: &Home) -> bool {
    let memory = LinkMemory::load(home);
    memory
        .kept_until
        .is_some_and(|until| until > SystemTime::now())
}
