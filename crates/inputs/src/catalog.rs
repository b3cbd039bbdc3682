//! The engine's end of `struct nl_catalog`, which `kernel/netlapse/channel.h` explains. Nothing that
//! guests wrote there is trusted.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::hashes::Stamp;
use crate::machine::Machine;
use crate::manifest::{Facts, Kind, Listing};
use crate::name::Name;

const BUCKETS: usize = 16384;
const NEWEST_AT: u64 = 8;
const HEADER_SIZE: usize = 32 + 4 * BUCKETS;
const ENTRY_SIZE: usize = 72;
const LONGEST: u32 = 64 << 20;

pub(crate) const ON_NAME: u32 = 1;
pub(crate) const ON_LISTING: u32 = 2;
pub(crate) const ON_CONTENTS: u32 = 3;
pub(crate) const ON_CPUID: u32 = 4;
pub(crate) const ON_CHANGE: u32 = 5;
const ON_ROOT: u32 = 6;
const ON_HIDDEN: u32 = 7;
const ON_AMENDMENT: u32 = 8;
const ON_LACKING: u32 = 9;

pub(crate) const ENOENT: u32 = 2;
pub(crate) const EACCES: u32 = 13;
pub(crate) const ENODATA: u32 = 61;

/// Each with its `DT_` value, which is also the top of its mode.
const KINDS: [(Kind, u8); 3] = [(Kind::Folder, 4), (Kind::File, 8), (Kind::Link, 10)];

/// A leaf and a subleaf of `cpuid`, and the bits to clear in its registers.
pub type Lacking = ([u32; 2], [u32; 4]);

/// The part of a file that guests map as their catalog.
#[derive(Debug)]
pub struct Catalog {
    pub file: File,
    pub at: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Entry {
    pub subject: u32,
    pub key: Vec<u8>,
    pub body: Vec<u8>,
    pub error: u32,
    pub mode: u32,
    pub owner: [u32; 2],
    pub stamp: Stamp,
}

fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|it| it.to_le_bytes()).collect()
}

fn words_of<const N: usize>(bytes: &[u8]) -> Option<[u32; N]> {
    let words: [[u8; 4]; N] = bytes.as_chunks().0.try_into().ok()?;
    Some(words.map(u32::from_le_bytes))
}

fn type_of(kind: Option<Kind>) -> u8 {
    KINDS
        .iter()
        .find(|it| Some(it.0) == kind)
        .map_or(0, |it| it.1)
}

fn kind_of(number: u32) -> Option<Kind> {
    KINDS
        .iter()
        .find(|it| u32::from(it.1) == number)
        .map(|it| it.0)
}

impl Entry {
    fn new(subject: u32, key: &[u8], body: &[u8]) -> Self {
        Self {
            subject,
            key: key.to_vec(),
            body: body.to_vec(),
            ..Self::default()
        }
    }

    pub fn of_name(path: &Name, facts: Option<&Facts>) -> Self {
        let mut entry = Self::new(ON_NAME, path.bytes(), &[]);
        let Some(facts) = facts else {
            entry.error = ENOENT;
            return entry;
        };
        entry.mode = u32::from(type_of(Some(facts.kind))) << 12 | facts.mode & 0o7777;
        (entry.owner, entry.body) = (facts.owner, facts.target.bytes().to_vec());
        (entry.stamp.size, entry.stamp.modified) = (facts.size, facts.modified);
        entry
    }

    pub fn facts(&self) -> Option<Facts> {
        Some(Facts {
            kind: kind_of(self.mode >> 12)?,
            mode: self.mode & 0o7777,
            owner: self.owner,
            size: self.stamp.size,
            modified: self.stamp.modified,
            target: Name::of_bytes(&self.body),
        })
    }

    fn of_list<'a>(
        subject: u32,
        path: &Name,
        items: impl Iterator<Item = (&'a Name, Option<Kind>)>,
    ) -> Self {
        let mut entry = Self::new(subject, path.bytes(), &[]);
        for (name, kind) in items {
            entry
                .body
                .extend([&[type_of(kind)], name.bytes(), &[0]].concat());
            entry.stamp.size += 1;
        }
        entry
    }

    pub fn of_listing(path: &Name, listing: &Listing) -> Self {
        let items = listing.iter().map(|(name, &kind)| (name, Some(kind)));
        Self::of_list(ON_LISTING, path, items)
    }

    pub fn listing(&self) -> Listing {
        let item = |bytes: &[u8]| {
            let (&kind, name) = bytes.split_first()?;
            Some((Name::of_bytes(name), kind_of(kind.into())?))
        };
        self.body
            .split(|&byte| byte == 0)
            .filter_map(item)
            .collect()
    }

    /// `None` if guests may not open it.
    pub fn of_contents(path: &Name, real: Option<(Name, Stamp)>) -> Self {
        let error = if real.is_some() { 0 } else { EACCES };
        let (real, stamp) = real.unwrap_or_default();
        Self {
            error,
            stamp,
            ..Self::new(ON_CONTENTS, path.bytes(), real.bytes())
        }
    }

    pub fn of_cpuid(leaf: &str, registers: &[u32; 4]) -> Option<Self> {
        let (leaf, subleaf) = leaf.split_once('.')?;
        let [leaf, subleaf] = [leaf, subleaf].map(|it| u32::from_str_radix(it, 16).ok());
        let key = bytes_of(&[leaf?, subleaf?]);
        Some(Self::new(ON_CPUID, &key, &bytes_of(registers)))
    }

    pub fn cpuid(&self) -> Option<(String, [u32; 4])> {
        let [leaf, subleaf] = words_of(&self.key)?;
        Some((format!("{leaf:x}.{subleaf:x}"), words_of(&self.body)?))
    }

    fn bucket(&self) -> usize {
        let mix = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(16_777_619);
        self.key.iter().fold(2_166_136_261 ^ self.subject, mix) as usize % BUCKETS
    }

    fn write(&self, next: u32, to: &mut Vec<u8>) -> io::Result<()> {
        let (key, body) = (narrow(self.key.len())?, narrow(self.body.len())?);
        let (
            Self {
                subject,
                error,
                mode,
                stamp,
                ..
            },
            [uid, gid],
        ) = (self, self.owner);
        to.extend(bytes_of(&[
            next, 0, 0, *subject, key, body, *error, *mode, uid, gid,
        ]));
        let times = [stamp.modified, stamp.changed].map(i64::cast_unsigned);
        to.extend(
            [stamp.size, times[0], times[1], stamp.inode]
                .map(u64::to_le_bytes)
                .as_flattened(),
        );
        to.extend(self.key.iter().chain(&self.body));
        to.resize((to.len() + 1).next_multiple_of(8), 0);
        Ok(())
    }
}

fn narrow(size: usize) -> io::Result<u32> {
    let size = u32::try_from(size).ok().filter(|&it| it < 1 << 29);
    size.ok_or_else(|| io::Error::other("the run has too many inputs"))
}

/// The rules by which guests are to ask the machine.
fn rules(machine: &Machine, lacking: &[Lacking]) -> Vec<Entry> {
    let bytes = |path: &std::path::Path| path.as_os_str().as_encoded_bytes().to_vec();
    let mut rules = Vec::new();
    for (shown, real) in machine.view.roots() {
        rules.push(Entry::new(
            ON_ROOT,
            &bytes(&shown),
            &real.map(bytes).unwrap_or_default(),
        ));
    }
    for (path, amendment) in &machine.amendments {
        let items = amendment.iter().map(|(name, &kind)| (name, kind));
        rules.push(Entry::of_list(ON_AMENDMENT, path, items));
    }
    let (made_up, hidden) = (machine.made_up.iter(), machine.hidden.iter());
    rules.extend(made_up.map(|(path, facts)| Entry::of_name(path, facts.as_ref())));
    rules.extend(hidden.map(|path| Entry::new(ON_HIDDEN, &bytes(path), &[])));
    let mask = |(leaf, bits): &Lacking| Entry::new(ON_LACKING, &bytes_of(leaf), &bytes_of(bits));
    rules.extend(lacking.iter().map(mask));
    rules
}

impl Catalog {
    /// Fills it before any guest starts. The `answers` stand in for the machine's.
    pub(crate) fn fill(
        &self,
        answers: Vec<Entry>,
        is_sealed: bool,
        machine: &Machine,
        lacking: &[Lacking],
    ) -> io::Result<()> {
        let (mut buckets, mut entries) = (vec![0; BUCKETS], Vec::new());
        let (rules, mut seen) = (rules(machine, lacking), HashSet::new());
        for entry in answers.iter().chain(&rules) {
            if seen.insert((entry.subject, &entry.key)) {
                let at = narrow(HEADER_SIZE + entries.len())?;
                entry.write(
                    std::mem::replace(&mut buckets[entry.bucket()], at),
                    &mut entries,
                )?;
            }
        }
        let head = [narrow(entries.len())?, 0, 0, is_sealed.into()];
        let head = [&head, machine.owners.as_flattened(), &buckets].concat();
        self.file
            .write_all_at(&[bytes_of(&head), entries].concat(), self.at)
    }

    /// The entries that guests have first used since `newest` was the newest, which it moves on.
    pub(crate) fn news(&self, newest: &mut u32) -> io::Result<Vec<Entry>> {
        // A guest may be writing it, and the copy need not be one load.
        let read_newest = || -> io::Result<u32> {
            let mut word = [0; 4];
            self.file.read_exact_at(&mut word, self.at + NEWEST_AT)?;
            Ok(u32::from_le_bytes(word))
        };
        let mut first = read_newest()?;
        while let Some(again) = Some(read_newest()?).filter(|&it| it != first) {
            first = again;
        }

        let (mut at, mut entries, mut seen) = (first, Vec::new(), HashSet::new());
        while at != *newest {
            let entry = self.entry(&mut at).filter(|_| seen.insert(at));
            entries
                .push(entry.ok_or_else(|| io::Error::other("the catalog of inputs is corrupt"))?);
        }
        *newest = first;
        Ok(entries)
    }

    /// Moves `at` on to the one before it in the log.
    fn entry(&self, at: &mut u32) -> Option<Entry> {
        let (start, mut head) = (self.at + u64::from(*at), [0; ENTRY_SIZE]);
        self.file.read_exact_at(&mut head, start).ok()?;
        let (words, stamp) = head.split_at(40);
        let [_, earlier, _, subject, key, body, error, mode, uid, gid] = words_of(words)?;
        let stamp: [[u8; 8]; 4] = stamp.as_chunks().0.try_into().ok()?;
        let size = key
            .checked_add(body)
            .filter(|&it| it <= LONGEST && *at != 0)?;
        let mut text = vec![0; size as usize];
        self.file
            .read_exact_at(&mut text, start + ENTRY_SIZE as u64)
            .ok()?;
        *at = earlier;
        Some(Entry {
            subject,
            body: text.split_off(key as usize),
            key: text,
            error,
            mode,
            owner: [uid, gid],
            stamp: Stamp {
                size: u64::from_le_bytes(stamp[0]),
                modified: i64::from_le_bytes(stamp[1]),
                changed: i64::from_le_bytes(stamp[2]),
                inode: u64::from_le_bytes(stamp[3]),
            },
        })
    }
}
