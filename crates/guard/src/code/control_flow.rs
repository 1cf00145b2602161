//! Guesses whether a place in a script runs at all, and whether it runs many times.

use std::{ops::Range, sync::LazyLock};

use regex_lite::Regex;

use super::{Code, MAX_MATCHES, Syntax};
use crate::{
    arguments::is_identifier_char,
    patterns::{Patterns, Section},
    text::{contains_any, ends_with_any, starts_with_any},
};

/// Through how many levels of callers a loop is looked for.
const REPETITION_DEPTH: u8 = 3;
/// Through how many levels of callers the way to the main script is looked for.
const REACHABILITY_DEPTH: u8 = 2;
/// How many callers of one function are followed.
const MAX_CALLERS: usize = 3;

/// With one of these between them, two places are not on one straight path.
const BRANCH_WORDS: [&str; 9] = [
    "else", "elif", "catch", "except", "rescue", "case", "return", "def", "function",
];

/// The function's name is in the first group for `def name`, and in the second for `name = () =>`.
static FUNCTION_DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\b(?:def|function|func) (\w+)|\b(\w+) ?= ?(?:async )?(?:function\b|(?:\(.*\)|\w+)(?::.*)? ?=>)";
    Regex::new(pattern).expect("a valid pattern")
});

impl Code<'_> {
    /// Whether what lies between two places makes them alternatives.
    pub(crate) fn has_branch(&self, between: Range<usize>) -> bool {
        let text = &self.masked[between];
        let has_ternary = text.contains(" : ");
        let mut words = text.split(|c| !is_identifier_char(c));
        has_ternary || words.any(|word| BRANCH_WORDS.contains(&word))
    }

    /// Whether the code at `offset` runs in a loop, or in a function that is called in one or more than once.
    pub(crate) fn is_repeated(&self, offset: usize, patterns: &Patterns) -> bool {
        self.is_repeated_within(offset, patterns, REPETITION_DEPTH)
    }

    fn is_repeated_within(&self, offset: usize, patterns: &Patterns, depth: u8) -> bool {
        let mut is_conditional = false;
        for header in self.enclosing_headers(offset) {
            if patterns.matches(Section::Loop, header) {
                return true;
            }
            // `if (!browser) browser = await launch()` launches once, however often its function is called.
            if contains_any(header, &["if ", "if(", "??", "||="]) {
                is_conditional = true;
            }
            if let Some(function) = defined_function(header) {
                return !is_conditional && self.is_called_repeatedly(function, patterns, depth);
            }
        }
        false
    }

    fn is_called_repeatedly(&self, function: &str, patterns: &Patterns, depth: u8) -> bool {
        let uses = self.uses_of(function);
        for pair in uses.windows(2) {
            if !self.has_branch(pair[0]..pair[1]) {
                return true;
            }
        }
        if depth == 0 {
            return false;
        }
        let mut callers = uses.into_iter().take(MAX_CALLERS);
        callers.any(|caller| self.is_repeated_within(caller, patterns, depth - 1))
    }

    /// Whether the code at `offset` runs when the main script does. The text before `main_start` is that of the modules
    /// that it imports.
    pub(crate) fn is_reached(&self, offset: usize, main_start: usize) -> bool {
        self.is_reached_within(offset, main_start, REACHABILITY_DEPTH)
    }

    fn is_reached_within(&self, offset: usize, main_start: usize, depth: u8) -> bool {
        if offset >= main_start {
            return true;
        }
        let headers = self.enclosing_headers(offset);
        let outermost_function = headers.iter().copied().rev().find_map(defined_function);
        let Some(function) = outermost_function else {
            // A module's top level runs when it is imported, apart from its classes and its own main block.
            return !headers
                .iter()
                .any(|header| contains_any(header, &["__main__", "class "]));
        };
        if depth == 0 {
            return false;
        }
        // The last uses are the ones that may be in the main script.
        let mut callers = self.uses_of(function).into_iter().rev().take(MAX_CALLERS);
        callers.any(|caller| self.is_reached_within(caller, main_start, depth - 1))
    }

    /// The headers of the blocks and calls around `offset`, such as `for (…) {` or `def main():`, innermost first.
    fn enclosing_headers(&self, offset: usize) -> Vec<&str> {
        let mut headers = self.bracket_headers(offset);
        let line_start = match self.masked[..offset].rfind('\n') {
            Some(newline) => newline + 1,
            None => 0,
        };
        match self.syntax {
            Syntax::Indented => headers.extend(self.indentation_headers(line_start)),
            Syntax::Braced => {
                // The statement itself may start with a loop that has no braces.
                let line_so_far = &self.masked[line_start..offset];
                let statement = line_so_far
                    .rsplit([';', '{', '}'])
                    .next()
                    .unwrap_or_default();
                headers.insert(0, statement);
            }
        }
        headers
    }

    /// For each bracket that is open at `offset`, the text from the start of its statement through the bracket.
    fn bracket_headers(&self, offset: usize) -> Vec<&str> {
        let mut headers = Vec::new();
        // The walk goes backwards, so this counts the closing brackets whose opening ones are still to come.
        let mut depth = 0_usize;
        // This is the open bracket whose header's start is being looked for.
        let mut open_bracket: Option<usize> = None;
        for (position, byte) in self.masked[..offset].bytes().enumerate().rev() {
            let is_opener = b"([{".contains(&byte);
            let is_boundary = is_opener || b";\n}".contains(&byte);
            if depth == 0
                && is_boundary
                && let Some(bracket) = open_bracket
            {
                // A bracket that starts its line has its header on an earlier one.
                let starts_line =
                    byte == b'\n' && self.masked[position + 1..bracket].trim().is_empty();
                if !starts_line {
                    headers.push(&self.masked[position + 1..=bracket]);
                    open_bracket = None;
                }
            }
            if b")]}".contains(&byte) {
                depth += 1;
            } else if is_opener && depth > 0 {
                depth -= 1;
            } else if is_opener {
                open_bracket = Some(position);
            }
        }
        if let Some(bracket) = open_bracket {
            headers.push(&self.masked[..=bracket]);
        }
        headers
    }

    /// The line that starts at `line_start`, and each earlier line that is indented less than all after it.
    fn indentation_headers(&self, line_start: usize) -> Vec<&str> {
        let own_line = self.masked[line_start..].lines().next().unwrap_or_default();
        let mut headers = vec![own_line];
        let mut least = indentation(own_line);
        for line in self.masked[..line_start].lines().rev() {
            if !line.trim().is_empty() && indentation(line) < least {
                least = indentation(line);
                headers.push(line);
            }
        }
        headers
    }

    /// The places where a function is called or passed on.
    fn uses_of(&self, function: &str) -> Vec<usize> {
        let mut uses = Vec::new();
        for (offset, _) in self.masked.match_indices(function) {
            let before = &self.masked[..offset];
            let after = &self.masked[offset + function.len()..];
            if is_use(before, after) {
                uses.push(offset);
            }
            if uses.len() == MAX_MATCHES {
                break;
            }
        }
        uses
    }
}

/// Whether the name between these texts is a whole one that is used, rather than defined, imported or exported.
fn is_use(before: &str, after: &str) -> bool {
    if before.ends_with(is_identifier_char)
        || ends_with_any(before, &["def ", "function ", "func "])
    {
        return false;
    }
    let line = before.rsplit('\n').next().unwrap_or_default();
    if starts_with_any(
        line.trim_start(),
        &["import ", "from ", "export {", "module.exports"],
    ) {
        return false;
    }
    after.trim_start().starts_with(['(', ',', ')'])
}

/// The name of the function that a header defines.
fn defined_function(header: &str) -> Option<&str> {
    let groups = FUNCTION_DEFINITION.captures(header)?;
    let name = groups.get(1).or(groups.get(2))?;
    Some(name.as_str())
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
