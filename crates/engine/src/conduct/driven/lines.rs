//! Looks out for a line of output.

use std::collections::BTreeMap;

use netlapse_units::Time;
use regex::bytes::Regex;

use crate::jobs::Process;

/// Only this much of the end of a longer line is looked at.
const LONGEST_LINE: usize = 64 << 10;

/// Of two lines, the lesser came first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub time: Time,
    pub process: Process,
    /// Without its ending.
    pub text: Vec<u8>,
}

#[derive(Debug)]
pub struct Lookout {
    pattern: Regex,
    /// The unfinished line of each process's standard output and error.
    unfinished: BTreeMap<Process, [Vec<u8>; 2]>,
    /// The earliest so far. Hosts report in no fixed order, so another may yet replace it.
    pub found: Option<Line>,
}

impl Lookout {
    pub fn new(pattern: Regex, processes: &[Process]) -> Self {
        let unfinished = processes.iter().map(|&it| (it, Default::default()));
        Self {
            pattern,
            unfinished: unfinished.collect(),
            found: None,
        }
    }

    pub fn read(&mut self, process: Process, is_error: bool, time: Time, bytes: &[u8]) {
        let Some(lines) = self.unfinished.get_mut(&process) else {
            return;
        };
        let line = &mut lines[usize::from(is_error)];
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            line.extend_from_slice(part);
            line.drain(..line.len().saturating_sub(LONGEST_LINE));
            let Some(text) = line.strip_suffix(b"\n") else {
                break;
            };
            let text = text.strip_suffix(b"\r").unwrap_or(text);
            let is_later = |found: &Line| (time, process) >= (found.time, found.process);
            if !self.found.as_ref().is_some_and(is_later) && self.pattern.is_match(text) {
                let text = text.to_vec();
                self.found = Some(Line {
                    time,
                    process,
                    text,
                });
            }
            line.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earliest_whole_line_wins_in_any_order_of_hosts() {
        let [a, b, unwatched] = [0, 1, 2].map(|host| Process { host, number: 0 });
        let mut lookout = Lookout::new(Regex::new(r"^up \d$").unwrap(), &[a, b]);
        for (process, is_error, time, text) in [
            (a, false, 9, "up 1\n"),
            (unwatched, false, 1, "up 2\n"),
            (b, false, 2, "not up 3\nup "),
            (b, true, 3, "4\n"),
            (b, false, 4, "5\r\nup 6\n"),
        ] {
            lookout.read(process, is_error, Time::from_nanos(time), text.as_bytes());
        }
        let found = lookout.found.unwrap();
        assert_eq!((found.time.as_nanos(), &*found.text), (4, &b"up 5"[..]));
    }
}
