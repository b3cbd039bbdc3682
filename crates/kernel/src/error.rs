use std::io;
use std::path::{Path, PathBuf};

use crate::{SERIES, Tool};

/// Why there is no kernel.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("interrupted")]
    Interrupted,

    #[error("cannot {action} {path}: {cause}")]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },

    #[error("there is no folder for the kernel cache: set NETLAPSE_CACHE or HOME")]
    NoCache,

    #[error("building the guest kernel needs {}", Tool::mend(.0))]
    MissingTools(Vec<Tool>),

    #[error("{0} is not a Linux kernel image: NETLAPSE_KERNEL must name a vmlinux")]
    NotAKernel(PathBuf),

    #[error("cannot use {path} as the kernel source: {why}")]
    BadSource { path: PathBuf, why: String },

    #[error(
        "cannot download Linux {SERIES}; set NETLAPSE_KERNEL_SOURCE to its tarball or folder\n{0}"
    )]
    NoSource(String),

    #[error("{0}")]
    Download(String),

    #[error("{step} failed; the end of {log}:\n{tail}")]
    Step {
        step: String,
        log: PathBuf,
        tail: String,
    },

    #[error(
        "these lines of {0} did not take effect, for want of another option or by a wrong name:\n  {lines}",
        lines = .1.join("\n  ")
    )]
    Config(String, Vec<String>),

    /// A user's options or patches are at fault.
    #[error("cannot build a kernel of the scenario's: {0}")]
    Changes(Box<Error>),

    #[error("{0} holds files but is not a tree that `netlapse kernel --tree` made")]
    ForeignTree(PathBuf),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Names the step and the file in an I/O error.
pub(crate) trait Doing<T> {
    fn doing(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::Io {
            action,
            path: path.as_ref().to_owned(),
            cause,
        })
    }
}
