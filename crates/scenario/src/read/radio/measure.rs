//! Lengths, places, speeds, frequencies and signal levels.

use netlapse_radio::{Decibels, Length, Point, Speed};

use crate::Result;
use crate::value::{Kind, Value};

/// A number followed by one of `units`, times that unit's worth.
fn scaled(value: &Value, units: &[(&str, f64)]) -> Option<f64> {
    let text = value.as_text()?.trim();
    units.iter().find_map(|(unit, worth)| {
        let number: f64 = text.strip_suffix(unit)?.trim_end().parse().ok()?;
        Some(number * worth)
    })
}

/// `hint` is what the value should have been.
fn required<T>(read: Option<T>, value: &Value, hint: &str, unit: &str) -> Result<T> {
    read.ok_or_else(|| match value.as_text().map(str::trim) {
        Some(bare) if bare.parse::<f64>().is_ok() => {
            value.error(format!("`{bare}` needs a unit: write `{bare}{unit}`"))
        }
        _ => value.expected(hint),
    })
}

pub fn length(value: &Value) -> Result<Length> {
    let length = scaled(value, &[("m", 1.0), ("km", 1e3), ("cm", 1e-2)]);
    let length = (length.and_then(Length::from_metres)).filter(|&it| it > Length::ZERO);
    required(length, value, "a length above zero, such as `120m`", "m")
}

/// `[x, y]` or `[x, y, z]`, where a bare number is in metres.
pub fn point(value: &Value) -> Result<Point> {
    let items = value.items();
    if !matches!((&value.kind, items.len()), (Kind::List(_), 2 | 3)) {
        return Err(value.error("a place is `[x, y]` or `[x, y, z]`, in metres"));
    }
    let mut point = Point::default();
    for (axis, item) in point.0.iter_mut().zip(items) {
        let metres = scaled(item, &[("", 1.0), ("m", 1.0), ("km", 1e3), ("cm", 1e-2)]);
        *axis = (metres.and_then(Length::from_metres))
            .ok_or_else(|| item.expected("a number of metres, up to a billion"))?;
    }
    Ok(point)
}

/// The far corner of an area that starts at the origin.
pub fn area(value: &Value) -> Result<Point> {
    let corner = point(value)?;
    if corner.0.iter().any(|&side| side < Length::ZERO) || corner == Point::default() {
        return Err(value.error("an area is its width and depth, such as `[500m, 500m]`"));
    }
    Ok(corner)
}

pub fn speed(value: &Value) -> Result<Speed> {
    let speed = scaled(value, &[("m/s", 1.0), ("km/h", 1.0 / 3.6)]);
    let speed = (speed.and_then(Speed::from_metres_per_second)).filter(|&it| it > Speed::ZERO);
    required(speed, value, "a speed above zero, such as `1.5m/s`", "m/s")
}

/// In hertz.
pub fn frequency(value: &Value) -> Result<f64> {
    let hertz = scaled(value, &[("GHz", 1e9), ("MHz", 1e6), ("kHz", 1e3)]);
    let hertz = hertz.filter(|&it| Decibels::first_metre(it).is_some());
    required(hertz, value, "a frequency, such as `2.4GHz`", "GHz")
}

pub fn level(value: &Value) -> Result<Decibels> {
    let level = scaled(value, &[("dBm", 1.0)]).and_then(Decibels::from_f64);
    let watts = || Decibels::from_milliwatts(scaled(value, &[("mW", 1.0), ("W", 1e3)])?);
    let hint = "a power, such as `-80dBm` or `100mW`";
    required(level.or_else(watts), value, hint, "dBm")
}

/// The weakest signal that is heard. In `dB`, of either sign, it is the greatest path loss.
pub fn cutoff(value: &Value, power: Decibels) -> Result<Decibels> {
    match scaled(value, &[("dB", 1.0)]).and_then(|loss| Decibels::from_f64(loss.abs())) {
        Some(loss) => Ok(power - loss),
        None => level(value),
    }
}
