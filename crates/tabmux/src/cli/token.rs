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
    /// Grant these saved logins, to use and to save again
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',', value_parser = super::logins::saved_name)]
    saved: Vec<Name>,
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

pub async fn run(home: &Home, Args { action, json }: Args) -> Result<()> {
    let client = Client {
        home,
        start: Start::Always,
    };
    match action {
        None => print_admin_token(home, json),
        Some(Action::Create {
            name,
            grant,
            sockets,
        }) => create(&client, name, grant.grant(sockets), json).await,
        Some(Action::List) => list(&client, json).await,
        Some(Action::Revoke { name }) => revoke(&client, &name, json).await,
    }
}

impl GrantArgs {
    pub fn grant(&self, sockets: bool) -> Grant {
        let mut mine = self.mine;
        let mut browsers = Vec::new();
        for name in &self.browsers {
            let name = name.trim();
            if name.eq_ignore_ascii_case(tabmux_base::name::MINE) {
                mine = true;
            } else if !name.is_empty() {
                browsers.push(name.to_owned());
            }
        }
        Grant {
            browsers,
            sites: Sites::flatten(&self.sites),
            saved: self.saved.clone(),
            mine,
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
        ("saved", output::sites(&grant.saved)),
        ("only", output::sites(&grant.only)),
    ];
    let flags = [
        ("mine", grant.mine),
        ("claim", grant.claim),
        ("sockets", grant.sockets),
    ];
    let mut all = Vec::new();
    for (name, list) in lists {
        if !list.is_empty() {
            all.push(format!("{name} {list}"));
        }
    }
    for (name, is_granted) in flags {
        if is_granted {
            all.push(name.to_owned());
        }
    }
    if all.is_empty() {
        "private jars only".to_owned()
    } else {
        all.join("; ")
    }
}

fn print_admin_token(home: &Home, json: bool) -> Result<()> {
    let token = admin_token(home, &load_config(home)?)?;
    if json {
        output::json(&serde_json::json!({"token": token}));
    } else {
        say(token);
    }
    Ok(())
}

async fn create(client: &Client<'_>, name: Name, grant: Grant, json: bool) -> Result<()> {
    let wanted = TokenView {
        name,
        grant,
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
    if matches!(exits_when_idle(client).await, Ok(true)) {
        output::note(
            "this daemon exits when it is idle. `tabmux setup service` keeps one there for the token's holder.",
        );
    }
    if json {
        output::json(&serde_json::json!(made));
    } else {
        say(made.token.unwrap_or_default());
    }
    Ok(())
}

async fn exits_when_idle(client: &Client<'_>) -> Result<bool> {
    let status: Status = answered(client.get("status").await)?;
    Ok(status.on_demand && !load_config(client.home)?.serves_others())
}

async fn list(client: &Client<'_>, json: bool) -> Result<()> {
    let tokens: Vec<TokenView> = answered(client.get("tokens").await)?;
    if json {
        output::json(&serde_json::json!(tokens));
        return Ok(());
    }
    if tokens.is_empty() {
        say("No tokens. `tabmux token create NAME` makes one.");
    }
    for token in &tokens {
        let day = token.created.strftime("%F");
        say(format!("{day}  {}  {}", token.name, describe(&token.grant)));
    }
    Ok(())
}

async fn revoke(client: &Client<'_>, name: &Name, json: bool) -> Result<()> {
    let reply: serde_json::Value = answered(client.delete(&format!("tokens/{name}")).await)?;
    if json {
        output::json(&reply);
    } else {
        say(format!("Revoked {name}, and ended its leases."));
    }
    Ok(())
}
