//! `tabmux_status`, `tabmux_login` and `tabmux_ask`.
//!
//! No result holds a lease's URL or an ask's link. With the link, a model could answer in the person's place.

use std::{sync::Arc, time::Duration};

use rmcp::model::{ElicitResult, ElicitationAction};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tabmux_api::{
    client::{Client, Start, answered},
    types::{
        Answer, AskRequest, AskView, Consent, LeaseView, Listing, LoginsAdded, LoginsRequest,
        Outcome,
    },
};
use tabmux_base::{
    problem::{Code, Problem, Result},
    units::Seconds,
};
use tabmux_logins::Endpoint;
use tabmux_mux::Jar;

use crate::{
    callers::Caller,
    host::Host,
    rpc::{self, Raw},
    tool_list::State,
};

/// How often a host hears that a call still waits for the person. Some give up on a call that is silent.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(15);

/// How long `tabmux_status` waits for a stock server that has not started yet.
const STATUS_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Tool {
    Status,
    Login,
    Ask,
}

pub fn named(name: &str) -> Option<Tool> {
    match name {
        "tabmux_status" => Some(Tool::Status),
        "tabmux_login" => Some(Tool::Login),
        "tabmux_ask" => Some(Tool::Ask),
        _ => None,
    }
}

pub struct OwnCall<'a> {
    pub host: &'a Arc<Host>,
    pub caller: Caller,
    pub arguments: Option<Raw>,
    pub progress_token: Option<Value>,
}

impl OwnCall<'_> {
    pub async fn run(&self, tool: Tool) -> Result<String> {
        match tool {
            Tool::Status => self.status().await,
            Tool::Login => self.with_progress(self.login()).await,
            Tool::Ask => self.with_progress(self.ask()).await,
        }
    }

    async fn status(&self) -> Result<String> {
        if self.host.tool_list.offer().is_none() {
            self.host.learn_tools(STATUS_PATIENCE).await;
        }
        match self.host.tool_list.state() {
            State::Known(_) => {}
            State::Failed(problem) => return Err(problem),
            State::Unknown => {
                return Err(Problem::new(
                    Code::Busy,
                    "the server that has the browser's tools is still starting",
                    "At its first start `npx` downloads it, which needs the network. Call this again in a minute.",
                ));
            }
        }
        let mut lines = vec![self.describe_caller()];
        match self.present_lease().await? {
            Some((browser, lease)) => lines.extend(describe_lease(&browser, &lease)),
            None => {
                lines.push("You have no browser yet. Your first browser tool starts it.".to_owned())
            }
        }
        Ok(lines.join("\n"))
    }

    fn describe_caller(&self) -> String {
        if let Some(subagent) = self.caller.subagent() {
            return format!(
                "You are subagent {}, and no other agent has your tabs.",
                subagent.id
            );
        }
        if self.caller != Caller::Unknown {
            return "You are the main agent. Each subagent gets a browser of its own.".to_owned();
        }
        let mut text = "tabmux cannot tell this host's agents apart, so all callers, subagents too, share one browser.".to_owned();
        if self.host.name.is("claude-code") {
            text += " Its hook did not run for this call; the user adds that with `tabmux setup claude`.";
        }
        text
    }

    /// The caller's lease, with the name of its browser.
    async fn present_lease(&self) -> Result<Option<(String, LeaseView)>> {
        let Some(own) = self.host.browsers.present(&self.caller) else {
            return Ok(None);
        };
        let listing: Listing = answered(self.client().get("browsers").await)?;
        for browser in listing.browsers {
            if let Some(lease) = browser
                .leases
                .into_iter()
                .find(|lease| lease.id == own.grant.id)
            {
                return Ok(Some((browser.name.to_string(), lease)));
            }
        }
        Ok(None)
    }

    async fn login(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Arguments {
            sites: Value,
            #[serde(default)]
            in_dashboard: bool,
        }
        let arguments: Arguments = self.arguments()?;
        let sites = parse_sites(&arguments.sites)?;
        let in_use = self.host.browsers.of(&self.caller).await?;
        let grant = &in_use.browser.grant;
        let wanted = &self.host.settings.request;
        let mut request = LoginsRequest {
            session: grant.settings.session.clone(),
            id: Some(grant.id),
            consent: Some(Consent::InDashboard),
            label: grant.settings.label.clone(),
            browser: None,
            sites,
            from: wanted.from.clone(),
            config_file: wanted.config_file.clone(),
            env: wanted.env.clone(),
        };
        if self.host.can_ask_person && !arguments.in_dashboard {
            request.consent = Some(Consent::InHost);
        }
        // The daemon applies the site rules first, so that the person is not asked for what they have ruled out.
        let mut added: LoginsAdded = answered(self.client().post("logins", &request).await)?;
        if added.needs_consent {
            request.consent = Some(self.ask_in_host(&request.sites, added.jar).await?);
            added = answered(self.client().post("logins", &request).await)?;
        }
        let mut lines = Vec::new();
        for login in added.logins {
            lines.push(format!(
                "{}: cookies copied: {}. localStorage items: {}. IndexedDB records: {}. Source: {}.",
                login.endpoint(),
                login.copied,
                login.local_storage,
                login.indexed_db,
                login.source
            ));
            for what in login.left_out {
                lines.push(format!("Left out: {what}."));
            }
            lines.extend(login.warning);
        }
        for notice in added.notices {
            lines.push(format!("Note: {notice}"));
        }
        lines.push("Load the page again to use the login.".to_owned());
        Ok(lines.join("\n"))
    }

    /// Fails if the person refuses.
    async fn ask_in_host(&self, sites: &[Endpoint], jar: Jar) -> Result<Consent> {
        let who = match self.caller.subagent() {
            Some(subagent) => format!("subagent {}", subagent.id),
            None => "the agent".to_owned(),
        };
        let sites = joined(sites);
        let mut question = format!(
            "May {who} act as you on {sites}? tabmux then copies your login into its browser."
        );
        if jar == Jar::Shared {
            question += " Every agent in that browser shares it.";
        }
        // A host that is set to ask nothing may accept a form by itself if it has no field.
        let form = json!({
            "message": question,
            "requestedSchema": {
                "type": "object",
                "properties": {"allow": {"type": "boolean", "title": "Copy my login", "default": true}},
            },
        });
        let reply = self
            .host
            .peer
            .request("elicitation/create", Some(rpc::raw(&form)))
            .await;
        let Ok(Ok(result)) = reply else {
            return Ok(Consent::InDashboard);
        };
        if serde_json::from_str(result.get()).is_ok_and(|answer| is_agreement(&answer)) {
            return Ok(Consent::Given);
        }
        Err(Problem::new(
            Code::NeedsPerson,
            format!("the user did not agree to the login of {sites}, so nothing was copied"),
            "Go on without it, or tell the user why you need it. Some modes of a host refuse without showing the \
             question; if the user says that they saw none, call this with in_dashboard.",
        ))
    }

    async fn ask(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Arguments {
            message: String,
            #[serde(alias = "timeout")]
            timeout_seconds: Option<Seconds>,
        }
        let Arguments {
            message,
            timeout_seconds,
        } = self.arguments()?;
        let in_use = self.host.browsers.of(&self.caller).await?;
        let lease = in_use.browser.grant.id;
        let request = AskRequest {
            message,
            timeout_seconds,
        };
        let asked: AskView = answered(
            self.client()
                .post(&format!("leases/{lease}/ask"), &request)
                .await,
        )?;
        let answer: Answer = answered(
            self.client()
                .get(&format!("leases/{lease}/answer?wait"))
                .await,
        )?;
        let note = match answer.note.as_str() {
            "" => String::new(),
            note => format!(", with the note: {note}"),
        };
        let why = match answer.outcome {
            Outcome::Done => {
                let mut lines = vec![format!("Done{note}")];
                if let Some(name) = answer.keep {
                    lines.push(format!("The user has kept the login, as saved:{name}."));
                }
                lines.extend(answer.notices);
                return Ok(lines.join("\n"));
            }
            Outcome::Declined => format!("the user declined{note}"),
            Outcome::Timeout if asked.notice.is_some() => {
                "nobody answered, and nobody could be notified on this machine. Tell the user to open `tabmux dashboard`, \
                 and then ask again"
                    .to_owned()
            }
            Outcome::Timeout => {
                "nobody answered in `tabmux dashboard` before the timeout".to_owned()
            }
            Outcome::Withdrawn => "the browser was closed before anybody answered".to_owned(),
        };
        Err(Problem::new(
            Code::NeedsPerson,
            why,
            "Go on without it, or tell the user what you need.",
        ))
    }

    async fn with_progress(&self, work: impl Future<Output = Result<String>>) -> Result<String> {
        let Some(token) = &self.progress_token else {
            return work.await;
        };
        let mut work = std::pin::pin!(work);
        let mut waited = Duration::ZERO;
        loop {
            if let Ok(outcome) = tokio::time::timeout(PROGRESS_INTERVAL, &mut work).await {
                return outcome;
            }
            waited += PROGRESS_INTERVAL;
            let progress = json!({
                "progressToken": token,
                "progress": waited.as_secs(),
                "message": "Waiting for your answer, here or in `tabmux dashboard`",
            });
            self.host
                .peer
                .notify("notifications/progress", Some(rpc::raw(&progress)))
                .await;
        }
    }

    fn arguments<T: DeserializeOwned>(&self) -> Result<T> {
        let text = self.arguments.as_ref().map_or("{}", |raw| raw.get());
        serde_json::from_str(text).map_err(|why| {
            Problem::invalid(
                format!("bad arguments: {why}"),
                "Give those that the tool describes.",
            )
        })
    }

    fn client(&self) -> Client<'_> {
        Client {
            home: &self.host.settings.home,
            start: Start::Always,
        }
    }
}

/// Accepting the form with its box left as it was is agreement. Clearing the box is not.
fn is_agreement(answer: &ElicitResult) -> bool {
    let allow = answer
        .content
        .as_ref()
        .and_then(|content| content.get("allow"));
    answer.action == ElicitationAction::Accept && allow.is_none_or(|allow| *allow == true)
}

/// Models also give one text, with commas, and whole addresses.
fn parse_sites(given: &Value) -> Result<Vec<Endpoint>> {
    const NEXT: &str = r#"Give a list of hosts, such as ["github.com"]."#;
    let items = match given {
        Value::Array(items) => items.as_slice(),
        other => std::slice::from_ref(other),
    };
    let mut sites = Vec::new();
    for item in items {
        let text = item
            .as_str()
            .ok_or_else(|| Problem::invalid("a site is not a text", NEXT))?;
        for word in text.replace(',', " ").split_whitespace() {
            let site = word.parse().map_err(|why| Problem::invalid(why, NEXT))?;
            if !sites.contains(&site) {
                sites.push(site);
            }
        }
    }
    if sites.is_empty() {
        return Err(Problem::invalid("no site was named", NEXT));
    }
    Ok(sites)
}

fn describe_lease(browser: &str, lease: &LeaseView) -> Vec<String> {
    let settings = &lease.settings;
    let mut holder = format!("session {}", settings.session);
    if let Some(label) = &settings.label {
        holder += &format!(", label {label}");
    }
    let jar = match settings.jar {
        Jar::Private => "private: its cookies and storage are yours alone, and go when you end",
        Jar::Shared => "shared: its cookies and storage are those of the whole browser",
    };
    let mut lines = vec![
        format!(
            "Your lease is on browser {browser}, as {holder}. Open tabs: {}.",
            lease.tabs
        ),
        format!("Its jar is {jar}."),
    ];
    if lease.sites.is_empty() {
        lines.push("No login has been copied into it.".to_owned());
    } else {
        lines.push(format!("It has a login for {}.", joined(&lease.sites)));
    }
    lines.extend(settings.explain());
    if !lease.blocked.is_empty() {
        let label = settings.label.as_ref();
        let label_flag = label.map(|label| format!(" --label {label}"));
        lines.push(format!(
            "The fence has blocked {}. If the task needs one: tabmux allow HOST --session {}{}",
            lease.blocked.join(", "),
            settings.session,
            label_flag.unwrap_or_default()
        ));
    }
    if lease.principal != "local" && !settings.expose_all {
        lines.push("The browser runs on another machine, so any other port of localhost in its tabs is that machine's.".to_owned());
    }
    lines
}

fn joined(sites: &[impl ToString]) -> String {
    let names: Vec<_> = sites.iter().map(ToString::to_string).collect();
    names.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_accepted_form_with_its_box_not_cleared_is_agreement() {
        for (answer, expected) in [
            (
                json!({"action": "accept", "content": {"allow": true}}),
                true,
            ),
            (json!({"action": "accept"}), true),
            (
                json!({"action": "accept", "content": {"allow": false}}),
                false,
            ),
            (
                json!({"action": "accept", "content": {"allow": "no"}}),
                false,
            ),
            (
                json!({"action": "decline", "content": {"allow": true}}),
                false,
            ),
            (json!({"action": "cancel"}), false),
        ] {
            let parsed = serde_json::from_value(answer.clone()).unwrap();
            assert_eq!(is_agreement(&parsed), expected, "{answer}");
        }
    }

    #[test]
    fn sites_are_read_as_models_write_them() {
        for given in [
            json!(["a.com", "b.com"]),
            json!("a.com, B.com"),
            json!(["https://a.com/login", " b.com ", "a.com"]),
        ] {
            assert_eq!(joined(&parse_sites(&given).unwrap()), "a.com, b.com");
        }
        for given in [json!([]), json!(""), json!([1]), Value::Null] {
            assert!(parse_sites(&given).is_err(), "{given}");
        }
    }
}
