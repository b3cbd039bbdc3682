//! Events that stop packets one way, signal a process or harm a disk.

use netlapse_units::Span;

use super::directory::Directory;
use crate::keys::{Fields, keys};
use crate::value::Value;
use crate::{Action, Block, DiskChange, Failing, Result, signal};

keys! {
    pub(super) const BLOCK = "a block" {
        /// The hosts whose packets are stopped.
        from: (text) => required,
        /// The hosts that they do not reach.
        to: (text) => required,
        /// Delivers them when the block ends. Default: false.
        hold: bool,
    }

    pub(super) const DISK_SET = "a disk's `set`" {
        /// The time that each request takes from now on.
        latency: time,
        /// The rate of its transfers from now on.
        rate: rate,
        /// The requests that fail: `reads`, `writes`, `flushes`, or `none`.
        fail: (text),
    }

    pub(super) const CORRUPT = "`corrupt`" {
        /// The files, as in `/data/wal/*`; `**` stands for any folders.
        file: text => required,
        /// How many of their bits to flip. Default: 1.
        bits: integer,
    }
}

const SIGKILL: u8 = 9;
const SIGCONT: u8 = 18;
const SIGSTOP: u8 = 19;
const MOST_BITS: u32 = 65_536;

/// `hold` may stand in the block or beside it.
pub fn block(directory: &Directory, event: &Fields, value: &Value) -> Result<Block> {
    let fields = BLOCK.read(value)?;
    let from = directory.hosts(fields.required("from")?)?;
    let mut to = directory.hosts(fields.required("to")?)?;
    to.retain(|host| !from.contains(host));
    if to.is_empty() {
        return Err(value.error("`to` needs a host that is not in `from`"));
    }
    let holds = fields.get("hold").or(event.get("hold"));
    let holds = holds.map_or(Ok(false), Value::bool)?;
    Ok(Block { from, to, holds })
}

/// With the action that ends it.
pub fn kill(directory: &Directory, fields: &Fields, value: &Value) -> Result<[Action; 2]> {
    let what = "a signal, such as `SIGKILL`";
    let number = |it: &Value| signal::number(it.text(what)?).ok_or_else(|| it.expected(what));
    let signal = fields.or("signal", SIGKILL, number)?;
    match (fields.get("for"), fields.get("restart"), signal) {
        (_, Some(restart), SIGSTOP | SIGCONT) => {
            let error = restart.error("this signal ends no process, so none can `restart`");
            return Err(error.help("`for` continues a process after `SIGSTOP`"));
        }
        (Some(span), ..) if signal != SIGSTOP => {
            let error = span.error("with `kill`, `for` is for `SIGSTOP`");
            return Err(error.help("`restart` starts a process again after it has ended"));
        }
        _ => {}
    }
    let (processes, restart) = (
        directory.processes(value)?,
        fields.optional("restart", Value::span)?,
    );
    let action = |(signal, restart): (u8, Option<Span>)| Action::Kill {
        processes: processes.clone(),
        signal,
        restart,
    };
    Ok([(signal, restart), (SIGCONT, None)].map(action))
}

/// With the action that ends it, if any can.
pub fn disk(directory: &Directory, event: &Fields, value: &Value) -> Result<Vec<Action>> {
    let (nodes, hosts) = (&directory.scenario.nodes, directory.hosts(value)?);
    let has_none = |&&id: &&usize| nodes[id].host().is_some_and(|it| it.disk.is_none());
    if let Some(&id) = hosts.iter().find(has_none) {
        return Err(value.error(format!("`{}` has no `disk`", nodes[id].name)));
    }
    let (kind, details) = event.one_of(&["set", "corrupt"])?;
    if kind == "corrupt" {
        let fields = CORRUPT.read(details)?;
        let written = fields.required("file")?;
        let files = written.text("a path, such as `/data/wal/*`")?.to_owned();
        if !files.starts_with('/') {
            return Err(written.expected("an absolute path"));
        }
        glob::Pattern::new(&files).map_err(|it| written.error(it.msg))?;
        let bits = fields.or("bits", 1, |it| it.integer(1..=MOST_BITS))?;
        return Ok(vec![Action::Corrupt { hosts, files, bits }]);
    }
    let fields = DISK_SET.read(details)?;
    let change = DiskChange {
        latency: fields.optional("latency", Value::span)?,
        rate: fields.optional("rate", Value::quantity)?,
        failing: fields.optional("fail", failing)?,
    };
    if details.entries("")?.is_empty() {
        return Err(details.error("`set` needs something to change, such as `{latency: 2s}`"));
    }
    let action = |change| Action::Disk {
        hosts: hosts.clone(),
        change,
    };
    Ok([Some(change), None].map(action).into())
}

fn failing(value: &Value) -> Result<Failing> {
    let kinds = ["reads", "writes", "flushes", "none"].map(|it| (it, it));
    let named = value.items().iter().map(|it| it.choice(&kinds));
    let named = named.collect::<Result<Vec<_>>>()?;
    Ok(Failing {
        reads: named.contains(&"reads"),
        writes: named.contains(&"writes"),
        flushes: named.contains(&"flushes"),
    })
}
