//! Whom the person has stopped: the blocked sessions, which are stored, and the latest ends of leases, which are not.

use std::{collections::VecDeque, fs, io, path::PathBuf, sync::Mutex};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tabmux_api::types::{BlockView, STOPPED_BY_PERSON};
use tabmux_base::{
    blocking, files,
    name::Name,
    problem::{Code, Context, Problem, Result},
    sync::lock,
};
use tabmux_os::Process;

use crate::principal::Principal;

const VERSION: u32 = 1;
const MOST_BLOCKS: usize = 10_000;
const MOST_ENDS: usize = 1000;

pub struct Stops {
    file: PathBuf,
    /// While the file cannot be read, nobody is given a lease.
    blocks: Mutex<Result<Vec<Block>>>,
    /// Held from a change of the blocks until it is on the disk.
    saving: tokio::sync::Mutex<()>,
    /// The oldest comes first.
    ends: Mutex<VecDeque<End>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    blocks: Vec<Block>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Block {
    session: Name,
    since: Timestamp,
    dialler: Option<Dialler>,
}

/// All that is known of a client that gets a new session with each connection.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Dialler {
    pub principal: Principal,
    pub browser: Name,
    pub who: Option<String>,
}

pub struct End {
    pub principal: Principal,
    pub session: Name,
    pub label: Option<Name>,
    pub dialler: Option<Dialler>,
    pub secret: String,
    /// The command whose launches were part of the lease, if it was a `run`'s.
    pub command: Option<Process>,
    pub by_person: bool,
    /// Whether a later lease of the same agent has come with a notice of this.
    pub is_told: bool,
}

impl Stops {
    pub async fn load(file: PathBuf) -> Self {
        let stops = Self {
            file,
            blocks: Mutex::new(Ok(Vec::new())),
            saving: tokio::sync::Mutex::new(()),
            ends: Mutex::default(),
        };
        stops.read_file().await;
        stops
    }

    async fn read_file(&self) {
        let file = self.file.clone();
        let blocks = match blocking!(fs::read(file)).await {
            Ok(json) => parse(&json),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(error.to_string()),
        };
        *lock(&self.blocks) = blocks.or_explain(
            format!(
                "cannot tell which sessions are blocked, from {}",
                self.file.display()
            ),
            "Mend that file, or delete it to unblock them all.",
        );
    }

    /// The person may have mended the file since it was found unreadable.
    pub async fn read_again_if_unreadable(&self) {
        if lock(&self.blocks).is_err() {
            let _turn = self.saving.lock().await;
            if lock(&self.blocks).is_err() {
                self.read_file().await;
            }
        }
    }

    /// `sessions` are a caller's own and its main agent's.
    pub fn require_unblocked(&self, sessions: &[&Name], dialler: Option<&Dialler>) -> Result<()> {
        let blocks = lock(&self.blocks);
        for block in blocks.as_ref().map_err(Problem::clone)? {
            if sessions.contains(&&block.session)
                || (dialler.is_some() && block.dialler.as_ref() == dialler)
            {
                let session = &block.session;
                return Err(Problem::new(
                    Code::NeedsPerson,
                    format!(
                        "{STOPPED_BY_PERSON} session {session} and blocked it from the browser"
                    ),
                    format!(
                        "Do not try another session or browser. Tell the user, who can lift this with `tabmux unblock {session}`."
                    ),
                ));
            }
        }
        Ok(())
    }

    pub fn blocks(&self) -> Vec<BlockView> {
        let blocks = lock(&self.blocks);
        blocks.iter().flatten().map(Block::view).collect()
    }

    /// The block holds from now on, even if [`Self::save`] fails.
    pub fn block(&self, session: Name, dialler: Option<Dialler>) -> Result<BlockView> {
        let mut blocks = lock(&self.blocks);
        let blocks = blocks.as_mut().map_err(|problem| problem.clone())?;
        if let Some(block) = blocks.iter().find(|block| block.session == session) {
            return Ok(block.view());
        }
        if blocks.len() >= MOST_BLOCKS {
            return Err(Problem::conflict(
                format!("{MOST_BLOCKS} sessions are blocked, which is the limit"),
                "`tabmux unblock` makes room.",
            ));
        }
        let block = Block {
            session,
            since: Timestamp::now(),
            dialler,
        };
        blocks.push(block.clone());
        Ok(block.view())
    }

    pub fn unblock(&self, session: &Name) {
        if let Ok(blocks) = &mut *lock(&self.blocks) {
            blocks.retain(|block| block.session != *session);
        }
    }

    pub async fn save(&self) -> Result<()> {
        let _turn = self.saving.lock().await;
        let blocks = lock(&self.blocks).clone()?;
        let file = self.file.clone();
        let writing = blocking!({
            // With no file, `tabmux list` need not start a daemon to find that nobody is blocked.
            if blocks.is_empty() {
                return fs::remove_file(&file);
            }
            let json = serde_json::json!(Stored {
                version: VERSION,
                blocks
            });
            files::write_lasting(&file, format!("{json:#}\n"))
        });
        writing.await.or_explain(
            format!("cannot write {}", self.file.display()),
            "The change holds only until the daemon exits. Check the disk, and run this again.",
        )
    }

    pub fn note_end(&self, end: End) {
        let mut ends = lock(&self.ends);
        if ends.len() == MOST_ENDS {
            ends.pop_front();
        }
        ends.push_back(end);
    }

    pub fn has_ended(&self, session: &Name) -> bool {
        lock(&self.ends).iter().any(|end| end.session == *session)
    }

    /// Who dialled the ended lease that had this session, if it was dialled.
    pub fn dialler_of(&self, session: &Name) -> Option<Dialler> {
        let ends = lock(&self.ends);
        ends.iter()
            .find(|end| end.session == *session)?
            .dialler
            .clone()
    }

    /// Whether the person has ended the lease that had this secret.
    pub fn was_stopped(&self, secret: &str) -> bool {
        lock(&self.ends)
            .iter()
            .any(|end| end.by_person && end.secret == secret)
    }

    /// Whether the person has ended the lease of a command among these processes.
    pub fn was_command_stopped(&self, principal: &Principal, processes: &[Process]) -> bool {
        lock(&self.ends).iter().any(|end| {
            end.by_person
                && end.principal == *principal
                && end
                    .command
                    .is_some_and(|command| processes.contains(&command))
        })
    }

    /// Gives whether the person has ended a lease of this agent's since it was last told so.
    pub fn take_news(&self, principal: &Principal, session: &Name, label: Option<&Name>) -> bool {
        let mut has_news = false;
        for end in lock(&self.ends).iter_mut() {
            let is_same_agent = end.principal == *principal
                && end.session == *session
                && end.label.as_ref() == label;
            if is_same_agent && end.by_person && !end.is_told {
                end.is_told = true;
                has_news = true;
            }
        }
        has_news
    }
}

impl Block {
    fn view(&self) -> BlockView {
        BlockView {
            session: self.session.clone(),
            since: self.since,
        }
    }
}

fn parse(json: &[u8]) -> Result<Vec<Block>, String> {
    let stored: Stored = serde_json::from_slice(json).map_err(|error| error.to_string())?;
    if stored.version > VERSION {
        return Err(format!(
            "it has format {}, which only a newer tabmux reads",
            stored.version
        ));
    }
    Ok(stored.blocks)
}
