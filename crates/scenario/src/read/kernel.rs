//! The `kernel` of a scenario or a host.

use std::collections::BTreeMap;

use super::Reader;
use crate::data::DataFile;
use crate::keys::keys;
use crate::value::{Kind, Value};
use crate::{KernelChanges, NamedText, Result};

keys! {
    pub(super) const KERNEL = "a kernel" {
        /// Options on top of the stock ones: a list of lines such as CONFIG_TIPC=y, or a file.
        config: (text),
        /// Files to apply in order, with `patch -p1`.
        patches: (text),
    }
}

impl Reader<'_> {
    /// `None` is the stock kernel.
    pub(super) fn kernel(&mut self, value: &Value) -> Result<Option<usize>> {
        let fields = KERNEL.read(value)?;
        let text = |it: &Value| it.as_text().unwrap_or_default().to_owned();
        let is_list = |it: &Value| matches!(it.kind, Kind::List(_));
        // The members of a group would each read the same files.
        let written = (
            fields.get("config").is_some_and(is_list),
            ["config", "patches"].map(|key| fields.items(key).iter().map(text).collect()),
        );
        if let Some(&known) = self.kernels.get(&written) {
            return Ok(known);
        }
        let changes = KernelChanges {
            config: self.config(fields.get("config"))?,
            patches: fields.list("patches", |file| self.patch(file))?,
        };
        let bytes = changes.patches.iter().map(|it| it.text.len()).sum();
        self.budget.spend(bytes, value.place)?;
        let kernels = &mut self.scenario.kernels;
        let is_stock = changes.config.text.is_empty() && changes.patches.is_empty();
        let index = (!is_stock).then(|| {
            let known = kernels.iter().position(|it| *it == changes);
            known.unwrap_or_else(|| {
                kernels.push(changes);
                kernels.len() - 1
            })
        });
        self.kernels.insert(written, index);
        Ok(index)
    }

    fn config(&self, value: Option<&Value>) -> Result<NamedText> {
        let (mut options, mut name) = (BTreeMap::new(), "`kernel.config`");
        let is_path = |it: &&Value| it.as_text().is_some_and(|it| !it.contains("CONFIG_"));
        if let Some(path) = value.filter(is_path) {
            let file = DataFile::read(path, &self.scenario.folder)?;
            for (line, number) in file.text().lines().zip(1..) {
                options.extend(option(line).map_err(|why| file.error_at(number, why))?);
            }
            name = path.text("a file's path")?;
        } else {
            for item in value.map_or(&[][..], Value::items) {
                for line in item.text("a line such as `CONFIG_TIPC=y`")?.lines() {
                    options.extend(option(line).map_err(|why| item.error(why))?);
                }
            }
        }
        let lines = options.iter().map(|(name, it)| format!("{name}={it}\n"));
        Ok(NamedText {
            name: name.to_owned(),
            text: lines.collect(),
        })
    }

    fn patch(&self, path: &Value) -> Result<NamedText> {
        let file = DataFile::read(path, &self.scenario.folder)?;
        let mut text = file.text().replace("\r\n", "\n");
        let is_change = |line: &str| line.starts_with("+++ ") || line.starts_with("diff --git ");
        if !text.lines().any(is_change) {
            return Err(file.error("it is no patch, such as `diff -u` or `git diff` writes"));
        }
        if !text.ends_with('\n') {
            text.push('\n');
        }
        let name = path.text("a file's path")?.to_owned();
        Ok(NamedText { name, text })
    }
}

/// The name and the value that a line sets, unless it is blank or a comment.
fn option(line: &str) -> Result<Option<(String, String)>, String> {
    let line = line.trim();
    let unset = line.strip_prefix('#').map(str::trim_start);
    let (name, value) = match unset.map(|it| it.strip_suffix(" is not set")) {
        Some(Some(name)) if name.starts_with("CONFIG_") => (name, "n"),
        Some(_) => return Ok(None),
        None if line.is_empty() => return Ok(None),
        None => line.split_once('=').unwrap_or_default(),
    };
    let is_word = |it: &str| it.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let (name, value) = (name.trim_end(), value.trim_start());
    if !name.strip_prefix("CONFIG_").is_some_and(is_word) || value.is_empty() {
        return Err(format!("expected `CONFIG_NAME=value`, found `{line}`"));
    }
    // Guests load no modules, so what asks for one is built in.
    let value = if value == "m" { "y" } else { value };
    Ok(Some((name.to_owned(), value.to_owned())))
}
