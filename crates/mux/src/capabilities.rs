//! What an upstream can do. This is the only place that knows which upstream it is.

use crate::settings::Way;

/// Each field answers one question that some feature has. A new upstream must answer them all.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capabilities {
    /// It speaks CDP with a browser session. Otherwise the [`Bridge`](crate::bridge::Bridge) plays that part.
    pub has_browser_session: bool,
    /// We may auto-attach at the root, which pauses every new target and gives us a session on it. Otherwise only a
    /// lease's own pages are attached, once their owner is known.
    pub auto_attaches_root: bool,
    /// No other program debugs it, so contexts and sessions that we do not know are an earlier run's and may be removed.
    pub may_remove_leftovers: bool,
    /// We may open tabs that no lease has asked for: spares and the card.
    pub may_open_own_tabs: bool,
    /// A lease may adopt the tabs that the person opens.
    pub adopts_tabs: bool,
    /// We may send downloads to the staging folder. Otherwise they land where the person's do.
    pub stages_downloads: bool,
    /// Its cookies, workers, clipboard and files are the person's, so a lease is confined to its own tabs.
    pub confines_leases: bool,
    /// It keeps the record of whose each page is, opens and lends tabs by itself, and shows us no others.
    pub assigns_tabs: bool,
    /// Even at the start it announces each tab just before that tab's page.
    pub lists_targets_in_order: bool,
    /// It tells which tab of each window is the active one.
    pub reports_active_tabs: bool,
    /// It gives all of a jar's cookies at once. Otherwise it must be told the sites.
    pub lists_all_cookies: bool,
}

impl Capabilities {
    pub(crate) fn of(mine: Option<Way>) -> Self {
        match mine {
            None => Self {
                has_browser_session: true,
                auto_attaches_root: true,
                may_remove_leftovers: true,
                may_open_own_tabs: true,
                adopts_tabs: true,
                stages_downloads: true,
                confines_leases: false,
                assigns_tabs: false,
                lists_targets_in_order: false,
                reports_active_tabs: true,
                lists_all_cookies: true,
            },
            Some(Way::Inspect) => Self {
                has_browser_session: true,
                auto_attaches_root: false,
                may_remove_leftovers: false,
                may_open_own_tabs: false,
                adopts_tabs: false,
                stages_downloads: false,
                confines_leases: true,
                assigns_tabs: false,
                lists_targets_in_order: false,
                reports_active_tabs: true,
                lists_all_cookies: true,
            },
            Some(Way::Extension) => Self {
                has_browser_session: false,
                auto_attaches_root: false,
                may_remove_leftovers: false,
                may_open_own_tabs: false,
                adopts_tabs: false,
                stages_downloads: false,
                confines_leases: true,
                assigns_tabs: true,
                lists_targets_in_order: true,
                reports_active_tabs: false,
                lists_all_cookies: false,
            },
        }
    }
}
