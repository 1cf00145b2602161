//! Keeping a newer command from losing an option to an older daemon.
//!
//! Every daemon but those of the first release refuses a field that it does not know. Those ignore it. So before a
//! client sends a field that the first release did not have, it makes sure that the daemon is not one of them.

use serde_json::Value;
use tabmux_logins::Endpoint;

/// The request fields of the first release, for each type and route. This list never grows.
const FIRST_FIELDS: [(&[&str], &str); 9] = [
    (
        &["/leases", "/progress", "/sign-in"],
        "kind session label purpose origin owner hold_minutes wait_seconds browser keep headless jar port \
         config_file env chrome_env launch sites from no_graft only account resume claim expose",
    ),
    (&["launch"], "flags urls profile_files below"),
    (
        &["/logins"],
        "session label browser sites from config_file env",
    ),
    (
        &["/down"],
        "id name session browser label all spare_running",
    ),
    (&["/gc"], "older_than_hours"),
    (&["/stop"], "keep_browsers"),
    (
        &["/tokens"],
        "name browsers sites mine claim only sockets created token",
    ),
    (&["/ask"], "message timeout_seconds"),
    (&["/sessions"], "name who"),
];

/// Fields that ask for nothing. A daemon that ignores `working_dir` refuses a relative download folder, and says so.
/// One that ignores `with_subagents` knows of none, and ends all of the session's leases. The last two only
/// describe the caller.
const HARMLESS_FIELDS: [&str; 4] = ["working_dir", "with_subagents", "host", "by_person"];

/// A field of this body that a daemon of the first release would ignore, if there is one.
pub fn first_newer_field<'a>(path: &str, body: &'a Value) -> Option<&'a str> {
    let mut known = Vec::from(HARMLESS_FIELDS);
    for (endings, fields) in FIRST_FIELDS {
        if endings.iter().any(|ending| path.ends_with(ending)) {
            known.extend(fields.split(' '));
        }
    }
    if has_port(&body["only"]) {
        return Some("only");
    }
    let mut names = body.as_object()?.keys();
    match names.find(|name| !known.contains(&name.as_str())) {
        Some(newer) => Some(newer),
        None => first_newer_field("launch", body.get("launch")?),
    }
}

/// Those daemons drop the port of a fence's host, and so would let every port through.
fn has_port(hosts: &Value) -> bool {
    let hosts: Vec<Endpoint> = serde_json::from_value(hosts.clone()).unwrap_or_default();
    hosts.iter().any(|host| host.port.is_some())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::types::{DownRequest, GcRequest, LeaseKind, LeaseRequest, StopRequest};

    #[test]
    fn a_field_that_the_first_release_lacked_is_found() {
        let cases = [
            (
                "/api/v1/leases",
                json!({"session": "s", "only": [], "working_dir": "/"}),
                None,
            ),
            (
                "/api/v1/leases",
                json!({"session": "s", "proxy": "x"}),
                Some("proxy"),
            ),
            (
                "/api/v1/leases",
                json!({"launch": {"flags": [], "shell": true}}),
                Some("shell"),
            ),
            (
                "/api/v1/leases",
                json!({"only": ["a.test:1"]}),
                Some("only"),
            ),
            ("/api/v1/down", json!({"only": []}), Some("only")),
            ("/api/v1/leases/7/ask", json!({"message": ""}), None),
            ("/api/v1/dashboard", Value::Null, None),
        ];
        for (path, body, expected) in cases {
            assert_eq!(first_newer_field(path, &body), expected, "{path} {body}");
        }
    }

    /// Otherwise every request of a newer command would be refused, whether or not it uses the new option.
    #[test]
    fn an_option_that_is_unset_is_not_sent() {
        let request = LeaseRequest::new(LeaseKind::Up, "s".parse().unwrap());
        assert_eq!(json!(request), json!({"session": "s"}));
        assert_eq!(json!(DownRequest::default()), json!({}));
        assert_eq!(json!(GcRequest::default()), json!({}));
        assert_eq!(json!(StopRequest::default()), json!({}));
    }
}
