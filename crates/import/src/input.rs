//! The file being imported, and the paths that it names.

use std::cell::{Cell, RefCell};
use std::env;
use std::fmt::Display;
use std::io;
use std::path::{Component, Path, PathBuf};

use netlapse_scenario::foreign::{Value, contents, folder_of};
use netlapse_scenario::{Error, Source, text};
use regex::Regex;

use crate::Result;
use crate::notes::Notes;

/// A file's text, or a part of it.
pub struct Text {
    pub name: String,
    pub text: String,
    /// How many lines of the file come before `text`.
    pub lines_before: usize,
}

impl Text {
    pub fn read(path: &Path) -> io::Result<Self> {
        Self::decode(path, &contents(path)?)
    }

    pub fn decode(path: &Path, bytes: &[u8]) -> io::Result<Self> {
        let decoded = text::decode(bytes);
        let checked = decoded.check();
        checked.map_err(|cause| io::Error::other(format!("line {}: {cause}", cause.line)))?;
        Ok(Self {
            name: path.display().to_string(),
            text: decoded.text,
            lines_before: 0,
        })
    }

    /// An error at a byte of the text.
    pub fn error(&self, offset: usize, message: impl Display) -> Error {
        let line = self.lines_before + self.text[..offset].matches('\n').count() + 1;
        Error::new(format!("{}:{line}: {message}", self.name))
    }

    fn source(&self) -> Source {
        Source {
            name: self.name.clone(),
            text: self.text.clone(),
        }
    }
}

pub struct Input {
    pub file: Text,
    /// The file's path, absolute.
    pub path: PathBuf,
    /// Those of the YAML files that it has led to.
    others: RefCell<Vec<Source>>,
    /// The file's folder, absolute.
    pub folder: PathBuf,
    /// The scenario's.
    destination: PathBuf,
    gave_relative_paths: Cell<bool>,
}

impl Input {
    pub fn read(path: &Path, destination: &Path) -> Result<Self> {
        let failed = |cause| Error::new(format!("cannot read {}: {cause}", path.display()));
        Ok(Self {
            file: Text::read(path).map_err(failed)?,
            path: folder_of(path)?.join(path.file_name().unwrap_or_default()),
            others: RefCell::default(),
            folder: folder_of(path)?,
            destination: folder_of(destination)?,
            gave_relative_paths: Cell::new(false),
        })
    }

    /// Gives the number for the places in another YAML file.
    pub fn add_source(&self, file: &Text) -> u32 {
        let mut others = self.others.borrow_mut();
        others.push(file.source());
        others.len().try_into().unwrap_or(u32::MAX)
    }

    /// Gives an error about a YAML value its snippet.
    pub fn quoted_in(&self, error: Error) -> Error {
        error.quoting(&[&[self.file.source()], &self.others.borrow()[..]].concat())
    }

    /// Makes a path of the file absolute. It need not exist.
    pub fn resolve(&self, path: &str) -> PathBuf {
        resolve(&self.folder, path)
    }

    /// Whether a bind must be dropped, as only this machine's own kernel gives it a meaning.
    pub fn is_of_the_machine(&self, path: &Path, notes: &mut Notes) -> bool {
        let live = ["/dev", "/proc", "/sys", "/run", "/var/run", "/lib/modules"];
        let is_live = live.iter().any(|it| path.starts_with(it)) && !path.starts_with(&self.folder);
        if is_live {
            let message = "dropped the binds of this machine's devices, sockets and kernel";
            notes.about(message, path.display());
        }
        is_live
    }

    /// An absolute path as the scenario should have it: relative if it lies in its folder.
    pub fn for_scenario(&self, path: &Path) -> String {
        let Ok(inside) = path.strip_prefix(&self.destination) else {
            return path.display().to_string();
        };
        self.gave_relative_paths.set(true);
        match inside.display().to_string() {
            it if it.is_empty() || it.starts_with('-') => format!("./{it}"),
            it => it,
        }
    }

    pub fn gave_relative_paths(&self) -> bool {
        self.gave_relative_paths.get()
    }

    /// Guests have temporary folders of their own, in which only the scenario's folder shows.
    pub fn is_hidden_from_guests(&self, path: &Path) -> bool {
        let private = ["/tmp", "/run", "/dev/shm"];
        private.iter().any(|it| path.starts_with(it)) && !path.starts_with(&self.destination)
    }
}

/// A path from a folder, without `~`, `.` and `..`.
pub fn resolve(folder: &Path, path: &str) -> PathBuf {
    let at_home = path.strip_prefix("~/").or((path == "~").then_some(""));
    let joined = match (at_home, env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => folder.join(path),
    };
    let mut plain = PathBuf::new();
    for part in joined.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            _ => plain.push(part),
        }
    }
    plain
}

/// Whether YAML or JSON text seems to have this key. It need not parse, so that a mistake in it
/// gets its format's error.
pub fn has_key(text: &str, key: &str) -> bool {
    let pattern = format!(r#"(?m)(^|[{{,])\s*["']?{key}["']?\s*:"#);
    Regex::new(&pattern).is_ok_and(|it| it.is_match(text))
}

pub fn required<'a>(map: &'a Value, key: &str) -> Result<&'a Value> {
    map.entries(format_args!("a map with `{key}`"))?;
    map.get(key)
        .ok_or_else(|| map.error(format!("`{key}` is missing")))
}

/// A value's text, which may be empty.
pub fn scalar(value: &Value) -> Result<&str> {
    value.as_text().ok_or_else(|| value.expected("text"))
}

/// Splits a command line as a shell would, with no expansion. A list is split already.
pub fn words(value: &Value) -> Result<Vec<String>> {
    match value.as_text() {
        Some(line) => shlex::split(line).ok_or_else(|| value.error("a quote is not closed")),
        None => value
            .items()
            .iter()
            .map(|it| Ok(scalar(it)?.to_owned()))
            .collect(),
    }
}

/// A word as `sh` needs it.
pub fn quoted(word: &str) -> String {
    // No argument or path can hold a zero byte, and the YAML reader refuses one.
    let quoted = shlex::Quoter::new().allow_nul(true).quote(word);
    quoted.unwrap_or_default().into_owned()
}
