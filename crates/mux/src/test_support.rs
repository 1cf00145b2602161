//! What the unit tests share.

/// Chromium's own description of its protocol.
pub(crate) const PROTOCOL_FILE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../daemon/assets/protocol.json"
);

/// The folder that holds the extension's source.
pub(crate) const EXTENSION_DIR: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../tabmux/assets/extension");
