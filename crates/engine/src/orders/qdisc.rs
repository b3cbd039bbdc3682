//! Puts the queue of a host's card into the agent's terms.

use netlapse_agent as agent;
use netlapse_net::Card;
use netlapse_scenario::{Aqm, Codel, Queue, Red, Threshold};
use netlapse_units::{Probability, Span};

const ETHERNET_HEADER: u32 = 14;

pub fn of(card: &Card) -> agent::Queue {
    if card.classes[0].is_none() {
        return leaf(card).into();
    }
    let quantum = |weight: u16| u32::from(weight) * (card.mtu + ETHERNET_HEADER);
    let classes = card
        .classes
        .map(|class| class.map_or((0, 0), |it| (it.code_points, it.weight.map_or(0, quantum))));
    let each = leaf(card);
    agent::Queue::Classes(agent::Classes { classes, each })
}

fn leaf(card: &Card) -> agent::Leaf {
    let frame = card.mtu + ETHERNET_HEADER;
    let bytes = card.queue.bytes(frame.into());
    let packets = narrow(bytes / u64::from(frame)).max(1);
    let codel = |codel: Codel| agent::Codel {
        packets,
        target_micros: micros(codel.target),
        interval_micros: micros(codel.interval),
        ecn: card.ecn,
    };
    agent::Leaf::Managed(match (card.aqm, card.queue) {
        (None, Queue::Packets(packets)) => return agent::Leaf::Packets(packets),
        (None, Queue::Bytes(_)) => return agent::Leaf::Bytes(bytes),
        (Some(Aqm::Codel(it)), _) => agent::Aqm::Codel(codel(it)),
        (Some(Aqm::FqCodel { codel: it, flows }), _) => agent::Aqm::FqCodel {
            codel: codel(it),
            flows,
            quantum: frame,
        },
        (Some(Aqm::Step(threshold)), _) => agent::Aqm::Step {
            limit: narrow(bytes),
            threshold: match threshold {
                Threshold::Length(length) => narrow(length.bytes(frame.into())),
                Threshold::Wait(wait) => narrow(
                    u128::from(wait.as_nanos()) * u128::from(card.rate.bits_per_second())
                        / 8_000_000_000,
                ),
            },
        },
        (Some(Aqm::DualPi2(it)), _) => agent::Aqm::DualPi2(agent::DualPi2 {
            packets,
            target_micros: micros(it.target),
            update_micros: micros(it.update()),
            gains: it.gains().map(|gain| narrow(gain * 256 / 1_000_000).max(1)),
            threshold_micros: micros(it.threshold),
        }),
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

fn micros(span: Span) -> u32 {
    narrow(span.as_nanos().div_ceil(1000))
}

fn narrow(value: impl TryInto<u32>) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}
