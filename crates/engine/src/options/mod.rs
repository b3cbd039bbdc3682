//! How a caller sets a run up.

mod duties;
mod schedule;

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::available_parallelism;

use netlapse_content::Cluster;
use netlapse_inputs::pack::Pack;
use netlapse_outcome::{Ending, Pace};
use netlapse_units::Span;

use crate::share::Share;
use crate::team::Ranks;

pub use duties::Duties;
pub use schedule::Schedule;

/// Is called once, at time zero or where a resumed run goes on, while no guest runs. It may rename
/// the output folder or what that holds, and the recording, and says where they now are.
/// The captures and tables exist by then, with their headers.
#[derive(Clone)]
pub struct OnStart(pub Arc<dyn Fn() -> Result<Places, Ending> + Send + Sync>);

impl fmt::Debug for OnStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OnStart")
    }
}

#[derive(Debug, Clone)]
pub struct Places {
    /// Without symbolic links.
    pub out: PathBuf,
    /// `None` if it has not moved.
    pub replay: Option<PathBuf>,
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The guest kernel's `vmlinux`.
    pub kernel: PathBuf,
    /// Names the kernel's build. Burst logs record it, and replay only on the same one.
    pub kernel_identity: String,
    /// One for each of the scenario's kernels, and the names of their builds.
    pub own_kernels: Vec<PathBuf>,
    pub own_kernel_identities: Vec<String>,
    /// An existing folder for the output.
    pub out: PathBuf,
    /// Further folders that guests do not see, without symbolic links.
    pub hidden: Vec<PathBuf>,
    pub on_start: Option<OnStart>,
    /// Files that the caller may write in the output folder, and that checkpoints hold too.
    pub also_saved: Vec<PathBuf>,
    /// `None` follows the load as the run goes.
    pub workers: Option<NonZeroUsize>,
    /// Holds virtual time to the real clock. A driven run ignores it.
    pub pace: Option<Pace>,
    /// Captures every link, not only those the scenario marks.
    pub pcap: bool,
    /// The output folder of a measured run whose bursts to replay.
    pub replay: Option<PathBuf>,
    /// It stands in for this machine's files and CPU, and brings the agent.
    pub pack: Option<Arc<Pack>>,
    /// Acts as if the CPU had none of these features.
    pub lacking: Vec<String>,
    pub checkpoints: Schedule,
    /// Keeps the page index current at this interval, which is above zero.
    pub watch_memory: Option<Span>,
    /// They count only with `ranks`.
    pub duties: Duties,
    /// From [`Options::join`].
    pub ranks: Option<Ranks>,
    /// Its driver follows the news, so it writes nothing but `/out`.
    pub is_watched: bool,
    /// For tests: a seed for cutting windows short at random, which must change no result.
    pub split_windows: Option<u64>,
}

impl Options {
    /// Names the builds of all kernels.
    pub fn kernel_identities(&self) -> String {
        let own = self.own_kernel_identities.iter();
        own.fold(self.kernel_identity.clone(), |all, it| all + " and " + it)
    }

    /// For one of many runs side by side.
    pub fn for_watching() -> Self {
        Self {
            workers: Some(NonZeroUsize::MIN),
            is_watched: true,
            ..Self::default()
        }
    }

    /// Whether anything may read the guests' memory.
    pub(crate) fn holds_rams(&self) -> bool {
        self.duties.has_moves() || self.watch_memory.is_some() || !self.checkpoints.is_empty()
    }

    /// How many threads hash, pack and unpack pages. The calling thread must not be pinned.
    pub(crate) fn threads(&self) -> NonZeroUsize {
        let cpus = available_parallelism().unwrap_or(NonZeroUsize::MIN);
        self.workers.map_or(cpus, |workers| workers.min(cpus))
    }

    /// The nodes that this process simulates.
    pub(crate) fn share(&self) -> Share {
        match &self.ranks {
            Some(Ranks { team, owners, .. }) => Share::part(owners, team.rank(), team.size()),
            None => Share::default(),
        }
    }
}
