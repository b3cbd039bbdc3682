//! Sources of cells that need no kernel.

use netlapse_atm::{Cells, Pattern, Source};
use netlapse_units::{Rate, Ratio, Size, Span, Time};

use super::{Fabric, fraction, rate, refuse};
use crate::data::{Column, DataFile, Table, number};
use crate::keys::{Fields, keys};
use crate::value::Value;
use crate::{Result, limits};

keys! {
    pub(super) const CELL_SOURCE = "a source of cells" {
        /// When cells are made. Default: greedy, or schedule with `file`.
        pattern: "greedy" | "square" | "on-off" | "schedule",
        /// When it begins. Default: 0s.
        start: time,
        /// When it ends. Default: never.
        stop: time,
        /// It ends after so many cells.
        cells: integer,
        /// Sends AAL5 packets of this size. Default: bare cells.
        size: size,
        /// For `square`: the first rate.
        high: cell_rate,
        /// For `square`: the second rate.
        low: cell_rate,
        /// For `square` and `schedule`: the time after which it repeats.
        period: time,
        /// For `square`: the share of the period at `high`. Default: 50%.
        duty: text,
        /// For `on-off`: the rate while on.
        rate: cell_rate,
        /// For `on-off`, how long it sends.
        on: time,
        /// For `on-off`, how long it rests.
        off: time,
        /// Whether `on` and `off` are exact, or means. Default: fixed.
        periods: "fixed" | "exponential",
        /// For `schedule`: lines of a time, and perhaps a number of cells.
        file: text,
        /// The file's times count cell slots, not seconds. Default: false.
        slots: bool,
        /// How often the schedule is played. Default: 1.
        repeat: integer | "forever",
    }
}

const PATTERNS: [(&str, &[&str]); 4] = [
    ("greedy", &[]),
    ("square", &["high", "low", "period", "duty"]),
    ("on-off", &["rate", "on", "off", "periods"]),
    ("schedule", &["file", "slots", "period", "repeat"]),
];

const BY_TIME: Table = Table {
    row: "seconds and perhaps a number of cells",
    columns: &[Column::SECONDS, Column::CELLS],
    required: 1,
};

const BY_SLOT: Table = Table {
    row: "a cell slot and perhaps a number of cells",
    columns: &[Column::SLOTS, Column::CELLS],
    required: 1,
};

/// Phases much shorter than a cell would only cost time.
const SHORTEST_PHASE: Span = Span::from_micros(1);

impl Fabric<'_, '_> {
    /// `line` is the rate of the first link.
    pub(super) fn source(&mut self, value: &Value, line: Rate) -> Result<Source> {
        let map = value.or_map_of("pattern");
        let fields = CELL_SOURCE.read(&map)?;
        let usual = PATTERNS[if map.get("file").is_some() { 3 } else { 0 }];
        let (kind, own) = fields.or("pattern", usual, |it| {
            it.choice(&PATTERNS.map(|it| (it.0, it)))
        })?;
        let others = (PATTERNS.iter().flat_map(|it| it.1)).filter(|key| !own.contains(key));
        let why = format!("has no effect on the pattern `{kind}`");
        refuse(&fields, &Vec::from_iter(others.copied()), &why)?;
        let start = fields.or("start", Time::ZERO, Value::time)?;
        Ok(Source {
            pattern: match kind {
                "greedy" => Pattern::Greedy,
                "square" => square(&fields, line)?,
                "on-off" => on_off(&fields, line)?,
                _ => self.schedule(&fields, line)?,
            },
            start,
            stop: fields.or("stop", Time::MAX, |stop| match stop.time()? {
                time if time > start => Ok(time),
                _ => Err(stop.error(format!("`stop` must be later than the start, {start}"))),
            })?,
            cells: fields.or("cells", u64::MAX, |it| it.integer(1..=u64::MAX))?,
            size: fields.optional("size", |size| {
                let bytes = u16::try_from(size.quantity::<Size>()?.bytes()).ok();
                (bytes.filter(|&it| it > 0)).ok_or_else(|| size.expected("from 1B to 65535B"))
            })?,
        })
    }

    fn schedule(&mut self, fields: &Fields, line: Rate) -> Result<Pattern> {
        let named = fields.required("file")?;
        let file = DataFile::read(named, &self.reader.scenario.folder)?;
        let slots = fields.or("slots", false, Value::bool)?.then_some(line);
        let mut bursts: Vec<(Span, u32)> = Vec::new();
        file.each_row(slots.map_or(&BY_TIME, |_| &BY_SLOT), |row| {
            let (time, cells) = burst(row, slots)?;
            if let Some((before, _)) = bursts.last().filter(|(before, _)| time < *before) {
                return Some(Err(format!(
                    "the schedule goes backwards, from {before} to {time}"
                )));
            }
            bursts.push((time, cells));
            Some(Ok(()))
        })?;
        let Some(&(last, cells)) = bursts.last() else {
            return Err(file.error("the schedule has no cells"));
        };
        (self.reader.budget).spend(size_of_val(&bursts[..]), named.place)?;
        let usual = last + line.time_for(53 * u64::from(cells));
        let periods = last.max(Span::from_nanos(1))..=limits::TIME;
        Ok(Pattern::Schedule {
            bursts: bursts.into(),
            period: fields.or("period", usual, |it| it.quantity_in(periods))?,
            repeat: fields.or("repeat", 1, |it| match it.is_word("forever") {
                true => Ok(u64::MAX),
                false => it.integer(1..=u64::MAX),
            })?,
        })
    }
}

fn rate_within(fields: &Fields, key: &str, line: Rate) -> Result<Rate> {
    let value = fields.required(key)?;
    match rate(value)? {
        rate if rate <= line => Ok(rate),
        rate => {
            let [rate, line] = [rate, line].map(Cells::from);
            Err(value.error(format!("`{key}` is {rate}, above the line rate, {line}")))
        }
    }
}

fn phase(fields: &Fields, key: &str) -> Result<Span> {
    (fields.required(key)?).quantity_in(SHORTEST_PHASE..=limits::TIME)
}

fn square(fields: &Fields, line: Rate) -> Result<Pattern> {
    let period = phase(fields, "period")?;
    let duty = fields.or("duty", Ratio::from_millionths(500_000), fraction)?;
    let nanos = u128::from(period.as_nanos()) * u128::from(duty.millionths()) / 1_000_000;
    let high = Span::from_nanos(nanos.try_into().expect("it is a part of the period"));
    if high == Span::ZERO {
        return Err(fields.required("duty")?.expected("a share above zero"));
    }
    Ok(Pattern::Phases {
        first: rate_within(fields, "high", line)?,
        second: Some(rate_within(fields, "low", line)?),
        spans: [high, period - high],
        exponential: false,
    })
}

fn on_off(fields: &Fields, line: Rate) -> Result<Pattern> {
    Ok(Pattern::Phases {
        first: rate_within(fields, "rate", line)?,
        second: None,
        spans: [phase(fields, "on")?, phase(fields, "off")?],
        exponential: fields.or("periods", false, |periods| {
            periods.choice(&[("fixed", false), ("exponential", true)])
        })?,
    })
}

/// A time, in seconds or in the cell slots of a line, and perhaps a number of cells.
fn burst(row: &[String], slots: Option<Rate>) -> Option<(Span, u32)> {
    let cells = row.get(1).map_or(Some(1), |it| number::whole(it))?;
    let time = match slots {
        Some(rate) => rate.time_for(number::whole::<u64>(&row[0])?.checked_mul(53)?),
        None => number::seconds(&row[0])?,
    };
    (time <= limits::TIME && cells > 0).then_some((time, cells))
}
