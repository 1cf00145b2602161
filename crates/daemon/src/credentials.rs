//! Tokens, which are stored as hashes; passes, which last only as long as the daemon; and the rate of requests.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Mutex,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tabmux_api::types::{Grant, TokenView};
use tabmux_base::{
    name::Name,
    problem::{Code, Problem, Result},
    random::random_hex,
    sync::lock,
};
use tokio::sync::watch;

use crate::{
    principal::Principal,
    writes::{Pending, Table, Writer},
};

const MOST_TOKENS: usize = 1000;
/// Past this many passes of one kind, a new one ends the oldest.
const MOST_PASSES: usize = 2000;
/// How many requests a second each token may make, and how many may come at once.
const RATE: f64 = 100.0;
const BURST: f64 = 1000.0;

/// Stored as JSON. A field that is added later needs a default.
#[derive(Clone, Serialize, Deserialize)]
pub struct TokenRecord {
    hash: String,
    view: TokenView,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PassKind {
    /// It can be traded, once, for a dashboard pass.
    SignInCode,
    Dashboard,
    /// It stands for a token in the URLs that `/json/*` gives out, and can only connect.
    Dial,
}

/// What a secret is shown for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Api,
    /// The request only connects to a fresh or a named lease.
    Dial,
}

pub struct Credentials {
    state: Mutex<State>,
    writer: Writer,
    revoked: watch::Sender<()>,
}

struct State {
    admin_hash: String,
    tokens: Vec<TokenRecord>,
    /// The key is the pass's secret.
    passes: HashMap<String, Pass>,
    /// All requests with a bad secret share the allowance under `None`.
    allowances: BTreeMap<Option<Principal>, Allowance>,
}

struct Pass {
    kind: PassKind,
    holder: Principal,
    expires: Instant,
}

struct Allowance {
    requests: f64,
    as_of: Instant,
}

fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

impl Credentials {
    pub fn new(admin_token: &str, tokens: Vec<TokenRecord>, writer: Writer) -> Self {
        let state = State {
            admin_hash: hash(admin_token),
            tokens,
            passes: HashMap::new(),
            allowances: BTreeMap::new(),
        };
        Self {
            state: Mutex::new(state),
            writer,
            revoked: watch::Sender::new(()),
        }
    }

    /// Whose secret this is, if it is anybody's.
    pub fn identify(&self, secret: &str, usage: Usage) -> Option<Principal> {
        let state = lock(&self.state);
        let hashed = hash(secret);
        if hashed == state.admin_hash {
            return Some(Principal::Admin);
        }
        if let Some(token) = state.tokens.iter().find(|token| token.hash == hashed) {
            return Some(Principal::Token(token.view.name.clone()));
        }
        let pass = state.passes.get(secret)?;
        let is_for_this = match pass.kind {
            PassKind::SignInCode => false,
            PassKind::Dashboard => true,
            PassKind::Dial => usage == Usage::Dial,
        };
        if !is_for_this || pass.expires <= Instant::now() {
            return None;
        }
        Some(pass.holder.clone())
    }

    pub fn tokens(&self) -> Vec<TokenView> {
        lock(&self.state)
            .tokens
            .iter()
            .map(|token| token.view.clone())
            .collect()
    }

    pub fn token(&self, name: &Name) -> Option<TokenView> {
        let state = lock(&self.state);
        let token = state.tokens.iter().find(|token| token.view.name == *name)?;
        Some(token.view.clone())
    }

    /// The result has the secret, which is not kept.
    pub async fn create_token(&self, name: Name, grant: Grant) -> Result<TokenView> {
        grant.check()?;
        let secret = random_hex::<32>();
        let view = TokenView {
            name,
            grant,
            created: jiff::Timestamp::now(),
            token: None,
        };
        let record = TokenRecord {
            hash: hash(&secret),
            view: view.clone(),
        };
        lock(&self.state).add_token(record.clone())?;
        let pending = self.writer.put(Table::Tokens, view.name.folded(), &record);
        if let Err(problem) = pending.stored().await {
            lock(&self.state)
                .tokens
                .retain(|token| token.hash != record.hash);
            return Err(problem);
        }
        Ok(TokenView {
            token: Some(secret),
            ..view
        })
    }

    /// The token stops working at once, even if that cannot be stored.
    pub fn revoke_token(&self, name: &Name) -> Pending {
        lock(&self.state)
            .tokens
            .retain(|token| token.view.name != *name);
        self.revoke_passes_of(&Principal::Token(name.clone()));
        self.writer.delete(Table::Tokens, name.folded())
    }

    pub fn replace_admin_token(&self, admin_token: &str) {
        lock(&self.state).admin_hash = hash(admin_token);
        self.revoke_passes_of(&Principal::Admin);
    }

    fn revoke_passes_of(&self, holder: &Principal) {
        lock(&self.state)
            .passes
            .retain(|_, pass| pass.holder != *holder);
        self.announce_revocation();
    }

    /// Has all who hold a connection open on a secret check it again.
    pub fn announce_revocation(&self) {
        self.revoked.send_replace(());
    }

    /// Changes whenever some secret has stopped working.
    pub fn revocations(&self) -> watch::Receiver<()> {
        self.revoked.subscribe()
    }

    /// Gives the secret of the pass. A holder has only one dial pass, which this renews.
    pub fn issue_pass(&self, kind: PassKind, holder: &Principal) -> String {
        let passes = &mut lock(&self.state).passes;
        let now = Instant::now();
        passes.retain(|_, pass| pass.expires > now);
        let mut same_kind: Vec<_> = passes
            .iter()
            .filter(|(_, pass)| pass.kind == kind)
            .collect();
        same_kind.sort_by_key(|(_, pass)| pass.expires);

        let mut secret = random_hex::<16>();
        if kind == PassKind::Dial
            && let Some((standing, _)) = same_kind.iter().find(|(_, pass)| pass.holder == *holder)
        {
            secret = (*standing).clone();
        } else if same_kind.len() >= MOST_PASSES {
            let oldest = same_kind[0].0.clone();
            passes.remove(&oldest);
        }
        let life = match kind {
            PassKind::SignInCode => Duration::from_secs(5 * 60),
            PassKind::Dashboard | PassKind::Dial => Duration::from_secs(24 * 3600),
        };
        passes.insert(
            secret.clone(),
            Pass {
                kind,
                holder: holder.clone(),
                expires: now + life,
            },
        );
        secret
    }

    /// Trades a sign-in code for a dashboard pass.
    pub fn redeem(&self, code: &str) -> Result<String> {
        let mut state = lock(&self.state);
        let pass = state.passes.get(code);
        if !pass
            .is_some_and(|pass| pass.kind == PassKind::SignInCode && pass.expires > Instant::now())
        {
            return Err(Problem::new(
                Code::Unauthorized,
                "this sign-in link is used or has expired",
                "Run `tabmux dashboard` again.",
            ));
        }
        state.passes.remove(code);
        drop(state);
        Ok(self.issue_pass(PassKind::Dashboard, &Principal::Admin))
    }

    /// Counts a request against its principal's rate. `None` stands for all who have shown a bad secret.
    pub fn charge(&self, principal: Option<&Principal>) -> Result<()> {
        let allowances = &mut lock(&self.state).allowances;
        // An allowance that has filled up again is the same as none.
        allowances.retain(|_, allowance| allowance.as_of.elapsed().as_secs_f64() < BURST / RATE);
        let full = Allowance {
            requests: BURST,
            as_of: Instant::now(),
        };
        let allowance = allowances.entry(principal.cloned()).or_insert(full);
        let earned = allowance.as_of.elapsed().as_secs_f64() * RATE;
        allowance.requests = BURST.min(allowance.requests + earned);
        allowance.as_of = Instant::now();
        if allowance.requests < 1.0 {
            return Err(Problem::new(
                Code::Busy,
                format!("more than {RATE} requests a second"),
                "Slow down.",
            ));
        }
        allowance.requests -= 1.0;
        Ok(())
    }
}

impl State {
    fn add_token(&mut self, record: TokenRecord) -> Result<()> {
        let name = &record.view.name;
        if name.is("admin") || self.tokens.iter().any(|token| token.view.name == *name) {
            return Err(Problem::conflict(
                format!("there is a token called {name} already"),
                "Choose another name, or `tabmux token revoke` that one.",
            ));
        }
        if self.tokens.len() >= MOST_TOKENS {
            return Err(Problem::conflict(
                format!("there are {MOST_TOKENS} tokens, which is the limit"),
                "`tabmux token revoke` makes room.",
            ));
        }
        self.tokens.push(record);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::writes::Change;

    fn credentials(apply: impl FnMut(Change) -> Result<()> + Send + 'static) -> Credentials {
        Credentials::new("the admin token", Vec::new(), Writer::start(apply))
    }

    #[test]
    fn each_kind_of_pass_opens_only_what_it_is_for() {
        let credentials = credentials(|_| Ok(()));
        let opens = |secret: &str| {
            [Usage::Api, Usage::Dial].map(|usage| credentials.identify(secret, usage).is_some())
        };
        let code = credentials.issue_pass(PassKind::SignInCode, &Principal::Admin);
        let dial = credentials.issue_pass(PassKind::Dial, &Principal::Admin);
        assert_eq!(opens(&code), [false, false]);
        assert_eq!(opens(&dial), [false, true]);
        assert!(credentials.redeem(&dial).is_err());

        let dashboard = credentials.redeem(&code).unwrap();
        assert_eq!(opens(&dashboard), [true, true]);
        assert!(credentials.redeem(&code).is_err());

        credentials.replace_admin_token("another");
        for secret in ["the admin token", &dial, &dashboard] {
            assert_eq!(opens(secret), [false, false]);
        }
    }

    #[tokio::test]
    async fn a_disk_that_fails_leaves_no_token_working_that_should_not() {
        let name: Name = "ci".parse().unwrap();
        let full = || Err(Problem::invalid("the disk is full", ""));

        let cannot_store = credentials(move |_| full());
        assert!(
            cannot_store
                .create_token(name.clone(), Grant::default())
                .await
                .is_err()
        );
        assert!(cannot_store.tokens().is_empty());

        let cannot_delete = credentials(move |change| {
            if matches!(change, Change::Put { .. }) {
                Ok(())
            } else {
                full()
            }
        });
        let secret = cannot_delete
            .create_token(name.clone(), Grant::default())
            .await
            .unwrap()
            .token
            .unwrap();
        assert_eq!(
            cannot_delete.identify(&secret, Usage::Api),
            Some(Principal::Token(name.clone()))
        );
        assert!(cannot_delete.revoke_token(&name).stored().await.is_err());
        assert_eq!(cannot_delete.identify(&secret, Usage::Api), None);
    }
}
