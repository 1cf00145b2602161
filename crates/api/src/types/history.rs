//! What each session has done. Entries are stored as they are sent, so a field that is added needs a default.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use tabmux_base::{name::Name, units::Hours};

use super::{EndReason, Outcome, is_default};
use crate::schemas;

/// The most entries that one reply has.
pub const MOST_HISTORY_ENTRIES: usize = 1000;

#[derive(Debug, Default, Deserialize)]
pub struct HistoryQuery {
    /// A session, or the start of one's name. Its subagents' entries come with it.
    pub session: Option<Name>,
    #[serde(default, deserialize_with = "hours_in_query")]
    pub since_hours: Option<Hours>,
    /// Gives the oldest entries with a higher id. Without it, the reply has the newest.
    pub after: Option<i64>,
    /// Gives only entries with a lower id.
    pub before: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HistoryEntry {
    /// A later entry has a higher id.
    #[serde(default)]
    pub id: i64,
    #[schemars(with = "schemas::Timestamp")]
    pub time: Timestamp,
    #[serde(flatten)]
    pub actor: Actor,
    #[serde(flatten)]
    pub deed: Deed,
    /// Whether a person did this: they had control of the lease, or they ended it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_person: bool,
    /// The same in plain words.
    #[serde(default)]
    pub summary: String,
    /// The ids of the pictures of a page, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pictures: Vec<i64>,
}

/// The lease that an entry is of.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Actor {
    pub session: Name,
    pub label: Option<Name>,
    pub lease: i64,
    pub browser: Name,
    pub principal: String,
    /// The session of the main agent, if a subagent took the lease.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent: Option<Name>,
    /// The program in which the agent runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent_host: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub folder: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub purpose: Option<String>,
}

/// No `url` has a user, a password, a query or a fragment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Deed {
    Page {
        url: String,
    },
    /// `status` is null if no response came.
    Request {
        method: String,
        url: String,
        status: Option<u16>,
    },
    Download {
        url: String,
        name: String,
    },
    /// `url` is that of the page that was given the file.
    Upload {
        url: String,
        name: String,
    },
    Login {
        site: String,
        source: String,
    },
    Blocked {
        host: String,
        port: u16,
    },
    /// One entry has no `outcome`, and is the question. A later one has.
    Ask {
        message: String,
        outcome: Option<Outcome>,
    },
    End {
        reason: EndReason,
    },
}

impl Deed {
    pub fn describe(&self, by_person: bool) -> String {
        let words = match self {
            Self::Page { url } => format!("opened {url}"),
            Self::Request {
                method,
                url,
                status: Some(status),
            } => format!("sent {method} {url} ({status})"),
            Self::Request {
                method,
                url,
                status: None,
            } => format!("sent {method} {url} (no response)"),
            Self::Download { url, name } => format!("downloaded {name} from {url}"),
            Self::Upload { url, name } => format!("gave the file {name} to {url}"),
            Self::Login { site, source } => format!("got the login of {site} from {source}"),
            Self::Blocked { host, port } => format!("was kept from {host}:{port}"),
            Self::Ask {
                message,
                outcome: None,
            } => format!("asked: {message}"),
            Self::Ask {
                outcome: Some(Outcome::Done),
                ..
            } => "was answered with Done".to_owned(),
            Self::Ask {
                outcome: Some(Outcome::Declined),
                ..
            } => "had its ask declined".to_owned(),
            Self::Ask {
                outcome: Some(Outcome::Timeout),
                ..
            } => "had no answer in time".to_owned(),
            Self::Ask {
                outcome: Some(Outcome::Withdrawn),
                ..
            } => "withdrew its ask".to_owned(),
            Self::End { reason } => return format!("ended: {}", reason.describe(by_person)),
        };
        if by_person {
            format!("{words}, while a person had control")
        } else {
            words
        }
    }
}

/// A session that has entries.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct HistorySession {
    pub entries: u64,
    pub latest: HistoryEntry,
}

/// Every value in a query is text.
fn hours_in_query<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Hours>, D::Error> {
    let text = String::deserialize(deserializer)?;
    text.parse().map(Some).map_err(D::Error::custom)
}
