//! The keys that describe one direction of a link, in `links` and in an event's `set`.

use netlapse_units::{Probability, Size, Span};

use super::Reader;
use super::classes::{CLASS, classes};
use super::trace::TRACE;
use crate::keys::{Fields, keys};
use crate::value::Value;
use crate::{Aqm, Buffer, BurstLoss, Codel, Direction, DualPi2, NodeId, Queue, Red, Result};
use crate::{Setting, Threshold};

keys! {
    pub(super) const SETTABLE = "a direction in an event's `set`" {
        /// One way. Default: 1ms.
        delay: time,
        /// Counts the Ethernet header and payload. Default: 1Gbit.
        rate: rate,
        /// The chance that a frame is lost. Default: 0%.
        loss: percent,
        /// The queue's room, in packets or as a size. Default: 1000.
        queue: integer | size,
        /// Each frame's delay is uniform within this of `delay`. Default: 0s.
        jitter: time,
        /// Frames may overtake each other. Default: false.
        reorder: bool,
        /// Gilbert-Elliott loss.
        burst_loss: BURST_LOSS | "none",
        /// Frames to lose, numbered from 1.
        drop: (integer),
        /// The chance that a frame arrives twice. Default: 0%.
        duplicate: percent,
        /// The chance that one bit of a packet is flipped. Default: 0%.
        corrupt: percent,
    }

    pub(super) const DIRECTION = "a link's direction", with SETTABLE {
        /// The largest Ethernet payload. Default: 1500.
        mtu: integer,
        /// Which frames `loss` applies to: all, or those with a payload. Default: all.
        loss_of: "all" | "payload",
        /// Active queue management. Default: none, for drop-tail.
        aqm: "none" | "codel" | "fq_codel" | "red" | "dualpi2" | CODEL | FQ_CODEL | RED | STEP | DUALPI2,
        /// `aqm` marks the packets that allow it, in place of dropping them. Default: false.
        ecn: bool,
        /// A Mahimahi trace file that gives the capacity, or files for that, delay and loss.
        trace: text | TRACE,
        /// Queues chosen by DSCP: the strict ones in order, then the weighted ones.
        classes: (CLASS) | "none",
    }

    const BURST_LOSS = "`burst_loss`" {
        /// Each frame's chance to start a burst.
        enter: percent => required,
        /// Each frame's chance to end one.
        leave: percent => required,
        /// The chance of loss within a burst. Default: 100%.
        loss: percent,
    }

    const CODEL = "CoDel" {
        /// The algorithm.
        kind: "codel" => required,
        /// The queueing delay to aim for. Default: 5ms.
        target: time,
        /// How long the delay may stay above the target. Default: 100ms.
        interval: time,
    }

    const FQ_CODEL = "FQ-CoDel" {
        /// The algorithm.
        kind: "fq_codel" => required,
        /// The queueing delay to aim for. Default: 5ms.
        target: time,
        /// How long the delay may stay above the target. Default: 100ms.
        interval: time,
        /// How many queues flows are hashed into. Default: 1024.
        flows: integer,
    }

    const RED = "RED" {
        /// The algorithm.
        kind: "red" => required,
        /// The mean length at which drops begin. Default: a third of `max`.
        min: integer | size,
        /// The mean length at which they reach `probability`. Default: a quarter of `queue`.
        max: integer | size,
        /// The chance of a drop at `max`. Default: 10%.
        probability: percent,
    }

    const STEP = "step marking" {
        /// The algorithm.
        kind: "step" => required,
        /// It marks while the queue holds more: in frames, as a size or as a time.
        threshold: integer | size | time => required,
    }

    const DUALPI2 = "DualPI2" {
        /// The algorithm.
        kind: "dualpi2" => required,
        /// The delay that the classic queue aims for. Default: 15ms.
        target: time,
        /// The delay at which the L4S queue marks. Default: 1ms.
        threshold: time,
        /// The longest round trip for which it is stable. Default: 100ms.
        max_rtt: time,
    }
}

pub(super) const SIDES: [&str; 2] = ["forward", "reverse"];

const LEAST_MTU: u32 = 68;
const MOST_MTU: u32 = 65_535;
/// Linux's queues count bytes in 32 bits.
const MOST_QUEUE_BYTES: u64 = 2 << 30;
/// Linux's RED keeps its average in 32 bits, scaled by the weight.
const MOST_RED_BYTES: u64 = u32::MAX as u64 >> Red::WEIGHT_LOG;

impl Reader<'_> {
    /// One direction: its own keys under `side`, else the link's, else the defaults.
    pub(super) fn direction(
        &mut self,
        link: &Fields,
        side: &str,
        sender: NodeId,
    ) -> Result<Direction> {
        let own = link.optional(side, |own| DIRECTION.read(own))?;
        let layers = || [Some(link), own.as_ref()].into_iter().flatten();
        let last = |key| layers().filter_map(|fields| fields.get(key)).next_back();
        let mut direction = Direction::default();
        let sender = &self.scenario.nodes[sender];
        // The buffer is the limit, and with PFC its headroom comes on top.
        if let Some(buffer) = sender.buffer {
            direction.queue = Queue::Bytes(match buffer.lossless {
                0 => buffer.size,
                _ => Size::from_bytes(Buffer::MOST_BYTES),
            });
        }
        for fields in layers() {
            settings(fields)?.iter().for_each(|it| direction.apply(it));
            direction.mtu = fields.or("mtu", direction.mtu, |mtu| {
                mtu.integer(LEAST_MTU..=MOST_MTU)
            })?;
            direction.spares_empty = fields.or("loss_of", direction.spares_empty, |it| {
                it.choice(&[("all", false), ("payload", true)])
            })?;
            direction.ecn = fields.or("ecn", direction.ecn, Value::bool)?;
        }
        let frame = direction.full_frame();
        if sender
            .buffer
            .is_some_and(|it| it.threshold(0).min(it.size.bytes()) < frame)
        {
            return Err(link.required("between")?.error(format!(
                "the `buffer` of `{}` gives a queue no room for one full frame of {frame}B",
                sender.name
            )));
        }
        if let Some(trace) = last("trace").filter(|it| !it.is_word("none")) {
            self.follow_trace(trace, &mut direction)?;
        }
        direction.classes = last("classes").map_or(Ok(Vec::new()), classes)?;
        if let Some((key, problem)) = conflict(&direction) {
            let value = last(key).expect("the defaults are in no conflict");
            return Err(value.error(problem));
        }
        match (last("aqm"), last("ecn")) {
            // `none` may keep `ecn`, so that `--set` can switch between kinds.
            (Some(value), _) => direction.aqm = aqm(value, &direction)?,
            (None, Some(ecn)) if direction.ecn => {
                return Err(ecn.error("`ecn` has no effect without `aqm`"));
            }
            (None, _) => {}
        }
        if let Some(Aqm::Step(_) | Aqm::DualPi2(_)) = direction.aqm {
            if let Some(ecn) = last("ecn").filter(|_| !direction.ecn) {
                return Err(ecn.error("this kind of `aqm` always marks"));
            }
            direction.ecn = true;
        }
        Ok(direction)
    }
}

/// The keys of `fields` that an event can also set.
pub(super) fn settings(fields: &Fields) -> Result<Vec<Setting>> {
    type Read = fn(&Value) -> Result<Setting>;
    let readers: [(&str, Read); 10] = [
        ("delay", |it| {
            it.positive_span("a link's delay").map(Setting::Delay)
        }),
        ("rate", |it| it.quantity().map(Setting::Rate)),
        ("loss", |it| it.quantity().map(Setting::Loss)),
        ("queue", |it| queue(it).map(Setting::Queue)),
        ("jitter", |it| it.span().map(Setting::Jitter)),
        ("reorder", |it| it.bool().map(Setting::Reorder)),
        ("burst_loss", |it| burst_loss(it).map(Setting::BurstLoss)),
        ("drop", |it| frame_numbers(it).map(Setting::Drop)),
        ("duplicate", |it| it.quantity().map(Setting::Duplicate)),
        ("corrupt", |it| it.quantity().map(Setting::Corrupt)),
    ];
    let present = readers
        .iter()
        .filter_map(|(key, read)| fields.get(key).map(read));
    present.collect()
}

/// A key whose value does not go with the others, and why.
pub(super) fn conflict(direction: &Direction) -> Option<(&'static str, String)> {
    let Direction { delay, jitter, .. } = direction;
    let frame = direction.full_frame();
    match direction.queue {
        Queue::Bytes(size) if size.bytes() < frame => Some((
            "queue",
            format!("a queue of {size} cannot hold one full frame of {frame}B"),
        )),
        _ if jitter >= delay => Some((
            "jitter",
            format!("a jitter of {jitter} either way needs a delay above that, not {delay}"),
        )),
        _ => None,
    }
}

fn queue(value: &Value) -> Result<Queue> {
    if value.as_integer().is_some() {
        return value.integer(1..=u32::MAX).map(Queue::Packets);
    }
    let size = value.quantity_in(Size::from_bytes(1)..=Size::from_bytes(MOST_QUEUE_BYTES));
    size.map(Queue::Bytes)
        .map_err(|error| error.help("a queue is a plain number of packets, or a size"))
}

fn burst_loss(value: &Value) -> Result<Option<BurstLoss>> {
    if value.is_word("none") {
        return Ok(None);
    }
    value.entries("`none`, or a map such as `{enter: 1%, leave: 25%}`")?;
    let fields = BURST_LOSS.read(value)?;
    Ok(Some(BurstLoss {
        enter: fields.required("enter")?.quantity()?,
        leave: fields.required("leave")?.quantity()?,
        loss: fields.or("loss", Probability::ONE, Value::quantity)?,
    }))
}

fn frame_numbers(value: &Value) -> Result<Vec<u64>> {
    let numbers = value.items().iter().map(|item| item.integer(1..=u64::MAX));
    let mut numbers = numbers.collect::<Result<Vec<_>>>()?;
    numbers.sort_unstable();
    numbers.dedup();
    Ok(numbers)
}

fn aqm(value: &Value, direction: &Direction) -> Result<Option<Aqm>> {
    type Read = fn(&Value, &Direction) -> Result<Option<Aqm>>;
    let kinds: [(&str, Read); 6] = [
        ("none", |_, _| Ok(None)),
        ("codel", |map, _| {
            Ok(Some(Aqm::Codel(codel(&CODEL.read(map)?)?)))
        }),
        ("fq_codel", |map, _| {
            let fields = FQ_CODEL.read(map)?;
            Ok(Some(Aqm::FqCodel {
                codel: codel(&fields)?,
                flows: fields.or("flows", 1024, |flows| flows.integer(1..=65_536))?,
            }))
        }),
        ("red", |map, direction| {
            Ok(Some(Aqm::Red(red(map, direction)?)))
        }),
        ("step", |map, direction| {
            Ok(Some(Aqm::Step(step(map, direction)?)))
        }),
        ("dualpi2", |map, _| Ok(Some(Aqm::DualPi2(dual_pi2(map)?)))),
    ];
    let map = value.or_map_of("kind");
    let missing =
        || map.error("`aqm` needs `kind`: `codel`, `fq_codel`, `red`, `step` or `dualpi2`");
    map.get("kind").ok_or_else(missing)?.choice(&kinds)?(&map, direction)
}

fn codel(fields: &Fields) -> Result<Codel> {
    // Linux's CoDel counts about a microsecond at a time, in 32 bits.
    let span = |value: &Value| value.quantity_in(Span::from_micros(2)..=Span::from_secs(4));
    Ok(Codel {
        target: fields.or("target", Span::from_millis(5), span)?,
        interval: fields.or("interval", Span::from_millis(100), span)?,
    })
}

fn red(map: &Value, direction: &Direction) -> Result<Red> {
    let (fields, frame) = (RED.read(map)?, direction.full_frame());
    let bytes = |value: &Value| Ok(queue(value)?.bytes(frame));
    let room = direction.queue.bytes(frame);
    let max = fields.or("max", (room / 4).min(MOST_RED_BYTES), bytes)?;
    let min = fields.or("min", max / 3, bytes)?;
    let most = room.min(MOST_RED_BYTES);
    if min >= max || max > most {
        return Err(map.error(format!(
            "RED needs `min` below `max`, and `max` within {most}B here: they are {min}B and {max}B"
        )));
    }
    let tenth = Probability::from_parts(Probability::SCALE / 10).expect("it is below one");
    Ok(Red {
        min: Size::from_bytes(min),
        max: Size::from_bytes(max),
        probability: fields.or("probability", tenth, Value::quantity)?,
    })
}

fn step(map: &Value, direction: &Direction) -> Result<Threshold> {
    let value = STEP.read(map)?.required("threshold")?;
    if let Ok(wait) = value.span() {
        return Ok(Threshold::Wait(wait));
    }
    let what = "a number of frames, a size or a time";
    let length = queue(value).map_err(|_| value.expected(what))?;
    let [bytes, room] = [length, direction.queue].map(|it| it.bytes(direction.full_frame()));
    match bytes < room {
        true => Ok(Threshold::Length(length)),
        false => {
            Err(value.error("the `queue` is full before it gets this long, so none is marked"))
        }
    }
}

fn dual_pi2(map: &Value) -> Result<DualPi2> {
    let fields = DUALPI2.read(map)?;
    let span = |key, least, millis| {
        let range = Span::from_micros(least)..=Span::from_secs(4);
        fields.or(key, Span::from_millis(millis), |it| it.quantity_in(range))
    };
    Ok(DualPi2 {
        target: span("target", 10, 15)?,
        threshold: span("threshold", 1, 1)?,
        max_rtt: span("max_rtt", 100, 100)?,
    })
}
