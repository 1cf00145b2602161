//! Times and sizes, as people give them in the config, in flags and in requests.
//!
//! Each is a plain number whose unit is in its key's name. The type knows that unit, so none can be read in another.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, Serializer};

/// No number is larger, so that no arithmetic on one can overflow.
const LARGEST: f64 = 1e6;

pub type Seconds = Time<1>;
pub type Minutes = Time<60>;
pub type Hours = Time<3600>;
pub type Days = Time<86400>;

/// A length of time, counted in units of `UNIT` seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Time<const UNIT: u32>(Number);

impl<const UNIT: u32> Time<UNIT> {
    pub const fn new(count: u16) -> Self {
        Self(Number(count as f64))
    }

    pub fn duration(self) -> Duration {
        Duration::from_secs_f64(self.0.0) * UNIT
    }

    pub fn is_zero(self) -> bool {
        self.duration().is_zero()
    }
}

impl<const UNIT: u32> TryFrom<Duration> for Time<UNIT> {
    type Error = &'static str;

    fn try_from(duration: Duration) -> Result<Self, Self::Error> {
        let count = duration.as_secs_f64() / f64::from(UNIT);
        Ok(Self(Number::new(count)?))
    }
}

impl<const UNIT: u32> FromStr for Time<UNIT> {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Ok(count) = text.trim().parse() else {
            return Err("expected a plain number with no unit, such as 30 or 0.5");
        };
        Ok(Self(Number::new(count)?))
    }
}

impl<const UNIT: u32> JsonSchema for Time<UNIT> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "number", "minimum": 0, "maximum": LARGEST})
    }
}

/// Shows the number alone.
impl<const UNIT: u32> fmt::Display for Time<UNIT> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Megabytes(Number);

impl Megabytes {
    pub const fn new(count: u16) -> Self {
        Self(Number(count as f64))
    }

    pub fn bytes(self) -> usize {
        (self.0.0 * f64::from(1 << 20)) as usize
    }
}

/// A number from 0 to [`LARGEST`].
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WrittenNumber")]
struct Number(f64);

impl Number {
    fn new(number: f64) -> Result<Self, &'static str> {
        if !(0.0..=LARGEST).contains(&number) {
            return Err("expected a number from 0 to 1000000");
        }
        Ok(Self(number))
    }
}

/// This type exists so that the error for a wrong value does not speak of `f64`.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a plain number with no unit or quotes, such as 30 or 0.5"
)]
enum WrittenNumber {
    Plain(f64),
}

impl TryFrom<WrittenNumber> for Number {
    type Error = &'static str;

    fn try_from(WrittenNumber::Plain(number): WrittenNumber) -> Result<Self, Self::Error> {
        Self::new(number)
    }
}

impl Serialize for Number {
    /// A whole number is written without a fraction.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.fract() == 0.0 {
            serializer.serialize_u64(self.0 as u64)
        } else {
            serializer.serialize_f64(self.0)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_number_is_read_in_the_unit_of_its_type() {
        assert_eq!(
            " 1.5".parse::<Seconds>().unwrap().duration().as_millis(),
            1500
        );
        assert_eq!("1.5".parse::<Minutes>().unwrap().duration().as_secs(), 90);
        assert_eq!("1.5".parse::<Hours>().unwrap().duration().as_secs(), 5400);
        assert_eq!(
            Minutes::try_from(Duration::from_secs(120)),
            Ok(Minutes::new(2))
        );
        assert_eq!(Megabytes::new(2).bytes(), 2 << 20);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn any_accepted_number_is_a_usable_time(number in prop_oneof![any::<f64>(), 0.0..2e6]) {
            if let Ok(hours) = number.to_string().parse::<Hours>() {
                prop_assert!(jiff::Timestamp::now().checked_add(hours.duration()).is_ok());
            }
        }
    }
}
