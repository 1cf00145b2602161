//! Blanks a script's comments and prose, so that no pattern matches what only talks about a launch.

use std::ops::Range;

use super::Syntax;

/// The marks around a comment or a string literal.
struct Delimiters {
    open: &'static str,
    close: &'static str,
}

/// Longer marks come first, since each is tried as a prefix.
const INDENTED_DELIMITERS: [Delimiters; 5] = [
    Delimiters::comment("#", "\n"),
    Delimiters::string("\"\"\""),
    Delimiters::string("'''"),
    Delimiters::string("\""),
    Delimiters::string("'"),
];

const BRACED_DELIMITERS: [Delimiters; 5] = [
    Delimiters::comment("//", "\n"),
    Delimiters::comment("/*", "*/"),
    Delimiters::string("`"),
    Delimiters::string("\""),
    Delimiters::string("'"),
];

/// Gives the masked text, and where the contents of the string literals are. The text is ASCII in lower case, and has
/// the same offsets as the source.
pub(super) fn mask(source: &str, syntax: Syntax) -> (String, Vec<Range<usize>>) {
    let all_delimiters = match syntax {
        Syntax::Indented => &INDENTED_DELIMITERS,
        Syntax::Braced => &BRACED_DELIMITERS,
    };
    let bytes = source.as_bytes();
    let mut masked = bytes.to_ascii_lowercase();
    let mut strings = Vec::new();
    let mut offset = 0;
    while offset < bytes.len() {
        let rest = &bytes[offset..];
        let Some(delimiters) = all_delimiters
            .iter()
            .find(|delimiters| delimiters.opens(rest))
        else {
            offset += 1;
            continue;
        };
        let start = offset + delimiters.open.len();
        let end = delimiters.find_end(bytes, start);
        if !delimiters.is_string() || is_prose(&bytes[start..end]) {
            masked[start..end].fill(b' ');
        }
        if delimiters.is_string() {
            strings.push(start..end);
        }
        offset = end + delimiters.close.len();
    }

    // With ASCII alone, the text can be cut at any offset.
    for byte in &mut masked {
        if !byte.is_ascii() {
            *byte = b'_';
        }
    }
    let masked = String::from_utf8(masked).expect("only ASCII is left");
    (masked, strings)
}

/// A string of one word is no prose: it is a module's name, an option or an address.
fn is_prose(content: &[u8]) -> bool {
    content.iter().any(|byte| b" \n()[]{}".contains(byte))
}

impl Delimiters {
    const fn comment(open: &'static str, close: &'static str) -> Self {
        Self { open, close }
    }

    const fn string(quote: &'static str) -> Self {
        Self {
            open: quote,
            close: quote,
        }
    }

    fn is_string(&self) -> bool {
        self.open == self.close
    }

    fn opens(&self, text: &[u8]) -> bool {
        text.starts_with(self.open.as_bytes())
    }

    /// Where the content that begins at `start` ends. One that is never closed ends with its line, or with the source
    /// if it may span lines.
    fn find_end(&self, bytes: &[u8], start: usize) -> usize {
        let may_span_lines = self.close.len() > 1 || self.close == "`";
        let has_escapes = self.close != "\n";
        let mut end = start;
        while end < bytes.len() {
            if bytes[end..].starts_with(self.close.as_bytes()) {
                return end;
            }
            match bytes[end] {
                b'\n' if !may_span_lines => return end,
                b'\\' if has_escapes => end += 2,
                _ => end += 1,
            }
        }
        bytes.len()
    }
}
