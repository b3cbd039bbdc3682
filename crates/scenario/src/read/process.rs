//! The processes of a host.

use netlapse_image::Config;
use netlapse_units::{Span, Time};

use super::after::Wait;
use super::{Reader, host, image};
use crate::keys::{Fields, keys};
use crate::names::{self, Names};
use crate::value::{Kind, Value};
use crate::{
    Command, Expect, Health, NodeId, Process, ProcessId, Ready, Restart, Result, limits, signal,
};

keys! {
    pub(super) const PROCESS = "a process" {
        /// A string for `/bin/sh -c`, or a list as argv. Default: the image's command.
        cmd: command,
        /// In place of `cmd`: the arguments for the image's entrypoint.
        args: (text),
        /// In place of `cmd`: a program and its first arguments, for the image's entrypoint.
        entrypoint: (text),
        /// Names its output files, and stands for it in `after`. Default: its position.
        name: text,
        /// The start time. Default: 0s.
        at: time,
        /// The run does not wait for it. Default: false.
        daemon: bool,
        /// The exit code, a signal such as SIGKILL, or `any`. Default: 0.
        expect: text,
        /// When a daemon counts as up. Default: by the image's health check, or once started.
        ready: READY | "started" | "ended" | "image",
        /// `host.process` or `group.process` to wait for: a daemon's readiness, another's success.
        after: (text),
        /// With `after`, how much later it starts. Default: 0s.
        delay: time,
        /// When to send `stop_signal`.
        stop_at: time,
        /// Default: the image's, or SIGTERM.
        stop_signal: text,
        /// Whether it starts again when it ends. Default: never.
        restart: "always" | "on-failure" | "never",
        /// It is PID 1 of its own namespace. Default: only an image's init.
        pid1: bool,
        /// Environment variables, on top of the host's.
        env: {text},
        /// The working directory. Default: the scenario's folder.
        cwd: text,
        /// `user` or `user:group`, by name or number. Default: root.
        user: text,
    }

    const READY = "`ready`" {
        /// A socket listens on this port.
        port: integer,
        /// The output matches this regular expression.
        output: text,
        /// This command succeeds.
        cmd: command,
        /// With `cmd`, the pause before each try. Default: one that grows to 1s.
        every: time,
        /// With `cmd`, how long a try may take. Default: no limit.
        timeout: time,
    }
}

impl Reader<'_> {
    pub(super) fn processes(
        &mut self,
        host: NodeId,
        items: &[Value],
        config: Option<&Config>,
    ) -> Result<Vec<Process>> {
        self.process_count += items.len();
        if let Some(last) = items.last() {
            limits::check_count(
                self.process_count,
                limits::PROCESSES,
                "processes",
                last.place,
            )?;
            limits::check_count(
                items.len(),
                limits::PROCESSES_PER_HOST,
                "processes on one host",
                last.place,
            )?;
        }
        let mut names = Names::default();
        let read = |(process, item): (usize, &Value)| {
            let process =
                self.process(ProcessId { host, process }, &item.or_map_of("cmd"), config)?;
            let place = item.get("name").unwrap_or(item).place;
            names.declare("process name", &process.name, place, ())?;
            Ok(process)
        };
        items.iter().enumerate().map(read).collect()
    }

    fn process(
        &mut self,
        id: ProcessId,
        value: &Value,
        config: Option<&Config>,
    ) -> Result<Process> {
        let fields = PROCESS.read(value)?;
        let at = fields.or("at", Time::ZERO, Value::time)?;
        let daemon = fields.or("daemon", false, Value::bool)?;
        let waits = fields.items("after").iter().map(|target| Wait {
            waiter: id,
            target: target.clone(),
        });
        self.waits.extend(waits);
        let cwd = fields.optional("cwd", |cwd| cwd.text("a path"))?;
        let cmd = image::command(&fields, config)?;
        // A `cmd` is a visitor in the container, as with `docker exec`.
        let own = config.filter(|_| fields.get("cmd").is_none());
        let (ready, health) = match fields.get("ready") {
            Some(ready) => self.ready(ready, daemon, config)?,
            None => own.filter(|_| daemon).and_then(image::health_check).unzip(),
        };
        Ok(Process {
            name: fields
                .optional("name", file_name)?
                .unwrap_or_else(|| (id.process + 1).to_string()),
            place: value.place,
            is_pid1: fields.or("pid1", own.is_some() && image::is_init(&cmd), Value::bool)?,
            makes_cwd: own.is_some() && cwd.is_some(),
            restart: fields.or("restart", None, |it| restart(it, daemon))?,
            stop_signal: (fields.optional("stop_signal", stop_signal)?)
                .or_else(|| signal::of_container(&own?.stop_signal)),
            cmd,
            at,
            daemon,
            expect: fields.or("expect", Expect::Exit(0), expect)?,
            ready,
            health,
            after: Vec::new(),
            delay: fields.or("delay", Span::ZERO, |it| match fields.items("after") {
                [] => Err(it
                    .error("`delay` counts from `after`")
                    .help("`at` is a start time")),
                _ => it.span(),
            })?,
            stop_at: stop_at(&fields, at)?,
            env: host::environment(&fields)?,
            cwd: cwd
                .map(|cwd| host::guest_path(&self.scenario.folder, cwd))
                .or_else(|| image::working_directory(&fields, config?)),
            user: fields
                .optional("user", host::user)?
                .or_else(|| image::user(config?)),
        })
    }

    fn ready(
        &mut self,
        value: &Value,
        daemon: bool,
        config: Option<&Config>,
    ) -> Result<(Option<Ready>, Option<Health>)> {
        if !daemon {
            let error = value.error("`ready` is for daemons: add `daemon: true`");
            return Err(error.help("`after` waits for any other process to end"));
        }
        if value.is_word("image") {
            let missing = || value.error("this host has no image with a health check");
            return Ok(Some(config.and_then(image::health_check).ok_or_else(missing)?).unzip());
        } else if value.is_word("started") || value.is_word("ended") {
            return Ok((value.is_word("ended").then_some(Ready::Ended), None));
        }
        let fields = READY.read(value)?;
        let span = |key| fields.optional(key, |it| it.positive_span("this time"));
        let (every, timeout) = (span("every")?, span("timeout")?);
        let health = every.or(timeout).map(|_| Health { every, timeout });
        let ready = match fields.one_of(&["port", "output", "cmd"])? {
            ("cmd", cmd) => Ready::Cmd(command(cmd)?),
            _ if health.is_some() => {
                return Err(value.error("`every` and `timeout` are for a `cmd`"));
            }
            ("port", port) => Ready::Port(port.integer(1..=u16::MAX)?),
            (_, pattern) => Ready::Output(self.pattern(pattern)?),
        };
        Ok((Some(ready), health))
    }

    fn pattern(&mut self, value: &Value) -> Result<String> {
        let pattern = value.text("a regular expression")?;
        if self.patterns.insert(pattern.to_owned()) {
            compile(value, pattern)?;
        }
        Ok(pattern.to_owned())
    }
}

/// Compiles `pattern`, which is the text of `value`.
pub(super) fn compile(value: &Value, pattern: &str) -> Result<regex::bytes::Regex> {
    regex::bytes::Regex::new(pattern).map_err(|cause| {
        // The lines before the last draw the pattern, which the snippet already shows.
        let cause = cause.to_string();
        let cause = cause.lines().last().unwrap_or_default();
        let cause = cause.trim_start_matches("error: ");
        value.error(format!("bad regular expression: {cause}"))
    })
}

pub(super) fn file_name(value: &Value) -> Result<String> {
    let name = value.text("a name")?;
    names::check_file_name(name, value.place)?;
    Ok(name.to_owned())
}

pub(super) fn command(value: &Value) -> Result<Command> {
    match &value.kind {
        Kind::Map(_) => Err(value
            .expected("a command")
            .help("put quotes round text that holds `: `")),
        Kind::List(argv) => {
            let program = argv
                .first()
                .ok_or_else(|| value.error("a command cannot be empty"))?;
            program.text("a program")?;
            Ok(Command::Argv(
                argv.iter().map(argument).collect::<Result<_>>()?,
            ))
        }
        Kind::Scalar { .. } => {
            value.text("a command")?;
            Ok(Command::Shell(argument(value)?))
        }
    }
}

pub(super) fn argument(value: &Value) -> Result<String> {
    let text = value
        .as_text()
        .ok_or_else(|| value.expected("an argument"))?;
    limits::check_count(
        text.len(),
        limits::ARGUMENT_BYTES,
        "bytes in one argument",
        value.place,
    )?;
    Ok(text.to_owned())
}

fn expect(value: &Value) -> Result<Expect> {
    if value.is_word("any") {
        return Ok(Expect::Any);
    }
    if value.as_integer().is_some() {
        return value.integer(0..=u8::MAX).map(Expect::Exit);
    }
    let what = "an exit code, a signal such as `SIGKILL`, or `any`";
    let signal = signal::number(value.text(what)?);
    signal
        .map(Expect::Signal)
        .ok_or_else(|| value.expected(what))
}

fn restart(value: &Value, daemon: bool) -> Result<Option<Restart>> {
    let choices = [
        ("always", Some(Restart::Always)),
        ("on-failure", Some(Restart::OnFailure)),
        ("never", None),
    ];
    match value.choice(&choices)? {
        Some(Restart::Always) if !daemon => {
            Err(value.error("this would never end: add `daemon: true`"))
        }
        policy => Ok(policy),
    }
}

fn stop_signal(value: &Value) -> Result<u8> {
    let what = "a signal, such as `SIGINT`";
    signal::of_container(value.text(what)?).ok_or_else(|| value.expected(what))
}

fn stop_at(fields: &Fields, at: Time) -> Result<Option<Time>> {
    fields.optional("stop_at", |value| match value.time()? {
        stop if stop > at => Ok(stop),
        _ => Err(value
            .error(format!("`stop_at` must be later than the start at {at}"))
            .help("both count from time zero")),
    })
}
