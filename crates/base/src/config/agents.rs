//! The keys that concern agent hosts and `tabmux mcp`.

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, IntoDeserializer},
};

/// The version that the tests run.
pub const PLAYWRIGHT_MCP: &str = "@playwright/mcp@0.0.86";

/// When the person must agree before a login is copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ConfirmLogins {
    /// When a model asks with the tool `tabmux_login`.
    Mcp,
    Always,
    Never,
}

/// One of an enum's lower-case names, however it is spaced or capitalised.
pub(super) fn word<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    let text = String::deserialize(from)?;
    T::deserialize(text.trim().to_lowercase().into_deserializer())
}

pub(super) fn command<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    match Vec::<String>::deserialize(from) {
        Ok(words) if words.first().is_some_and(|word| !word.trim().is_empty()) => Ok(words),
        _ => Err(D::Error::custom(
            r#"expected a program and its arguments as a list, such as ["npx", "chrome-devtools-mcp"]"#,
        )),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use tabmux_mux::Jar;

    use super::*;
    use crate::config::Config;

    fn parse(text: &str) -> Result<Config, String> {
        match Config::parse(text, Path::new("config.toml")) {
            Ok((config, _)) => Ok(config),
            Err(error) => Err(error.to_string()),
        }
    }

    #[test]
    fn a_choice_is_read_as_people_type_it_or_refused() {
        let config = parse("default_jar = ' Private'\r\nconfirm_logins = 'ALWAYS '").unwrap();
        assert_eq!(config.default_jar, Jar::Private);
        assert_eq!(config.confirm_logins, ConfirmLogins::Always);
        for (text, expected) in [
            ("confirm_logins = 'yes'", "`always`"),
            ("default_jar = 'own'", "`private`"),
            ("mcp_command = 'npx x'", "as a list"),
            ("mcp_command = []", "as a list"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn a_misspelt_confirm_logins_keeps_logins_from_being_copied() {
        assert!(parse("confirm_login = 'always'").unwrap().rules().is_err());
    }

    #[test]
    fn the_default_server_is_the_one_that_the_tests_run() {
        let packages: serde_json::Value =
            serde_json::from_str(include_str!("../../../../package.json")).unwrap();
        let tested = packages["devDependencies"]["@playwright/mcp"].as_str();
        assert_eq!(PLAYWRIGHT_MCP.strip_prefix("@playwright/mcp@"), tested);
    }
}
