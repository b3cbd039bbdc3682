//! The `explore` section.

use super::events::Directory;
use super::process::command;
use crate::keys::keys;
use crate::value::Value;
use crate::{Exploring, Harm, Result, Scenario};

keys! {
    pub(super) const EXPLORE = "`explore`" {
        /// The hosts that faults may hit. Default: every host with a daemon.
        targets: (text),
        /// The kinds of fault. Default: all but `disk-errors` and `corrupt`.
        faults: (text),
        /// When faults begin. Default: when every daemon is ready.
        start: time,
        /// The time in which faults fall. Default: 20s.
        for: time,
        /// The most targets that are harmed at one time. Default: all.
        at_once: integer,
        /// The time from the end of all faults to the checks. Default: 10s.
        settle: time,
        /// Commands that must then exit with 0.
        check: (CHECK),
    }

    const CHECK = "a check" {
        /// The host to run it on, or a group for each member.
        host: (text) => required,
        /// A string for `/bin/sh -c`, or a list as argv.
        cmd: command => required,
    }
}

pub fn explore(scenario: &Scenario, section: &Value) -> Result<Exploring> {
    let (fields, directory) = (EXPLORE.read(section)?, Directory::new(scenario));
    let checks = fields.list("check", |check| {
        let fields = CHECK.read(check)?;
        let cmd = command(fields.required("cmd")?)?;
        let hosts = directory.hosts(fields.required("host")?)?.into_iter();
        Ok(Vec::from_iter(hosts.map(|host| (host, cmd.clone()))))
    })?;
    let kinds = |_| fields.list("faults", |it| it.choice(&Harm::NAMES));
    Ok(Exploring {
        targets: fields.optional("targets", |it| directory.hosts(it))?,
        faults: fields.optional("faults", kinds)?,
        start: fields.optional("start", Value::time)?,
        span: fields.optional("for", |it| it.positive_span("`for`"))?,
        at_once: fields.optional("at_once", |it| it.integer(1..=scenario.host_count().max(1)))?,
        settle: fields.optional("settle", Value::span)?,
        checks: checks.concat(),
    })
}
