//! `tabmux logins`

use jiff::Timestamp;
use tabmux_accounts::{
    saved,
    sources::{self, Listed, SIGN_IN_THERE, Source, describe_skips, saved_login_named_by},
};
use tabmux_api::{
    client::{Client, Start},
    events::{self, Event, Row},
    types::{
        KeyPlace, LeaseKind, LeaseRequest, LoginReport, LoginSaved, LoginsAdded, LoginsRequest,
        SaveLoginRequest,
    },
};
use tabmux_base::{
    config::Config,
    home::{Home, variable},
    link_memory,
    name::{BadName, Name},
    problem::{Problem, Result},
    refusal,
};
use tabmux_logins::Endpoint;
use tabmux_mux::Jar;

use super::{
    lease_args::{Sites, WhichLease, progress, source_from_here},
    load_config,
    output::{self, count, printable, say},
};
use crate::environment::desktop;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Copy more sites' logins into a live lease, or copy a site's again
    #[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
    Add {
        /// The sites
        #[arg(value_name = "H,H", group = "which")]
        named: Vec<Sites>,
        /// The same, as `up` spells it
        #[arg(long, value_name = "H,H", group = "which")]
        sites: Vec<Sites>,
        /// Where to copy from: one of `tabmux logins sources`, or a file [default: the lease's source, or site_cookie_source]
        #[arg(long, value_name = "SOURCE")]
        from: Option<String>,
        #[command(flatten)]
        lease: WhichLease,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Keep a live lease's login, for later leases to get with --from saved:NAME
    Save {
        /// What to call it. A saved login of that name is replaced
        #[arg(value_parser = saved_name)]
        name: Name,
        /// The sites to keep [default: those that the lease was given, and those of its open tabs]
        #[arg(long, value_name = "H,H")]
        sites: Vec<Sites>,
        #[command(flatten)]
        lease: WhichLease,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a saved login. Live leases keep their copies
    Forget {
        /// Its name
        #[arg(value_parser = saved_name)]
        name: Name,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the profiles, kept browsers and saved logins that --from takes
    Sources {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

/// Takes the name as `logins sources` prints it too.
pub fn saved_name(text: &str) -> Result<Name, BadName> {
    match saved_login_named_by(text) {
        Some(name) => Ok(name),
        None => text.parse(),
    }
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let config = load_config(home)?;
    let is_about_files = matches!(args, Args::Sources { .. } | Args::Forget { .. });
    if is_about_files && (variable("TABMUX_URL").is_some() || link_memory::is_expected(home)) {
        output::note(
            "this is about this machine's files. The logins that a lease can get here are on the desktop, so run it there.",
        );
    }
    match args {
        Args::Sources { json } => {
            list_sources(home, &config, json);
            Ok(())
        }
        Args::Add {
            named,
            sites,
            from,
            lease,
            json,
        } => {
            let (session, label) = lease.holder(&config)?;
            let request = LoginsRequest {
                session,
                label,
                id: None,
                consent: None,
                browser: lease.browser,
                sites: Sites::flatten(&[named, sites].concat()),
                from: from.as_deref().map(source_from_here),
                config_file: home.named_config(),
                env: desktop(),
            };
            add(home, &request, json).await
        }
        Args::Save {
            name,
            sites,
            lease,
            json,
        } => {
            let (session, label) = lease.holder(&config)?;
            let request = SaveLoginRequest {
                name,
                session,
                label,
                browser: lease.browser,
                sites: Sites::flatten(&sites),
                env: desktop(),
            };
            save(home, &request, json).await
        }
        Args::Forget { name, json } => forget(home, name, json),
    }
}

pub fn warn(logins: &[LoginReport]) {
    for login in logins {
        if let Some(warning) = &login.warning {
            output::warn(format!("cookies of {}: {warning}", login.site));
        }
        for what in &login.left_out {
            output::note(format!(
                "left out of {}: {}",
                login.endpoint(),
                printable(what)
            ));
        }
    }
}

pub fn explain(logins: &[LoginReport], jar: Jar) {
    for login in logins {
        let mut line = format!("{}: copied {}", login.endpoint(), login.amounts());
        if jar == Jar::Shared {
            line += " into the jar that this browser's leases share";
        }
        // A daemon of an earlier release does not tell.
        if !login.source.is_empty() {
            line += &format!(", from {}", printable(&login.source));
        }
        if !login.skipped.is_empty() {
            line += &format!("; skipped {}", describe_skips(&login.skipped));
        }
        say(line);
    }
}

fn list_sources(home: &Home, config: &Config, json: bool) {
    let all = sources::list(home, config);
    let refused = sources::refused(config);
    for path in &refused {
        output::warn(refusal::of_profile(path));
    }
    // If the default names nothing, `up` says so when it is needed.
    let default = Source::find(&config.site_cookie_source, home, config).ok();
    if json {
        let default = default.as_ref().map(Source::name);
        output::json(&serde_json::json!({"sources": all, "refused": refused, "default": default}));
    } else if all.is_empty() && !refused.is_empty() {
        say("No profile could be read.");
    } else if all.is_empty() {
        say(format!(
            "No profile was found. Set `main_chrome_dir` to your browser's user data folder, or {SIGN_IN_THERE}."
        ));
    } else {
        let mut rows = vec![["--from", "NAME", "WHERE"].map(String::from)];
        for listed in &all {
            let mut name = printable(&listed.profile.name);
            if default.as_ref() == Some(&listed.source) {
                name += " (the default)";
            }
            rows.push([printable(&listed.from), name, describe_place(listed)]);
        }
        output::table("", &rows);
    }
}

fn describe_place(listed: &Listed) -> String {
    match (&listed.source, listed.saved) {
        (_, Some(time)) => format!(
            "saved {} ago, for {}",
            age_of(time),
            Endpoint::join(&listed.sites, ",")
        ),
        (Source::Saved(_), None) => "damaged, or saved by a newer tabmux".to_owned(),
        _ => printable(&listed.profile.path.display().to_string()),
    }
}

fn age_of(time: Timestamp) -> String {
    let seconds = Timestamp::now().duration_since(time).as_secs();
    let seconds = usize::try_from(seconds).unwrap_or(0);
    match seconds {
        ..120 => count(seconds, "second"),
        120..7200 => count(seconds / 60, "minute"),
        7200..172_800 => count(seconds / 3600, "hour"),
        _ => count(seconds / 86_400, "day"),
    }
}

async fn add(home: &Home, request: &LoginsRequest, json: bool) -> Result<()> {
    let Some(added): Option<LoginsAdded> = post(home, "logins", request, &request.session).await?
    else {
        return Err(Problem::invalid(
            "there is no lease to add logins to",
            "`tabmux up --sites` takes one.",
        ));
    };
    for notice in &added.notices {
        output::note(notice);
    }
    warn(&added.logins);
    if json {
        output::json(&added);
    } else {
        explain(&added.logins, added.jar);
    }
    Ok(())
}

async fn save(home: &Home, request: &SaveLoginRequest, json: bool) -> Result<()> {
    let Some(saved): Option<LoginSaved> =
        post(home, "logins/save", request, &request.session).await?
    else {
        return Err(Problem::invalid(
            "there is no lease whose login could be saved",
            "Take one with `tabmux up --private`, and sign in within it.",
        ));
    };
    for notice in &saved.notices {
        output::note(notice);
    }
    warn(&saved.logins);
    if json {
        output::json(&saved);
        return Ok(());
    }
    for login in &saved.logins {
        say(format!("{}: saved {}", login.endpoint(), login.amounts()));
    }
    let name = &saved.name;
    if saved.replaced {
        say(format!("This replaces the earlier saved:{name}."));
    }
    if saved.key == KeyPlace::Keyring {
        say("It is encrypted, with a key from your keyring.");
    }
    say(format!(
        "A later lease gets it with: tabmux up --from saved:{name}"
    ));
    Ok(())
}

/// Says what the daemon is waiting for meanwhile, such as the keyring.
async fn post<T: serde::de::DeserializeOwned>(
    home: &Home,
    route: &str,
    body: &impl serde::Serialize,
    session: &Name,
) -> Result<Option<T>> {
    // The daemon tells progress only of a request for a lease, and one with a source waits for the same things.
    let similar = LeaseRequest {
        from: Some(String::new()),
        ..LeaseRequest::new(LeaseKind::Up, session.clone())
    };
    let client = Client {
        home,
        start: Start::ToAdopt,
    };
    output::with_progress(client.post(route, body), async || {
        progress(home, &similar).await
    })
    .await
}

fn forget(home: &Home, name: Name, json: bool) -> Result<()> {
    saved::forget(home, &name)?;
    if json {
        output::json(&serde_json::json!({"forgotten": name}));
    } else {
        say(format!(
            "saved:{name} is deleted. The site itself has not been signed out of."
        ));
    }
    events::append(
        &home.events_file(),
        &Row::now(Event::LoginForget { name }, None),
    );
    Ok(())
}
