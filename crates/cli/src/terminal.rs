//! Output that, unlike `println!`, does not panic when nobody reads it.

use std::env;
use std::io::{self, ErrorKind, IsTerminal, Write};

use netlapse_session::{Failure, Status};

/// Clears the line that the cursor is on.
const ERASE: &str = "\r\x1b[K";

/// Writes to standard output. A reader that has left, as `head` does, is no error.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Status::Machine.because(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes to standard error.
pub fn tell(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Writes a line to standard error, in the place of any status line.
pub fn announce(line: &str) {
    interject("netlapse", line);
}

/// The same, with another word in front.
pub fn interject(word: &str, line: &str) {
    let erase = StatusLine::new().map_or("", |_| ERASE);
    tell(&format!("{erase}{word}: {line}\n"));
}

/// A line on standard error that is redrawn in place, and erased when dropped.
pub struct StatusLine {
    drawn: bool,
}

impl StatusLine {
    /// `None` unless standard error is a terminal.
    pub fn new() -> Option<Self> {
        let capable = io::stderr().is_terminal() && !env::var("TERM").is_ok_and(|it| it == "dumb");
        capable.then_some(Self { drawn: false })
    }

    pub fn show(&mut self, text: &str) {
        // Wrapping is off meanwhile: on a narrow terminal each redraw would add a line.
        tell(&format!("{ERASE}\x1b[?7l{text}\x1b[?7h"));
        self.drawn = true;
    }

    pub fn erase(&mut self) {
        if std::mem::take(&mut self.drawn) {
            tell(ERASE);
        }
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        self.erase();
    }
}
