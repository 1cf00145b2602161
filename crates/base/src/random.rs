//! Secrets and unique names.

/// `N` random bytes, in hex.
pub fn random_hex<const N: usize>() -> String {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system supplies randomness");
    hex::encode(bytes)
}

/// Whether the text has the shape of [`random_hex`]'s.
pub fn is_hex_of<const N: usize>(text: &str) -> bool {
    hex::decode_to_slice(text, &mut [0; N]).is_ok()
}
