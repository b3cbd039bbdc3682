//! The names in an output folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

use netlapse_agent::Journal;

pub fn host_folder(out: &Path, host: &str) -> PathBuf {
    out.join("hosts").join(host)
}

/// The file in a host's folder that holds one stream of a process.
pub fn stream_name(process: &str, is_error: bool) -> String {
    format!("{process}.{}", if is_error { "stderr" } else { "stdout" })
}

/// The lines that a host has recorded, each after its nanoseconds and a space.
pub fn journal_path(out: &Path, host: &str, journal: Journal) -> PathBuf {
    host_folder(out, host).join(journal_name(journal))
}

pub fn journal_name(journal: Journal) -> String {
    format!("{journal:?}.txt").to_lowercase()
}

/// The folder behind a host's `/out`.
pub fn files_folder(out: &Path, host: &str) -> PathBuf {
    host_folder(out, host).join("files")
}

pub fn make_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path).map_err(cannot_write(path))
}

/// Adds the path to an error.
pub fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::other(format!("cannot write {}: {error}", path.display()))
}
