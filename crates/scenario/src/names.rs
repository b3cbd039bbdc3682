//! What a name may be, tables of names, and the mend for a misspelt one.

use std::collections::HashMap;

use crate::{Error, Place, Result};

const HOST_NAME_BYTES: usize = 63;
/// Linux's limit on what a machine calls itself.
pub const HOSTNAME_BYTES: usize = 64;
const ALIAS_BYTES: usize = 253;
const FILE_NAME_BYTES: usize = 200;

/// The candidate that is spelt most like `word`; on a tie, the first in the alphabet.
pub fn nearest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.to_lowercase().chars().take(HOST_NAME_BYTES).collect();
    candidates.min_by_key(|candidate| {
        let lower = candidate.to_lowercase();
        let distance = strsim::osa_distance(&word, &lower);
        // A word with its end cut off or added to is nearer than its distance says.
        let related = word.len().min(lower.len()) >= 3
            && (word.starts_with(&lower) || lower.starts_with(&word));
        (
            if related { distance.min(2) } else { distance },
            distance,
            *candidate,
        )
    })
}

/// The error for a name that is not among `candidates`.
pub fn unknown<'a>(
    what: &str,
    name: &str,
    place: Place,
    candidates: impl Iterator<Item = &'a str>,
) -> Error {
    let mend = nearest(name, candidates).map(|mend| format!("; did you mean `{mend}`?"));
    Error::at(
        place,
        format!("unknown {what} `{name}`{}", mend.unwrap_or_default()),
    )
}

pub fn check_host_name(name: &str, place: Place) -> Result<()> {
    let why = if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        "use only ASCII letters, digits and `-`"
    } else if name.is_empty() || name.starts_with('-') || name.ends_with('-') {
        "it must start and end with a letter or digit"
    } else if name.len() > HOST_NAME_BYTES {
        "it is longer than 63 characters"
    } else if name.chars().all(|c| c.is_ascii_digit()) {
        "programs would take it for an address"
    } else if name.eq_ignore_ascii_case("localhost") {
        "every host calls itself that"
    } else {
        return Ok(());
    };
    Err(Error::at(
        place,
        format!("`{name}` is unfit for a host name: {why}"),
    ))
}

/// For names that only have to resolve.
pub fn check_alias(name: &str, place: Place) -> Result<()> {
    let why = if !(name.chars()).all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        "use only ASCII letters, digits, `-`, `_` and `.`"
    } else if name.len() > ALIAS_BYTES {
        "it is longer than 253 characters"
    } else if name.chars().all(|c| c.is_ascii_digit() || c == '.') {
        "programs would take it for an address"
    } else if name.eq_ignore_ascii_case("localhost") {
        "every host calls itself that"
    } else {
        return Ok(());
    };
    Err(Error::at(
        place,
        format!("`{name}` is unfit for a name: {why}"),
    ))
}

/// For the names of links and processes, which name their output files.
pub fn check_file_name(name: &str, place: Place) -> Result<()> {
    let why = if !name
        .chars()
        .all(|c| c.is_alphanumeric() || "-_.".contains(c))
    {
        "use only letters, digits, `-`, `_` and `.`"
    } else if name.starts_with(['.', '-']) {
        "it cannot start with `.` or `-`"
    } else if name.len() > FILE_NAME_BYTES {
        "it is longer than 200 bytes"
    } else {
        return Ok(());
    };
    Err(Error::at(
        place,
        format!("`{name}` is unfit for a file name: {why}"),
    ))
}

/// Names that must differ in more than letter case, as host names and some file systems ask.
pub struct Names<T> {
    by_lower_case: HashMap<String, Named<T>>,
}

struct Named<T> {
    name: String,
    place: Place,
    meaning: T,
}

impl<T> Default for Names<T> {
    fn default() -> Self {
        Self {
            by_lower_case: HashMap::new(),
        }
    }
}

impl<T> Names<T> {
    pub fn declare(&mut self, what: &str, name: &str, place: Place, meaning: T) -> Result<()> {
        let named = Named {
            name: name.to_owned(),
            place,
            meaning,
        };
        let Some(other) = self.by_lower_case.insert(name.to_lowercase(), named) else {
            return Ok(());
        };
        let error =
            Error::at(place, format!("duplicate {what} `{name}`")).clashing_with(other.place);
        if other.name == name {
            return Err(error);
        }
        Err(error.help("names must differ in more than letter case"))
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        let named = self.by_lower_case.get(&name.to_lowercase())?;
        (named.name == name).then_some(&named.meaning)
    }

    pub fn find(&self, what: &str, name: &str, place: Place) -> Result<&T> {
        self.get(name)
            .ok_or_else(|| unknown(what, name, place, self.iter().map(|(name, _)| name)))
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.by_lower_case
            .values()
            .map(|named| (named.name.as_str(), &named.meaning))
    }
}
