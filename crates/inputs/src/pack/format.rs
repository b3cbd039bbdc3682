//! A pack's header and index.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use netlapse_units::Size;
use serde::{Deserialize, Serialize};

use crate::hashes::Hash;
use crate::machine::PACK_MAGIC;
use crate::name::Name;

pub const FORMAT: u32 = 1;
pub const HEADER_SIZE: usize = 64;

/// The member that says how the run starts.
pub const RECIPE_MEMBER: &str = "recipe";

/// Limits on what a pack may unpack to. The variable replaces the first.
pub const LIMIT: Size = Size::from_bytes(16 << 30);
pub const LIMIT_VARIABLE: &str = "NETLAPSE_PACK_LIMIT";
pub const INDEX_LIMIT: Size = Size::from_bytes(64 << 20);
pub const MOST_MEMBERS: usize = 250_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The pack, or what is to go in it, is at fault.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Machine(String),
}

/// One file in a pack.
#[derive(Debug, Serialize, Deserialize)]
pub struct Member {
    pub name: Name,
    pub size: u64,
    pub hash: Hash,
}

/// The name of the member that has these contents of the machine's.
pub fn contents_path(hash: Hash) -> PathBuf {
    format!("files/{hash}").into()
}

pub struct Header {
    pub index_size: u32,
    pub body_size: u64,
    /// Of the index and the body, as they are stored.
    pub checksum: blake3::Hash,
}

impl Header {
    pub fn encode(&self) -> Vec<u8> {
        let (format, index) = (FORMAT.to_le_bytes(), self.index_size.to_le_bytes());
        let (body, checksum) = (self.body_size.to_le_bytes(), self.checksum.as_bytes());
        let fields = [&PACK_MAGIC[..], &format, &index, &body, checksum].concat();
        [&fields, &blake3::hash(&fields).as_bytes()[..8]].concat()
    }

    pub fn decode(bytes: &[u8; HEADER_SIZE]) -> Result<Self, String> {
        fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
            *bytes[at..].first_chunk().expect("it lies in the header")
        }
        let format = u32::from_le_bytes(field(bytes, 8));
        let header = Self {
            index_size: u32::from_le_bytes(field(bytes, 12)),
            body_size: u64::from_le_bytes(field(bytes, 16)),
            checksum: field::<32>(bytes, 24).into(),
        };
        if !bytes.starts_with(PACK_MAGIC) {
            Err("it is not a pack".to_owned())
        } else if format != FORMAT {
            Err(format!(
                "it has format {format}, and this netlapse reads format {FORMAT}"
            ))
        } else if header.encode() != bytes {
            Err("its header is damaged".to_owned())
        } else {
            Ok(header)
        }
    }
}

/// Copies one member's bytes. Returns false if they are not what it says.
pub fn copy(from: impl Read, to: &mut impl Write, member: &Member) -> io::Result<bool> {
    let (mut from, mut hasher) = (from.take(member.size), blake3::Hasher::new());
    let mut buffer = vec![0; usize::try_from(member.size.min(1 << 20)).expect("it is small")];
    while let count @ 1.. = from.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
    }
    Ok(hasher.count() == member.size && member.hash == hasher.finalize().into())
}
