//! The card: the page in front of a headed browser's agent tabs, which says who is using it. It is a file that polls a
//! script beside it, so it needs no port and no secret.

use std::{io, path::Path};

use serde::Serialize;
use serde_json::json;
use tabmux_accounts::badge::Badge;
use tabmux_base::{blocking, files};
use tabmux_chrome::Instance;

use super::BrowserRecord;

/// What the card says of one lease.
#[derive(Serialize)]
pub struct CardEntry {
    pub heading: String,
    /// Each is a name and a value.
    pub facts: Vec<(&'static str, String)>,
}

pub(super) fn script(browser: &BrowserRecord, leases: &[CardEntry]) -> String {
    let name = browser.options.account.as_ref().unwrap_or(&browser.name);
    let card = json!({"title": Badge::title_of(name), "leases": leases});
    format!("show({card})")
}

pub(super) fn url(instance: &Instance) -> io::Result<String> {
    match url::Url::from_file_path(instance.card_dir().join("card.html")) {
        Ok(url) => Ok(url.into()),
        Err(()) => Err(io::Error::other("tabmux's home has no file: address")),
    }
}

/// Blocks.
#[allow(
    clippy::disallowed_methods,
    reason = "it is only called in the background"
)]
pub(super) fn write_page(folder: &Path, badge: &Badge) -> io::Result<()> {
    files::write_whole(
        &folder.join("card.html"),
        include_str!("../../assets/card.html"),
    )?;
    files::write_whole(
        &folder.join("card.js"),
        include_str!("../../assets/card.js"),
    )?;
    files::write_whole(&folder.join("badge.svg"), badge.svg())
}

/// In a headless browser, the multiplexer keeps leases' clipboards in this page. Blocks.
#[allow(
    clippy::disallowed_methods,
    reason = "it is only called in the background"
)]
pub(super) fn write_blank_page(folder: &Path) -> io::Result<()> {
    tabmux_os::create_private_dir(folder)?;
    std::fs::write(folder.join("card.html"), "")
}

pub(super) async fn write_script(instance: &Instance, script: String) {
    let file = instance.card_dir().join("leases.js");
    if let Err(error) = blocking!(files::write_whole(&file, script)).await {
        tracing::error!("cannot write the card: {error}");
    }
}
