//! What a checkpoint holds: page tables, blobs and groups.

use std::ops::Range;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::PageNumber;
use crate::PAGE;

#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub hosts: Vec<Image>,
    pub blobs: Vec<Image>,
    pub groups: Vec<Group>,
}

/// A named set of hosts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub members: Vec<String>,
}

/// A host's memory or a blob, in a checkpoint.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Image {
    pub name: String,
    /// In bytes, with the holes.
    pub size: u64,
    pub(super) zero_pages: u64,
    pub(super) runs: Runs,
}

/// Pages that follow each other both in an image and in the store.
#[derive(Debug, Clone, Copy)]
pub struct Run {
    pub address: u64,
    pub first: PageNumber,
    pub count: u64,
}

impl Run {
    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.count * PAGE
    }

    pub fn numbers(&self) -> Range<PageNumber> {
        self.first..self.first + self.count
    }
}

/// A page table, in order of address.
#[derive(Debug, Clone, Default)]
pub struct Runs(pub Vec<Run>);

impl Runs {
    pub fn push(&mut self, address: u64, number: PageNumber) {
        match self.0.last_mut() {
            Some(run) if (run.addresses().end, run.numbers().end) == (address, number) => {
                run.count += 1;
            }
            _ => self.0.push(Run {
                address,
                first: number,
                count: 1,
            }),
        }
    }
}

/// A run as stored: its distances from the end of the one before, in the image and in the store,
/// and its length, all in pages. These are small, and alike from host to host.
type Relative = (u64, i64, u64);

impl Serialize for Runs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut address, mut number) = (0, 0);
        serializer.collect_seq(self.0.iter().map(|run| -> Relative {
            let gap = (run.address - address) / PAGE;
            let jump = run.first.wrapping_sub(number).cast_signed();
            (address, number) = (run.addresses().end, run.numbers().end);
            (gap, jump, run.count)
        }))
    }
}

impl<'de> Deserialize<'de> for Runs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (mut end, mut number) = (0_u64, 0_u64);
        let absolute = |(gap, jump, count): Relative| {
            let address = end.checked_add(gap.checked_mul(PAGE)?)?;
            let first = number.checked_add_signed(jump)?;
            end = address.checked_add(count.checked_mul(PAGE)?)?;
            number = first.checked_add(count)?;
            Some(Run {
                address,
                first,
                count,
            })
        };
        let runs = Vec::deserialize(deserializer)?.into_iter().map(absolute);
        let runs = runs.collect::<Option<_>>().map(Self);
        runs.ok_or_else(|| serde::de::Error::custom("a run is out of range"))
    }
}

impl Manifest {
    /// Whether every run lies within its image, and within a store of so many `pages`.
    pub fn fits(&self, pages: u64) -> bool {
        self.hosts.iter().chain(&self.blobs).all(|image| {
            image.runs.0.iter().all(|run| {
                run.numbers().end <= pages
                    && run.addresses().end / PAGE <= image.size.div_ceil(PAGE)
            })
        })
    }
}
