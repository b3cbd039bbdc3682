//! Reads files of samples onto a grid of times, at a bounded cost.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use csv::{Position, ReaderBuilder, StringRecord};
use rustc_hash::FxHashMap;

use super::sources::Source;

const POINTS: usize = 400;
/// A file that is too long is read in so many evenly spaced stretches.
const STRETCHES: u64 = 100;

/// The intervals of a run, gathered into the points of a chart.
#[derive(Debug, Clone, Copy)]
pub struct Grid {
    pub sample_seconds: f64,
    pub intervals_a_point: usize,
    pub points: usize,
}

impl Grid {
    /// `None` if no time passed, or nothing was sampled.
    pub fn new(sample_seconds: f64, end: f64) -> Option<Self> {
        let mut grid = Self {
            sample_seconds,
            intervals_a_point: 1,
            points: 0,
        };
        let intervals = grid.intervals_until(end);
        grid.intervals_a_point = intervals.div_ceil(POINTS).max(1);
        grid.points = intervals.div_ceil(grid.intervals_a_point);
        (sample_seconds > 0.0 && intervals > 0).then_some(grid)
    }

    fn intervals_until(self, end: f64) -> usize {
        self.interval(end + self.sample_seconds * 0.499_999)
    }

    /// The interval that starts at about this time.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
    fn interval(self, start: f64) -> usize {
        (start / self.sample_seconds + 0.5) as usize
    }
}

/// The rows of one source, from one run or several.
pub struct Samples<'a> {
    pub source: &'a Source,
    pub grid: Grid,
    /// The number of each key, whose columns are joined by commas.
    pub keys: FxHashMap<Box<str>, usize>,
    /// Each row's key and point.
    pub rows: Vec<(usize, usize)>,
    /// By chart, then by row.
    pub values: Vec<Vec<f64>>,
    /// By point: how many intervals were read, with or without rows.
    pub covered: Vec<usize>,
    /// How many intervals there were to read.
    pub intervals: usize,
    pub files: usize,
    pub problem: Option<String>,
}

impl<'a> Samples<'a> {
    pub fn new(source: &'a Source, grid: Grid) -> Self {
        Self {
            source,
            grid,
            keys: FxHashMap::default(),
            rows: Vec::new(),
            values: vec![Vec::new(); source.charts.len()],
            covered: vec![0; grid.points],
            intervals: 0,
            files: 0,
            problem: None,
        }
    }

    /// Adds about `budget` bytes of the file of a run that lasted until `end`, if it has one.
    pub fn read(&mut self, folder: &Path, end: f64, budget: u64) {
        let path = folder.join(self.source.file);
        let intervals = self.grid.intervals_until(end);
        let rows = self.rows.len();
        match File::open(&path).and_then(|file| self.read_file(file, intervals, budget)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
            Err(cause) => {
                self.rows.truncate(rows);
                self.values.iter_mut().for_each(|it| it.truncate(rows));
                self.problem = Some(format!("Cannot read {}: {cause}", path.display()));
            }
            Ok(stretches) => {
                stretches.into_iter().for_each(|it| self.cover(it));
                self.intervals += intervals;
                self.files += 1;
            }
        }
    }

    fn cover(&mut self, intervals: Range<usize>) {
        let each = self.grid.intervals_a_point;
        for (point, covered) in self.covered.iter_mut().enumerate() {
            let end = intervals.end.min((point + 1) * each);
            *covered += end.saturating_sub(intervals.start.max(point * each));
        }
    }

    /// Gives the intervals that it read, all of them whole.
    fn read_file(&mut self, file: File, end: usize, budget: u64) -> io::Result<Vec<Range<usize>>> {
        let length = file.metadata()?.len();
        let mut lines = Lines::new(file, length, self.grid)?;
        let columns = self.columns(&lines.row)?;
        let (mut covered, mut spent) = (Vec::new(), 0);
        let mut next = lines.advance()?;
        let (mut first, mut key) = (0, String::new());
        for stretch in 1..=STRETCHES {
            let (start, allowed) = (lines.position(), (budget * stretch).div_ceil(STRETCHES));
            while let Some(interval) = next {
                if length > budget && spent + lines.position() - start >= allowed {
                    break;
                }
                while next == Some(interval) {
                    let added = self.add(interval, &lines.row, &columns, &mut key);
                    added.ok_or_else(|| lines.malformed())?;
                    next = lines.advance()?;
                }
            }
            spent += lines.position() - start;
            covered.push(first..next.unwrap_or(end));
            let goal = length * stretch / STRETCHES;
            if next.is_some() && lines.position() < goal {
                // With an interval larger than a stretch, there is a debt to pay off first.
                let in_debt = spent >= budget * (stretch + 1) / STRETCHES;
                if !in_debt {
                    next = lines.skip_to(goal)?;
                }
            }
            let Some(interval) = next else { break };
            first = interval;
        }
        Ok(covered)
    }

    /// For each column after the key, the chart that shows it.
    fn columns(&self, header: &StringRecord) -> io::Result<Vec<Option<usize>>> {
        let Source { key, charts, .. } = self.source;
        let (header, start) = (Vec::from_iter(header), [&["seconds"], *key].concat());
        let rest = header
            .strip_prefix(&start[..])
            .ok_or_else(|| invalid(format!("line 1 does not start with `{},`", start.join(","))))?;
        if let Some(lacking) = charts.iter().find(|it| !rest.contains(&it.column)) {
            return Err(invalid(format!("line 1 lacks `{}`", lacking.column)));
        }
        let chart = |name: &&str| charts.iter().position(|chart| chart.column == *name);
        Ok(rest.iter().map(chart).collect())
    }

    /// `key` is only room to work in.
    fn add(
        &mut self,
        interval: usize,
        row: &StringRecord,
        columns: &[Option<usize>],
        key: &mut String,
    ) -> Option<()> {
        let mut cells = row.iter().skip(1);
        key.clear();
        for _ in self.source.key {
            // No name holds a comma.
            key.extend([cells.next().filter(|it| !it.contains(','))?, ","]);
        }
        key.pop();
        for chart in columns {
            let cell = cells.next()?;
            if let Some(chart) = *chart {
                self.values[chart].push(number(cell)?);
            }
        }
        let count = self.keys.len();
        let known = self.keys.get(&**key).copied();
        let key = known.unwrap_or_else(|| *self.keys.entry((**key).into()).or_insert(count));
        let point = interval / self.grid.intervals_a_point;
        self.rows.push((key, point.min(self.grid.points - 1)));
        cells.next().is_none().then_some(())
    }
}

/// A file's rows, one at a time.
struct Lines {
    reader: csv::Reader<File>,
    grid: Grid,
    row: StringRecord,
    /// The file's length, if a full disk cut its last row short.
    cut_at: Option<u64>,
}

impl Lines {
    /// Starts at the header.
    fn new(file: File, length: u64, grid: Grid) -> io::Result<Self> {
        let mut last = [0];
        file.read_at(&mut last, length.saturating_sub(1))?;
        let mut builder = ReaderBuilder::new();
        builder.flexible(true).buffer_capacity(32 << 10);
        let mut reader = builder.from_reader(file);
        Ok(Self {
            row: reader.headers()?.clone(),
            reader,
            grid,
            cut_at: (last != *b"\n").then_some(length),
        })
    }

    /// Where `row` ends.
    fn position(&self) -> u64 {
        self.reader.position().byte()
    }

    /// Goes to the next row, and gives its interval. A row that was cut short is none.
    fn advance(&mut self) -> io::Result<Option<usize>> {
        if !self.reader.read_record(&mut self.row)? || self.cut_at == Some(self.position()) {
            return Ok(None);
        }
        let seconds = self.row.get(0).and_then(number);
        let seconds = seconds.ok_or_else(|| self.malformed())?;
        Ok(Some(self.grid.interval(seconds)))
    }

    /// Goes to the first row of the first interval that starts after `position`.
    fn skip_to(&mut self, position: u64) -> io::Result<Option<usize>> {
        let mut file = BufReader::new(self.reader.get_ref());
        file.seek(SeekFrom::Start(position))?;
        let mut start = Position::new();
        start.set_byte(position + file.skip_until(b'\n')? as u64);
        self.reader.seek_raw(SeekFrom::Start(start.byte()), start)?;
        let partial = self.advance()?;
        let mut next = partial;
        while next.is_some() && next == partial {
            next = self.advance()?;
        }
        Ok(next)
    }

    fn malformed(&self) -> io::Error {
        let start = self.row.position().map_or(0, Position::byte);
        let row = Vec::from_iter(&self.row).join(",");
        let row: String = row.chars().take(100).collect();
        invalid(format!("the row `{row}` at byte {start} is malformed"))
    }
}

fn number(text: &str) -> Option<f64> {
    let whole = text.parse::<u32>().map(f64::from);
    (whole.or_else(|_| text.parse()).ok()).filter(|it| it.is_finite() && *it >= 0.0)
}

fn invalid(why: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why)
}

#[cfg(test)]
mod tests;
