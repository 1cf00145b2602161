//! Reads a script in JavaScript, Python or the like: where it launches a browser, and whether that happens many times.
//!
//! This is no parser. It blanks comments and prose, and goes by brackets and indentation.

use std::{ops::Range, sync::LazyLock};

use regex_lite::Regex;

use crate::patterns::{Patterns, Section};

const MOST_SITES: usize = 20;

pub(crate) struct Code<'a> {
    source: &'a str,
    /// In lower case, with the same offsets, and without comments and prose.
    pub text: String,
    strings: Vec<Range<usize>>,
    /// Whether `#` starts a comment and indentation shows the structure.
    indented: bool,
}

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl<'a> Code<'a> {
    pub(crate) fn new(source: &'a str, indented: bool) -> Self {
        let (mut text, mut strings, mut at) =
            (source.to_ascii_lowercase().into_bytes(), Vec::new(), 0);
        let bytes = source.as_bytes();
        let end_of = |from: usize, mark: &str, multiline: bool| {
            let mut end = from;
            while end < bytes.len()
                && !bytes[end..].starts_with(mark.as_bytes())
                && (multiline || bytes[end] != b'\n')
            {
                end += 1 + usize::from(bytes[end] == b'\\' && mark != "\n");
            }
            end.min(bytes.len())
        };
        let marks: &[_] = if indented {
            &[
                ("#", "\n"),
                ("\"\"\"", "\"\"\""),
                ("'''", "'''"),
                ("\"", "\""),
                ("'", "'"),
            ]
        } else {
            &[
                ("//", "\n"),
                ("/*", "*/"),
                ("`", "`"),
                ("\"", "\""),
                ("'", "'"),
            ]
        };
        while at < bytes.len() {
            let Some((open, close)) = marks
                .iter()
                .find(|(open, _)| bytes[at..].starts_with(open.as_bytes()))
            else {
                at += 1;
                continue;
            };
            let inside =
                at + open.len()..end_of(at + open.len(), close, close.len() > 1 || *close == "`");
            // A string of one word is a module's name, an option or an address.
            if open != close
                || bytes[inside.clone()]
                    .iter()
                    .any(|byte| b" \n()[]{}".contains(byte))
            {
                text[inside.clone()].fill(b' ');
            }
            at = inside.end + close.len();
            strings.extend(Some(inside).filter(|_| open == close));
        }
        text.iter_mut()
            .filter(|byte| !byte.is_ascii())
            .for_each(|byte| *byte = b'_');
        Self {
            source,
            text: String::from_utf8(text).unwrap_or_default(),
            strings,
            indented,
        }
    }

    /// Where each launch's match ends.
    pub(crate) fn launches(&self, patterns: &Patterns) -> Vec<usize> {
        let mut ends: Vec<_> = patterns
            .find(Section::Launch, &self.text)
            .map(|found| found.end)
            .take(MOST_SITES)
            .collect();
        ends.sort_unstable();
        ends.dedup();
        ends
    }

    /// The call that ends at `end`, as it was written.
    pub(crate) fn callee(&self, end: usize) -> &str {
        let end = self.text[..end].trim_end_matches('(').len();
        let start = self.text[..end]
            .trim_end_matches(|c| is_name(c) || c == '.')
            .len();
        self.source
            .get(start.max(end.saturating_sub(60))..end)
            .unwrap_or_default()
    }

    pub(crate) fn mentions_stand_in(&self) -> bool {
        self.source.contains("tabmux-chrome")
            || self.source.contains("tabmux") && self.source.contains("chrome-path")
    }

    /// Whether what lies between two launches makes them alternatives.
    pub(crate) fn branches(&self, between: Range<usize>) -> bool {
        let words = [
            "else", "elif", "catch", "except", "rescue", "case", "return", "def", "function",
        ];
        let text = &self.text[between];
        text.contains(" : ")
            || text
                .split(|c| !is_name(c))
                .any(|word| words.contains(&word))
    }

    /// The heads of the blocks and calls around a place, innermost first.
    fn heads(&self, place: usize) -> Vec<&str> {
        let (before, mut heads, mut depth) = (&self.text[..place], Vec::new(), 0_usize);
        let mut open: Option<usize> = None;
        for (at, byte) in before.bytes().enumerate().rev() {
            let opens = b"([{".contains(&byte);
            if depth == 0
                && (opens || b";\n}".contains(&byte))
                && let Some(end) =
                    open.take_if(|end| !self.text[at + 1..*end].trim().is_empty() || byte != b'\n')
            {
                heads.push(&self.text[at + 1..=end]);
            }
            if opens && depth == 0 {
                open = Some(at);
            }
            depth = depth.saturating_sub(opens.into()) + usize::from(b")]}".contains(&byte));
        }
        heads.extend(open.map(|end| &self.text[..=end]));
        let start = before.rfind('\n').map_or(0, |at| at + 1);
        let line = self.text[start..].lines().next().unwrap_or_default();
        if !self.indented {
            // A loop with no braces.
            heads.splice(..0, before[start..].rsplit([';', '{', '}']).next());
            return heads;
        }
        let indent = |line: &str| line.len() - line.trim_start().len();
        let mut least = indent(line);
        heads.push(line);
        for line in before[..start]
            .lines()
            .rev()
            .filter(|line| !line.trim().is_empty())
        {
            if indent(line) < least {
                least = indent(line);
                heads.push(line);
            }
        }
        heads
    }

    /// The places where a name is used, other than to define, import or export it.
    fn uses(&self, name: &str) -> Vec<usize> {
        let is_use = |at: &usize| {
            let (before, after) = (&self.text[..*at], self.text[at + name.len()..].trim_start());
            let line = before.rsplit('\n').next().unwrap_or_default().trim_start();
            let declares = ["def ", "function ", "func "]
                .iter()
                .any(|word| before.ends_with(word))
                || ["import ", "from ", "export {", "module.exports"]
                    .iter()
                    .any(|word| line.starts_with(word));
            !before.ends_with(is_name) && !declares && after.starts_with(['(', ',', ')'])
        };
        self.text
            .match_indices(name)
            .map(|(at, _)| at)
            .filter(is_use)
            .take(MOST_SITES)
            .collect()
    }

    fn function_named_by(head: &str) -> Option<&str> {
        static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"\b(?:def|function|func) (\w+)|\b(\w+) ?= ?(?:async )?(?:function\b|(?:\(.*\)|\w+)(?::.*)? ?=>)",
            )
            .expect("a valid pattern")
        });
        DEFINITION
            .captures(head)?
            .iter()
            .skip(1)
            .flatten()
            .next()
            .map(|name| name.as_str())
    }

    /// Whether the code at a place runs in a loop, or in a function that is called in one or more than once.
    pub(crate) fn is_repeated(&self, place: usize, patterns: &Patterns, calls_deep: u8) -> bool {
        let mut conditional = false;
        for head in self.heads(place) {
            if patterns.matches(Section::Loop, head) {
                return true;
            }
            // As in `if (!browser) browser = await launch()`, which launches once however often it is called.
            conditional |= ["if ", "if(", "??", "||="]
                .iter()
                .any(|word| head.contains(word));
            if let Some(name) = Self::function_named_by(head) {
                let uses = self.uses(name);
                let twice = uses.windows(2).any(|pair| !self.branches(pair[0]..pair[1]));
                let looped = || {
                    calls_deep > 0
                        && uses
                            .iter()
                            .take(3)
                            .any(|at| self.is_repeated(*at, patterns, calls_deep - 1))
                };
                return !conditional && (twice || looped());
            }
        }
        false
    }

    /// Whether the code at a place runs when the script that starts at `main` does.
    pub(crate) fn is_reached(&self, place: usize, main: usize, calls_deep: u8) -> bool {
        if place >= main {
            return true;
        }
        let heads = self.heads(place);
        match heads
            .iter()
            .rev()
            .find_map(|head| Self::function_named_by(head))
        {
            Some(name) => {
                calls_deep > 0
                    && self
                        .uses(name)
                        .iter()
                        .rev()
                        .take(3)
                        .any(|at| self.is_reached(*at, main, calls_deep - 1))
            }
            None => heads
                .iter()
                .all(|head| !head.contains("__main__") && !head.contains("class ")),
        }
    }

    fn strings_in(&self, range: Range<usize>) -> impl Iterator<Item = &'a str> {
        let first = self
            .strings
            .partition_point(|string| string.start < range.start);
        self.strings[first..]
            .iter()
            .take_while(move |string| string.end <= range.end)
            .filter_map(|string| self.source.get(string.clone()))
    }

    /// The commands that it starts, each with its place and the strings that make it up.
    pub(crate) fn subprocesses(&self) -> Vec<(usize, Vec<&'a str>)> {
        let can = [
            "child_process",
            "subprocess",
            "os.system",
            "os/exec",
            "execa",
        ]
        .iter()
        .any(|name| self.text.contains(name));
        let starters = [
            "exec", "spawn", "run", "call", "check_", "popen", "system", "command",
        ];
        let opens = self
            .text
            .match_indices('(')
            .map(|(at, _)| at)
            .take_while(|_| can)
            .filter(|at| {
                let name = self.text[..*at]
                    .rsplit(|c| !is_name(c))
                    .next()
                    .unwrap_or_default();
                starters.iter().any(|start| name.starts_with(start))
            });
        let strings = |at: usize| {
            self.strings_in(at..at + self.text[at..].find([')', ']']).unwrap_or(0))
                .collect()
        };
        opens.take(100).map(|at| (at, strings(at))).collect()
    }

    /// The modules that it imports from its own project, as paths from its folder, perhaps without their ending.
    pub(crate) fn imports(&self) -> Vec<String> {
        if self.indented {
            let modules = self.source.lines().filter_map(|line| {
                line.strip_prefix("from ")
                    .or(line.strip_prefix("import "))?
                    .split(' ')
                    .next()
            });
            return modules
                .map(|module| module.trim_start_matches('.').replace('.', "/"))
                .collect();
        }
        let is_import = |string: &&Range<usize>| {
            let before = self.text[..string.start - 1].trim_end();
            ["from", "import", "import(", "require("]
                .iter()
                .any(|word| before.ends_with(word))
        };
        let modules = self
            .strings
            .iter()
            .filter(is_import)
            .filter_map(|string| self.source.get(string.clone()));
        modules
            .filter(|module| module.starts_with('.'))
            .map(String::from)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(13), cases: 500, ..Default::default() })]

        #[test]
        fn any_text_can_be_read(source in r#"([ é\n\\'"`(){}#;]|//|/\*|def f|f\(|import |subprocess.run\(|chromium.launch\(){0,20}"#, indented: bool) {
            let (code, patterns) = (Code::new(&source, indented), Patterns::new(None));
            prop_assert_eq!(code.text.len(), source.len());
            _ = (code.imports(), code.subprocesses());
            for end in code.launches(&patterns) {
                prop_assert!(source.contains(code.callee(end)));
                _ = (code.is_repeated(end - 1, &patterns, 2), code.is_reached(end - 1, source.len(), 2));
            }
        }
    }
}
