//! Carries out one request.

use netlapse_engine::{self as engine, Denial, Goal, Process, Reached, Session};
use netlapse_scenario::signal_number;
use netlapse_units::{Span, Time};
use serde_json::{Value, json};

use super::describe::{one_host, one_process, select, state, states, with_output};
use super::request::{self, Awaited, Command, Exec, Request, Wait, Written, refuse};

const SIGKILL: u8 = 9;

/// How long a command that has timed out gets to die. Only a paused host takes longer.
const DYING: Span = Span::from_secs(1);

pub fn serve(session: &mut Session<'_, '_>, request: Request) -> Result<Value, Denial> {
    match request {
        Request::Run { until, span } => run(session, until, span)?,
        Request::Wait(request) => return wait(session, &request),
        Request::Exec(request) => return exec(session, request),
        Request::Input {
            host,
            process,
            stdin,
            stdin_base64,
            close,
        } => {
            let process = one_process(session, &host, &process)?;
            session.input(process, &request::input(stdin, stdin_base64)?)?;
            if close {
                session.end_input(process)?;
            }
        }
        Request::Signal {
            host,
            process,
            signal,
        } => {
            let Some(number) = signal_number(&signal) else {
                return refuse(format!("unknown signal `{signal}`"));
            };
            for process in select(session, Some(&host), Some(&process))? {
                session.signal(process, number)?;
            }
        }
        Request::Resize {
            host,
            process,
            terminal,
        } => session.resize(one_process(session, &host, &process)?, terminal.into())?,
        Request::Read {
            host,
            process,
            stdout_from,
            stderr_from,
        } => {
            let process = one_process(session, &host, &process)?;
            return with_output(session, process, [stdout_from, stderr_from]);
        }
        Request::Status { host, process } => {
            let processes = select(session, host.as_deref(), process.as_deref())?;
            return Ok(json!({"processes": states(session, &processes)}));
        }
        Request::Event { mut event } => {
            let now = format!("{}ns", session.now().as_nanos());
            event.entry("at").or_insert(now.into());
            session.event(&Value::Object(event).to_string())?;
        }
        Request::Checkpoint {} => session.checkpoint()?,
        Request::Close {} => unreachable!("it ends the conversation instead"),
    }
    Ok(json!({}))
}

fn run(
    session: &mut Session<'_, '_>,
    until: Option<Written<Time>>,
    span: Option<Written<Span>>,
) -> Result<(), Denial> {
    let now = session.now();
    let until = match (until, span) {
        (Some(Written(until)), None) if until < now => {
            return refuse(format!("cannot run until {until}: it is {now} already"));
        }
        (Some(Written(until)), None) => until,
        (None, Some(Written(span))) => now + span,
        _ => return refuse("`run` takes either `until` or `for`"),
    };
    session.run(Goal::Time, until).map(drop)
}

fn deadline(session: &Session<'_, '_>, timeout: Option<Written<Span>>) -> Time {
    timeout.map_or(Time::MAX, |Written(span)| session.now() + span)
}

fn wait(session: &mut Session<'_, '_>, request: &Wait) -> Result<Value, Denial> {
    let (host, name) = (request.host.as_deref(), request.process.as_deref());
    let mut processes = select(session, host, name)?;
    if name.is_none() {
        processes.retain(|&process| match request.awaited {
            Awaited::Ready => session.is_daemon(process),
            Awaited::Exit | Awaited::End => !session.is_daemon(process),
            Awaited::Output => true,
        });
    }
    let goal = match (request.awaited, &request.pattern) {
        (Awaited::Output, _) if processes.is_empty() => {
            return refuse("there is no process that could write the line");
        }
        (Awaited::Output, Some(pattern)) => Goal::Output {
            processes: &processes,
            pattern,
            earlier: request.earlier,
        },
        (Awaited::Output, None) => return refuse("waiting for `output` needs a `pattern`"),
        (_, Some(_)) => return refuse("`pattern` goes with waiting for `output`"),
        (Awaited::End, _) if host.or(name).is_some() => {
            return refuse("the `end` is the whole run's: wait for a process's `exit`");
        }
        (Awaited::End, _) => Goal::End,
        (Awaited::Exit, _) => Goal::Exit(&processes),
        (Awaited::Ready, _) => Goal::Ready(&processes),
    };
    let reached = session.run(goal, deadline(session, request.timeout))?;
    let mut reply = json!({"timed_out": reached == Reached::Deadline});
    match (reached, request.awaited) {
        (Reached::Line(line), _) => {
            reply["host"] = json!(session.scenario().nodes[line.process.host].name);
            reply["process"] = json!(session.name(line.process));
            reply["line"] = json!(String::from_utf8_lossy(&line.text));
        }
        (_, Awaited::Output) => {}
        _ => reply["processes"] = states(session, &processes),
    }
    Ok(reply)
}

fn exec(session: &mut Session<'_, '_>, request: Exec) -> Result<Value, Denial> {
    if request.background && request.timeout.is_some() {
        return refuse("a `background` command has no `timeout`: give one to `wait`");
    }
    let command = match request.cmd {
        Command::Shell(script) => engine::Command::Shell(script),
        Command::Argv(argv) if argv.is_empty() => return refuse("`cmd` is an empty list"),
        Command::Argv(argv) => engine::Command::Argv(argv),
    };
    let exec = engine::Exec {
        command,
        env: request.env.into_iter().collect(),
        cwd: request.cwd,
        user: request.user,
        terminal: request.terminal.map(Into::into),
    };
    let input = request::input(request.stdin, request.stdin_base64)?;
    let process = session.exec(one_host(session, &request.host)?, exec, &input)?;
    if !request.keep_stdin {
        session.end_input(process)?;
    }
    if request.background {
        return Ok(state(session, process));
    }
    let timed_out = !ends_by(session, process, deadline(session, request.timeout))?;
    if timed_out {
        session.signal(process, SIGKILL)?;
        ends_by(session, process, session.now() + DYING)?;
    }
    let mut reply = with_output(session, process, [0, 0])?;
    reply["timed_out"] = json!(timed_out);
    Ok(reply)
}

fn ends_by(session: &mut Session<'_, '_>, process: Process, time: Time) -> Result<bool, Denial> {
    Ok(session.run(Goal::Exit(&[process]), time)? == Reached::Goal)
}
