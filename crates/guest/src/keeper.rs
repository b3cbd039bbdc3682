//! Launches guests, notices when one is lost, and kills and reaps them all in the end.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, mem};

use libc::pid_t;

use crate::spawn::{Files, spawn};
use crate::sys::{check, during};
use crate::{Board, Disk, Image, Programs, cpu};

/// One guest to start. Its channel must be set up; its first turn may begin before it does.
#[derive(Debug)]
pub struct Launch {
    pub index: usize,
    /// Which of [`Programs::own_kernels`] it runs, if any.
    pub kernel: Option<usize>,
    pub ram: Ram,
    /// The folder behind `/out`.
    pub out: PathBuf,
    pub replay: Option<PathBuf>,
    pub disk: Option<Arc<Disk>>,
    /// Whether to hold its RAM file open for [`Keeper::ram`] and [`Keeper::image`].
    pub keep_ram: bool,
}

/// What a guest's RAM file starts as.
#[derive(Debug)]
pub enum Ram {
    CopyOf(Arc<Image>),
    Ready(File),
}

/// How a guest ended unasked.
#[derive(Debug, thiserror::Error)]
pub enum Loss {
    #[error("{0}")]
    NotLaunched(io::Error),
    #[error("its kernel exited with status {0}")]
    Exited(i32),
    #[error("its kernel was killed by signal {0}")]
    Killed(i32),
}

/// Told of a lost guest, at most once, after the rest of it has been killed.
pub type OnLoss = Box<dyn Fn(usize, Loss) + Send>;

/// A thread that is the parent of some guests, and lives exactly as long as any of them does.
///
/// They die with it, so not even `kill -9` leaves one behind. It waits for no other children of the
/// process. Dropping it kills the guests and waits until they are gone.
#[derive(Debug)]
pub struct Keeper {
    brood: Arc<Mutex<Brood>>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Debug, Default)]
struct Brood {
    /// Each live guest by its process group. A group leaves while the lock is held over the reaping
    /// of its last member, so no signal can go to a number that has been used again.
    groups: BTreeMap<pid_t, usize>,
    rams: BTreeMap<usize, Arc<File>>,
    killed: bool,
}

impl Keeper {
    /// Returns at once, and launches the guests in order on `cpu`.
    pub fn start(
        programs: Arc<Programs>,
        board: Arc<Board>,
        launches: Vec<Launch>,
        cpu: usize,
        on_loss: OnLoss,
    ) -> io::Result<Self> {
        expect_children();
        let brood = Arc::new(Mutex::new(Brood::default()));
        let nursery = Nursery {
            programs,
            board,
            brood: brood.clone(),
            on_loss,
        };
        let builder = thread::Builder::new().name("keeper".to_owned());
        let thread = builder.spawn(move || {
            cpu::pin(cpu);
            nursery.launch_all(launches);
            while nursery.reap_one() {}
        });
        let thread = Some(thread.map_err(during("start a thread"))?);
        Ok(Self { brood, thread })
    }

    /// The RAM file of a guest of this keeper's that was launched with `keep_ram`.
    pub fn ram(&self, guest: usize) -> Option<Arc<File>> {
        lock(&self.brood).rams.get(&guest).cloned()
    }

    /// Copies the RAM of a parked guest that was launched with `keep_ram`, less what is `free`.
    pub fn image(&self, guest: usize, free: Vec<Range<u64>>) -> io::Result<Image> {
        let brood = lock(&self.brood);
        let ram = brood.rams.get(&guest).ok_or(io::ErrorKind::NotFound.into());
        ram.and_then(|ram| Image::read(ram, free))
            .map_err(during("copy its memory"))
    }

    /// Kills one guest, if it is among these and has had a turn, and waits until it is gone.
    pub fn kill_one(&self, guest: usize) {
        let mut brood = lock(&self.brood);
        let Some((&group, _)) = brood.groups.iter().find(|&(_, &own)| own == guest) else {
            return;
        };
        brood.groups.remove(&group);
        brood.rams.remove(&guest);
        signal_group(group, libc::SIGKILL);
        drop(brood);
        // A process that is still dying could answer the bell of the guest's successor.
        while signal_group(group, 0) {
            thread::sleep(Duration::from_micros(200));
        }
    }

    /// Whether all its guests are gone.
    pub fn is_idle(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Kills the guests and launches no more, without waiting. None of them is reported lost.
    pub fn kill(&self) {
        let mut brood = lock(&self.brood);
        brood.killed = true;
        for group in mem::take(&mut brood.groups).into_keys() {
            signal_group(group, libc::SIGKILL);
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.kill();
        if let Some(thread) = self.thread.take() {
            // A panic there has been printed, and has killed the guests.
            let _ = thread.join();
        }
    }
}

/// The keeper's own thread.
struct Nursery {
    programs: Arc<Programs>,
    board: Arc<Board>,
    brood: Arc<Mutex<Brood>>,
    on_loss: OnLoss,
}

impl Nursery {
    fn launch_all(&self, launches: Vec<Launch>) {
        for launch in launches {
            let index = launch.index;
            match self.launch(launch) {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => return (self.on_loss)(index, Loss::NotLaunched(error)),
            }
        }
    }

    /// Returns false if the brood has been killed.
    fn launch(&self, launch: Launch) -> io::Result<bool> {
        let open =
            |path: &Path| File::open(path).map_err(during(format!("open {}", path.display())));
        let (ram, template) = match launch.ram {
            Ram::CopyOf(ref image) => {
                let ram = image.to_ram_file().map_err(during("make its memory"))?;
                (ram, image.lent())
            }
            Ram::Ready(file) => (file, None),
        };
        let replay = launch.replay.as_deref().map(open).transpose()?;
        let own = launch.kernel.map(|it| &self.programs.own_kernels[it]);
        let files = Files {
            kernel: own.unwrap_or(&self.programs.kernel),
            ram: &ram,
            out: &open(&launch.out)?,
            replay: replay.as_ref(),
            disk: launch.disk.as_deref().map(Disk::file),
            template,
        };
        // Held over the spawn, or the guest could finish a turn before it is listed.
        let mut brood = lock(&self.brood);
        if brood.killed {
            return Ok(false);
        }
        let group = spawn(&self.programs, &self.board, launch.index, &files).map_err(explain)?;
        brood.groups.insert(group, launch.index);
        if launch.keep_ram {
            brood.rams.insert(launch.index, Arc::new(ram));
        }
        Ok(true)
    }

    /// Returns false once there is no child left.
    fn reap_one(&self) -> bool {
        // Only look at first: a process that has been reaped is in no group.
        let (pid, loss) = match wait(libc::P_ALL, 0, libc::WNOWAIT) {
            Ok(ending) => ending,
            Err(error) => return error.kind() == io::ErrorKind::Interrupted,
        };
        let mut brood = lock(&self.brood);
        // SAFETY: getpgid touches no memory.
        let group = unsafe { libc::getpgid(pid) };
        let (known, spare) = (
            brood.groups.contains_key(&group),
            matches!(loss, Loss::Exited(0)),
        );
        if known && !spare {
            signal_group(group, libc::SIGKILL);
        }
        // If this is interrupted, the next call finds the same child.
        let _ = wait(libc::P_PID, pid, 0);
        if known
            && !(spare && signal_group(group, 0))
            && let Some(guest) = brood.groups.remove(&group)
        {
            drop(brood);
            (self.on_loss)(guest, loss);
        }
        true
    }
}

fn explain(error: io::Error) -> io::Error {
    during(match error.kind() {
        io::ErrorKind::WouldBlock => {
            "start its kernel within the limit on processes (`ulimit -u`, or the cgroup's pids.max)"
        }
        _ => "start its kernel",
    })(error)
}

/// Waits for a child of this thread to end.
fn wait(which: libc::idtype_t, pid: pid_t, flags: i32) -> io::Result<(pid_t, Loss)> {
    let flags = flags | libc::WEXITED | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: zeros are a valid `siginfo_t`, and a successful waitid fills in the fields read.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        check(libc::waitid(which, pid.cast_unsigned(), &mut info, flags))?;
        let loss = match info.si_code {
            libc::CLD_EXITED => Loss::Exited(info.si_status()),
            _ => Loss::Killed(info.si_status()),
        };
        Ok((info.si_pid(), loss))
    }
}

/// Returns whether the group has any member.
fn signal_group(group: pid_t, signal: i32) -> bool {
    assert!(group > 1);
    // SAFETY: killpg touches no memory.
    unsafe { libc::killpg(group, signal) == 0 }
}

fn lock(brood: &Mutex<Brood>) -> MutexGuard<'_, Brood> {
    brood.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An ignored SIGCHLD, which a process can inherit, would make lost guests vanish unnoticed.
fn expect_children() {
    // SAFETY: zeros are a valid `sigaction`, and the default action runs no code.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGCHLD, std::ptr::null(), &mut action);
        if action.sa_sigaction == libc::SIG_IGN {
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        }
    }
}
