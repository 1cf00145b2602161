//! The protocol between the daemon and tabmux's extension.
//!
//! Messages have CDP's shape: a call has `id`, `method` and `params`, a reply has `id` and `result` or `error`, and an
//! event has no `id`. A call with the id 0 gets no reply.
//!
//! A call with a `sessionId` is plain CDP for `chrome.debugger`. That id is the page's target id, or
//! `PAGE/SESSION` for a frame or worker below it. An event from there carries the page's id, or Chrome's session id alone.
//!
//! Without a `sessionId` the extension serves the methods of [`ExtensionMethod`] and four of CDP's own:
//! `Target.createTarget` (with `lease` and `title` added), `Target.closeTarget`, `Browser.getWindowForTarget` and
//! `Browser.getVersion`. It also sends `Browser.downloadWillBegin` and `Browser.downloadProgress`.
//!
//! A *tab description* is `{targetInfo, lease, lent, attached}`.

macro_rules! extension_methods {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// Internal to tabmux. The methods of the extension's protocol that CDP does not have.
        #[doc(hidden)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum ExtensionMethod {
            $($(#[$doc])* $variant,)*
        }

        impl ExtensionMethod {
            const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The `method` of its messages.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

extension_methods! {
    /// The first event on a connection, sent by the native host and not by the extension. Its params are Chrome's data
    /// folder, or `null`.
    Host = "Tabmux.host",
    /// A call that opens a daemon's turn. The extension answers with an event of the same name,
    /// `{protocol, build, profile, mark}`, and keeps its other events back until [`Self::Sync`].
    Hello = "Tabmux.hello",
    /// A call that has the extension read its files again.
    Reload = "Tabmux.reload",
    /// A call that has the extension send [`Self::Tabs`], and then the events that it has kept back.
    Sync = "Tabmux.sync",
    /// A call, `{targetId, settings}`, that starts a new debugger session on a tab and makes the calls in `settings`,
    /// each a `{method, params}`.
    Attach = "Tabmux.attach",
    /// A call, `{part}`, that gives the `url` of the first of the person's tabs with that in its address.
    Find = "Tabmux.find",
    /// A call, `{part, url, lease, title}`, that lends that tab to a lease if it is still at `url`.
    Claim = "Tabmux.claim",
    /// A call, `{targetId}`, that gives a tab to the person.
    Release = "Tabmux.release",
    /// A call, `{sites}`, that gives those sites' `cookies`.
    Cookies = "Tabmux.cookies",
    /// An event, `{tabs}`, with a description of every tab that belongs to a lease.
    Tabs = "Tabmux.tabs",
    /// An event with the description of a tab that a lease has gained.
    Tab = "Tabmux.tab",
    /// An event, `{targetId}`: the tab is closed, or is the person's again.
    Gone = "Tabmux.gone",
    /// An event, `{targetId, url, title}`: the tab has a new address or title.
    Moved = "Tabmux.moved",
    /// An event, `{targetId}`: the session that [`Self::Attach`] asked for has begun.
    Attached = "Tabmux.attached",
    /// An event, `{targetId, retry}`: Chrome has ended the tab's session. `retry` is false if the person asked for that.
    Detached = "Tabmux.detached",
    /// An event: the person has clicked the extension's button, to end every lease.
    Dismissed = "Tabmux.dismissed",
    /// An event with a tab description, by which the bridge tells the multiplexer whose a new tab is. It never
    /// crosses the wire.
    Granted = "Tabmux.granted",
}

impl ExtensionMethod {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|method| method.name() == name)
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs};

    use super::ExtensionMethod;
    use crate::test_support::EXTENSION_DIR;

    #[test]
    fn the_extension_uses_exactly_these_methods() {
        let mut in_scripts = BTreeSet::new();
        for entry in fs::read_dir(EXTENSION_DIR).unwrap() {
            let path = entry.unwrap().path();
            if path.extension().is_none_or(|extension| extension != "js") {
                continue;
            }
            for piece in fs::read_to_string(path).unwrap().split('"') {
                if piece.starts_with("Tabmux.") {
                    in_scripts.insert(piece.to_owned());
                }
            }
        }

        let mut in_rust = BTreeSet::new();
        for method in ExtensionMethod::ALL {
            if !matches!(method, ExtensionMethod::Host | ExtensionMethod::Granted) {
                in_rust.insert(method.name().to_owned());
            }
        }
        assert_eq!(in_scripts, in_rust);
    }
}
