//! System calls that several modules need.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::{self, NonNull};

pub const PAGE: usize = 4096;

/// Turns a system call's -1 into its error.
pub fn check<T: From<i8> + PartialEq>(result: T) -> io::Result<T> {
    if result == T::from(-1) {
        return Err(io::Error::last_os_error());
    }
    Ok(result)
}

/// Adds the step that failed to an error.
pub fn during(step: impl std::fmt::Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {step}: {error}"))
}

pub fn memfd(name: &CStr, flags: libc::c_uint) -> io::Result<File> {
    // SAFETY: the name is a C string.
    let fd = check(unsafe { libc::memfd_create(name.as_ptr(), flags | libc::MFD_CLOEXEC) })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(fd) })
}

/// A range of addresses, unmapped when dropped.
#[derive(Debug)]
pub struct Mapping {
    start: NonNull<u8>,
    length: usize,
}

// SAFETY: a mapping belongs to the process, and gives access only through raw pointers.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn shared(file: &File, length: usize) -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        Self::new(length, access, libc::MAP_SHARED, file.as_raw_fd())
    }

    /// Addresses with nothing behind them.
    pub fn reserved(length: usize) -> io::Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        Self::new(length, libc::PROT_NONE, flags, -1)
    }

    fn new(length: usize, access: i32, flags: i32, fd: i32) -> io::Result<Self> {
        let flags = flags | libc::MAP_NORESERVE;
        // SAFETY: without MAP_FIXED this replaces nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), length, access, flags, fd, 0) };
        match NonNull::new(start.cast()) {
            Some(first) if start != libc::MAP_FAILED => Ok(Self {
                start: first,
                length,
            }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// The address of `length` bytes at `offset`. Panics unless they are all inside.
    pub fn at(&self, offset: usize, length: usize) -> *mut u8 {
        assert!(offset <= self.length && length <= self.length - offset);
        self.start.as_ptr().wrapping_add(offset)
    }

    /// Which of `N` pages from `offset` on are in memory. Those past the end are not.
    pub fn residents<const N: usize>(&self, offset: usize) -> io::Result<[bool; N]> {
        let (length, mut answer) = ((self.length - offset).min(N * PAGE), [0_u8; N]);
        // SAFETY: the answer has a byte for each page.
        check(unsafe {
            libc::mincore(self.at(offset, length).cast(), length, answer.as_mut_ptr())
        })?;
        Ok(answer.map(|it| it & 1 == 1))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and every reference into it borrows from `self`.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.length) };
    }
}
