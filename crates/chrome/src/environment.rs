//! Environment variables as a value, so that a client's can stand in for this process's own.

use std::collections::BTreeMap;

use tabmux_os::Os;

/// Environment variables, by name.
pub type Env = BTreeMap<String, String>;

/// This process's environment, less what is not UTF-8.
pub fn own_env() -> Env {
    let mut env = Env::new();
    for (name, value) in std::env::vars_os() {
        if let Ok(name) = name.into_string()
            && let Ok(value) = value.into_string()
        {
            env.insert(name, value);
        }
    }
    env
}

/// Whether a process with this environment can show a window.
pub fn has_display(os: Os, env: &Env) -> bool {
    let is_set = |name: &str| variable(os, env, name).is_some();
    match os {
        Os::Linux => is_set("DISPLAY") || is_set("WAYLAND_DISPLAY"),
        Os::MacOs | Os::Windows => !is_set("SSH_CONNECTION"),
    }
}

/// The value of a variable that is set and not empty.
pub(crate) fn variable<'a>(os: Os, env: &'a Env, name: &str) -> Option<&'a str> {
    let value = match env.get(name) {
        Some(value) => value,
        // Windows ignores the case of names, and Git Bash does change it.
        None if os == Os::Windows => {
            let (_, value) = env
                .iter()
                .find(|(other, _)| other.eq_ignore_ascii_case(name))?;
            value
        }
        None => return None,
    };
    let value = value.trim();
    if value.is_empty() { None } else { Some(value) }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn env(pairs: &[(&str, &str)]) -> Env {
        let mut env = Env::new();
        for (name, value) in pairs {
            env.insert((*name).to_owned(), (*value).to_owned());
        }
        env
    }

    #[test]
    fn linux_needs_a_display_server_and_the_others_a_local_session() {
        for (os, variables, expected) in [
            (Os::Linux, env(&[("WAYLAND_DISPLAY", "wayland-0")]), true),
            (Os::Linux, env(&[("DISPLAY", "")]), false),
            (Os::MacOs, env(&[]), true),
            (Os::Windows, env(&[("SSH_CONNECTION", "a 1 b 22")]), false),
        ] {
            assert_eq!(
                has_display(os, &variables),
                expected,
                "{os:?} {variables:?}"
            );
        }
    }
}
