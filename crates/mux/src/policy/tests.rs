//! Classes every method of Chrome's protocol, and compares that with the table in `expected.txt`.

use std::{env, fs};

use serde_json::Value;

use super::{Handler, Rule, SessionKind, rule};
use crate::test_support::PROTOCOL_FILE;

const EXPECTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/policy/expected.txt");

const HEADER: &str = "\
# What becomes of each method. After a change, run `UPDATE_POLICY=1 cargo test -p tabmux-mux policy` and judge each changed line.
# method | on a page | on a browser session | in mine, on a page | in mine, on a browser session
";

fn protocol_methods() -> Vec<String> {
    let text = fs::read_to_string(PROTOCOL_FILE).unwrap();
    let protocol: Value = serde_json::from_str(&text).unwrap();
    let mut methods = Vec::new();
    for domain in protocol["domains"].as_array().unwrap() {
        let domain_name = domain["domain"].as_str().unwrap();
        for command in domain["commands"].as_array().unwrap() {
            methods.push(format!(
                "{domain_name}.{}",
                command["name"].as_str().unwrap()
            ));
        }
    }
    methods.sort();
    methods
}

/// The method's class in each of the table's four columns.
fn classes(method: &str) -> Vec<String> {
    let mut classes = Vec::new();
    for confined in [false, true] {
        for session in [SessionKind::Target, SessionKind::Browser] {
            classes.push(match rule(method, session, confined) {
                Rule::Forwarded => "forwarded".to_owned(),
                Rule::Common => "common".to_owned(),
                Rule::Scoped(Handler::ForwardIfWholeBrowser) => "own Chrome".to_owned(),
                Rule::Scoped(handler) => format!("{handler:?}"),
                Rule::Absorbed => "absorbed".to_owned(),
                Rule::NeedsTarget | Rule::Refused(_) => "refused".to_owned(),
            });
        }
    }
    classes
}

#[test]
fn every_method_of_the_protocol_has_its_expected_class() {
    let mut actual = HEADER.to_owned();
    for method in protocol_methods() {
        actual += &format!("{method} | {}\n", classes(&method).join(" | "));
    }
    if env::var_os("UPDATE_POLICY").is_some() {
        fs::write(EXPECTED, &actual).unwrap();
    }
    let expected = fs::read_to_string(EXPECTED).unwrap();
    for (actual_line, expected_line) in actual.lines().zip(expected.lines()) {
        assert_eq!(actual_line, expected_line, "see the head of {EXPECTED}");
    }
    assert_eq!(actual.lines().count(), expected.lines().count());
}

#[test]
fn a_new_method_starts_closed_where_its_domain_reaches_past_the_page() {
    for domain in [
        "BackgroundService",
        "BrandNew",
        "Browser",
        "CacheStorage",
        "DOM",
        "DOMStorage",
        "Emulation",
        "Fetch",
        "FileSystem",
        "IO",
        "IndexedDB",
        "Input",
        "Memory",
        "Network",
        "Page",
        "Security",
        "ServiceWorker",
        "Storage",
        "SystemInfo",
        "Target",
        "Tracing",
    ] {
        assert_eq!(
            classes(&format!("{domain}.brandNew")),
            ["own Chrome", "own Chrome", "refused", "refused"],
            "{domain}"
        );
    }
    assert_eq!(
        classes("CSS.brandNew"),
        ["forwarded", "refused", "forwarded", "refused"]
    );
}
