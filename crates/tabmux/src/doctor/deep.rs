//! Opens a page through the whole chain, and clicks on it.

use std::time::Duration;

use serde_json::json;
use tabmux_api::{
    client::{Client, Start},
    types::{Cleanup, DownRequest, LeaseGrant, LeaseKind, LeaseRequest},
};
use tabmux_base::{
    cdp::Cdp,
    home::Home,
    name::Name,
    problem::{Context, Result},
};
use tokio::io::{AsyncRead, AsyncWrite};

const PAGE: &str = "document.body.innerHTML = '<button style=\"position:fixed;inset:0\" onclick=\"window.clicked = event.isTrusted\">tabmux</button>'";

pub(super) async fn click_through(home: &Home, browser: Option<Name>) -> Result<String> {
    let client = Client {
        home,
        start: Start::Always,
    };
    let session: Name = format!("doctor-{}", std::process::id())
        .parse()
        .expect("a valid name");
    let request = LeaseRequest {
        browser,
        purpose: Some("tabmux doctor".to_owned()),
        owner: tabmux_os::Process::current(),
        env: crate::environment::desktop(),
        ..LeaseRequest::new(LeaseKind::Up, session.clone())
    };
    let what = "the test page failed";
    let next = "`tabmux events` may say why.";
    let grant: LeaseGrant = client
        .post("leases", &request)
        .await?
        .ok_or("no daemon answered")
        .or_explain(what, next)?;
    let pipe = client
        .upgrade("pipe", (tabmux_api::headers::LEASE, grant.secret()))
        .await?;
    let clicked = tokio::time::timeout(Duration::from_secs(20), click(pipe)).await;
    let down = DownRequest {
        session: Some(session),
        ..DownRequest::default()
    };
    client.post::<Cleanup>("down", &down).await?;
    clicked
        .unwrap_or_else(|_| Err("no click arrived within 20 seconds".into()))
        .or_explain(what, next)?;
    Ok("opened, and a real click arrived".to_owned())
}

async fn click(pipe: impl AsyncRead + AsyncWrite) -> Result<(), axum::BoxError> {
    let (reader, writer) = tokio::io::split(pipe);
    let mut cdp = Cdp::over_pipe(reader, writer);
    let tab = cdp.first_tab().await?.ok_or("the lease has no tab")?;
    let session = cdp.attach(&tab).await?;
    cdp.evaluate(&session, PAGE).await?;
    while cdp.evaluate(&session, "window.clicked").await? != true {
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": 20, "y": 20, "button": "left", "clickCount": 1});
            cdp.call_in::<serde_json::Value>(&session, "Input.dispatchMouseEvent", event)
                .await?;
        }
    }
    Ok(())
}
