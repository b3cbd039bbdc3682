//! A link's `trace`: its capacity, delay and loss over time.

use netlapse_units::{Probability, Span, Time};

use super::Reader;
use crate::data::{Column, DataFile, Table, number};
use crate::keys::keys;
use crate::value::Value;
use crate::{Course, Direction, Result, Trace};

keys! {
    pub(super) const TRACE = "a link's trace" {
        /// A Mahimahi trace file.
        capacity: text,
        /// A table of seconds and one-way delays in milliseconds, in place of `delay`.
        delay: text,
        /// A table of seconds and losses in percent, on top of `loss`.
        loss: text,
    }
}

const STAMPS: Table = Table {
    row: "a whole number of milliseconds",
    columns: &[Column::MILLISECONDS],
    required: 1,
};

const DELAYS: Table = Table {
    row: "a time in seconds and a delay in milliseconds",
    columns: &[Column::SECONDS, Column::DELAY],
    required: 2,
};

const LOSSES: Table = Table {
    row: "a time in seconds and a loss from 0 to 100 percent",
    columns: &[Column::SECONDS, Column::LOSS],
    required: 2,
};

impl Reader<'_> {
    pub(super) fn follow_trace(&mut self, value: &Value, direction: &mut Direction) -> Result<()> {
        let map = value.or_map_of("capacity");
        let fields = TRACE.read(&map)?;
        direction.trace = fields.optional("capacity", |file| self.trace(file))?;
        if let Some(file) = fields.get("delay") {
            // Routes and the lookahead go by the least.
            let (index, least) = self.course("delay", file, delays)?;
            (direction.added_delay, direction.delay) = (Some(index), Span::from_nanos(least));
        }
        let losses = fields.optional("loss", |file| self.course("loss", file, losses))?;
        direction.added_loss = losses.map(|(index, _)| index);
        Ok(())
    }

    /// Reads each file once, however many links use it.
    fn trace(&mut self, file: &Value) -> Result<usize> {
        let name = file.text("the path of a Mahimahi trace")?;
        if let Some(&index) = self.traces.get(name) {
            return Ok(index);
        }
        let index = self.scenario.traces.len();
        let trace = mahimahi(&DataFile::read(file, &self.scenario.folder)?)?;
        self.budget.spend(size_of_val(&trace.0[..]), file.place)?;
        self.scenario.traces.push(trace);
        self.traces.insert(name.to_owned(), index);
        Ok(index)
    }

    fn course(
        &mut self,
        key: &'static str,
        file: &Value,
        read: fn(&DataFile) -> Result<(Course, u64)>,
    ) -> Result<(usize, u64)> {
        let name = (key, file.text("the path of a table")?.to_owned());
        if let Some(&known) = self.courses.get(&name) {
            return Ok(known);
        }
        let (course, base) = read(&DataFile::read(file, &self.scenario.folder)?)?;
        (self.budget).spend(size_of_val(&course.steps[..]), file.place)?;
        let known = (self.scenario.courses.len(), base);
        self.scenario.courses.push(course);
        self.courses.insert(name, known);
        Ok(known)
    }
}

fn mahimahi(file: &DataFile) -> Result<Trace> {
    let mut stamps = Vec::new();
    file.each_row(&STAMPS, |row| {
        let stamp: u32 = number::whole(&row[0])?;
        if let Some(before) = stamps.last().filter(|before| stamp < **before) {
            return Some(Err(format!(
                "the trace goes backwards, from {before} to {stamp}"
            )));
        }
        stamps.push(stamp);
        Some(Ok(()))
    })?;
    match stamps.last() {
        None | Some(0) => Err(file.error("a trace must last at least a millisecond")),
        Some(_) => Ok(Trace(stamps)),
    }
}

/// What they add to the least, and that.
fn delays(file: &DataFile) -> Result<(Course, u64)> {
    let mut course = steps(file, &DELAYS, |cell| {
        Some(match number::seconds(cell)?.as_nanos() / 1_000 {
            0 => Err("a link's delay must be above zero".to_owned()),
            nanos => Ok(nanos),
        })
    })?;
    let least = course.steps.iter().map(|step| step.1).min().unwrap_or(0);
    course.steps.iter_mut().for_each(|step| step.1 -= least);
    Ok((course, least))
}

fn losses(file: &DataFile) -> Result<(Course, u64)> {
    let course = steps(file, &LOSSES, |cell| {
        let billionths = number::seconds(cell.trim_end_matches('%').trim_end())?.as_nanos();
        let parts = billionths.checked_mul(Probability::SCALE / 100 / 1_000_000_000)?;
        Probability::from_parts(parts).map(|it| Ok(it.parts()))
    })?;
    Ok((course, 0))
}

fn steps(
    file: &DataFile,
    table: &Table,
    value: impl Fn(&str) -> Option<Result<u64, String>>,
) -> Result<Course> {
    let mut steps = Vec::<(Time, u64)>::new();
    file.each_row(table, |row| {
        let time = Time::ZERO + number::seconds(&row[0])?;
        Some(match steps.last() {
            Some(&(last, _)) if time < last => {
                Err(format!("the trace goes backwards, from {last} to {time}"))
            }
            None if time > Time::ZERO => Err(format!("the trace must begin at 0, not {time}")),
            _ => value(&row[1])?.map(|value| steps.push((time, value))),
        })
    })?;
    match steps.is_empty() {
        true => Err(file.error("the trace has no rows")),
        false => Ok(Course { steps }),
    }
}
