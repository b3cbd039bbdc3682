//! The `sites` section.

use netlapse_units::{Probability, Span};

use super::Reader;
use crate::keys::keys;
use crate::value::Value;
use crate::{Error, Place, Result, Sites, limits};

keys! {
    pub(super) const SITE = "a site" {
        /// The delay to each site in order, or to each up to this one: a list, or parted by blanks.
        delay: (text) => required,
        /// The same for the chance of loss. Default: 0%.
        loss: (text),
    }
}

const MOST_SITES: usize = 4_096;

impl Reader<'_> {
    /// Comes before the hosts.
    pub(super) fn sites(&mut self, section: &Value) -> Result<()> {
        let entries = section.entries("a map from names to sites")?;
        limits::check_count(entries.len(), MOST_SITES, "sites", section.place)?;
        let (mut delays, mut losses) = (Vec::new(), Vec::new());
        for (index, entry) in entries.iter().enumerate() {
            self.site_names
                .declare("site", &entry.key, entry.place, index)?;
            let map = entry.value.or_map_of("delay");
            let fields = SITE.read(&map)?;
            delays.push(fields.optional("delay", |it| row(it, Value::span))?);
            losses.push(fields.optional("loss", |it| row(it, Value::quantity))?);
        }
        self.scenario.sites = Sites {
            count: entries.len(),
            delays: table(&delays, Span::ZERO)?.into(),
            losses: table(&losses, Probability::ZERO)?.into(),
        };
        Ok(())
    }

    pub(super) fn site(&self, value: &Value) -> Result<usize> {
        let name = value.text("a site's name")?;
        self.site_names.find("site", name, value.place).copied()
    }
}

type Row<T> = (Place, Vec<T>);

fn row<T>(value: &Value, read: impl Fn(&Value) -> Result<T>) -> Result<Row<T>> {
    let mut cells = Vec::new();
    for item in value.items() {
        for word in item.text("a quantity")?.split_whitespace() {
            cells.push(read(&Value::scalar(item.place, word, false))?);
        }
    }
    Ok((value.place, cells))
}

/// Rows that all end at their own site hold both ways. With no row at all, the table is empty.
fn table<T: Copy>(rows: &[Option<Row<T>>], zero: T) -> Result<Vec<T>> {
    let given = || {
        (0..)
            .zip(rows)
            .filter_map(|(index, it)| Some((index, it.as_ref()?)))
    };
    let is_half = given().all(|(index, it)| it.1.len() == index + 1);
    let count = rows.len();
    let mut table = vec![zero; given().next().map_or(0, |_| count * count)];
    for (from, (place, cells)) in given() {
        if !is_half && cells.len() != count {
            let odd = given().find(|(index, it)| ![index + 1, count].contains(&it.1.len()));
            let (place, cells) = odd.map_or((place, cells), |(_, it)| (&it.0, &it.1));
            let error = Error::at(
                *place,
                format!("this row has {} values for {count} sites", cells.len()),
            );
            return Err(
                error.help("either every row has one for each site, or for each up to its own")
            );
        }
        for (to, &cell) in cells.iter().enumerate() {
            table[from * count + to] = cell;
            if is_half {
                table[to * count + from] = cell;
            }
        }
    }
    Ok(table)
}
