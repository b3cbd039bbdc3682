//! Which of this machine's files others may not read.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// By its own mode, or that of a folder above it. The scenario's folder is `own`.
pub fn is_private(file: &Path, own: &Path) -> bool {
    is_closed(file, 0o4) || is_guarded(file, own)
}

pub fn is_guarded(file: &Path, own: &Path) -> bool {
    let mut folders = file.ancestors().skip(1);
    folders.any(|it| is_closed(it, 0o1) && may_guard(it, own))
}

/// Many users close their home, and that says nothing about any one file in it.
pub fn may_guard(folder: &Path, own: &Path) -> bool {
    let home = || std::env::home_dir().and_then(|it| it.canonicalize().ok());
    !own.starts_with(folder) && home().as_deref() != Some(folder)
}

/// Any group but the user's own and root's guards secrets, as `shadow` does.
pub fn lacks(mode: u32, is_own_group: bool, right: u32) -> bool {
    mode & right == 0 && (mode & right << 3 == 0 || !is_own_group)
}

fn is_closed(path: &Path, right: u32) -> bool {
    let own = [0, rustix::process::getgid().as_raw()];
    fs::metadata(path).is_ok_and(|it| lacks(it.mode(), own.contains(&it.gid()), right))
}
