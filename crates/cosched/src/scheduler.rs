//! Starts a command with the board and the preloaded library, and watches it until it ends.

use std::ffi::{CStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitStatus};
use std::time::Duration;
use std::{env, fmt, mem, ptr, thread};

pub use crate::board::Counts;
use crate::board::{Board, VARIABLE};
use crate::library;
use crate::policy::Settings;
use crate::sys::{self, Cpus};
use crate::watchdog::Watchdog;

/// Unless the user set them: Open MPI reports empty polls, and accepts more ranks than cores.
const MPI_DEFAULTS: [(&str, &str); 3] = [
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    // Version 4 reads the first of these, and version 5 the second.
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
];

const FORWARDED: [i32; 6] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
];

#[derive(Debug, Clone, Copy)]
pub struct Options<'a> {
    /// The folder that keeps the preloaded library.
    pub cache: &'a Path,
    /// `None` takes every CPU that this process may use, within its cgroup's quota.
    pub cores: Option<u32>,
    pub policy: Settings,
    /// How long a member keeps its core without a call. A blocked one gets a tenth of it.
    pub patience: Duration,
}

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub counts: Counts,
    /// The slice at the end.
    pub slice: Duration,
}

#[derive(Debug)]
pub enum Error {
    Cores { wanted: u32, allowed: u32 },
    Start(OsString, io::Error),
    Cache(PathBuf, io::Error),
    Machine(&'static str, io::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cores { wanted, allowed } => {
                write!(
                    f,
                    "--cores is {wanted}, but must be from 1 to {allowed}, the number of CPUs that this process may use"
                )
            }
            Self::Start(program, cause) => write!(f, "cannot run {}: {cause}", program.display()),
            Self::Cache(folder, cause) => write!(
                f,
                "cannot keep the scheduler's library in {}: {cause}; set NETLAPSE_CACHE to another folder",
                folder.display()
            ),
            Self::Machine(step, cause) => write!(f, "cannot {step}: {cause}"),
        }
    }
}

impl std::error::Error for Error {}

/// Runs `command` to its end. The signals that it forwards stay blocked in the calling thread.
pub fn run(mut command: Command, options: Options) -> Result<Outcome, Error> {
    let failed = |step| move |cause| Error::Machine(step, cause);
    let cpus = Cpus::allowed().map_err(failed("list the CPUs"))?;
    let allowed = cpus.iter().map(|_| 1).sum();
    // A container's quota may be less than its CPUs.
    let quota =
        thread::available_parallelism().map(|it| u32::try_from(it.get()).unwrap_or(allowed));
    let wanted = options
        .cores
        .unwrap_or(quota.unwrap_or(allowed).min(allowed));
    if !(1..=allowed).contains(&wanted) {
        return Err(Error::Cores { wanted, allowed });
    }
    let library = library::install(options.cache)
        .map_err(|cause| Error::Cache(options.cache.into(), cause))?;
    let share = || -> io::Result<_> {
        let file = memory_file(c"netlapse-cosched")?;
        file.set_len(size_of::<Board>() as u64)?;
        // SAFETY: the file is new, and its mapping is never removed.
        let board = unsafe { Board::open(sys::map(&file)?, cpus, wanted, options.policy) };
        Ok((file, board))
    };
    let (file, board) = share().map_err(failed("set up shared memory"))?;
    File::open(path_of(&file)).map_err(failed("share memory through /proc"))?;
    set_environment(&mut command, &library, &file);

    let signals = hold_signals(&mut command);
    // On a thread of its own: a member that is stopped with the lock must not hold up signals.
    let watchdog = Watchdog::new(board, options.patience);
    let watching = thread::Builder::new().spawn(|| watchdog.watch());
    watching.map_err(failed("start a thread"))?;
    let spawned = command.spawn().inspect_err(|_| board.close());
    let mut child = spawned.map_err(|cause| Error::Start(command.get_program().into(), cause))?;
    let status = loop {
        if let Some(ended) = child.try_wait().transpose() {
            break ended;
        }
        if let Some(signal) = next_signal(&signals).filter(needs_forwarding) {
            // SAFETY: the child is not yet reaped, so the id is still its own.
            unsafe { libc::kill(child.id().cast_signed(), signal.si_signo) };
        }
    };
    board.close();
    let status = status.map_err(failed("wait for the command"))?;
    let (counts, slice) = board.locked(|table| (table.counts, table.queue.slice()));
    Ok(Outcome {
        status,
        counts,
        slice: Duration::from_nanos(slice),
    })
}

fn memory_file(name: &CStr) -> io::Result<File> {
    // SAFETY: the name is a C string, and a new descriptor has no other owner.
    unsafe {
        match libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            fd => Ok(File::from_raw_fd(fd)),
        }
    }
}

/// Launchers close inherited descriptors, and a named file would outlive a killed scheduler.
fn path_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd())
}

fn set_environment(command: &mut Command, library: &Path, board: &File) {
    // Ours comes last, because sanitizers insist on being first.
    let mut preload = env::var_os("LD_PRELOAD").unwrap_or_default();
    if !preload.is_empty() {
        preload.push(":");
    }
    preload.push(library);
    command
        .env("LD_PRELOAD", preload)
        .env(VARIABLE, path_of(board));
    for (name, value) in MPI_DEFAULTS {
        if env::var_os(name).is_none() {
            command.env(name, value);
        }
    }
}

/// Blocks the signals that `next_signal` takes, here but not in the command.
fn hold_signals(command: &mut Command) -> libc::sigset_t {
    // SAFETY: zeros are an empty set, and setting the mask is safe between fork and exec.
    unsafe {
        let (mut held, mut before) = (mem::zeroed(), mem::zeroed());
        for signal in FORWARDED.into_iter().chain([libc::SIGCHLD]) {
            libc::sigaddset(&mut held, signal);
        }
        // If our parent left it ignored, the command's status would be thrown away.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_BLOCK, &held, &mut before);
        command.pre_exec(move || {
            libc::sigprocmask(libc::SIG_SETMASK, &before, ptr::null_mut());
            Ok(())
        });
        held
    }
}

/// Gives up after a while, because a thread that is not ours may take the SIGCHLD.
fn next_signal(signals: &libc::sigset_t) -> Option<libc::siginfo_t> {
    let limit = libc::timespec {
        tv_sec: 0,
        tv_nsec: 250_000_000,
    };
    // SAFETY: zeros are a valid siginfo, and every pointer outlives the call.
    unsafe {
        let mut signal = mem::zeroed();
        (libc::sigtimedwait(signals, &mut signal, &limit) > 0).then_some(signal)
    }
}

fn needs_forwarding(signal: &libc::siginfo_t) -> bool {
    match signal.si_signo {
        libc::SIGCHLD => false,
        // The terminal's keys reach the command too, and mpirun skips its clean-up on a second one.
        libc::SIGINT | libc::SIGQUIT => signal.si_code != libc::SI_KERNEL,
        _ => true,
    }
}
