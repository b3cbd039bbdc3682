//! What can go wrong.

use std::io;
use std::path::{Path, PathBuf};

use netlapse_units::Time;

use crate::FORMAT_VERSION;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error("{file} is damaged: {problem}")]
    Damaged { file: PathBuf, problem: String },
    #[error("{file} has format {version}, and this netlapse reads format {FORMAT_VERSION}")]
    Version { file: PathBuf, version: u32 },
    #[error("{0} holds no checkpoint; a run takes them with --checkpoint-at or --checkpoint-every")]
    NoCheckpoints(PathBuf),
    #[error("there is no checkpoint at {wanted}; {}", nearest(*.before, *.after))]
    NoCheckpointAt {
        wanted: Time,
        before: Option<Time>,
        after: Option<Time>,
    },
    #[error(
        "{0} points to a store in {1}, and no part of it is there; gather the ranks' folders into \
         either, or use netlapse-mpi on their machines"
    )]
    NoParts(PathBuf, PathBuf),
    #[error(
        "the checkpoint at {time} has too few parts: it needs {} of its {ranks}, and lacks {}{}{}",
        .ranks + 1 - .copies,
        of_ranks(.missing),
        .problem.as_ref().map_or(String::new(), |it| format!(" ({it})")),
        .before.map_or(String::new(), |it| format!("; the one at {it} is whole"))
    )]
    TooFewParts {
        time: Time,
        ranks: usize,
        copies: usize,
        missing: Vec<usize>,
        before: Option<Time>,
        problem: Option<Box<Error>>,
    },
    #[error("{0} is a part of another run's store")]
    Foreign(PathBuf),
    #[error("{file} holds no blob named `{name}`")]
    NoBlob { file: PathBuf, name: String },
    #[error("{0} already holds checkpoints")]
    Occupied(PathBuf),
    #[error("cannot save the checkpoint at {time}: {problem}")]
    BadSnapshot { time: Time, problem: String },
    #[error("process {0} does not exist, has ended, or is a kernel thread")]
    NoProcess(u32),
    #[error(
        "not allowed to read the memory of process {0}: that takes the right to trace it. Be its \
         owner with kernel.yama.ptrace_scope at 0, or have CAP_SYS_PTRACE, as root does"
    )]
    NotAllowed(u32),
}

impl Error {
    /// `action` completes "cannot ...".
    pub fn io(action: impl Into<String>, cause: impl Into<io::Error>) -> Self {
        Self::Io {
            action: action.into(),
            cause: cause.into(),
        }
    }

    /// Whether the command line is to blame, rather than the machine.
    pub fn is_usage(&self) -> bool {
        matches!(
            self,
            Self::Version { .. }
                | Self::NoCheckpoints(_)
                | Self::NoCheckpointAt { .. }
                | Self::Foreign(_)
                | Self::NoProcess(_)
        )
    }

    pub(crate) fn file(verb: &str, path: &Path, cause: io::Error) -> Self {
        Self::io(format!("{verb} {}", path.display()), cause)
    }

    pub(crate) fn damaged(file: &Path, problem: impl Into<String>) -> Self {
        Self::Damaged {
            file: file.to_owned(),
            problem: problem.into(),
        }
    }
}

fn of_ranks(ranks: &[usize]) -> String {
    let all = Vec::from_iter(ranks.iter().map(usize::to_string)).join(", ");
    match ranks {
        [_] => format!("that of rank {all}"),
        _ => format!("those of ranks {all}"),
    }
}

fn nearest(before: Option<Time>, after: Option<Time>) -> String {
    match (before, after) {
        (Some(before), Some(after)) => format!("the nearest are at {before} and {after}"),
        (Some(last), None) => format!("the last is at {last}"),
        (None, Some(first)) => format!("the first is at {first}"),
        (None, None) => "there are none".to_owned(),
    }
}
