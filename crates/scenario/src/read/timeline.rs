//! Plays the events through, to refuse one that does not fit the state it would meet.

use std::collections::{HashMap, HashSet};

use netlapse_atm::Change;
use netlapse_units::{Span, Time};

use super::direction;
use crate::{Action, Direction, Error, Event, NodeId, Result, Scenario, Setting};

/// Also takes out of each event the members of a group that it does not fit. With triggers, only the
/// run can tell which those are.
pub fn check(scenario: &Scenario, events: &mut [Event]) -> Result<()> {
    let mut timeline = Timeline::new(scenario);
    let can_tell =
        |it: &&mut Event| scenario.triggers.is_empty() || matches!(it.action, Action::Set { .. });
    events
        .iter_mut()
        .filter(can_tell)
        .try_for_each(|Event { at, place, action }| {
            let played = timeline.play(*at, action);
            played.map_err(|problem| Error::at(*place, format!("at {at}, {problem}")))
        })
}

/// For the actions of a trigger.
pub fn check_alone(scenario: &Scenario, actions: &[(Span, Action)]) -> Result<(), String> {
    match actions.first() {
        Some((_, set @ Action::Set { .. })) => {
            Timeline::new(scenario).play(Time::ZERO, &mut set.clone())
        }
        _ => Ok(()),
    }
}

struct Timeline<'a> {
    scenario: &'a Scenario,
    down: HashSet<usize>,
    atm_down: HashSet<usize>,
    off: HashSet<NodeId>,
    paused_until: HashMap<NodeId, Time>,
    changed: HashMap<usize, [Direction; 2]>,
    partitioned: bool,
}

impl<'a> Timeline<'a> {
    fn new(scenario: &'a Scenario) -> Self {
        Self {
            scenario,
            down: HashSet::new(),
            atm_down: HashSet::new(),
            off: HashSet::new(),
            paused_until: HashMap::new(),
            changed: HashMap::new(),
            partitioned: false,
        }
    }

    fn play(&mut self, at: Time, action: &mut Action) -> Result<(), String> {
        let scenario = self.scenario;
        let link = |state| move |id: usize| format!("`{}` is {state}", scenario.links[id].name);
        let host = |state| move |id: usize| format!("`{}` is {state}", scenario.nodes[id].name);
        let atm = |state| move |id: usize| format!("`{}` is {state}", scenario.atm.links[id].name);
        match action {
            Action::Set { links, settings } => {
                links.iter().try_for_each(|&link| self.set(link, settings))
            }
            Action::Down(links) => keep(links, |id| self.down.insert(id), link("already down")),
            Action::Up(links) => keep(links, |id| self.down.remove(&id), link("already up")),
            Action::Atm(links, change) => match change {
                Change::Down => keep(links, |id| self.atm_down.insert(id), atm("already down")),
                Change::Up => keep(links, |id| self.atm_down.remove(&id), atm("already up")),
                Change::Set(_) => Ok(()),
            },
            Action::Partition(_) | Action::Block(_) => {
                self.partitioned = true;
                Ok(())
            }
            Action::Heal => match std::mem::take(&mut self.partitioned) {
                true => Ok(()),
                false => Err("there is no partition to heal".to_owned()),
            },
            Action::Crash(hosts) => {
                self.paused_until.retain(|id, _| !hosts.contains(id));
                keep(hosts, |id| self.off.insert(id), host("already off"))
            }
            Action::Boot(hosts) => keep(
                hosts,
                |id| self.off.remove(&id),
                host("already up: only a host that has crashed can boot"),
            ),
            Action::Pause { hosts, span } => {
                keep(hosts, |id| !self.off.contains(&id), host("off"))?;
                let overlaps = |&&id: &&NodeId| {
                    let before = self.paused_until.insert(id, at + *span);
                    before.is_some_and(|until| at < until)
                };
                let paused = hosts.iter().find(overlaps);
                paused.map_or(Ok(()), |&id| Err(host("still paused")(id)))
            }
            Action::Clock { hosts, .. } | Action::Exec { hosts, .. } => {
                keep(hosts, |id| !self.off.contains(&id), host("off"))
            }
            _ => Ok(()),
        }
    }

    fn set(&mut self, id: usize, settings: &[Vec<Setting>; 2]) -> Result<(), String> {
        let link = &self.scenario.links[id];
        let directions = (self.changed.entry(id)).or_insert_with(|| link.directions.clone());
        for (direction, settings) in directions.iter_mut().zip(settings) {
            settings.iter().for_each(|setting| direction.apply(setting));
            if let Some((_, problem)) = direction::conflict(direction) {
                return Err(format!("on `{}`, {problem}", link.name));
            }
        }
        Ok(())
    }
}

/// Keeps the members that `fits`. If none does, says what is wrong with the first.
fn keep(
    members: &mut Vec<usize>,
    mut fits: impl FnMut(usize) -> bool,
    problem: impl Fn(usize) -> String,
) -> Result<(), String> {
    let first = members[0];
    members.retain(|&member| fits(member));
    match members.is_empty() {
        true => Err(problem(first)),
        false => Ok(()),
    }
}
