//! Which of a session's leases a command means.

use crate::{
    name::Name,
    problem::{Problem, Result},
};

/// Each of the `preferences` in turn narrows the choice, unless it would leave nothing.
pub fn the_lease<L>(
    session: &Name,
    mut leases: Vec<L>,
    preferences: &[&dyn Fn(&L) -> bool],
) -> Result<L> {
    for is_likelier in preferences {
        if leases.iter().any(is_likelier) {
            leases.retain(is_likelier);
        }
    }
    if leases.len() > 1 {
        return Err(Problem::invalid(
            format!("session {session} has several leases"),
            "Say which with --browser, or give each its own --label.",
        ));
    }
    leases.pop().ok_or_else(|| {
        Problem::invalid(
            format!("session {session} has no such lease"),
            "`tabmux list` shows the leases, and `tabmux up` takes one.",
        )
    })
}
