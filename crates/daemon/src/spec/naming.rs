//! Which session a person means by the start of its name.

use std::collections::BTreeSet;

use tabmux_base::{
    name::Name,
    problem::{Problem, Result},
};

/// The error names no more than this many.
const MOST_SHOWN: usize = 5;

/// A whole name means that session, even if it is the start of others. Gives `None` if no session fits.
pub fn session_meant(
    typed: &Name,
    sessions: impl IntoIterator<Item = Name>,
) -> Result<Option<Name>> {
    let start = typed.folded();
    let mut fitting = BTreeSet::new();
    for session in sessions {
        if session == *typed {
            return Ok(Some(session));
        }
        if session.folded().starts_with(&start) {
            fitting.insert(session);
        }
    }
    if fitting.len() <= 1 {
        return Ok(fitting.pop_first());
    }
    let shown: Vec<_> = fitting
        .iter()
        .take(MOST_SHOWN)
        .map(Name::to_string)
        .collect();
    Err(Problem::conflict(
        format!(
            "{typed} is ambiguous: it is the start of {} sessions, such as {}",
            fitting.len(),
            shown.join(", ")
        ),
        "Give more of the name.",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_means_a_session_only_if_it_fits_no_other() {
        let sessions = ["agent-10", "agent-1", "agent-10", "3F2A-77", "3f9c"]
            .map(|name| name.parse::<Name>().unwrap());
        for (typed, expected) in [
            ("agent-1", Ok(Some("agent-1"))),
            ("AGENT-10", Ok(Some("agent-10"))),
            (" 3f2 ", Ok(Some("3F2A-77"))),
            ("3f", Err(())),
            ("agent", Err(())),
            ("gent", Ok(None)),
        ] {
            let meant = session_meant(&typed.parse().unwrap(), sessions.clone());
            let meant = meant
                .map(|name| name.map(|name| name.to_string()))
                .map_err(|_| ());
            assert_eq!(
                meant,
                expected.map(|name| name.map(String::from)),
                "{typed}"
            );
        }
    }
}
