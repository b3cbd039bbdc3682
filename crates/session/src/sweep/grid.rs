//! From `--set KEY=A,B,C` to every combination of values.

use std::collections::BTreeSet;

use netlapse_report::sweep::Parameter;

use crate::status::{Failure, Status};

const MOST_POINTS: usize = 10_000;
const MOST_RUNS: u128 = 1_000_000;

/// One combination.
#[derive(Debug, Clone, Default)]
pub struct Point {
    /// Every flag, as `KEY=VALUE`.
    pub sets: Vec<String>,
    /// By parameter.
    pub values: Vec<String>,
}

#[derive(Debug)]
pub struct Grid {
    /// The flags with more than one value.
    pub parameters: Vec<Parameter>,
    /// The last parameter changes fastest.
    pub points: Vec<Point>,
}

impl Grid {
    pub fn new(flags: &[String], seeds: u128) -> Result<Self, Failure> {
        let (mut parameters, mut points) = (Vec::new(), vec![Point::default()]);
        let mut keys = BTreeSet::new();
        for flag in flags {
            let refuse = |why| Status::Usage.because(format!("--set {flag}: {why}"));
            let parameter = parameter(flag).map_err(refuse)?;
            if !keys.insert(parameter.key.clone()) {
                return Err(refuse("its key is set twice; join the values with commas"));
            }
            if points.len() * parameter.values.len() > MOST_POINTS {
                let why = format!("a sweep has at most {MOST_POINTS} combinations of values");
                return Err(Status::Usage.because(why));
            }
            points = points.iter().flat_map(|it| it.times(&parameter)).collect();
            parameters.extend(Some(parameter).filter(|it| it.values.len() > 1));
        }
        if points.len() as u128 * seeds > MOST_RUNS {
            return Err(Status::Usage.because(format!("a sweep has at most {MOST_RUNS} runs")));
        }
        Ok(Self { parameters, points })
    }
}

impl Point {
    fn times(&self, Parameter { key, values }: &Parameter) -> Vec<Self> {
        let with = |value: &String| {
            let mut point = self.clone();
            point.sets.push(format!("{key}={value}"));
            point
                .values
                .extend((values.len() > 1).then(|| value.clone()));
            point
        };
        values.iter().map(with).collect()
    }
}

fn parameter(flag: &str) -> Result<Parameter, &'static str> {
    let parts = flag.split_once('=');
    let (key, list) = parts.ok_or("expected KEY=A,B,C, such as `links.wan.loss=0%,1%`")?;
    let values = split(list);
    if key == "seed" {
        Err("seeds are given by --seeds")
    } else if values.len() > 1 && values.contains(&"") {
        Err("a value is empty; write \"\" if that is meant")
    } else if values.iter().collect::<BTreeSet<_>>().len() < values.len() {
        Err("a value is there twice")
    } else {
        let (key, values) = (key.to_owned(), values.into_iter().map(Into::into).collect());
        Ok(Parameter { key, values })
    }
}

/// Splits at the commas outside brackets and quotes. As in YAML, a quote counts only where a value
/// starts.
fn split(list: &str) -> Vec<&str> {
    let (mut values, mut start, mut depth) = (Vec::new(), 0, 0u32);
    let (mut quote, mut is_escaped, mut previous) = (None, false, ',');
    for (at, letter) in list.char_indices() {
        match (quote, letter) {
            (Some(_), _) if is_escaped => is_escaped = false,
            (Some('"'), '\\') => is_escaped = true,
            (Some('\''), '\'') if list[at + 1..].starts_with('\'') => is_escaped = true,
            (Some(open), _) => quote = quote.filter(|_| letter != open),
            (None, '"' | '\'') if previous == ',' || (depth > 0 && "[{:".contains(previous)) => {
                quote = Some(letter);
            }
            (None, '[' | '{') => depth += 1,
            (None, ']' | '}') => depth = depth.saturating_sub(1),
            (None, ',') if depth == 0 => {
                values.push(list[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
        if letter != ' ' {
            previous = letter;
        }
    }
    values.push(list[start..].trim());
    values
}

#[cfg(test)]
mod tests {
    use netlapse_units::Stream;

    use super::*;

    #[test]
    fn values_come_back_however_they_are_joined() {
        let samples = [
            "1%",
            "[a, [b, 'c]']]",
            "{from: 1ms, step: \"}\"}",
            r#""a, \"b\", c""#,
            "'it''s, é'",
            "echo don't {{i}}",
        ];
        let mut random = Stream::new(1, "values");
        for length in (1..6).cycle().take(500) {
            let mut pick = |_| samples[usize::try_from(random.below(6)).unwrap()];
            let values: Vec<_> = (0..length).map(&mut pick).collect();
            assert_eq!(split(&values.join(",")), values);
            assert_eq!(split(&values.join(", ")), values);
        }
    }

    #[test]
    fn a_flag_with_one_value_is_no_parameter() {
        let grid = Grid::new(&["a=1,2", "b=x", "c=3,4"].map(String::from), 1).unwrap();
        let values: Vec<_> = grid.points.iter().map(|it| it.values.concat()).collect();
        assert_eq!(values, ["13", "14", "23", "24"]);
        assert_eq!(grid.points[1].sets, ["a=1", "b=x", "c=4"]);
        assert_eq!(grid.parameters.len(), 2);
    }
}
