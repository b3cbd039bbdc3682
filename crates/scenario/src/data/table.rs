//! Tables of numbers: which rows are headings, and which cells are wanted.

use super::DataFile;
use super::number::Marks;
use super::sheet::{Row, Sheet, is_numeric};
use crate::{Error, Result};

/// What programs write for a number that they lack.
const MISSING: [&str; 7] = ["na", "n/a", "nan", "inf", "-inf", "null", "none"];

pub struct Table {
    /// Completes "expected ...".
    pub row: &'static str,
    pub columns: &'static [Column],
    /// How many of the first columns each row needs.
    pub required: usize,
}

pub struct Column {
    /// Words that name it in a header.
    names: &'static str,
    unit: &'static str,
    /// Words for the units that it does not take.
    other_units: &'static str,
}

impl Column {
    pub const SECONDS: Self = Self {
        names: "time timestamp t ts seconds",
        unit: "seconds",
        other_units: "ms msec millis milliseconds us µs μs usec microseconds ns nanoseconds \
            min mins minutes h hours",
    };
    pub const MILLISECONDS: Self = Self {
        names: "time timestamp t ts ms milliseconds",
        unit: "milliseconds",
        other_units: "s sec secs seconds us µs μs usec microseconds ns nanoseconds \
            min mins minutes h hours",
    };
    pub const SLOTS: Self = Self {
        names: "time t slot slots",
        unit: "cell slots",
        other_units: "s sec secs seconds ms milliseconds us µs μs microseconds ns nanoseconds",
    };
    pub const BYTES: Self = Self {
        names: "bytes size length len",
        unit: "bytes",
        other_units: "bit bits kb kib kbit",
    };
    pub const DELAY: Self = Self {
        names: "delay latency owd",
        unit: "milliseconds",
        other_units: "s sec secs seconds us µs μs usec microseconds ns nanoseconds rtt loss lost",
    };
    pub const LOSS: Self = Self {
        names: "loss lost",
        unit: "percent",
        other_units: "fraction ratio probability ppm packets db ms milliseconds delay latency",
    };
    pub const CELLS: Self = Self {
        names: "cells count",
        unit: "cells",
        other_units: "bit bits bytes",
    };
}

/// Where a file has the columns of a [`Table`].
struct Layout {
    delimiter: u8,
    /// The last line of the title and the header.
    headings_end: usize,
    /// By column.
    positions: Vec<usize>,
    /// The number of columns that the header has.
    width: Option<usize>,
    /// Whether the header named the columns, so that the file may have others.
    is_named: bool,
}

impl DataFile<'_> {
    /// Gives `read` the numbers of each row, in plain form. It answers `None` to a malformed one.
    pub fn each_row(
        &self,
        table: &Table,
        mut read: impl FnMut(&[String]) -> Option<Result<(), String>>,
    ) -> Result<()> {
        let sheet = Sheet::new(self.text());
        let layout = self.layout(&sheet, table)?;
        // Without a comma, no number is in doubt.
        let marks = match self.text().contains(',') {
            true => self.marks(&sheet, &layout, table)?,
            false => Marks::default(),
        };
        for row in layout.rows(&sheet) {
            let cells = self.cells(&row, &layout, table)?;
            let numbers = cells.into_iter().map(|cell| marks.plain(cell));
            let outcome = match numbers.collect::<Result<Vec<_>, _>>() {
                Ok(numbers) => read(&numbers).ok_or_else(|| self.malformed(&row, table))?,
                Err(problem) => Err(problem),
            };
            outcome.map_err(|problem| self.error_at(row.line, problem))?;
        }
        Ok(())
    }

    fn marks(&self, sheet: &Sheet, layout: &Layout, table: &Table) -> Result<Marks> {
        let (mut marks, mut doubtful) = (Marks::default(), None);
        for row in layout.rows(sheet) {
            let cells = self.cells(&row, layout, table)?;
            for cell in &cells {
                marks.note(cell, sheet.delimiter == b';');
            }
            if sheet.delimiter == b',' && cells.len() > table.required && row.cells.len() == 2 {
                doubtful.get_or_insert(row);
            }
        }
        // A lone column with decimal commas looks like two columns of whole numbers.
        let may_be_one = table.columns[0].unit == Column::SECONDS.unit && layout.width.is_none();
        if let Some(row) = doubtful.filter(|_| may_be_one && marks == Marks::default()) {
            let [both, one, two] = [",", ".", " "].map(|it| row.cells.join(it));
            let problem = format!("`{both}` may be one number or two: write `{one}` or `{two}`");
            return Err(self.error_at(row.line, problem));
        }
        Ok(marks)
    }

    fn cells<'a>(&self, row: &'a Row, layout: &Layout, table: &Table) -> Result<Vec<&'a str>> {
        self.check_quotes(row)?;
        (layout.pick(row, table)).ok_or_else(|| self.malformed(row, table))
    }

    /// Text in quotes may have several lines, but it must not swallow rows.
    fn check_quotes(&self, row: &Row) -> Result<()> {
        let is_row = |line: &str| is_numeric(line.trim_start_matches([' ', '\t', '"', ',', ';']));
        match row.cells.iter().any(|it| it.lines().skip(1).any(is_row)) {
            true => Err(self.error_at(row.line, "a quote is not closed on this line")),
            false => Ok(()),
        }
    }

    fn layout(&self, sheet: &Sheet, table: &Table) -> Result<Layout> {
        let (mut header, mut first) = (Row::default(), Row::default());
        for row in sheet.rows() {
            self.check_quotes(&row)?;
            if is_data(&row) || is_data_under(&header, &row, table) {
                first = row;
                break;
            } else if is_heading(&row, table) {
                header = row;
            }
        }
        let is_spaced = sheet.delimiter == b' ';
        let fits = header.cells.len() >= first.cells.len() && !header.cells.is_empty();
        let named = named_positions(&header, table);
        let is_named =
            !named.is_empty() && (header.cells.len() == first.cells.len() || fits && !is_spaced);
        let positions = match is_named {
            true => named,
            false => {
                let is_used = |&it: &usize| first.cells.get(it).is_none_or(|it| !it.is_empty());
                (0..).filter(is_used).take(table.columns.len()).collect()
            }
        };
        for (column, &position) in table.columns.iter().zip(&positions).filter(|_| fits) {
            // Blanks part the words of one heading too.
            let heading = match is_spaced && !is_named {
                true => header.cells.join(" "),
                false => header.cells.get(position).cloned().unwrap_or_default(),
            };
            if let Some(found) = word_in(&heading, column.other_units) {
                let unit = column.unit;
                let problem = format!("`{heading}` is in {found}, but this column takes {unit}");
                return Err(self.error_at(header.line, problem));
            }
        }
        Ok(Layout {
            delimiter: sheet.delimiter,
            headings_end: header.line,
            positions,
            width: fits.then_some(header.cells.len()),
            is_named,
        })
    }

    fn malformed(&self, row: &Row, table: &Table) -> Error {
        let found = self.text().lines().nth(row.line - 1).unwrap_or_default();
        let (wanted, found) = (table.row, found.trim());
        let error = self.error_at(row.line, format!("expected {wanted}, found `{found}`"));
        match found.starts_with(char::is_alphabetic) {
            true => error.help("if this line is no data, start it with `# `"),
            false => error,
        }
    }
}

impl Layout {
    fn rows(&self, sheet: &Sheet) -> impl Iterator<Item = Row> {
        (sheet.rows()).skip_while(|row| row.line <= self.headings_end)
    }

    /// `None` if the row lacks a cell, or has one that would go unread.
    fn pick<'a>(&self, row: &'a Row, table: &Table) -> Option<Vec<&'a str>> {
        let filled = || (row.cells.iter().map(String::as_str)).filter(|it| !it.is_empty());
        let mut cells: Vec<_> = filled().collect();
        if self.is_named || !(self.delimiter.is_ascii_whitespace() || row.cells.len() == 1) {
            let cell = |&position: &usize| row.cells.get(position).filter(|it| !it.is_empty());
            cells = (self.positions.iter().map_while(cell).map(String::as_str)).collect();
            let is_all_read = match self.width {
                Some(width) if self.is_named => row.cells.len() <= width,
                _ => filled().count() == cells.len(),
            };
            return (is_all_read && cells.len() >= table.required).then_some(cells);
        }
        // A typed file may part its lines in several ways.
        if let ([only], false) = (&cells[..], self.delimiter == b';') {
            let has_point = only.split(',').next().is_some_and(|it| it.contains('.'));
            let is_gap = |c: char| c == ' ' || c == '\t' || (c == ',' && has_point);
            let pieces = only.split(is_gap).map(|it| it.trim_end_matches(','));
            cells = pieces.filter(|it| !it.is_empty()).collect();
        }
        ((table.required..=table.columns.len()).contains(&cells.len())).then_some(cells)
    }
}

/// By column, or none unless the header names each once.
fn named_positions(header: &Row, table: &Table) -> Vec<usize> {
    let position = |column: &Column| {
        let cells = header.cells.iter().enumerate();
        let mut found = cells.filter(|(_, cell)| word_in(cell, column.names).is_some());
        let only = found.next().filter(|_| found.next().is_none());
        only.map(|(position, _)| position)
    };
    let named: Vec<_> = table.columns.iter().map_while(position).collect();
    match named.len() == table.columns.len() && named.first() != named.get(1) {
        true => named,
        false => Vec::new(),
    }
}

/// Whether it has a number in a column that the header names, whatever it starts with.
fn is_data_under(header: &Row, row: &Row, table: &Table) -> bool {
    let has_number = |&at: &usize| row.cells.get(at).is_some_and(|it| is_numeric(it));
    named_positions(header, table).iter().any(has_number)
}

/// Whether its first cell is nothing but a number, or several.
fn is_data(row: &Row) -> bool {
    let first = row.cells.iter().find(|it| !it.is_empty());
    let is_letter = |c: char| c.is_alphabetic() && !"eE".contains(c);
    first.is_some_and(|it| is_numeric(it) && !it.contains(is_letter))
}

/// A row of the width of data, with a number among its words, may be data with a mistake. It counts
/// as a title only if a header follows.
fn is_heading(row: &Row, table: &Table) -> bool {
    let is_value = |cell: &String| {
        let cell = cell.to_lowercase();
        let is_error = cell.starts_with('#') || cell.starts_with("err:");
        is_numeric(&cell) || is_error || MISSING.contains(&&*cell)
    };
    let has_number = |cell: &String| {
        let is_number =
            |it: &str| it.contains(char::is_numeric) && !it.contains(char::is_alphabetic);
        is_value(cell) || cell.split_whitespace().any(is_number)
    };
    let cells = || row.cells.iter().filter(|it| !it.is_empty());
    match (table.required..=table.columns.len()).contains(&cells().count()) {
        true => !cells().any(has_number),
        false => !cells().take(1).any(is_value),
    }
}

/// The first of `words` that `text` has.
pub fn word_in(text: &str, words: &'static str) -> Option<&'static str> {
    let text = text.to_lowercase();
    let has = |word: &&str| {
        text.split(|c: char| !c.is_alphabetic())
            .any(|it| it == *word)
    };
    words.split(' ').find(has)
}
