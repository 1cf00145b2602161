//! A JavaScript value as Firefox serializes it: words of eight bytes, each a number or a tag with four bytes of data.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::storage::{JsText, MOST_BYTES_OF_A_DATABASE};

/// A word whose upper half is no more than this is a number.
const LARGEST_NUMBER: u32 = 0xfff0_0000;
const HEADER: u32 = 0xfff1_0000;
const NULL: u32 = 0xffff_0000;
const UNDEFINED: u32 = 0xffff_0001;
const BOOLEAN: u32 = 0xffff_0002;
const INTEGER: u32 = 0xffff_0003;
const STRING: u32 = 0xffff_0004;
const DATE: u32 = 0xffff_0005;
const REGEXP: u32 = 0xffff_0006;
const ARRAY: u32 = 0xffff_0007;
const OBJECT: u32 = 0xffff_0008;
const BACK_REFERENCE: u32 = 0xffff_000d;
const MAP: u32 = 0xffff_0011;
const SET: u32 = 0xffff_0012;
const END: u32 = 0xffff_0013;
const BIG_INTEGER: u32 = 0xffff_001d;
const BUFFER: u32 = 0xffff_001f;
const TYPED_ARRAY: u32 = 0xffff_0020;
const DATA_VIEW: u32 = 0xffff_0021;

/// In a string's data this marks Latin-1, and in a big integer's a minus.
const TOP_BIT: u32 = 1 << 31;
/// The kinds of typed array in Firefox's order, each with the size of an element.
const VIEW_KINDS: [(&str, usize); 12] = [
    ("i8", 1),
    ("ui8", 1),
    ("i16", 2),
    ("ui16", 2),
    ("i32", 4),
    ("ui32", 4),
    ("f32", 4),
    ("f64", 8),
    ("ui8c", 1),
    ("bi64", 8),
    ("bui64", 8),
    ("f16", 2),
];
/// From the lowest bit up.
const REGEXP_FLAGS: &str = "igmyusdv";
const DEEPEST: usize = 100;
const UNDEFINED_JSON: &str = r#"{"v":"undefined"}"#;

/// Gives the value in the encoding of `storage.js`, or `None` if it is damaged or has a type that is not read here.
pub(super) fn to_encoded_json(bytes: &[u8]) -> Option<String> {
    let mut reader = Reader {
        bytes,
        objects: Vec::new(),
        containers: 0,
        room_for_repeats: MOST_BYTES_OF_A_DATABASE,
    };
    if reader.peek_tag() == Some(HEADER) {
        reader.pair()?;
    }
    reader.value(0)
}

struct Reader<'a> {
    bytes: &'a [u8],
    /// Every object so far, which a back reference names by its place here.
    objects: Vec<Known<'a>>,
    containers: usize,
    /// A small input could otherwise repeat a large buffer without end.
    room_for_repeats: usize,
}

#[derive(Clone)]
enum Known<'a> {
    Json(String),
    Buffer(&'a [u8]),
}

impl<'a> Reader<'a> {
    fn word(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.padded(8)?.try_into().ok()?))
    }

    /// The tag and its data.
    fn pair(&mut self) -> Option<(u32, u32)> {
        let word = self.word()?;
        Some(((word >> 32) as u32, word as u32))
    }

    fn peek_tag(&self) -> Option<u32> {
        Some(u32::from_le_bytes(self.bytes.get(4..8)?.try_into().ok()?))
    }

    fn size(&mut self) -> Option<usize> {
        self.word()?.try_into().ok()
    }

    /// So many bytes, which fill whole words.
    fn padded(&mut self, length: usize) -> Option<&'a [u8]> {
        let words = self
            .bytes
            .split_off(..length.checked_next_multiple_of(8)?)?;
        Some(&words[..length])
    }

    fn value(&mut self, depth: usize) -> Option<String> {
        if depth > DEEPEST {
            return None;
        }
        if self.peek_tag()? <= LARGEST_NUMBER {
            return Some(number_json(f64::from_bits(self.word()?)));
        }
        let (tag, data) = self.pair()?;
        match tag {
            NULL => Some("null".to_owned()),
            UNDEFINED => Some(UNDEFINED_JSON.to_owned()),
            BOOLEAN => Some((data != 0).to_string()),
            INTEGER => Some(data.cast_signed().to_string()),
            STRING => self.string(data),
            BIG_INTEGER => self.big_integer(data),
            BACK_REFERENCE => match self.repeat(data)? {
                Known::Json(json) => Some(json),
                Known::Buffer(bytes) => Some(buffer_json(bytes)),
            },
            BUFFER => Some(buffer_json(self.buffer()?)),
            ARRAY | OBJECT | MAP | SET => self.container(tag, data, depth + 1),
            _ => {
                // A view has its place before its buffer's.
                let place = self.objects.len();
                self.objects.push(Known::Json(UNDEFINED_JSON.to_owned()));
                let json = self.leaf(tag, data)?;
                self.objects[place] = Known::Json(json.clone());
                Some(json)
            }
        }
    }

    fn repeat(&mut self, place: u32) -> Option<Known<'a>> {
        let known = self.objects.get(place as usize)?.clone();
        let size = match &known {
            Known::Json(json) => json.len(),
            Known::Buffer(bytes) => bytes.len(),
        };
        self.room_for_repeats = self.room_for_repeats.checked_sub(size)?;
        Some(known)
    }

    fn string(&mut self, data: u32) -> Option<String> {
        let length = (data & !TOP_BIT) as usize;
        let text = if data & TOP_BIT == 0 {
            JsText::from_utf16_le(self.padded(length.checked_mul(2)?)?)
        } else {
            JsText::from_latin1(self.padded(length)?)
        };
        Some(text.json().to_owned())
    }

    /// `BigInt` takes hex digits only with no sign, so a negative one must fit in 128 bits.
    fn big_integer(&mut self, data: u32) -> Option<String> {
        let words = self.padded(((data & !TOP_BIT) as usize).checked_mul(8)?)?;
        let digits: String = words
            .iter()
            .rev()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        if data & TOP_BIT == 0 {
            return Some(format!(r#"{{"bi":"0x0{digits}"}}"#));
        }
        let magnitude = u128::from_str_radix(&digits, 16).ok()?;
        Some(format!(r#"{{"bi":"-{magnitude}"}}"#))
    }

    fn buffer(&mut self) -> Option<&'a [u8]> {
        let length = self.size()?;
        let bytes = self.padded(length)?;
        self.objects.push(Known::Buffer(bytes));
        Some(bytes)
    }

    fn leaf(&mut self, tag: u32, data: u32) -> Option<String> {
        match tag {
            DATE => Some(date_json(f64::from_bits(self.word()?))),
            REGEXP => {
                let mut flags = String::new();
                for (bit, flag) in REGEXP_FLAGS.chars().enumerate() {
                    if data >> bit & 1 == 1 {
                        flags.push(flag);
                    }
                }
                let (STRING, length) = self.pair()? else {
                    return None;
                };
                Some(format!(
                    r#"{{"r":{{"p":{},"f":"{flags}"}}}}"#,
                    self.string(length)?
                ))
            }
            TYPED_ARRAY => self.view(*VIEW_KINDS.get(data as usize)?),
            DATA_VIEW => self.view(("dv", 1)),
            _ => None,
        }
    }

    fn view(&mut self, (kind, element_size): (&str, usize)) -> Option<String> {
        let length = self.size()?.checked_mul(element_size)?;
        let buffer = match self.pair()? {
            (BUFFER, _) => self.buffer()?,
            (BACK_REFERENCE, place) => match self.repeat(place)? {
                Known::Buffer(bytes) => bytes,
                Known::Json(_) => return None,
            },
            _ => return None,
        };
        let offset = self.size()?;
        let encoded = BASE64_STANDARD.encode(buffer.get(offset..)?.get(..length)?);
        Some(format!(r#"{{"ta":{{"k":"{kind}","b":"{encoded}"}}}}"#))
    }

    fn container(&mut self, tag: u32, length: u32, depth: usize) -> Option<String> {
        self.containers += 1;
        self.objects
            .push(Known::Json(format!(r#"{{"ref":{}}}"#, self.containers)));
        let kind = match tag {
            ARRAY => "a",
            OBJECT => "o",
            MAP => "m",
            _ => "s",
        };
        let mut parts = vec![format!("\"{kind}\"")];
        while self.peek_tag()? != END {
            // The contents of a key that is a container come after its value, which this reader cannot follow.
            if tag != SET && matches!(self.peek_tag()?, ARRAY | OBJECT | MAP | SET) {
                return None;
            }
            if tag == ARRAY {
                let (INTEGER, index) = self.pair()? else {
                    return None;
                };
                self.fill_holes(&mut parts, index)?;
            } else if tag != SET {
                parts.push(self.value(depth)?);
            }
            parts.push(self.value(depth)?);
        }
        self.pair()?;
        if tag == ARRAY {
            self.fill_holes(&mut parts, length)?;
        }
        Some(format!("[{}]", parts.join(",")))
    }

    /// Makes the array have so many elements. The first part is its kind.
    fn fill_holes(&mut self, parts: &mut Vec<String>, count: u32) -> Option<()> {
        let holes = (count as usize).checked_sub(parts.len() - 1)?;
        let size = holes.checked_mul(UNDEFINED_JSON.len())?;
        self.room_for_repeats = self.room_for_repeats.checked_sub(size)?;
        parts.resize(parts.len() + holes, UNDEFINED_JSON.to_owned());
        Some(())
    }
}

pub(super) fn number_json(number: f64) -> String {
    let special = match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ if number.is_nan() => "NaN",
        _ => return format!("{number:?}"),
    };
    format!(r#"{{"v":"{special}"}}"#)
}

/// An invalid date has null for its time.
pub(super) fn date_json(milliseconds: f64) -> String {
    format!(r#"{{"d":{}}}"#, serde_json::json!(milliseconds))
}

pub(super) fn buffer_json(bytes: &[u8]) -> String {
    format!(r#"{{"ab":{{"b":"{}"}}}}"#, BASE64_STANDARD.encode(bytes))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn decode(pairs: &[(u32, u32)]) -> Option<String> {
        let words = pairs
            .iter()
            .map(|(tag, data)| u64::from(*tag) << 32 | u64::from(*data));
        to_encoded_json(&words.flat_map(u64::to_le_bytes).collect::<Vec<_>>())
    }

    #[test]
    fn holes_and_cycles_are_kept_and_an_unknown_type_is_refused() {
        let array = [(ARRAY, 3), (INTEGER, 1), (BACK_REFERENCE, 0), (END, 0)];
        let expected = format!(r#"["a",{UNDEFINED_JSON},{{"ref":1}},{UNDEFINED_JSON}]"#);
        assert_eq!(decode(&array), Some(expected));
        assert_eq!(decode(&[(ARRAY, u32::MAX), (END, 0)]), None);
        assert_eq!(decode(&[(0xffff_8001, 0)]), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), cases: 2000, ..Default::default() })]

        #[test]
        fn any_words_give_json_or_nothing(
            pairs in prop::collection::vec((prop_oneof![Just(0), Just(END), NULL..=DATA_VIEW], 0..4u32), 0..12),
        ) {
            if let Some(json) = decode(&pairs) {
                prop_assert!(serde_json::value::RawValue::from_string(json).is_ok());
            }
        }
    }
}
