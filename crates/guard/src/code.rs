//! Reads a script in JavaScript, Python or the like: where it launches a browser, what it runs and what it imports.
//!
//! This is no parser. It blanks comments and prose, and goes by brackets and indentation. Every offset is in bytes, and
//! holds for both the source and the masked text.

mod control_flow;
mod masking;

use std::ops::Range;

use crate::{
    arguments::is_identifier_char,
    patterns::{Patterns, Section},
    text::{contains_any, ends_with_any, starts_with_any},
};

/// How many launches, or uses of one function, are looked at.
const MAX_MATCHES: usize = 20;
const MAX_SUBPROCESSES: usize = 100;
const MAX_CALLEE_BYTES: usize = 60;

/// A script that mentions none of these is taken to start no process.
const SUBPROCESS_MODULES: [&str; 5] = [
    "child_process",
    "subprocess",
    "os.system",
    "os/exec",
    "execa",
];

/// How the names of the functions that start a process begin.
const SUBPROCESS_FUNCTIONS: [&str; 8] = [
    "exec", "spawn", "run", "call", "check_", "popen", "system", "command",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Syntax {
    /// As in Python and Ruby, `#` starts a comment and indentation shows the structure.
    Indented,
    /// As in JavaScript, `//` starts a comment and braces show the structure.
    Braced,
}

pub(crate) struct Code<'a> {
    source: &'a str,
    /// The source in lower case, with spaces in place of comments and prose.
    pub masked: String,
    /// Where the contents of the string literals are, in order.
    strings: Vec<Range<usize>>,
    syntax: Syntax,
}

/// A call that starts a process.
pub(crate) struct Subprocess<'a> {
    pub offset: usize,
    /// The string literals among its first arguments.
    pub strings: Vec<&'a str>,
}

impl<'a> Code<'a> {
    pub(crate) fn new(source: &'a str, syntax: Syntax) -> Self {
        let (masked, strings) = masking::mask(source, syntax);
        Self {
            source,
            masked,
            strings,
            syntax,
        }
    }

    /// Where each launch's match ends, in order.
    pub(crate) fn launch_ends(&self, patterns: &Patterns) -> Vec<usize> {
        let matches = patterns
            .find(Section::Launch, &self.masked)
            .take(MAX_MATCHES);
        let mut ends: Vec<_> = matches.map(|found| found.end).collect();
        ends.sort_unstable();
        ends.dedup();
        ends
    }

    /// The name of the function whose call ends at `end`, as it was written, such as `chromium.launch`.
    pub(crate) fn callee(&self, end: usize) -> &str {
        let through_name = self.masked[..end].trim_end_matches('(');
        let before_name = through_name.trim_end_matches(|c| is_identifier_char(c) || c == '.');
        let end = through_name.len();
        let start = before_name.len().max(end.saturating_sub(MAX_CALLEE_BYTES));
        self.source.get(start..end).unwrap_or_default()
    }

    /// Whether any of these words, which must be in lower case, is outside comments and prose.
    pub(crate) fn mentions_any(&self, words: &[&str]) -> bool {
        contains_any(&self.masked, words)
    }

    pub(crate) fn mentions_stand_in(&self) -> bool {
        if self.source.contains("tabmux-chrome") {
            return true;
        }
        self.source.contains("tabmux") && self.source.contains("chrome-path")
    }

    pub(crate) fn subprocesses(&self) -> Vec<Subprocess<'a>> {
        let mut subprocesses = Vec::new();
        if !self.mentions_any(&SUBPROCESS_MODULES) {
            return subprocesses;
        }
        for (offset, _) in self.masked.match_indices('(') {
            let function = trailing_identifier(&self.masked[..offset]);
            if !starts_with_any(function, &SUBPROCESS_FUNCTIONS) {
                continue;
            }
            let length = self.masked[offset..].find([')', ']']).unwrap_or(0);
            let strings = self.strings_in(offset..offset + length);
            subprocesses.push(Subprocess { offset, strings });
            if subprocesses.len() == MAX_SUBPROCESSES {
                break;
            }
        }
        subprocesses
    }

    fn strings_in(&self, range: Range<usize>) -> Vec<&'a str> {
        let first = self
            .strings
            .partition_point(|string| string.start < range.start);
        let mut texts = Vec::new();
        for string in &self.strings[first..] {
            if string.end > range.end {
                break;
            }
            if let Some(text) = self.source.get(string.clone()) {
                texts.push(text);
            }
        }
        texts
    }

    /// The modules that it imports from its own project, as paths from its folder, perhaps without their ending.
    pub(crate) fn imports(&self) -> Vec<String> {
        match self.syntax {
            Syntax::Indented => self.python_imports(),
            Syntax::Braced => self.javascript_imports(),
        }
    }

    fn python_imports(&self) -> Vec<String> {
        let mut modules = Vec::new();
        for line in self.source.lines() {
            let mut words = line.split(' ');
            if let Some("from" | "import") = words.next()
                && let Some(module) = words.next()
            {
                modules.push(module.trim_start_matches('.').replace('.', "/"));
            }
        }
        modules
    }

    fn javascript_imports(&self) -> Vec<String> {
        let mut modules = Vec::new();
        for string in &self.strings {
            let opening_quote = string.start - 1;
            let before = self.masked[..opening_quote].trim_end();
            if ends_with_any(before, &["from", "import", "import(", "require("])
                && let Some(module) = self.source.get(string.clone())
                && module.starts_with('.')
            {
                modules.push(module.to_owned());
            }
        }
        modules
    }
}

fn trailing_identifier(text: &str) -> &str {
    let start = text.trim_end_matches(is_identifier_char).len();
    &text[start..]
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(13),
            cases: 500,
            ..Default::default()
        })]

        #[test]
        fn any_text_can_be_read(
            source in r#"([ é\n\\'"`(){}#;]|//|/\*|def f|f\(|import |subprocess.run\(|chromium.launch\(){0,20}"#,
            syntax in prop::sample::select(&[Syntax::Indented, Syntax::Braced]),
        ) {
            let code = Code::new(&source, syntax);
            let patterns = Patterns::new(None);
            prop_assert_eq!(code.masked.len(), source.len());
            // The calls whose results are unused must not panic.
            code.imports();
            code.subprocesses();
            for end in code.launch_ends(&patterns) {
                prop_assert!(source.contains(code.callee(end)));
                code.is_repeated(end - 1, &patterns);
                code.is_reached(end - 1, source.len());
            }
        }
    }
}
