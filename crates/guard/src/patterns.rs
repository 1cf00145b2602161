//! The pattern file.

use std::{cell::OnceCell, ops::Range};

use regex_lite::{Regex, RegexBuilder};

pub const BUNDLED: &str = include_str!("../patterns.txt");
const HEADERS: [&str; 4] = ["launch", "attach", "parallel", "loop"];

#[derive(Clone, Copy)]
pub(crate) enum Section {
    Launch,
    Attach,
    Parallel,
    Loop,
}

pub struct Patterns {
    sections: [Option<Vec<Pattern>>; 4],
    /// What was not understood, each with its line.
    pub complaints: Vec<String>,
}

/// Compiling every pattern would take longer than the rest of a hook, so each waits until its `clue` is seen.
struct Pattern {
    source: String,
    clue: String,
    regex: OnceCell<Result<Regex, regex_lite::Error>>,
}

impl Patterns {
    /// A section that `custom` lacks is the bundled one.
    pub fn new(custom: Option<&str>) -> Self {
        let mut patterns = Self {
            sections: Default::default(),
            complaints: Vec::new(),
        };
        patterns.add(BUNDLED, false);
        custom.into_iter().for_each(|text| patterns.add(text, true));
        patterns
    }

    fn add(&mut self, text: &str, check: bool) {
        let (mut current, mut replaced, mut complained) = (None, [false; 4], false);
        for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            // A leading space may be meant, so only that of a user's indented line is dropped.
            let line = if check { line.trim() } else { line };
            let name = line
                .strip_prefix('[')
                .and_then(|rest| rest.strip_suffix(']'))
                .map(str::trim);
            if line.is_empty() || line.starts_with('#') {
                continue;
            } else if let Some(name) = name.filter(|name| !name.contains(['[', ']'])) {
                current = HEADERS
                    .iter()
                    .position(|header| header.eq_ignore_ascii_case(name));
                complained = current.is_none();
                match current {
                    Some(index) if !std::mem::replace(&mut replaced[index], true) => {
                        self.sections[index] = Some(Vec::new())
                    }
                    Some(_) => {}
                    None => self.complain(
                        number,
                        &format!("the header {line} is not understood, so its lines are ignored"),
                    ),
                }
            } else if let Some(index) = current {
                let pattern = Pattern {
                    source: line.to_owned(),
                    clue: clue(line),
                    regex: OnceCell::new(),
                };
                match check.then(|| pattern.regex().as_ref().err()).flatten() {
                    Some(error) => self
                        .complaints
                        .push(format!("line {number}: {line} is ignored: {error}")),
                    None => self.sections[index].get_or_insert_default().push(pattern),
                }
            } else if !std::mem::replace(&mut complained, true) {
                self.complain(
                    number,
                    &format!("{line} is under no header, so it is ignored"),
                );
            }
        }
    }

    fn complain(&mut self, line: usize, what: &str) {
        self.complaints.push(format!(
            "line {line}: {what}. The headers are [{}]",
            HEADERS.join("], [")
        ));
    }

    /// The matches in a text that is in lower case, pattern by pattern.
    pub(crate) fn find<'a>(
        &'a self,
        section: Section,
        text: &'a str,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let likely = self.sections[section as usize]
            .iter()
            .flatten()
            .filter(move |pattern| text.contains(&pattern.clue));
        likely
            .flat_map(Pattern::regex)
            .flat_map(|regex| regex.find_iter(text))
            .map(|found| found.range())
    }

    pub(crate) fn matches(&self, section: Section, text: &str) -> bool {
        self.find(section, text).next().is_some()
    }
}

impl Pattern {
    fn regex(&self) -> &Result<Regex, regex_lite::Error> {
        self.regex.get_or_init(|| {
            RegexBuilder::new(&self.source)
                .case_insensitive(true)
                .build()
        })
    }
}

/// The longest plain text that every match must contain. Empty if that is not easy to tell.
fn clue(source: &str) -> String {
    let (mut runs, mut depth, mut chars) = (vec![String::new()], 0, source.chars().peekable());
    while let Some(c) = chars.next() {
        let literal = match c {
            '\\' => match chars.next() {
                Some('x' | 'u' | 'U') => return String::new(),
                next => next.filter(|c| c.is_ascii_punctuation() && !"<>".contains(*c)),
            },
            '[' | '{' => {
                let inside: String = chars
                    .by_ref()
                    .take_while(|end| *end != if c == '[' { ']' } else { '}' })
                    .collect();
                if inside.contains('[') || matches!(&inside[..], "" | "^") || inside.ends_with('\\')
                {
                    return String::new();
                }
                None
            }
            '(' | ')' => {
                depth += if c == '(' { 1 } else { -1 };
                None
            }
            '|' if depth == 0 => return String::new(),
            c => Some(c).filter(|c| c.is_ascii() && !".^$*+?".contains(*c)),
        };
        let optional = chars.peek().is_some_and(|next| "*?{+".contains(*next));
        match (literal.filter(|_| depth == 0 && !optional), runs.last_mut()) {
            (Some(c), Some(run)) => run.push(c.to_ascii_lowercase()),
            _ => runs.push(String::new()),
        }
    }
    runs.into_iter()
        .max_by_key(String::len)
        .filter(|_| !source.contains("(?x"))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn every_bundled_pattern_compiles() {
        assert_eq!(Patterns::new(Some(BUNDLED)).complaints, [""; 0]);
    }

    #[test]
    fn a_file_replaces_its_sections_and_is_told_what_is_wrong() {
        let patterns = Patterns::new(Some(
            "\u{feff}# mine\r\n [ Launch ] \r\n\r\n  ^Kiosk[[:space:]]  \r\n(\r\n[weak]\r\nx\r\n",
        ));
        assert!(
            patterns.matches(Section::Launch, "kiosk --go")
                && !patterns.matches(Section::Launch, "chromium --headless")
        );
        assert!(patterns.matches(Section::Parallel, "make -j8"));
        let [bad, header] = &patterns.complaints[..] else {
            panic!("{:?}", patterns.complaints)
        };
        assert!(
            bad.starts_with("line 5: ( is ignored")
                && header.starts_with("line 6: the header [weak]")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(11), cases: 5000, ..Default::default() })]

        #[test]
        fn the_clue_never_hides_a_match(source in r"([abA.|()?*+\[\]^\\]|\{0,1\}){1,7}", text in r"[ab.|\]]{0,5}") {
            let pattern = Pattern { clue: clue(&source), source, regex: OnceCell::new() };
            if pattern.regex().as_ref().is_ok_and(|regex| regex.is_match(&text)) {
                prop_assert!(text.contains(&pattern.clue), "{}", pattern.clue);
            }
        }
    }
}
