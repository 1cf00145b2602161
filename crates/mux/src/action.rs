//! What the multiplexer asks its host to do.

use std::{path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;

use crate::ids::{ConnectionId, LeaseId, Ticket};

/// One thing for the host to do. Actions must be carried out in the order they are yielded.
#[derive(Debug)]
pub enum Action {
    /// Send this message to Chrome. It holds no NUL.
    ToChrome(Vec<u8>),
    /// Send this message to a client.
    ToClient(ConnectionId, Bytes),
    /// Chrome has answered and the target table is complete. Connections may be made from now on.
    Started,
    /// The connection is set up, and its requests may be fed in.
    Open(ConnectionId),
    /// Close the connection once its queued messages are sent. The multiplexer has already forgotten it.
    Close(ConnectionId, CloseReason),
    /// Store this, to hand it to [`Mux::new`](crate::Mux::new) after a restart.
    Remember(Holding),
    /// Drop the stored [`Holding`] with this id.
    Forget(String),
    /// Nothing of this ended lease is left in Chrome.
    LeaseCleared(LeaseId),
    /// Move a finished download, then call [`Mux::handle_delivered`](crate::Mux::handle_delivered).
    Deliver(Delivery),
    /// Delete this unwanted download, from the staging folder or from `source`.
    Discard {
        guid: String,
        source: Option<PathBuf>,
    },
    /// The result, as JSON, or the error of a call that the host made.
    Answer(Ticket, Result<Vec<u8>, String>),
    /// A client was refused this host, which is outside its lease's fence.
    Blocked(LeaseId, String),
    /// The person has clicked the extension's button, to end every lease.
    Dismissed,
    /// A client's call has been answered.
    Called {
        lease: LeaseId,
        method: Arc<str>,
        took: Duration,
        failed: bool,
    },
    /// A client asks for the person's help. Answer with [`Mux::handle_answer`](crate::Mux::handle_answer).
    Ask {
        ticket: Ticket,
        connection: ConnectionId,
        lease: LeaseId,
        params: Vec<u8>,
    },
    /// Bring these files over the lease's link, and answer in the same way with their paths here, as `files`.
    Fetch {
        ticket: Ticket,
        lease: LeaseId,
        paths: Vec<String>,
    },
}

/// Internal to tabmux. News that needs no answer, from [`Mux::poll_notice`](crate::Mux::poll_notice).
#[doc(hidden)]
#[derive(Debug)]
#[non_exhaustive]
pub enum Notice {
    /// A download has begun in the staging folder. It ends in an [`Action::Deliver`] with these same values, or in an
    /// [`Action::Discard`], unless Chrome or this multiplexer ends first.
    DownloadBegan(Delivery),
    /// A call has waited long in a browser with a window, where a prompt of Chrome's may be the reason.
    Stalled(LeaseId),
    /// One of a lease's clients or pages has tried an address outside its fence.
    Blocked {
        lease: LeaseId,
        host: String,
        port: u16,
    },
    /// tabmux has refused a call that Chrome would have served.
    Refused {
        lease: LeaseId,
        method: Arc<str>,
        reason: String,
    },
    /// Something has happened in a lease's tabs that belongs in its history.
    Step {
        lease: LeaseId,
        step: Step,
        /// Whether the person had control.
        by_person: bool,
    },
}

/// Internal to tabmux. An address here has no user, password, query or fragment.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Page {
        url: String,
    },
    /// A request that can change something. It has no status if it got no response.
    Request {
        method: String,
        url: String,
        status: Option<u16>,
    },
    Download {
        url: String,
        name: String,
    },
    /// `url` is that of the page, or of the frame if that is from another site.
    Upload {
        url: String,
        name: String,
    },
    /// A picture of the page at `url`, as a JPEG in base64.
    Picture {
        url: String,
        data: String,
    },
}

/// Why the multiplexer ended a connection.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CloseReason {
    #[error("the client called Browser.close")]
    Requested,
    #[error("the lease ended")]
    LeaseEnded,
    #[error("the page is gone")]
    PageGone,
    #[error("Chrome refused: {0}")]
    Refused(String),
    #[error("{0}")]
    Lost(String),
}

/// Something in Chrome that belongs to a lease, where Chrome itself gives no way to tell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holding {
    /// Chrome's id for the page or context.
    pub id: String,
    pub kind: HoldingKind,
    pub lease: LeaseId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldingKind {
    /// A page in the shared jar.
    Page,
    /// A page of the person's.
    Lent,
    /// The context that is the lease's private jar.
    Jar,
    /// A context that one of the lease's clients made.
    Context,
}

/// A download that is complete in the staging folder, under its guid.
#[derive(Debug)]
pub struct Delivery {
    /// `None` for the person's.
    pub lease: Option<LeaseId>,
    pub guid: String,
    /// Where it is instead, in a browser whose downloads we do not stage.
    pub source: Option<PathBuf>,
    /// Where it goes. `None` is the person's Downloads folder.
    pub folder: Option<PathBuf>,
    /// The name to give it. It comes from a web page.
    pub name: String,
}
