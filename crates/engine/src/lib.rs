//! Runs a scenario's guests and network in virtual time. `docs/engine.md` gives the reasons.
//!
//! `sim` is the simulation, and opens no file. `sink` is where its output goes, `save` turns it into
//! checkpoints and back, and `conduct` has one module for each way of running it.

mod alarm;
mod conduct;
mod control;
mod crew;
mod disks;
mod epoch;
mod error;
mod inputs;
mod jobs;
mod kinds;
mod options;
mod orders;
mod roots;
mod save;
mod share;
mod sim;
mod sink;
mod standstills;
mod supervisor;
mod team;
mod tracking;
mod watch;

/// One run over several processes.
pub mod ranks {
    pub use netlapse_content::Cluster;

    pub use crate::conduct::ranked::{Parts, Wishes, check_likeness, foresee, place};
    pub use crate::options::Duties;
    pub use crate::team::{Ranks, Team, Transport};
}

pub use conduct::driven::{Denial, Driver, Goal, Line, Mark, Reached, Session};
pub use conduct::paced::check_pace;
pub use conduct::{MOST_HOSTS, drive, run};
pub use control::{Control, Phase, Progress};
pub use disks::find_mke2fs;
pub use error::Error;
pub use inputs::{features, pack_programs, packed_kernels};
pub use jobs::{End, Process, Progression};
pub use netlapse_agent::{Command, Exec, Journal, Window};
pub use netlapse_guest::cpu::{can_trap_cpuid, feature_names};
pub use netlapse_outcome::{Ending, Outcome, Pace, ProcessOutcome, Standstill, Work};
pub use options::{OnStart, Options, Places, Schedule};
pub use save::{Resumption, decode_scenario, encode_scenario};
pub use sim::{News, Output, Step};
pub use sink::layout::journal_path;
pub use standstills::Standstills;
pub use watch::{SOCKET, ask_about_memory};
