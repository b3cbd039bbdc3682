//! `netlapse control`: the control server on standard input and output.

use std::time::Duration;

use netlapse_session::control::{Client, converse, last_reply};

use crate::driven::{Origin, drive, read_input};
use crate::exit::{Failure, Status};
use crate::terminal::print;

struct Standard;

impl Client for Standard {
    fn read(&mut self, patience: Duration) -> Option<Vec<u8>> {
        read_input(patience)
    }

    fn write(&mut self, line: &str) -> Result<(), Failure> {
        print(line)
    }
}

pub fn control(origin: &Origin) -> Result<Status, Failure> {
    let ended = origin.open().and_then(|driven| {
        drive(&driven, "control", origin.common.quiet, |session, out| {
            converse(session, out, &mut Standard)
        })
    });
    let (line, status) = last_reply(ended);
    print(&line).map(|()| status)
}
