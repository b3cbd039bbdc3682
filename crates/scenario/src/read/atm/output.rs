//! The keys of a switch's output ports. `atm`, a switch, a link and a direction each refine them.

use netlapse_atm::{Class, Feedback, Output, Queueing};
use netlapse_units::{Ratio, Span};

use super::{fraction, refuse};
use crate::Result;
use crate::keys::keys;
use crate::value::{Kind, Value};

keys! {
    pub(super) const ATM_OUTPUT = "a switch's output port" {
        /// How a switch's port queues cells. Default: per-class.
        queueing: "per-class" | "per-circuit" | "shared",
        /// The room in cells. Default: 5000, or 300 if shared.
        queue: integer | ATM_CLASSES,
        /// For weighted round robin between classes. Default: 400, 200, 1 and 0.
        weights: ATM_CLASSES,
        /// How a port steers ABR sources. Default: erica.
        feedback: "erica" | "eprca" | "efci" | "none" | ATM_FEEDBACK,
    }

    const ATM_CLASSES = "a map of ATM classes" {
        /// Constant bit rate.
        cbr: integer,
        /// Variable bit rate.
        vbr: integer,
        /// Available bit rate.
        abr: integer,
        /// Unspecified bit rate.
        ubr: integer,
    }

    const ATM_FEEDBACK = "`feedback`" {
        /// The algorithm.
        kind: "erica" | "eprca" | "efci" | "none" => required,
        /// For EPRCA: above this queue, no source speeds up. Default: two thirds of `high`.
        low: integer,
        /// For EPRCA and EFCI: from this queue on, sources slow down. Default: 300.
        high: integer,
        /// For ERICA: the share of the available capacity to fill. Default: 90%.
        target: text,
        /// For ERICA: the overload up to which it still evens rates out. Default: 10%.
        delta: text,
        /// For ERICA: how long it measures. Default: 500 cell times.
        interval: time,
    }
}

const MOST_CELLS: u32 = 10_000_000;
const SHARED_ROOM: u32 = 300;
const ROOM: u32 = 5_000;
const TARGET: Ratio = Ratio::from_millionths(900_000);
const DELTA: Ratio = Ratio::from_millionths(100_000);

/// Its room is left open until the queueing is known.
pub const DEFAULT: Output = Output {
    queueing: Queueing::PerClass,
    room: [0; 4],
    weights: [400, 200, 1, 0],
    feedback: Feedback::Erica {
        target: TARGET,
        delta: DELTA,
        interval: None,
    },
};

/// `output`, with what the map says. Its keys have been checked.
pub fn read(map: &Value, mut output: Output) -> Result<Output> {
    if let Some(queueing) = map.get("queueing") {
        output.queueing = queueing.choice(&[
            ("per-class", Queueing::PerClass),
            ("per-circuit", Queueing::PerCircuit),
            ("shared", Queueing::Shared),
        ])?;
    }
    match map.get("queue") {
        Some(room) if matches!(room.kind, Kind::Map(_)) => by_class(room, 1, &mut output.room)?,
        Some(room) => output.room = [room.integer(1..=MOST_CELLS)?; 4],
        None => {}
    }
    if let Some(weights) = map.get("weights") {
        by_class(weights, 0, &mut output.weights)?;
    }
    output.feedback = map.get("feedback").map_or(Ok(output.feedback), feedback)?;
    Ok(output)
}

pub fn complete(mut output: Output) -> Output {
    let usual = match output.queueing {
        Queueing::Shared => SHARED_ROOM,
        _ => ROOM,
    };
    output.room = output.room.map(|it| if it == 0 { usual } else { it });
    output
}

fn by_class(map: &Value, least: u32, numbers: &mut [u32; 4]) -> Result<()> {
    let fields = ATM_CLASSES.read(map)?;
    for (class, number) in Class::ALL.into_iter().zip(numbers) {
        *number = fields.or(class.name(), *number, |it| it.integer(least..=MOST_CELLS))?;
    }
    Ok(())
}

fn feedback(value: &Value) -> Result<Feedback> {
    let map = value.or_map_of("kind");
    let fields = ATM_FEEDBACK.read(&map)?;
    let kinds: [(&str, &[&str]); 4] = [
        ("erica", &["target", "delta", "interval"]),
        ("eprca", &["low", "high"]),
        ("efci", &["high"]),
        ("none", &[]),
    ];
    let (kind, own) = (fields.required("kind")?).choice(&kinds.map(|it| (it.0, it)))?;
    let mut others = ATM_FEEDBACK.names();
    others.retain(|key| *key != "kind" && !own.contains(key));
    let why = format!("has no effect on `{kind}`");
    refuse(&fields, &others, &why)?;
    let high = fields.or("high", 300, |it| it.integer(1..=MOST_CELLS))?;
    Ok(match kind {
        "erica" => Feedback::Erica {
            target: fields.or("target", TARGET, fraction)?,
            delta: fields.or("delta", DELTA, fraction)?,
            interval: fields.optional("interval", |it| {
                it.quantity_in(Span::from_micros(1)..=Span::from_secs(3_600))
            })?,
        },
        "eprca" => Feedback::Eprca {
            low: fields.or("low", high * 2 / 3, |it| it.integer(0..=high))?,
            high,
        },
        "efci" => Feedback::Efci { threshold: high },
        _ => Feedback::None,
    })
}
