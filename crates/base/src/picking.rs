//! Which of a session's leases a command means.

use crate::{
    name::Name,
    problem::{Problem, Result},
};

/// Each of the `preferences` in turn narrows the choice, unless it would leave nothing.
pub fn the_lease<L>(
    session: &Name,
    mut leases: Vec<L>,
    preferences: &[fn(&L) -> bool],
) -> Result<L> {
    for is_likelier in preferences {
        if leases.iter().any(is_likelier) {
            leases.retain(is_likelier);
        }
    }
    let (what, next) = match leases.pop() {
        Some(lease) if leases.is_empty() => return Ok(lease),
        Some(_) => (
            "several leases",
            "Say which with --browser, or give each its own --label.",
        ),
        None => (
            "no such lease",
            "`tabmux list` shows the leases, and `tabmux up` takes one.",
        ),
    };
    Err(Problem::invalid(
        format!("session {session} has {what}"),
        next,
    ))
}
