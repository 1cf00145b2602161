//! Reading and setting the cookies of a running Chrome.

use std::collections::HashSet;

use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use tabmux_accounts::sources::CopiedCookies;
use tabmux_base::{
    cdp,
    problem::{Context, Result},
    sync::in_background,
};
use tabmux_logins::{Cookie, Site, Skip};
use tabmux_mux::LeaseId;

use crate::driver::MuxDriver;

/// The shared jar's cookies: at least those that concern these sites.
pub async fn cookies_about(driver: &MuxDriver, sites: &[Site]) -> Result<Vec<Cookie>> {
    let names: Vec<_> = sites.iter().map(Site::as_str).collect();
    let reply = driver.call(|mux| mux.cookies_about(&names)).await;
    decode(reply).await
}

/// Sets the cookies in a lease's jar, or with no lease in the shared jar. Those that the jar does not hold afterwards
/// are counted as rejected.
pub async fn fill(
    driver: &MuxDriver,
    lease: Option<LeaseId>,
    copied: &mut CopiedCookies,
) -> Result<()> {
    // One bad cookie fails them all, and Chrome does not say which.
    if !set(driver, lease, &copied.cookies).await {
        let singly = copied.cookies.chunks(1).map(|one| set(driver, lease, one));
        join_all(singly).await;
    }
    // Chrome also drops some cookies without a word, so only reading them back shows which it took.
    let held = decode(driver.call(|mux| mux.cookies(lease, None)).await).await?;
    let held: HashSet<_> = held
        .iter()
        .map(|cookie| (cookie.identity(), &cookie.value))
        .collect();
    copied.skip(Skip::Rejected, |cookie| {
        !held.contains(&(cookie.identity(), &cookie.value))
    });
    Ok(())
}

/// Gives these cookies to every context that the lease's clients have made, and to each that they make from now on.
pub async fn fill_contexts(driver: &MuxDriver, lease: LeaseId, cookies: &[Cookie]) {
    let cookies = to_json(cookies);
    driver.with(|mux| mux.seed_contexts(lease, cookies.clone()));
    let filled = driver.call(|mux| mux.fill_contexts(lease, cookies)).await;
    if let Err(why) = filled {
        tracing::debug!("cannot set the cookies of a lease's contexts: {why}");
    }
}

/// Gives whether Chrome accepted the call.
async fn set(driver: &MuxDriver, lease: Option<LeaseId>, cookies: &[Cookie]) -> bool {
    let cookies = to_json(cookies);
    driver
        .call(|mux| mux.cookies(lease, Some(cookies)))
        .await
        .is_ok()
}

fn to_json(cookies: &[Cookie]) -> Box<RawValue> {
    to_raw_value(cookies).expect("cookies are plain data")
}

async fn decode(reply: Result<Vec<u8>, String>) -> Result<Vec<Cookie>> {
    #[derive(Deserialize)]
    struct Jar {
        cookies: Vec<Cookie>,
    }
    let reply = reply.or_explain("cannot read the jar", "Try again.")?;
    // A jar that a person has used for years takes megabytes.
    let jar = in_background(move || cdp::decode::<Jar>(&reply)).await;
    Ok(jar
        .or_explain("cannot read the jar", "Update tabmux.")?
        .cookies)
}
