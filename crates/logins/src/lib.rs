//! Logins: which cookies a site means, where Chrome keeps them, and how to read them. Nothing here writes to a profile.

#![allow(
    clippy::disallowed_methods,
    reason = "the daemon calls these in the background"
)]

mod brands;
mod cookie;
mod endpoint;
mod keys;
mod profiles;
mod rules;
mod site;
mod store;

#[doc(hidden)]
pub use brands::all_brands;
pub use brands::{BRANDS, Brand};
#[doc(hidden)]
pub use cookie::PartitionKey;
pub use cookie::{Cookie, Skip};
#[doc(hidden)]
pub use endpoint::Endpoint;
pub use keys::Keys;
pub use profiles::{Profile, Scan};
pub use rules::Rules;
pub use site::{BadSite, Site};
pub use store::{Sealed, Store, StoreError};
