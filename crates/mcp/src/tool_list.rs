//! The stock server's tools, kept on disk so that a session that never browses starts no server.
//!
//! Each server that starts is compared with the copy, so a copy that is out of date lasts until the first call.

use std::{collections::BTreeSet, fs, path::PathBuf, sync::Mutex};

use serde::Deserialize;
use tabmux_base::{files, home::Home, problem::Problem, sync::lock, terminal};

use crate::{rpc::Raw, stock_server::Offer};

pub struct ToolList {
    file: PathBuf,
    state: Mutex<State>,
}

#[derive(Clone)]
pub enum State {
    Unknown,
    Known(Offer),
    Failed(Problem),
}

impl ToolList {
    pub fn load(home: &Home, server: &[String]) -> Self {
        let file = home
            .mcp_dir()
            .join(format!("tools-{}.json", fingerprint(server)));
        // A copy that is missing or damaged is made again.
        let state = match serde_json::from_slice(&fs::read(&file).unwrap_or_default()) {
            Ok(offer) => State::Known(offer),
            Err(_) => State::Unknown,
        };
        Self {
            file,
            state: Mutex::new(state),
        }
    }

    pub fn state(&self) -> State {
        lock(&self.state).clone()
    }

    pub fn offer(&self) -> Option<Offer> {
        match self.state() {
            State::Known(offer) => Some(offer),
            State::Unknown | State::Failed(_) => None,
        }
    }

    pub fn fail(&self, problem: Problem) {
        terminal::note(&problem);
        if self.offer().is_none() {
            *lock(&self.state) = State::Failed(problem);
        }
    }

    /// Takes what a server that has just started offers.
    pub fn update(&self, offer: Offer) {
        let as_text = |offer: &Offer| serde_json::to_string(offer).expect("an offer is plain data");
        let text = as_text(&offer);
        if self.offer().is_some_and(|known| as_text(&known) == text) {
            return;
        }
        *lock(&self.state) = State::Known(offer);
        if let Err(error) = files::write_whole(&self.file, text) {
            terminal::note(format!("cannot write {}: {error}", self.file.display()));
        }
    }
}

/// Leaves out each tool whose name an earlier one has.
pub fn distinct(mut tools: Vec<Raw>) -> Vec<Raw> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    let mut names = BTreeSet::new();
    tools.retain(|tool| {
        serde_json::from_str(tool.get()).is_ok_and(|Named { name }| names.insert(name))
    });
    tools
}

/// Stands for all that is likely to decide a server's tools: its command, the files that this names, and its variables.
fn fingerprint(server: &[String]) -> String {
    let mut digest = sha1_smol::Sha1::new();
    for (index, word) in server.iter().enumerate() {
        digest.update(format!("{word:?}").as_bytes());
        let path = match which::which(word) {
            Ok(program) if index == 0 => program,
            _ => PathBuf::from(word.rsplit('=').next().unwrap_or_default()),
        };
        if let Ok(metadata) = path.metadata()
            && metadata.is_file()
        {
            let version = (
                path.canonicalize().ok(),
                metadata.len(),
                metadata.modified().ok(),
            );
            digest.update(format!("{version:?}").as_bytes());
        }
    }
    for name in ["PLAYWRIGHT_MCP_CAPS", "PLAYWRIGHT_MCP_CONFIG"] {
        digest.update(format!("{:?}", std::env::var_os(name)).as_bytes());
    }
    digest.digest().to_string()
}
