//! `netlapse run` and `resume`.

use netlapse_session::{Conclusion, Settings, Start};

use crate::exit::{Failure, Status};
use crate::progress::context;
use crate::signals::catch_interruptions;
use crate::terminal::{print, tell};

pub fn run(start: &Start, settings: &Settings, quiet: bool) -> Result<Status, Failure> {
    catch_interruptions();
    show(
        &netlapse_session::run(start, settings, &context(quiet))?,
        quiet,
    )
}

/// Tells the user how a run has ended.
pub fn show(conclusion: &Conclusion, quiet: bool) -> Result<Status, Failure> {
    let table = (!quiet).then(|| conclusion.table()).flatten();
    let printed = table.map_or(Ok(()), |table| print(&table));
    tell(&conclusion.failures());
    let status = conclusion.status()?;
    printed.map(|()| status)
}
