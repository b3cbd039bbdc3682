//! The `events` section, and files that hold only events.

mod actions;
mod changes;
mod directory;
mod faults;
mod keys;

use netlapse_units::{Span, Time};

use self::actions::actions;
use self::keys::{EVENT_FILE, WHEN};
use crate::keys::Fields;
use crate::value::{Kind, Value};
use crate::{Event, Result, Scenario, Trigger, Watch};
pub use directory::{Directory, hosts_named};
pub(super) use keys::EVENT;

/// From a line to its event. No host runs further ahead than this while one is awaited.
const USUAL_DELAY: Span = Span::from_millis(1);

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
    let (directory, mut events) = (Directory::new(scenario), scenario.events.clone());
    let mut triggers = Vec::new();
    for value in items {
        value.entries("an event, such as `{at: 10s, down: wan}`")?;
        let (fields, place) = (EVENT.read(value)?, value.place);
        let time = |written: &Value| match written.time()? {
            at if at < earliest => Err(written.error(format!(
                "this event is at {at}, but the run goes on from {earliest}"
            ))),
            at => Ok(at),
        };
        if let Some(when) = fields.get("when") {
            let armed = fields.or("at", earliest, time)?;
            triggers.push(trigger(scenario, &fields, when, armed)?);
            continue;
        } else if let Some(delay) = fields.get("delay") {
            return Err(delay.error("`delay` goes with `when`"));
        }
        let start = time(fields.required("at")?)?;
        for (later, action) in actions(&directory, &fields)? {
            let at = start + later;
            events.push(Event { at, place, action });
        }
    }
    scenario.triggers.extend(triggers);
    events.sort_by_key(|event| event.at);
    super::timeline::check(scenario, &mut events)?;
    scenario.events = events;
    Ok(())
}

fn trigger(scenario: &Scenario, event: &Fields, when: &Value, armed: Time) -> Result<Trigger> {
    if let Some(end) = event.get("end") {
        return Err(end.error("`end` needs a fixed time"));
    }
    let (fields, mut directory) = (WHEN.read(when)?, Directory::new(scenario));
    let written = fields.required("output")?;
    let pattern = written.text("a regular expression")?;
    super::process::compile(written, pattern)?;
    let processes = directory.processes(fields.required("process")?)?;
    let watch = |process| {
        directory.bind_that(process);
        let actions = actions(&directory, event)?;
        super::timeline::check_alone(scenario, &actions).map_err(|why| when.error(why))?;
        Ok(Watch { process, actions })
    };
    Ok(Trigger {
        place: when.place,
        armed,
        pattern: pattern.to_owned(),
        delay: event.or("delay", USUAL_DELAY, |it| it.positive_span("`delay`"))?,
        watches: processes.into_iter().map(watch).collect::<Result<_>>()?,
    })
}
