//! A key of IndexedDB as Firefox stores it: in bytes that sort as the keys do, with the zeros at their end left off.

use super::structured_clone::{buffer_json, date_json, number_json};
use crate::storage::JsText;

const END: u8 = 0;
const NUMBER: u8 = 0x10;
const DATE: u8 = 0x20;
const STRING: u8 = 0x30;
const BINARY: u8 = 0x40;
/// An array adds this to the tag of its first element, for up to three arrays that begin at one place.
const ARRAY: u8 = 0x50;
const DEEPEST: usize = 64;

/// Gives the key in the encoding of `storage.js`.
pub(super) fn to_encoded_json(bytes: &[u8]) -> Option<String> {
    Reader { bytes }.key(0, 0)
}

struct Reader<'a> {
    bytes: &'a [u8],
}

impl Reader<'_> {
    fn peek(&self) -> u8 {
        self.bytes.first().copied().unwrap_or(END)
    }

    fn next(&mut self) -> u8 {
        self.bytes.split_off_first().copied().unwrap_or(END)
    }

    /// `offset` is what the arrays that begin here have added to the tag.
    fn key(&mut self, offset: u8, depth: usize) -> Option<String> {
        let tag = self.peek().checked_sub(offset)?;
        if tag >= ARRAY {
            return self.array(offset + ARRAY, depth + 1);
        }
        self.next();
        match tag {
            NUMBER => Some(number_json(self.number())),
            DATE => Some(date_json(self.number())),
            STRING => Some(JsText::from_utf16(self.units()).json().to_owned()),
            BINARY => {
                let bytes: Vec<u8> = self.units().iter().map(|unit| *unit as u8).collect();
                Some(buffer_json(&bytes))
            }
            _ => None,
        }
    }

    fn array(&mut self, mut offset: u8, depth: usize) -> Option<String> {
        if depth > DEEPEST {
            return None;
        }
        if offset == 3 * ARRAY {
            self.next();
            offset = 0;
        }
        let mut json = String::from(r#"["a""#);
        while self.peek() != offset {
            json.push(',');
            json += &self.key(offset, depth)?;
            offset = 0;
        }
        self.next();
        json.push(']');
        Some(json)
    }

    fn number(&mut self) -> f64 {
        const SIGN: u64 = 1 << 63;
        let bits = u64::from_be_bytes(std::array::from_fn(|_| self.next()));
        if bits & SIGN == 0 {
            f64::from_bits(bits.wrapping_neg())
        } else {
            f64::from_bits(bits & !SIGN)
        }
    }

    /// The top bits of a unit's first byte say whether it takes one byte, two or three.
    fn units(&mut self) -> Vec<u16> {
        let mut units = Vec::new();
        loop {
            let first = u16::from(self.next());
            let unit = match first {
                0 => return units,
                1..0x80 => first - 1,
                0x80..0xc0 => (first << 8 | u16::from(self.next())) - 0x8000 + 0x7f,
                _ => first << 10 | u16::from(self.next()) << 2 | u16::from(self.next()) >> 6,
            };
            units.push(unit);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn keys_that_firefox_wrote_are_read() {
        for (bytes, expected) in [
            (&b"\x10\x40\x08"[..], "-1.5"),
            (b"\x10\x80", "0.0"),
            (b"\x20\xc0\x14", r#"{"d":5.0}"#),
            (b"\x30\x6c\x80\x7d\xa0\x2d", r#""kü€""#),
            (b"\x40\x01\x80\x49", r#"{"ab":{"b":"AMg="}}"#),
            (
                b"\x60\xbf\xf0\0\0\0\0\0\0\x80\x62\0\0\x50",
                r#"["a",1.0,["a","a"],["a"]]"#,
            ),
        ] {
            assert_eq!(to_encoded_json(bytes).as_deref(), Some(expected));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn any_bytes_give_json_or_nothing(bytes in prop::collection::vec((0..16u8).prop_map(|n| n << 4), 0..40)) {
            if let Some(json) = to_encoded_json(&bytes) {
                prop_assert!(serde_json::value::RawValue::from_string(json).is_ok());
            }
        }
    }
}
