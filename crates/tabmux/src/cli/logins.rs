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
    home::Home,
    problem::{Problem, Result},
    refusal,
};
use tabmux_mux::Jar;

use super::{
    caller,
    lease_args::{Sites, WhichLease, progress, source_from_here},
    load_config,
    output::{self, count, printable, say},
};
use crate::{agent_process, environment::desktop};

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
            let all = sources::list(home, &config);
            let refused = sources::refused(&config);
            for path in &refused {
                output::note(format!("warning: {}", refusal::of_profile(path)));
            }
            if json {
                output::json(&serde_json::json!({"sources": all, "refused": refused}));
                return Ok(());
            }
            if all.is_empty() && !refused.is_empty() {
                say("No profile could be read.");
                return Ok(());
            }
            if all.is_empty() {
                say(format!(
                    "No profile was found. Set `main_chrome_dir` to your browser's user data folder, or {SIGN_IN_THERE}."
                ));
                return Ok(());
            }
            let rows = all.iter().map(|it| {
                [
                    it.from.clone(),
                    printable(&it.profile.name),
                    it.profile.path.display().to_string(),
                ]
            });
            output::table(
                "",
                &[["--from", "NAME", "FOLDER"].map(String::from)]
                    .into_iter()
                    .chain(rows)
                    .collect::<Vec<_>>(),
            );
        }
        Args::Add {
            named,
            sites,
            from,
            lease:
                WhichLease {
                    session,
                    label,
                    browser,
                },
            json,
        } => {
            let request = LoginsRequest {
                session: caller::session(session, agent_process::find(&config))?,
                label,
                browser,
                sites: Sites::flatten(&[named, sites].concat()),
                from: from.as_deref().map(source_from_here),
                config_file: home.named_config(),
                env: desktop(),
            };
            let similar = LeaseRequest {
                sites: request.sites.clone(),
                ..LeaseRequest::new(LeaseKind::Up, request.session.clone())
            };
            let client = Client {
                home,
                start: Start::ToAdopt,
            };
            let adding = client.post("logins", &request);
            let added: Option<LoginsAdded> =
                output::with_progress(adding, async || progress(home, &similar).await).await?;
            let added = added.ok_or_else(|| {
                Problem::invalid(
                    "there is no lease to add logins to",
                    "`tabmux up --sites` takes one.",
                )
            })?;
            warn(&added.logins);
            if json {
                output::json(&added);
            } else {
                explain(&added.logins, added.jar);
            }
        }
    }
    Ok(())
}

pub fn warn(logins: &[LoginReport]) {
    for LoginReport { site, warning, .. } in logins {
        warning
            .iter()
            .for_each(|warning| output::note(format!("warning: cookies of {site}: {warning}")));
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
