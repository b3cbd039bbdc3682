//! From files and flags to text.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::limits::FILE_SIZE;
use crate::text::{self, with_unix_lines};
use crate::{Error, Place, Result, Source};

pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(FILE_SIZE.bytes() + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::new(format!("cannot read {}: {cause}", path.display())))?;
    check_size(bytes.len(), path)?;
    let decoded = text::decode(&bytes);
    if let Err(cause) = decoded.check() {
        let place = Place::after(0, &decoded.text[..cause.offset], "?");
        let source = of_file(&decoded.text, path)?;
        return Err(Error::at(place, cause.to_string()).quoting(&[source]));
    }
    Ok(decoded.text)
}

fn check_size(bytes: usize, path: &Path) -> Result<()> {
    if bytes as u64 > FILE_SIZE.bytes() {
        let path = path.display();
        return Err(Error::new(format!(
            "{path} is larger than the limit of {FILE_SIZE}"
        )));
    }
    Ok(())
}

pub fn of_file(text: &str, path: &Path) -> Result<Source> {
    check_size(text.len(), path)?;
    Ok(Source {
        name: path.display().to_string(),
        text: with_unix_lines(text.trim_start_matches('\u{feff}')),
    })
}

pub fn of_flag(flag: &str) -> Source {
    Source {
        name: "--set".to_owned(),
        text: with_unix_lines(flag),
    }
}

/// The absolute path of the folder that holds `file`.
pub fn folder_of(file: &Path) -> Result<PathBuf> {
    let parent = file
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    resolve(parent.unwrap_or(Path::new("."))).map_err(Error::new)
}

/// An absolute path without links, which a checkpoint can store as text.
pub fn resolve(path: &Path) -> Result<PathBuf, String> {
    match path.canonicalize() {
        Ok(path) if path.to_str().is_some() => Ok(path),
        Ok(path) => Err(format!("the path {} is not UTF-8", path.display())),
        Err(cause) => Err(format!("cannot find {}: {cause}", path.display())),
    }
}
