//! Tells which user is at the other end of a loopback TCP connection.

use std::net::SocketAddr;

/// Whether the socket at `peer`, connected to `local`, is this user's. `None` where the system does not tell. Blocks.
#[cfg(target_os = "linux")]
pub fn is_own_connection(peer: SocketAddr, local: SocketAddr) -> Option<bool> {
    const USER_FIELD: usize = 7;
    const INODE_FIELD: usize = 9;

    let ends = format!(" {} {} ", table_address(peer)?, table_address(local)?);
    // Some sandboxes hide this table.
    let table = std::fs::read_to_string("/proc/net/tcp").ok()?;
    let user = crate::user_id().to_string();
    for line in table.lines() {
        if !line.contains(&ends) {
            continue;
        }
        let fields: Vec<_> = line.split_whitespace().collect();
        // A socket that has been closed shows as root's, with no inode.
        let is_closed = fields.get(INODE_FIELD) == Some(&"0");
        if !is_closed && fields.get(USER_FIELD) == Some(&user.as_str()) {
            return Some(true);
        }
    }
    Some(false)
}

/// The address as `/proc/net/tcp` writes it. That table has no IPv6 addresses.
#[cfg(target_os = "linux")]
fn table_address(address: SocketAddr) -> Option<String> {
    let SocketAddr::V4(address) = address else {
        return None;
    };
    let host = u32::from_ne_bytes(address.ip().octets());
    Some(format!("{host:08X}:{:04X}", address.port()))
}

/// Only Linux tells.
#[cfg(not(target_os = "linux"))]
pub fn is_own_connection(_peer: SocketAddr, _local: SocketAddr) -> Option<bool> {
    None
}
