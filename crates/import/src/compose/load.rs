//! From a project's files to one tree: variables, `extends`, `include` and override files.
//!
//! `compose_spec` and `docker-compose-types` read a single file, with none of these, and their
//! errors lose the line.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

use netlapse_scenario::Error;
use netlapse_scenario::foreign::{Entry, Kind, Value, parse_tagged_yaml};

use super::forms;
use super::merge::{self, TAGS, merge};
use crate::dotenv::{self, Values};
use crate::input::{Input, Text, required, resolve};
use crate::interpolate::{Variables, expand};
use crate::notes::Notes;
use crate::{Options, Result};

/// The files beside which Compose looks for one that overrides them.
const USUAL_STEMS: [&str; 2] = ["compose", "docker-compose"];
const PROJECT_NAME: &str = "COMPOSE_PROJECT_NAME";
const MOST_FILES: usize = 1_000;
const MOST_DEPTH: usize = 64;

/// The variables of a project: the caller's, and else those of its `.env`.
pub struct Scope<'a> {
    pub values: &'a Values,
    pub notes: &'a mut Notes,
}

impl Variables for Scope<'_> {
    fn reads(&mut self, file: &Path) {
        self.notes.reads(file);
    }

    fn get(&mut self, name: &str) -> Option<String> {
        let own = env::var(name).ok();
        if own.is_some() {
            (self.notes).about("took from your environment", format!("${name}"));
        }
        own.or_else(|| self.values.get(name).cloned())
    }

    fn missed(&mut self, name: &str) {
        (self.notes).about(
            "these variables have no value, and so are empty",
            format!("${name}"),
        );
    }
}

pub struct Loaded {
    pub name: String,
    /// In its long forms, with absolute paths.
    pub root: Value,
    pub values: Values,
}

struct Loader<'a> {
    input: &'a Input,
    notes: &'a mut Notes,
    /// The files that are being included, the outermost first.
    including: Vec<PathBuf>,
    parsed: HashMap<PathBuf, Value>,
    readings: usize,
}

pub fn load(input: &Input, options: &Options, notes: &mut Notes) -> Result<Loaded> {
    let first = parse_tagged_yaml(&input.file.text, 0, &TAGS)?;
    let mut files = vec![input.path.clone()];
    for file in &options.overrides {
        files.push(absolute(file)?);
    }
    if let (Some(found), [_]) = (override_beside(&input.path), &files[..]) {
        notes.say(format!("merged {}, as Compose does", found.display()));
        files.push(found);
    }
    let mut loader = Loader {
        input,
        notes,
        including: Vec::new(),
        parsed: HashMap::from([(input.path.clone(), first)]),
        readings: 0,
    };
    let env_files = options.env_files.iter().map(|it| absolute(it));
    let env_files = env_files.collect::<Result<Vec<_>>>()?;
    let mut values = loader.variables(&Values::new(), &env_files, &input.folder)?;
    if values.contains_key("COMPOSE_FILE") {
        loader
            .notes
            .say("ignored `COMPOSE_FILE`: name further files after the first");
    }
    let name = loader.name(&files, &values)?;
    values.insert(PROJECT_NAME.to_owned(), name.clone());
    let root = loader.project(&files, &input.folder, &values, None)?;
    Ok(Loaded { name, root, values })
}

fn absolute(path: &Path) -> Result<PathBuf> {
    let missing = |cause| Error::new(format!("cannot find {}: {cause}", path.display()));
    path.canonicalize().map_err(missing)
}

fn override_beside(file: &Path) -> Option<PathBuf> {
    let stem = file.file_stem()?.to_str()?;
    let names = USUAL_STEMS
        .iter()
        .flat_map(|it| ["yml", "yaml"].map(|end| format!("{it}.override.{end}")));
    let mut paths = names.map(|it| file.with_file_name(it));
    paths.find(|it| it.is_file() && USUAL_STEMS.contains(&stem))
}

impl Loader<'_> {
    /// Those of `outer`, and else those of the files, or without files of the folder's `.env`.
    fn variables(&mut self, outer: &Values, files: &[PathBuf], folder: &Path) -> Result<Values> {
        let usual = Some(folder.join(".env")).filter(|it| files.is_empty() && it.is_file());
        let mut values = Values::new();
        for path in files.iter().chain(&usual) {
            let text = Text::read(path).map_err(|it| unreadable(path, &it, None))?;
            self.notes.reads(path);
            dotenv::read(&text, &mut self.scope(outer), &mut values)?;
        }
        values.extend(outer.clone());
        Ok(values)
    }

    fn scope<'a>(&'a mut self, values: &'a Values) -> Scope<'a> {
        let notes = &mut *self.notes;
        Scope { values, notes }
    }

    fn name(&mut self, files: &[PathBuf], values: &Values) -> Result<String> {
        let mut name = self
            .input
            .folder
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        for file in files {
            if let Some(value) = self.parse(file, None)?.get("name") {
                name = self.interpolate(value, values)?.text("a name")?.to_owned();
            }
        }
        let given = self
            .scope(values)
            .get(PROJECT_NAME)
            .filter(|it| !it.is_empty());
        let name = given.unwrap_or(name).to_ascii_lowercase();
        let name = name.replace(
            |c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c),
            "",
        );
        Ok(match name.trim_start_matches(['-', '_']) {
            "" => "project".to_owned(),
            name => name.to_owned(),
        })
    }

    /// Each file overrides those before it, and the paths of all start at `folder`.
    fn project(
        &mut self,
        files: &[PathBuf],
        folder: &Path,
        values: &Values,
        named_by: Option<&Value>,
    ) -> Result<Value> {
        let mut all = Value::blank(Default::default());
        for file in files {
            if let Some(value) = named_by
                .filter(|_| self.including.contains(file) || self.including.len() > MOST_DEPTH)
            {
                return Err(value.error(format!("{} includes itself", file.display())));
            }
            let root = self.read(file, folder, values, named_by)?;
            self.including.push(file.clone());
            for item in root.get("include").map(Value::items).unwrap_or_default() {
                all = merge(&all, &self.included(item, folder, values)?, &[]);
            }
            self.including.pop();
            let root = merge::change(&root, &mut |entry| match &*entry.key {
                "services" => merge::change(&entry.value, &mut |service| {
                    let trail = &mut vec![(file.clone(), service.key.to_string())];
                    self.extended(&service.value, &root, folder, values, trail)
                }),
                _ => Ok(entry.value.clone()),
            })?;
            all = merge(&all, &root, &[]);
        }
        Ok(merge::without_tags(&all))
    }

    /// A project of its own, with its own folder and `.env`.
    fn included(&mut self, item: &Value, folder: &Path, values: &Values) -> Result<Value> {
        let item = item.or_map_of("path");
        let paths = |key| {
            let all = item.get(key).map(Value::items).unwrap_or_default().iter();
            all.map(|it| Ok(resolve(folder, it.text("a path")?)))
                .collect::<Result<Vec<_>>>()
        };
        let (named_by, files) = (required(&item, "path")?, paths("path")?);
        let beside = files.first().and_then(|it| it.parent()).map(Path::to_owned);
        let own = paths("project_directory")?.pop().or(beside);
        let own = own.ok_or_else(|| named_by.expected("a path"))?;
        let values = self.variables(values, &paths("env_file")?, &own)?;
        let root = self.project(&files, &own, &values, Some(named_by))?;
        // What its services take from its variables cannot wait, as the project's are others.
        merge::change(&root, &mut |entry| match &*entry.key {
            "services" => merge::change(&entry.value, &mut |service| {
                super::environment::settled(&service.value, &mut self.scope(&values))
            }),
            _ => Ok(entry.value.clone()),
        })
    }

    /// `root` is the service's file, and `trail` the files and names of the services that led here.
    fn extended(
        &mut self,
        service: &Value,
        root: &Value,
        folder: &Path,
        values: &Values,
        trail: &mut Vec<(PathBuf, String)>,
    ) -> Result<Value> {
        let Some(extends) = service.get("extends").map(|it| it.or_map_of("service")) else {
            return Ok(service.clone());
        };
        let (mut file, mut root, mut folder) = (
            trail[trail.len() - 1].0.clone(),
            root.clone(),
            folder.to_owned(),
        );
        if let Some(value) = extends.get("file") {
            file = resolve(&folder, value.text("a path")?);
            folder = file.parent().unwrap_or(&file).to_owned();
            root = self.read(&file, &folder, values, Some(value))?;
        }
        let value = required(&extends, "service")?;
        let name = value.text("a service's name")?;
        let base = root.get("services").and_then(|it| it.get(name));
        let base =
            base.ok_or_else(|| value.error(format!("{} has no service `{name}`", file.display())))?;
        let step = (file, name.to_owned());
        if trail.contains(&step) || trail.len() > MOST_DEPTH {
            return Err(value.error(format!("`{name}` extends itself")));
        }
        trail.push(step);
        let base = merge::without_tags(&self.extended(base, &root, &folder, values, trail)?);
        Ok(merge(&base, service, &["services", name]))
    }

    fn read(
        &mut self,
        file: &Path,
        folder: &Path,
        values: &Values,
        named_by: Option<&Value>,
    ) -> Result<Value> {
        self.readings += 1;
        if self.readings > MOST_FILES {
            return Err(Error::new(format!(
                "the project reads files more than {MOST_FILES} times"
            )));
        }
        let root = self.parse(file, named_by)?;
        // Extensions count only where an alias has copied them.
        let used = root.entries("a map with `services`")?.iter();
        let used = used.filter(|it| !it.key.starts_with("x-")).cloned();
        let root = self.interpolate(&Value::of_entries(root.place, used.collect()), values)?;
        forms::lengthen(&root, folder)
    }

    fn parse(&mut self, file: &Path, named_by: Option<&Value>) -> Result<Value> {
        if !self.parsed.contains_key(file) {
            let text = Text::read(file).map_err(|it| unreadable(file, &it, named_by))?;
            let root = parse_tagged_yaml(&text.text, self.input.add_source(&text), &TAGS)?;
            self.parsed.insert(file.to_owned(), root);
        }
        Ok(self.parsed[file].clone())
    }

    /// In values alone, and after parsing, so that a variable's text stays text.
    fn interpolate(&mut self, value: &Value, values: &Values) -> Result<Value> {
        Ok(match &value.kind {
            Kind::Scalar { text, .. } if text.contains('$') => {
                let text = expand(text, &mut self.scope(values)).map_err(|why| value.error(why))?;
                Value::scalar(value.place, &text, true)
            }
            Kind::Scalar { .. } => value.clone(),
            Kind::List(items) => {
                let items = items.iter().map(|it| self.interpolate(it, values));
                Value::of_items(value.place, items.collect::<Result<_>>()?)
            }
            Kind::Map(entries) => {
                let entries = entries.iter().map(|it| {
                    let value = self.interpolate(&it.value, values)?;
                    Ok(Entry {
                        value,
                        ..it.clone()
                    })
                });
                Value::of_entries(value.place, entries.collect::<Result<_>>()?)
            }
        })
    }
}

pub fn unreadable(path: &Path, cause: &std::io::Error, named_by: Option<&Value>) -> Error {
    let message = format!("cannot read {}: {cause}", path.display());
    named_by.map_or_else(|| Error::new(&message), |it| it.error(&message))
}
