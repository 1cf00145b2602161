//! Turning a request's connection into a WebSocket or a pipe, and carrying CDP over either.

use std::{future::ready, io, time::Duration};

use axum::{
    extract::Request,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use base64::Engine;
use bytes::{Buf, Bytes};
use futures_util::{SinkExt, StreamExt, sink, stream};
use hyper::upgrade::Upgraded;
use hyper_util::{rt::TokioIo, server::conn::auto};
use tabmux_api::headers::PIPE_PROTOCOL;
use tabmux_base::problem::{Problem, Result};
use tabmux_chrome::FrameReader;
use tabmux_mux::MAX_REQUEST_BYTES;
use tabmux_os::LocalStream;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_websockets::{CloseCode, Error, Limits, Message, ServerBuilder};

use crate::service::Connection;

/// These are from RFC 6455, sections 1.3 and 5.5.
const ACCEPT_SALT: &[u8] = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const LONGEST_CLOSE_REASON: usize = 123;
const FAREWELL: Duration = Duration::from_secs(1);

/// Gives the reply that upgrades the connection to a plain stream of bytes, which `serve` then gets.
pub fn to_stream<F: Future<Output = ()> + Send>(
    request: Request,
    serve: impl FnOnce(TokioIo<Upgraded>) -> F + Send + 'static,
) -> Response {
    serve_after_upgrade(request, serve);
    let headers = [
        (header::CONNECTION, "Upgrade"),
        (header::UPGRADE, PIPE_PROTOCOL),
    ];
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}

/// Upgrades only once `connecting` has succeeded, so that a failure reaches the client as an HTTP error with its reason.
pub async fn to_websocket(
    request: Request,
    connecting: impl Future<Output = Result<Connection>>,
) -> Result<Response> {
    to_websocket_until(request, connecting, std::future::pending()).await
}

/// Like [`to_websocket`], for a connection that is dropped as soon as `revoked` is ready.
pub async fn to_websocket_until(
    request: Request,
    connecting: impl Future<Output = Result<Connection>>,
    revoked: impl Future<Output = ()> + Send + 'static,
) -> Result<Response> {
    let accept = accept_key(&request)?;
    let connection = connecting.await?;
    serve_after_upgrade(request, async |stream| {
        tokio::select! {
            () = serve_websocket(connection, stream) => {}
            () = revoked => {}
        }
    });
    let headers = [
        (header::CONNECTION, "Upgrade"),
        (header::UPGRADE, "websocket"),
        (header::SEC_WEBSOCKET_ACCEPT, &accept),
    ];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
}

fn serve_after_upgrade<F: Future<Output = ()> + Send>(
    request: Request,
    serve: impl FnOnce(TokioIo<Upgraded>) -> F + Send + 'static,
) {
    tokio::spawn(async move {
        match hyper::upgrade::on(request).await {
            Ok(stream) => serve(TokioIo::new(stream)).await,
            Err(error) => tracing::debug!("a connection was not upgraded: {error}"),
        }
    });
}

fn accept_key(request: &Request) -> Result<String> {
    let headers = request.headers();
    let key = match (
        headers.get(header::UPGRADE),
        headers.get(header::SEC_WEBSOCKET_KEY),
    ) {
        (Some(protocol), Some(key)) if protocol.as_bytes().eq_ignore_ascii_case(b"websocket") => {
            key
        }
        _ => {
            return Err(Problem::invalid(
                "this URL takes a WebSocket",
                "Connect with a CDP client. Plain HTTP is served at cdp_http.",
            ));
        }
    };
    let digest = sha1_smol::Sha1::from([key.as_bytes(), ACCEPT_SALT].concat()).digest();
    Ok(base64::engine::general_purpose::STANDARD.encode(digest.bytes()))
}

async fn serve_websocket(connection: Connection, stream: TokioIo<Upgraded>) {
    let limits = Limits::default().max_payload_len(Some(MAX_REQUEST_BYTES));
    // Chrome sends each message as one frame, and some clients cap a message's frames or expect only one.
    let config = tokio_websockets::Config::default()
        .frame_size(usize::MAX)
        .flush_threshold(64 * 1024);
    let (mut sink, stream) = ServerBuilder::new()
        .limits(limits)
        .config(config)
        .serve(stream)
        .split();

    // A client that is killed leaves an I/O error, which is an ordinary end and nothing to complain of.
    let until_hang_up = stream.take_while(|item| ready(!matches!(item, Err(Error::Io(_)))));
    let incoming = until_hang_up.filter_map(|item| ready(payload_of(item).transpose()));
    let outgoing = (&mut sink).with(|message: Bytes| ready(Ok::<_, Error>(Message::text(message))));
    let reason = connection
        .serve(incoming, outgoing)
        .await
        .unwrap_or_default();

    let reason = &reason[..reason.floor_char_boundary(LONGEST_CLOSE_REASON)];
    let closing = sink.send(Message::close(Some(CloseCode::NORMAL_CLOSURE), reason));
    // The client may be gone, or may not be reading.
    _ = tokio::time::timeout(FAREWELL, closing).await;
}

/// Gives `None` for a ping or the like, which the library has answered.
fn payload_of(item: Result<Message, Error>) -> Result<Option<Bytes>, String> {
    match item {
        Ok(message) if message.is_text() || message.is_binary() => {
            Ok(Some(message.into_payload().into()))
        }
        Ok(_) => Ok(None),
        Err(Error::PayloadTooLong { .. }) => {
            Err("a message is over Chrome's limit of 100 MiB".to_owned())
        }
        Err(error) => Err(format!("bad WebSocket data: {error}")),
    }
}

/// Serves the pipe that the stand-in relays over this stream.
pub async fn serve_relayed_pipe(connection: Connection, stream: TokioIo<Upgraded>) {
    let (reader, writer) = tokio::io::split(stream);
    serve_pipe(connection, reader, writer).await;
}

/// Serves the launcher's own pipe, which the stand-in sends over this stream of the local socket. The stream then only
/// tells each side of the other's end.
pub async fn serve_launchers_pipe(
    connection: Connection,
    stream: TokioIo<Upgraded>,
) -> io::Result<()> {
    let browser_is_gone = connection.until_browser_is_gone();
    let parts = auto::upgrade::downcast::<TokioIo<LocalStream>>(stream.into_inner());
    let parts = parts.map_err(|_| io::Error::other("it did not come over the local socket"))?;
    let mut stand_in = parts.io.into_inner();
    let pipe = tabmux_os::receive_pipe(&stand_in).await?;
    let (reader, writer) = tabmux_os::into_async_pipe(pipe)?;
    tokio::select! {
        () = serve_pipe(connection, reader, writer) => {}
        _ = stand_in.read_u8() => {}
    }
    browser_is_gone.await;
    Ok(())
}

/// Serves CDP as Chrome does on its debugging pipe, with a NUL after each message.
async fn serve_pipe(
    connection: Connection,
    reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
) {
    let incoming = stream::try_unfold(
        FrameReader::new(reader, MAX_REQUEST_BYTES),
        |mut frames| async move {
            let frame = frames.next().await?;
            io::Result::Ok(frame.map(|frame| (Bytes::from(frame), frames)))
        },
    );
    let outgoing = sink::unfold(&mut writer, |writer, message: Bytes| async move {
        writer
            .write_all_buf(&mut Buf::chain(message, &b"\0"[..]))
            .await?;
        io::Result::Ok(writer)
    });
    // A launcher takes the end of its pipe, and of the stand-in, for its browser's exit.
    let browser_is_gone = connection.until_browser_is_gone();
    connection.serve(incoming, outgoing).await;
    browser_is_gone.await;
}
