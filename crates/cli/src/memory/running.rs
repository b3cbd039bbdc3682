//! Samples from a run that watches its memory.

use std::path::Path;

use netlapse_content::BlockSize;
use netlapse_content::live::{Query, Selection};
use netlapse_engine::ask_about_memory;

use super::answers::{Answers, query};
use super::args::Arguments;
use super::checkpoints::check_names;
use super::report::Report;
use super::series::Series;
use crate::exit::Failure;

/// `None` if no such run is going on in `dir`, or if the flags ask for what only a checkpoint has.
pub fn follow(dir: &Path, arguments: &Arguments) -> Result<Option<Report>, Failure> {
    if arguments.at.is_some() || arguments.dump.is_some() || arguments.block_size != BlockSize::PAGE
    {
        return Ok(None);
    }
    let query = query(arguments);
    if query.selection != Selection::All
        && let Some((_, all)) = ask_about_memory(dir, &Query::default())?
    {
        let [hosts, groups] = [all.hosts, all.groups].map(|it| it.into_iter().map(|it| it.0));
        check_names(arguments, &hosts.collect(), &groups.collect())?;
    }
    let (mut answers, mut series) = (Answers::new(arguments), Series::start(arguments));
    let mut last = None;
    while let Some((time, answer)) = ask_about_memory(dir, &query)? {
        if last.replace(time) != Some(time) {
            answers.observe(time.since_zero(), answer)?;
        }
        if series.wait().is_none() {
            break;
        }
    }
    Ok(answers.report())
}
