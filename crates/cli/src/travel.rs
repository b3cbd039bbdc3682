//! `netlapse diff` and `pack`.

use std::path::{Path, PathBuf};

use clap::Args;
use netlapse_report::text::count;
use netlapse_session::pack::Settings;
use netlapse_units::Time;

use crate::exit::{Failure, Status};
use crate::progress::context;
use crate::signals::catch_interruptions;
use crate::terminal::print;

#[derive(Debug, Args)]
pub struct Arguments {
    /// The output folder of a run
    dir: PathBuf,
    /// The pack to write [default: the folder's name with .pack]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Take the run's checkpoint at this time too, for `resume` and `shell --at`
    #[arg(long, value_name = "T")]
    at: Option<Time>,
    /// Take what this shell command reads too, for use in `shell`; may be repeated
    #[arg(long, value_name = "CMD")]
    with: Vec<String>,
    /// Take even files that only their owner may read, such as keys
    #[arg(long)]
    private: bool,
    /// Do not list what it took
    #[arg(long, short)]
    quiet: bool,
}

pub fn diff(first: &Path, second: &Path) -> Result<Status, Failure> {
    let comparison = netlapse_session::diff::diff(first, second)?;
    print(&comparison.text)?;
    Ok(match comparison.digests_agree {
        true => Status::Success,
        false => Status::ExpectationMissed,
    })
}

pub fn pack(flags: Arguments) -> Result<Status, Failure> {
    let folder = flags.dir.canonicalize().unwrap_or_default();
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let default = format!("{}.pack", name.strip_suffix(".out").unwrap_or(&name));
    let settings = Settings {
        run: flags.dir,
        out: flags.out.unwrap_or(default.into()),
        at: flags.at,
        with: flags.with,
        private: flags.private,
    };
    catch_interruptions();
    let receipt = netlapse_session::pack::pack(&settings, &context(flags.quiet))?;
    if flags.quiet {
        return Ok(Status::Success);
    }
    let line = |(path, size): &(PathBuf, u64)| {
        format!(
            "{size:>12}  {}\n",
            path.to_string_lossy().replace(char::is_control, "?")
        )
    };
    let (listed, out) = (
        String::from_iter(receipt.files.iter().map(line)),
        settings.out.display(),
    );
    let (files, others) = (
        count(receipt.files.len(), "file", "files"),
        receipt.others.join(", "),
    );
    let size = receipt.size as f64 / 1e6;
    print(&format!(
        "{listed}{out} ({size:.1} MB) holds these {files} of this machine, {others}\n"
    ))?;
    Ok(Status::Success)
}
