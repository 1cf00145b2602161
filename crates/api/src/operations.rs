//! Every operation of the API. The daemon's router, its check of requests and the OpenAPI description are all made
//! from this one table.

use axum::http::Method;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use tabmux_base::{name::Name, units::Hours};

use crate::{schemas, types};

/// The daemon matches on this, so an operation that is added here does not compile until it has a handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperationId {
    Status,
    ListBrowsers,
    BrowserLog,
    TakeLease,
    Progress,
    EndLease,
    AwaitEnd,
    ListTabs,
    Thumbnail,
    View,
    Ask,
    AwaitAnswer,
    Answer,
    AddLogins,
    SaveLogin,
    Allow,
    Down,
    Block,
    Unblock,
    History,
    HistorySessions,
    Picture,
    ListTokens,
    CreateToken,
    RevokeToken,
    DashboardLink,
    Events,
    ListLinks,
    OpenLink,
    OpenPipe,
    OpenExtension,
    ReloadExtensions,
    Gc,
    ReleaseForSignIn,
    Stop,
    ListSessions,
    CreateSession,
    ShowSession,
    TerminateSession,
    SessionLog,
    Health,
    Metrics,
}

/// Gives the schema of one type.
pub type Describe = fn(&mut SchemaGenerator) -> Schema;

pub struct Operation {
    pub id: OperationId,
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub audience: Audience,
    pub query: Vec<(&'static str, Describe)>,
    pub body: Option<Describe>,
    pub reply: Reply,
    /// Whether sending the request twice does no more than sending it once.
    pub is_repeatable: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// It is served to every caller, and is in the OpenAPI description.
    Public,
    /// It is served to every caller, but is meant for tabmux's own commands and dashboard.
    Internal,
    /// It is served only on the local socket.
    Local,
}

pub enum Reply {
    Json(Describe),
    /// A body of this media type.
    Other(&'static str),
    Undescribed,
}

/// A new lease is made once for each `Idempotency-Key`, which is what makes taking one repeatable.
pub fn all() -> Vec<Operation> {
    use OperationId as Id;
    vec![
        get(Id::Status, "/api/v1/status")
            .public("The daemon")
            .reply::<types::Status>(),
        get(Id::ListBrowsers, "/api/v1/browsers")
            .public("Browsers, with the caller's leases")
            .reply::<types::Listing>(),
        get(Id::BrowserLog, "/api/v1/browsers/{name}/log")
            .public("A browser's latest calls")
            .query::<u64>("since")
            .reply::<types::CommandLog>(),
        post(Id::TakeLease, "/api/v1/leases")
            .public("Take a lease, or find the same one again")
            .repeatable()
            .body::<types::LeaseRequest>()
            .reply::<types::LeaseGrant>(),
        post(Id::Progress, "/api/v1/progress")
            .repeatable()
            .body::<types::LeaseRequest>(),
        delete(Id::EndLease, "/api/v1/leases/{id}")
            .public("End a lease")
            .reply::<types::Cleanup>(),
        get(Id::AwaitEnd, "/api/v1/leases/{id}/end"),
        get(Id::ListTabs, "/api/v1/leases/{id}/tabs")
            .public("A lease's tabs")
            .reply::<schemas::Tabs>(),
        get(Id::Thumbnail, "/api/v1/leases/{id}/tabs/{tab}/thumbnail")
            .public("A small picture of a tab")
            .reply_as("image/jpeg"),
        get(Id::View, "/api/v1/leases/{id}/view"),
        post(Id::Ask, "/api/v1/leases/{id}/ask")
            .public("Ask the person for help")
            .body::<types::AskRequest>()
            .reply::<types::AskView>(),
        get(Id::AwaitAnswer, "/api/v1/leases/{id}/answer")
            .public("The answer to the latest ask. With `wait`, it is waited for, and hanging up withdraws the ask")
            .query::<String>("wait")
            .reply::<types::Answer>(),
        post(Id::Answer, "/api/v1/leases/{id}/answer")
            .public("Answer an ask, as the person")
            .body::<types::Answer>()
            .reply::<types::Answer>(),
        post(Id::AddLogins, "/api/v1/logins")
            .public("Copy logins into a lease")
            .repeatable()
            .body::<types::LoginsRequest>()
            .reply::<types::LoginsAdded>(),
        post(Id::SaveLogin, "/api/v1/logins/save")
            .public("Keep a lease's login under a name")
            .repeatable()
            .body::<types::SaveLoginRequest>()
            .reply::<types::LoginSaved>(),
        post(Id::Allow, "/api/v1/allow")
            .public("Widen a lease's fence")
            .repeatable()
            .body::<types::AllowRequest>()
            .reply::<types::FenceView>(),
        post(Id::Down, "/api/v1/down")
            .public("End the leases that match every field given")
            .repeatable()
            .body::<types::DownRequest>()
            .reply::<types::Cleanup>(),
        post(Id::Block, "/api/v1/blocks")
            .public("End a session's leases and keep it from new ones, as the person")
            .repeatable()
            .body::<types::BlockRequest>()
            .reply::<types::Blocked>(),
        delete(Id::Unblock, "/api/v1/blocks/{name}")
            .public("Let a session take leases again, as the person")
            .repeatable()
            .reply::<types::Unblocked>(),
        get(Id::History, "/api/v1/history")
            .public("Up to 1000 entries of the caller's history, oldest first: the newest, or those `after` an id")
            .query::<Name>("session")
            .query::<Hours>("since_hours")
            .query::<i64>("after")
            .query::<i64>("before")
            .reply::<Vec<types::HistoryEntry>>(),
        get(Id::HistorySessions, "/api/v1/history/sessions")
            .public("The latest 1000 sessions in the caller's history, newest first")
            .reply::<Vec<types::HistorySession>>(),
        get(Id::Picture, "/api/v1/history/pictures/{id}")
            .public("A picture of a page")
            .reply_as("image/jpeg"),
        get(Id::ListTokens, "/api/v1/tokens")
            .public("Tokens, for the admin token")
            .reply::<Vec<types::TokenView>>(),
        post(Id::CreateToken, "/api/v1/tokens")
            .public("Make a token")
            .body::<types::TokenView>()
            .reply::<types::TokenView>(),
        delete(Id::RevokeToken, "/api/v1/tokens/{name}")
            .public("End a token, with its leases and links")
            .reply::<types::TokenRevoked>(),
        post(Id::DashboardLink, "/api/v1/dashboard")
            .public("A link that signs one tab in to the dashboard")
            .repeatable()
            .reply::<types::DashboardLink>(),
        get(Id::Events, "/api/v1/events")
            .public("The latest events of this run, or of any run `since` a time. With `Accept: text/event-stream`, all later ones follow")
            .query::<schemas::Timestamp>("since")
            .reply::<Vec<schemas::Event>>(),
        get(Id::ListLinks, "/api/v1/links")
            .public("Links")
            .reply::<Vec<types::LinkView>>(),
        get(Id::OpenLink, "/api/v1/link"),
        get(Id::OpenPipe, "/api/v1/pipe"),
        get(Id::OpenExtension, "/api/v1/extension").local(),
        post(Id::ReloadExtensions, "/api/v1/extension/reload")
            .local()
            .repeatable()
            .body::<String>(),
        post(Id::Gc, "/api/v1/gc")
            .local()
            .repeatable()
            .body::<types::GcRequest>(),
        post(Id::ReleaseForSignIn, "/api/v1/sign-in")
            .local()
            .repeatable()
            .body::<types::LeaseRequest>(),
        post(Id::Stop, "/api/v1/stop")
            .local()
            .repeatable()
            .body::<types::StopRequest>(),
        get(Id::ListSessions, "/api/sessions")
            .public("Kept browsers")
            .reply::<Vec<types::SessionView>>(),
        post(Id::CreateSession, "/api/sessions")
            .public("Start a kept browser, and wait until it is ready")
            .repeatable()
            .body::<types::SessionRequest>()
            .reply::<types::SessionView>(),
        get(Id::ShowSession, "/api/sessions/{name}")
            .public("A kept browser, with its command log")
            .reply::<types::SessionView>(),
        delete(Id::TerminateSession, "/api/sessions/{name}")
            .public("Close a kept browser. Its profile stays unless `keepProfile` is false")
            .query::<bool>("keepProfile")
            .reply::<types::SessionTerminated>(),
        get(Id::SessionLog, "/api/sessions/{name}/log")
            .public("A kept browser's latest calls")
            .query::<u64>("since")
            .reply::<types::CommandLog>(),
        get(Id::Health, "/api/health")
            .public("Version, Chrome and warnings")
            .reply::<types::Health>(),
        get(Id::Metrics, "/metrics")
            .public("Figures for Prometheus")
            .reply_as("application/openmetrics-text"),
    ]
}

fn get(id: OperationId, path: &'static str) -> Operation {
    Operation::new(id, Method::GET, path).repeatable()
}

fn post(id: OperationId, path: &'static str) -> Operation {
    Operation::new(id, Method::POST, path)
}

fn delete(id: OperationId, path: &'static str) -> Operation {
    Operation::new(id, Method::DELETE, path)
}

impl Operation {
    /// Whether a field that it does not know is refused. The routes outside `/api/v1` serve other tools' clients,
    /// which send fields that mean nothing here.
    pub fn is_strict(&self) -> bool {
        self.path.starts_with("/api/v1/")
    }

    /// The names in braces in its path, with their types.
    pub fn path_parameters(&self) -> Vec<(&'static str, Describe)> {
        let mut parameters: Vec<(&str, Describe)> = Vec::new();
        for segment in self.path.split('/') {
            match segment {
                "{id}" => parameters.push(("id", describe::<i64>)),
                "{name}" => parameters.push(("name", describe::<Name>)),
                "{tab}" => parameters.push(("tab", describe::<String>)),
                _ => {}
            }
        }
        parameters
    }

    fn new(id: OperationId, method: Method, path: &'static str) -> Self {
        Self {
            id,
            method,
            path,
            summary: "",
            audience: Audience::Internal,
            query: Vec::new(),
            body: None,
            reply: Reply::Undescribed,
            is_repeatable: false,
        }
    }

    fn public(mut self, summary: &'static str) -> Self {
        self.audience = Audience::Public;
        self.summary = summary;
        self
    }

    fn local(mut self) -> Self {
        self.audience = Audience::Local;
        self
    }

    fn repeatable(mut self) -> Self {
        self.is_repeatable = true;
        self
    }

    fn query<T: JsonSchema>(mut self, name: &'static str) -> Self {
        self.query.push((name, describe::<T>));
        self
    }

    fn body<T: JsonSchema>(mut self) -> Self {
        self.body = Some(describe::<T>);
        self
    }

    fn reply<T: JsonSchema>(mut self) -> Self {
        self.reply = Reply::Json(describe::<T>);
        self
    }

    fn reply_as(mut self, media_type: &'static str) -> Self {
        self.reply = Reply::Other(media_type);
        self
    }
}

pub fn describe<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    generator.subschema_for::<T>()
}
