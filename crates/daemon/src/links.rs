//! The desktop's table of links: which are up, and what each is granted.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, Instant},
};

use serde_json::json;
use sha2::{Digest, Sha256};
use tabmux_api::types::{Grant, LinkView, MirrorView};
use tabmux_base::{
    problem::{Problem, Result},
    sync::lock,
};
use tabmux_link::{
    protocol::Hello,
    streams::{Streams, link_is_down},
};

const MOST_LINKS: usize = 256;
const MOST_LINKS_OF_A_TOKEN: usize = 32;
/// The far side chooses its host and user names, so they are cut to this length.
const LONGEST_NAME: usize = 64;

pub struct Links {
    /// How long a link's leases are kept while it is down.
    grace: Duration,
    state: Mutex<State>,
}

struct State {
    by_name: BTreeMap<String, Link>,
    /// A link that this daemon has never seen counts as down since this time.
    started: Instant,
}

struct Link {
    view: LinkView,
    /// When it last came up or went down.
    since: Instant,
    far_side_id: String,
    far_port: u16,
    streams: Streams,
    /// The sockets that the far side may connect to.
    offered_sockets: Vec<PathBuf>,
}

/// One connection of a link. A later connection may take over its name.
pub struct LinkConnection {
    pub name: String,
    pub streams: Streams,
}

impl Links {
    pub fn new(grace: Duration) -> Self {
        Self {
            grace,
            state: Mutex::new(State {
                by_name: BTreeMap::new(),
                started: Instant::now(),
            }),
        }
    }

    pub fn grace(&self) -> Duration {
        self.grace
    }

    /// Refuses a link whose name another far side is using, or for which there is no room.
    pub fn require_room(&self, name: &str, hello: &Hello) -> Result<()> {
        let links = &mut lock(&self.state).by_name;
        links.retain(|_, link| link.view.up || link.since.elapsed() <= self.grace);
        let refusal = if let Some(link) = links.get(name) {
            if !link.view.up || link.far_side_id == hello.id {
                return Ok(());
            }
            format!("a link called {name} is up already")
        } else if links.len() >= MOST_LINKS {
            format!("there are {MOST_LINKS} links, which is the limit")
        } else if let Some(token) = token_of(name)
            && links
                .keys()
                .filter(|other| token_of(other) == Some(token))
                .count()
                >= MOST_LINKS_OF_A_TOKEN
        {
            format!("token {token} has {MOST_LINKS_OF_A_TOKEN} links, which is the limit")
        } else {
            return Ok(());
        };
        Err(Problem::conflict(refusal, "`tabmux link list` shows them."))
    }

    pub fn connect(
        &self,
        name: String,
        grant: Grant,
        hello: Hello,
        streams: Streams,
    ) -> LinkConnection {
        let link = Link {
            view: LinkView {
                name: name.clone(),
                up: true,
                host: printable(&hello.host),
                user: printable(&hello.user),
                leases: 0,
                grant,
                sockets: Vec::new(),
            },
            since: Instant::now(),
            far_side_id: hello.id,
            far_port: hello.port,
            streams: streams.clone(),
            offered_sockets: Vec::new(),
        };
        lock(&self.state).by_name.insert(name.clone(), link);
        LinkConnection { name, streams }
    }

    /// Marks the link as down. Gives false, and does nothing, if a later connection has taken it over.
    pub fn disconnect(&self, connection: &LinkConnection) -> bool {
        self.update(connection, |link| {
            link.view.up = false;
            link.view.sockets.clear();
            link.since = Instant::now();
        })
    }

    /// Gives false if a later connection has taken the link over.
    pub fn offer_sockets(&self, connection: &LinkConnection, sockets: Vec<PathBuf>) -> bool {
        self.update(connection, |link| link.offered_sockets = sockets)
    }

    /// Gives false if a later connection has taken the link over.
    pub fn set_mirrors(&self, connection: &LinkConnection, mirrors: Vec<MirrorView>) -> bool {
        self.update(connection, |link| link.view.sockets = mirrors)
    }

    fn update(&self, connection: &LinkConnection, change: impl FnOnce(&mut Link)) -> bool {
        match lock(&self.state).by_name.get_mut(&connection.name) {
            Some(link) if link.streams.is(&connection.streams) => {
                change(link);
                true
            }
            _ => false,
        }
    }

    fn read<T>(&self, name: &str, read: impl FnOnce(&Link) -> T) -> Option<T> {
        lock(&self.state).by_name.get(name).map(read)
    }

    pub fn grant(&self, name: &str) -> Option<Grant> {
        self.read(name, |link| link.view.grant.clone())
    }

    /// Stands for a link's far side and its grant. Its leases pass only to a connection that has the same.
    pub fn fingerprint(&self, name: &str) -> Option<String> {
        let terms = self.read(name, |link| json!([link.far_side_id, link.view.grant]))?;
        Some(hex::encode(Sha256::digest(terms.to_string())))
    }

    /// The port on which the far side serves the leases' URLs.
    pub fn far_port(&self, name: &str) -> Option<u16> {
        self.read(name, |link| link.far_port)
    }

    pub fn offers_socket(&self, name: &str, socket: &Path) -> bool {
        self.read(name, |link| {
            link.offered_sockets.iter().any(|offered| offered == socket)
        }) == Some(true)
    }

    pub fn streams(&self, name: &str) -> io::Result<Streams> {
        self.read(name, |link| link.streams.clone())
            .ok_or_else(link_is_down)
    }

    /// Whether the link has been down for longer than its leases are kept.
    pub fn is_lost(&self, name: &str) -> bool {
        let state = lock(&self.state);
        match state.by_name.get(name) {
            Some(link) => !link.view.up && link.since.elapsed() > self.grace,
            None => state.started.elapsed() > self.grace,
        }
    }

    /// Gives each link that is down its whole grace again.
    pub fn restart_clocks(&self) {
        let mut state = lock(&self.state);
        state.started = Instant::now();
        for link in state.by_name.values_mut() {
            link.since = Instant::now();
        }
    }

    pub fn count_up(&self) -> usize {
        lock(&self.state)
            .by_name
            .values()
            .filter(|link| link.view.up)
            .count()
    }

    /// The count of leases in each view is left at 0.
    pub fn views(&self) -> Vec<LinkView> {
        lock(&self.state)
            .by_name
            .values()
            .map(|link| link.view.clone())
            .collect()
    }
}

/// The token with which a link of this name was dialled.
fn token_of(link: &str) -> Option<&str> {
    let (token, _) = link.split_once('/')?;
    Some(token)
}

fn printable(text: &str) -> String {
    text.chars()
        .filter(|c| !c.is_control())
        .take(LONGEST_NAME)
        .collect()
}

#[cfg(test)]
mod tests {
    use tabmux_link::streams::multiplex;

    use super::*;

    fn hello(id: &str) -> Hello {
        Hello {
            id: id.to_owned(),
            ..Hello::default()
        }
    }

    fn connect(links: &Links, name: &str, far_side: &str) -> LinkConnection {
        let (streams, _, _) = multiplex(tokio::io::empty(), yamux::Mode::Server);
        links.connect(name.to_owned(), Grant::default(), hello(far_side), streams)
    }

    #[test]
    fn a_connection_that_was_replaced_cannot_take_the_link_down() {
        let links = Links::new(Duration::ZERO);
        let old = connect(&links, "box", "a");
        assert!(links.require_room("box", &hello("b")).is_err());
        assert!(links.require_room("box", &hello("a")).is_ok());

        let new = connect(&links, "box", "a");
        assert!(!links.disconnect(&old));
        assert_eq!(links.count_up(), 1);
        assert!(links.disconnect(&new));
        assert_eq!(links.count_up(), 0);
    }

    #[test]
    fn one_token_cannot_take_all_the_room() {
        let links = Links::new(Duration::ZERO);
        for index in 0..MOST_LINKS_OF_A_TOKEN {
            connect(&links, &format!("ci/{index}"), "a");
        }
        assert!(links.require_room("ci/more", &hello("b")).is_err());
        assert!(links.require_room("ci2/first", &hello("b")).is_ok());
    }
}
