//! The CDP multiplexer: gives each lease its own view of one browser.
//!
//! [`Mux`] is a state machine with no I/O and no clock. Feed it what clients and Chrome said, with the time, and
//! carry out what [`Mux::poll_action`] yields.
//!
//! Clients talk to a *virtual root*. Only the multiplexer turns on discovery and auto-attach in Chrome; a client's
//! browser session is a row in a table here. Sessions on pages and workers are Chrome's own, and page-local calls on
//! them pass through with only the request id changed.

mod action;
mod address;
mod bridge;
mod capabilities;
mod extension;
mod grouped;
mod ids;
mod limits;
mod log;
mod mux;
mod policy;
mod settings;
mod tables;
mod terms;
#[cfg(test)]
mod test_support;
mod wire;

pub use action::{Action, CloseReason, Delivery, Holding, HoldingKind};
#[doc(hidden)]
pub use action::{Notice, Step};
#[doc(hidden)]
pub use extension::ExtensionMethod;
pub use ids::{ConnectionId, LeaseId, Ticket};
pub use mux::{Entry, Mux};
#[doc(hidden)]
pub use mux::{
    FenceDetails, OriginScript, Overview, PageState, PageSummary, Place, Seed, Usage, Visit,
};
pub use settings::{Settings, Way};
pub use terms::{Fence, Jar, LeaseTerms, Objection};
pub use wire::request::{BadRequest, MAX_REQUEST_BYTES, Request};
