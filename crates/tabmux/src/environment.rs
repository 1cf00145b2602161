//! The variables of this process that go to the daemon, whose own environment is another.

use tabmux_base::{chrome_choice::SEARCH_VARIABLES, home::variable};
use tabmux_chrome::Env;

/// What Chrome needs in order to appear on the caller's desktop.
const DESKTOP_VARIABLES: [&str; 6] = [
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "XDG_CURRENT_DESKTOP",
    "DBUS_SESSION_BUS_ADDRESS",
];

/// What Chrome reads from its environment that a page could notice.
#[rustfmt::skip]
const CHROME_VARIABLES: [&str; 20] = [
    "TZ", "LANG", "LANGUAGE", "LC_ALL", "LC_MESSAGES", "FONTCONFIG_FILE", "FONTCONFIG_PATH", "SSLKEYLOGFILE",
    "LD_LIBRARY_PATH", "CHROME_DEVEL_SANDBOX", "http_proxy", "https_proxy", "all_proxy", "no_proxy", "auto_proxy",
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SOCKS_SERVER",
];

/// The variables that lead to this desktop and to its browsers.
pub fn desktop() -> Env {
    let mut env = Env::new();
    for name in DESKTOP_VARIABLES.into_iter().chain(SEARCH_VARIABLES) {
        if let Some(value) = variable(name) {
            env.insert(name.to_owned(), value);
        }
    }
    env
}

/// A variable that is not set is given as empty, so that the daemon's own value does not apply.
pub fn chrome_variables() -> Env {
    CHROME_VARIABLES
        .map(|name| (name.to_owned(), variable(name).unwrap_or_default()))
        .into()
}
