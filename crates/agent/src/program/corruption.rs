//! Flips bits in files.

use std::fs::{File, FileTimes};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{SeekFrom, seek};
use rustix::rand::{GetRandomFlags, getrandom};

use crate::failure::{Context, Result};
use crate::kernel::checked;

/// A child does it, so that a slow disk does not hold up the agent. It tells the kernel's log.
pub fn corrupt(files: &str, bits: u32) -> Result<()> {
    // SAFETY: the child has this one thread, and leaves by `_exit`.
    if checked(unsafe { libc::fork() }).or_broken("start corrupting files")? > 0 {
        return Ok(());
    }
    let all = glob::glob(files).into_iter().flatten().flatten();
    let all = Vec::from_iter(all.filter(|it| it.is_file()).flat_map(extents));
    for _ in 0..bits {
        let line = match flip_one(&all) {
            Ok(what) => format!("netlapse: flipped {what}\n"),
            Err(error) => format!("netlapse: cannot corrupt {files}: {error}\n"),
        };
        eprint!("{line}");
    }
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(0) }
}

/// What has been written, since a log is often made much longer than that.
fn extents(path: PathBuf) -> Vec<(PathBuf, Range<u64>)> {
    let (mut all, mut end) = (Vec::new(), 0);
    if let Ok(file) = File::open(&path) {
        while let Ok(start) = seek(&file, SeekFrom::Data(end))
            && let Ok(hole) = seek(&file, SeekFrom::Hole(start))
        {
            end = hole;
            all.push((path.clone(), start..end));
        }
    }
    all
}

fn flip_one(extents: &[(PathBuf, Range<u64>)]) -> io::Result<String> {
    let mut random = [0; 8];
    getrandom(&mut random, GetRandomFlags::empty())?;
    let bits = |(_, range): &(_, Range<u64>)| 8 * (range.end - range.start);
    let mut bit = u64::from_le_bytes(random) % extents.iter().map(bits).sum::<u64>().max(1);
    for extent @ (path, range) in extents {
        if bit < bits(extent) {
            let (at, bit) = (range.start + bit / 8, bit % 8);
            flip(path, at, 1 << bit)?;
            return Ok(format!("bit {bit} of byte {at} of {}", path.display()));
        }
        bit -= bits(extent);
    }
    Err(io::Error::other("no such file holds anything"))
}

fn flip(path: &Path, at: u64, mask: u8) -> io::Result<()> {
    let (file, mut byte) = (File::options().read(true).write(true).open(path)?, [0]);
    let modified = file.metadata()?.modified()?;
    file.read_exact_at(&mut byte, at)?;
    file.write_all_at(&[byte[0] ^ mask], at)?;
    file.set_times(FileTimes::new().set_modified(modified))
}
