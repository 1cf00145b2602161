//! Opens a page through the whole chain, and clicks on it.

use std::time::Duration;

use serde_json::{Value, json};
use tabmux_chrome::FrameReader;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use crate::{
    api::{
        client::{Client, Start},
        types::{Cleanup, DownRequest, LeaseGrant, LeaseKind, LeaseRequest},
    },
    home::Home,
    name::Name,
    problem::{Context, Result},
};

const PAGE: &str = "document.body.innerHTML = '<button style=\"position:fixed;inset:0\" onclick=\"window.clicked = event.isTrusted\">tabmux</button>'";

pub(super) async fn click_through(home: &Home, browser: Option<Name>) -> Result<String> {
    let client = Client { home, start: Start::Always };
    let session: Name = format!("doctor-{}", std::process::id()).parse().expect("a valid name");
    let request = LeaseRequest {
        browser,
        purpose: Some("tabmux doctor".to_owned()),
        owner: tabmux_os::Process::current(),
        env: crate::cli::desktop(),
        ..LeaseRequest::new(LeaseKind::Up, session.clone())
    };
    let (what, next) = ("the test page failed", "`tabmux events` may say why.");
    let grant: LeaseGrant =
        client.post("leases", &request).await?.ok_or("no daemon answered").or_explain(what, next)?;
    let clicked = tokio::time::timeout(
        Duration::from_secs(20),
        click(client.upgrade("pipe", (crate::api::LEASE_HEADER, grant.secret())).await?),
    )
    .await;
    client.post::<Cleanup>("down", &DownRequest { session: Some(session), ..DownRequest::default() }).await?;
    clicked.unwrap_or_else(|_| Err("no click arrived within 20 seconds".into())).or_explain(what, next)?;
    Ok("opened, and a real click arrived".to_owned())
}

async fn click(pipe: impl AsyncRead + AsyncWrite) -> Result<(), axum::BoxError> {
    let (reader, mut writer) = tokio::io::split(pipe);
    let mut frames = FrameReader::new(reader, usize::MAX);
    let mut call = async |session: &Value, method: &str, params: Value| -> Result<Value, axum::BoxError> {
        writer
            .write_all(
                format!("{}\0", json!({"id": 1, "sessionId": session, "method": method, "params": params})).as_bytes(),
            )
            .await?;
        loop {
            let mut reply: Value = serde_json::from_slice(&frames.next().await?.ok_or("the daemon hung up")?)?;
            match reply["error"]["message"].as_str() {
                Some(why) => return Err(why.into()),
                None if reply["id"] == 1 => return Ok(reply["result"].take()),
                None => {}
            }
        }
    };
    let page = call(&Value::Null, "Target.getTargets", json!({})).await?["targetInfos"][0]["targetId"].take();
    let session =
        call(&Value::Null, "Target.attachToTarget", json!({"targetId": page, "flatten": true})).await?["sessionId"]
            .take();
    call(&session, "Runtime.evaluate", json!({"expression": PAGE})).await?;
    while call(&session, "Runtime.evaluate", json!({"expression": "window.clicked"})).await?["result"]["value"] != true
    {
        for kind in ["mousePressed", "mouseReleased"] {
            call(
                &session,
                "Input.dispatchMouseEvent",
                json!({"type": kind, "x": 20, "y": 20, "button": "left", "clickCount": 1}),
            )
            .await?;
        }
    }
    Ok(())
}
