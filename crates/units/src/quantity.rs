//! Rates, sizes, probabilities and ratios.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Span;
use crate::parse::{Notation, ParseError};

const RATE: Notation = Notation {
    noun: "a rate",
    units: &[
        ("bit", 1),
        ("kbit", 1_000),
        ("Mbit", 1_000_000),
        ("Gbit", 1_000_000_000),
        ("Tbit", 1_000_000_000_000),
    ],
    usual: &["Mbit"],
    step: "1bit",
    respell: respell_rate,
};

const SIZE: Notation = Notation {
    noun: "a size",
    units: &[
        ("B", 1),
        ("kB", 1_000),
        ("KiB", 1 << 10),
        ("MB", 1_000_000),
        ("MiB", 1 << 20),
        ("GB", 1_000_000_000),
        ("GiB", 1 << 30),
        ("TB", 1_000_000_000_000),
        ("TiB", 1 << 40),
    ],
    usual: &["MiB"],
    step: "1B",
    respell: |unit| unit.replace("KB", "kB"),
};

const PROBABILITY: Notation = Notation {
    noun: "a percentage",
    units: &[("%", Probability::SCALE / 100)],
    usual: &["%"],
    step: "1e-13%",
    respell: str::to_owned,
};

const RATIO: Notation = Notation {
    noun: "a plain number",
    units: &[("", 1_000_000)],
    usual: &[""],
    step: "0.000001",
    respell: str::to_owned,
};

fn respell_rate(unit: &str) -> String {
    let lower = unit.to_ascii_lowercase();
    let endings = ["bit", "bit/s", "bps"];
    match endings.iter().find_map(|ending| lower.strip_suffix(ending)) {
        Some("k") => "kbit".to_owned(),
        Some(prefix) => format!("{}bit", prefix.to_ascii_uppercase()),
        None => lower,
    }
}

/// Bits a second; never zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Rate(u64);

impl Rate {
    /// Panics on zero.
    pub const fn from_bits_per_second(bits: u64) -> Self {
        assert!(bits > 0, "a rate is above zero");
        Self(bits)
    }

    pub const fn bits_per_second(self) -> u64 {
        self.0
    }

    /// How long `bytes` take to send, rounded up to a nanosecond.
    pub fn time_for(self, bytes: u64) -> Span {
        const BIT_NANOS: u64 = 8 * 1_000_000_000;
        // This runs once a frame, and 128-bit division is slow.
        Span::from_nanos(match bytes.checked_mul(BIT_NANOS) {
            Some(product) => product.div_ceil(self.0),
            None => (u128::from(bytes) * u128::from(BIT_NANOS))
                .div_ceil(self.0.into())
                .try_into()
                .unwrap_or(u64::MAX),
        })
    }
}

impl FromStr for Rate {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match RATE.parse(text)? {
            0 => Err(ParseError(format!(
                "`{text}` would carry nothing: a rate must be above zero"
            ))),
            bits => Ok(Self(bits)),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        RATE.write(self.0, f)
    }
}

/// A number of bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Size(u64);

impl Size {
    pub const fn from_bytes(bytes: u64) -> Self {
        Self(bytes)
    }

    pub const fn bytes(self) -> u64 {
        self.0
    }
}

impl FromStr for Size {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        SIZE.parse(text).map(Self)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        SIZE.write(self.0, f)
    }
}

/// A chance from 0% to 100%, in parts of [`Probability::SCALE`].
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Probability(u64);

impl Probability {
    /// Small enough to stay exact in a JSON reader's floating point.
    pub const SCALE: u64 = 1_000_000_000_000_000;
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(Self::SCALE);

    /// `None` above [`Probability::SCALE`].
    pub fn from_parts(parts: u64) -> Option<Self> {
        (parts <= Self::SCALE).then_some(Self(parts))
    }

    pub const fn parts(self) -> u64 {
        self.0
    }
}

impl FromStr for Probability {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::from_parts(PROBABILITY.parse(text)?)
            .ok_or_else(|| ParseError(format!("`{text}` is more than 100%")))
    }
}

impl fmt::Display for Probability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        PROBABILITY.write(self.0, f)
    }
}

/// A factor without a unit, such as `0.25`, exact to six places.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ratio(u64);

impl Ratio {
    pub const ONE: Self = Self(1_000_000);

    pub const fn from_millionths(millionths: u64) -> Self {
        Self(millionths)
    }

    pub const fn millionths(self) -> u64 {
        self.0
    }
}

impl FromStr for Ratio {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        RATIO.parse(text).map(Self)
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        RATIO.write(self.0, f)
    }
}
