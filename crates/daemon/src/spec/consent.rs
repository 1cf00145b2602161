//! When the person must agree before a login is copied, and where they are asked.

use tabmux_api::types::Consent;
use tabmux_base::config::ConfirmLogins;

use crate::principal::Principal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    None,
    InHost,
    InDashboard,
}

/// `consent` is what `tabmux mcp` says, if the request is its tool's.
pub fn question_for(
    rule: ConfirmLogins,
    consent: Option<Consent>,
    principal: &Principal,
) -> Question {
    match rule {
        ConfirmLogins::Never => Question::None,
        // Any program on another machine could say that the person has agreed there.
        ConfirmLogins::Always if *principal != Principal::Local => Question::InDashboard,
        ConfirmLogins::Always if consent.is_none() => Question::InDashboard,
        ConfirmLogins::Always | ConfirmLogins::Mcp => match consent {
            None | Some(Consent::Given) => Question::None,
            Some(Consent::InHost) => Question::InHost,
            Some(Consent::InDashboard) => Question::InDashboard,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_local_user_can_vouch_for_an_agreement_that_is_always_needed() {
        use ConfirmLogins::{Always, Mcp, Never};
        let local = Principal::Local;
        let remote = Principal::Open;
        let cases = [
            (Never, Some(Consent::InDashboard), &local, Question::None),
            (Mcp, None, &local, Question::None),
            (Mcp, Some(Consent::InHost), &remote, Question::InHost),
            (
                Mcp,
                Some(Consent::InDashboard),
                &local,
                Question::InDashboard,
            ),
            (Mcp, Some(Consent::Given), &remote, Question::None),
            (Always, None, &local, Question::InDashboard),
            (Always, Some(Consent::InHost), &local, Question::InHost),
            (Always, Some(Consent::Given), &local, Question::None),
            (
                Always,
                Some(Consent::InHost),
                &remote,
                Question::InDashboard,
            ),
            (Always, Some(Consent::Given), &remote, Question::InDashboard),
        ];
        for (rule, consent, principal, expected) in cases {
            let question = question_for(rule, consent, principal);
            assert_eq!(question, expected, "{rule:?} {consent:?} {principal}");
        }
    }
}
