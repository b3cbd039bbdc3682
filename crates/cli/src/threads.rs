//! `--ranks`: one run as several ranks within this process.

use std::num::NonZeroUsize;

use clap::Args;
use netlapse_session::ranks::on_threads;

use crate::exit::{Failure, Status};
use crate::ranks::{Command, take_part};
use crate::signals::catch_interruptions;

const MOST: usize = 256;

#[derive(Debug, Args)]
pub struct Threads {
    /// Divide the network among N threads, each with its share of the hosts and CPUs
    #[arg(long, value_name = "N", value_parser = count)]
    pub ranks: Option<NonZeroUsize>,
}

fn count(text: &str) -> Result<NonZeroUsize, String> {
    let count = text
        .parse()
        .ok()
        .filter(|it: &NonZeroUsize| it.get() <= MOST);
    count.ok_or_else(|| format!("expected a number from 1 to {MOST}"))
}

pub fn run(count: NonZeroUsize, command: &Command) -> Result<Status, Failure> {
    catch_interruptions();
    on_threads(count, |team| take_part(team, command))
}
