//! The programs that a command runs, seen through wrappers and `sh -c`. Internal to tabmux.

use crate::{
    arguments::{assignment, option_value, text_at},
    program_names::bare_name,
    shell::{self, Dialect, Word},
    wrappers,
};

const MAX_DEPTH: usize = 8;
const SHELLS: [&str; 5] = ["sh", "bash", "zsh", "dash", "ksh"];

/// One program, with its arguments.
#[doc(hidden)]
pub struct Invocation {
    /// As it was written.
    pub program: String,
    /// Its file's name in lower case, with no ending of Windows'.
    pub name: String,
    pub args: Vec<String>,
    /// Whether it ends a job that goes to the background.
    pub is_in_background: bool,
}

/// Every program in a shell's text, the wrappers too.
#[doc(hidden)]
pub fn invocations(text: &str, dialect: Dialect) -> Vec<Invocation> {
    let mut found = Vec::new();
    visit_text(text, dialect, 0, &mut found);
    found
}

fn visit_text(text: &str, dialect: Dialect, depth: usize, found: &mut Vec<Invocation>) {
    for command in shell::split(text, dialect) {
        let first = found.len();
        visit(&command.words, depth, found);
        for invocation in &mut found[first..] {
            invocation.is_in_background |= command.background;
        }
    }
}

fn visit(words: &[Word], depth: usize, found: &mut Vec<Invocation>) {
    let Some(start) = words.iter().position(|word| assignment(word).is_none()) else {
        return;
    };
    let words = &words[start..];
    let name = bare_name(text_at(words, 0));
    found.push(Invocation {
        program: words[0].text.clone(),
        name: name.clone(),
        args: words[1..].iter().map(|word| word.text.clone()).collect(),
        is_in_background: false,
    });
    if depth == MAX_DEPTH {
        return;
    }
    if let Some(wrapped) = wrappers::parse(&name, words) {
        visit(wrapped.inner, depth + 1, found);
    } else if SHELLS.contains(&name.as_str())
        && let Some(text) = option_value(words, &["-c", "-lc", "-ec"])
    {
        visit_text(text, Dialect::Posix, depth + 1, found);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_is_only_named_is_not_run() {
        for (text, expected) in [
            ("echo tabmux up", "echo"),
            ("git commit -m 'tabmux up'", "git"),
            ("cd x && A=1 /bin/Tabmux.exe up | jq .", "cd tabmux jq"),
            ("url=$(tabmux up)", "tabmux"),
            ("timeout 5 npx -y tabmux up", "timeout npx tabmux"),
            (
                "tabmux run --only a -- bash -c 'agent-browser open'",
                "tabmux bash agent-browser",
            ),
        ] {
            let found = invocations(text, Dialect::Posix);
            let names: Vec<_> = found
                .into_iter()
                .map(|invocation| invocation.name)
                .collect();
            assert_eq!(names.join(" "), expected, "{text}");
        }
    }
}
