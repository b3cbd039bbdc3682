//! The conversation with one client.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use netlapse_engine::{Denial, Ending, Session};
use serde_json::{Value, json};

use super::request::Request;
use super::{describe, serve};
use crate::driven::CHECK_INTERVAL;
use crate::folder::CONTROL_LOG;
use crate::run::Conclusion;
use crate::status::{Failure, Status};

/// Room for the most input that a request may carry, however it is escaped.
const LONGEST_LINE: usize = 128 << 20;

pub trait Client {
    /// What it sends within `patience`, which may be nothing. `None` at its end.
    fn read(&mut self, patience: Duration) -> Option<Vec<u8>>;

    fn write(&mut self, line: &str) -> Result<(), Failure>;
}

/// The line that tells a client how its run has ended, and the exit status.
pub fn last_reply(ended: Result<Conclusion, Failure>) -> (String, Status) {
    let (status, error, summary) = match ended.and_then(|it| Ok((it.status()?, it.summary))) {
        Ok((status, summary)) => (status, summary.error.clone(), Some(summary)),
        Err(failure) => (failure.status, Some(failure.message), None),
    };
    let mut last = match status {
        Status::Success | Status::ExpectationMissed => json!({"ok": true}),
        Status::Usage => denied("scenario", &error.unwrap_or_default()),
        Status::Machine => denied("failed", &error.unwrap_or_default()),
        Status::Interrupted => denied("interrupted", "the run was interrupted"),
    };
    last["closed"] = json!(true);
    last["status"] = json!(status as u8);
    last["summary"] = json!(summary);
    (format!("{last}\n"), status)
}

fn denied(kind: &str, message: &str) -> Value {
    json!({"ok": false, "error": kind, "message": message})
}

/// Drives a run, whose output folder is `out`, until the client closes it or leaves.
pub fn converse(
    session: &mut Session<'_, '_>,
    out: &Path,
    client: &mut dyn Client,
) -> Result<(), Ending> {
    let path = out.join(CONTROL_LOG);
    let cannot_log = |error| Ending::Failed(format!("cannot write {}: {error}", path.display()));
    // A branch has inherited the requests that led to its checkpoint.
    let log = File::options().append(true).create(true).open(&path);
    let (mut log, mut unread) = (log.map_err(cannot_log)?, Vec::new());
    reply(session, client, Ok(describe::greeting(session, out)))?;
    while let Some(line) = next_line(session, client, &mut unread)? {
        if line.trim_ascii().is_empty() {
            continue;
        }
        let result = match serde_json::from_slice(&line) {
            Ok(Request::Close {}) => break,
            Ok(request) => serve::serve(session, request),
            Err(error) => Err(Denial::Refused(format!("bad request: {error}"))),
        };
        if !matches!(result, Err(Denial::Refused(_))) {
            let logged = log.write_all(&[line.trim_ascii(), b"\n"].concat());
            logged.map_err(cannot_log)?;
        }
        reply(session, client, result)?;
    }
    Ok(())
}

fn reply(
    session: &Session<'_, '_>,
    client: &mut dyn Client,
    result: Result<Value, Denial>,
) -> Result<(), Ending> {
    let mut reply = match result {
        Ok(mut reply) => {
            reply["ok"] = json!(true);
            reply
        }
        Err(Denial::Refused(why)) => denied("refused", &why),
        Err(Denial::Over(why)) => denied("over", &why),
        Err(Denial::Ended(ending)) => return Err(ending),
    };
    reply["time_ns"] = json!(session.now().as_nanos());
    Ok(client.write(&format!("{reply}\n"))?)
}

/// `None` at the end of the input.
fn next_line(
    session: &mut Session<'_, '_>,
    client: &mut dyn Client,
    unread: &mut Vec<u8>,
) -> Result<Option<Vec<u8>>, Ending> {
    let mut searched = 0;
    loop {
        session.check()?;
        if let Some(end) = unread[searched..].iter().position(|&byte| byte == b'\n') {
            return Ok(Some(unread.drain(..=searched + end).collect()));
        }
        searched = unread.len();
        if searched > LONGEST_LINE {
            return Err(Ending::Refused(
                "a request is longer than 128 MiB".to_owned(),
            ));
        }
        match client.read(CHECK_INTERVAL) {
            Some(bytes) => unread.extend(bytes),
            None => return Ok(Some(std::mem::take(unread)).filter(|rest| !rest.is_empty())),
        }
    }
}
