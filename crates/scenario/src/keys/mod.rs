//! Maps with a fixed set of keys.

mod table;

use crate::names::nearest;
use crate::value::Value;
use crate::{Error, Place, Result};
pub use table::{Key, Keys, Shape};
pub(crate) use table::{keys, shape};

/// Other tools' words for our keys, which no spelling distance would find.
const SYNONYMS: &[(&str, &str)] = &[
    ("bandwidth", "rate"),
    ("bw", "rate"),
    ("cmd", "run"),
    ("command", "cmd"),
    ("command", "run"),
    ("content", "text"),
    ("cpus", "cores"),
    ("depends_on", "after"),
    ("duration", "until"),
    ("endpoints", "between"),
    ("environment", "env"),
    ("gateway", "via"),
    ("latency", "delay"),
    ("nodes", "hosts"),
    ("processes", "run"),
    ("ram", "memory"),
    ("replicas", "count"),
    ("start", "at"),
    ("start_time", "at"),
    ("stop_time", "until"),
];

impl Keys {
    pub fn read<'a>(&'a self, map: &'a Value) -> Result<Fields<'a>> {
        for entry in map.entries(format_args!("a map for {}", self.of))? {
            self.check(&entry.key, entry.place).map_err(|error| {
                // Unquoted text falls apart at `, ` and `: `, and its pieces become keys.
                if entry.key.contains(' ') || entry.value.is_blank() {
                    return error.help("put quotes round text that holds `,` or `: `");
                }
                error
            })?;
        }
        let fields = Fields { keys: self, map };
        self.check_required(&fields)?;
        Ok(fields)
    }

    fn check_required(&self, fields: &Fields) -> Result<()> {
        for key in self.own.iter().filter(|it| it.is_required) {
            fields.required(key.name)?;
        }
        (self.shared.iter()).try_for_each(|it| it.check_required(fields))
    }

    pub fn check(&self, key: &str, place: Place) -> Result<()> {
        if self.has(key) {
            return Ok(());
        }
        if key == "services" && self.has("hosts") && self.has("links") {
            let error = Error::at(place, "this looks like a Compose file, and not a scenario");
            return Err(error.help("`netlapse import FILE --out SCENARIO` makes a scenario of it"));
        }
        let known = self.names();
        let mut synonyms = SYNONYMS
            .iter()
            .filter(|(theirs, _)| *theirs == key)
            .map(|(_, ours)| *ours);
        let mend = synonyms.find(|ours| known.contains(ours));
        let mend = mend
            .or_else(|| nearest(key, known.iter().copied()))
            .unwrap_or_default();
        let message = format!("unknown key `{key}` in {}; did you mean `{mend}`?", self.of);
        Err(Error::at(place, message).help(format!("the keys are {}", known.join(", "))))
    }
}

/// A map whose keys are all known.
pub struct Fields<'a> {
    keys: &'a Keys,
    map: &'a Value,
}

impl<'a> Fields<'a> {
    pub fn get(&self, key: &str) -> Option<&'a Value> {
        debug_assert!(self.keys.has(key), "`{key}` is not listed");
        self.map.get(key)
    }

    pub fn required(&self, key: &str) -> Result<&'a Value> {
        let missing = || self.map.error(format!("{} needs `{key}`", self.keys.of));
        self.get(key).ok_or_else(missing)
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&'a Value) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn or<T>(
        &self,
        key: &str,
        default: T,
        read: impl FnOnce(&'a Value) -> Result<T>,
    ) -> Result<T> {
        self.get(key).map_or(Ok(default), read)
    }

    /// The items under `key`, which may be absent.
    pub fn items(&self, key: &str) -> &'a [Value] {
        self.get(key).map_or(&[], Value::items)
    }

    pub fn list<T>(&self, key: &str, read: impl FnMut(&'a Value) -> Result<T>) -> Result<Vec<T>> {
        self.items(key).iter().map(read).collect()
    }

    /// The one of `keys` that is present, with its value.
    pub fn one_of(&self, keys: &[&'static str]) -> Result<(&'static str, &'a Value)> {
        let mut present = keys.iter().filter_map(|key| Some((*key, self.get(key)?)));
        match (present.next(), present.next()) {
            (Some(only), None) => Ok(only),
            _ => {
                let (of, keys) = (self.keys.of, keys.join("`, `"));
                Err(self
                    .map
                    .error(format!("{of} needs exactly one of `{keys}`")))
            }
        }
    }
}
