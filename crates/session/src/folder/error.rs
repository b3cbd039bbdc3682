//! Why a folder cannot be had.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("{0} holds files that are not from a netlapse run; choose another folder with --out")]
    Foreign(PathBuf),
    #[error("{0} is not a folder; choose another with --out")]
    NotAFolder(PathBuf),
    #[error("another run is writing to {0}; choose another folder with --out")]
    Busy(PathBuf),
    #[error("{0} is {1} folder; choose another with --out")]
    OtherKind(PathBuf, &'static str),
    #[error(
        "replacing the run in {0} would remove {1}, an input; choose another folder with --out"
    )]
    HoldsInput(PathBuf, PathBuf),
    #[error("hosts do not see their output folder {0}, and need {1}; choose another with --out")]
    HidesInput(PathBuf, PathBuf),
    #[error(
        "writing to {0} would change the run that is resumed; choose another folder with --out"
    )]
    InOriginal(PathBuf),
    #[error("cannot replay {0}: it is not the output folder of a run")]
    NoRecording(PathBuf),
    #[error("cannot write to {0}: {1}")]
    Io(PathBuf, io::Error),
}

impl FolderError {
    /// Whether the command line is to blame, rather than the machine.
    pub fn is_usage(&self) -> bool {
        !matches!(self, Self::Io(..))
    }

    pub fn at(path: &Path) -> impl Fn(io::Error) -> Self + Copy {
        move |cause| Self::Io(path.to_owned(), cause)
    }
}
