//! Asking the person for help.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tabmux_base::{name::Name, units::Seconds};

use super::is_default;
use crate::schemas;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AskRequest {
    /// What the person should do.
    #[schemars(length(min = 1, max = 2000))]
    pub message: String,
    /// How long to wait, for a day at most.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(alias = "timeout", alias = "timeoutSeconds")]
    #[schemars(extend("x-aliases" = ["timeout", "timeoutSeconds"]))]
    pub timeout_seconds: Option<Seconds>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Ask")]
pub struct AskView {
    pub message: String,
    #[schemars(with = "schemas::Timestamp")]
    pub expires: Timestamp,
    /// Whether this is tabmux's own question, to which Done is the agreement to copy a login.
    #[serde(default)]
    pub is_consent: bool,
    /// The id of the tab that asked, or else of the one at which the agent last acted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tab: Option<String>,
    /// Tells the one who asks that the person could not be notified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
    /// Where the person can answer. It is told only to the one who asks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    pub outcome: Outcome,
    #[serde(default)]
    #[schemars(length(max = 2000))]
    pub note: String,
    /// The message that this answers. If the lease is asking something else by now, the answer is refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub question: Option<String>,
    /// With `done`, the login of the lease's open tabs is saved under this name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep: Option<Name>,
    /// What there is to know of the login that was kept.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("readOnly" = true))]
    pub notices: Vec<String>,
}

impl Answer {
    /// For an ask that has ended in some other way than by the person's answer.
    pub fn without_person(outcome: Outcome) -> Self {
        Self {
            outcome,
            note: String::new(),
            question: None,
            keep: None,
            notices: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Done,
    Declined,
    Timeout,
    /// The one who asked has gone, or the lease has ended.
    Withdrawn,
}
