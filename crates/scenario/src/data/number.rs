//! Numbers as spreadsheets write them, in any locale.

use netlapse_units::Span;

use crate::limits;

/// What parts thousands, besides the point or the comma.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// The decimal marks that a file's cells show beyond doubt.
#[derive(Default, PartialEq)]
pub struct Marks {
    point: bool,
    comma: bool,
}

impl Marks {
    /// Semicolons part cells where the comma is the decimal mark.
    pub fn note(&mut self, cell: &str, has_semicolons: bool) {
        let Some(at) = cell.rfind(['.', ',']) else {
            return;
        };
        let is_comma = cell[at..].starts_with(',');
        let is_decimal = !is_grouped(cell, if is_comma { ',' } else { '.' });
        self.point |= is_decimal && !is_comma;
        self.comma |= is_comma && (is_decimal || has_semicolons);
    }

    /// The number with a decimal point and without groups. Other text stays unfit to parse.
    pub fn plain(&self, cell: &str) -> Result<String, String> {
        let decimal = match (is_grouped(cell, '.'), is_grouped(cell, ',')) {
            (false, false) => cell.chars().rfind(|c| ['.', ','].contains(c)),
            (true, _) if !self.comma => Some('.'),
            _ if self.point != self.comma => Some(if self.comma { ',' } else { '.' }),
            _ => {
                let (small, large) = (cell.replace(',', "."), cell.replace(['.', ','], ""));
                return Err(format!(
                    "`{cell}` may be {small} or {large}: save numbers with a decimal point and no thousands separator"
                ));
            }
        };
        let split = decimal.and_then(|mark| cell.rsplit_once(mark));
        let whole = split.map_or(cell, |(whole, _)| whole);
        let mut spacers = ['.', ','].into_iter().chain(SPACERS);
        let spacer = spacers.find(|&it| Some(it) != decimal && is_grouped(whole, it));
        let whole = spacer.map_or_else(|| whole.to_owned(), |it| whole.replace(it, ""));
        Ok(match split {
            Some((_, fraction)) => format!("{whole}.{fraction}"),
            None => whole,
        })
    }
}

/// Whether `text` is a whole number whose thousands `mark` parts.
fn is_grouped(text: &str, mark: char) -> bool {
    let digits = |it: &str| it.bytes().all(|byte| byte.is_ascii_digit());
    text.split_once(mark).is_some_and(|(first, rest)| {
        (1..=3).contains(&first.len())
            && digits(first)
            && !first.starts_with('0')
            && rest.split(mark).all(|it| it.len() == 3 && digits(it))
    })
}

/// It may be written as `1514.0` or `1.514E+03`.
pub fn whole<T: TryFrom<u64>>(number: &str) -> Option<T> {
    let whole = number.parse().ok().or_else(|| {
        let real = number.parse().ok().filter(|it: &f64| it.fract() == 0.0)?;
        nearest(real)
    });
    whole?.try_into().ok()
}

/// To the nearest nanosecond, as a computed time may come as `0.30000000000000004`.
pub fn seconds(number: &str) -> Option<Span> {
    if !number.ends_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let exact = format!("{number}s").parse().ok();
    let rounded = || nearest(number.parse::<f64>().ok()? * 1e9).map(Span::from_nanos);
    exact.or_else(rounded).filter(|&it| it <= limits::TIME)
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
fn nearest(real: f64) -> Option<u64> {
    (0.0..1e19).contains(&real).then(|| real.round() as u64)
}
