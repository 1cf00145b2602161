//! Reading and setting the cookies and storage of a running Chrome.

use std::collections::HashSet;

use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use tabmux_accounts::{
    login_data::{CopiedCookies, fit_into_limit},
    storage::{Evaluated, OriginStorage},
};
use tabmux_base::{
    cdp,
    problem::{Context, Result},
    sync::in_background,
};
use tabmux_logins::{Cookie, Site, Skip};
use tabmux_mux::{LeaseId, OriginScript, Place};

use crate::driver::MuxDriver;

/// The shared jar's cookies: at least those that concern these sites.
pub async fn cookies_about(driver: &MuxDriver, sites: &[Site]) -> Result<Vec<Cookie>> {
    let names: Vec<_> = sites.iter().map(Site::as_str).collect();
    let reply = driver.call(|mux| mux.cookies_about(&names)).await;
    decode(reply).await
}

pub async fn cookies_in(driver: &MuxDriver, place: &Place) -> Result<Vec<Cookie>> {
    decode(driver.call(|mux| mux.cookies_in(place)).await).await
}

/// Sets the cookies in a lease's jar, or with no lease in the shared jar. Those that the jar does not hold afterwards
/// are counted as rejected.
pub async fn fill(
    driver: &MuxDriver,
    lease: Option<LeaseId>,
    copied: &mut CopiedCookies,
) -> Result<()> {
    if copied.cookies.is_empty() {
        return Ok(());
    }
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

pub async fn read_storage(
    driver: &MuxDriver,
    place: &Place,
    origins: &[String],
) -> Result<Vec<OriginStorage>> {
    // They are read one by one, so that no more than twice the limit is ever held.
    let mut found = Vec::new();
    for origin in origins {
        let script = OriginStorage::script_to_read(origin);
        found.extend(run_scripts(driver, place, vec![script]).await?);
        fit_into_limit(&mut found);
    }
    Ok(found)
}

/// Gives, for each script's origin, what it has read or has failed to write.
pub async fn run_scripts(
    driver: &MuxDriver,
    place: &Place,
    scripts: Vec<OriginScript>,
) -> Result<Vec<OriginStorage>> {
    #[derive(Deserialize)]
    struct Reply {
        results: Vec<Evaluated>,
    }
    if scripts.is_empty() {
        return Ok(Vec::new());
    }
    let origins: Vec<_> = scripts.iter().map(|script| script.origin.clone()).collect();
    let reply = driver.call(|mux| mux.run_scripts(place, scripts)).await;
    let reply = reply.or_explain("cannot reach the jar's storage", "Try again.")?;
    in_background(move || {
        let reply: Reply =
            cdp::decode(&reply).or_explain("cannot reach the jar's storage", "Update tabmux.")?;
        let mut outcomes = Vec::new();
        for (origin, result) in origins.iter().zip(reply.results) {
            outcomes.push(OriginStorage::from_result(origin, result));
        }
        Ok(outcomes)
    })
    .await
}

/// Gives whether Chrome accepted the call.
async fn set(driver: &MuxDriver, lease: Option<LeaseId>, cookies: &[Cookie]) -> bool {
    let cookies = to_json(cookies);
    driver
        .call(|mux| mux.cookies(lease, Some(cookies)))
        .await
        .is_ok()
}

pub fn to_json(cookies: &[Cookie]) -> Box<RawValue> {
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
