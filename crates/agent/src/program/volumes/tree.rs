//! Carries out one client's requests on a volume's folder. The client has checked the permissions.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{
    self, AtFlags, FallocateFlags, FileType, Gid, Mode, OFlags, RenameFlags, SeekFrom, Timespec,
    Timestamps, Uid, XattrFlags,
};
use rustix::io::{Errno, Result};

use super::locks::{Locks, Wish};
use super::wire::{self, Answer, Request, narrow};

const LOOKUP: u32 = 1;
const FORGET: u32 = 2;
const GETATTR: u32 = 3;
const SETATTR: u32 = 4;
const READLINK: u32 = 5;
const SYMLINK: u32 = 6;
const MKNOD: u32 = 8;
const MKDIR: u32 = 9;
const UNLINK: u32 = 10;
const RMDIR: u32 = 11;
const RENAME: u32 = 12;
const LINK: u32 = 13;
const OPEN: u32 = 14;
const READ: u32 = 15;
const WRITE: u32 = 16;
const STATFS: u32 = 17;
const RELEASE: u32 = 18;
const SETXATTR: u32 = 21;
const GETXATTR: u32 = 22;
const LISTXATTR: u32 = 23;
const REMOVEXATTR: u32 = 24;
const FLUSH: u32 = 25;
const OPENDIR: u32 = 27;
const READDIR: u32 = 28;
const RELEASEDIR: u32 = 29;
const GETLK: u32 = 31;
const SETLK: u32 = 32;
const SETLKW: u32 = 33;
const CREATE: u32 = 35;
const INTERRUPT: u32 = 36;
const BATCH_FORGET: u32 = 42;
const FALLOCATE: u32 = 43;
const RENAME2: u32 = 45;

const ROOT: u64 = 1;
const DIRECT_IO: u32 = 1;
const FROM_PAGES: u32 = 1;
const RELEASE_FLOCK: u32 = 1 << 1;

pub struct Tree {
    /// By inode, which is 1 for the root of a tmpfs as in FUSE, with how often the client has been
    /// told of each.
    nodes: BTreeMap<u64, (OwnedFd, u64)>,
    /// By descriptor.
    files: BTreeMap<u64, File>,
    locks: Locks,
}

fn path(node: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", node.as_raw_fd())
}

pub fn reopen(node: &OwnedFd, flags: OFlags) -> Result<File> {
    fs::open(path(node), flags, Mode::empty()).map(File::from)
}

fn done<T>(outcome: Result<T>) -> Result<Answer> {
    outcome.map(|_| Answer::default())
}

impl Tree {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let root = fs::open(folder, OFlags::PATH, Mode::empty())?;
        Ok(Self {
            nodes: BTreeMap::from([(ROOT, (root, u64::MAX / 2))]),
            files: BTreeMap::new(),
            locks: Locks::default(),
        })
    }

    pub fn serve(&mut self, mut request: Request, out: &mut Vec<u8>) {
        let outcome = match request.opcode {
            FORGET | BATCH_FORGET | INTERRUPT | SETLKW => {
                match self.without_answer(&mut request, out) {
                    Err(errno) if request.opcode == SETLKW => Err(errno),
                    _ => return,
                }
            }
            LOOKUP | SYMLINK | MKNOD | MKDIR | CREATE | LINK | UNLINK | RMDIR | RENAME
            | RENAME2 => self.about_names(&mut request),
            READ | WRITE | READDIR | FALLOCATE | FLUSH | RELEASE | RELEASEDIR => {
                self.about_file(&mut request)
            }
            _ => self.about_node(&mut request),
        };
        wire::answer(request.unique, outcome, out);
    }

    pub fn retry_locks(&mut self, out: &mut Vec<u8>) {
        self.locks.retry(out);
    }

    fn node(&self, node: u64) -> Result<&OwnedFd> {
        Ok(&self.nodes.get(&node).ok_or(Errno::STALE)?.0)
    }

    fn without_answer(&mut self, request: &mut Request, out: &mut Vec<u8>) -> Result<()> {
        let arguments = &mut request.arguments;
        match request.opcode {
            FORGET => self.forget([request.node, arguments.longs::<1>()?[0]]),
            BATCH_FORGET => {
                for _ in 0..arguments.words::<2>()?[0] {
                    self.forget(arguments.longs()?);
                }
            }
            INTERRUPT => self.locks.interrupt(arguments.longs::<1>()?[0], out),
            _ => {
                let wish = self.wish(request)?;
                self.locks.wait(request.unique, wish);
            }
        }
        Ok(())
    }

    fn forget(&mut self, [node, count]: [u64; 2]) {
        match self.nodes.get_mut(&node) {
            Some((_, told)) if *told > count => *told -= count,
            _ => drop(self.nodes.remove(&node)),
        }
    }

    fn wish(&mut self, request: &mut Request) -> Result<Wish> {
        let wish = Wish::parse(request.node, &mut request.arguments)?;
        let (node, _) = self.nodes.get(&wish.node).ok_or(Errno::STALE)?;
        self.locks.prepare(wish, node).map(|()| wish)
    }

    fn about_names(&mut self, request: &mut Request) -> Result<Answer> {
        let (folder, arguments) = (self.node(request.node)?, &mut request.arguments);
        let mut opened = None;
        let name = match request.opcode {
            LOOKUP => return self.entry(request.node, arguments.name()?),
            UNLINK => return done(fs::unlinkat(folder, arguments.name()?, AtFlags::empty())),
            RMDIR => return done(fs::unlinkat(folder, arguments.name()?, AtFlags::REMOVEDIR)),
            RENAME | RENAME2 => {
                let other = self.node(arguments.longs::<1>()?[0])?;
                let [flags, _] = if request.opcode == RENAME2 {
                    arguments.words()?
                } else {
                    [0; 2]
                };
                let (old, new) = (arguments.name()?, arguments.name()?);
                return done(fs::renameat_with(
                    folder,
                    old,
                    other,
                    new,
                    RenameFlags::from_bits_retain(flags),
                ));
            }
            LINK => {
                let (old, name) = (self.node(arguments.longs::<1>()?[0])?, arguments.name()?);
                fs::linkat(old, c"", folder, name, AtFlags::EMPTY_PATH)?;
                return self.entry(request.node, name);
            }
            SYMLINK => {
                let name = arguments.name()?;
                fs::symlinkat(arguments.name()?, folder, name).map(|()| name)?
            }
            MKDIR => {
                let ([mode, _], name) = (arguments.words()?, arguments.name()?);
                fs::mkdirat(folder, name, Mode::from_raw_mode(mode)).map(|()| name)?
            }
            MKNOD => {
                let ([mode, device, _, _], name) = (arguments.words()?, arguments.name()?);
                let (kind, mode) = (FileType::from_raw_mode(mode), Mode::from_raw_mode(mode));
                fs::mknodat(folder, name, kind, mode, device.into()).map(|()| name)?
            }
            _ => {
                let ([flags, mode, _, _], name) = (arguments.words()?, arguments.name()?);
                let new = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL;
                match fs::openat(folder, name, new, Mode::from_raw_mode(mode)) {
                    // Another host has made it since the client looked. This makes it look again.
                    Err(Errno::EXIST) if flags & OFlags::EXCL.bits() == 0 => {
                        return Err(Errno::STALE);
                    }
                    file => opened = Some(File::from(file?)),
                }
                name
            }
        };
        let keeps_group = fs::fstat(folder)?.st_mode & libc::S_ISGID != 0;
        let (owner, group) = (Uid::from_raw(request.uid), Gid::from_raw(request.gid));
        let group = Some(group).filter(|_| !keeps_group);
        fs::chownat(folder, name, Some(owner), group, AtFlags::SYMLINK_NOFOLLOW)?;
        let entry = self.entry(request.node, name)?;
        Ok(match opened {
            Some(file) => self.keep(file, DIRECT_IO, entry),
            None => entry,
        })
    }

    /// `fuse_entry_out`, which is good for no time at all.
    fn entry(&mut self, folder: u64, name: &CStr) -> Result<Answer> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW;
        let node = fs::openat(self.node(folder)?, name, flags, Mode::empty())?;
        let stat = fs::fstat(&node)?;
        self.nodes.entry(stat.st_ino).or_insert((node, 0)).1 += 1;
        Ok(Answer::default()
            .longs(&[stat.st_ino, 0, 0, 0, 0])
            .attributes(&stat))
    }

    /// Adds `fuse_open_out` to an answer.
    fn keep(&mut self, file: File, flags: u32, answer: Answer) -> Answer {
        let handle = file.as_raw_fd().unsigned_abs().into();
        self.files.insert(handle, file);
        answer.longs(&[handle]).words(&[flags, 0])
    }

    fn about_file(&mut self, request: &mut Request) -> Result<Answer> {
        let arguments = &mut request.arguments;
        let [handle, second] = arguments.longs()?;
        let (file, offset) = (self.files.get(&handle).ok_or(Errno::BADF)?, second);
        match request.opcode {
            READ => {
                let mut data = vec![0; arguments.words::<1>()?[0] as usize];
                let count = rustix::io::pread(file, &mut data[..], offset)?;
                data.truncate(count);
                Ok(Answer(data))
            }
            WRITE => {
                let [_, how, _, _, flags, _] = arguments.words()?;
                // The client's idea of the file's end may be old. Mapped pages have their place.
                let appends = flags & OFlags::APPEND.bits() != 0 && how & FROM_PAGES == 0;
                let offset = if appends {
                    fs::seek(file, SeekFrom::End(0))?
                } else {
                    offset
                };
                let count = rustix::io::pwrite(file, arguments.0, offset)?;
                Ok(Answer::default().words(&[narrow(count), 0]))
            }
            READDIR => list(file, offset, arguments.words::<1>()?[0] as usize),
            FALLOCATE => {
                let ([length], [mode]) = (arguments.longs()?, arguments.words()?);
                done(fs::fallocate(
                    file,
                    FallocateFlags::from_bits_retain(mode),
                    offset,
                    length,
                ))
            }
            _ => {
                let [owner] = arguments.longs()?;
                if request.opcode == FLUSH || second >> 32 & u64::from(RELEASE_FLOCK) != 0 {
                    self.locks.release(request.node, owner);
                }
                if request.opcode != FLUSH {
                    self.files.remove(&handle);
                }
                Ok(Answer::default())
            }
        }
    }

    fn about_node(&mut self, request: &mut Request) -> Result<Answer> {
        let (node, arguments) = (self.node(request.node)?, &mut request.arguments);
        match request.opcode {
            GETATTR | SETATTR => {
                if request.opcode == SETATTR {
                    change(node, arguments)?;
                }
                Ok(Answer::default()
                    .longs(&[0, 0])
                    .attributes(&fs::fstat(node)?))
            }
            READLINK => Ok(Answer(fs::readlinkat(node, c"", Vec::new())?.into_bytes())),
            OPEN => Ok(self.keep(reopen(node, OFlags::RDWR)?, DIRECT_IO, Answer::default())),
            OPENDIR => Ok(self.keep(reopen(node, OFlags::DIRECTORY)?, 0, Answer::default())),
            STATFS => {
                let it = fs::fstatvfs(node)?;
                let counts = [it.f_blocks, it.f_bfree, it.f_bavail, it.f_files, it.f_ffree];
                let sizes = [it.f_bsize, it.f_namemax, it.f_frsize].map(narrow);
                Ok(Answer::default()
                    .longs(&counts)
                    .words(&sizes)
                    .words(&[0; 7]))
            }
            SETXATTR => {
                let ([_, flags], name) = (arguments.words()?, arguments.name()?);
                done(fs::setxattr(
                    path(node),
                    name,
                    arguments.0,
                    XattrFlags::from_bits_retain(flags),
                ))
            }
            REMOVEXATTR => done(fs::removexattr(path(node), arguments.name()?)),
            GETXATTR | LISTXATTR => {
                let [room, _] = arguments.words()?;
                let mut data = vec![0; room as usize];
                let count = match request.opcode {
                    GETXATTR => fs::getxattr(path(node), arguments.name()?, &mut data[..])?,
                    _ => fs::listxattr(path(node), &mut data[..])?,
                };
                data.truncate(count);
                Ok(if room == 0 {
                    Answer::default().words(&[narrow(count), 0])
                } else {
                    Answer(data)
                })
            }
            GETLK => self.wish(request).and_then(|it| self.locks.test(it)),
            SETLK => self.wish(request).and_then(|it| self.locks.set(it)),
            // The client then does without, as is right for `fsync`: every write is here already.
            _ => Err(Errno::NOSYS),
        }
    }
}

/// As many `fuse_dirent` as there is room for.
fn list(folder: &File, offset: u64, room: usize) -> Result<Answer> {
    fs::seek(folder, SeekFrom::Start(offset))?;
    let (mut answer, mut buffer) = (Answer::default(), Vec::with_capacity(room));
    let mut entries = fs::RawDir::new(folder, buffer.spare_capacity_mut());
    while let Some(entry) = entries.next().transpose()? {
        let name = entry.file_name().to_bytes();
        let end = (answer.0.len() + 24 + name.len()).next_multiple_of(8);
        if end > room {
            break;
        }
        let kind = entry.file_type().as_raw_mode() >> 12;
        answer = answer
            .longs(&[entry.ino(), entry.next_entry_cookie()])
            .words(&[narrow(name.len()), kind]);
        answer.0.extend(name);
        answer.0.resize(end, 0);
    }
    Ok(answer)
}

/// Carries out a `fuse_setattr_in`.
fn change(node: &OwnedFd, arguments: &mut wire::Arguments) -> Result<()> {
    let [valid, _] = arguments.words()?;
    let [_, size, _, accessed, modified, _] = arguments.longs()?;
    let [accessed_nanos, modified_nanos, _, mode, _, uid, gid] = arguments.words()?;
    let [
        has_mode,
        has_uid,
        has_gid,
        has_size,
        has_accessed,
        has_modified,
        _,
        accessed_now,
        modified_now,
    ] = std::array::from_fn(|bit| valid >> bit & 1 != 0);
    if has_uid || has_gid {
        let (owner, group) = (
            has_uid.then(|| Uid::from_raw(uid)),
            has_gid.then(|| Gid::from_raw(gid)),
        );
        fs::chownat(node, c"", owner, group, AtFlags::EMPTY_PATH)?;
    }
    if has_mode {
        fs::chmod(path(node), Mode::from_raw_mode(mode))?;
    }
    if has_size {
        fs::ftruncate(reopen(node, OFlags::WRONLY)?, size)?;
    }
    let time = |is_set, is_now, seconds: u64, nanos: u32| Timespec {
        tv_sec: seconds.cast_signed(),
        tv_nsec: match (is_set, is_now) {
            (false, _) => fs::UTIME_OMIT,
            (true, true) => fs::UTIME_NOW,
            (true, false) => nanos.into(),
        },
    };
    let times = Timestamps {
        last_access: time(has_accessed, accessed_now, accessed, accessed_nanos),
        last_modification: time(has_modified, modified_now, modified, modified_nanos),
    };
    fs::utimensat(node, c"", &times, AtFlags::EMPTY_PATH)
}
