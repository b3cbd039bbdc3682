//! `netlapse shell`.

mod keyboard;
mod pace;
mod relay;

use std::io::{self, IsTerminal};
use std::time::Instant;

use clap::Args;
use netlapse_engine::{Command, Denial, End, Exec, Session};
use netlapse_scenario::NodeId;
use netlapse_session::host_named;

use crate::driven::{Origin, drive};
use crate::exit::{Failure, Status};
use crate::terminal::tell;
use pace::Pace;
use relay::Relay;

/// The prompt shows the guest's time of day, which by default is the virtual time.
const INTERACTIVE: &str = r#"command -v bash >/dev/null || exec sh -i
export PROMPT_COMMAND='_now=${EPOCHREALTIME:--1.000}
printf -v _now "%(%T)T.%.3s" "${_now%.*}" "${_now#*.}"'
export PS1='[$_now] \h:\W\$ '
exec bash --norc"#;

/// As a shell gives them.
const NOT_STARTED: u8 = 127;
const SIGNALLED: u8 = 128;

#[derive(Debug, Args)]
pub struct Arguments {
    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    wish: Wish,
}

#[derive(Debug, Args)]
struct Wish {
    /// The host to open a terminal on
    host: String,
    /// How fast virtual time moves while a command runs on a terminal: a multiple of real time, or
    /// `max` [default: 1, and up to 64 while the command is silent]
    #[arg(long, value_name = "RATIO", value_parser = speed)]
    speed: Option<f64>,
    /// Run this instead of a shell, and exit with its status. A single word goes to `sh -c`
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

fn speed(text: &str) -> Result<f64, &'static str> {
    match text.parse() {
        _ if text == "max" => Ok(f64::MAX),
        Ok(speed) if (0.001..=f64::MAX).contains(&speed) => Ok(speed),
        _ => Err("expected a number from 0.001 up, or `max`"),
    }
}

/// Returns the exit status.
pub fn shell(Arguments { origin, wish }: Arguments) -> Result<u8, Failure> {
    let quiet = origin.common.quiet;
    let driven = origin.open()?;
    let host = host_named(driven.scenario(), &wish.host).map_err(|it| Status::Usage.because(it))?;
    let mut result = Ok(0);
    let conclusion = drive(&driven, "shell", quiet, |session, _| {
        result = match wish.visit(session, host, quiet) {
            Ok(code) => Ok(code),
            Err(Denial::Refused(why)) => Err(Status::Usage.because(why)),
            Err(Denial::Over(why)) => Err(Status::ExpectationMissed.because(why)),
            Err(Denial::Ended(ending)) => return Err(ending),
        };
        Ok(())
    })?;
    match conclusion.status()? {
        Status::Success | Status::ExpectationMissed => result,
        status => Ok(status as u8),
    }
}

impl Wish {
    fn visit(
        &self,
        session: &mut Session<'_, '_>,
        host: NodeId,
        quiet: bool,
    ) -> Result<u8, Denial> {
        let (has_keyboard, is_shell) = (io::stdin().is_terminal(), self.command.is_empty());
        let on_terminal = has_keyboard && (is_shell || io::stdout().is_terminal());
        let window = on_terminal.then(keyboard::window);
        let term = std::env::var("TERM").ok().filter(|_| on_terminal);
        let exec = Exec {
            command: match &self.command[..] {
                [] if on_terminal => Command::Shell(INTERACTIVE.to_owned()),
                [] => Command::Argv(vec!["sh".to_owned()]),
                [script] => Command::Shell(script.clone()),
                argv => Command::Argv(argv.to_vec()),
            },
            env: Vec::from_iter(term.map(|term| ("TERM".to_owned(), term))),
            cwd: None,
            user: None,
            terminal: window,
        };
        let mut relay = Relay {
            process: session.exec(host, exec, &[])?,
            window,
            input_is_open: on_terminal || !has_keyboard,
            pace: Pace::new(self.speed, Instant::now()),
            shown: [0, 0],
        };
        if !relay.input_is_open {
            session.end_input(relay.process)?;
        }
        if on_terminal && is_shell && !quiet {
            tell(&format!(
                "netlapse: on {} at {}. Time moves only while a command runs. Ctrl-D or Ctrl-] leaves.\n",
                self.host,
                session.now()
            ));
        }
        let raw = on_terminal.then(keyboard::Raw::enter).transpose()?;
        let end = relay.run(session);
        drop(raw);
        Ok(match end? {
            None => {
                tell("\n");
                0
            }
            Some(End::Exit(code)) => code,
            Some(End::Signal(signal)) => SIGNALLED + signal,
            Some(End::NotStarted(cause)) => {
                tell(&format!("error: {cause}\n"));
                NOT_STARTED
            }
            Some(End::Crashed) => {
                let why = format!("{} has crashed, as the scenario's events say", self.host);
                return Err(Denial::Over(why));
            }
        })
    }
}
