//! Text files of data that a scenario names, such as traces.

mod machines;
pub mod number;
mod sheet;
mod table;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use crate::limits::DATA_SIZE;
use crate::value::Value;
use crate::{Error, Result};
pub use machines::{MachineType, load_machines};
pub use table::{Column, Table};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

thread_local! {
    static NOTED: RefCell<Option<BTreeSet<PathBuf>>> = const { RefCell::new(None) };
}

/// Calls `load`, and also returns the data files that it has read. A scenario holds their contents,
/// and not their names, which must not tell two equal scenarios apart.
pub fn noting_files<T>(load: impl FnOnce() -> T) -> (T, BTreeSet<PathBuf>) {
    let outer = NOTED.replace(Some(BTreeSet::new()));
    (load(), NOTED.replace(outer).unwrap_or_default())
}

pub struct DataFile<'a> {
    /// The path, as the scenario has it.
    named_by: &'a Value,
    text: String,
}

impl<'a> DataFile<'a> {
    /// The file may be gzipped.
    pub fn read(named_by: &'a Value, folder: &Path) -> Result<Self> {
        let name = named_by.text("a file's path")?;
        let bytes = contents(&folder.join(name))
            .map_err(|cause| named_by.error(format!("cannot read {name}: {cause}")))?;
        let text = crate::text::decode(&bytes).text;
        Ok(Self { named_by, text })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn error_at(&self, line: usize, message: impl Display) -> Error {
        let name = self.named_by.as_text().unwrap_or_default();
        self.named_by.error(format!("{name}:{line}: {message}"))
    }

    /// An error about the whole file.
    pub fn error(&self, message: impl Display) -> Error {
        let name = self.named_by.as_text().unwrap_or_default();
        self.named_by.error(format!("{name}: {message}"))
    }
}

/// A file's bytes, unpacked if it is gzipped.
pub fn contents(path: &Path) -> io::Result<Vec<u8>> {
    NOTED.with_borrow_mut(|noted| noted.as_mut().map(|it| it.insert(path.to_owned())));
    let bytes = bounded(std::fs::File::open(path)?)?;
    match bytes.starts_with(&GZIP_MAGIC) {
        true => bounded(MultiGzDecoder::new(&bytes[..])),
        false => Ok(bytes),
    }
}

fn bounded(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(DATA_SIZE.bytes() + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > DATA_SIZE.bytes() {
        let message = format!("it is larger than the limit of {DATA_SIZE}");
        return Err(io::Error::other(message));
    }
    Ok(bytes)
}
