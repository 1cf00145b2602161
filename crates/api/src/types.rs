//! The bodies of the API, which are also what `--json` prints. Their doc comments become the OpenAPI description.
//!
//! Add fields; never rename or remove one. A field that is added to a reply needs a default, since an older daemon
//! does not send it. One that is added to a request must be left out while it is unset, since an older daemon refuses
//! a field that it does not know.

mod asks;
mod blocks;
mod browsers;
mod cleanup;
mod fences;
mod history;
mod leases;
mod links;
mod logins;
mod status;
mod tokens;

pub use self::{
    asks::*, blocks::*, browsers::*, cleanup::*, fences::*, history::*, leases::*, links::*,
    logins::*, status::*, tokens::*,
};

/// For `skip_serializing_if`.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
