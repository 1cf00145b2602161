//! CDP over a WebSocket.

use std::{future::ready, time::Duration};

use axum::{
    extract::Request,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use base64::Engine;
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tabmux_base::problem::{Problem, Result};
use tabmux_mux::MAX_REQUEST_BYTES;
use tokio_websockets::{CloseCode, Error, Limits, Message, ServerBuilder};

use crate::daemon::Connection;

/// RFC 6455, section 1.3.
const ACCEPT_SALT: &[u8] = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const LONGEST_CLOSE_REASON: usize = 123;

/// Upgrades only once the lease is ready, so that any failure reaches the client as an HTTP error with a reason.
/// The connection is dropped when `revoked` resolves.
pub async fn upgrade(
    connecting: impl Future<Output = Result<Connection>>,
    request: Request,
    revoked: impl Future<Output = ()> + Send + 'static,
) -> Result<Response> {
    let headers = request.headers();
    let wants_websocket = headers
        .get(header::UPGRADE)
        .is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let key = headers
        .get(header::SEC_WEBSOCKET_KEY)
        .filter(|_| wants_websocket)
        .ok_or_else(|| {
            Problem::invalid(
                "this URL takes a WebSocket",
                "Connect with a CDP client. Plain HTTP is served at cdp_http.",
            )
        })?;
    let digest = sha1_smol::Sha1::from([key.as_bytes(), ACCEPT_SALT].concat())
        .digest()
        .bytes();
    let accept = base64::engine::general_purpose::STANDARD.encode(digest);

    let connection = connecting.await?;
    tokio::spawn(async move {
        if let Ok(stream) = hyper::upgrade::on(request).await {
            tokio::select! {
                () = serve(connection, stream) => {}
                () = revoked => {}
            }
        }
    });
    let headers = [
        (header::CONNECTION, "Upgrade"),
        (header::UPGRADE, "websocket"),
        (header::SEC_WEBSOCKET_ACCEPT, &accept),
    ];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
}

async fn serve(connection: Connection, stream: Upgraded) {
    let limits = Limits::default().max_payload_len(Some(MAX_REQUEST_BYTES));
    // Chrome sends each message as one frame, and some clients cap a message's frames or expect only one.
    let config = tokio_websockets::Config::default()
        .frame_size(usize::MAX)
        .flush_threshold(64 * 1024);
    let (mut sink, stream) = ServerBuilder::new()
        .limits(limits)
        .config(config)
        .serve(TokioIo::new(stream))
        .split();

    // A client that is killed leaves an I/O error, which is no complaint of ours.
    let incoming = stream
        .take_while(|item| ready(!matches!(item, Err(Error::Io(_)))))
        .filter_map(|item| {
            ready(match item {
                Ok(message) if message.is_text() || message.is_binary() => {
                    Some(Ok(Bytes::from(message.into_payload())))
                }
                Ok(_) => None,
                Err(Error::PayloadTooLong { .. }) => {
                    Some(Err("a message is over Chrome's limit of 100 MiB".to_owned()))
                }
                Err(error) => Some(Err(format!("bad WebSocket data: {error}"))),
            })
        });
    let outgoing = (&mut sink).with(|message: Bytes| ready(Ok::<_, Error>(Message::text(message))));
    let reason = connection
        .serve(incoming, outgoing)
        .await
        .unwrap_or_default();

    let reason = &reason[..reason.floor_char_boundary(LONGEST_CLOSE_REASON)];
    let farewell = async {
        _ = sink
            .feed(Message::close(Some(CloseCode::NORMAL_CLOSURE), reason))
            .await;
        _ = sink.flush().await;
    };
    _ = tokio::time::timeout(Duration::from_secs(1), farewell).await;
}
