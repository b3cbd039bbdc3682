//! Parts a file into rows of cells, whether a person typed it or a spreadsheet saved it.

use std::sync::LazyLock;

use csv::{ReaderBuilder, StringRecord};
use regex::Regex;

/// A spreadsheet's error value in any language, or a number too wide for its column. It looks like
/// a comment, but stands for a cell.
static ERROR_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let value = r"#[¡¿]?[\p{Lu}/0.]{3,}[!?]|#\p{Lu}/\p{Lu}|#NV";
    Regex::new(&format!(
        r#"^(({value})["\s,;]*($|[\d#])|###+"?[,;\t]"?\d)"#
    ))
    .expect("it is valid")
});

pub struct Sheet {
    /// Without comments. It has no empty line, which the reader would not count.
    text: String,
    pub delimiter: u8,
}

#[derive(Default, Clone)]
pub struct Row {
    pub line: usize,
    /// Trimmed. The last is not empty.
    pub cells: Vec<String>,
}

impl Sheet {
    pub fn new(text: &str) -> Self {
        Self::parted_by(text, delimiter(text.lines().map(without_comment)))
    }

    pub fn parted_by(text: &str, delimiter: u8) -> Self {
        let lines = text.lines().map(without_comment);
        let mut text = String::with_capacity(text.len());
        for (line, has_comment) in lines {
            // A spreadsheet puts a comment in quotes, like any other text.
            let is_cut_open = has_comment && line.matches('"').count() % 2 == 1;
            let line = if line.is_empty() { " " } else { line };
            text.extend([line, if is_cut_open { "\"\n" } else { "\n" }]);
        }
        Self { text, delimiter }
    }

    /// Those that hold anything.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true);
        let reader = (builder.delimiter(self.delimiter)).from_reader(self.text.as_bytes());
        let records = reader.into_records();
        let rows = records.map(|record| self.row(&record.expect("any text has rows")));
        rows.filter(|row| !row.cells.is_empty())
    }

    fn row(&self, record: &StringRecord) -> Row {
        let cells = record
            .iter()
            .map(|it| it.trim().trim_end_matches(',').trim_matches('"'));
        let cells = cells.filter(|it| self.delimiter != b' ' || !it.is_empty());
        let mut cells: Vec<_> = cells.map(str::to_owned).collect();
        while cells.pop_if(|it| it.is_empty()).is_some() {}
        let line = record.position().and_then(|it| it.line().try_into().ok());
        Row {
            line: line.unwrap_or_default(),
            cells,
        }
    }
}

/// The line up to its comment, and whether it has one.
fn without_comment(line: &str) -> (&str, bool) {
    match line.find('#') {
        Some(at) if !ERROR_VALUE.is_match(&line[at..]) => (&line[..at], true),
        _ => (line, false),
    }
}

/// What follows the first number of the first line that starts with one and has more.
fn delimiter<'a>(lines: impl Iterator<Item = (&'a str, bool)>) -> u8 {
    let is_plain = |c: char| c.is_ascii_digit() || ".,;\t \"eE+-".contains(c);
    let mut other = None;
    for (line, _) in lines {
        let line = line.trim_matches([' ', '\t']);
        let start = line.trim_start_matches(['"', ',', ';']);
        if !is_numeric(start) || line.bytes().all(|it| it.is_ascii_digit()) {
            continue;
        }
        // Text in quotes parts nothing.
        let outside: String = line.split('"').step_by(2).collect();
        let has_gap = outside.replace(", ", ",").replace(" ,", ",").contains(' ');
        let found = [';', '\t'].into_iter().find(|&it| outside.contains(it));
        let found = found.or_else(|| match outside.chars().all(is_plain) && has_gap {
            true => Some(' '),
            false => outside.contains(',').then_some(','),
        });
        // A line with words in it may be a title.
        match (found, line.chars().all(is_plain)) {
            (Some(found), true) => return found as u8,
            _ => other = found.or(other),
        }
    }
    other.map_or(b',', |it| it as u8)
}

/// Whether it starts like a number.
pub fn is_numeric(cell: &str) -> bool {
    let unsigned = cell.trim_start_matches(['-', '+', '.']);
    unsigned.starts_with(|c: char| c.is_ascii_digit())
}
