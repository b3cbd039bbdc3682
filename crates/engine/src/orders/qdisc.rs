//! Puts the queue of a host's card into the agent's terms.

use netlapse_agent as agent;
use netlapse_net::Card;
use netlapse_scenario::{Aqm, Codel, Queue, Red};
use netlapse_units::Probability;

const ETHERNET_HEADER: u32 = 14;

pub fn of(card: &Card) -> agent::Queue {
    let frame = card.mtu + ETHERNET_HEADER;
    let bytes = card.queue.bytes(frame.into());
    let codel = |codel: Codel| agent::Codel {
        packets: narrow(bytes / u64::from(frame)).max(1),
        target_micros: narrow(codel.target.as_nanos().div_ceil(1000)),
        interval_micros: narrow(codel.interval.as_nanos().div_ceil(1000)),
        ecn: card.ecn,
    };
    agent::Queue::Managed(match (card.aqm, card.queue) {
        (None, Queue::Packets(packets)) => return agent::Queue::Packets(packets),
        (None, Queue::Bytes(_)) => return agent::Queue::Bytes(bytes),
        (Some(Aqm::Codel(it)), _) => agent::Aqm::Codel(codel(it)),
        (Some(Aqm::FqCodel { codel: it, flows }), _) => agent::Aqm::FqCodel {
            codel: codel(it),
            flows,
            quantum: frame,
        },
        (Some(Aqm::Red(red)), _) => agent::Aqm::Red(agent::Red {
            limit: narrow(bytes),
            min: narrow(red.min.bytes()),
            max: narrow(red.max.bytes()),
            probability: narrow(
                (u128::from(red.probability.parts()) << 32) / u128::from(Probability::SCALE),
            ),
            weight_log: Red::WEIGHT_LOG.try_into().expect("it is small"),
            frame_time: u64::from(frame) * 8_000_000_000 / card.rate.bits_per_second(),
            ecn: card.ecn,
        }),
    })
}

fn narrow(value: impl TryInto<u32>) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}
