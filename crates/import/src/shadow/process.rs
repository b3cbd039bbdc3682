//! Shadow's processes.

use std::env;
use std::path::{Path, PathBuf};

use netlapse_scenario::foreign::Value;
use netlapse_scenario::signal_name;
use netlapse_units::Span;

use super::time;
use crate::Result;
use crate::draft::Names;
use crate::input::{Input, required, scalar, words};
use crate::notes::Notes;
use crate::programs::{GUEST_PATH, is_program, search};
use crate::yaml::Map;

const KEYS: &[&str] = &[
    "path",
    "args",
    "environment",
    "start_time",
    "shutdown_time",
    "shutdown_signal",
    "expected_final_state",
];
const SIGTERM: u8 = 15;
const KEEPER: &str = "stop_time";

pub struct Reader<'a> {
    input: &'a Input,
    has_daemons: bool,
    has_others: bool,
}

impl<'a> Reader<'a> {
    pub fn new(input: &'a Input) -> Self {
        Self {
            input,
            has_daemons: false,
            has_others: false,
        }
    }

    /// `folder` is the host's working directory, and `cwd` how the scenario writes it.
    pub fn processes(
        &mut self,
        list: &Value,
        folder: &Path,
        cwd: &str,
        notes: &mut Notes,
    ) -> Result<Vec<Map>> {
        let mut names = Names::default();
        names.unique(KEEPER);
        let read = |value| {
            Ok(self
                .process(value, folder, &mut names, notes)?
                .literal()
                .with("cwd", cwd))
        };
        list.items().iter().map(read).collect()
    }

    /// Shadow goes on to `stop_time`, where we would stop the daemons once the others have ended.
    pub fn keeper(&self, stop: Span, notes: &mut Notes) -> Option<Map> {
        let at = stop
            .checked_sub(Span::from_millis(1))
            .filter(|_| self.has_daemons && self.has_others)?;
        notes.say(format!(
            "added the process `{KEEPER}`, which keeps the daemons going to the end"
        ));
        Some(
            Map::default()
                .with("name", KEEPER)
                .with("cmd", "exit 0")
                .with("at", at),
        )
    }

    fn process(
        &mut self,
        value: &Value,
        folder: &Path,
        names: &mut Names,
        notes: &mut Notes,
    ) -> Result<Map> {
        notes.drop_other_keys(value, "processes", KEYS)?;
        let path = required(value, "path")?.text("a program")?;
        let mut argv = vec![self.program(path, folder, notes)];
        argv.extend(
            value
                .get("args")
                .map(words)
                .transpose()?
                .unwrap_or_default(),
        );

        let start = value.get("start_time").map_or(Ok(Span::ZERO), time)?;
        let mut timing = Map::default();
        if start > Span::ZERO {
            timing.set("at", start);
        }
        if let Some(shutdown) = value.get("shutdown_time") {
            let stop = time(shutdown)?;
            let life = stop.checked_sub(start).filter(|it| *it > Span::ZERO);
            let life = life.ok_or_else(|| shutdown.error("this is not after `start_time`"))?;
            let signal = value.get("shutdown_signal").map_or(Ok(SIGTERM), signal)?;
            // `stop_at` would signal the program's children too, and excuse how it then ends. The
            // inner shell is orphaned, so that the program finds no child of which it knows nothing.
            let life = life.as_secs_f64();
            let script = format!("( (/bin/sleep {life}; kill -{signal} $$) 2>&- & ); exec \"$@\"");
            argv.splice(..0, ["/bin/sh", "-c", &script, "sh"].map(str::to_owned));
        }

        let mut keys = Map::default().with("name", names.unique(&name(path)));
        keys.put("cmd", argv);
        keys.extend(timing);
        self.expectation(value.get("expected_final_state"), &mut keys)?;
        if let Some(environment) = value.get("environment") {
            let mut variables = Map::default();
            for entry in environment.entries("a map of variables")? {
                variables.set(&entry.key, scalar(&entry.value)?);
            }
            keys.put("env", variables);
        }
        Ok(keys)
    }

    fn expectation(&mut self, state: Option<&Value>, keys: &mut Map) -> Result<()> {
        let running = state.is_some_and(|it| it.is_word("running"));
        self.has_daemons |= running;
        self.has_others |= !running;
        let Some(state) = state else { return Ok(()) };
        if running {
            keys.set("daemon", true);
            // A daemon may end with the status that it expects, but this one must not end at all.
            keys.set("expect", "SIGKILL");
        } else if let Some(code) = state.get("exited") {
            keys.set("expect", code.integer(0..=u8::MAX)?);
        } else if let Some(name) = state.get("signaled") {
            keys.set("expect", signal_name(signal(name)?));
        } else {
            return Err(state.expected("`running`, `{exited: CODE}` or `{signaled: SIGNAL}`"));
        }
        Ok(())
    }

    /// Shadow finds a program from its own folder, or by its own `PATH`, which guests do not get.
    fn program(&self, path: &str, folder: &Path, notes: &mut Notes) -> String {
        let usual = || search(GUEST_PATH, path);
        let found = match path.contains('/') {
            true => Some(self.input.resolve(path)),
            false => env::var("PATH")
                .ok()
                .and_then(|it| search(&it, path))
                .or_else(usual),
        };
        match &found {
            Some(it) if !is_program(it) => notes.about("found no such program", path),
            Some(it) if self.input.is_hidden_from_guests(it) => {
                notes.about(
                    "guests have their own /tmp and /run, so they cannot see",
                    it.display(),
                );
            }
            Some(_) => {}
            None => notes.about("found no such program", path),
        }
        let real = |it: &Option<PathBuf>| it.as_ref().and_then(|it| it.canonicalize().ok());
        if path.starts_with('/') || (!path.contains('/') && real(&found) == real(&usual())) {
            return path.to_owned();
        }
        let found = found.unwrap_or_default();
        if !path.contains('/') {
            notes.about("took from your PATH", found.display());
        }
        match (
            found.strip_prefix(&self.input.folder),
            folder.strip_prefix(&self.input.folder),
        ) {
            (Ok(down), Ok(up)) => format!(
                "{}{}",
                "../".repeat(up.components().count()),
                down.display()
            ),
            _ => found.display().to_string(),
        }
    }
}

/// The program's, as in the names of Shadow's output files.
fn name(path: &str) -> String {
    let base = path
        .rsplit('/')
        .next()
        .unwrap_or(path)
        .trim_start_matches(['.', '-']);
    let fit = |c: char| {
        if c.is_ascii_alphanumeric() || "-_.".contains(c) {
            c
        } else {
            '_'
        }
    };
    match base {
        "" => "program".to_owned(),
        _ => base.chars().take(100).map(fit).collect(),
    }
}

fn signal(value: &Value) -> Result<u8> {
    let is_it =
        |number: &u8| value.is_word(&signal_name(*number)) || value.is_word(&number.to_string());
    (1..=64)
        .find(is_it)
        .ok_or_else(|| value.expected("a signal, such as `SIGINT`"))
}
