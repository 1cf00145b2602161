//! Numbers in the config and in flags.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A number of seconds, minutes, hours or megabytes: not negative, and small enough for any arithmetic on it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Number")]
pub struct Amount(pub f64);

impl Amount {
    pub fn seconds(self) -> Duration {
        Duration::from_secs_f64(self.0)
    }

    pub fn minutes(self) -> Duration {
        self.seconds() * 60
    }

    pub fn hours(self) -> Duration {
        self.seconds() * 3600
    }

    pub fn megabytes(self) -> usize {
        (self.0 * f64::from(1 << 20)) as usize
    }
}

/// Only so that the error does not speak of `f64`.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a plain number with no unit or quotes, such as 30 or 0.5"
)]
enum Number {
    Plain(f64),
}

impl TryFrom<Number> for Amount {
    type Error = &'static str;

    fn try_from(Number::Plain(number): Number) -> Result<Self, Self::Error> {
        number.try_into()
    }
}

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        if (0.0..=1e6).contains(&number) {
            Ok(Self(number))
        } else {
            Err("expected a number from 0 to 1000000")
        }
    }
}

impl std::str::FromStr for Amount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim()
            .parse::<f64>()
            .map_err(|_| "expected a plain number with no unit, such as 30 or 0.5")?
            .try_into()
    }
}

impl Serialize for Amount {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.fract() == 0.0 {
            serializer.serialize_u64(self.0 as u64)
        } else {
            serializer.serialize_f64(self.0)
        }
    }
}
