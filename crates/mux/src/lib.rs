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
mod mux;
mod policy;
mod settings;
#[cfg(test)]
mod test_support;
mod wire;

pub use action::{Action, CloseReason, Delivery, Holding, HoldingKind, Notice};
#[doc(hidden)]
pub use extension::ExtensionMethod;
pub use ids::{ConnectionId, LeaseId};
pub use mux::Mux;
pub use mux::connections::Entry;
pub use mux::fence::{Fence, Objection};
pub use mux::host_calls::Ticket;
pub use mux::leases::{Jar, LeaseTerms};
pub use settings::{Settings, Way};
pub use wire::request::{BadRequest, MAX_REQUEST_BYTES, Request};
