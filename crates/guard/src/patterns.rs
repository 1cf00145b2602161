//! The pattern file.

mod required_text;

use std::{cell::OnceCell, ops::Range};

use regex_lite::{Regex, RegexBuilder};

use self::required_text::required_text;
use crate::text::normalized;

pub const BUNDLED: &str = include_str!("../patterns.txt");

/// The names of the sections, in the order of [`Section`].
const HEADERS: [&str; 4] = ["launch", "attach", "parallel", "loop"];

#[derive(Clone, Copy)]
pub(crate) enum Section {
    Launch,
    Attach,
    Parallel,
    Loop,
}

pub struct Patterns {
    sections: [Vec<Pattern>; 4],
    /// What was not understood, each with its line.
    pub complaints: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Bundled,
    Custom,
}

/// Where in a file the next line is.
enum Position {
    BeforeHeaders,
    /// Holds the section's index.
    InSection(usize),
    /// The lines up to the next header are ignored, and a complaint has been made about them.
    Skipping,
}

impl Patterns {
    /// Reads the text of a user's pattern file. A section that it lacks is the bundled one.
    pub fn new(custom: Option<&str>) -> Self {
        let mut patterns = Self {
            sections: Default::default(),
            complaints: Vec::new(),
        };
        patterns.add_file(BUNDLED, Origin::Bundled);
        match custom {
            // UTF-16 without a byte order mark passes for UTF-8, with a NUL beside each letter.
            Some(text) if text.contains('\0') => {
                let complaint =
                    "it has NUL bytes, as UTF-16 does; it must be a UTF-8 file, and is ignored";
                patterns.complaints.push(complaint.to_owned());
            }
            Some(text) => patterns.add_file(&normalized(text), Origin::Custom),
            None => {}
        }
        patterns
    }

    fn add_file(&mut self, text: &str, origin: Origin) {
        let mut position = Position::BeforeHeaders;
        let mut is_replaced = [false; 4];
        for (line, number) in text.lines().zip(1..) {
            // A bundled pattern may start with a space on purpose. In a user's file that is taken for indentation.
            let line = match origin {
                Origin::Bundled => line,
                // Files that were joined may each have brought a byte order mark.
                Origin::Custom => line.trim_start_matches('\u{feff}').trim(),
            };
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            if let Some(name) = header_name(line) {
                let Some(index) = section_index(name) else {
                    let problem =
                        format!("the header {line} is not understood, so its lines are ignored");
                    self.complain_about_header(number, &problem);
                    position = Position::Skipping;
                    continue;
                };
                if !is_replaced[index] {
                    self.sections[index].clear();
                    is_replaced[index] = true;
                }
                position = Position::InSection(index);
                continue;
            }
            match position {
                Position::InSection(index) => self.add_pattern(index, line, number, origin),
                Position::BeforeHeaders => {
                    let problem = format!("{line} is under no header, so it is ignored");
                    self.complain_about_header(number, &problem);
                    position = Position::Skipping;
                }
                Position::Skipping => {}
            }
        }
    }

    fn add_pattern(&mut self, section: usize, line: &str, number: usize, origin: Origin) {
        let pattern = Pattern::new(line);
        // A test compiles the bundled patterns, so that no hook has to.
        if origin == Origin::Custom
            && let Err(error) = pattern.regex()
        {
            self.complaints
                .push(format!("line {number}: {line} is ignored: {error}"));
            return;
        }
        self.sections[section].push(pattern);
    }

    fn complain_about_header(&mut self, number: usize, problem: &str) {
        let headers = HEADERS.join("], [");
        self.complaints.push(format!(
            "line {number}: {problem}. The headers are [{headers}]"
        ));
    }

    /// The matches in a text that is in lower case, pattern by pattern. A pattern is tried only when its matches are
    /// asked for.
    pub(crate) fn find<'a>(
        &'a self,
        section: Section,
        text: &'a str,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        self.sections[section as usize]
            .iter()
            .filter_map(|pattern| pattern.regex_for(text))
            .flat_map(|regex| regex.find_iter(text))
            .map(|found| found.range())
    }

    pub(crate) fn matches(&self, section: Section, text: &str) -> bool {
        self.find(section, text).next().is_some()
    }
}

/// The name in a line such as `[launch]`. A line with more brackets is a pattern.
fn header_name(line: &str) -> Option<&str> {
    let name = line.strip_prefix('[')?.strip_suffix(']')?;
    if name.contains(['[', ']']) {
        return None;
    }
    Some(name.trim())
}

fn section_index(name: &str) -> Option<usize> {
    HEADERS
        .iter()
        .position(|header| header.eq_ignore_ascii_case(name))
}

/// Compiling every pattern would take longer than the rest of a hook, so each is compiled only once its
/// `required_text` has been seen.
struct Pattern {
    source: String,
    required_text: String,
    regex: OnceCell<Result<Regex, regex_lite::Error>>,
}

impl Pattern {
    fn new(source: &str) -> Self {
        Self {
            source: source.to_owned(),
            required_text: required_text(source),
            regex: OnceCell::new(),
        }
    }

    fn regex(&self) -> &Result<Regex, regex_lite::Error> {
        self.regex.get_or_init(|| {
            RegexBuilder::new(&self.source)
                .case_insensitive(true)
                .build()
        })
    }

    /// The regular expression, unless it is plain that it cannot match `text`.
    fn regex_for(&self, text: &str) -> Option<&Regex> {
        if !text.contains(&self.required_text) {
            return None;
        }
        // A user's pattern that does not compile was left out, with a complaint.
        self.regex().as_ref().ok()
    }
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
        let file =
            "\u{feff}# mine\r\n [ Launch ] \r\n\r\n  ^Kiosk[[:space:]]  \r\n(\r\n[weak]\r\nx\r\n";
        let patterns = Patterns::new(Some(file));
        assert!(patterns.matches(Section::Launch, "kiosk --go"));
        assert!(!patterns.matches(Section::Launch, "chromium --headless"));
        assert!(patterns.matches(Section::Parallel, "make -j8"));

        let [bad_pattern, bad_header] = &patterns.complaints[..] else {
            panic!("{:?}", patterns.complaints)
        };
        assert!(bad_pattern.starts_with("line 5: ( is ignored"));
        assert!(bad_header.starts_with("line 6: the header [weak]"));
    }

    #[test]
    fn any_line_end_gives_the_same_patterns_and_line_numbers() {
        let lines = [
            "# mine",
            "[launch]",
            "^kiosk",
            "",
            "(",
            "\u{feff}[parallel]",
            "^fanout",
        ];
        for line_end in ["\n", "\r\n", "\r"] {
            let patterns = Patterns::new(Some(&lines.join(line_end)));
            assert!(patterns.matches(Section::Launch, "kiosk"), "{line_end:?}");
            assert!(
                patterns.matches(Section::Parallel, "fanout"),
                "{line_end:?}"
            );
            assert_eq!(patterns.complaints.len(), 1, "{line_end:?}");
            assert!(
                patterns.complaints[0].starts_with("line 5: ("),
                "{line_end:?}"
            );
        }
    }

    #[test]
    fn utf_16_is_named_and_leaves_the_bundled_patterns() {
        let units = "# mine\r[launch]\r^kiosk".encode_utf16();
        let bytes = units.flat_map(u16::to_le_bytes).collect();
        let patterns = Patterns::new(Some(&String::from_utf8(bytes).unwrap()));
        assert_eq!(patterns.complaints.len(), 1);
        assert!(patterns.complaints[0].contains("UTF-16"));
        assert!(patterns.matches(Section::Launch, "chromium --headless"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(11),
            cases: 5000,
            ..Default::default()
        })]

        #[test]
        fn the_required_text_never_hides_a_match(
            source in r"([abA.|()?*+\[\]^\\]|\{0,1\}){1,7}",
            text in r"[ab.|\]]{0,5}",
        ) {
            let pattern = Pattern::new(&source);
            if let Ok(regex) = pattern.regex()
                && regex.is_match(&text)
            {
                prop_assert!(text.contains(&pattern.required_text), "{}", pattern.required_text);
            }
        }
    }
}
