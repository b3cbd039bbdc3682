//! `netlapse doctor`.

mod features;
mod finding;
mod kernel;
mod limits;

use netlapse_kernel::Builder;
use netlapse_report::text::count;

use crate::exit::{Failure, Status};
use crate::terminal::print;
use finding::{Finding, Verdict};

fn formatter() -> Finding {
    Finding::ok("mke2fs, which formats disks").needs(
        netlapse_engine::find_mke2fs().is_some(),
        Verdict::Note,
        "no host can have a `disk`: sudo apt install e2fsprogs",
    )
}

pub fn doctor() -> Result<Status, Failure> {
    let mut findings = features::examine();
    findings.extend(limits::examine());
    findings.push(formatter());
    findings.extend(kernel::examine(&Builder::from_env()));

    let problems = findings.iter().filter(|it| it.verdict == Verdict::Problem);
    let (conclusion, status) = match problems.count() {
        0 => ("This machine can run netlapse".to_owned(), Status::Success),
        some => (
            count(some, "problem", "problems") + " to mend",
            Status::Machine,
        ),
    };
    let text: String = findings.iter().map(Finding::text).collect();
    print(&format!("{text}\n{conclusion}.\n"))?;
    Ok(status)
}
