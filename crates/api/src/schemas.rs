//! Stand-ins that describe the JSON of types which have no schema of their own.

#![allow(dead_code, reason = "only their schemas are used")]

use schemars::JsonSchema;

/// A host name, which covers its subdomains.
#[derive(JsonSchema)]
#[schemars(inline, example = &"example.com")]
pub struct Site(String);

/// A host name, which covers its subdomains. With a port after it, it means that port alone.
#[derive(JsonSchema)]
#[schemars(inline, example = &"example.com")]
pub struct Endpoint(String);

#[derive(JsonSchema)]
#[schemars(inline, extend("format" = "date-time"))]
pub struct Timestamp(String);

/// The cookies and storage that a lease uses: the browser's own, or a set that goes with the lease.
#[derive(JsonSchema)]
#[schemars(rename_all = "lowercase")]
pub enum Jar {
    Shared,
    Private,
}

#[derive(JsonSchema)]
#[schemars(inline)]
pub struct Process {
    pid: u32,
    started: u64,
}

#[derive(JsonSchema)]
pub struct Problem {
    code: String,
    /// The cause.
    error: String,
    /// What to do.
    next: String,
}

/// A row of the event log. Its other fields depend on the event.
#[derive(JsonSchema)]
pub struct Event {
    time: Timestamp,
    event: String,
}

/// The result of CDP's `Target.getTargets`.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Tabs {
    target_infos: Vec<Tab>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Tab {
    target_id: String,
    title: String,
    url: String,
}

/// The body of a request that takes none.
#[derive(JsonSchema)]
pub struct Nothing {}
