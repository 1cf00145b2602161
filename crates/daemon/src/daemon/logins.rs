//! Copying logins into a lease's jar.
//!
//! A lease stores which sites it has and from where, never the cookies. So a Chrome that starts later, for a `run` or
//! after a crash, gets them afresh.

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{json, value::to_raw_value};
use tabmux_accounts::{
    sources,
    sources::{Haul, SIGN_IN_THERE, Source, describe_skips},
};
use tabmux_api::types::{BrowserKind, LeaseKind, LoginReport, LoginsAdded, LoginsRequest};
use tabmux_base::{
    config::Config,
    picking::the_lease,
    problem::{Code, Context, Problem, Result},
    sign_in::HAS_LOGINS,
};
use tabmux_chrome::Env;
use tabmux_logins::{Cookie, Site, Skip};
use tabmux_mux::{Jar, LeaseId, Mux, Ticket};

use super::{Daemon, Lease, Principal, browser::BrowserRecord, switchboard::Switchboard};

/// Sites whose sessions are tied to the browser that signed in.
const DEVICE_BOUND: [&str; 3] = ["google", "youtube", "gmail"];

#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    pub source: Source,
    pub report: LoginReport,
}

/// Some sites' cookies, read and ready to be set.
pub(super) struct Batch {
    sites: Vec<Site>,
    source: Source,
    haul: Haul,
}

impl Daemon {
    /// Reads the sites' cookies, and fails unless each site is allowed and has some.
    pub(super) async fn gather(
        self: &Arc<Self>,
        sites: &[Site],
        from: Option<&str>,
        config: &Config,
        env: &Env,
    ) -> Result<Batch> {
        let rules = config.rules()?;
        if let Some(why) = sites.iter().find_map(|site| rules.objection(site)) {
            return Err(Problem::new(
                Code::Forbidden,
                why,
                "Leave it out. `tabmux config` shows the rules, which are the person's to change.",
            ));
        }
        let source = Source::find(
            from.unwrap_or(&config.site_cookie_source),
            &self.home,
            config,
        )?;
        let batch = self.read_batch(sites.to_vec(), source, config, env).await?;
        self.require_some(&batch, config)?;
        Ok(batch)
    }

    async fn read_batch(
        self: &Arc<Self>,
        sites: Vec<Site>,
        source: Source,
        config: &Config,
        env: &Env,
    ) -> Result<Batch> {
        let (asked, rules) = (sites.clone(), config.rules()?);
        let wanted = move |domain: &str| asked.iter().any(|site| site.brings(domain));
        let running = match &source {
            Source::Browser(name) => match name.profile_of_mine() {
                Some(profile) => Some(
                    self.open_door(
                        profile,
                        None,
                        config,
                        config.launch_timeout_seconds.duration(),
                    )
                    .await?,
                ),
                None => self
                    .tables()
                    .browsers
                    .get(name)
                    .and_then(|browser| browser.board()),
            },
            Source::Profile(_) => None,
        };
        let mut haul = match running {
            // What it has on disk may be half a minute old.
            Some(board) => {
                let names: Vec<_> = sites.iter().map(Site::as_str).collect();
                let mut cookies = read_jar(&board, |mux| mux.cookies_about(&names)).await?;
                cookies.retain(|cookie| wanted(&cookie.domain));
                Haul {
                    cookies,
                    ..Haul::default()
                }
            }
            None => {
                let mut desktop = tabmux_chrome::own_env();
                desktop.extend(env.clone());
                Haul::read(&source.profile(&self.home), wanted, &self.keyring, &desktop).await?
            }
        };
        haul.skip(Skip::Denied, |cookie| {
            let embedder = cookie
                .partition_key
                .as_ref()
                .and_then(|key| key.top_level_site.rsplit('/').next());
            rules.withholds(&cookie.domain) || embedder.is_some_and(|host| rules.withholds(host))
        });
        Ok(Batch {
            sites,
            source,
            haul,
        })
    }

    fn require_some(&self, batch: &Batch, config: &Config) -> Result<()> {
        let count = |site: &Site| batch.haul.count(|domain| site.brings(domain));
        let Some(site) = batch.sites.iter().find(|site| count(site).0 == 0) else {
            return Ok(());
        };
        let (skipped, profile) = (count(site).1, batch.source.profile(&self.home));
        let why = if skipped.is_empty() {
            String::new()
        } else {
            format!(" (skipped: {})", describe_skips(&skipped))
        };
        let now = jiff::Timestamp::now().as_second() as f64;
        let has_some = |listed: &sources::Listed| {
            let found = sources::peek(&listed.profile.path, |domain| site.brings(domain))
                .unwrap_or_default();
            listed.profile.path != profile
                && found.iter().any(|sealed| !sealed.cookie.has_expired(now))
        };
        let elsewhere = sources::list(&self.home, config)
            .into_iter()
            .filter(has_some);
        let elsewhere: Vec<_> = elsewhere
            .map(|listed| format!("--from {:?} ({})", listed.from, listed.profile.name))
            .collect();
        let next = batch.haul.advice(&skipped).unwrap_or_else(|| match elsewhere.join(" or ") {
            found if !found.is_empty() => format!("Another profile has some: {found}."),
            _ => format!(
                "Sign in to {site} in that profile, and allow Chrome 30 seconds to save it. Or {SIGN_IN_THERE}."
            ),
        });
        Err(Problem::new(
            Code::NeedsPerson,
            format!(
                "no cookies for {site} could be copied from {}{why}",
                profile.display()
            ),
            next,
        ))
    }

    /// Gives the lease the batch: now if its Chrome runs, and otherwise when that starts.
    pub(super) async fn give_logins(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        mut batch: Batch,
        config: &Config,
    ) -> Result<Vec<LoginReport>> {
        if let Some(board) = lease.browser.board() {
            self.furnish(lease, &board).await?;
            self.pour(lease, &board, &mut batch.haul).await?;
            self.require_some(&batch, config)?;
        }
        let report = |site: &Site| {
            let (copied, skipped) = batch.haul.count(|domain| site.brings(domain));
            let bound = site.as_str().split('.').any(|label| DEVICE_BOUND.contains(&label)).then(|| format!(
                "Google ties a login to the browser that signed in, so this copy may show as signed out, and using it can \
                 sign out the original. It is safer to {SIGN_IN_THERE}, or to work in your everyday Chrome (`mine`)."
            ));
            LoginReport {
                site: site.clone(),
                copied,
                warning: batch.haul.advice(&skipped).or(bound),
                skipped,
            }
        };
        let reports: Vec<_> = batch.sites.iter().map(report).collect();
        let mut record = lease.record();
        record
            .logins
            .retain(|login| !batch.sites.contains(&login.report.site));
        record.logins.extend(reports.iter().map(|report| Login {
            source: batch.source.clone(),
            report: report.clone(),
        }));
        drop(record);
        self.save(lease)?;
        for LoginReport {
            site,
            copied,
            skipped,
            ..
        } in &reports
        {
            self.events.record(
                "login",
                lease.event(json!({"site": site, "copied": copied, "skipped": skipped})),
            );
        }
        Ok(reports)
    }

    /// Sees to it that this Chrome has been given the lease's logins.
    pub(super) async fn furnish(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        board: &Arc<Switchboard>,
    ) -> Result<()> {
        let _alone = lease.furnishing.lock().await;
        let record = lease.record().clone();
        if record.furnished.as_ref() == Some(&board.instance) {
            return Ok(());
        }
        for Login { source, report } in record.logins.clone() {
            let config = self.load_config(record.config_file.as_ref())?;
            let env = lease.browser.record().wishes.desktop_or_own();
            let mut batch = self
                .read_batch(vec![report.site], source, &config, &env)
                .await?;
            self.pour(lease, board, &mut batch.haul).await?;
        }
        lease.record().furnished = Some(board.instance.clone());
        if record.logins.is_empty() {
            Ok(())
        } else {
            self.save(lease)
        }
    }

    async fn pour(&self, lease: &Lease, board: &Arc<Switchboard>, haul: &mut Haul) -> Result<()> {
        let (terms, kind) = (lease.terms(), lease.record().kind);
        if terms.jar == Jar::Shared {
            let is_open = |other: &Arc<Lease>| other.record().principal == Principal::Open;
            if self.tables().leases_in(&lease.browser).any(is_open) {
                return Err(Problem::conflict(
                    "a caller with no token is using this browser, and would get the login",
                    "Use --private, or another browser.",
                ));
            }
            let record = BrowserRecord {
                has_logins: true,
                instance: Some(board.instance.clone()),
                ..(*lease.browser.record()).clone()
            };
            self.store.save_browser(&record)?;
            if let Some(profile) = self.profile_dir(&lease.browser, None) {
                std::fs::write(profile.join(HAS_LOGINS), "").or_explain(
                    "cannot write to the profile",
                    "Check that the disk has room.",
                )?;
            }
            lease.browser.set_record(record);
        }
        self.require_live(lease)?;
        board.with(|mux| mux.add_lease(lease.id, terms));
        fill_jar(board, Some(lease.id), haul).await?;
        // A launcher's pages are mostly in contexts of its own making.
        if let (LeaseKind::Launch, Ok(cookies)) = (kind, to_raw_value(&haul.cookies)) {
            board.with(|mux| mux.seed_contexts(lease.id, cookies));
        }
        Ok(())
    }

    /// `tabmux logins add`. Must be polled to its end.
    pub async fn add_logins(
        self: &Arc<Self>,
        principal: &Principal,
        mut request: LoginsRequest,
    ) -> Result<LoginsAdded> {
        if *principal != Principal::Local {
            self.require_logins(principal, &request.sites, request.from.as_deref())?;
            (request.config_file, request.env) = (None, Env::default());
        }
        self.sweep_leases();
        let mut leases = self.all_leases();
        leases.retain(|lease| {
            let record = lease.record();
            (&record.principal, &record.session, &record.label)
                == (principal, &request.session, &request.label)
                && record.kind != LeaseKind::Launch
                && request
                    .browser
                    .as_ref()
                    .is_none_or(|name| *name == record.browser)
        });
        // An MCP server's lease is often in the same session as the agent's own.
        let lease = &the_lease(
            &request.session,
            leases,
            &[|lease| lease.record().kind == LeaseKind::Up],
        )?;
        if lease.browser.record().kind == BrowserKind::Mine {
            return Err(Problem::invalid(
                "nothing is copied into `mine`, which has your logins already",
                "Open the site in that lease.",
            ));
        }
        let config = self.load_config(request.config_file.as_ref())?;
        let batch = self
            .gather(
                &request.sites,
                request.from.as_deref(),
                &config,
                &request.env,
            )
            .await?;
        let logins = self.give_logins(lease, batch, &config).await?;
        lease.touch();
        self.update_card(&lease.browser);
        Ok(LoginsAdded {
            jar: lease.terms().jar,
            logins,
        })
    }
}

async fn read_jar(
    board: &Arc<Switchboard>,
    call: impl FnOnce(&mut Mux) -> Ticket,
) -> Result<Vec<Cookie>> {
    #[derive(Deserialize)]
    struct All {
        cookies: Vec<Cookie>,
    }
    let reply = board
        .ask(call)
        .await
        .or_explain("cannot read the jar", "Try again.")?;
    // serde's own message could quote a value.
    let all =
        serde_json::from_slice::<All>(&reply).map_err(|_| "Chrome's reply has an unknown form");
    Ok(all
        .or_explain("cannot read the jar", "Update tabmux.")?
        .cookies)
}

/// Sets the cookies, and counts as rejected those that the jar does not hold afterwards.
pub(super) async fn fill_jar(
    board: &Arc<Switchboard>,
    lease: Option<LeaseId>,
    haul: &mut Haul,
) -> Result<()> {
    let set = |cookies: &[Cookie]| {
        let cookies = to_raw_value(cookies).expect("cookies are plain data");
        board.ask(|mux| mux.cookies(lease, Some(cookies)))
    };
    // One bad cookie fails them all, and Chrome does not say which. Others it drops without a word.
    if set(&haul.cookies).await.is_err() {
        futures_util::future::join_all(haul.cookies.chunks(1).map(set)).await;
    }
    let held = read_jar(board, |mux| mux.cookies(lease, None)).await?;
    let held: HashSet<_> = held
        .iter()
        .map(|cookie| (cookie.identity(), &cookie.value))
        .collect();
    haul.skip(Skip::Rejected, |cookie| {
        !held.contains(&(cookie.identity(), &cookie.value))
    });
    Ok(())
}
