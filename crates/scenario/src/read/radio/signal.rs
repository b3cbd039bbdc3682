//! A radio's propagation, and the rate and loss that follow from the signal.

use std::path::Path;

use netlapse_radio::{Decibels, Propagation, trace};
use netlapse_units::{Probability, Rate, Ratio};

use super::{measure, parse_file, wrong_count};
use crate::Result;
use crate::data::DataFile;
use crate::keys::{Fields, keys};
use crate::value::{Kind, Value};

keys! {
    pub(super) const PROPAGATION = "`propagation`" {
        /// How loss grows with distance.
        model: "free-space" | "log-distance",
        /// In place of `model`: an EMANE event log with `pathloss` lines.
        file: text,
        /// What a member sends with, in dBm, mW or W. Default: 20dBm, or 0dBm with `file`.
        power: text,
        /// The weakest signal heard, in dBm, or the greatest path loss, in dB. Default: -94dBm.
        cutoff: text,
        /// Sets the loss over the first metre, or picks a `pathlossex` entry. Default: 2.4GHz.
        frequency: text,
        /// For `log-distance`, from 1 to 10. Default: 3.
        exponent: text,
    }
}

const DEFAULT_RATE: Rate = Rate::from_bits_per_second(11_000_000);
const DEFAULT_POWER: Decibels = Decibels::from_whole(20);
/// As in EMANE, whose files these are.
const DEFAULT_TABLE_POWER: Decibels = Decibels::ZERO;
const DEFAULT_CUTOFF: Decibels = Decibels::from_whole(-94);
const DEFAULT_HERTZ: f64 = 2.4e9;

pub fn propagation(radio: &Fields, folder: &Path, members: usize) -> Result<Propagation> {
    let value = match radio.one_of(&["range", "propagation"])? {
        ("range", range) => return measure::length(range).map(Propagation::Range),
        (_, value) => value.or_map_of("model"),
    };
    let fields = PROPAGATION.read(&value)?;
    match fields.one_of(&["model", "file"])? {
        ("model", model) => by_distance(model, &fields),
        (_, file) => table(&DataFile::read(file, folder)?, &fields, members),
    }
}

fn power_and_cutoff(fields: &Fields, default_power: Decibels) -> Result<(Decibels, Decibels)> {
    let power = fields.or("power", default_power, measure::level)?;
    let cutoff = fields.or("cutoff", DEFAULT_CUTOFF, |it| measure::cutoff(it, power))?;
    match fields.get("cutoff").or(fields.get("power")) {
        Some(value) if cutoff > power => {
            Err(value.error("`cutoff` is above `power`, so nothing would be heard"))
        }
        _ => Ok((power, cutoff)),
    }
}

fn by_distance(model: &Value, fields: &Fields) -> Result<Propagation> {
    let is_free = model.choice(&[("free-space", true), ("log-distance", false)])?;
    let exponent = match (is_free, fields.get("exponent")) {
        (true, None) => 2_000_000,
        (false, None) => 3_000_000,
        (true, Some(given)) => return Err(given.error("`exponent` is for `log-distance`")),
        (false, Some(given)) => {
            (given.quantity_in(Ratio::ONE..=Ratio::from_millionths(10_000_000))?).millionths()
        }
    };
    let (power, cutoff) = power_and_cutoff(fields, DEFAULT_POWER)?;
    let hertz = fields.or("frequency", DEFAULT_HERTZ, measure::frequency)?;
    Ok(Propagation::LogDistance {
        power,
        cutoff,
        first_metre: Decibels::first_metre(hertz).expect("it is in range"),
        exponent: exponent.try_into().expect("it is at most ten"),
    })
}

fn table(file: &DataFile, fields: &Fields, members: usize) -> Result<Propagation> {
    if let Some(value) = fields.get("exponent") {
        return Err(value.error("this has no effect when a file gives the path losses"));
    }
    let (power, cutoff) = power_and_cutoff(fields, DEFAULT_TABLE_POWER)?;
    let hertz = fields.or("frequency", DEFAULT_HERTZ, measure::frequency)?;
    let (nodes, changes) = parse_file(file, |text| trace::path_losses(text, hertz))?;
    if changes.is_empty() {
        let problem = format!("it has no `pathloss` line, nor a `pathlossex` for {hertz} Hz");
        return Err(file
            .error(problem)
            .help("`frequency` picks among those of `pathlossex`"));
    }
    if nodes != members {
        return Err(wrong_count(file, nodes, members));
    }
    Ok(Propagation::Table {
        power,
        cutoff,
        changes,
    })
}

pub fn rates(radio: &Fields, propagation: &Propagation) -> Result<Vec<(Decibels, Rate)>> {
    radio.or("rate", vec![(Decibels::ZERO, DEFAULT_RATE)], |value| {
        let steps = by_signal(value, propagation, Value::quantity)?;
        match steps.is_sorted_by_key(|&(_, rate)| rate) {
            true => Ok(steps),
            false => Err(value.error("a stronger signal cannot have a lower rate")),
        }
    })
}

pub fn losses(radio: &Fields, propagation: &Propagation) -> Result<Vec<(Decibels, Probability)>> {
    radio.or("loss", vec![(Decibels::ZERO, Probability::ZERO)], |value| {
        by_signal(value, propagation, Value::quantity)
    })
}

/// One value for every signal, or a map from signals to values. The weakest comes first.
fn by_signal<T>(
    value: &Value,
    propagation: &Propagation,
    read: impl Fn(&Value) -> Result<T>,
) -> Result<Vec<(Decibels, T)>> {
    let Kind::Map(entries) = &value.kind else {
        return Ok(vec![(Decibels::ZERO, read(value)?)]);
    };
    if matches!(propagation, Propagation::Range(_)) {
        return Err(value.error("`range` gives no signal strength to follow: use `propagation`"));
    }
    let mut points = Vec::new();
    for entry in entries.iter() {
        let signal = measure::level(&Value::scalar(entry.place, &entry.key, false))?;
        points.push((signal, read(&entry.value)?));
    }
    points.sort_by_key(|&(signal, _)| signal);
    match !points.is_empty() && points.is_sorted_by(|weak, strong| weak.0 < strong.0) {
        true => Ok(points),
        false => Err(value.error("this needs one value for each of one or more signal levels")),
    }
}
