//! What an event does, and what ends it.

use netlapse_atm::Change;
use netlapse_units::Span;

use super::directory::Directory;
use super::{changes, faults};
use crate::keys::Fields;
use crate::read::{atm, host, process};
use crate::value::Value;
use crate::{Action, Result};

/// Each kind of event, with the keys that may go with it.
const KINDS: [(&str, &[&str]); 17] = [
    ("link", &["set", "for"]),
    ("down", &["for"]),
    ("up", &[]),
    ("partition", &["for"]),
    ("block", &["hold", "for"]),
    ("heal", &[]),
    ("crash", &["restart"]),
    ("boot", &[]),
    ("kill", &["signal", "restart", "for"]),
    ("pause", &["for"]),
    ("clock", &["step", "drift"]),
    ("disk", &["set", "corrupt", "for"]),
    ("threads", &["schedule", "for"]),
    ("reseed", &[]),
    ("exec", &["cmd"]),
    ("cancel", &[]),
    ("end", &[]),
];

/// Each with its time from the event's.
pub fn actions(directory: &Directory, fields: &Fields) -> Result<Vec<(Span, Action)>> {
    let (kind, subject) = fields.one_of(&KINDS.map(|it| it.0))?;
    for &key in KINDS.iter().flat_map(|it| it.1) {
        let owners = KINDS.iter().filter(|it| it.1.contains(&key));
        let owners = Vec::from_iter(owners.map(|it| it.0));
        if let Some(value) = fields.get(key).filter(|_| !owners.contains(&kind)) {
            let owners = owners.join("` or `");
            return Err(value.error(format!("`{key}` goes with `{owners}`, not `{kind}`")));
        }
    }
    let mut all = with_ends(directory, fields, kind, subject)?.into_iter();
    let mut timed = Vec::from_iter(all.next().map(|it| (Span::ZERO, it)));
    let lasts = match kind {
        "crash" => fields.get("restart"),
        _ => fields.get("for").filter(|_| kind != "pause"),
    };
    if let Some(lasts) = lasts {
        let span = lasts.positive_span("this time")?;
        timed.extend(all.map(|it| (span, it)));
        if timed.len() == 1 {
            return Err(lasts.error("this cannot be undone, so it has no `for`"));
        }
    }
    Ok(timed)
}

/// The action, and then those that would undo it.
fn with_ends(
    directory: &Directory,
    fields: &Fields,
    kind: &str,
    subject: &Value,
) -> Result<Vec<Action>> {
    let (hosts, links) = (|| directory.hosts(subject), || directory.links(subject));
    if matches!(kind, "link" | "down" | "up")
        && let Some(links) = directory.atm_links(subject)?
    {
        let changes = match kind {
            "link" => vec![atm::change(fields.required("set")?)?],
            "down" => vec![Change::Down, Change::Up],
            _ => vec![Change::Up],
        };
        let action = |change| Action::Atm(links.clone(), change);
        return Ok(changes.into_iter().map(action).collect());
    }
    Ok(match kind {
        "link" => changes::set(directory.scenario, links()?, fields.required("set")?)?,
        "down" => vec![Action::Down(links()?), Action::Up(links()?)],
        "up" => vec![Action::Up(links()?)],
        "partition" => {
            let sides = directory.sides(subject)?;
            vec![Action::Partition(sides.clone()), Action::Rejoin(sides)]
        }
        "block" => {
            let block = faults::block(directory, fields, subject)?;
            vec![Action::Block(block.clone()), Action::Unblock(block)]
        }
        "heal" => vec![subject.choice(&[("all", ())]).map(|()| Action::Heal)?],
        "crash" => vec![Action::Crash(hosts()?), Action::Boot(hosts()?)],
        "boot" => vec![Action::Boot(hosts()?)],
        "kill" => faults::kill(directory, fields, subject)?.into(),
        "pause" => vec![Action::Pause {
            hosts: hosts()?,
            span: fields.required("for")?.positive_span("a pause")?,
        }],
        "clock" => vec![changes::clock(hosts()?, fields, subject)?],
        "disk" => faults::disk(directory, fields, subject)?,
        "threads" => {
            let (hosts, new) = (hosts()?, host::schedule(fields.required("schedule")?)?);
            let action = |schedule| Action::Schedule {
                hosts: hosts.clone(),
                schedule,
            };
            [Some(new), None].map(action).into()
        }
        "reseed" => vec![Action::Reseed(subject.integer(0..=u64::MAX)?)],
        "exec" => vec![Action::Exec {
            hosts: hosts()?,
            command: process::command(fields.required("cmd")?)?,
        }],
        "cancel" => vec![Action::Cancel(hosts()?)],
        _ => vec![Action::End {
            is_deadline: subject.choice(&[("stop", false), ("deadline", true)])?,
        }],
    })
}
