//! Giving a proxy the password that is in a variable such as `http_proxy`.
//!
//! Chrome drops that password, and then asks a person for it. So the variable is changed to lead to a port of ours,
//! from which everything goes on to the proxy.

use std::io;

use tabmux_chrome::Launch;
use tabmux_os::Os;

use super::{Detour, Proxy, Route, Surroundings, proxy_settings::variables_with_password};

/// The launch with the variables as the person has set them.
struct Relay(Launch);

/// Opens a relay if this Chrome needs one, and changes its variables. Port 0 picks a free one.
pub fn relay_password(launch: &mut Launch, port: u16) -> io::Result<Option<Proxy>> {
    let names = variables_with_password(launch);
    // On the other systems Chrome reads no such variable.
    if names.is_empty() || Os::CURRENT != Os::Linux {
        return Ok(None);
    }
    Route::of(launch, None).map_err(io::Error::other)?;
    let relay = Proxy::open(port, Relay(launch.clone()))?;
    let address = format!("http://127.0.0.1:{}", relay.port);
    for name in names {
        launch.env.insert(name.to_owned(), address.clone());
        launch.env.insert(name.to_uppercase(), address.clone());
    }
    Ok(Some(relay))
}

impl Surroundings for Relay {
    fn route(&self) -> Result<Route, String> {
        Route::of(&self.0, None)
    }

    fn detour(&self, _host: &str, _port: u16) -> Option<Detour> {
        None
    }

    fn objection(&self, _host: &str, _port: u16) -> Option<String> {
        None
    }

    fn proxy_failed(&self, why: &str) {
        tracing::debug!("{why}");
    }
}
