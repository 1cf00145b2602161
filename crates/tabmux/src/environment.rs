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
const CHROME_VARIABLES: [&str; 21] = [
    "TZ", "LANG", "LANGUAGE", "LC_ALL", "LC_MESSAGES", "FONTCONFIG_FILE", "FONTCONFIG_PATH", "SSLKEYLOGFILE",
    "LD_LIBRARY_PATH", "CHROME_DEVEL_SANDBOX", "http_proxy", "https_proxy", "all_proxy", "no_proxy", "auto_proxy",
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SOCKS_SERVER", "SOCKS_VERSION",
];

/// What finds the home or a daemon, tells where the agent runs, or lets npm through a company's network.
#[rustfmt::skip]
const OWN_VARIABLES: [&str; 15] = [
    "TABMUX_HOME", "TABMUX_CONFIG", "TABMUX_URL", "TABMUX_TOKEN", "TABMUX_LOG", "XDG_STATE_HOME", "XDG_CONFIG_HOME",
    "XDG_DATA_HOME", "XDG_CACHE_HOME", "TMUX_PANE", "HERDR_PANE_ID", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS",
    "npm_config_registry", "NPM_CONFIG_REGISTRY",
];

/// The names of all variables that `tabmux mcp` should have as the person's shell has them.
pub fn all_that_matter() -> Vec<&'static str> {
    [
        &OWN_VARIABLES[..],
        &DESKTOP_VARIABLES,
        &SEARCH_VARIABLES,
        &CHROME_VARIABLES,
    ]
    .concat()
}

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
