//! A service's variables.

use std::path::Path;

use netlapse_scenario::foreign::{Entry, Value};

use super::forms::map_of;
use super::load::unreadable;
use super::{entries, flag, items};
use crate::Result;
use crate::dotenv::{self, Values};
use crate::input::{Text, required, scalar};
use crate::interpolate::Variables;

/// Those of `env_file`, and over them those of `environment`.
pub fn of(service: &Value, outer: &mut dyn Variables) -> Result<Values> {
    let mut values = Values::new();
    for file in items(service, "env_file") {
        let named_by = required(file, "path")?;
        let path = Path::new(scalar(named_by)?);
        if !flag(file, "required", true)? && !path.exists() {
            continue;
        }
        let text = Text::read(path).map_err(|it| unreadable(path, &it, Some(named_by)))?;
        outer.reads(path);
        match file.get("format") {
            None => dotenv::read(&text, outer, &mut values)?,
            Some(format) => {
                format.choice(&[("raw", ())])?;
                let lines = text.text.lines().map(str::trim_start);
                let pairs = lines
                    .filter(|it| !it.starts_with('#'))
                    .filter_map(|it| it.split_once('='));
                values.extend(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())));
            }
        }
    }
    for Entry { key, value, .. } in entries(service, "environment")? {
        let found = match value.is_null() || value.is_blank() {
            true => outer.get(key),
            false => Some(scalar(value)?.to_owned()),
        };
        values.remove(&**key);
        values.extend(found.map(|it| (key.to_string(), it)));
    }
    Ok(values)
}

/// The service with all its variables written out under `environment`.
pub fn settled(service: &Value, outer: &mut dyn Variables) -> Result<Value> {
    let values = of(service, outer)?;
    let others = service.entries("a service")?.iter();
    let others = others.filter(|it| !matches!(&*it.key, "environment" | "env_file"));
    let environment = Entry {
        key: "environment".into(),
        place: service.place,
        value: map_of(
            service,
            values.iter().map(|(name, value)| (&**name, &**value)),
        ),
    };
    Ok(Value::of_entries(
        service.place,
        others.cloned().chain([environment]).collect(),
    ))
}
