//! What `control` and `shell` share: a run that is stepped, from a scenario or a checkpoint.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use clap::Args;
use netlapse_engine::{Ending, Session};
use netlapse_inputs::pack::is_pack;
use netlapse_scenario::Overrides;
use netlapse_session::{Branch, Conclusion, Driven, Settings, Start};
use netlapse_units::Time;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::args::Common;
use crate::exit::{Failure, Status};
use crate::progress::context;
use crate::signals::{CONTROL, catch_interruptions};
use crate::terminal::tell;

#[derive(Debug, Args)]
pub struct Origin {
    /// A scenario, a pack, or the output folder of a run that took checkpoints
    #[arg(value_name = "FILE|DIR")]
    pub source: PathBuf,
    /// Run to this virtual time first, from the last checkpoint before it if DIR is given
    /// [default: time zero, or the latest checkpoint]
    #[arg(long, value_name = "T")]
    pub at: Option<Time>,
    /// The output folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Replace the scenario's seed, or reseed at the checkpoint
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Change a value of the scenario, as in links.wan.loss=1%; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Capture every link
    #[arg(long)]
    pub pcap: bool,
    /// Read the scenario as if it lay in DIR
    #[arg(long, value_name = "DIR")]
    pub folder: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}

impl Origin {
    pub fn open(&self) -> Result<Driven, Failure> {
        let (seed, sets) = (self.seed, self.set.clone());
        let is_plain = sets.is_empty() && !self.pcap && self.folder.is_none();
        let start = if is_plain && is_pack(&self.source) {
            Start::unpack_before(&self.source, self.at, seed)?
        } else if !self.source.is_dir() {
            Start::load(
                &self.source,
                self.folder.as_deref(),
                &Overrides { seed, sets },
            )?
        } else if is_plain {
            Start::resume_before(&self.source, self.at, &Branch { seed, events: None })?
        } else {
            let why = "--set, --pcap and --folder go with a scenario, not with a checkpoint";
            return Err(Status::Usage.because(why));
        };
        let settings = Settings {
            pcap: self.pcap,
            ..self.common.settings(self.out.clone())
        };
        Driven::new(start, settings, self.at)
    }
}

/// Standard output is the driver's, so there is no closing table.
pub fn drive(
    driven: &Driven,
    role: &str,
    quiet: bool,
    driver: impl FnMut(&mut Session<'_, '_>, &Path) -> Result<(), Ending> + Send,
) -> Result<Conclusion, Failure> {
    catch_interruptions();
    interrupt_when_unheard();
    let conclusion = driven.drive(role, &context(quiet), driver)?;
    tell(&conclusion.failures());
    Ok(conclusion)
}

/// Ends the run once nobody can read its standard output, as when its caller has been killed.
fn interrupt_when_unheard() {
    thread::spawn(|| {
        let stdout = io::stdout();
        // With nothing asked for, only an error or a hang-up ends the wait.
        while poll(&mut [PollFd::new(&stdout, PollFlags::empty())], None) == Err(Errno::INTR) {}
        CONTROL.interrupt();
    });
}

/// What standard input gives within `patience`, which may be nothing. `None` at its end.
pub fn read_input(patience: Duration) -> Option<Vec<u8>> {
    let (stdin, mut bytes) = (io::stdin(), Vec::with_capacity(64 << 10));
    let patience = Timespec::try_from(patience).ok();
    if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], patience.as_ref()) != Ok(1) {
        return Some(bytes);
    }
    match rustix::io::read(&stdin, rustix::buffer::spare_capacity(&mut bytes)) {
        Ok(0) => None,
        Err(error) if !matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {
            None
        }
        _ => Some(bytes),
    }
}
