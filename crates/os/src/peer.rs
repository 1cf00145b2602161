//! Whose the other end of a loopback TCP connection is.

use std::net::SocketAddr;

/// Whether the socket at `peer`, connected to `local`, is this user's. `None` where the system does not tell. Blocks.
#[cfg(target_os = "linux")]
pub fn is_own_connection(peer: SocketAddr, local: SocketAddr) -> Option<bool> {
    let spell = |address: SocketAddr| match address {
        SocketAddr::V4(v4) => Some(format!(
            "{:08X}:{:04X}",
            u32::from_ne_bytes(v4.ip().octets()),
            v4.port()
        )),
        SocketAddr::V6(_) => None,
    };
    let ends = format!(" {} {} ", spell(peer)?, spell(local)?);
    let table = std::fs::read_to_string("/proc/net/tcp").ok()?;
    let user = rustix::process::geteuid().as_raw().to_string();
    // A socket that has been closed shows as root's, with no inode.
    let is_ours =
        |fields: Vec<&str>| fields.get(7) == Some(&user.as_str()) && fields.get(9) != Some(&"0");
    Some(
        table
            .lines()
            .filter(|line| line.contains(&ends))
            .any(|line| is_ours(line.split_whitespace().collect())),
    )
}

#[cfg(not(target_os = "linux"))]
pub fn is_own_connection(_peer: SocketAddr, _local: SocketAddr) -> Option<bool> {
    None
}
