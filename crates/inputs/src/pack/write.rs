//! Writes a pack.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::format::{Error, HEADER_SIZE, Header, MOST_MEMBERS, Member, contents_path, copy};
use crate::hashes::{Hash, hash_and_stamp, open_regular};
use crate::machine::{PACK_MAGIC, is_pack};
use crate::manifest::{FILE, Manifest, Origin};
use crate::name::Name;

const LEVEL: i32 = 9;

pub enum Contents {
    Bytes(Vec<u8>),
    File(PathBuf),
}

/// What is to go into a pack.
pub struct Draft(BTreeMap<Name, Contents>);

impl Draft {
    /// With a manifest, and the files that it has as read.
    pub fn new(manifest: &Manifest) -> Self {
        let mut draft = Self(BTreeMap::new());
        for (path, hash) in manifest.read_files() {
            let real = manifest.place_of(path, hash);
            draft.add(contents_path(hash), Contents::File(real.into()));
        }
        let mut manifest = manifest.clone();
        manifest.origin = Origin {
            view: manifest.origin.view,
            ..Origin::default()
        };
        draft.add(FILE, Contents::Bytes(manifest.encode()));
        draft
    }

    pub fn add(&mut self, name: impl AsRef<Path>, contents: Contents) {
        self.0.insert(Name::new(name), contents);
    }

    /// The file appears whole or not at all, and replaces only a pack. Returns its size.
    pub fn write(&self, path: &Path, mode: u32) -> Result<u64, Error> {
        if path.symlink_metadata().is_ok() && !is_pack(path) {
            let why = format!("{} exists, and is not a pack", path.display());
            return Err(Error::Refused(why));
        }
        if self.0.len() > MOST_MEMBERS {
            let why = format!("a pack holds at most {MOST_MEMBERS} files");
            return Err(Error::Refused(why));
        }
        let written = self.write_to(path, mode);
        written.map_err(|why| Error::Machine(format!("cannot write {}: {why}", path.display())))
    }

    fn write_to(&self, path: &Path, mode: u32) -> io::Result<u64> {
        let members = self
            .0
            .iter()
            .map(|(name, contents)| describe(name, contents));
        let members = members.collect::<io::Result<Vec<_>>>()?;
        let index = zstd::encode_all(&*serde_json::to_vec(&members)?, LEVEL)?;

        // With this name and start, the guests of other runs do not see it.
        let mut builder = tempfile::Builder::new();
        builder
            .suffix(".pack")
            .permissions(Permissions::from_mode(mode));
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
        let draft = builder.tempfile_in(folder.unwrap_or(".".as_ref()))?;
        let mut file = draft.as_file();
        file.write_all_at(PACK_MAGIC, 0)?;
        file.seek(SeekFrom::Start(HEADER_SIZE as u64))?;
        file.write_all(&index)?;
        let mut body = zstd::Encoder::new(BufWriter::new(file), LEVEL)?;
        for (member, contents) in members.iter().zip(self.0.values()) {
            match contents {
                Contents::Bytes(bytes) => body.write_all(bytes)?,
                Contents::File(path) => {
                    if !copy(open_regular(path)?.0, &mut body, member)? {
                        let why = format!("{} has changed meanwhile", path.display());
                        return Err(io::Error::other(why));
                    }
                }
            }
        }
        body.finish()?.flush()?;

        let size = file.stream_position()?;
        file.seek(SeekFrom::Start(HEADER_SIZE as u64))?;
        let header = Header {
            index_size: index.len().try_into().map_err(io::Error::other)?,
            body_size: size - (HEADER_SIZE + index.len()) as u64,
            checksum: blake3::Hasher::new()
                .update_reader(file.take(size))?
                .finalize(),
        };
        file.write_all_at(&header.encode(), 0)?;
        file.sync_all()?;
        draft.persist(path)?;
        Ok(size)
    }
}

fn describe(name: &Name, contents: &Contents) -> io::Result<Member> {
    let (hash, size) = match contents {
        Contents::Bytes(bytes) => (Hash::of(bytes), bytes.len() as u64),
        Contents::File(path) => {
            let unread = |why| io::Error::other(format!("cannot read {}: {why}", path.display()));
            let (hash, stamp) = hash_and_stamp(path, &|| false).map_err(unread)?;
            if name.path().starts_with("files") && name.path() != contents_path(hash) {
                return Err(io::Error::other(format!("{} has changed", path.display())));
            }
            (hash, stamp.size)
        }
    };
    let name = name.clone();
    Ok(Member { name, size, hash })
}
