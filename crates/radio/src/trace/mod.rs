//! Readers for other tools' files of movements and path losses.
//!
//! A file's node ids, sorted, become the stations from zero.

mod bonnmotion;
mod emane;
mod ns2;

use netlapse_units::Time;

use crate::geometry::whole;
use crate::{Length, Waypoint};
pub use emane::path_losses;

/// A hundred years, in nanoseconds.
const LATEST: i64 = 36_500 * 86_400 * 1_000_000_000;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct TraceError {
    /// From 1.
    pub line: usize,
    pub cause: String,
}

/// What is wrong with the line being read.
type Cause = String;

/// Each station's waypoints, from an ns-2 movement file, a BonnMotion file or the `location` lines
/// of an EMANE event log. The first line that is no comment tells which it is. A station that a log
/// names but never places has none.
pub fn movements(text: &str) -> Result<Vec<Vec<Waypoint>>, TraceError> {
    match lines(text).next() {
        Some((_, first)) if first.contains('$') => ns2::movements(text),
        Some((_, first)) if first.contains(':') => emane::locations(text),
        _ => bonnmotion::movements(text),
    }
}

/// The lines that hold more than a comment, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let bare = (text.lines()).map(|line| line.split('#').next().unwrap_or(line).trim());
    (1..).zip(bare).filter(|(_, line)| !line.is_empty())
}

fn each_line(
    text: &str,
    mut read: impl FnMut(usize, &str) -> Result<(), Cause>,
) -> Result<(), TraceError> {
    lines(text)
        .try_for_each(|(line, it)| read(line, it).map_err(|cause| TraceError { line, cause }))
}

/// Reads a decimal number, and makes it `what` it should be.
fn number<T>(word: &str, what: &str, make: impl FnOnce(f64) -> Option<T>) -> Result<T, Cause> {
    let made = word.parse().ok().and_then(make);
    made.ok_or_else(|| format!("expected {what}, found `{word}`"))
}

fn time(word: &str) -> Result<Time, Cause> {
    number(word, "a time in seconds, from zero on", |seconds| {
        let nanos = whole(seconds * 1e9, LATEST)?;
        nanos.try_into().ok().map(Time::from_nanos)
    })
}

/// A time that may not be before `last`, which it replaces.
fn later_time(word: &str, last: &mut Time) -> Result<Time, Cause> {
    let time = time(word)?;
    if time < *last {
        return Err(format!("time goes backwards, from {last} to {time}"));
    }
    *last = time;
    Ok(time)
}

/// Whether it could be what BonnMotion's DisasterArea model adds to each place: 1 to switch the node
/// on, 2 to switch it off, or 0.
fn is_status(word: &str) -> bool {
    word.parse()
        .is_ok_and(|it: f64| [0.0, 1.0, 2.0].contains(&it))
}

fn coordinate(word: &str) -> Result<Length, Cause> {
    number(word, "a coordinate in metres", Length::from_metres)
}
