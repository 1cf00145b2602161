//! Guessing which word was meant.

/// The known word that is most like the given one.
pub fn nearest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = given.to_lowercase();
    let likeness = |word: &str| strsim::jaro_winkler(&given, word);
    known
        .into_iter()
        .max_by(|one, other| likeness(one).total_cmp(&likeness(other)))
}
