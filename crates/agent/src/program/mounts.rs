//! A host's `mounts`.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::path::Path;

use netlapse_agent::{Backing, Disk, Mount};
use rustix::fs::{AtFlags, CWD, FileType, Mode, Timespec, Timestamps};
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags, mount, mount_remount};

use crate::failure::{Context, Failure, Result};
use crate::root::{Stage, set_mode};
use crate::volumes::client::Attachment;

/// Mounts all of them, as yet writable, and returns those of volumes.
pub fn make(mounts: &[Mount], disk: Option<&Disk>) -> Result<Vec<Attachment>> {
    // One mount may cover the disk, or what another is to be filled with.
    let folders = mounts.iter().map(|it| match &it.backing {
        Backing::Disk { name, is_filled } => {
            let disk = disk.ok_or_else(|| Failure::broken("a mount needs a disk"))?;
            let seed = Some(Path::new(&it.path)).filter(|_| *is_filled);
            let folder = on_disk(Path::new(&disk.mount), name, seed);
            (folder.map(Some)).or_refused(format_args!("make the folder {name} on the disk"))
        }
        _ => Ok(None),
    });
    let folders = folders.collect::<Result<Vec<_>>>()?;
    let mut attachments = Vec::new();
    for (it, folder) in mounts.iter().zip(folders) {
        let path = Path::new(&it.path);
        let made = fs::create_dir_all(path).and_then(|()| match (&it.backing, folder) {
            (_, Some(folder)) => {
                let flags =
                    MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
                Ok(rustix::mount::move_mount(folder, "", CWD, path, flags)?)
            }
            (Backing::Folder(source), _) => Stage::with(|stage| {
                let lower = stage.view(source)?;
                stage.overlay(&lower, None, path)
            }),
            (&Backing::Memory(bytes), _) => in_memory(path, bytes),
            (&Backing::Volume { index, port, peer }, _) => {
                attachments.push(Attachment::new(path, index, [port, peer], it.is_read_only)?);
                Ok(())
            }
            (Backing::Disk { .. }, None) => unreachable!("it has been opened"),
        });
        made.or_refused(format_args!("mount {}", it.path))?;
    }
    Ok(attachments)
}

/// Makes them read-only where they should be, once `files` have been put in them.
pub fn seal(mounts: &[Mount]) -> Result<()> {
    let is_open = |it: &&Mount| it.is_read_only && !matches!(it.backing, Backing::Volume { .. });
    mounts.iter().filter(is_open).try_for_each(|it| {
        let sealed = mount_remount(&it.path, MountFlags::BIND | MountFlags::RDONLY, "");
        sealed.or_refused(format_args!("make {} read-only", it.path))
    })
}

/// Open to every user.
pub fn in_memory(path: &Path, bytes: u64) -> io::Result<()> {
    let options = CString::new(format!("mode=1777,size={bytes}"))?;
    Ok(mount(
        "tmpfs",
        path,
        "tmpfs",
        MountFlags::empty(),
        &*options,
    )?)
}

/// A mount of the folder that is attached nowhere yet. The folder appears whole or not at all.
fn on_disk(disk: &Path, name: &str, seed: Option<&Path>) -> io::Result<OwnedFd> {
    let (folder, draft) = (disk.join(name), disk.join(".new"));
    if !folder.exists() {
        let _ = fs::remove_dir_all(&draft);
        fs::create_dir(&draft)?;
        match seed.filter(|it| it.is_dir() && !disk.starts_with(it)) {
            Some(seed) => copy_whole(&seed.canonicalize()?, &draft)?,
            None => set_mode(&draft, 0o777)?,
        }
        rustix::fs::syncfs(File::open(disk)?)?;
        fs::rename(&draft, &folder)?;
        File::open(disk)?.sync_all()?;
    }
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    Ok(rustix::mount::open_tree(CWD, &folder, flags)?)
}

/// Unlike one of `files`, the copy keeps its owners and times. A folder may exist already.
pub fn copy_whole(source: &Path, target: &Path) -> io::Result<()> {
    let original = fs::symlink_metadata(source)?;
    match FileType::from_raw_mode(original.mode()) {
        FileType::Directory => {
            fs::create_dir_all(target)?;
            for entry in fs::read_dir(source)? {
                let name = entry?.file_name();
                copy_whole(&source.join(&name), &target.join(&name))?;
            }
        }
        FileType::Symlink => symlink(fs::read_link(source)?, target)?,
        FileType::RegularFile => drop(fs::copy(source, target)?),
        other => rustix::fs::mknodat(CWD, target, other, Mode::empty(), original.rdev())?,
    }
    lchown(target, Some(original.uid()), Some(original.gid()))?;
    if !original.is_symlink() {
        set_mode(target, original.mode())?;
    }
    let time = Timespec {
        tv_sec: original.mtime(),
        tv_nsec: original.mtime_nsec(),
    };
    let times = Timestamps {
        last_access: time,
        last_modification: time,
    };
    Ok(rustix::fs::utimensat(
        CWD,
        target,
        &times,
        AtFlags::SYMLINK_NOFOLLOW,
    )?)
}
