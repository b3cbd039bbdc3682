//! The ranks of a run, and the one way in which they talk.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use netlapse_content::Cluster;
use netlapse_guest::cpu;
use netlapse_outcome::Ending;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// What makes a run one rank's part of a larger one. Rank 0 writes the output and the checkpoints,
/// and only its outcome is whole. The others' output folders are scratch space.
#[derive(Debug, Clone)]
pub struct Ranks {
    pub(crate) team: Arc<Team>,
    /// By node.
    pub(crate) owners: Vec<usize>,
    /// Rank 0's output folders, which no guest may see, also on a machine that it shares.
    pub(crate) hidden: Vec<PathBuf>,
}

/// Carries bytes between ranks. An error names the rank that has died or been cut off.
pub trait Transport: Debug + Send + Sync {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;

    /// The name of this rank's machine.
    fn machine(&self) -> String;

    /// Whether all ranks are threads of this process, and so share its limits.
    fn is_one_process(&self) -> bool {
        false
    }

    /// Sends each other rank its message, and returns the one that each has sent to this rank in
    /// its own call. This rank's place in either list is passed over.
    fn exchange(&self, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>, String>;

    /// Fails once an exchange would. It does not wait.
    fn check(&self) -> Result<(), String>;
}

/// All ranks make the same exchanges in the same order, in phases that end with
/// [`Team::together`]. One that fails says so in place of its next message, whichever that is, and
/// so all leave the phase at the same exchange and for the same reason.
#[derive(Debug)]
pub struct Team {
    pub(crate) transport: Box<dyn Transport>,
    rank: usize,
    /// An exchange has ended the phase.
    parted: AtomicBool,
    bytes_sent: AtomicU64,
}

impl Team {
    pub fn new(transport: Box<dyn Transport>) -> Self {
        Self {
            rank: transport.rank(),
            transport,
            parted: AtomicBool::new(false),
            bytes_sent: AtomicU64::new(0),
        }
    }

    /// Ends a phase. If any rank's `result` is an error, all get the first such rank's.
    pub fn together<T>(&self, result: Result<T, Ending>) -> Result<T, Ending> {
        let agreed = match result {
            Ok(value) => self.share(()).map(|_| value),
            Err(ending) if self.parted.load(Relaxed) => Err(ending),
            Err(ending) => {
                let failure = self.swap::<()>(&mut [], Some(&ending));
                Err(failure.expect_err("this rank has failed"))
            }
        };
        self.parted.store(false, Relaxed);
        agreed
    }

    /// Gives every rank the value of rank 0.
    pub fn follow<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<T, Ending> {
        let own = Some(value).filter(|_| self.rank == 0);
        let bytes = serde_bytes::ByteBuf::from(encode(&own));
        let first = self.share(bytes)?.swap_remove(0);
        Ok(decode::<Option<T>>(0, &first)?.expect("rank 0 has sent it"))
    }

    pub(crate) fn bytes_sent(&self) -> u64 {
        self.bytes_sent.load(Relaxed)
    }

    /// Replaces each other rank's value by the one that it had for this rank. After an error the
    /// values are as they were, on all ranks.
    pub(crate) fn swap<T>(&self, values: &mut [T], failure: Option<&Ending>) -> Result<(), Ending>
    where
        T: Serialize + DeserializeOwned,
    {
        let message = |rank| match rank == self.rank {
            true => Vec::new(),
            false => encode(&failure.map_or_else(|| Ok(&values[rank]), Err)),
        };
        let messages: Vec<_> = (0..self.size()).map(message).collect();
        let bytes = messages.iter().map(|it| it.len() as u64).sum();
        self.bytes_sent.fetch_add(bytes, Relaxed);
        self.parted.store(true, Relaxed);
        // MPI reads the clock whenever it polls.
        let messages = cpu::without_traps(|| self.transport.exchange(messages));
        let mut received = Vec::new();
        for (rank, bytes) in messages.map_err(Ending::Failed)?.iter().enumerate() {
            let value = match rank == self.rank {
                true => failure.cloned().map_or(Ok(None), Err),
                false => decode::<Result<T, Ending>>(rank, bytes)?.map(Some),
            };
            received.push(value.map_err(|ending| blame(rank, ending))?);
        }
        self.parted.store(false, Relaxed);
        for (value, new) in values.iter_mut().zip(received) {
            if let Some(new) = new {
                *value = new;
            }
        }
        Ok(())
    }
}

impl Cluster for Team {
    type Error = Ending;

    #[inline]
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.transport.size()
    }

    fn trade<T: Serialize + DeserializeOwned>(&self, mut values: Vec<T>) -> Result<Vec<T>, Ending> {
        self.swap(&mut values, None).map(|()| values)
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always encodes")
}

fn decode<T: DeserializeOwned>(rank: usize, bytes: &[u8]) -> Result<T, Ending> {
    let why = match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => return Ok(value),
        Ok(_) => "it is too long".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Ending::Failed(format!(
        "rank {rank} sent what this netlapse cannot read as {} ({why}); is it the same build?",
        std::any::type_name::<T>()
    )))
}

fn blame(rank: usize, ending: Ending) -> Ending {
    match ending {
        Ending::Failed(why) if rank > 0 => Ending::Failed(format!("rank {rank}: {why}")),
        Ending::Refused(why) if rank > 0 => Ending::Refused(format!("rank {rank}: {why}")),
        other => other,
    }
}
