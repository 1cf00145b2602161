//! `tabmux logins`

use tabmux_accounts::{
    sources,
    sources::{SIGN_IN_THERE, describe_skips},
};
use tabmux_api::{
    client::{Client, Start},
    types::{LeaseKind, LeaseRequest, LoginReport, LoginsAdded, LoginsRequest},
};
use tabmux_base::{
    config::Config,
    home::Home,
    problem::{Problem, Result},
    refusal,
};
use tabmux_mux::Jar;

use super::{
    lease_args::{Sites, WhichLease, progress, source_from_here},
    load_config,
    output::{self, count, printable, say},
};
use crate::{agent_process::Lineage, environment::desktop, identity::Identity};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Copy more sites' cookies into a live lease, or copy a site's again
    #[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
    Add {
        /// The sites
        #[arg(value_name = "H,H", group = "which")]
        named: Vec<Sites>,
        /// The same, as `up` spells it
        #[arg(long, value_name = "H,H", group = "which")]
        sites: Vec<Sites>,
        /// Where to copy from; see `tabmux logins sources` [default: site_cookie_source]
        #[arg(long, value_name = "SOURCE")]
        from: Option<String>,
        #[command(flatten)]
        lease: WhichLease,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the profiles and kept browsers that --from takes
    Sources {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let config = load_config(home)?;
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
            let lineage = Lineage::of_this_process();
            let identity = Identity::find(lease.session, lineage.agent(&config), &lineage)?;
            let request = LoginsRequest {
                label: identity.label(lease.label),
                session: identity.session,
                id: None,
                consent: None,
                browser: lease.browser,
                sites: Sites::hosts(&[named, sites].concat()),
                from: from.as_deref().map(source_from_here),
                config_file: home.named_config(),
                env: desktop(),
            };
            add(home, &request, json).await
        }
    }
}

pub fn warn(logins: &[LoginReport]) {
    for login in logins {
        if let Some(warning) = &login.warning {
            output::warn(format!("cookies of {}: {warning}", login.site));
        }
    }
}

pub fn explain(logins: &[LoginReport], jar: Jar) {
    for LoginReport {
        site,
        copied,
        skipped,
        ..
    } in logins
    {
        let skipped = if skipped.is_empty() {
            String::new()
        } else {
            format!("; skipped {}", describe_skips(skipped))
        };
        let shared = if jar == Jar::Shared {
            " into the jar that this browser's leases share"
        } else {
            ""
        };
        say(format!(
            "{site}: copied {}{shared}{skipped}",
            count(*copied, "cookie")
        ));
    }
}

fn list_sources(home: &Home, config: &Config, json: bool) {
    let all = sources::list(home, config);
    let refused = sources::refused(config);
    for path in &refused {
        output::warn(refusal::of_profile(path));
    }
    if json {
        output::json(&serde_json::json!({"sources": all, "refused": refused}));
    } else if all.is_empty() && !refused.is_empty() {
        say("No profile could be read.");
    } else if all.is_empty() {
        say(format!(
            "No profile was found. Set `main_chrome_dir` to your browser's user data folder, or {SIGN_IN_THERE}."
        ));
    } else {
        let mut rows = vec![["--from", "NAME", "FOLDER"].map(String::from)];
        for source in all {
            let folder = source.profile.path.display().to_string();
            rows.push([source.from, printable(&source.profile.name), folder]);
        }
        output::table("", &rows);
    }
}

async fn add(home: &Home, request: &LoginsRequest, json: bool) -> Result<()> {
    // The daemon tells progress only of a request for a lease, and one with these sites waits for the same things.
    let similar = LeaseRequest {
        sites: request.sites.clone(),
        ..LeaseRequest::new(LeaseKind::Up, request.session.clone())
    };
    let client = Client {
        home,
        start: Start::ToAdopt,
    };
    let adding = client.post("logins", request);
    let added: Option<LoginsAdded> =
        output::with_progress(adding, async || progress(home, &similar).await).await?;
    let Some(added) = added else {
        return Err(Problem::invalid(
            "there is no lease to add logins to",
            "`tabmux up --sites` takes one.",
        ));
    };
    warn(&added.logins);
    if json {
        output::json(&added);
    } else {
        explain(&added.logins, added.jar);
    }
    Ok(())
}
