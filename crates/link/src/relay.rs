//! Carrying the connections that arrive on the far side to the desktop.

use axum::serve::{Listener, ListenerExt};
use tabmux_base::net;
use tokio::{net::TcpListener, task::JoinSet};

use crate::{
    protocol::ToDesktop,
    streams::{MOST_STREAMS, Streams, splice},
};

/// One stream too many would end the whole link, so each listener gets only a share of them.
const MOST_CONNECTIONS: usize = MOST_STREAMS / 4;

/// Never returns. Dropping the future closes the listener and its connections.
pub async fn relay(mut listener: impl Listener, streams: Streams, purpose: ToDesktop) {
    let mut connections = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await;
        // A connection that failed has been closed, which is all that its client can be told.
        while connections.try_join_next().is_some() {}
        if connections.len() >= MOST_CONNECTIONS {
            continue;
        }
        let streams = streams.clone();
        let purpose = purpose.clone();
        connections.spawn(async move {
            let stream = streams.open(&purpose).await?;
            splice(client, stream).await
        });
    }
}

pub async fn relay_tcp(listener: TcpListener, streams: Streams, purpose: ToDesktop) {
    let listener = listener.tap_io(|stream| net::send_without_delay(stream));
    relay(listener, streams, purpose).await;
}
