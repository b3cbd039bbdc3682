//! Copies files between ranks, a few megabytes at a time.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use netlapse_agent::deep::{self, reach};
use netlapse_content::{Cluster, Memory};
use netlapse_outcome::Ending;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::save::files::{self, SavedEntry, cannot};
use crate::team::Team;

/// The most that one rank sends another in one exchange.
const LOAD: u64 = 4 << 20;

/// What an entry counts for.
const ENTRY: u64 = 256;

/// One entry of a folder, to be made on another rank.
#[derive(Debug)]
pub struct Parcel {
    label: Label,
    source: PathBuf,
    /// What is left to send of a file. The rest of it becomes holes.
    ranges: VecDeque<Range<u64>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Label {
    entry: SavedEntry,
    size: u64,
    /// Whether it takes the place of a folder and of all that this holds.
    replaces: bool,
    /// Whether the receiver has made it already.
    is_made: bool,
}

/// A label, and some of its file's bytes with their offsets.
type Piece = (Label, Vec<(u64, ByteBuf)>);

impl Parcel {
    /// The file `source`, or only some `ranges` of it, to arrive as `name`.
    pub fn file(
        source: PathBuf,
        name: &Path,
        ranges: Option<Vec<Range<u64>>>,
    ) -> Result<Self, Ending> {
        let mut parcel = Self::new(source, SavedEntry::file(name))?;
        parcel.ranges = ranges.map_or(parcel.ranges, Into::into);
        Ok(parcel)
    }

    /// For a file that the receiver has already.
    pub fn into_patch(mut self) -> Self {
        self.label.is_made = true;
        self
    }

    /// The folder `top` under `root`, to take the place of the receiver's.
    pub fn tree(root: &Path, top: &Path) -> Result<Vec<Self>, Ending> {
        let entries = files::list(root, top)?.into_iter();
        let parcels = entries.map(|entry| Self::new(root.join(entry.path()), entry));
        let mut parcels = parcels.collect::<Result<Vec<_>, _>>()?;
        parcels[0].label.replaces = true;
        Ok(parcels)
    }

    fn new(source: PathBuf, entry: SavedEntry) -> Result<Self, Ending> {
        let file = entry
            .is_file()
            .then(|| files::contents(source.clone()))
            .transpose()?;
        Ok(Self {
            label: Label {
                entry,
                size: file.as_ref().map_or(0, Memory::size),
                replaces: false,
                is_made: false,
            },
            ranges: file.iter().flat_map(Memory::extents).cloned().collect(),
            source,
        })
    }

    /// Reads on while there is `room`.
    fn next_piece(&mut self, room: &mut u64) -> io::Result<Piece> {
        let (label, mut parts) = (self.label.clone(), Vec::new());
        self.label.is_made = true;
        if !self.ranges.is_empty() {
            let file = deep::open(&self.source)?;
            while let Some(range) = self.ranges.front_mut().filter(|_| *room > 0) {
                let length = (range.end - range.start).min(*room);
                let mut bytes = vec![0; length.try_into().expect("it is at most one load")];
                file.read_exact_at(&mut bytes, range.start)?;
                parts.push((range.start, bytes.into()));
                (range.start, *room) = (range.start + length, *room - length);
                if range.is_empty() {
                    self.ranges.pop_front();
                }
            }
        }
        *room = room.saturating_sub(ENTRY);
        Ok((label, parts))
    }
}

/// An empty list for each rank.
pub fn no_cargo(team: &Team) -> Vec<Vec<Parcel>> {
    (0..team.size()).map(|_| Vec::new()).collect()
}

/// Sends each other rank its parcels, and puts those that arrive under `root`. All ranks call this.
pub fn carry(team: &Team, cargo: Vec<Vec<Parcel>>, root: &Path) -> Result<(), Ending> {
    let mut cargo: Vec<VecDeque<_>> = cargo.into_iter().map(Into::into).collect();
    loop {
        let loads = cargo.iter_mut().map(load).collect::<Result<Vec<_>, _>>()?;
        let has_more = cargo.iter().any(|parcels| !parcels.is_empty());
        let loads = team.trade(loads.into_iter().map(|it| (it, has_more)).collect())?;
        for piece in loads.iter().flat_map(|(pieces, _)| pieces) {
            let path = root.join(piece.0.entry.path());
            unload(root, &path, piece).map_err(cannot("write", &path))?;
        }
        if !loads.iter().any(|&(_, has_more)| has_more) {
            return Ok(());
        }
    }
}

fn load(parcels: &mut VecDeque<Parcel>) -> Result<Vec<Piece>, Ending> {
    let (mut pieces, mut room) = (Vec::new(), LOAD);
    while let Some(parcel) = parcels.front_mut().filter(|_| room > 0) {
        let piece = parcel.next_piece(&mut room);
        pieces.push(piece.map_err(cannot("read", &parcel.source))?);
        if parcel.ranges.is_empty() {
            parcels.pop_front();
        }
    }
    Ok(pieces)
}

fn unload(root: &Path, path: &Path, (label, parts): &Piece) -> io::Result<()> {
    if !label.is_made {
        if label.replaces && path.exists() {
            fs::remove_dir_all(path)?;
        }
        if let Some(parent) = path.parent() {
            fs::create_dir_all(&*reach(parent)?)?;
        }
        label.entry.make(root, label.size)?;
    }
    if parts.is_empty() {
        return Ok(());
    }
    let file = files::open_to_write(path)?;
    (parts.iter()).try_for_each(|(offset, bytes)| file.write_all_at(bytes, *offset))
}
