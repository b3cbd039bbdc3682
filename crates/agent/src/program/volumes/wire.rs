//! FUSE's messages, version 7.39, as `include/uapi/linux/fuse.h` lays them out.

use std::ffi::CStr;

use rustix::fs::Stat;
use rustix::io::{Errno, Result};

/// The most data in one read or write.
pub const CHUNK: u32 = 128 << 10;
/// Room for any message.
pub const BUFFER: usize = CHUNK as usize + 4096;

/// What is left of a request's arguments.
pub struct Arguments<'a>(pub &'a [u8]);

pub struct Request<'a> {
    pub opcode: u32,
    pub unique: u64,
    pub node: u64,
    pub uid: u32,
    pub gid: u32,
    pub arguments: Arguments<'a>,
}

impl<'a> Request<'a> {
    pub fn parse(message: &'a [u8]) -> Result<Self> {
        let mut rest = Arguments(message);
        let [_, opcode] = rest.words()?;
        let [unique, node] = rest.longs()?;
        let [uid, gid, _, _] = rest.words()?;
        let arguments = rest;
        Ok(Self {
            opcode,
            unique,
            node,
            uid,
            gid,
            arguments,
        })
    }
}

impl<'a> Arguments<'a> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or(Errno::INVAL)?;
        self.0 = rest;
        Ok(*first)
    }

    pub fn words<const N: usize>(&mut self) -> Result<[u32; N]> {
        let mut words = [0; N];
        for word in &mut words {
            *word = u32::from_ne_bytes(self.take()?);
        }
        Ok(words)
    }

    pub fn longs<const N: usize>(&mut self) -> Result<[u64; N]> {
        let mut longs = [0; N];
        for long in &mut longs {
            *long = u64::from_ne_bytes(self.take()?);
        }
        Ok(longs)
    }

    pub fn name(&mut self) -> Result<&'a CStr> {
        let name = CStr::from_bytes_until_nul(self.0).map_err(|_| Errno::INVAL)?;
        self.0 = &self.0[name.count_bytes() + 1..];
        Ok(name)
    }
}

/// What follows an answer's header.
#[derive(Default)]
pub struct Answer(pub Vec<u8>);

impl Answer {
    pub fn words(mut self, words: &[u32]) -> Self {
        self.0.extend(words.iter().flat_map(|it| it.to_ne_bytes()));
        self
    }

    pub fn longs(mut self, longs: &[u64]) -> Self {
        self.0.extend(longs.iter().flat_map(|it| it.to_ne_bytes()));
        self
    }

    /// `fuse_attr`.
    pub fn attributes(self, stat: &Stat) -> Self {
        let signed = [
            stat.st_size,
            stat.st_blocks,
            stat.st_atime,
            stat.st_mtime,
            stat.st_ctime,
        ];
        let nanos = [stat.st_atime_nsec, stat.st_mtime_nsec, stat.st_ctime_nsec];
        let [links, device] = [stat.st_nlink, stat.st_rdev].map(narrow);
        self.longs(&[stat.st_ino])
            .longs(&signed.map(i64::cast_unsigned))
            .words(&nanos.map(narrow))
            .words(&[
                stat.st_mode,
                links,
                stat.st_uid,
                stat.st_gid,
                device,
                4096,
                0,
            ])
    }
}

pub fn narrow(number: impl TryInto<u32>) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

/// Adds a whole answer to `out`.
pub fn answer(unique: u64, outcome: Result<Answer>, out: &mut Vec<u8>) {
    let (error, Answer(body)) = match outcome {
        Ok(body) => (0, body),
        Err(errno) => (-errno.raw_os_error(), Answer::default()),
    };
    let header = Answer::default().words(&[narrow(16 + body.len()), error.cast_unsigned()]);
    out.extend(header.longs(&[unique]).0);
    out.extend(body);
}

/// The length of the request or answer that starts here, if that much has come.
pub fn length(bytes: &[u8]) -> Option<usize> {
    Some(u32::from_ne_bytes(*bytes.first_chunk()?) as usize)
}

/// The answer to the kernel's first request, which needs no server.
pub fn greeting() -> Answer {
    const POSIX_LOCKS: u32 = 1 << 1;
    const BIG_WRITES: u32 = 1 << 5;
    const FLOCK_LOCKS: u32 = 1 << 10;
    /// Pages that are mapped go when another host has changed their file.
    const AUTO_INVAL_DATA: u32 = 1 << 12;
    const MORE_FLAGS: u32 = 1 << 30;
    const DIRECT_IO_ALLOW_MMAP: u32 = 1 << (36 - 32);
    let flags = POSIX_LOCKS | BIG_WRITES | FLOCK_LOCKS | AUTO_INVAL_DATA | MORE_FLAGS;
    let words = [7, 39, CHUNK, flags, 0, CHUNK, 1, 0, DIRECT_IO_ALLOW_MMAP];
    Answer::default().words(&words).words(&[0; 7])
}
