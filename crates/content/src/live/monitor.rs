//! The update monitor: hashes again only what may have changed, and notes the differences.

use std::num::NonZeroUsize;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::shard::Updates;
use super::{Live, home};
use crate::index::absent_from;
use crate::memory::subtract;
use crate::table::whole_blocks;
use crate::{Hash, HostId, Memory, Page, Part, Result, Table, parallel, scan};

/// The pages of so many bytes of addresses have one `lot`.
const LOT: u64 = 256 << 10;

/// A host to be scanned.
#[derive(Clone, Copy)]
pub struct Look<'a> {
    pub host: HostId,
    /// Without one it counts in no query, as a disk does not.
    pub name: Option<&'a str>,
    pub memory: &'a dyn Memory,
    /// All that has been written since its last scan, in any order. `None` if that is not known.
    pub written: Option<&'a [Range<u64>]>,
}

#[derive(Debug, Default)]
pub struct Member {
    pub name: Option<String>,
    pub size: u64,
    pub table: Table,
    /// The pages that its last scan found new at their address.
    pub changed: u64,
    /// The blocks that the table speaks for, those of zeros too.
    covered: Vec<Range<u64>>,
}

/// By hash: a lot, and how many copies each host has gained.
#[derive(Debug, Default)]
pub struct Unsent {
    hashes: FxHashMap<Hash, (u8, Gains)>,
    is_off: bool,
}

type Gains = SmallVec<[(HostId, i32); 1]>;

/// Some extents of a memory.
struct Within<'a>(&'a dyn Memory, Vec<Range<u64>>);

impl Memory for Within<'_> {
    fn size(&self) -> u64 {
        self.1.last().map_or(0, |last| last.end)
    }

    fn extents(&self) -> &[Range<u64>] {
        &self.1
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.0.read_padded(address, buffer)
    }

    fn read_parts(&self, parts: Vec<Part<'_>>) -> Result<()> {
        self.0.read_parts(parts)
    }
}

impl Live {
    /// The part of [`Live::refresh`] that needs no other rank. If it fails, nothing has changed.
    pub fn scan(&mut self, looks: &[Look<'_>], threads: NonZeroUsize) -> Result<()> {
        let block = self.block;
        let plans = parallel::map(threads, looks.iter().collect(), |look, _| {
            let covered = whole_blocks(look.memory.extents(), block);
            let known = match (self.members.get(&look.host), look.written) {
                (Some(member), Some(written)) => {
                    let gone = subtract(member.covered.clone(), covered.clone());
                    let mut written = written.to_vec();
                    written.sort_unstable_by_key(|it| it.start);
                    let void = [gone, whole_blocks(&written, block)].concat();
                    subtract(member.covered.clone(), void)
                }
                _ => Vec::new(),
            };
            let unknown = subtract(covered.clone(), known.clone());
            Ok((Within(look.memory, unknown), (covered, known)))
        })?;
        let (fresh, covers): (Vec<_>, Vec<_>) = plans.into_iter().unzip();
        let tables = scan(&fresh, block, threads)?;
        let hashed = tables
            .iter()
            .map(|it| it.pages.len() as u64 + it.zero_pages);
        self.effort.pages_hashed += hashed.sum::<u64>();
        let jobs = looks.iter().zip(covers).zip(tables).collect();
        let members = parallel::map(threads, jobs, |((look, (covered, known)), table), _| {
            let old = self.table(look.host).map_or(&[][..], |it| &it.pages);
            let (mut pages, stale) = sift(old, &known);
            let gone = Vec::from_iter(absent_from(&table.pages, &stale).copied());
            let new = Vec::from_iter(absent_from(&stale, &table.pages).copied());
            pages.extend(table.pages);
            pages.sort_by_key(|page| page.address);
            let blocks = covered.iter().map(|it| (it.end - it.start) / block.bytes());
            let zero_pages = blocks.sum::<u64>() - pages.len() as u64;
            let member = Member {
                name: look.name.map(str::to_owned),
                size: look.memory.size(),
                table: Table { pages, zero_pages },
                changed: new.len() as u64,
                covered,
            };
            Ok((look.host, member, gone, new))
        })?;
        for (host, member, gone, new) in members {
            self.unsent.note(host, &gone, &new);
            self.members.insert(host, member);
        }
        Ok(())
    }

    /// Forgets this rank's other hosts. The homes hear of it with the next changes.
    pub fn retain(&mut self, stays: impl Fn(HostId) -> bool) {
        self.members.retain(|&host, member| {
            let stays = stays(host);
            if !stays {
                self.unsent.note(host, &member.table.pages, &[]);
            }
            stays
        });
    }
}

/// The pages inside the ranges, and the others.
fn sift(pages: &[Page], ranges: &[Range<u64>]) -> (Vec<Page>, Vec<Page>) {
    let mut ranges = ranges.iter().peekable();
    pages.iter().partition(|page| {
        while ranges.next_if(|it| it.end <= page.address).is_some() {}
        ranges.peek().is_some_and(|it| it.contains(&page.address))
    })
}

impl Unsent {
    pub fn never() -> Self {
        Self {
            hashes: FxHashMap::default(),
            is_off: true,
        }
    }

    fn note(&mut self, host: HostId, gone: &[Page], new: &[Page]) {
        gone.iter().for_each(|page| self.count(host, page, -1));
        new.iter().for_each(|page| self.count(host, page, 1));
    }

    fn count(&mut self, host: HostId, page: &Page, gain: i32) {
        if self.is_off {
            return;
        }
        let lot = (page.address / LOT).to_le_bytes()[0];
        let (_, gains) = self.hashes.entry(page.hash).or_insert((lot, Gains::new()));
        match gains.last_mut() {
            Some((last, sum)) if *last == host => *sum += gain,
            _ => gains.push((host, gain)),
        }
    }

    /// By home.
    pub fn take(&mut self, ranks: usize) -> Vec<Updates> {
        let mut all = vec![Updates::default(); ranks];
        for (hash, (lot, mut gains)) in std::mem::take(&mut self.hashes) {
            gains.retain(|(_, gain)| *gain != 0);
            if !gains.is_empty() {
                let updates = &mut all[home(hash, ranks)];
                updates.hashes.push((hash, lot, gains.len()));
                updates.gains.extend(gains);
            }
        }
        all
    }
}
