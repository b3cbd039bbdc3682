//! A price list of machines, as a person types it or a spreadsheet saves it.

use std::collections::BTreeMap;
use std::path::Path;

use netlapse_units::Size;

use super::number::{Marks, whole};
use super::sheet::{Row, Sheet};
use super::table::word_in;

const MOST_TYPES: usize = 10_000;
const MOST_CORES: usize = 1 << 16;
const GIB: f64 = (1_u64 << 30) as f64;

/// Each column, and the words that name it in a header. All but the last are needed.
const COLUMNS: [(&str, &str); 5] = [
    ("name", "name type instance machine"),
    ("cores", "cores core cpus cpu vcpus vcpu"),
    ("memory", "memory mem ram"),
    ("price", "price cost usd eur gbp hour hourly"),
    ("speed", "speed"),
];
const OTHER_PERIODS: &str = "second sec minute min day daily week month monthly mo year yearly";
const SIZES: &str = "kib mib gib tib kb mb gb tb";
const SUMS: [&str; 5] = ["total", "totals", "sum", "average", "mean"];
const CURRENCIES: [char; 4] = ['$', '€', '£', '¥'];

#[derive(Debug, Clone, PartialEq)]
pub struct MachineType {
    pub name: String,
    pub cores: usize,
    /// In bytes.
    pub memory: f64,
    /// Of one machine for an hour, in any currency.
    pub price: f64,
    /// Of a core, over that of the machine that was measured.
    pub speed: f64,
}

struct Layout {
    header: Row,
    /// By column.
    positions: Vec<usize>,
    /// What a bare number of memory counts, in bytes.
    unit: f64,
}

/// An error names the file, and the line if there is one.
pub fn load_machines(path: &Path) -> Result<Vec<MachineType>, String> {
    let name = path.display();
    let bytes = super::contents(path).map_err(|why| format!("cannot read {name}: {why}"))?;
    read(&crate::text::decode(&bytes).text).map_err(|(line, why)| match line {
        0 => format!("{name}: {why}"),
        _ => format!("{name}:{line}: {why}"),
    })
}

fn read(text: &str) -> Result<Vec<MachineType>, (usize, String)> {
    let (sheet, layout) = find_header(text)?;
    let rows = sheet.rows().filter(|row| row.line > layout.header.line);
    let rows = Vec::from_iter(rows.take(MOST_TYPES + 1));
    if let Some(row) = rows.get(MOST_TYPES) {
        return Err((row.line, format!("the limit is {MOST_TYPES} types")));
    }
    let (mut marks, mut currency) = (Marks::default(), None);
    for row in &rows {
        for cell in layout.positions[1..]
            .iter()
            .filter_map(|&it| row.cells.get(it))
        {
            marks.note(split_unit(cell).0, sheet.delimiter == b';');
        }
        let price = row.cells.get(layout.positions[3]);
        let sign = price.and_then(|it| it.chars().find(|it| CURRENCIES.contains(it)));
        if let Some(sign) = sign.filter(|&it| *currency.get_or_insert(it) != it) {
            return Err((
                row.line,
                format!("this price is in {sign}, and an earlier one is not"),
            ));
        }
    }
    let (mut types, mut lines) = (Vec::new(), BTreeMap::new());
    for row in &rows {
        let found = layout.read(row, &marks).map_err(|why| (row.line, why))?;
        if SUMS.contains(&&*found.name.to_lowercase()) {
            let why = format!("`{}` is no machine: delete the row", found.name);
            return Err((row.line, why));
        }
        if let Some(line) = lines.insert(found.name.clone(), row.line) {
            return Err((row.line, format!("`{}` is on line {line} too", found.name)));
        }
        types.push(found);
    }
    match types.is_empty() {
        true => Err((
            layout.header.line,
            "no machine follows the header".to_owned(),
        )),
        false => Ok(types),
    }
}

/// The header is the first row that names the most columns, with whichever delimiter.
fn find_header(text: &str) -> Result<(Sheet, Layout), (usize, String)> {
    let named = |row: &Row| {
        let mut columns = Vec::from_iter(row.cells.iter().filter_map(|it| column_of(it)));
        columns.sort_unstable();
        columns.dedup();
        columns.len()
    };
    let candidates = [b'\t', b';', b','].into_iter().filter_map(|delimiter| {
        let sheet = Sheet::parted_by(text, delimiter);
        let top = sheet.rows().take(20);
        let header = top.min_by_key(|row| std::cmp::Reverse(named(row)))?;
        Some((sheet, header))
    });
    let best = candidates.max_by_key(|(_, header)| named(header));
    let wanted = "name, cores, memory, price";
    let Some((sheet, header)) = best.filter(|(_, header)| named(header) > 1) else {
        return Err((0, format!("it has no header; start it with `{wanted}`")));
    };
    let (line, mut positions) = (header.line, Vec::new());
    for (column, (name, _)) in COLUMNS.iter().enumerate() {
        let all = 0..header.cells.len();
        let mut found =
            Vec::from_iter(all.filter(|&it| column_of(&header.cells[it]) == Some(column)));
        let is_exact = |at: &usize| header.cells[*at].eq_ignore_ascii_case(name);
        if found.iter().any(is_exact) {
            found.retain(is_exact);
        }
        match found[..] {
            [only] => positions.push(only),
            [] if *name == "speed" => {}
            [] => {
                return Err((
                    line,
                    format!("it has no column `{name}`; it needs {wanted}"),
                ));
            }
            [a, b, ..] => {
                let [a, b] = [a, b].map(|it| &header.cells[it]);
                let why = format!("both `{a}` and `{b}` may be the {name}: call only one `{name}`");
                return Err((line, why));
            }
        }
    }
    let [memory, price] = [2, 3].map(|it| &header.cells[positions[it]]);
    if word_in(price, OTHER_PERIODS).is_some() {
        return Err((line, format!("`{price}` is not the price of an hour")));
    }
    let unit = word_in(memory, SIZES).and_then(bytes_in).unwrap_or(GIB);
    let layout = Layout {
        header,
        positions,
        unit,
    };
    Ok((sheet, layout))
}

/// The later column wins, since `machine price` is a price.
fn column_of(heading: &str) -> Option<usize> {
    COLUMNS
        .iter()
        .rposition(|it| word_in(heading, it.1).is_some())
}

/// Price lists write GB and mean GiB, as makers of memory do.
fn bytes_in(unit: &str) -> Option<f64> {
    let prefix = unit.to_uppercase().chars().next()?;
    let size = format!("1{prefix}iB").parse::<Size>().ok();
    size.filter(|_| SIZES.split(' ').any(|it| it.eq_ignore_ascii_case(unit)))
        .map(|it| it.bytes() as f64)
}

/// A cell's number, and the letters after it.
fn split_unit(cell: &str) -> (&str, &str) {
    let cell = cell.trim_matches(CURRENCIES).trim();
    let number = cell.trim_end_matches(char::is_alphabetic);
    (number.trim_end(), &cell[number.len()..])
}

impl Layout {
    fn read(&self, row: &Row, marks: &Marks) -> Result<MachineType, String> {
        if row.cells.len() > self.header.cells.len() {
            let hint = "put a cell with a comma in quotes";
            return Err(format!("it has more cells than the header: {hint}"));
        }
        let cell = |column: usize| {
            let cell = row
                .cells
                .get(self.positions[column])
                .filter(|it| !it.is_empty());
            cell.ok_or_else(|| format!("it has no {}", COLUMNS[column].0))
        };
        let number = |column: usize, wanted: &str, read: &dyn Fn(&str, &str) -> Option<f64>| {
            let (cell, name) = (cell(column)?, COLUMNS[column].0);
            let (digits, unit) = split_unit(cell);
            let value = read(&marks.plain(digits)?, unit).filter(|it| it.is_finite());
            value.ok_or_else(|| format!("expected {wanted} as the {name}, found `{cell}`"))
        };
        let bare = |digits: &str, unit: &str| digits.parse().ok().filter(|_| unit.is_empty());
        let cores = marks.plain(cell(1)?)?;
        let cores = whole(&cores)
            .filter(|it| (1..=MOST_CORES).contains(it))
            .ok_or_else(|| format!("expected from 1 to {MOST_CORES} cores, found `{cores}`"));
        Ok(MachineType {
            name: cell(0)?.replace(char::is_control, " "),
            cores: cores?,
            memory: number(2, "a size above 0, such as 16 or 16GiB", &|digits, unit| {
                let unit = if unit.is_empty() {
                    self.unit
                } else {
                    bytes_in(unit)?
                };
                Some(digits.parse::<f64>().ok()? * unit).filter(|&it| it > 0.0)
            })?,
            price: number(3, "a number from 0 up", &|digits, unit| {
                bare(digits, unit).filter(|it| (0.0..1e15).contains(it))
            })?,
            speed: match self.positions.len() == COLUMNS.len() && cell(4).is_ok() {
                true => number(4, "a ratio from 0.01 to 100", &|digits, unit| {
                    bare(digits, unit).filter(|it| (0.01..=100.0).contains(it))
                })?,
                false => 1.0,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ways_of_writing_one_list_agree() {
        let plain =
            read("name,cores,memory,price\nsmall,2,0.5,0.045\n4.large,64,1024,2.5\n").unwrap();
        assert_eq!(
            (plain[0].memory, plain[1].price, plain[1].speed),
            (GIB / 2.0, 2.5, 1.0)
        );
        for text in [
            "Our prices\n\nPrice (€/hour);Instance type;vCPUs;RAM (MB)\n0,045 €;small;2;512\n2,5 €;4.large;64;1.048.576\n",
            "# June\nname\tcores\tmemory\tprice\tnote\nsmall\t2\t512 MiB\t$0.045\told\n\n4.large\t64.0\t1TB\t$2.50\n",
            "name, cores, memory, price, speed\r\nsmall, 2, .5, 4.5E-02,\r\n4.large,64,\"1,024\",2.5,1\r\n,,,\r\n",
        ] {
            assert_eq!(read(text).as_ref(), Ok(&plain), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        let header = "name,cores,memory,price\n";
        for (text, line, cause) in [
            (String::new(), 0, "no header"),
            ("a,2,4,1\n".to_owned(), 0, "no header"),
            (
                "name,cores,price\na,2,1\n".to_owned(),
                1,
                "no column `memory`",
            ),
            (
                "name,cpus,ram,cost a month\n".to_owned(),
                1,
                "not the price of an hour",
            ),
            (
                "name,cpus,ram,spot price,list price\n".to_owned(),
                1,
                "both `spot price` and",
            ),
            (header.to_owned(), 1, "no machine follows"),
            (
                format!("{header}a,2,4,0,5\n"),
                2,
                "more cells than the header",
            ),
            (format!("{header}a,2,4\n"), 2, "it has no price"),
            (format!("{header}Total,2,4,1\n"), 2, "is no machine"),
            (format!("{header}a,2,4,-1\n"), 2, "found `-1`"),
            (format!("{header}a,2,4,NaN\n"), 2, "found `NaN`"),
            (format!("{header}a,1.5,4,1\n"), 2, "cores, found `1.5`"),
            (format!("{header}a,2,4 Gbit,1\n"), 2, "found `4 Gbit`"),
            (format!("{header}a,2,4,$1\nb,2,4,€1\n"), 3, "is in €"),
            (format!("{header}a,2,4,1\n\na,4,8,2\n"), 4, "on line 2 too"),
        ] {
            let (at, why) = read(&text).unwrap_err();
            assert!(at == line && why.contains(cause), "{text}: {at}: {why}");
        }
    }
}
