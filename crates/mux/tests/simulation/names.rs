//! The ids and addresses of the simulation. They say whose they are, so that the referee can tell.

/// The owner of what no lease may see.
pub const PERSON: i64 = 0;

pub const DEFAULT_CONTEXT: &str = "CTX0";
pub const CARD_URL: &str = "file:///card";

/// A site that every lease and the person visit.
pub const COMMON_HOST: &str = "common.test";
/// A site that is outside every fence and all bounds.
pub const BLOCKED_HOST: &str = "blocked.test";

/// It has the length of a session id, since the extension uses it as one.
pub fn target_id(serial: u64) -> String {
    format!("TGT{serial:029}")
}

/// An address at one of the sites that `owner` may visit, or now and then at the blocked one.
pub fn random_url(rng: &mut fastrand::Rng, owner: i64, may_be_blocked: bool) -> String {
    let host = match rng.u8(..8) {
        0 if may_be_blocked => BLOCKED_HOST.to_owned(),
        1..=4 => COMMON_HOST.to_owned(),
        _ => format!("site{owner}.test"),
    };
    format!("http://{host}/{owner}/{}/", rng.u32(..))
}

pub fn host_of(url: &str) -> Option<&str> {
    url.strip_prefix("http://")?.split('/').next()
}

pub fn owner_of(url: &str) -> Option<i64> {
    url.strip_prefix("http://")?.split('/').nth(1)?.parse().ok()
}

/// The proxy that a fenced lease's contexts must have.
pub fn fence_port(lease: i64) -> u16 {
    1000 + lease as u16
}
