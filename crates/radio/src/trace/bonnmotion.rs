//! BonnMotion's own format: a line for each node, of `t x y`, or of `t x y z` after `#3D`. Its
//! DisasterArea model has `t x y status`, and may put every number on a line of its own.

use netlapse_units::Time;

use super::{Cause, TraceError, coordinate, each_line, is_status, later_time, lines, time};
use crate::{Point, Waypoint};

const FLAT: &[&str] = &["t", "x", "y"];
const WITH_HEIGHT: &[&str] = &["t", "x", "y", "z"];
const WITH_STATUS: &[&str] = &["t", "x", "y", "status"];

pub fn movements(text: &str) -> Result<Vec<Vec<Waypoint>>, TraceError> {
    if lines(text).all(|(_, line)| !line.contains(char::is_whitespace)) {
        return one_number_a_line(text);
    }
    let has_height = (text.lines()).any(|line| line.trim().eq_ignore_ascii_case("#3D"));
    let has_status = lines(text).all(|(_, line)| {
        let words = || line.split_whitespace();
        words().count() >= 8
            && words().count() % 4 == 0
            && words().skip(3).step_by(4).all(is_status)
    });
    let read = |fields| {
        let mut paths = Vec::new();
        each_line(text, |_, line| path(line, fields).map(|it| paths.push(it)))?;
        Ok(paths)
    };
    match (has_height, has_status) {
        (true, _) => read(WITH_HEIGHT),
        // Taken for a time, a status makes it go backwards.
        (false, true) => read(FLAT).or_else(|_| read(WITH_STATUS)),
        (false, false) => read(FLAT),
    }
}

/// Nothing parts the nodes but that time starts again.
fn one_number_a_line(text: &str) -> Result<Vec<Vec<Waypoint>>, TraceError> {
    let mut paths = Vec::<Vec<Waypoint>>::new();
    for group in Vec::from_iter(lines(text)).chunks(WITH_STATUS.len()) {
        let blame = |line| move |cause| TraceError { line, cause };
        let (line, last) = group[group.len() - 1];
        let (&[t, x, y, _], true) = (group, is_status(last)) else {
            let cause = "expected groups of four lines: `t`, `x`, `y` and a status of 0, 1 or 2";
            return Err(blame(line)(cause.into()));
        };
        let mut waypoint = Waypoint {
            at: time(t.1).map_err(blame(t.0))?,
            point: Point::default(),
        };
        for (axis, (line, word)) in waypoint.point.0.iter_mut().zip([x, y]) {
            *axis = coordinate(word).map_err(blame(line))?;
        }
        match paths.last_mut().filter(|path| waypoint.at > path[0].at) {
            Some(path) => {
                later_time(t.1, &mut { path[path.len() - 1].at }).map_err(blame(t.0))?;
                path.push(waypoint);
            }
            None => paths.push(vec![waypoint]),
        }
    }
    Ok(paths)
}

fn path(line: &str, fields: &[&str]) -> Result<Vec<Waypoint>, Cause> {
    let axes = if fields == WITH_HEIGHT { 3 } else { 2 };
    let words: Vec<_> = line.split_whitespace().collect();
    let mut last = Time::ZERO;
    let waypoint = |group: &[&str]| {
        let at = later_time(group[0], &mut last)?;
        if group.len() < fields.len() {
            let (count, fields) = (words.len(), fields.join(" "));
            return Err(format!("{count} numbers do not make groups of `{fields}`"));
        }
        let mut point = Point::default();
        for (axis, word) in point.0.iter_mut().zip(&group[1..=axes]) {
            *axis = coordinate(word)?;
        }
        Ok(Waypoint { at, point })
    };
    words.chunks(fields.len()).map(waypoint).collect()
}
