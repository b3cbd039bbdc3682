//! The one shape of every medium's samples: rows of numbers, each about a flow or a direction.

use netlapse_units::{Span, Time};
use serde::{Deserialize, Serialize};

use super::Flow;

const MOST_COLUMNS: usize = 7;

/// One file of samples.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Table {
    pub file: &'static str,
    /// The tables that have the same share one limit on their size, and stop together.
    pub budget: &'static str,
    pub keys: Keys,
    pub columns: &'static [Column],
}

/// What a table's rows are about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Keys {
    /// With the name of each node.
    Flows(Vec<String>),
    /// With the heading of the first of each direction's names. The others are `from` and `to`.
    Directions(&'static str, Vec<[String; 3]>),
}

impl Keys {
    pub fn directions<'a>(of: &'static str, names: impl Iterator<Item = [&'a str; 3]>) -> Self {
        Self::Directions(of, names.map(|it| it.map(str::to_owned)).collect())
    }
}

/// A heading, and how the numbers of several ranks become one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Sum(&'static str),
    Most(&'static str),
    /// A sum of levels times nanoseconds, which is shown divided by the interval's length.
    Mean(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Key {
    Flow(Flow),
    /// An index into [`Keys::Directions`].
    Direction(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub key: Key,
    /// By column, and then zeros.
    pub values: [u128; MOST_COLUMNS],
}

impl Row {
    /// The row of a direction.
    pub fn of<const N: usize>(direction: usize, values: [impl Into<u128>; N]) -> Self {
        Self::new(Key::Direction(direction), values)
    }

    pub(super) fn new<const N: usize>(key: Key, given: [impl Into<u128>; N]) -> Self {
        const { assert!(N <= MOST_COLUMNS) };
        let mut values = [0; MOST_COLUMNS];
        values[..N].copy_from_slice(&given.map(Into::into));
        Self { key, values }
    }

    fn add(&mut self, other: &Self, columns: &[Column]) {
        for ((own, other), column) in self.values.iter_mut().zip(other.values).zip(columns) {
            *own = match column {
                Column::Sum(_) | Column::Mean(_) => *own + other,
                Column::Most(_) => other.max(*own),
            };
        }
    }
}

/// One interval's results.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    pub start: Time,
    /// Shorter than the interval only at the end of a run.
    pub length: Span,
    /// For each of [`Plan::tables`](crate::Plan::tables), its rows in the order of their keys.
    pub tables: Vec<Vec<Row>>,
}

impl Sample {
    /// Adds another part's sample of the same interval.
    pub(crate) fn add<'a>(&mut self, other: Self, columns: impl Iterator<Item = &'a [Column]>) {
        for ((rows, others), columns) in self.tables.iter_mut().zip(other.tables).zip(columns) {
            rows.extend(others);
            rows.sort_by_key(|row| row.key);
            rows.dedup_by(|later, first| {
                let is_same = later.key == first.key;
                if is_same {
                    first.add(later, columns);
                }
                is_same
            });
        }
    }
}
