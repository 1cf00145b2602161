//! CDP's `TargetFilter`.

use serde::Deserialize;

use super::{CdpError, object::Object};

/// Which types of target a client wants to hear of.
#[derive(Clone, Debug)]
pub(crate) struct Filter(Option<Vec<Entry>>);

#[derive(Clone, Debug, Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(default)]
    exclude: bool,
}

impl Filter {
    /// Reads the `filter` member of a call's params.
    pub(crate) fn of(params: &Object) -> Result<Self, CdpError> {
        params.optional("filter").map(Self)
    }

    pub(crate) fn is_default(&self) -> bool {
        self.0.is_none()
    }

    /// The first entry that matches decides. With no filter, everything but `browser` and `tab` is wanted.
    pub(crate) fn admits(&self, kind: &str) -> bool {
        match &self.0 {
            None => !matches!(kind, "browser" | "tab"),
            Some(entries) => entries
                .iter()
                .find(|entry| entry.kind.as_deref().is_none_or(|wanted| wanted == kind))
                .is_some_and(|entry| !entry.exclude),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(params: &str) -> Vec<&'static str> {
        let filter = Filter::of(&serde_json::from_str(params).unwrap()).unwrap();
        ["browser", "tab", "page", "worker"]
            .into_iter()
            .filter(|kind| filter.admits(kind))
            .collect()
    }

    #[test]
    fn first_matching_entry_decides() {
        assert_eq!(admitted("{}"), ["page", "worker"]);
        assert_eq!(
            admitted(r#"{"filter":[{}]}"#),
            ["browser", "tab", "page", "worker"]
        );
        assert_eq!(
            admitted(r#"{"filter":[{"type":"page","exclude":true},{}]}"#),
            ["browser", "tab", "worker"]
        );
        assert_eq!(admitted(r#"{"filter":[{"type":"page"}]}"#), ["page"]);
        assert!(admitted(r#"{"filter":[]}"#).is_empty());
    }
}
