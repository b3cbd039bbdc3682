//! Quantities as Compose writes them.

use netlapse_scenario::foreign::Value;
use netlapse_units::{Size, Span};

use crate::Result;
use crate::shadow::units::whole;

/// Go's form, such as `1m30s`.
pub fn duration(value: &Value) -> Result<Span> {
    let parsed = value.as_text().and_then(parse_duration);
    parsed.ok_or_else(|| value.expected("a duration, such as `1m30s`"))
}

fn parse_duration(mut text: &str) -> Option<Span> {
    let mut nanos = 0.0;
    while text != "0" {
        let (number, rest) = text.split_at(text.find(char::is_alphabetic)?);
        let unit;
        (unit, text) = rest.split_at(
            rest.find(|c: char| !c.is_alphabetic())
                .unwrap_or(rest.len()),
        );
        let factor = match unit {
            "ns" => 1.0,
            "us" | "µs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return None,
        };
        nanos += number.parse::<f64>().ok()? * factor;
        if text.is_empty() {
            break;
        }
    }
    whole(nanos).map(Span::from_nanos)
}

/// Every unit is a power of 1,024.
pub fn size(value: &Value) -> Result<Size> {
    let parsed = value.as_text().and_then(parse_size);
    parsed.ok_or_else(|| value.expected("a size, such as `512m`"))
}

pub fn parse_size(text: &str) -> Option<Size> {
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit
        .strip_suffix("ib")
        .or(unit.strip_suffix('b'))
        .unwrap_or(unit);
    let power = (0..)
        .zip(["", "k", "m", "g", "t"])
        .find(|it| it.1 == unit)?
        .0;
    whole(number.trim().parse::<f64>().ok()? * 1024f64.powi(power)).map(Size::from_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_dockers() {
        for (theirs, ours) in [
            ("1m30s", "90s"),
            ("0h1.5ms", "1500us"),
            ("0", "0s"),
            ("0s", "0s"),
        ] {
            assert_eq!(parse_duration(theirs), ours.parse().ok());
        }
        for (theirs, ours) in [("1.5G", "1536MiB"), ("64mb", "64MiB"), ("2048", "2KiB")] {
            assert_eq!(parse_size(theirs), ours.parse().ok());
        }
        assert_eq!(["", "5", "1d", "-1s", "1s2"].map(parse_duration), [None; 5]);
        assert_eq!(["", "m", "1x", "-1"].map(parse_size), [None; 4]);
    }
}
