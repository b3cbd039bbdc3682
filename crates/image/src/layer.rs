//! Applies layers to a tree, and writes their files' contents under numbers.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use tar::{Entry, EntryType};

use crate::budget::{Budget, unreadable};
use crate::cache::cannot_write;
use crate::manifest::{Layer, blob_digest};
use crate::pax::Pax;
use crate::stream::{BUFFER, Compression, Hashing};
use crate::tree::{self, Addition, Node, Tree, quoted};
use crate::{Result, refused};

const PATH_BYTES: usize = 4095;
const ATTRIBUTE_BYTES: usize = 64 << 10;

/// Links' targets and attributes are held in memory.
const HELD_BYTES: usize = 256 << 20;

pub struct Unpacker<'a> {
    pub tree: Tree,
    budget: &'a Budget<'a>,
    /// The folder for contents.
    files: &'a Path,
    buffer: Vec<u8>,
    held: usize,
}

impl<'a> Unpacker<'a> {
    pub fn new(budget: &'a Budget<'a>, files: &'a Path) -> Self {
        Self {
            tree: Tree::new(),
            budget,
            files,
            buffer: vec![0; BUFFER],
            held: 0,
        }
    }

    pub fn apply(&mut self, blob: impl Read, layer: &Layer) -> Result<()> {
        self.tree.layer += 1;
        let mut file = BufReader::with_capacity(BUFFER, blob);
        let compression = Compression::of(&mut file).map_err(refused)?;
        // A blob that is not compressed has the one digest, and is hashed once.
        let Some(digest) = blob_digest(&layer.file).filter(|it| *it != layer.diff_id) else {
            return self.apply_tar(compression.undo(file).map_err(refused)?, layer);
        };
        let mut blob = Hashing::new(file);
        let tar = compression.undo(BufReader::with_capacity(BUFFER, &mut blob));
        let applied = self.apply_tar(tar.map_err(refused)?, layer);
        if matches!(applied, Ok(()) | Err(crate::Error::Refused(_))) {
            // Damage explains any other complaint.
            digest.check(&blob.finish().map_err(refused)?)?;
        }
        applied
    }

    fn apply_tar(&mut self, input: impl Read, layer: &Layer) -> Result<()> {
        let budget = self.budget;
        let mut input = Hashing::new(budget.meter(input));
        budget.walk(&mut input, |entry, pax| {
            let path = pax.get(b"path");
            let path = path.map_or_else(|| entry.path_bytes().into_owned(), <[u8]>::to_vec);
            let added = self.add(&path, entry, pax);
            added.map_err(|error| error.within(format_args!("entry {}", quoted(&path))))
        })?;
        layer.diff_id.check(&input.finish().map_err(unreadable)?)
    }

    fn add(&mut self, path: &[u8], entry: &mut Entry<'_, impl Read>, pax: &Pax) -> Result<()> {
        let target = match pax.get(b"linkpath") {
            Some(target) => target.to_vec(),
            None => entry.link_name_bytes().unwrap_or_default().into_owned(),
        };
        if path.len().max(target.len()) > PATH_BYTES {
            return Err(refused("its path is longer than Linux allows"));
        }
        let kind = match entry.header().entry_type() {
            EntryType::Link => return self.tree.add(path, Addition::HardLink(&target)).map(drop),
            EntryType::XGlobalHeader => return Ok(()),
            EntryType::Directory => tree::FOLDER,
            // As old archivers wrote a folder.
            EntryType::Regular if path.ends_with(b"/") => tree::FOLDER,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => tree::FILE,
            EntryType::Symlink if !target.is_empty() && !target.contains(&0) => tree::LINK,
            EntryType::Symlink => return Err(refused("Linux allows no link with this target")),
            EntryType::Char => 0o020_000,
            EntryType::Block => 0o060_000,
            EntryType::Fifo => 0o010_000,
            other => return Err(refused(format_args!("its type is {other:?}"))),
        };
        let mut node = describe(entry, pax, kind)?;
        if kind == tree::LINK {
            node.mode |= 0o777;
            node.size = target.len() as u64;
            node.target = target;
        }
        let attributes = node.attributes.iter().map(|it| it.0.len() + it.1.len());
        self.held += node.target.len() + attributes.sum::<usize>();
        if self.held > HELD_BYTES {
            return Err(refused("links and attributes pass the limit of 256MiB"));
        }
        let (size, time) = (node.size, node.time);
        match self.tree.add(path, Addition::Node(node))? {
            Some(id) if kind == tree::FILE => self.write(id, entry, size, time),
            _ => Ok(()),
        }
    }

    /// The file gets the entry's time, since a checkpoint compares that with what its guests saw.
    fn write(&mut self, id: tree::Id, from: &mut impl Read, size: u64, time: u32) -> Result<()> {
        let path = self.files.join(id.to_string());
        let failed = |error: io::Error| cannot_write(&path, &error);
        let mut options = File::options();
        let options = options.write(true).create_new(true).mode(0o444);
        let mut file = options.open(&path).map_err(failed)?;
        let mut left = size;
        while left > 0 {
            let count = from.read(&mut self.buffer).map_err(unreadable)?;
            if count == 0 {
                return Err(refused("it is cut short"));
            }
            file.write_all(&self.buffer[..count]).map_err(failed)?;
            left = left.saturating_sub(count as u64);
        }
        let time = UNIX_EPOCH + Duration::from_secs(time.into());
        file.set_modified(time).map_err(failed)
    }
}

/// A field that is left blank counts as zero, as it does for Docker.
fn describe(entry: &Entry<'_, impl Read>, pax: &Pax, kind: u32) -> Result<Node> {
    let header = entry.header();
    if kind == tree::FILE && pax.number(b"size").is_some_and(|it| it != entry.size()) {
        return Err(refused("its two headers give different sizes"));
    }
    let id = |key: &[u8], id: io::Result<u64>| {
        let id = u32::try_from(pax.number(key).or(id.ok()).unwrap_or(0)).ok();
        id.filter(|&id| id != u32::MAX)
            .ok_or_else(|| refused("its owner's number is too large"))
    };
    let [major, minor] = [header.device_major(), header.device_minor()];
    let [major, minor] = [major, minor].map(|it| it.ok().flatten().unwrap_or(0));
    let mut node = Node {
        mode: kind | header.mode().unwrap_or(0) & 0o7777,
        uid: id(b"uid", header.uid())?,
        gid: id(b"gid", header.gid())?,
        // Every file system can store these.
        time: i32::try_from(header.mtime().unwrap_or(0)).map_or(0, i32::cast_unsigned),
        size: if kind == tree::FILE { entry.size() } else { 0 },
        device: (major & 0xfff) << 20 | minor & 0xf_ffff,
        ..Node::default()
    };
    for (key, value) in pax.records() {
        if key.starts_with(b"GNU.sparse.") {
            return Err(refused("sparse files in pax form are not supported"));
        }
        // The others belong to the machine that built the image, or would steer overlayfs.
        if let Some(name) = key.strip_prefix(b"SCHILY.xattr.")
            && (name == b"security.capability" || name.starts_with(b"user."))
        {
            if name.len() > 255 || name.contains(&0) || value.len() > ATTRIBUTE_BYTES {
                return Err(refused("Linux allows no such extended attribute"));
            }
            node.attributes.insert(name.to_vec(), value.to_vec());
        }
    }
    Ok(node)
}
