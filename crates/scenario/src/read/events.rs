//! The `events` section, and files that hold only events.

use std::collections::{HashMap, HashSet};

use netlapse_atm::Change;
use netlapse_units::{Ratio, Span, Time};

use super::direction::{self, DIRECTION, SETTABLE, SIDES};
use crate::keys::{Fields, keys};
use crate::value::{Kind, Value};
use crate::{Action, Event, NodeId, Place, Result, Scenario, Setting, names};

keys! {
    pub(super) const EVENT = "an event" {
        /// When it happens.
        at: time => required,
        /// The links that `set` changes.
        link: (text),
        /// New settings for `link`.
        set: SET,
        /// Links that lose their carrier.
        down: (text),
        /// Links that get it back.
        up: (text),
        /// Two or more sides, each of hosts, that cannot reach each other.
        partition: [(text)],
        /// Ends every partition.
        heal: "all",
        /// Hosts whose power is cut.
        crash: (text),
        /// Crashed hosts to start again.
        boot: (text),
        /// Hosts to freeze.
        pause: (text),
        /// How long `pause` lasts.
        for: time,
        /// Hosts whose clocks `step` and `drift` change.
        clock: (text),
        /// Moves the calendar; may be negative.
        step: time,
        /// Makes the clock run too fast, as in 50ppm; may be negative.
        drift: text,
    }

    const SET = "an event's `set`", with SETTABLE {
        /// Settings from the first end to the second.
        forward: SETTABLE,
        /// Settings from the second end to the first.
        reverse: SETTABLE,
    }

    const EVENT_FILE = "a file of events" {
        /// Faults and changes at given times.
        events: (EVENT) => required,
    }
}

const KINDS: &[&str] = &[
    "link",
    "down",
    "up",
    "partition",
    "heal",
    "crash",
    "boot",
    "pause",
    "clock",
];

/// Keys that belong to one kind of event.
const DETAILS: [(&str, &str); 4] = [
    ("set", "link"),
    ("for", "pause"),
    ("step", "clock"),
    ("drift", "clock"),
];

/// Ten percent, the most that Linux's own clock can be tuned by.
const MOST_DRIFT_PPB: u64 = 100_000_000;

/// The events in a file of their own: a list, or a map with `events`.
pub fn items_of_file(root: &Value) -> Result<Vec<Value>> {
    if matches!(root.kind, Kind::List(_)) {
        return Ok(root.items().to_vec());
    }
    root.entries("a list of events")?;
    let root = super::without_extensions(root)?;
    Ok(EVENT_FILE.read(&root)?.required("events")?.items().to_vec())
}

/// Adds events, none of them before `earliest`, to those that the scenario has.
pub fn add(scenario: &mut Scenario, items: &[Value], earliest: Time) -> Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    let directory = Directory::new(scenario);
    let events = items.iter().map(|item| directory.event(item, earliest));
    let mut events = events.collect::<Result<Vec<_>>>()?;
    events.splice(..0, std::mem::take(&mut scenario.events));
    events.sort_by_key(|event| event.at);
    super::timeline::check(scenario, &mut events)?;
    scenario.events = events;
    Ok(())
}

pub fn hosts_named(scenario: &Scenario, name: &str) -> Result<Vec<NodeId>> {
    let name = Value::scalar(Place::default(), name, false);
    members("host", &Directory::new(scenario).hosts, &name)
}

type Members<'a> = HashMap<&'a str, Vec<usize>>;

/// What each name stands for.
struct Directory<'a> {
    scenario: &'a Scenario,
    hosts: Members<'a>,
    links: Members<'a>,
    atm_links: Members<'a>,
}

impl<'a> Directory<'a> {
    fn new(scenario: &'a Scenario) -> Self {
        let (mut hosts, mut links) = (Members::new(), Members::new());
        for (id, node, _) in (scenario.hosts()).filter(|it| Some(it.0) != scenario.volume_host) {
            hosts.insert(&node.name, vec![id]);
        }
        for group in &scenario.groups {
            if scenario.nodes[group.members[0]].host().is_some() {
                hosts.insert(&group.name, group.members.clone());
            }
        }
        for (id, link) in (scenario.links.iter().enumerate()).filter(|it| !scenario.is_hidden(it.1))
        {
            for name in link.group.iter().chain([&link.name]) {
                links.entry(name).or_default().push(id);
            }
        }
        let mut atm_links = Members::new();
        for (id, link) in scenario.atm.links.iter().enumerate() {
            for name in link.group.iter().chain([&link.name]) {
                atm_links.entry(name).or_default().push(id);
            }
        }
        Self {
            scenario,
            hosts,
            links,
            atm_links,
        }
    }

    fn event(&self, value: &Value, earliest: Time) -> Result<Event> {
        value.entries("an event, such as `{at: 10s, down: wan}`")?;
        let fields = EVENT.read(value)?;
        let written = fields.required("at")?;
        let at = written.time()?;
        if at < earliest {
            let message = format!("this event is at {at}, but the run goes on from {earliest}");
            return Err(written.error(message));
        }
        Ok(Event {
            at,
            place: value.place,
            action: self.action(&fields)?,
        })
    }

    fn action(&self, fields: &Fields) -> Result<Action> {
        let (kind, subject) = fields.one_of(KINDS)?;
        for (key, owner) in DETAILS {
            if let Some(value) = fields.get(key).filter(|_| owner != kind) {
                return Err(value.error(format!("`{key}` goes with `{owner}`, not `{kind}`")));
            }
        }
        let links = || self.links(subject);
        let mut named = subject.items().iter().filter_map(Value::as_text);
        let is_atm = named.any(|name| self.atm_links.contains_key(name))
            || (self.links.is_empty() && !self.atm_links.is_empty());
        let atm = |change| {
            members("ATM link", &self.atm_links, subject).map(|it| Action::Atm(it, change))
        };
        Ok(match kind {
            "link" if is_atm => atm(super::atm::change(fields.required("set")?)?)?,
            "down" if is_atm => atm(Change::Down)?,
            "up" if is_atm => atm(Change::Up)?,
            "link" => Action::Set {
                links: links()?,
                settings: settings(fields.required("set")?)?,
            },
            "down" => Action::Down(links()?),
            "up" => Action::Up(links()?),
            "partition" => Action::Partition(self.sides(subject)?),
            "heal" => subject.choice(&[("all", ())]).map(|()| Action::Heal)?,
            "crash" => Action::Crash(self.hosts(subject)?),
            "boot" => Action::Boot(self.hosts(subject)?),
            "pause" => Action::Pause {
                hosts: self.hosts(subject)?,
                span: fields.required("for")?.positive_span("a pause")?,
            },
            _ if fields.get("step").or(fields.get("drift")).is_none() => {
                return Err(subject.error("`clock` needs `step` or `drift`"));
            }
            _ => Action::Clock {
                hosts: self.hosts(subject)?,
                step: fields.or("step", 0, step)?,
                drift: fields.optional("drift", drift)?,
            },
        })
    }

    fn links(&self, value: &Value) -> Result<Vec<usize>> {
        members("link", &self.links, value).map_err(|error| {
            let is_radio = |name: &str| self.scenario.radios.iter().any(|it| it.name == name);
            let mut names = value.items().iter().filter_map(Value::as_text);
            match names.any(is_radio) {
                true => error.help("a radio is no link: `partition` its members, or move them"),
                false => error,
            }
        })
    }

    fn hosts(&self, value: &Value) -> Result<Vec<NodeId>> {
        let others = &self.scenario.nodes[self.scenario.host_count()..];
        members("host", &self.hosts, value).map_err(|error| {
            let is_other = |name: &str| others.iter().any(|node| node.name == name);
            match value
                .items()
                .iter()
                .filter_map(Value::as_text)
                .any(is_other)
            {
                true => error.help("routers and switches do not fail: take their links `down`"),
                false => error,
            }
        })
    }

    fn sides(&self, value: &Value) -> Result<Vec<Vec<NodeId>>> {
        if value.items().len() < 2 {
            return Err(value.error("a partition needs two sides or more, as in `[[a, b], [c]]`"));
        }
        let mut seen = HashSet::new();
        let side = |side: &Value| {
            let hosts = self.hosts(side)?;
            match hosts.iter().find(|&&host| !seen.insert(host)) {
                Some(&host) => {
                    let name = &self.scenario.nodes[host].name;
                    Err(side.error(format!("`{name}` is on two sides of this partition")))
                }
                None => Ok(hosts),
            }
        };
        value.items().iter().map(side).collect()
    }
}

/// All that a name, or a list of names, stands for; sorted and without repeats.
fn members(what: &str, known: &Members, value: &Value) -> Result<Vec<usize>> {
    let mut all = Vec::new();
    for item in value.items() {
        let name = item.text("a name")?;
        let unknown = || names::unknown(what, name, item.place, known.keys().copied());
        all.extend(known.get(name).ok_or_else(unknown)?);
    }
    if all.is_empty() {
        return Err(value.error(format!("this needs the name of a {what}")));
    }
    all.sort_unstable();
    all.dedup();
    Ok(all)
}

fn settings(value: &Value) -> Result<[Vec<Setting>; 2]> {
    for key in DIRECTION.own.iter().map(|it| it.name) {
        if let Some(fixed) = value.get(key) {
            return Err(fixed.error(format!("`{key}` cannot change during a run")));
        }
    }
    let fields = SET.read(value)?;
    let both = direction::settings(&fields)?;
    let mut settings = [both.clone(), both];
    for (side, settings) in SIDES.into_iter().zip(&mut settings) {
        if let Some(own) = fields.get(side) {
            settings.extend(direction::settings(&SETTABLE.read(own)?)?);
        }
    }
    if settings.iter().all(Vec::is_empty) {
        return Err(value.error("`set` needs something to change, such as `{delay: 50ms}`"));
    }
    Ok(settings)
}

/// The sign of a value, and the rest of it.
fn signed(value: &Value, what: &str) -> Result<(i64, Value)> {
    let text = value.text(what)?.trim();
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    Ok((sign, Value::scalar(value.place, rest, true)))
}

fn step(value: &Value) -> Result<i64> {
    let (sign, size) = signed(value, "a time, such as `-2s`")?;
    let nanos = size.span().map(Span::as_nanos)?;
    Ok(sign * i64::try_from(nanos).expect("times are bounded"))
}

fn drift(value: &Value) -> Result<i64> {
    let what = "a drift from `-100000ppm` to `100000ppm`, in steps of `0.001ppm`";
    let (sign, size) = signed(value, what)?;
    let ppm = size.as_text().and_then(|text| text.strip_suffix("ppm"));
    let millionths = ppm.and_then(|ppm| ppm.parse().ok()).map(Ratio::millionths);
    let ppb = millionths.filter(|it| it % 1000 == 0).map(|it| it / 1000);
    match ppb {
        Some(ppb @ ..=MOST_DRIFT_PPB) => Ok(sign * ppb.cast_signed()),
        _ => Err(value.expected(what)),
    }
}
