//! The options of the qdiscs that manage their queue, as `linux/pkt_sched.h` has them.

use netlapse_agent::{Aqm, Codel, DualPi2, Red};

use super::message::Body;

/// CoDel and FQ-CoDel number their first four options alike.
const TARGET: u16 = 1;
const LIMIT: u16 = 2;
const INTERVAL: u16 = 3;
const ECN: u16 = 4;
const FLOWS: u16 = 5;
const QUANTUM: u16 = 6;

const RED_PARAMETERS: u16 = 1;
const RED_IDLE_TABLE: u16 = 2;
const RED_PROBABILITY: u16 = 3;
const RED_FLAGS: u16 = 4;
/// TC_RED_ECN and TC_RED_NODROP.
const ONLY_MARK: u32 = 1 | 8;

const DUAL_LIMIT: u16 = 1;
const DUAL_TARGET: u16 = 3;
const DUAL_UPDATE: u16 = 4;
const DUAL_ALPHA: u16 = 5;
const DUAL_BETA: u16 = 6;
const DUAL_THRESHOLD: u16 = 8;

/// The most halvings that the idle table can ask for.
const MOST_HALVINGS: u64 = 31;

/// The qdisc's kind and its options.
pub fn encode(aqm: Aqm) -> (&'static [u8], Vec<u8>) {
    let mut options = Body::default();
    let kind: &[u8] = match aqm {
        Aqm::Codel(settings) => {
            codel(&mut options, settings);
            b"codel\0"
        }
        Aqm::FqCodel {
            codel: settings,
            flows,
            quantum,
        } => {
            codel(&mut options, settings);
            if flows > 0 {
                options.attribute(FLOWS, &flows.to_ne_bytes());
            }
            options.attribute(QUANTUM, &quantum.to_ne_bytes());
            b"fq_codel\0"
        }
        Aqm::Red(settings) => {
            red(&mut options, settings);
            b"red\0"
        }
        Aqm::Step { limit, threshold } => {
            step(&mut options, limit, threshold);
            b"red\0"
        }
        Aqm::DualPi2(settings) => {
            dual_pi2(&mut options, settings);
            b"dualpi2\0"
        }
    };
    (kind, options.0)
}

fn codel(options: &mut Body, codel: Codel) {
    for (kind, value) in [
        (TARGET, codel.target_micros),
        (LIMIT, codel.packets),
        (INTERVAL, codel.interval_micros),
        (ECN, codel.ecn.into()),
    ] {
        options.attribute(kind, &value.to_ne_bytes());
    }
}

fn red(options: &mut Body, red: Red) {
    // The kernel keeps the thresholds, shifted by the weight, in 31 bits.
    let room = u8::try_from(red.max.leading_zeros().saturating_sub(1)).expect("it is below 32");
    let weight_log = red.weight_log.min(room);
    // An idle queue's average halves every ln 2 / weight frames.
    let half_life_micros = ((red.frame_time << weight_log) / 1443).max(1);
    let cell = (MOST_HALVINGS * half_life_micros).div_ceil(255);
    let cell_log = cell.next_power_of_two().ilog2().min(23) as u8;
    let halvings = |cells: u64| ((cells << cell_log) / half_life_micros).min(MOST_HALVINGS) as u8;

    // struct tc_red_qopt.
    let mut parameters = [red.limit, red.min, red.max].map(u32::to_ne_bytes).concat();
    parameters.extend([weight_log, 0, cell_log, red.ecn.into()]);
    options.attribute(RED_PARAMETERS, &parameters);
    options.attribute(RED_IDLE_TABLE, &(0..256).map(halvings).collect::<Vec<_>>());
    // Zero would stand for a default.
    options.attribute(RED_PROBABILITY, &red.probability.max(1).to_ne_bytes());
}

/// RED whose average is the queue itself, and whose two thresholds are one.
fn step(options: &mut Body, limit: u32, threshold: u32) {
    let above = threshold.saturating_add(1).min(i32::MAX.cast_unsigned());
    let parameters = [limit, above, above, 0].map(u32::to_ne_bytes).concat();
    options.attribute(RED_PARAMETERS, &parameters);
    options.attribute(RED_IDLE_TABLE, &[0; 256]);
    options.attribute(RED_FLAGS, &[ONLY_MARK.to_ne_bytes(); 2].concat());
}

fn dual_pi2(options: &mut Body, settings: DualPi2) {
    for (kind, value) in [
        (DUAL_LIMIT, settings.packets),
        (DUAL_TARGET, settings.target_micros),
        (DUAL_UPDATE, settings.update_micros),
        (DUAL_ALPHA, settings.gains[0]),
        (DUAL_BETA, settings.gains[1]),
        (DUAL_THRESHOLD, settings.threshold_micros),
    ] {
        options.attribute(kind, &value.to_ne_bytes());
    }
}
