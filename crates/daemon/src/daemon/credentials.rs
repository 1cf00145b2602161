//! Tokens, which are stored as hashes, and passes, which last only as long as the daemon.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    sync::Arc,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use tabmux_api::types::TokenView;
use tabmux_base::{
    admin_token::admin_token,
    name::Name,
    problem::{Code, Problem, Result},
};

use super::{Daemon, Principal, lock, random_hex};

const ADMIN: &str = "admin";
const MOST_TOKENS: usize = 1000;
/// Requests a second for each token, and how many may come at once.
const RATE: f64 = 100.0;
const BURST: f64 = 1000.0;

#[derive(Clone, Serialize, Deserialize)]
pub struct TokenRecord {
    hash: String,
    pub view: TokenView,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// Buys one dashboard credential.
    Code,
    Dashboard,
    /// Stands for a token in the URLs that `/json/*` gives out, and only connects.
    Dial,
}

#[derive(Default)]
pub struct Credentials {
    admin: String,
    tokens: Vec<TokenRecord>,
    passes: HashMap<String, (Pass, Principal, Instant)>,
    /// By principal, and under `None` for all requests with a bad secret.
    allowances: BTreeMap<Option<Principal>, (f64, Instant)>,
}

fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

impl Credentials {
    pub(super) fn new(admin: &str, tokens: Vec<TokenRecord>) -> Self {
        Self {
            admin: hash(admin),
            tokens,
            ..Self::default()
        }
    }
}

impl Daemon {
    pub fn tokens(&self) -> Vec<TokenView> {
        lock(&self.credentials)
            .tokens
            .iter()
            .map(|token| token.view.clone())
            .collect()
    }

    pub fn create_token(&self, mut view: TokenView) -> Result<TokenView> {
        let known = self.tokens();
        if view.name.is(ADMIN) || known.iter().any(|token| token.name == view.name) {
            let error = format!("there is a token called {} already", view.name);
            return Err(Problem::conflict(
                error,
                "Choose another name, or `tabmux token revoke` that one.",
            ));
        }
        if known.len() >= MOST_TOKENS {
            let error = format!("there are {MOST_TOKENS} tokens, which is the limit");
            return Err(Problem::conflict(
                error,
                "`tabmux token revoke` makes room.",
            ));
        }
        view.grant.check()?;
        let token = random_hex::<32>();
        (view.token, view.created) = (None, jiff::Timestamp::now());
        let record = TokenRecord {
            hash: hash(&token),
            view: view.clone(),
        };
        self.store.save_token(&record)?;
        lock(&self.credentials).tokens.push(record);
        self.events
            .record("token-create", json!({"name": view.name}));
        Ok(TokenView {
            token: Some(token),
            ..view
        })
    }

    /// Ends its leases and links too. The admin token is replaced. Must be polled to its end.
    pub async fn revoke_token(self: &Arc<Self>, name: &Name) -> Result<()> {
        let stored = self.tokens().into_iter().find(|token| token.name == *name);
        let (principal, name) = match stored {
            Some(token) => {
                self.store.delete_token(name)?;
                (Principal::Token(token.name.clone()), token.name)
            }
            None if name.is(ADMIN) && self.config.admin_token_file.is_none() => {
                _ = fs::remove_file(self.home.dir.join("admin-token"));
                let fresh = hash(&admin_token(&self.home, &self.config)?);
                lock(&self.credentials).admin = fresh;
                (Principal::Admin, name.clone())
            }
            None => {
                return Err(Problem::new(
                    Code::NotFound,
                    format!("no token is called {name}"),
                    "`tabmux token list` shows them.",
                ));
            }
        };
        {
            let mut credentials = lock(&self.credentials);
            credentials.tokens.retain(|token| token.view.name != name);
            credentials
                .passes
                .retain(|_, (_, holder, _)| *holder != principal);
        }
        self.revoked.send_replace(());
        self.events.record("token-revoke", json!({"name": name}));
        let is_its = |holder: &Principal| {
            *holder == principal
                || holder
                    .link()
                    .and_then(|link| link.split_once('/'))
                    .is_some_and(|(token, _)| name.is(token))
        };
        let leases = self
            .all_leases()
            .into_iter()
            .filter(|lease| is_its(&lease.record().principal));
        self.end_now(leases.map(|lease| (lease, "revoked")).collect())
            .await;
        Ok(())
    }

    /// `dialling` is whether the request only opens a fresh lease.
    pub fn identify(&self, secret: &str, dialling: bool) -> Option<Principal> {
        let (credentials, hashed) = (lock(&self.credentials), hash(secret));
        let token = credentials
            .tokens
            .iter()
            .find(|token| token.hash == hashed)
            .map(|token| Principal::Token(token.view.name.clone()));
        let pass = credentials.passes.get(secret).filter(|(kind, _, expires)| {
            *expires > Instant::now()
                && (*kind == Pass::Dashboard || *kind == Pass::Dial && dialling)
        });
        let known = token
            .or(pass.map(|(_, holder, _)| holder.clone()))
            .or((hashed == credentials.admin).then_some(Principal::Admin));
        drop(credentials);
        known.or_else(|| self.helper_with(secret))
    }

    /// Resolves when the secret no longer works. `None` is a caller that needed none.
    pub async fn revocation(&self, secret: Option<String>) {
        let mut revoked = self.revoked.subscribe();
        while secret
            .as_ref()
            .is_none_or(|secret| self.identify(secret, true).is_some())
        {
            _ = revoked.changed().await;
        }
    }

    pub fn issue_pass(&self, kind: Pass, holder: &Principal) -> String {
        let life = Duration::from_secs(if kind == Pass::Code {
            5 * 60
        } else {
            24 * 3600
        });
        let (passes, now) = (&mut lock(&self.credentials).passes, Instant::now());
        passes.retain(|_, (_, _, expires)| *expires > now);
        let standing = passes
            .iter()
            .find(|(_, pass)| kind == Pass::Dial && (pass.0, &pass.1) == (kind, holder));
        let secret = standing.map_or_else(random_hex::<16>, |(secret, _)| secret.clone());
        passes.insert(secret.clone(), (kind, holder.clone(), now + life));
        secret
    }

    pub fn redeem(&self, code: &str) -> Result<String> {
        let live = |(kind, _, expires): &(Pass, Principal, Instant)| {
            *kind == Pass::Code && *expires > Instant::now()
        };
        let redeemed = lock(&self.credentials)
            .passes
            .extract_if(|secret, pass| secret == code && live(pass))
            .count()
            > 0;
        let spent = || {
            Problem::new(
                Code::Unauthorized,
                "this sign-in link is used or has expired",
                "Run `tabmux dashboard` again.",
            )
        };
        redeemed
            .then(|| self.issue_pass(Pass::Dashboard, &Principal::Admin))
            .ok_or_else(spent)
    }

    /// Counts a request against its rate.
    pub fn charge(&self, principal: Option<&Principal>) -> Result<()> {
        let allowances = &mut lock(&self.credentials).allowances;
        allowances.retain(|_, (_, last)| last.elapsed().as_secs_f64() < BURST / RATE);
        let (left, last) = allowances
            .entry(principal.cloned())
            .or_insert((BURST, Instant::now()));
        (*left, *last) = (
            BURST.min(*left + last.elapsed().as_secs_f64() * RATE),
            Instant::now(),
        );
        if *left < 1.0 {
            return Err(Problem::new(
                Code::Busy,
                format!("more than {RATE} requests a second"),
                "Slow down.",
            ));
        }
        *left -= 1.0;
        Ok(())
    }
}
