//! The HTTP headers that are tabmux's own.

/// Carries the version of a command that would start a daemon.
pub const VERSION: &str = "tabmux-version";
/// Carries the secret of the lease that a pipe is for.
pub const LEASE: &str = "tabmux-lease";
/// In a request for a pipe, offers to send the launcher's own descriptors. In the reply, asks for them.
pub const DESCRIPTORS: &str = "tabmux-descriptors";
/// Has the same value each time that one request is sent, so that a repeat makes no second lease.
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
/// The value of `Upgrade` for the routes that turn their connection into a plain stream of bytes.
pub const PIPE_PROTOCOL: &str = "cdp-pipe";
