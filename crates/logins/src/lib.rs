//! Logins: which cookies a site means, where Chrome keeps them, and how to read them. Nothing here writes to a profile.

mod cookie;
mod keys;
mod profiles;
mod site;
mod store;

pub use cookie::{Cookie, Skip};
pub use keys::Keys;
pub use profiles::{BRANDS, Brand, Profile, Scan};
pub use site::{BadSite, Rules, Site};
pub use store::{Sealed, Store, StoreError};
