//! What outlives a crash: the disk and `/out`.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::Path;

use netlapse_agent::deep::reach;
use netlapse_agent::{Disk, Entry, Past};
use rustix::fs::Mode;
use rustix::mount::{MountFlags, mount};
use rustix::process::umask;

use crate::failure::{Context, Result};
use crate::kernel::{Control, DISK_DEVICE};
use crate::root::OUT;

pub fn mount_disk(control: &Control, disk: &Disk) -> Result<()> {
    control.add_disk(disk)?;
    let place = &disk.mount;
    fs::create_dir_all(place).or_refused(format_args!("create {place} for the disk"))?;
    // A new disk is all zeros, so its inode tables need no clearing in the background.
    let options = c"noinit_itable";
    mount(DISK_DEVICE, place, "ext4", MountFlags::empty(), options)
        .or_refused(format_args!("mount the disk on {place}"))
}

/// The kernel never reads names from the output folder, so they are made again. That folder does not
/// keep owners, so everything is open to whichever user wrote it.
pub fn adopt_out(control: &Control, past: &Past) -> Result<()> {
    control.set_past(past.bursts, true)?;
    let usual = umask(Mode::empty());
    for (name, entry) in &past.out {
        let path = Path::new(OUT).join(name);
        adopt(&path, entry).or_broken(format_args!("show {} again", path.display()))?;
    }
    umask(usual);
    control.set_past(past.bursts, false)
}

fn adopt(path: &Path, entry: &Entry) -> io::Result<()> {
    let path = &*reach(path)?;
    match entry {
        Entry::Folder => DirBuilder::new().mode(0o777).create(path),
        Entry::File { size, executable } => {
            let mode = if *executable { 0o777 } else { 0o666 };
            let mut options = File::options();
            options.write(true).create_new(true).mode(mode);
            options.open(path)?.set_len(*size)
        }
        Entry::SymbolicLink(target) => symlink(target, path),
        Entry::HardLink(first) => fs::hard_link(&*reach(&Path::new(OUT).join(first))?, path),
    }
}
