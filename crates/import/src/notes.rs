//! What an import dropped or guessed, with one line for each kind of thing.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use netlapse_scenario::foreign::Value;

use crate::Result;

const SUBJECTS_SHOWN: usize = 8;

const PRIVATE: &str = "keep the scenario private, as it holds the values of";

#[derive(Default)]
pub struct Notes(Vec<(String, Vec<String>)>);

impl Notes {
    pub fn say(&mut self, message: impl Into<String>) {
        self.subjects_of(message.into());
    }

    /// Adds `subject` to the list that follows `message`.
    pub fn about(&mut self, message: impl Into<String>, subject: impl ToString) {
        self.subjects_of(message.into()).push(subject.to_string());
    }

    /// Takes note of a file whose values go into the scenario.
    pub fn reads(&mut self, file: &Path) {
        if file.metadata().is_ok_and(|it| it.mode() & 0o044 == 0) {
            self.about(PRIVATE, file.display());
        }
    }

    pub fn has_private_values(&self) -> bool {
        self.0.iter().any(|it| it.0 == PRIVATE)
    }

    /// Lists the keys of `map` that are not `known`, nor an extension's.
    pub fn drop_other_keys(&mut self, map: &Value, of: &str, known: &[&str]) -> Result<()> {
        for entry in map.entries("a map")? {
            if !known.contains(&&*entry.key) && !entry.key.starts_with("x-") {
                self.about(format!("dropped from {of}"), format!("`{}`", entry.key));
            }
        }
        Ok(())
    }

    fn subjects_of(&mut self, message: String) -> &mut Vec<String> {
        let found = self.0.iter().position(|(it, _)| *it == message);
        let index = found.unwrap_or(self.0.len());
        if found.is_none() {
            self.0.push((message, Vec::new()));
        }
        &mut self.0[index].1
    }

    pub fn into_lines(self) -> Vec<String> {
        let line = |(message, mut subjects): (String, Vec<String>)| {
            let mut seen = HashSet::new();
            subjects.retain(|it| seen.insert(it.clone()));
            let shown = subjects[..subjects.len().min(SUBJECTS_SHOWN)].join(", ");
            visible(&match subjects.len() {
                0 => message,
                1..=SUBJECTS_SHOWN => format!("{message}: {shown}"),
                all => format!("{message}: {shown} and {} more", all - SUBJECTS_SHOWN),
            })
        };
        self.0.into_iter().map(line).collect()
    }
}

/// Escapes what a terminal would act on.
pub fn visible(text: &str) -> String {
    let shown = |c: char| match c.is_control() {
        true => c.escape_debug().to_string(),
        false => c.to_string(),
    };
    text.chars().map(shown).collect()
}
