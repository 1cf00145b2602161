//! `tabmux template`

use serde::Serialize;
use tabmux_accounts::templates::{Templates, identity::LoginState};
use tabmux_base::{
    config::ExtensionId,
    home::Home,
    name::Name,
    problem::{Code, Context, Problem, Result},
    units::{Hours, Seconds},
};

use super::{
    load_config,
    output::{self, say},
};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Build the base profile: a person adds the Claude extension in a window
    Init {
        /// Replace the base with one built from nothing, if that passes the checks
        #[arg(long)]
        rebuild: bool,
        /// Further extensions to add, by id or Web Store address
        #[arg(long, value_name = "ID", num_args = 1.., value_delimiter = ',')]
        with: Vec<ExtensionId>,
        #[command(flatten)]
        patience: WaitArgs,
    },
    /// Add an extension to the base, and so to every account's browser
    AddExtension {
        /// Its id or Web Store address
        id: ExtensionId,
        #[command(flatten)]
        patience: WaitArgs,
    },
    /// Pair the extension with an account: a person clicks its icon in a window
    Pair {
        /// The account
        account: Name,
        #[command(flatten)]
        patience: WaitArgs,
    },
    /// Exit 2, naming the next step, unless the base and the account are ready
    Check {
        /// The account [default: the base alone]
        account: Option<Name>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the base and every account
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Manage the profile that holds an account's claude.ai login
    #[command(subcommand)]
    Identity(Identity),
}

#[derive(clap::Subcommand)]
pub enum Identity {
    /// Copy the login from the account's profile in your main Chrome
    Seed(WhichAccounts),
    /// Open a window in which a person signs in
    Login {
        /// The account
        account: Name,
        #[command(flatten)]
        patience: WaitArgs,
    },
    /// Load claude.ai with the login for a while, and log its expiry before and after
    Refresh {
        #[command(flatten)]
        which: WhichAccounts,
        /// Only if it was last refreshed more than H hours ago
        #[arg(long, value_name = "H", default_value = "0", hide_default_value = true)]
        if_older_than: Hours,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct WhichAccounts {
    /// The account
    account: Option<Name>,
    /// Every account that it applies to
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args)]
pub struct WaitArgs {
    /// How long to wait for the person
    #[arg(long, value_name = "SECONDS", default_value = "900")]
    wait: Seconds,
}

#[derive(Serialize)]
struct AccountReport {
    name: Name,
    ready: bool,
    device_id: Option<String>,
    #[serde(flatten)]
    login: LoginState,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let templates = Templates {
        home: home.clone(),
        config: load_config(home)?,
    };
    interruptibly(dispatch(&templates, args)).await
}

/// On Ctrl-C the work is dropped, which closes its Chrome and removes its drafts.
pub async fn interruptibly(work: impl Future<Output = Result<()>>) -> Result<()> {
    let termination = tabmux_os::termination().or_explain("cannot catch signals", "Try again.")?;
    tokio::select! {
        biased;
        () = termination => Err(Problem::new(
            Code::NeedsPerson,
            "interrupted before it was done",
            "What was there is as it was. Run it again to finish.",
        )),
        outcome = work => outcome,
    }
}

async fn dispatch(templates: &Templates, args: Args) -> Result<()> {
    match args {
        Args::Init {
            rebuild,
            with,
            patience,
        } => init(templates, rebuild, &with, patience.wait).await?,
        Args::AddExtension { id, patience } => {
            templates
                .build_base(&[id], true, patience.wait.duration())
                .await?;
            say("The base has the extension. Browsers that start from now on have it too.");
        }
        Args::Pair { account, patience } => {
            let id = templates.pair(&account, patience.wait.duration()).await?;
            say(format!(
                "Paired {account} as device {id}. Next: tabmux up --account {account} --sites H,H"
            ));
        }
        Args::List { json } => show(templates, templates.accounts()?.into_keys().collect(), json)?,
        Args::Check { account, json } => {
            show(templates, account.iter().cloned().collect(), json)?;
            templates.require_base()?;
            if let Some(account) = account {
                templates.claude_login_here(&account).await?;
                templates.require_ready(&account)?;
            }
        }
        Args::Identity(Identity::Login { account, patience }) => {
            templates.login(&account, patience.wait.duration()).await?;
            say(describe(&report(templates, account)?));
        }
        Args::Identity(Identity::Seed(which)) => {
            let accounts = accounts_to_seed(templates, which.account)?;
            work_on_each(templates, accounts, Templates::seed).await?;
        }
        Args::Identity(Identity::Refresh {
            which,
            if_older_than,
        }) => {
            let accounts = accounts_to_refresh(templates, which.account, if_older_than)?;
            work_on_each(templates, accounts, Templates::refresh).await?;
        }
    }
    Ok(())
}

async fn init(
    templates: &Templates,
    rebuild: bool,
    extensions: &[ExtensionId],
    wait: Seconds,
) -> Result<()> {
    if !rebuild && templates.base_report()?.exists {
        templates.require_base()?;
        if !extensions.is_empty() {
            return Err(Problem::invalid(
                "there is a base already",
                "Use `tabmux template add-extension`, or --rebuild.",
            ));
        }
        say("The base is ready already. --rebuild replaces it.");
        return Ok(());
    }
    templates
        .build_base(extensions, false, wait.duration())
        .await?;
    say(
        "The base is ready. Next, for each account: `tabmux template identity seed` or `login`, then `tabmux template pair`.",
    );
    Ok(())
}

/// The account that is named, or else all that have a profile in the main Chrome.
fn accounts_to_seed(templates: &Templates, named: Option<Name>) -> Result<Vec<Name>> {
    let mut accounts = templates.accounts()?;
    if let Some(account) = named {
        return Ok(vec![account]);
    }
    accounts.retain(|_, account| account.profile.is_some());
    Ok(accounts.into_keys().collect())
}

fn accounts_to_refresh(
    templates: &Templates,
    named: Option<Name>,
    age: Hours,
) -> Result<Vec<Name>> {
    let due = templates.unrefreshed(age.duration())?;
    let Some(account) = named else {
        return Ok(due);
    };
    // An account with no identity is tried too, so that it gets its error.
    if due.contains(&account) || templates.login_state(&account)?.identity.is_none() {
        return Ok(vec![account]);
    }
    Ok(Vec::new())
}

/// One account's failure does not stop the others.
async fn work_on_each(
    templates: &Templates,
    accounts: Vec<Name>,
    work: impl AsyncFn(&Templates, &Name) -> Result<()>,
) -> Result<()> {
    if accounts.is_empty() {
        say("No account needs that.");
    }
    let mut failure = None;
    for account in accounts {
        output::note(format!("working on the identity of {account}…"));
        match work(templates, &account).await {
            Ok(()) => say(describe(&report(templates, account)?)),
            Err(problem) => {
                // The last failure is the command's own, and is printed as it exits.
                if let Some(earlier) = failure.replace(problem) {
                    output::note(earlier);
                }
            }
        }
    }
    match failure {
        Some(problem) => Err(problem),
        None => Ok(()),
    }
}

fn report(templates: &Templates, name: Name) -> Result<AccountReport> {
    let login = templates.login_state(&name)?;
    let device_id = templates.device_id(&name)?;
    Ok(AccountReport {
        ready: login.signed_in && device_id.is_some() && templates.base_report()?.ready,
        name,
        device_id,
        login,
    })
}

fn show(templates: &Templates, accounts: Vec<Name>, json: bool) -> Result<()> {
    let base = templates.base_report()?;
    let accounts = accounts
        .into_iter()
        .map(|name| report(templates, name))
        .collect::<Result<Vec<_>>>()?;
    if json {
        output::json(&serde_json::json!({"base": base, "accounts": accounts}));
        return Ok(());
    }
    let extensions = output::count(base.extensions.len(), "extension");
    say(if base.ready {
        format!("base: ready, {extensions}")
    } else {
        format!("base: not ready: {}", base.faults.join("; "))
    });
    for account in &accounts {
        say(describe(account));
    }
    Ok(())
}

fn describe(
    AccountReport {
        name,
        ready,
        device_id,
        login,
    }: &AccountReport,
) -> String {
    let day = |time: jiff::Timestamp| time.to_string().chars().take(10).collect::<String>();
    let pairing = device_id
        .as_ref()
        .map_or("not paired".to_owned(), |id| format!("device {id}"));
    let state = match login.expires {
        Some(expires) => format!("signed in until {}", day(expires)),
        None if login.signed_in => "signed in".to_owned(),
        None => "not signed in".to_owned(),
    };
    let source = match (&login.identity, &login.main_profile) {
        (Some(identity), _) => {
            format!(
                "identity from {}, refreshed {}",
                identity.source,
                identity.refreshed.map_or("never".to_owned(), day)
            )
        }
        (None, Some(profile)) => format!("no identity, so from {profile}"),
        (None, None) => "no identity".to_owned(),
    };
    format!(
        "{name}: {}, {pairing}, {state} ({source})",
        if *ready { "ready" } else { "not ready" }
    )
}
