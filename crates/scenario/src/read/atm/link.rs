//! ATM links, and the events that change them.

use netlapse_atm::{CELL_BITS, Change, Line, LineChange, Link};
use netlapse_units::{Probability, Rate, Span};

use super::output::ATM_OUTPUT;
use super::{Fabric, MOST, output, rate};
use crate::keys::{Fields, keys};
use crate::read::direction::SIDES;
use crate::read::{link, process};
use crate::value::Value;
use crate::{Result, limits};

keys! {
    pub(super) const ATM_LINK = "an ATM link", with ATM_DIRECTION {
        /// The two ends: hosts, endpoints, ATM switches or groups.
        between: [text] => required,
        /// For results, captures, events and `via`. Default: a-b, after its ends.
        name: text,
        /// The line rate, of whole cells.
        rate: cell_rate,
        /// Settings from the first end to the second.
        forward: ATM_DIRECTION,
        /// Settings from the second end to the first.
        reverse: ATM_DIRECTION,
        /// Captures the link's cells. Default: false.
        pcap: bool,
    }

    const ATM_DIRECTION = "an ATM link's direction", with ATM_OUTPUT {
        /// One way.
        delay: time,
        /// The chance that a cell is lost. Default: 0%.
        loss: percent,
        /// The chance that one bit of a cell flips. Default: 0%.
        corrupt: percent,
    }
}

/// About the payload of OC-3.
pub const DEFAULT: Line = Line {
    rate: Rate::from_bits_per_second(365_000 * CELL_BITS),
    delay: Span::from_millis(1),
    loss: Probability::ZERO,
    corrupt: Probability::ZERO,
};

/// What a map says of a line. Its keys have been checked.
pub fn line(map: &Value) -> Result<LineChange> {
    Ok(LineChange {
        rate: map.get("rate").map(rate).transpose()?,
        delay: map.get("delay").map(Value::span).transpose()?,
        loss: map.get("loss").map(Value::quantity).transpose()?,
        corrupt: map.get("corrupt").map(Value::quantity).transpose()?,
    })
}

/// An event's `set`.
pub fn change(set: &Value) -> Result<Change> {
    let check = |map: &Value, more: &[&str]| {
        let is_known = |key| ["delay", "loss", "corrupt"].contains(&key) || more.contains(&key);
        let entries = map.entries("a map, such as `{delay: 50ms}`")?;
        let stray = entries.iter().find(|it| !is_known(&it.key));
        let message =
            "an ATM link can change its `rate`, and either way its `delay`, `loss` and `corrupt`";
        stray.map_or_else(|| line(map), |it| Err(it.value.error(message)))
    };
    let both = check(set, &["rate", "forward", "reverse"])?;
    let mut changes = [both; 2];
    for (side, change) in SIDES.into_iter().zip(&mut changes) {
        if let Some(own) = set.get(side).map(|it| check(it, &[])).transpose()? {
            change.delay = own.delay.or(both.delay);
            change.loss = own.loss.or(both.loss);
            change.corrupt = own.corrupt.or(both.corrupt);
        }
    }
    match changes == [LineChange::default(); 2] {
        true => Err(set.error("`set` needs something to change, such as `{delay: 50ms}`")),
        false => Ok(Change::Set(changes)),
    }
}

impl Fabric<'_, '_> {
    /// Adds one link, or one for each member of a group at its ends.
    pub(super) fn links(&mut self, value: &Value) -> Result<()> {
        let fields = ATM_LINK.read(value)?;
        let ends = link::between(&fields)?;
        let written = fields.optional("name", process::file_name)?;
        let usual = format!("{}-{}", ends[0].text("a name")?, ends[1].text("a name")?);
        let group = written.as_ref().unwrap_or(&usual);
        self.expand(value, ends, |fabric, value, ends, index| {
            let [a, b] = ends.map(|node| &fabric.settings.nodes[node].name);
            let name = match (&written, index) {
                (Some(name), Some(index)) => format!("{name}{index}"),
                (Some(name), None) => name.clone(),
                (None, _) => format!("{a}-{b}"),
            };
            let (id, place) = (fabric.settings.links.len(), value.place);
            limits::check_count(id + 1, MOST, "ATM links", place)?;
            (fabric.file_names.declare("name", &name, place, Some(id)))
                .map_err(|error| error.help("give this link another `name`"))?;
            if index == Some(1) {
                fabric.file_names.declare("name", group, place, None)?;
            }
            let fields = ATM_LINK.read(value)?;
            let mut link = Link {
                name,
                group: index.map(|_| group.clone()),
                ends,
                lines: [fabric.line.with(line(value)?); 2],
                outputs: ends.map(|node| fabric.outputs[node]),
                pcap: fields.or("pcap", false, Value::bool)?,
            };
            refine(&mut link, value, &fields)?;
            fabric.settings.links.push(link);
            Ok(())
        })
    }
}

fn refine(link: &mut Link, value: &Value, fields: &Fields) -> Result<()> {
    let no_switch = "is for the ports of switches, and none sends here";
    if link.outputs == [None; 2] {
        super::refuse(fields, &ATM_OUTPUT.names(), no_switch)?;
    }
    for (end, side) in SIDES.into_iter().enumerate() {
        let blank = Value::blank(value.place);
        let own = fields.get(side).unwrap_or(&blank);
        let own_fields = ATM_DIRECTION.read(own)?;
        link.lines[end] = link.lines[end].with(line(own)?);
        match &mut link.outputs[end] {
            Some(it) => *it = output::complete(output::read(own, output::read(value, *it)?)?),
            None => super::refuse(&own_fields, &ATM_OUTPUT.names(), no_switch)?,
        }
    }
    Ok(())
}
