//! MPI as the engine's transport. A thread of its own shows that this rank lives, however long its
//! guests compute, and notices when another has fallen silent.

use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use netlapse_engine::ranks::Transport;

use crate::calls::{Broken, Library};
use crate::post::Post;

const BEAT: Duration = Duration::from_millis(200);

/// Silence is counted in our own beats, so a job that is suspended as a whole loses no rank.
const PATIENCE: u32 = 100;

/// The others hold out longer, since `mpirun` kills rank 0 when one ends, and it has the summary to
/// write.
const MORE_PATIENCE: u32 = 25;

/// When a rank dies, `mpirun` sends the others SIGTERM, and SIGKILL a second later.
const LAST_PATIENCE: u32 = 3;

/// How long a wait offers the CPU to others before it sleeps. A CPU that has slept wakes late and
/// cold, so this outlasts an uneven round.
const YIELDING: Duration = Duration::from_millis(10);

/// A sleep lasts this fraction of the wait so far, up to a limit.
const SLEEP_DIVISOR: u32 = 16;
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

/// How long the ranks may take to part.
const PARTING_SECONDS: u32 = 20;

#[derive(Debug, Clone)]
pub struct World(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    rank: usize,
    size: usize,
    /// `None` once MPI is finished.
    post: Mutex<Option<Post>>,
    loss: OnceLock<String>,
}

impl World {
    pub fn start(is_interrupted: fn() -> bool) -> Result<Self, String> {
        let (library, rank, size) =
            Library::start().ok_or("MPI did not start, or lacks threads")?;
        let world = Self(Arc::new(Shared {
            rank,
            size,
            post: Mutex::new(Some(Post::new(library, size))),
            loss: OnceLock::new(),
        }));
        let own = world.clone();
        let pulse = thread::Builder::new()
            .name("pulse".to_owned())
            .spawn(move || {
                while own.beat(is_interrupted()).is_ok() {
                    thread::sleep(BEAT);
                }
            });
        pulse.map_err(|error| format!("cannot start a thread: {error}"))?;
        Ok(world)
    }

    /// With a rank lost there is no orderly end, and the launcher clears up.
    pub fn finish(&self) {
        let post = self.0.post.lock().expect("no thread has panicked").take();
        if let (Some(post), Ok(())) = (post, self.check()) {
            // SAFETY: it only sets a timer, whose signal ends the process.
            unsafe { libc::alarm(PARTING_SECONDS) };
            post.finish();
        }
    }

    fn others(&self) -> impl Iterator<Item = usize> {
        (0..self.0.size).filter(|&rank| rank != self.0.rank)
    }

    fn with_post<T>(&self, work: impl FnOnce(&mut Post) -> Result<T, Broken>) -> Result<T, String> {
        self.check()?;
        let mut post = self.0.post.lock().expect("no thread has panicked");
        work(post.as_mut().ok_or("MPI is finished")?).map_err(|Broken(peer)| {
            let peer = peer.map_or("another rank".to_owned(), |it| format!("rank {it}"));
            self.lose(format!(
                "MPI failed between rank {} and {peer}",
                self.0.rank
            ))
        })
    }

    /// The first loss stands.
    fn lose(&self, message: String) -> String {
        self.0.loss.get_or_init(|| message).clone()
    }

    fn beat(&self, is_interrupted: bool) -> Result<(), String> {
        let quietest = self.with_post(|post| {
            self.others().try_for_each(|rank| post.beat(rank))?;
            post.poll()?;
            Ok(self.others().map(|it| (post.peers[it].silence, it)).max())
        })?;
        let patience = match self.0.rank {
            _ if is_interrupted => LAST_PATIENCE,
            0 => PATIENCE,
            _ => PATIENCE + MORE_PATIENCE,
        };
        match quietest {
            Some((silence, rank)) if silence >= patience => Err(self.lose(format!(
                "rank {rank} has died or been cut off: rank {} has not heard from it for {:.1} s",
                self.0.rank,
                (BEAT * silence).as_secs_f64()
            ))),
            _ => Ok(()),
        }
    }
}

impl Transport for World {
    fn rank(&self) -> usize {
        self.0.rank
    }

    fn size(&self) -> usize {
        self.0.size
    }

    fn machine(&self) -> String {
        let name = std::fs::read_to_string("/proc/sys/kernel/hostname");
        name.unwrap_or_default().trim_end().to_owned()
    }

    fn exchange(&self, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>, String> {
        let mut outgoing = (0..).zip(messages).filter(|it| it.0 != self.0.rank);
        self.with_post(|post| outgoing.try_for_each(|(rank, message)| post.send(rank, message)))?;
        let mut since = Instant::now();
        loop {
            let received = self.with_post(|post| {
                if post.poll()? {
                    since = Instant::now();
                }
                let has_come = |rank: usize| !post.peers[rank].messages.is_empty();
                let is_over = post.has_sent() && self.others().all(has_come);
                let peers = post.peers.iter_mut();
                let next = peers.map(|peer| peer.messages.pop_front().unwrap_or_default());
                Ok(is_over.then(|| next.collect()))
            })?;
            match (received, since.elapsed()) {
                (Some(messages), _) => return Ok(messages),
                (None, waited) if waited < YIELDING => thread::yield_now(),
                (None, waited) => thread::sleep((waited / SLEEP_DIVISOR).min(LONGEST_SLEEP)),
            }
        }
    }

    fn check(&self) -> Result<(), String> {
        self.0.loss.get().cloned().map_or(Ok(()), Err)
    }
}
