//! Who asks, and what they may have. A session id is whatever a caller says, so only this keeps callers apart.

mod requests;

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use tabmux_api::types::{BrowserKind, Grant};
use tabmux_base::{
    name::{DEFAULT_BROWSER, Name},
    problem::{Code, Problem, Result},
    sign_in::HAS_LOGINS,
};
use tabmux_logins::Site;
use tabmux_mux::LeaseId;

use super::{Daemon, Lease};

const ASK_FOR_IT: &str = "That is granted on the desktop: see `tabmux token create --help` and `tabmux link exec --help`.";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Principal {
    /// The daemon's own user, on the local socket.
    Local,
    /// The person, by the admin token or the dashboard.
    Admin,
    /// Anybody, under `--no-auth`.
    Open,
    Token(Name),
    /// A dialled link's name is its token's, a slash, and its own.
    Link(String),
    /// Whoever has the link of this lease's `ask`.
    Helper(i64),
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

impl Principal {
    pub fn is_person(&self) -> bool {
        matches!(self, Self::Local | Self::Admin)
    }

    pub fn require_person(&self) -> Result<()> {
        self.is_person().then_some(()).ok_or_else(|| {
            Problem::forbidden(
                "only the person may do that, with the admin token",
                "`tabmux token` prints it, on the desktop.",
            )
        })
    }

    pub fn sees(&self, lease: &Lease) -> bool {
        self.is_person() || *self == Self::Helper(lease.id.0) || *self == lease.record().principal
    }

    pub fn link(&self) -> Option<&str> {
        if let Self::Link(name) = self {
            Some(name)
        } else {
            None
        }
    }
}

fn covered(sites: &[Site], by: &[Site]) -> bool {
    sites
        .iter()
        .all(|site| by.iter().any(|granted| granted.covers(site.as_str())))
}

impl Daemon {
    /// Another's lease is as good as none.
    pub fn lease_for(&self, principal: &Principal, id: i64) -> Result<Arc<Lease>> {
        let lease = self.tables().leases.get(&LeaseId(id)).cloned();
        lease.filter(|lease| principal.sees(lease)).ok_or_else(|| {
            Problem::new(
                Code::NotFound,
                "no such lease",
                "`tabmux list` shows the leases.",
            )
        })
    }

    /// `None` for the person, who has every right.
    pub fn grant_of(&self, principal: &Principal) -> Result<Option<Grant>> {
        let grant = match principal {
            Principal::Local | Principal::Admin => return Ok(None),
            Principal::Open => Some(Grant {
                browsers: vec!["*".to_owned()],
                ..Grant::default()
            }),
            Principal::Token(name) => self
                .tokens()
                .into_iter()
                .find(|token| token.name == *name)
                .map(|token| token.grant),
            Principal::Link(name) => self
                .tables()
                .links
                .get(name)
                .map(|link| link.view.grant.clone()),
            Principal::Helper(_) => None,
        };
        grant.map(Some).ok_or_else(|| {
            Problem::forbidden(
                "this credential cannot do that",
                "Use a token from `tabmux token create`.",
            )
        })
    }

    pub fn require_browser(&self, principal: &Principal, name: &Name) -> Result<()> {
        if self
            .grant_of(principal)?
            .is_some_and(|grant| !grant.names(name))
        {
            return Err(Problem::forbidden(
                format!("browser {name} is not granted to {principal}"),
                ASK_FOR_IT,
            ));
        }
        let (profile, running) = (
            self.home.kept_profile(name),
            self.tables()
                .browsers
                .get(name)
                .map(|browser| browser.record()),
        );
        let is_persons = profile.exists()
            && (!profile.starts_with(&self.home.data_root) || profile.join(HAS_LOGINS).exists())
            || running.is_some_and(|record| {
                record.has_logins
                    || !record.wishes.open
                        && (record.kind != BrowserKind::Kept || !record.wishes.named)
            });
        if *principal == Principal::Open && (is_persons || name.is(DEFAULT_BROWSER)) {
            let error = format!(
                "browser {name} was not made over the network, or has copied logins, so it needs a token"
            );
            return Err(Problem::forbidden(
                error,
                "Choose another name, or use a token from `tabmux token create`.",
            ));
        }
        Ok(())
    }

    pub(super) fn require_logins(
        &self,
        principal: &Principal,
        sites: &[Site],
        from: Option<&str>,
    ) -> Result<()> {
        let Some(grant) = self.grant_of(principal)? else {
            return Ok(());
        };
        if let Some(site) = sites
            .iter()
            .find(|site| !covered(std::slice::from_ref(site), &grant.sites))
        {
            return Err(Problem::forbidden(
                format!("the login of {site} is not granted to {principal}"),
                ASK_FOR_IT,
            ));
        }
        match from.map(|from| {
            from.trim()
                .strip_prefix("browser:")
                .unwrap_or(from)
                .parse::<Name>()
        }) {
            Some(Ok(name))
                if name.profile_of_mine().is_some()
                    || from.is_some_and(|from| from.trim().starts_with("browser:")) =>
            {
                self.require_browser(principal, &name)
            }
            Some(_) => Err(Problem::forbidden(
                "a remote caller cannot choose a profile to copy from",
                "Leave out --from; the desktop's `site_cookie_source` is used.",
            )),
            None => Ok(()),
        }
    }
}
