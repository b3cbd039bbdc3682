//! A link's `classes`, and the code points that choose among them.

use crate::keys::keys;
use crate::value::Value;
use crate::{Class, Result};

keys! {
    pub(super) const CLASS = "a class" {
        /// Its code points, by number or by name, as in EF or AF41. Default: all others.
        dscp: (text),
        /// Its share of what the strict classes leave. Default: it is strict.
        weight: integer,
    }
}

pub(super) fn classes(list: &Value) -> Result<Vec<Class>> {
    if list.is_word("none") {
        return Ok(Vec::new());
    }
    let (mut classes, mut taken, mut rest) = (Vec::<Class>::new(), 0, None);
    for item in list.items() {
        let fields = CLASS.read(item)?;
        let class = Class {
            code_points: fields.or("dscp", 0, code_points)?,
            weight: fields.optional("weight", |it| it.integer(1..=1_000))?,
        };
        if let shared @ 1.. = class.code_points & taken {
            let point = shared.trailing_zeros();
            return Err(item.error(format!("DSCP {point} is in an earlier class too")));
        }
        if class.code_points == 0 && rest.replace(classes.len()).is_some() {
            return Err(item.error("only one class can do without `dscp`, and take all others"));
        }
        if class.weight.is_none() && classes.iter().any(|it| it.weight.is_some()) {
            return Err(item.error("a strict class must come before those with a `weight`"));
        }
        taken |= class.code_points;
        classes.push(class);
    }
    match rest {
        Some(rest) => classes[rest].code_points = !taken,
        None if taken == u64::MAX => {}
        None => classes.push(Class {
            code_points: !taken,
            weight: Some(1),
        }),
    }
    match classes.len() {
        1 => Ok(Vec::new()),
        ..=Class::MOST => Ok(classes),
        _ => Err(list.error(format!(
            "a link has at most {} classes, with the one for all other code points",
            Class::MOST
        ))),
    }
}

/// A bit for each in the list, which is not empty.
pub(super) fn code_points(list: &Value) -> Result<u64> {
    let what = "a DSCP from 0 to 63, or a name such as `EF`, `AF41` or `CS3`";
    let mut bits = 0;
    for item in list.items() {
        let point = match item.text(what)?.to_ascii_uppercase().as_bytes() {
            b"BE" | b"DF" => 0,
            b"LE" => 1,
            b"EF" => 46,
            &[b'C', b'S', class @ b'0'..=b'7'] => 8 * (class - b'0'),
            &[b'A', b'F', class @ b'1'..=b'4', drop @ b'1'..=b'3'] => {
                8 * (class - b'0') + 2 * (drop - b'0')
            }
            _ => item.integer(0..=63).map_err(|_| item.expected(what))?,
        };
        bits |= 1 << point;
    }
    match bits {
        0 => Err(list.expected(what)),
        _ => Ok(bits),
    }
}
