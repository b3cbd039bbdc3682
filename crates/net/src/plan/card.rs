//! What a guest must know of a link.

use netlapse_scenario::{Action, Aqm, Class, Direction, Queue, Scenario, Setting};
use netlapse_units::{Probability, Rate};

/// The settings of a host's interface.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Card {
    pub carrier: bool,
    pub rate: Rate,
    pub mtu: u32,
    /// With `aqm`, `ecn` and `classes`, the guest's qdisc.
    pub queue: Queue,
    pub aqm: Option<Aqm>,
    pub ecn: bool,
    pub classes: [Option<Class>; Class::MOST],
    /// Frames may arrive damaged, so the guest cannot take their checksums on trust.
    pub verify_checksums: bool,
}

impl Card {
    /// One with carrier, and room for so many packets.
    pub fn plain(rate: Rate, mtu: u32, packets: u32) -> Self {
        Self {
            carrier: true,
            rate,
            mtu,
            queue: Queue::Packets(packets),
            aqm: None,
            ecn: false,
            classes: [None; Class::MOST],
            verify_checksums: false,
        }
    }

    pub(crate) fn new(sending: &Direction, carrier: bool, verify_checksums: bool) -> Self {
        // A card cannot follow a trace, so there the queue is in the network.
        let plain = Direction::default();
        let qdisc = sending.trace.map_or(sending, |_| &plain);
        Self {
            carrier,
            rate: sending.rate,
            mtu: sending.mtu,
            queue: qdisc.queue,
            aqm: qdisc.aqm,
            ecn: qdisc.ecn,
            classes: std::array::from_fn(|class| qdisc.classes.get(class).copied()),
            verify_checksums,
        }
    }
}

/// Whether any link ever damages a frame, which routers and hosts may then carry anywhere.
pub(super) fn corrupts(scenario: &Scenario) -> bool {
    let directions = scenario.links.iter().flat_map(|link| &link.directions);
    let settings = scenario
        .events
        .iter()
        .flat_map(|event| match &event.action {
            Action::Set { settings, .. } => &settings[..],
            _ => &[],
        });
    let later = settings.flatten().filter_map(|setting| match setting {
        Setting::Corrupt(chance) => Some(*chance),
        _ => None,
    });
    let mut chances = directions.map(|direction| direction.corrupt).chain(later);
    chances.any(|chance| chance != Probability::ZERO)
}
