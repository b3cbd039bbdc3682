//! File names, the header and the catalogue.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use netlapse_units::Time;
use serde::{Deserialize, Serialize};

use crate::{Error, Hash, Result};

/// The store's place in a run's output folder.
pub const FOLDER: &str = "checkpoints";
pub const FORMAT_VERSION: u32 = 1;

const MAGIC: [u8; 8] = *b"NLAPSECP";
const SUFFIX: &str = ".checkpoint";
pub const HEADER_LENGTH: u64 = 112;

/// Files are numbered from 1.
pub fn file_path(folder: &Path, number: u32) -> PathBuf {
    folder.join(format!("{number:06}{SUFFIX}"))
}

/// Those in `folder`, if there is one.
pub fn names(folder: &Path) -> Result<Vec<OsString>> {
    let listed = fs::read_dir(folder).and_then(|all| all.map(|it| Ok(it?.file_name())).collect());
    match listed {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        listed => listed.map_err(|cause| Error::file("list", folder, cause)),
    }
}

/// The highest number of a file in `folder`, or zero.
pub fn last_number(folder: &Path) -> Result<u32> {
    let number = |name: &OsString| name.to_str()?.strip_suffix(SUFFIX)?.parse().ok();
    Ok(names(folder)?.iter().filter_map(number).max().unwrap_or(0))
}

/// Where a part of a file ends, and its checksum. It starts where the part before it ends.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Section {
    #[serde(with = "postcard::fixint::le")]
    pub end: u64,
    pub checksum: Hash,
}

/// The header's fields between the version and its own checksum. Each has a fixed width.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Header {
    #[serde(with = "postcard::fixint::le")]
    pub number: u32,
    #[serde(with = "postcard::fixint::le")]
    pub nanos: u64,
    /// The checksum of the previous file's header, or zeros.
    pub previous: Hash,
    #[serde(with = "postcard::fixint::le")]
    pub chunks_end: u64,
    pub catalogue: Section,
    pub manifest: Section,
}

impl Header {
    pub fn time(&self) -> Time {
        Time::from_nanos(self.nanos)
    }

    pub fn checksum(&self) -> Hash {
        Hash::of(&self.checked_bytes())
    }

    /// All of its file but the chunks.
    pub fn outline(&self) -> Vec<Range<u64>> {
        vec![0..HEADER_LENGTH, self.chunks_end..self.manifest.end]
    }

    pub fn to_bytes(self) -> Vec<u8> {
        [self.checked_bytes().as_slice(), &self.checksum().0].concat()
    }

    fn checked_bytes(&self) -> Vec<u8> {
        encode(&(MAGIC, FORMAT_VERSION.to_le_bytes(), self))
    }

    /// Reads a file's header, and checks it and the file's length.
    pub fn read(path: &Path) -> Result<Self> {
        let failed = |cause| Error::file("read", path, cause);
        let file = File::open(path).map_err(failed)?;
        let length = file.metadata().map_err(failed)?.len();
        let mut bytes = Vec::new();
        let mut start = file.take(HEADER_LENGTH);
        start.read_to_end(&mut bytes).map_err(failed)?;

        let cut = |_| Error::damaged(path, "it ends within its header");
        let ((magic, version), rest) =
            postcard::take_from_bytes::<([u8; 8], [u8; 4])>(&bytes).map_err(cut)?;
        let version = u32::from_le_bytes(version);
        if magic != MAGIC {
            return Err(Error::damaged(path, "it does not start as a checkpoint"));
        } else if version != FORMAT_VERSION {
            let file = path.to_owned();
            return Err(Error::Version { file, version });
        }
        let (header, checksum) = postcard::from_bytes::<(Self, Hash)>(rest).map_err(cut)?;
        let end = header.manifest.end;
        let ends = [HEADER_LENGTH, header.chunks_end, header.catalogue.end, end];
        if header.checksum() != checksum || !ends.is_sorted() {
            Err(Error::damaged(path, "its header fails its checksum"))
        } else if length != end {
            let problem = format!("it has {length} bytes, and should have {end}");
            Err(Error::damaged(path, problem))
        } else {
            Ok(header)
        }
    }
}

/// The catalogue has one of these for each chunk of its file, in order.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The chunk is compressed unless this is the length of its pages.
    pub length: u64,
    /// Of the bytes as stored.
    pub checksum: Hash,
    pub pages: Vec<Hash>,
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always encodes")
}
