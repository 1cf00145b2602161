//! Who is asking. A session id is whatever a caller says, so only this keeps callers apart.

use std::fmt;

use serde::{Deserialize, Serialize};
use tabmux_base::{
    name::Name,
    problem::{Problem, Result},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Principal {
    /// The daemon's own user, on the local socket.
    Local,
    /// The person, by the admin token or the dashboard.
    Admin,
    /// Anybody at all, under `--no-auth`.
    Open,
    Token(Name),
    /// A dialled link's name is its token's name, a slash, and its own id.
    Link(String),
    /// Whoever has the link to the ask of the lease with this id.
    Helper(i64),
}

impl Principal {
    pub fn is_person(&self) -> bool {
        matches!(self, Self::Local | Self::Admin)
    }

    pub fn require_person(&self) -> Result<()> {
        if self.is_person() {
            return Ok(());
        }
        Err(Problem::forbidden(
            "only the person may do that, with the admin token",
            "`tabmux token` prints it, on the desktop.",
        ))
    }

    pub fn link(&self) -> Option<&str> {
        match self {
            Self::Link(name) => Some(name),
            _ => None,
        }
    }

    /// Whether this is the token with that name, or a link that was dialled with it.
    pub fn uses_token(&self, token: &Name) -> bool {
        match self {
            Self::Admin => token.is("admin"),
            Self::Token(name) => name == token,
            Self::Link(name) => name
                .split_once('/')
                .is_some_and(|(dialler, _)| token.is(dialler)),
            Self::Local | Self::Open | Self::Helper(_) => false,
        }
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => f.write_str("local"),
            Self::Admin => f.write_str("admin"),
            Self::Open => f.write_str("no-auth"),
            Self::Token(name) => write!(f, "token:{name}"),
            Self::Link(name) => write!(f, "link:{name}"),
            Self::Helper(lease) => write!(f, "helper:{lease}"),
        }
    }
}
