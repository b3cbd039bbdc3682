//! The system calls of the preloaded library, which cannot use the `libc` crate. For x86-64.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_long, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;

const SYS_SCHED_YIELD: c_long = 24;
const SYS_GETTID: c_long = 186;
const SYS_FUTEX: c_long = 202;
const FUTEX_WAIT: c_long = 0;
const FUTEX_WAKE: c_long = 1;
const SCHED_OTHER: c_int = 0;
const SCHED_BATCH: c_int = 3;
const CLOCK_MONOTONIC: c_int = 1;
const PROT_READ_WRITE: c_int = 3;
const MAP_SHARED: c_int = 1;
const EBUSY: c_int = 16;
const EOWNERDEAD: c_int = 130;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn clock_gettime(clock: c_int, time: &mut [u64; 2]) -> c_int;
    fn mmap(
        at: *mut c_void,
        len: usize,
        prot: c_int,
        flags: c_int,
        fd: c_int,
        from: i64,
    ) -> *mut c_void;
    safe fn sched_getcpu() -> c_int;
    safe fn sched_getscheduler(thread: c_int) -> c_int;
    safe fn sched_setscheduler(thread: c_int, policy: c_int, priority: &c_int) -> c_int;
    fn sched_getaffinity(thread: c_int, size: usize, set: &mut Cpus) -> c_int;
    fn sched_setaffinity(thread: c_int, size: usize, set: &Cpus) -> c_int;
    safe fn pthread_mutexattr_init(attributes: &mut u64) -> c_int;
    safe fn pthread_mutexattr_setpshared(attributes: &mut u64, shared: c_int) -> c_int;
    safe fn pthread_mutexattr_setrobust(attributes: &mut u64, robust: c_int) -> c_int;
    fn pthread_mutex_init(mutex: *mut c_void, attributes: &u64) -> c_int;
    fn pthread_mutex_lock(mutex: *mut c_void) -> c_int;
    fn pthread_mutex_trylock(mutex: *mut c_void) -> c_int;
    fn pthread_mutex_consistent(mutex: *mut c_void) -> c_int;
    fn pthread_mutex_unlock(mutex: *mut c_void) -> c_int;
    safe fn __errno_location() -> *mut c_int;
    pub safe fn geteuid() -> u32;
    pub safe fn pthread_atfork(
        before: Option<extern "C" fn()>,
        parent: Option<extern "C" fn()>,
        child: Option<extern "C" fn()>,
    ) -> c_int;
}

/// Nanoseconds.
pub fn now() -> u64 {
    let mut time = [0; 2];
    // SAFETY: the array has the layout of a timespec.
    unsafe { clock_gettime(CLOCK_MONOTONIC, &mut time) };
    time[0] * 1_000_000_000 + time[1]
}

pub fn thread_id() -> i32 {
    // SAFETY: it takes no arguments.
    i32::try_from(unsafe { syscall(SYS_GETTID) }).expect("thread ids have 32 bits")
}

pub fn cpu() -> Option<usize> {
    sched_getcpu().try_into().ok()
}

pub fn yield_to_linux() {
    // SAFETY: it takes no arguments.
    unsafe { syscall(SYS_SCHED_YIELD) };
}

/// Runs `work` without the program seeing its failed calls.
pub fn keeping_errno(work: impl FnOnce()) {
    // SAFETY: the location is this thread's own.
    unsafe {
        let errno = *__errno_location();
        work();
        *__errno_location() = errno;
    }
}

/// Sleeps while `word` is `value`, for a quarter of a second at most.
pub fn wait(word: &AtomicU32, value: u32) {
    let limit: [u64; 2] = [0, 250_000_000];
    // SAFETY: both pointers outlive the call.
    unsafe {
        syscall(
            SYS_FUTEX,
            word.as_ptr(),
            FUTEX_WAIT,
            c_long::from(value),
            &limit,
        )
    };
}

pub fn wake(word: &AtomicU32) {
    // SAFETY: the pointer outlives the call.
    unsafe { syscall(SYS_FUTEX, word.as_ptr(), FUTEX_WAKE, 1 as c_long) };
}

/// A batch thread does not preempt the one that wakes it, which is about to sleep anyway. Any other
/// policy that the user chose stays.
pub fn set_batch(batch: bool) {
    let (from, to) = if batch {
        (SCHED_OTHER, SCHED_BATCH)
    } else {
        (SCHED_BATCH, SCHED_OTHER)
    };
    if sched_getscheduler(0) == from {
        sched_setscheduler(0, to, &0);
    }
}

/// Maps the start of a file for good.
pub fn map<T>(file: &File) -> io::Result<*mut T> {
    let fd = file.as_raw_fd();
    // SAFETY: a new mapping disturbs no other.
    let at = unsafe {
        mmap(
            null_mut(),
            size_of::<T>(),
            PROT_READ_WRITE,
            MAP_SHARED,
            fd,
            0,
        )
    };
    if at.addr() == usize::MAX {
        Err(io::Error::last_os_error())
    } else {
        Ok(at.cast())
    }
}

pub const MOST_CPUS: usize = 1024;

#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub struct Cpus([u64; MOST_CPUS / 64]);

impl Cpus {
    pub fn allowed() -> io::Result<Self> {
        let mut set = Self([0; MOST_CPUS / 64]);
        // SAFETY: the size is the set's.
        match unsafe { sched_getaffinity(0, size_of::<Self>(), &mut set) } {
            0 => Ok(set),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn only(cpu: usize) -> Self {
        let mut set = Self([0; MOST_CPUS / 64]);
        set.0[cpu / 64] = 1 << (cpu % 64);
        set
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..MOST_CPUS).filter(|cpu| self.0[cpu / 64] >> (cpu % 64) & 1 == 1)
    }

    /// A failure costs only speed: the thread has ended, or stays where it is.
    pub fn confine(&self, thread: i32) {
        // SAFETY: the size is the set's.
        unsafe { sched_setaffinity(thread, size_of::<Self>(), self) };
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LastHolder {
    Unlocked,
    Died,
}

/// A lock between processes, which the kernel releases when its holder dies.
#[repr(C, align(64))]
pub struct RobustLock(UnsafeCell<[u64; 8]>);

impl RobustLock {
    /// # Safety
    /// It comes once, before any other call, and the lock never moves afterwards.
    pub unsafe fn init(&self) {
        let mut attributes = 0;
        pthread_mutexattr_init(&mut attributes);
        pthread_mutexattr_setpshared(&mut attributes, 1);
        pthread_mutexattr_setrobust(&mut attributes, 1);
        // SAFETY: the cell is larger than a mutex, and nobody uses it yet.
        unsafe { pthread_mutex_init(self.0.get().cast(), &attributes) };
    }

    pub fn try_lock(&self) -> Option<LastHolder> {
        // SAFETY: `init` made it a mutex.
        let result = unsafe { pthread_mutex_trylock(self.0.get().cast()) };
        (result != EBUSY).then(|| self.taken(result))
    }

    pub fn lock(&self) -> LastHolder {
        // It is held for far less time than a sleep takes.
        for _ in 0..200 {
            if let Some(last) = self.try_lock() {
                return last;
            }
            std::hint::spin_loop();
        }
        // SAFETY: `init` made it a mutex.
        self.taken(unsafe { pthread_mutex_lock(self.0.get().cast()) })
    }

    pub fn unlock(&self) {
        // SAFETY: `init` made it a mutex, and a robust one checks its owner.
        unsafe { pthread_mutex_unlock(self.0.get().cast()) };
    }

    fn taken(&self, result: c_int) -> LastHolder {
        if result != EOWNERDEAD {
            return LastHolder::Unlocked;
        }
        // SAFETY: we hold it.
        unsafe { pthread_mutex_consistent(self.0.get().cast()) };
        LastHolder::Died
    }
}
