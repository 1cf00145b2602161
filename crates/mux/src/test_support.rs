//! What the unit tests share.

/// The folder that holds `protocol.json` and `extension/`.
pub(crate) const ASSETS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tabmux/assets");
