//! `$NAME` and `${NAME:-default}`, as Compose and `.env` files have them.

const NESTING: usize = 32;
/// Variables can be made of one another, and so double at every line.
const MOST_BYTES: usize = 1 << 20;

pub trait Variables {
    fn get(&mut self, name: &str) -> Option<String>;

    /// Hears of a variable that counts as empty for want of a value.
    fn missed(&mut self, name: &str);

    /// Hears of a file of values that is being read.
    fn reads(&mut self, _file: &std::path::Path) {}
}

pub fn expand(text: &str, variables: &mut dyn Variables) -> Result<String, String> {
    nested(text, variables, 0)
}

fn nested(mut text: &str, variables: &mut dyn Variables, depth: usize) -> Result<String, String> {
    if depth > NESTING {
        return Err(format!(
            "variables are nested past the limit of {NESTING} levels"
        ));
    }
    let mut out = String::new();
    while let Some((before, after)) = text.split_once('$') {
        out += before;
        let expression;
        (expression, text) = match after.strip_prefix('{') {
            Some(inside) => closing(inside).ok_or("a `${` is never closed; `$$` is a plain `$`")?,
            None if name_length(after) > 0 => after.split_at(name_length(after)),
            None => {
                out.push('$');
                text = after.strip_prefix('$').unwrap_or(after);
                continue;
            }
        };
        out += &value(expression, variables, depth)?;
        if out.len() > MOST_BYTES {
            return Err("variables expand this past the limit of 1MiB".to_owned());
        }
    }
    Ok(out + text)
}

fn value(expression: &str, variables: &mut dyn Variables, depth: usize) -> Result<String, String> {
    let (name, rest) = expression.split_at(name_length(expression));
    let unknown = || format!("`${{{expression}}}` is no form of a variable; `$$` is a plain `$`");
    if name.is_empty() {
        return Err(unknown());
    }
    let found = variables.get(name);
    if rest.is_empty() {
        if found.is_none() {
            variables.missed(name);
        }
        return Ok(found.unwrap_or_default());
    }
    let operation = rest.strip_prefix(':');
    let found = found.filter(|it| operation.is_none() || !it.is_empty());
    match (operation.unwrap_or(rest).split_at_checked(1), found) {
        (Some(("-" | "?", _)), Some(value)) => Ok(value),
        (Some(("-", other)), None) | (Some(("+", other)), Some(_)) => {
            nested(other, variables, depth + 1)
        }
        (Some(("+", _)), None) => Ok(String::new()),
        (Some(("?", why)), None) => {
            let why = nested(why, variables, depth + 1)?;
            let whole = format!("the variable {name} needs a value: {why}");
            Err(whole.trim_end_matches([':', ' ']).to_owned())
        }
        _ => Err(unknown()),
    }
}

pub fn name_length(text: &str) -> usize {
    match text.starts_with(|c: char| c.is_ascii_digit()) {
        true => 0,
        false => text
            .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .unwrap_or(text.len()),
    }
}

/// The text before and after the brace that closes an open one.
pub fn closing(text: &str) -> Option<(&str, &str)> {
    let mut depth = 1;
    let end = text.find(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })?;
    Some((&text[..end], &text[end + 1..]))
}

/// Variables by name, and nothing else.
impl Variables for std::collections::BTreeMap<String, String> {
    fn get(&mut self, name: &str) -> Option<String> {
        Self::get(self, name).cloned()
    }

    fn missed(&mut self, _: &str) {}
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn expanded(text: &str) -> Result<String, String> {
        let pairs = [("A", "a"), ("EMPTY", ""), ("D", "$A")];
        expand(
            text,
            &mut BTreeMap::from(pairs.map(|(k, v)| (k.to_owned(), v.to_owned()))),
        )
    }

    #[test]
    fn every_form_expands() {
        for (text, result) in [
            ("$A/${A}b/$B/$D", "a/ab//$A"),
            ("${EMPTY-x}|${EMPTY:-x}|${A:-x}", "|x|a"),
            ("${A+x}|${B+x}|${EMPTY+x}|${EMPTY:+x}", "x||x|"),
            ("${B:-${C:-$A}} ${B:-{\"k\":1}}", "a {\"k\":1}"),
            ("${EMPTY?}${A:?no}", "a"),
            ("$$A $${A} $$$A $1 $(date) $", "$A ${A} $a $1 $(date) $"),
        ] {
            assert_eq!(expanded(text).as_deref(), Ok(result));
        }
        assert_eq!(
            expanded("${B:?set $A}").unwrap_err(),
            "the variable B needs a value: set a"
        );
        for bad in [
            "${", "${}", "${A/a/b}", "${A:=x}", "${ A}", "${A:}", "${Aé}",
        ] {
            assert!(expanded(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn doubling_each_dollar_keeps_any_text(text in "[$${}A:?+é-]{0,12}") {
            let _ = expanded(&text);
            prop_assert_eq!(expanded(&text.replace('$', "$$")), Ok(text));
        }
    }
}
