//! New settings for links and clocks.

use netlapse_units::{Ratio, Span};

use crate::keys::{Fields, keys};
use crate::read::direction::{self, DIRECTION, SETTABLE, SIDES};
use crate::value::Value;
use crate::{Action, NodeId, Result, Scenario, Setting};

keys! {
    pub(super) const SET = "an event's `set`", with SETTABLE {
        /// Settings from the first end to the second.
        forward: SETTABLE,
        /// Settings from the second end to the first.
        reverse: SETTABLE,
    }
}

/// Ten percent, the most that Linux's own clock can be tuned by.
const MOST_DRIFT_PPB: u64 = 100_000_000;

/// The change, and then for each link the one back to its own settings.
pub fn set(scenario: &Scenario, links: Vec<usize>, value: &Value) -> Result<Vec<Action>> {
    let settings = settings(value)?;
    let back = |&link: &usize| Action::Set {
        links: vec![link],
        settings: [0, 1].map(|side| {
            let own = &scenario.links[link].directions[side];
            settings[side]
                .iter()
                .map(|it| own.setting_like(it))
                .collect()
        }),
    };
    let mut actions = Vec::from_iter(links.iter().map(back));
    actions.insert(0, Action::Set { links, settings });
    Ok(actions)
}

pub fn clock(hosts: Vec<NodeId>, fields: &Fields, subject: &Value) -> Result<Action> {
    if fields.get("step").or(fields.get("drift")).is_none() {
        return Err(subject.error("`clock` needs `step` or `drift`"));
    }
    Ok(Action::Clock {
        hosts,
        step: fields.or("step", 0, step)?,
        drift: fields.optional("drift", drift)?,
    })
}

fn settings(value: &Value) -> Result<[Vec<Setting>; 2]> {
    for key in DIRECTION.own.iter().map(|it| it.name) {
        if let Some(fixed) = value.get(key) {
            return Err(fixed.error(format!("`{key}` cannot change during a run")));
        }
    }
    let fields = SET.read(value)?;
    let both = direction::settings(&fields)?;
    let mut settings = [both.clone(), both];
    for (side, settings) in SIDES.into_iter().zip(&mut settings) {
        if let Some(own) = fields.get(side) {
            settings.extend(direction::settings(&SETTABLE.read(own)?)?);
        }
    }
    if settings.iter().all(Vec::is_empty) {
        return Err(value.error("`set` needs something to change, such as `{delay: 50ms}`"));
    }
    Ok(settings)
}

/// The sign of a value, and the rest of it.
fn signed(value: &Value, what: &str) -> Result<(i64, Value)> {
    let text = value.text(what)?.trim();
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    Ok((sign, Value::scalar(value.place, rest, true)))
}

fn step(value: &Value) -> Result<i64> {
    let (sign, size) = signed(value, "a time, such as `-2s`")?;
    let nanos = size.span().map(Span::as_nanos)?;
    Ok(sign * i64::try_from(nanos).expect("times are bounded"))
}

fn drift(value: &Value) -> Result<i64> {
    let what = "a drift from `-100000ppm` to `100000ppm`, in steps of `0.001ppm`";
    let (sign, size) = signed(value, what)?;
    let ppm = size.as_text().and_then(|text| text.strip_suffix("ppm"));
    let millionths = ppm.and_then(|ppm| ppm.parse().ok()).map(Ratio::millionths);
    let ppb = millionths.filter(|it| it % 1000 == 0).map(|it| it / 1000);
    match ppb {
        Some(ppb @ ..=MOST_DRIFT_PPB) => Ok(sign * ppb.cast_signed()),
        _ => Err(value.expected(what)),
    }
}
