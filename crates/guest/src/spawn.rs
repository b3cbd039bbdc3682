//! Starts a kernel with exactly the descriptors that it expects.

use std::ffi::{CString, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::ptr;

use crate::Board;
use crate::huge::{self, HUGE_PAGE};
use crate::layout::{FD_AGENT, FD_BOARD, FD_DISK, FD_OUT, FD_RAM, FD_REPLAY, FD_TEMPLATE};
use crate::sys::{self, check, during};

/// The one copy of the kernel and of the agent that all guests run.
#[derive(Debug)]
pub struct Programs {
    pub kernel: File,
    /// Those that some guests run in its place.
    pub own_kernels: Vec<File>,
    pub agent: File,
}

impl Programs {
    pub fn load(kernel: &Path, agent: &[u8]) -> io::Result<Self> {
        let copy_agent = || {
            let mut file = sys::memfd(c"netlapse-agent", 0)?;
            file.write_all(agent).map(|()| file)
        };
        Ok(Self {
            kernel: read_kernel(kernel)?,
            own_kernels: Vec::new(),
            agent: copy_agent().map_err(during("copy the agent to memory"))?,
        })
    }

    pub fn with_own_kernels(mut self, paths: &[PathBuf]) -> io::Result<Self> {
        let kernels = paths.iter().map(|it| read_kernel(it));
        self.own_kernels = kernels.collect::<Result<_, _>>()?;
        Ok(self)
    }
}

fn read_kernel(path: &Path) -> io::Result<File> {
    let step = format!("read the guest kernel {}", path.display());
    File::open(path).and_then(in_memory).map_err(during(step))
}

/// A copy cannot change under a run, and can be given huge pages.
fn in_memory(mut kernel: File) -> io::Result<File> {
    let name = c"netlapse-kernel";
    let mut copy = match sys::memfd(name, libc::MFD_EXEC) {
        Ok(copy) => copy,
        // Before Linux 6.3 there is no such flag, and no need of it.
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => sys::memfd(name, 0)?,
        // vm.memfd_noexec forbids it.
        Err(_) => return Ok(kernel),
    };
    let size = usize::try_from(io::copy(&mut kernel, &mut copy)?).map_err(io::Error::other)?;
    let size = size.next_multiple_of(HUGE_PAGE);
    copy.set_len(size as u64)?;
    huge::prefer(&copy, size);
    Ok(copy)
}

/// The files that are a guest's own.
pub(crate) struct Files<'a> {
    pub kernel: &'a File,
    pub ram: &'a File,
    pub out: &'a File,
    pub replay: Option<&'a File>,
    pub disk: Option<&'a File>,
    pub template: Option<&'a File>,
}

/// What the child needs, made beforehand because it may not allocate.
struct Child {
    parent: libc::pid_t,
    kernel: c_int,
    /// Each descriptor, or -1, and the number it is to have.
    descriptors: [(c_int, c_int); 7],
    argv: [*const c_char; 3],
    error: Option<io::Error>,
}

/// Starts guest `index` in a process group of its own, tied to the life of the calling thread.
///
/// The child borrows our memory until it executes the kernel, as with `posix_spawn`, which cannot
/// ask for that tie. A `fork` would copy page tables that grow with the number of guests.
pub(crate) fn spawn(
    programs: &Programs,
    board: &Board,
    index: usize,
    files: &Files<'_>,
) -> io::Result<libc::pid_t> {
    let index = CString::new(board.slot(index).to_string())?;
    let mut child = Child {
        parent: std::process::id().cast_signed(),
        kernel: files.kernel.as_raw_fd(),
        descriptors: [
            (files.ram.as_raw_fd(), FD_RAM),
            (board.file.as_raw_fd(), FD_BOARD),
            (programs.agent.as_raw_fd(), FD_AGENT),
            (files.out.as_raw_fd(), FD_OUT),
            (files.replay.map_or(-1, File::as_raw_fd), FD_REPLAY),
            (files.disk.map_or(-1, File::as_raw_fd), FD_DISK),
            (files.template.map_or(-1, File::as_raw_fd), FD_TEMPLATE),
        ],
        argv: [c"netlapse-kernel".as_ptr(), index.as_ptr(), ptr::null()],
        error: None,
    };
    let mut stack = [MaybeUninit::<u128>::uninit(); 4096];
    let top = stack.as_mut_ptr_range().end.cast();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // None of our handlers may run in the child, on memory it shares with us.
    let blocked = set_signal_mask(u64::MAX);
    // SAFETY: this thread sleeps until the child has left `stack` and `child` for good.
    let pid = check(unsafe { libc::clone(run_child, top, flags, (&raw mut child).cast()) });
    set_signal_mask(blocked);
    child.error.map_or(pid, Err)
}

extern "C" fn run_child(argument: *mut c_void) -> c_int {
    // SAFETY: `spawn` passes a `Child`, and sleeps meanwhile.
    let child = unsafe { &mut *argument.cast::<Child>() };
    // SAFETY: this is the child.
    child.error = unsafe { become_kernel(child) }.err();
    127
}

/// # Safety
///
/// Only for a new child, as it takes over every descriptor.
unsafe fn become_kernel(child: &mut Child) -> io::Result<()> {
    const SPARE: c_int = FD_TEMPLATE + 1;
    // SAFETY: these calls change only the child's own state, and read only what `child` holds.
    unsafe {
        check(libc::setpgid(0, 0))?;
        check(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))?;
        if libc::getppid() != child.parent {
            // The parent died too soon for the signal.
            libc::_exit(1);
        }
        libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_ENABLE);
        // Where the vDSO cannot be moved, a clone needs it where its template had it.
        libc::personality(libc::ADDR_NO_RANDOMIZE as u64);

        // Move everything out of the way first, as a source may have a target's number.
        let kernel = check(libc::fcntl(child.kernel, libc::F_DUPFD_CLOEXEC, SPARE))?;
        for (fd, _) in child.descriptors.iter_mut().filter(|(fd, _)| *fd >= 0) {
            *fd = check(libc::fcntl(*fd, libc::F_DUPFD_CLOEXEC, SPARE))?;
        }
        for fd in 0..SPARE {
            libc::close(fd);
        }
        for &(fd, target) in child.descriptors.iter().filter(|(fd, _)| *fd >= 0) {
            check(libc::dup2(fd, target))?;
        }
        // For what we inherited ourselves; all that we opened is closed on exec already.
        let on_exec = libc::CLOSE_RANGE_CLOEXEC;
        libc::syscall(libc::SYS_close_range, SPARE, u32::MAX, on_exec);

        for signal in 1..=64 {
            libc::signal(signal, libc::SIG_DFL);
        }
        crate::limits::survive_large_files();
        set_signal_mask(0);
        let (argv, environment) = (child.argv.as_ptr(), [ptr::null::<c_char>()]);
        check(libc::fexecve(kernel, argv, environment.as_ptr())).map(drop)
    }
}

/// Returns the calling thread's mask as it was.
fn set_signal_mask(mask: u64) -> u64 {
    let (call, mut old) = (libc::SYS_rt_sigprocmask, 0);
    // SAFETY: both sets are of the size given.
    unsafe { libc::syscall(call, libc::SIG_SETMASK, &mask, &mut old, size_of::<u64>()) };
    old
}
