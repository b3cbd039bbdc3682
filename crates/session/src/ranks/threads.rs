//! Ranks as threads of one process, which need no MPI.

use std::num::NonZeroUsize;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, thread};

use netlapse_engine::ranks::{Team, Transport};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::status::{Failure, Status};

/// How often a wait offers its CPU to others before it sleeps.
const YIELDS: usize = 500;

#[derive(Debug)]
struct Mailboxes {
    rank: usize,
    /// By rank. One that has gone has dropped its ends.
    senders: Vec<Sender<Vec<u8>>>,
    receivers: Mutex<Vec<Receiver<Vec<u8>>>>,
}

impl Mailboxes {
    fn connect(size: usize) -> Vec<Self> {
        let mut inboxes = Vec::from_iter((0..size).map(|_| Vec::new()));
        let mut senders = || {
            let ends = inboxes.iter_mut().map(|inbox| {
                let (sender, receiver) = mpsc::channel();
                inbox.push(receiver);
                sender
            });
            Vec::from_iter(ends)
        };
        let senders = Vec::from_iter((0..size).map(|_| senders()));
        let all = (0..).zip(senders).zip(inboxes);
        let all = all.map(|((rank, senders), receivers)| Self {
            rank,
            senders,
            receivers: Mutex::new(receivers),
        });
        all.collect()
    }
}

impl Transport for Mailboxes {
    fn is_one_process(&self) -> bool {
        true
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.senders.len()
    }

    fn machine(&self) -> String {
        let name = fs::read_to_string("/proc/sys/kernel/hostname");
        name.unwrap_or_default().trim_end().to_owned()
    }

    fn exchange(&self, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>, String> {
        for (sender, message) in self.senders.iter().zip(messages) {
            // Receiving tells of a rank that has gone.
            let _ = sender.send(message);
        }
        let receive = |(rank, receiver): (usize, &Receiver<_>)| {
            for _ in 0..YIELDS {
                match receiver.try_recv() {
                    Ok(message) => return Ok(message),
                    Err(TryRecvError::Empty) => thread::yield_now(),
                    Err(TryRecvError::Disconnected) => break,
                }
            }
            receiver
                .recv()
                .map_err(|_| format!("rank {rank} has ended"))
        };
        let receivers = self
            .receivers
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        receivers.iter().enumerate().map(receive).collect()
    }

    fn check(&self) -> Result<(), String> {
        Ok(())
    }
}

/// Has `count` ranks do their `part`, each on its share of the CPUs, and returns rank 0's result.
/// That is the calling thread, which keeps its share.
pub fn on_threads<T>(
    count: NonZeroUsize,
    part: impl Fn(&Arc<Team>) -> Result<T, Failure> + Sync,
) -> Result<T, Failure> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    let cpus = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&it| allowed.is_set(it)));
    let take_part = |mailboxes: Mailboxes| {
        let [from, to] = [0, 1].map(|it| (mailboxes.rank + it) * cpus.len() / count);
        let mut share = CpuSet::new();
        (cpus.iter().skip(from).take((to - from).max(1))).for_each(|&it| share.set(it));
        // A refusal costs only speed.
        let _ = sched_setaffinity(None, &share);
        part(&Arc::new(Team::new(Box::new(mailboxes))))
    };
    thread::scope(|scope| {
        let mut all = Mailboxes::connect(count.get()).into_iter();
        let first = all.next().expect("there is a rank");
        for mailboxes in all {
            let builder = thread::Builder::new().name("rank".to_owned());
            // Rank 0 hears of whatever fails there.
            let spawned = builder.spawn_scoped(scope, || drop(take_part(mailboxes)));
            spawned
                .map_err(|why| Status::Machine.because(format!("cannot start a thread: {why}")))?;
        }
        take_part(first)
    })
}
