//! Reads the options and operands among a command's words.

use crate::shell::Word;

/// The words from the first that is no option on. `valued_options` lists, between spaces, the options that take the
/// next word too.
pub(crate) fn operands<'a>(mut words: &'a [Word], valued_options: &str) -> &'a [Word] {
    while let [first, rest @ ..] = words {
        let is_option = first.text.starts_with('-') && first.text != "-";
        if !is_option {
            break;
        }
        words = rest;
        if first.text == "--" {
            break;
        }
        if valued_options.split(' ').any(|name| name == first.text) {
            words = skip(words, 1);
        }
    }
    words
}

/// The words after the first `count`. There may be fewer than that.
pub(crate) fn skip(words: &[Word], count: usize) -> &[Word] {
    words.get(count..).unwrap_or_default()
}

/// The words that come before `rest`, which must be the end of `words`.
pub(crate) fn words_before<'a>(words: &'a [Word], rest: &[Word]) -> &'a [Word] {
    &words[..words.len() - rest.len()]
}

/// The last value of an option, written as `-j4`, `-j 4`, `--jobs=4` or `--jobs 4`.
pub(crate) fn option_value<'a>(words: &'a [Word], names: &[&str]) -> Option<&'a str> {
    for (index, word) in words.iter().enumerate().rev() {
        for name in names {
            let Some(rest) = word.text.strip_prefix(name) else {
                continue;
            };
            if rest.is_empty() {
                return Some(text_at(words, index + 1));
            }
            if let Some(value) = rest.strip_prefix('=') {
                return Some(value);
            }
            let is_short_option = name.len() == 2;
            if is_short_option {
                return Some(rest);
            }
        }
    }
    None
}

/// The text of one word. It is empty if there is no such word.
pub(crate) fn text_at(words: &[Word], index: usize) -> &str {
    match words.get(index) {
        Some(word) => &word.text,
        None => "",
    }
}

/// Whether any of the words is one of `names`, in any letter case.
pub(crate) fn has_any(words: &[Word], names: &[&str]) -> bool {
    words.iter().any(|word| is_one_of(word, names))
}

/// Whether the word is one of `names`, in any letter case.
pub(crate) fn is_one_of(word: &Word, names: &[&str]) -> bool {
    names
        .iter()
        .any(|name| word.text.eq_ignore_ascii_case(name))
}

/// The name and the value in a word such as `PORT=3000`.
pub(crate) fn assignment(word: &Word) -> Option<(&str, &str)> {
    let (name, value) = word.text.split_once('=')?;
    if name.is_empty() || !name.chars().all(is_identifier_char) {
        return None;
    }
    Some((name, value))
}

pub(crate) fn is_identifier_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The words with spaces between them, and no quotes.
pub(crate) fn joined(words: &[Word]) -> String {
    let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
    texts.join(" ")
}
