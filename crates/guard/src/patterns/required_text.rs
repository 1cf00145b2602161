//! Finds plain text that every match of a regular expression must contain, which is far cheaper to look for.

use std::{iter::Peekable, str::Chars};

/// The longest plain text that every match must contain, in lower case. It is empty if that is not easy to tell.
pub(super) fn required_text(source: &str) -> String {
    // In verbose mode, spaces and comments are not part of a match.
    if source.contains("(?x") {
        return String::new();
    }
    let mut longest = String::new();
    let mut run = String::new();
    let mut group_depth = 0;
    let mut chars = source.chars().peekable();
    while let Some(c) = chars.next() {
        let literal = match c {
            '\\' => match chars.next() {
                // The digits that follow these would be mistaken for plain text.
                Some('x' | 'u' | 'U') => return String::new(),
                // These are the edges of a word.
                Some('<' | '>') => None,
                Some(escaped) if escaped.is_ascii_punctuation() => Some(escaped),
                _ => None,
            },
            '[' | '{' => {
                let closer = if c == '[' { ']' } else { '}' };
                if !skip_brackets(&mut chars, closer) {
                    return String::new();
                }
                None
            }
            '(' => {
                group_depth += 1;
                None
            }
            ')' => {
                group_depth -= 1;
                None
            }
            '|' if group_depth == 0 => return String::new(),
            '.' | '^' | '$' | '*' | '+' | '?' => None,
            _ if c.is_ascii() => Some(c),
            _ => None,
        };
        let is_quantified = matches!(chars.peek(), Some('*' | '?' | '{' | '+'));
        match literal {
            Some(literal) if group_depth == 0 && !is_quantified => {
                run.push(literal.to_ascii_lowercase())
            }
            _ => end_run(&mut run, &mut longest),
        }
    }
    end_run(&mut run, &mut longest);
    longest
}

fn end_run(run: &mut String, longest: &mut String) {
    if run.len() >= longest.len() {
        std::mem::swap(run, longest);
    }
    run.clear();
}

/// Moves past the next `closer`. Gives `false` if that may not be the real end, as in `[[:alpha:]]`, `[]a]` and `[\]]`.
fn skip_brackets(chars: &mut Peekable<Chars<'_>>, closer: char) -> bool {
    let inside: String = chars.take_while(|c| *c != closer).collect();
    let is_nested = inside.contains('[');
    let closer_is_literal = inside.is_empty() || inside == "^" || inside.ends_with('\\');
    !is_nested && !closer_is_literal
}
