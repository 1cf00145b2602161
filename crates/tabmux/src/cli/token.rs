//! `tabmux token`

use tabmux_api::{
    client::{Client, Start, answered},
    types::{Grant, Status, TokenView},
};
use tabmux_base::{admin_token::admin_token, home::Home, name::Name, problem::Result};

use super::{
    lease_args::Sites,
    load_config,
    output::{self, say},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token, and print it this once. With no flags it gets private jars in the browser `default`
    Create {
        /// What lists call it
        name: Name,
        #[command(flatten)]
        grant: GrantArgs,
        /// Let a link that dials with it have the sockets in `watch_paths`
        #[arg(long)]
        sockets: bool,
    },
    /// Show the tokens and what each is granted
    List,
    /// End a token, with its leases and connections. The name `admin` replaces the admin token
    Revoke {
        /// Its name
        name: Name,
    },
}

#[derive(clap::Args)]
pub struct GrantArgs {
    /// Grant these browsers, kept or not, with their shared jars. A * at the end stands for any ending
    #[arg(
        long,
        visible_alias = "browser",
        value_name = "NAME,NAME",
        value_delimiter = ','
    )]
    browsers: Vec<String>,
    /// Grant copies of these sites' logins
    #[arg(long, value_name = "H,H")]
    sites: Vec<Sites>,
    /// Grant your everyday Chrome
    #[arg(long)]
    mine: bool,
    /// Grant that, and claiming its tabs
    #[arg(long)]
    claim: bool,
    /// Fence all its leases to these hosts
    #[arg(long, value_name = "H,H")]
    only: Vec<Sites>,
}

impl GrantArgs {
    pub fn grant(&self, sockets: bool) -> Grant {
        let browsers = self
            .browsers
            .iter()
            .map(|name| name.trim().to_owned())
            .filter(|name| !name.is_empty());
        let (mine, browsers): (Vec<_>, _) =
            browsers.partition(|name| name.eq_ignore_ascii_case(tabmux_base::name::MINE));
        Grant {
            browsers,
            sites: Sites::flatten(&self.sites),
            mine: self.mine || !mine.is_empty(),
            claim: self.claim,
            only: Sites::flatten(&self.only),
            sockets,
        }
    }
}

pub fn describe(grant: &Grant) -> String {
    let lists = [
        ("browsers", grant.browsers.join(",")),
        ("sites", output::sites(&grant.sites)),
        ("only", output::sites(&grant.only)),
    ];
    let lists = lists
        .into_iter()
        .filter(|(_, list)| !list.is_empty())
        .map(|(name, list)| format!("{name} {list}"));
    let flags = [
        ("mine", grant.mine),
        ("claim", grant.claim),
        ("sockets", grant.sockets),
    ]
    .into_iter()
    .filter(|(_, on)| *on);
    let all: Vec<_> = lists
        .chain(flags.map(|(name, _)| name.to_owned()))
        .collect();
    if all.is_empty() {
        "private jars only".to_owned()
    } else {
        all.join("; ")
    }
}

async fn exits_when_idle(client: &Client<'_>) -> Result<bool> {
    let status: Status = answered(client.get("status").await)?;
    Ok(status.on_demand && !load_config(client.home)?.serves_others())
}

pub async fn run(home: &Home, Args { action, json }: Args) -> Result<()> {
    let client = Client {
        home,
        start: Start::Always,
    };
    let (value, text) = match action {
        None => {
            let token = admin_token(home, &load_config(home)?)?;
            (serde_json::json!({"token": token}), token)
        }
        Some(Action::Create {
            name,
            grant,
            sockets,
        }) => {
            let wanted = TokenView {
                name,
                grant: grant.grant(sockets),
                created: jiff::Timestamp::now(),
                token: None,
            };
            let made: TokenView = answered(client.post("tokens", &wanted).await)?;
            output::note(format!(
                "token {} is granted: {}. It is not shown again.",
                made.name,
                describe(&made.grant)
            ));
            // The token exists by now and is shown only once, so a failure to find this out must not end the command.
            if matches!(exits_when_idle(&client).await, Ok(true)) {
                output::note(
                    "this daemon exits when it is idle. `tabmux setup service` keeps one there for the token's holder.",
                );
            }
            (serde_json::json!(made), made.token.unwrap_or_default())
        }
        Some(Action::List) => {
            let tokens: Vec<TokenView> = answered(client.get("tokens").await)?;
            let lines: Vec<_> = tokens
                .iter()
                .map(|it| {
                    format!(
                        "{}  {}  {}",
                        it.created.strftime("%F"),
                        it.name,
                        describe(&it.grant)
                    )
                })
                .collect();
            (
                serde_json::json!(tokens),
                if lines.is_empty() {
                    "No tokens. `tabmux token create NAME` makes one.".to_owned()
                } else {
                    lines.join("\n")
                },
            )
        }
        Some(Action::Revoke { name }) => (
            answered(client.delete(&format!("tokens/{name}")).await)?,
            format!("Revoked {name}, and ended its leases."),
        ),
    };
    if json {
        output::json(&value)
    } else {
        say(text)
    }
    Ok(())
}
