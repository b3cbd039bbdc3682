//! Joins this process's standard streams to a command's, and moves virtual time for it.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use netlapse_engine::{Denial, End, Goal, Process, Reached, Session, Window};
use netlapse_session::CHECK_INTERVAL;
use netlapse_units::Time;

use super::keyboard;
use super::pace::Pace;
use crate::driven::read_input;

/// Ctrl-], as in telnet.
const ESCAPE: u8 = 0x1d;

pub struct Relay {
    pub process: Process,
    /// The size of its terminal, if it has one. Time stands still while that waits for a key.
    pub window: Option<Window>,
    pub input_is_open: bool,
    pub pace: Pace,
    /// How much of its standard output and error has been shown.
    pub shown: [u64; 2],
}

impl Relay {
    /// Returns how the command ended, or `None` if the user left it.
    pub fn run(&mut self, session: &mut Session<'_, '_>) -> Result<Option<End>, Denial> {
        let (own, mut at_prompt) = ([self.process], false);
        let goal = match self.window {
            Some(_) => Goal::Prompt(self.process),
            None => Goal::Exit(&own),
        };
        loop {
            session.check()?;
            let listens =
                self.input_is_open && (self.window.is_some() || !session.is_behind(own[0]));
            let wait = self.pace.wait(Instant::now());
            let input = match (listens, at_prompt) {
                (false, _) => Some(Vec::new()),
                (true, true) => read_input(CHECK_INTERVAL),
                (true, false) => read_input(wait.min(CHECK_INTERVAL)),
            };
            if self.window.is_some() && input.as_ref().is_none_or(|it| it.contains(&ESCAPE)) {
                return Ok(None);
            }
            let stirred = self.pass_in(session, input)?;
            if !stirred && (at_prompt || (listens && wait > CHECK_INTERVAL)) {
                continue;
            }

            let began = Instant::now();
            let reached = session.run(goal, session.now() + self.pace.step);
            self.pass_out(session)?;
            at_prompt = reached? == Reached::Goal;
            if let Some((_, end)) = session.progression(self.process).ended {
                // So that the run ends at a time which does not depend on the steps.
                if let Err(ended @ Denial::Ended(_)) = session.run(Goal::Exit(&own), Time::MAX) {
                    return Err(ended);
                }
                return self.pass_out(session).map(|()| Some(end));
            }
            match self.input_is_open {
                true if listens => self.pace.stepped_in_time(began, Instant::now()),
                // When the rest of a file arrives must not depend on real time.
                true => self.pace.stepped_freely(Duration::ZERO),
                false => self.pace.stepped_freely(began.elapsed()),
            }
        }
    }

    /// Returns whether there was anything to pass on.
    fn pass_in(
        &mut self,
        session: &mut Session<'_, '_>,
        input: Option<Vec<u8>>,
    ) -> Result<bool, Denial> {
        let window = self.window.map(|_| keyboard::window());
        let resized = window.filter(|_| window != self.window);
        if let Some(window) = resized {
            self.window = resized;
            session.resize(self.process, window)?;
        }
        match input {
            Some(bytes) if bytes.is_empty() && resized.is_none() => return Ok(false),
            Some(bytes) => session.input(self.process, &bytes)?,
            None => {
                self.input_is_open = false;
                session.end_input(self.process)?;
            }
        }
        self.pace.note_input(Instant::now());
        Ok(true)
    }

    fn pass_out(&mut self, session: &Session<'_, '_>) -> Result<(), Denial> {
        for (is_error, shown) in [false, true].into_iter().zip(&mut self.shown) {
            let bytes = session.output(self.process, is_error, *shown)?;
            if bytes.is_empty() {
                continue;
            }
            *shown += bytes.len() as u64;
            self.pace.note_output(Instant::now());
            let (mut stdout, mut stderr) = (io::stdout(), io::stderr());
            let stream: &mut dyn Write = if is_error { &mut stderr } else { &mut stdout };
            match stream.write_all(&bytes).and_then(|()| stream.flush()) {
                // A reader that has left interrupts the run.
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    let why = format!("cannot pass on the command's output: {error}");
                    return Err(io::Error::other(why).into());
                }
                _ => {}
            }
        }
        Ok(())
    }
}
