//! Refusing a request that has a field which means nothing. Such a field may be a fence with a typing error in its
//! name, or an option that only a newer daemon has, so ignoring it would give the caller less than it asked for.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};
use tabmux_base::{
    problem::{Problem, Result},
    spelling,
};

use crate::operations::Describe;

/// Names from the command line, each with the field that does the same.
const OTHER_NAMES: [(&str, &str); 5] = [
    ("private", "jar"),
    ("shared", "jar"),
    ("headed", "headless"),
    ("fence", "only"),
    ("logins", "sites"),
];
const LONGEST_NAME_SHOWN: usize = 80;

/// The fields that one type has, at any depth.
pub struct KnownFields {
    schema: Value,
}

impl KnownFields {
    pub fn of(describe: Describe) -> Self {
        let mut settings = SchemaSettings::draft2020_12().for_deserialize();
        settings.inline_subschemas = true;
        let mut schema = Value::from(describe(&mut settings.into_generator()));
        if schema["type"] == "object"
            && schema["additionalProperties"].is_null()
            && schema["properties"].is_null()
        {
            schema["properties"] = Map::new().into();
        }
        Self { schema }
    }

    /// Checks only names. Whether a value fits its field is for serde to say.
    pub fn check(&self, given: &Value) -> Result<()> {
        check_value(&self.schema, given, "")
    }
}

fn check_value(schema: &Value, given: &Value, prefix: &str) -> Result<()> {
    if let Some(alternatives) = schema["anyOf"].as_array() {
        for alternative in alternatives {
            check_value(alternative, given, prefix)?;
        }
    }
    if let Value::Array(items) = given {
        for item in items {
            check_value(&schema["items"], item, prefix)?;
        }
    }
    let (Value::Object(given), Value::Object(properties)) = (given, &schema["properties"]) else {
        return Ok(());
    };
    for (name, value) in given {
        let Some(property) = find_property(properties, name) else {
            let known: Vec<_> = properties.keys().map(String::as_str).collect();
            return Err(unknown("field", prefix, name, &known));
        };
        check_value(property, value, &format!("{prefix}{name}."))?;
    }
    Ok(())
}

fn find_property<'a>(properties: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    if let Some(property) = properties.get(name) {
        return Some(property);
    }
    properties.values().find(|property| {
        let aliases = property["x-aliases"].as_array();
        aliases.is_some_and(|aliases| aliases.iter().any(|alias| alias == name))
    })
}

/// Checks the names in the part of a URL after its `?`.
pub fn check_query(query: &str, known: &[&str]) -> Result<()> {
    for (name, _) in url::form_urlencoded::parse(query.as_bytes()) {
        if !known.contains(&name.as_ref()) {
            return Err(unknown("query parameter", "", &name, known));
        }
    }
    Ok(())
}

fn unknown(what: &str, prefix: &str, name: &str, known: &[&str]) -> Problem {
    let name: String = name.chars().take(LONGEST_NAME_SHOWN).collect();
    let shown = format!("{prefix}{name}");
    let error = match likeliest(&name, known) {
        Some(meant) => {
            format!("unknown {what} {shown:?}; the nearest known one is \"{prefix}{meant}\"")
        }
        None => format!("unknown {what} {shown:?}; this request takes none"),
    };
    let next = "Nothing was done. /api/openapi.json describes each route. If the name is a newer tabmux's, \
        `tabmux stop --keep-browsers` on the daemon's machine lets that version take over.";
    Problem::invalid(error, next)
}

fn likeliest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    for (other_name, field) in OTHER_NAMES {
        if name.eq_ignore_ascii_case(other_name) && known.contains(&field) {
            return Some(field);
        }
    }
    spelling::nearest(name, known.iter().copied())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;
    use crate::{
        operations::describe,
        schemas::Nothing,
        types::{AskRequest, LeaseRequest, TokenView},
    };

    fn complaint(describe: Describe, given: Value) -> Option<String> {
        let outcome = KnownFields::of(describe).check(&given);
        outcome.err().map(|problem| problem.error)
    }

    #[test]
    fn an_unknown_field_is_named_with_the_nearest() {
        let lease: Describe = describe::<LeaseRequest>;
        let cases = [
            (lease, json!({"session": "s", "onlyy": []}), "onlyy", "only"),
            (lease, json!({"session": "s", "Only": []}), "Only", "only"),
            (
                lease,
                json!({"session": "s", "private": true}),
                "private",
                "jar",
            ),
            (lease, json!({"sesion": "s"}), "sesion", "session"),
            (
                lease,
                json!({"launch": {"flag": []}}),
                "launch.flag",
                "launch.flags",
            ),
            (
                lease,
                json!({"launch": {"below": [{"pidd": 1}]}}),
                "launch.below.pidd",
                "launch.below.pid",
            ),
            (
                describe::<TokenView>,
                json!({"name": "t", "onyl": []}),
                "onyl",
                "only",
            ),
        ];
        for (describe, given, unknown, nearest) in cases {
            let expected =
                format!("unknown field {unknown:?}; the nearest known one is {nearest:?}");
            assert_eq!(complaint(describe, given), Some(expected));
        }
        assert!(
            complaint(describe::<Nothing>, json!({"a": 1}))
                .unwrap()
                .contains("takes none")
        );
    }

    #[test]
    fn aliases_and_the_keys_of_a_map_are_known() {
        assert_eq!(
            complaint(describe::<AskRequest>, json!({"message": "", "timeout": 1})),
            None
        );
        assert_eq!(
            complaint(describe::<LeaseRequest>, json!({"env": {"ANY": "1"}})),
            None
        );
        assert_eq!(complaint(describe::<Nothing>, Value::Null), None);
    }

    #[test]
    fn a_query_is_checked_by_its_decoded_names() {
        assert!(check_query("%73ince=1&token=x&", &["since", "token"]).is_ok());
        let problem = check_query("snice=1", &["since", "token"]).unwrap_err();
        assert!(problem.error.ends_with("\"since\""), "{problem}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(14), cases: 64, ..Default::default() })]

        #[test]
        fn any_unknown_name_gets_a_short_refusal_with_no_control_character(name in "_(?s).{0,300}") {
            let error = complaint(describe::<LeaseRequest>, json!({"session": "s", name: 1})).unwrap();
            prop_assert!(error.len() < 1000 && !error.contains(char::is_control));
        }
    }
}
