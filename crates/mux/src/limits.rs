//! How much of each thing a client can make. `docs/sharing.md` lists the same numbers, and a test keeps it so.

use crate::wire::CdpError;

#[derive(Clone, Copy)]
pub(crate) struct Limit {
    max: usize,
    /// What is counted, to follow the number in a sentence.
    what: &'static str,
    next_step: &'static str,
}

impl Limit {
    pub(crate) fn what(self) -> &'static str {
        self.what
    }

    /// Whether there may be this many in all.
    pub(crate) fn allows(self, total: usize) -> bool {
        total <= self.max
    }

    /// Fails unless there may be this many in all.
    pub(crate) fn check(self, total: usize) -> Result<(), CdpError> {
        if self.allows(total) {
            return Ok(());
        }
        let Self {
            max,
            what,
            next_step,
        } = self;
        Err(CdpError::refused(format!(
            "the limit is {max} {what}; {next_step}"
        )))
    }
}

macro_rules! limits {
    ($($(#[$doc:meta])* $name:ident = $max:expr, $what:literal, $next_step:expr;)*) => {
        $(
            $(#[$doc])*
            pub(crate) const $name: Limit = Limit { max: $max, what: $what, next_step: $next_step };
        )*

        #[cfg(test)]
        const ALL: &[Limit] = &[$($name,)*];
    };
}

const DETACH: &str = "end some with Target.detachFromTarget, or reconnect";

limits! {
    /// Chrome's cost of a session grows with the number that it has.
    SESSIONS = 4096, "sessions in a lease", DETACH;
    /// Chrome ends all of a target's sessions in one step, and serves nobody meanwhile.
    SESSIONS_ON_TARGET = 128, "sessions on one target", DETACH;
    /// Each may be attached to every new target.
    BROWSER_SESSIONS = 256, "further browser sessions in a lease", DETACH;
    SESSION_DEPTH = 64, "levels of sessions below a connection",
        "attach from the connection's own session";
    /// Each gets a copy of every event about the lease's targets.
    DISCOVERERS = 256, "sessions with discovery on in a lease", "turn it off on some";
    /// Each has a session of ours on every page.
    INTERCEPTORS = 16, "browser sessions with Fetch enabled in a lease",
        "call Fetch.disable on one";
    CONTEXTS = 256, "browser contexts in a lease", "end some with Target.disposeBrowserContext";
    STREAMS = 256, "open streams on a lease's browser sessions", "end some with IO.close";
    DOWNLOAD_PREFERENCES = 1024, "download behaviours in a lease",
        "set one for each context, on a single session";
    DOWNLOADS = 256, "unfinished downloads in a lease", "wait for some";
    /// All are set again whenever a lease in the same jar takes one back.
    PERMISSIONS = 1024, "permission settings in a lease", "call Browser.resetPermissions";
    /// Each may have to be set for every origin that the lease has open.
    GENERAL_PERMISSIONS = 32, "permission settings with no origin in the shared jar",
        "name an origin, or use Browser.grantPermissions";
    /// They are kept until the tab that each asks for has come.
    CLICKS = 256, "ctrl-clicks in a lease whose tab has not appeared", "wait for the tabs";
    HOST_CALLS = 64, "asks and uploads over a link under way in a lease", "wait for some";
    UNANSWERED_CALLS = 10_000, "unanswered calls on a connection", "wait for some";
    HELD_CALL_BYTES = 16 << 20, "bytes of calls that wait while a person has control",
        "try again when they give it back";
    GIVEN_FILE_BYTES = 32 << 20, "bytes of encoded files from a live view", "choose smaller files";
    /// For the calls whose params the multiplexer keeps.
    SETTING_BYTES = 16 << 10, "bytes in a filter, path, permission, window or context", "send less";
    LARGE_SETTING_BYTES = 1 << 20, "bytes in an ask or in a browser session's Fetch patterns",
        "send less";
    /// The bridge keeps them, to make them again on a new session.
    TAB_SETTINGS = 10_000, "settings, scripts and bindings on a tab through the extension",
        "reconnect, or use a new tab";
    TAB_SETTING_BYTES = 16 << 20, "bytes of those settings, scripts and bindings on a tab",
        "reconnect, or use a new tab";
    UNPLUGGED_BYTES = 128 << 20, "bytes of calls while the extension is away",
        "try again when it is back";
}

/// The person's live views may have this many sessions beyond a limit, so that an agent cannot shut them out.
pub(crate) const RESERVED_FOR_VIEWERS: usize = 16;

#[cfg(test)]
mod tests {
    #[test]
    fn the_docs_list_every_limit() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/sharing.md");
        let docs = std::fs::read_to_string(path).unwrap().to_lowercase();
        for limit in super::ALL {
            let number = match limit.max {
                max if !limit.what.starts_with("bytes") => max.to_string(),
                max if max < 1 << 20 => format!("{} KiB", max >> 10),
                max => format!("{} MiB", max >> 20),
            };
            let row = format!("| {} | {number} |", limit.what).to_lowercase();
            assert!(docs.contains(&row), "docs/sharing.md lacks: {row}");
        }
    }
}
