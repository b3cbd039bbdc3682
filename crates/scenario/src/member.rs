//! How members of a group differ: `{{i}}`, `{{host}}`, `{each: ...}` and `{from, step}`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::rc::Rc;

use netlapse_units::{Probability, Rate, Ratio, Size, Span};

use crate::limits::VALUE_BYTES;
use crate::value::{Entry, Kind, Value};
use crate::{Error, Result};

const INDEX: &str = "i}}";
const HOST: &str = "host}}";

/// The node or link that a description is being read for.
pub struct Member<'a> {
    pub name: &'a str,
    /// From 1.
    pub index: usize,
    /// The size of the group; `None` outside one.
    pub count: Option<usize>,
}

impl Member<'_> {
    /// This member's copy of a description.
    pub fn fill(&self, value: &Value) -> Result<Value> {
        if let Some(choices) = each(value) {
            return self.fill(self.pick(value, choices)?);
        }
        if let Some((from, step)) = progression(value) {
            self.group_size(value, "step")?;
            let text = advance(&self.fill(from)?, &self.fill(step)?, self.index - 1)?;
            return Ok(Value::scalar(value.place, &text, true));
        }
        let kind = match &value.kind {
            Kind::Scalar { text, quoted } => Kind::Scalar {
                text: self.fill_text(text),
                quoted: *quoted,
            },
            Kind::List(items) => {
                let items = items.iter().map(|item| self.fill(item));
                Kind::List(Rc::new(items.collect::<Result<_>>()?))
            }
            Kind::Map(entries) => {
                let entries = entries.iter().map(|entry| self.fill_entry(entry));
                Kind::Map(Rc::new(entries.collect::<Result<_>>()?))
            }
        };
        Ok(Value {
            place: value.place,
            kind,
        })
    }

    /// Says which member an error is about, where earlier ones were fine.
    pub fn blame(&self, error: Error) -> Error {
        match self.index {
            1 => error,
            _ => error.help(format!("this is for the member `{}`", self.name)),
        }
    }

    fn fill_entry(&self, entry: &Entry) -> Result<Entry> {
        Ok(Entry {
            key: self.fill_text(&entry.key),
            place: entry.place,
            value: self.fill(&entry.value)?,
        })
    }

    fn fill_text(&self, text: &Rc<str>) -> Rc<str> {
        if !has_template(text) {
            return text.clone();
        }
        let (mut filled, mut done) = (String::new(), 0);
        for (start, marks, word) in templates(text) {
            filled += &text[done..start];
            done = start + 2 + marks + word.len();
            match (marks, word) {
                (0, INDEX) => filled += &self.index.to_string(),
                (0, _) => filled += self.name,
                _ => filled.extend(["{{", &text[start + 3..done]]),
            }
        }
        (filled + &text[done..]).into()
    }

    fn pick<'a>(&self, value: &Value, choices: &'a [Value]) -> Result<&'a Value> {
        let (given, count) = (choices.len(), self.group_size(value, "each")?);
        if given != count {
            let message =
                format!("`each` needs one value a member: it has {given} for a group of {count}");
            return Err(value.error(message));
        }
        Ok(&choices[self.index - 1])
    }

    fn group_size(&self, value: &Value, key: &str) -> Result<usize> {
        self.count.ok_or_else(|| {
            value
                .error(format!("`{key}` works only in a group or a group's link"))
                .help("`count` makes a group")
        })
    }
}

/// Where each `{{i}}` and `{{host}}` starts, how many `!` follow its braces, and its end. Filling
/// takes away one `!`, in place of putting in a value.
fn templates(text: &str) -> impl Iterator<Item = (usize, usize, &'static str)> {
    text.match_indices('{').filter_map(|(start, _)| {
        let inside = text[start..].strip_prefix("{{")?;
        let rest = inside.trim_start_matches('!');
        let word = [INDEX, HOST].into_iter().find(|it| rest.starts_with(it))?;
        Some((start, inside.len() - rest.len(), word))
    })
}

pub fn has_template(text: &str) -> bool {
    templates(text).next().is_some()
}

/// What to write in a host so that it gets this text.
pub fn literal(text: &str) -> String {
    let (mut written, mut done) = (String::new(), 0);
    for (start, ..) in templates(text) {
        written.extend([&text[done..start], "{{!"]);
        done = start + 2;
    }
    written + &text[done..]
}

/// No member's copy weighs less, so a group that is far too large can be refused unexpanded.
pub fn least_weight(value: &Value) -> usize {
    if let Some(choices) = each(value) {
        return choices.iter().map(least_weight).min().unwrap_or(0);
    }
    let of_entry = |entry: &Entry| VALUE_BYTES + least_weight(&entry.value);
    match &value.kind {
        Kind::List(items) => items.iter().map(least_weight).sum(),
        Kind::Map(entries) if progression(value).is_none() => entries.iter().map(of_entry).sum(),
        Kind::Scalar { text, .. } if !has_template(text) => value.weight(),
        _ => VALUE_BYTES,
    }
}

/// The list in `{each: [...]}`.
pub fn each(value: &Value) -> Option<&[Value]> {
    match (&value.kind, &value.get("each")?.kind) {
        (Kind::Map(entries), Kind::List(choices)) if entries.len() == 1 => Some(choices),
        _ => None,
    }
}

fn progression(value: &Value) -> Option<(&Value, &Value)> {
    match &value.kind {
        Kind::Map(entries) if entries.len() == 2 => value.get("from").zip(value.get("step")),
        _ => None,
    }
}

/// A kind of quantity that can be stepped, seen as its integer.
struct Scale {
    read: fn(&Value) -> Result<u64>,
    write: fn(u64) -> Option<String>,
}

const SCALES: [Scale; 5] = [
    Scale {
        read: |value| value.quantity().map(Span::as_nanos),
        write: |nanos| Some(Span::from_nanos(nanos).to_string()),
    },
    Scale {
        read: |value| value.quantity().map(Rate::bits_per_second),
        write: |bits| (bits > 0).then(|| Rate::from_bits_per_second(bits).to_string()),
    },
    Scale {
        read: |value| value.quantity().map(Size::bytes),
        write: |bytes| Some(Size::from_bytes(bytes).to_string()),
    },
    Scale {
        read: |value| value.quantity().map(Probability::parts),
        write: |parts| Some(Probability::from_parts(parts)?.to_string()),
    },
    Scale {
        read: |value| value.quantity().map(Ratio::millionths),
        write: |millionths| Some(Ratio::from_millionths(millionths).to_string()),
    },
];

/// `from` plus `steps` times `step`, as text.
fn advance(from: &Value, step: &Value, steps: usize) -> Result<String> {
    let (start, stride) = (from.text("a value to start from")?, step.text("a step")?);
    let offset = |stride: i128| stride.checked_mul(steps.try_into().ok()?);
    let (ip, prefix) = start.split_at(start.find('/').unwrap_or(start.len()));
    let text = if let (Some(start), Some(stride)) = (from.as_integer(), step.as_integer()) {
        offset(stride)
            .and_then(|offset| start.checked_add(offset))
            .map(|sum| sum.to_string())
    } else if let Ok(ip) = ip.parse() {
        let stride = step
            .as_integer()
            .ok_or_else(|| step.expected("a number of addresses"))?;
        offset(stride)
            .and_then(|offset| advance_ip(ip, offset))
            .map(|ip| format!("{ip}{prefix}"))
    } else {
        let size = Value::scalar(step.place, stride.trim_start_matches('-'), true);
        let sign = if stride.starts_with('-') { -1 } else { 1 };
        // The step names the kind, so that `from: 0` gets the mend for a missing unit.
        let fits = |value| SCALES.iter().find(|scale| (scale.read)(value).is_ok());
        let with_unit = if step.as_integer().is_some() {
            from
        } else {
            &size
        };
        let scale = fits(with_unit).ok_or_else(|| with_unit.expected("a number or a quantity"))?;
        let (start, stride) = ((scale.read)(from)?, (scale.read)(&size)?);
        let sum = offset(sign * i128::from(stride)).map(|offset| i128::from(start) + offset);
        sum.and_then(|sum| (scale.write)(sum.try_into().ok()?))
    };
    text.ok_or_else(|| {
        step.error(format!(
            "{steps} steps of `{stride}` from `{start}` go out of range"
        ))
    })
}

fn advance_ip(ip: IpAddr, offset: i128) -> Option<IpAddr> {
    Some(match ip {
        IpAddr::V4(ip) => {
            let bits = i128::from(ip.to_bits()).checked_add(offset)?;
            Ipv4Addr::from_bits(bits.try_into().ok()?).into()
        }
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits().checked_add_signed(offset)?).into(),
    })
}
