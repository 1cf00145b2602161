//! Which of a session's leases a `down` ends.

use tabmux_api::types::{DownRequest, LeaseKind, LeaseSettings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Unaffected,
    /// It is the session's, but somebody else in the session is using it.
    Spared,
    Ended,
}

/// Goes by the request's session, label and subagent. The caller looks at the rest.
pub fn fate(request: &DownRequest, lease: &LeaseSettings) -> Fate {
    let subagent = lease.subagent.as_ref();
    let is_of_a_subagent =
        subagent.is_some_and(|subagent| Some(&subagent.parent) == request.session.as_ref());
    let is_in_session = is_of_a_subagent
        || request
            .session
            .as_ref()
            .is_none_or(|session| *session == lease.session);
    let has_label = request.label.is_none() || request.label == lease.label;
    // A subagent whose command could not be marked gives its id as the label.
    let is_named_subagents = request.subagent.is_none()
        || request.subagent.as_ref() == subagent.map(|subagent| &subagent.id)
        || request.subagent == lease.label;
    if !is_in_session || !has_label || !is_named_subagents {
        return Fate::Unaffected;
    }
    let spares_subagents = request.subagent.is_none() && !request.with_subagents;
    let is_in_use = lease.kind != LeaseKind::Up || is_of_a_subagent && spares_subagents;
    if request.spare_running && is_in_use {
        Fate::Spared
    } else {
        Fate::Ended
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn an_agents_down_ends_its_own_and_the_end_of_an_agent_ends_all_below_it() {
        let of = |id: &str| json!({"id": id, "parent": "s"});
        let leases = [
            ("main", json!({"session": "s"})),
            ("labelled", json!({"session": "s", "label": "l"})),
            ("server", json!({"session": "s", "kind": "mcp"})),
            (
                "a",
                json!({"session": "s", "label": "a", "subagent": of("a")}),
            ),
            (
                "a-labelled",
                json!({"session": "s", "label": "x", "subagent": of("a")}),
            ),
            (
                "a-server",
                json!({"session": "s", "label": "a", "subagent": of("a"), "kind": "mcp"}),
            ),
            ("b", json!({"session": "s", "label": "b"})),
            ("thread", json!({"session": "t", "subagent": of("t")})),
            ("other", json!({"session": "o", "label": "a"})),
        ];
        let cases = [
            (
                json!({"session": "s", "spare_running": true}),
                "main labelled b",
            ),
            (
                json!({"session": "s", "subagent": "a", "spare_running": true}),
                "a a-labelled",
            ),
            (json!({"session": "t", "spare_running": true}), "thread"),
            (
                json!({"session": "s", "subagent": "a"}),
                "a a-labelled a-server",
            ),
            (json!({"session": "s", "subagent": "b"}), "b"),
            (json!({"session": "s", "subagent": "t"}), "thread"),
            (json!({"session": "s", "label": "x"}), "a-labelled"),
            (
                json!({"session": "s", "spare_running": true, "with_subagents": true}),
                "main labelled a a-labelled b thread",
            ),
            (
                json!({"session": "s"}),
                "main labelled server a a-labelled a-server b thread",
            ),
        ];
        for (request, expected) in cases {
            let request: DownRequest = from_value(request).unwrap();
            let mut ended = Vec::new();
            for (name, mut settings) in leases.clone() {
                settings["jar"] = json!("shared");
                if fate(&request, &from_value(settings).unwrap()) == Fate::Ended {
                    ended.push(name);
                }
            }
            assert_eq!(ended.join(" "), expected, "{request:?}");
        }
    }
}
