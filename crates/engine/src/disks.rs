//! Makes the hosts' disks, each with an empty ext4 that is the same in every run.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{fs, io};

use netlapse_guest::{Disk, Image};
use netlapse_inputs::Hash;
use netlapse_inputs::pack::Pack;
use netlapse_scenario::{NodeId, Scenario};

use crate::share::Share;

/// Everything is spelled out, since defaults differ between machines and versions.
const FEATURES: &str = "none,64bit,dir_index,dir_nlink,ext_attr,extent,extra_isize,filetype,\
                        flex_bg,has_journal,huge_file,large_file,metadata_csum,sparse_super";
const LAYOUT: [&str; 8] = ["-b", "4096", "-I", "256", "-i", "16384", "-m", "0"];
const UUID: &str = "6e65746c-6170-4365-8000-000000000001";

/// A new disk is all zeros, so nothing needs clearing and it stays sparse.
const OPTIONS: &str = "hash_seed=6e65746c-6170-4365-8000-000000000002,root_owner=0:0,\
                       lazy_itable_init=1,lazy_journal_init=1,nodiscard";

/// The program that formats disks. It lies outside most users' `PATH`.
pub fn find_mke2fs() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let usual = ["/usr/sbin", "/sbin"].map(PathBuf::from);
    let folders = std::env::split_paths(&path).chain(usual);
    let mut candidates = folders.map(|folder| folder.join("mke2fs"));
    candidates.find(|program| program.is_file())
}

/// By host, and the hash of each size's contents.
type Made = (BTreeMap<NodeId, Arc<Disk>>, BTreeMap<u64, Hash>);

/// Formats each size once.
pub fn make(scenario: &Scenario, share: &Share, pack: Option<&Pack>) -> io::Result<Made> {
    let (mut images, mut disks) = (BTreeMap::new(), BTreeMap::new());
    for (id, node, host) in scenario.hosts().filter(|it| share.holds(it.0)) {
        let Some(size) = host.disk.as_ref().map(|disk| disk.size.bytes()) else {
            continue;
        };
        let cannot = |error| {
            let name = &node.name;
            io::Error::other(format!("cannot make the disk of host {name}: {error}"))
        };
        let image = match images.entry(size) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(empty(size, scenario.date, pack).map_err(cannot)?),
        };
        disks.insert(id, Arc::new(Disk::from_image(image).map_err(cannot)?));
    }
    let hashes = images
        .iter()
        .map(|(&size, it)| (size, Hash::of(&it.encode())));
    Ok((disks, hashes.collect()))
}

/// The name of an empty disk in a pack.
pub fn member(size: u64) -> PathBuf {
    format!("disks/{size}").into()
}

pub fn empty(size: u64, date: i64, pack: Option<&Pack>) -> io::Result<Image> {
    let Some(pack) = pack else {
        return format(find_mke2fs().as_deref(), size, date);
    };
    let image = Image::decode(size, &fs::read(pack.folder.join(member(size)))?);
    image.ok_or_else(|| io::Error::other("the pack's disk is malformed"))
}

fn format(mke2fs: Option<&Path>, size: u64, date: i64) -> io::Result<Image> {
    let missing = || io::Error::other("mke2fs is not installed; install the package e2fsprogs");
    let mke2fs = mke2fs.ok_or_else(missing)?;
    let disk = Disk::blank(size)?;
    // To mke2fs, zero means the real time.
    let seconds = (date / 1_000_000_000).max(1);
    let output = Command::new(mke2fs)
        .env_clear()
        .env("MKE2FS_CONFIG", "/dev/null")
        .env("E2FSPROGS_FAKE_TIME", seconds.to_string())
        .args(LAYOUT)
        .args(["-O", FEATURES, "-U", UUID, "-E", OPTIONS])
        .args(["-q", "-F", "/proc/self/fd/0"])
        .stdin(disk.file().try_clone()?)
        .output()
        .map_err(|error| io::Error::other(format!("{}: {error}", mke2fs.display())))?;
    if !output.status.success() {
        let words = String::from_utf8_lossy(&output.stderr);
        let cause = format!("mke2fs failed ({}): {}", output.status, words.trim());
        return Err(io::Error::other(cause));
    }
    disk.image()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_failing_formatter_is_named() {
        let error = |program: Option<&str>| {
            let formatted = format(program.map(Path::new), 16 << 20, 0);
            formatted.unwrap_err().to_string()
        };
        assert!(error(None).contains("install the package e2fsprogs"));
        assert!(error(Some("/bin/false")).starts_with("mke2fs failed"));
    }
}
