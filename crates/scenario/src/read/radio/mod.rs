//! The `radios` section.

pub(super) mod measure;
mod motion;
mod signal;

use std::collections::HashSet;

use netlapse_radio::{Access, Propagation, Settings, trace::TraceError};
use netlapse_units::Span;

use self::motion::{MOBILITY, PLACEMENT};
use self::signal::PROPAGATION;
use super::Reader;
use crate::data::DataFile;
use crate::keys::{Fields, keys};
use crate::value::{Entry, Value};
use crate::{Error, NodeId, Radio, Result, limits, names};

keys! {
    pub(super) const RADIO = "a radio" {
        /// Hosts or groups.
        members: (text) => required,
        /// Everyone within this distance hears, as in 120m.
        range: text,
        /// In place of `range`: a model or a file.
        propagation: text | PROPAGATION,
        /// A rate, or a map from signal levels to rates. Default: 11Mbit.
        rate: rate | {rate},
        /// The chance of losing a frame, or a map from signal levels to chances. Default: 0%.
        loss: percent | {percent},
        /// 802.11 contention, or none. Default: dcf.
        mac: "dcf" | "ideal",
        /// From a frame's last bit until the receiving host has it.
        delay: time,
        /// How many frames may wait in a member's card. Default: 100.
        queue: integer,
        /// From 1280. Default: 1500.
        mtu: integer,
        /// Where members are.
        placement: PLACEMENT,
        /// How members move.
        mobility: MOBILITY,
        /// Captures the channel's frames. Default: false.
        pcap: bool,
    }
}

const MOST_RADIOS: usize = 1_000;
const DEFAULT_QUEUE: u32 = 100;
const MOST_QUEUE: u32 = 1_000_000;
/// IPv6 is always on, and needs this much.
const LEAST_MTU: u32 = 1_280;

impl Reader<'_> {
    pub(super) fn radios(&mut self, section: &Value) -> Result<()> {
        let entries = section.entries("a map from names to radios")?;
        limits::check_count(entries.len(), MOST_RADIOS, "radios", section.place)?;
        for entry in entries.iter().filter(|entry| !entry.value.is_null()) {
            self.check_radio_name(entry)?;
            let radio = self.radio(entry)?;
            let weight = size_of_val(&radio.settings.motions[..]);
            self.budget.spend(weight, entry.place)?;
            self.scenario.radios.push(radio);
        }
        Ok(())
    }

    /// Links and radios share the summary and the folder of captures.
    fn check_radio_name(&self, Entry { key, place, .. }: &Entry) -> Result<()> {
        names::check_file_name(key, *place)?;
        let links = self.scenario.links.iter().map(|it| (&it.name, it.place));
        let radios = self.scenario.radios.iter().map(|it| (&it.name, it.place));
        match (links.chain(radios)).find(|(name, _)| name.eq_ignore_ascii_case(key)) {
            Some((name, other)) => {
                let message = format!("a link or a radio is already called `{name}`");
                Err(Error::at(*place, message).clashing_with(other))
            }
            None => Ok(()),
        }
    }

    fn radio(&self, Entry { key, place, value }: &Entry) -> Result<Radio> {
        let fields = RADIO.read(value)?;
        let members = self.radio_members(fields.required("members")?)?;
        let propagation = signal::propagation(&fields, &self.scenario.folder, members.len())?;
        let access = fields.or("mac", Access::Dcf, |mac| {
            mac.choice(&[("dcf", Access::Dcf), ("ideal", Access::Ideal)])
        })?;
        let default_delay = match access {
            Access::Dcf => Span::from_micros(10),
            Access::Ideal => Span::from_millis(1),
        };
        let settings = Settings {
            access,
            rates: signal::rates(&fields, &propagation)?,
            losses: signal::losses(&fields, &propagation)?,
            delay: fields.or("delay", default_delay, |delay| {
                delay.positive_span("a radio's delay")
            })?,
            queue: fields.or("queue", DEFAULT_QUEUE, |it| it.integer(1..=MOST_QUEUE))?,
            mtu: fields.or("mtu", 1_500, |mtu| mtu.integer(LEAST_MTU..=65_535))?,
            motions: match propagation {
                Propagation::Table { .. } => refuse_places(&fields).map(|()| Vec::new())?,
                _ => motion::motions(&self.scenario, &members, &fields)?,
            },
            propagation,
        };
        Ok(Radio {
            name: key.to_string(),
            place: *place,
            members,
            settings,
            pcap: fields.or("pcap", false, Value::bool)?,
        })
    }

    fn radio_members(&self, list: &Value) -> Result<Vec<NodeId>> {
        let (mut members, mut seen) = (Vec::new(), HashSet::new());
        for item in list.items() {
            let target = (self.names).find("host", item.text("a name")?, item.place)?;
            for &id in self.members(target) {
                let node = &self.scenario.nodes[id];
                if node.host().is_none() {
                    let name = &node.name;
                    return Err(item.error(format!("`{name}` is no host, so it has no radio")));
                }
                if !seen.insert(id) {
                    return Err(item.error(format!("`{}` is a member twice", node.name)));
                }
                members.push(id);
            }
        }
        match members.is_empty() {
            true => Err(list.error("a radio needs at least one member")),
            false => Ok(members),
        }
    }
}

fn refuse_places(fields: &Fields) -> Result<()> {
    let given = fields.get("placement").or(fields.get("mobility"));
    given.map_or(Ok(()), |value| {
        Err(value.error("places have no effect when a file gives the path losses"))
    })
}

fn parse_file<T>(file: &DataFile, parse: impl Fn(&str) -> Result<T, TraceError>) -> Result<T> {
    parse(file.text()).map_err(|error| file.error_at(error.line, error.cause))
}

fn wrong_count(file: &DataFile, nodes: usize, members: usize) -> Error {
    let message =
        format!("the number of its nodes is {nodes}, but of the radio's members {members}");
    (file.error(message)).help("a file's node ids, sorted, stand for the members in order")
}
