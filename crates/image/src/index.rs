//! The file that describes an unpacked image to the guest kernel: see `files/hostimage.c`.
//!
//! After the header come records, the root's first. Numbers are little-endian.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::tree::{FOLDER, Node, ROOT, Tree};

/// Part of a cache entry's name. Raise it with any change to what unpacking makes.
pub const VERSION: u32 = 1;

/// A hash of all that follows, then how many bytes the layers held.
const HEADER: usize = 32 + 8;

/// Offsets in a record.
const MODE: usize = 8;
const ID: usize = MODE + 4 * 6;
const CHILDREN: usize = MODE + 4 * 7;
const BODY: usize = MODE + 4 * 10;

/// How many names lead to each node.
pub fn count_links(tree: &Tree) -> Vec<u32> {
    let mut links = vec![0; tree.nodes.len()];
    let mut found = vec![ROOT];
    while let Some(id) = found.pop() {
        links[id] += 1;
        found.extend(tree.nodes[id].children.values().map(|child| child.id));
    }
    links
}

pub fn encode(tree: &Tree, links: &[u32], unpacked_bytes: u64) -> Vec<u8> {
    let live = || (0..tree.nodes.len()).filter(|&id| links[id] > 0);
    // A record's size does not depend on where the others are, so a first pass finds them.
    let mut offsets = vec![0; tree.nodes.len()];
    let mut bytes = vec![0; HEADER];
    for _ in 0..2 {
        bytes.truncate(HEADER);
        for id in live() {
            offsets[id] = narrow(bytes.len());
            record(tree, id, links[id], &offsets, &mut bytes);
        }
    }
    bytes[32..HEADER].copy_from_slice(&unpacked_bytes.to_le_bytes());
    let hash = blake3::hash(&bytes[32..]);
    bytes[..32].copy_from_slice(hash.as_bytes());
    bytes
}

/// How many bytes the layers held, unless the index is damaged.
pub fn unpacked_bytes(index: &[u8]) -> Option<u64> {
    let (hash, rest) = index.split_first_chunk::<32>()?;
    let bytes = u64::from_le_bytes(*rest.first_chunk()?);
    (blake3::hash(rest) == *hash).then_some(bytes)
}

/// Whether the root has a folder of this name with something in it.
pub fn has_filled_folder(index: &[u8], name: &str) -> bool {
    let word = |at| word(index, at);
    let (table, wanted) = (HEADER + BODY, [name.as_bytes(), &[0]].concat());
    let children = |row: usize| {
        let (record, name) = (word(table + 12 * row)?, word(table + 12 * row + 4)?);
        let is_wanted = index.get(table + name..)?.starts_with(&wanted);
        word(record + CHILDREN).filter(|_| is_wanted)
    };
    let mut rows = 0..word(HEADER + CHILDREN).unwrap_or(0);
    rows.any(|row| children(row).is_some_and(|count| count > 0))
}

/// The number and the path of each file that only its owner may read.
pub fn private_files(index: &[u8]) -> Option<Vec<(usize, PathBuf)>> {
    let (mut found, mut waiting) = (Vec::new(), vec![(HEADER, PathBuf::from("/"))]);
    while let Some((record, path)) = waiting.pop() {
        let table = record + BODY;
        for row in (0..word(index, record + CHILDREN)?).map(|it| table + 12 * it) {
            let name = CStr::from_bytes_until_nul(index.get(table + word(index, row + 4)?..)?);
            let child = path.join(OsStr::from_bytes(name.ok()?.to_bytes()));
            waiting.push((word(index, row)?, child));
        }
        if word(index, record + MODE)? & 0o044 == 0 {
            found.push((word(index, record + ID)?, path));
        }
    }
    Some(found)
}

fn word(index: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*index.get(at..)?.first_chunk()?) as usize)
}

fn record(tree: &Tree, id: usize, links: u32, offsets: &[u32], to: &mut Vec<u8>) {
    let node = &tree.nodes[id];
    let (body, size) = match node.kind() {
        FOLDER => (listing(tree, node, offsets), 4096),
        _ => (node.target.clone(), node.size),
    };
    let mut attributes = Vec::new();
    for (name, value) in &node.attributes {
        attributes.extend([name, &[0][..], &narrow(value.len()).to_le_bytes(), value].concat());
    }
    to.extend(size.to_le_bytes());
    let facts = [node.mode, node.uid, node.gid, node.time, node.device, links];
    let rest = [id, node.children.len(), body.len(), attributes.len()].map(narrow);
    to.extend(facts.into_iter().chain(rest).flat_map(u32::to_le_bytes));
    to.extend(body);
    to.extend(attributes);
}

/// For each child in order of name, its record's offset, its name's and its mode. Then the names.
fn listing(tree: &Tree, folder: &Node, offsets: &[u32]) -> Vec<u8> {
    let (mut table, mut names) = (Vec::new(), Vec::new());
    for (name, child) in &folder.children {
        let name_at = narrow(12 * folder.children.len() + names.len());
        let row = [offsets[child.id], name_at, tree.nodes[child.id].mode];
        table.extend(row.into_iter().flat_map(u32::to_le_bytes));
        names.extend(name.iter().chain(&[0]));
    }
    [table, names].concat()
}

fn narrow(number: usize) -> u32 {
    u32::try_from(number).expect("the limits on entries keep an index small")
}
