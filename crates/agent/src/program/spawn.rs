//! Starting and reaping children.
//!
//! A child borrows our memory until it executes, as with `vfork`: a new address space is the
//! dearest thing a guest kernel makes, and `posix_spawn` cannot change user.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;

use netlapse_agent::Status;
use rustix::io::Errno;
use rustix::mount::{MountFlags, mount};
use rustix::process::{Gid, Pid, PidfdFlags, Uid, WaitOptions, WaitStatus};
use rustix::thread::{ThreadNameSpaceType, move_into_thread_name_spaces};

use crate::failure::{Failure, explain};
use crate::kernel::{Control, checked};
use crate::users::User;

/// In units of 16 bytes, which is the alignment a stack needs.
const STACK: usize = 4096;

/// The open files that a child uses.
#[derive(Clone, Copy)]
pub struct Handles<'a> {
    /// Standard input, output and error. None of them may be one of our own three.
    pub stdio: [BorrowedFd<'a>; 3],
    /// Where to mark the child as stoppable, if it is.
    pub stoppable: Option<&'a Control>,
    /// Standard input is to be the child's controlling terminal.
    pub is_terminal: bool,
    pub space: Space,
}

/// A child's namespaces for processes and mounts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Host,
    /// It is PID 1 there.
    New,
    Of(Pid),
}

impl<'a> From<[BorrowedFd<'a>; 3]> for Handles<'a> {
    fn from(stdio: [BorrowedFd<'a>; 3]) -> Self {
        Self {
            stdio,
            stoppable: None,
            is_terminal: false,
            space: Space::Host,
        }
    }
}

pub struct Launch<'a> {
    /// Paths to try until one can be executed.
    pub candidates: &'a [String],
    pub argv: &'a [&'a str],
    pub env: &'a [String],
    pub cwd: &'a str,
    pub user: Option<&'a User>,
    pub handles: Handles<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Create,
    Directory,
    User,
    Exec,
}

impl Step {
    pub fn failure(self, error: io::Error, program: &str, cwd: &str) -> Failure {
        let action = match self {
            Self::Create => format!("create a process for {program}"),
            Self::Directory => format!("enter the working directory {cwd}"),
            Self::User => "change user".to_owned(),
            Self::Exec => format!("run {program}"),
        };
        Failure::refused(format_args!("cannot {action}: {}", explain(error)))
    }
}

impl Launch<'_> {
    pub fn spawn(&self) -> Result<Pid, (Step, io::Error)> {
        let mut child = Child::new(self).map_err(|error| (Step::Create, error))?;
        let mut stack = Vec::<u128>::with_capacity(STACK);
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
        let mut flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        if self.handles.space == Space::New {
            flags |= libc::CLONE_NEWPID | libc::CLONE_NEWNS;
        }
        // A process can enter a namespace of processes only as it is made.
        let entered = child.leader.as_ref().map_or(Ok(()), bear_children_beside);
        entered.map_err(|error| (Step::Create, error))?;
        // SAFETY: we sleep until the child has executed or ended, so it has `child` and `stack` to
        // itself, and they outlive it.
        let pid = unsafe { libc::clone(Child::main, top.cast(), flags, (&raw mut child).cast()) };
        let pid = checked(pid);
        if child.leader.is_some() {
            let left =
                handle_of(rustix::process::getpid()).and_then(|it| bear_children_beside(&it));
            left.map_err(|error| (Step::Create, error))?;
        }
        let pid = pid.map_err(|error| (Step::Create, error))?;
        let pid = Pid::from_raw(pid).expect("the child does not return from clone");
        let Some((step, error)) = child.failure else {
            return Ok(pid);
        };
        let _ = rustix::process::waitpid(Some(pid), WaitOptions::empty());
        Err((step, error.into()))
    }
}

fn handle_of(pid: Pid) -> io::Result<OwnedFd> {
    Ok(rustix::process::pidfd_open(pid, PidfdFlags::empty())?)
}

fn bear_children_beside(process: &OwnedFd) -> io::Result<()> {
    Ok(move_into_thread_name_spaces(
        process.as_fd(),
        ThreadNameSpaceType::PROCESS_ID,
    )?)
}

/// A list of strings as C wants it.
struct CList {
    strings: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl CList {
    fn new(items: &[impl AsRef<str>]) -> io::Result<Self> {
        let strings = items.iter().map(|item| c_string(item.as_ref()));
        let strings = strings.collect::<io::Result<Vec<_>>>()?;
        let pointers = strings.iter().map(|string| string.as_ptr());
        let pointers = pointers.chain([ptr::null()]).collect();
        Ok(Self { strings, pointers })
    }
}

fn c_string(text: &str) -> io::Result<CString> {
    CString::new(text).map_err(|_| io::Error::other("a command or variable holds a NUL byte"))
}

/// All that the child needs, made beforehand: it must neither allocate nor unwind.
struct Child<'a> {
    candidates: CList,
    argv: CList,
    env: CList,
    cwd: CString,
    user: Option<(Uid, Gid, Vec<Gid>)>,
    handles: Handles<'a>,
    /// The process whose namespaces it joins.
    leader: Option<OwnedFd>,
    failure: Option<(Step, Errno)>,
}

impl<'a> Child<'a> {
    fn new(launch: &Launch<'a>) -> io::Result<Self> {
        let ids = |user: &User| {
            let groups = user.groups.iter().copied().map(Gid::from_raw).collect();
            (Uid::from_raw(user.uid), Gid::from_raw(user.gid), groups)
        };
        Ok(Self {
            candidates: CList::new(launch.candidates)?,
            argv: CList::new(launch.argv)?,
            env: CList::new(launch.env)?,
            cwd: c_string(launch.cwd)?,
            user: launch.user.map(ids),
            handles: launch.handles,
            leader: match launch.handles.space {
                Space::Of(pid) => Some(handle_of(pid)?),
                Space::Host | Space::New => None,
            },
            failure: None,
        })
    }

    extern "C" fn main(this: *mut c_void) -> c_int {
        // SAFETY: `spawn` passes a `Child` that nothing else uses until we are gone.
        let this = unsafe { &mut *this.cast::<Child>() };
        this.failure = Some(match this.set_up() {
            Ok(()) => (Step::Exec, this.execute()),
            Err(failure) => failure,
        });
        127
    }

    fn set_up(&self) -> Result<(), (Step, Errno)> {
        let [stdin, stdout, stderr] = self.handles.stdio;
        rustix::process::setsid()
            .and_then(|_| rustix::stdio::dup2_stdin(stdin))
            .and_then(|()| rustix::stdio::dup2_stdout(stdout))
            .and_then(|()| rustix::stdio::dup2_stderr(stderr))
            .map_err(|error| (Step::Create, error))?;
        if self.handles.is_terminal {
            rustix::process::ioctl_tiocsctty(stdin).map_err(|error| (Step::Create, error))?;
        }
        if let Some(control) = self.handles.stoppable {
            let marked = control.mark_stoppable();
            marked.map_err(|_| (Step::Create, last_errno()))?;
        }
        let entered = match (&self.leader, self.handles.space) {
            (Some(leader), _) => {
                move_into_thread_name_spaces(leader.as_fd(), ThreadNameSpaceType::MOUNT)
            }
            (None, Space::New) => mount(c"proc", c"/proc", c"proc", MountFlags::empty(), None),
            (None, _) => Ok(()),
        };
        entered.map_err(|error| (Step::Create, error))?;
        rustix::process::chdir(&*self.cwd).map_err(|error| (Step::Directory, error))?;
        if let Some((uid, gid, groups)) = &self.user {
            // The C library's versions would try to change our parent's threads too.
            rustix::thread::set_thread_groups(groups)
                .and_then(|()| rustix::thread::set_thread_gid(*gid))
                .and_then(|()| rustix::thread::set_thread_uid(*uid))
                .map_err(|error| (Step::User, error))?;
        }
        block_only(&[]);
        Ok(())
    }

    /// Returns only if no candidate could be executed, with the most telling error.
    fn execute(&self) -> Errno {
        let mut telling = Errno::NOENT;
        for path in &self.candidates.strings {
            let (argv, env) = (self.argv.pointers.as_ptr(), self.env.pointers.as_ptr());
            // SAFETY: the path is a C string, and both lists end in a null pointer.
            unsafe { libc::execve(path.as_ptr(), argv, env) };
            match last_errno() {
                Errno::NOENT | Errno::NOTDIR => {}
                Errno::ACCESS => telling = Errno::ACCESS,
                error => return error,
            }
        }
        telling
    }
}

pub fn last_errno() -> Errno {
    Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)
}

/// Blocks these signals and no others, and returns them as a set.
fn block_only(signals: &[c_int]) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: a zeroed set is a valid and empty one, and these calls touch nothing else.
    unsafe {
        for &signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        libc::sigprocmask(libc::SIG_SETMASK, set.as_ptr(), ptr::null_mut());
        set.assume_init()
    }
}

/// Becomes readable when a child, or an orphan left to us, has ended.
pub struct Children(OwnedFd);

impl Children {
    pub fn watch() -> io::Result<Self> {
        // Rust ignores SIGPIPE, which children would inherit. The default cannot harm PID 1.
        // SAFETY: no handler is installed.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let set = block_only(&[libc::SIGCHLD]);
        let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
        // SAFETY: the set is initialised.
        let fd = checked(unsafe { libc::signalfd(-1, &set, flags) })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    pub fn reap(&self) -> impl Iterator<Item = (Pid, Status)> {
        // The signal goes first, so that a child that ends meanwhile raises a new one.
        let _ = rustix::io::read(&self.0, &mut [0; size_of::<libc::signalfd_siginfo>()]);
        std::iter::from_fn(|| rustix::process::wait(WaitOptions::NOHANG).ok().flatten())
            // A child that made us its tracer reports its stops too.
            .filter(|(_, status)| !status.stopped())
            .map(|(pid, status)| (pid, status_of(status)))
    }
}

impl AsFd for Children {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub fn status_of(status: WaitStatus) -> Status {
    let [signal, code, ..] = status.as_raw().to_le_bytes();
    match signal & 0x7f {
        0 => Status::Exit(code),
        signal => Status::Signal(signal),
    }
}
