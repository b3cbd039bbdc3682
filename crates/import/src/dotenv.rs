//! `.env` files, in Compose's dialect. `dotenvy` has another: it ends a bare value at a blank, and
//! takes its variables from this process alone.

use std::collections::BTreeMap;

use crate::Result;
use crate::input::Text;
use crate::interpolate::{Variables, expand};

pub type Values = BTreeMap<String, String>;

/// What a value may refer to: the variables outside, and else the lines before.
struct Scope<'a> {
    outer: &'a mut dyn Variables,
    earlier: &'a Values,
}

impl Variables for Scope<'_> {
    fn get(&mut self, name: &str) -> Option<String> {
        (self.outer.get(name)).or_else(|| self.earlier.get(name).cloned())
    }

    fn missed(&mut self, name: &str) {
        self.outer.missed(name);
    }
}

/// Adds a file's variables to `values`. A name alone takes its value from `outer`.
pub fn read(file: &Text, outer: &mut dyn Variables, values: &mut Values) -> Result<()> {
    let mut rest = file.text.trim_start();
    while !rest.is_empty() {
        let offset = file.text.len() - rest.len();
        let taken = statement(rest, outer, values);
        rest = taken.map_err(|why| file.error(offset, why))?.trim_start();
    }
    Ok(())
}

/// Reads one, and returns what follows it.
fn statement<'a>(
    text: &'a str,
    outer: &mut dyn Variables,
    values: &mut Values,
) -> std::result::Result<&'a str, String> {
    let line_of = |text: &'a str| text.split_once('\n').unwrap_or((text, ""));
    let (line, after) = line_of(text);
    if line.starts_with('#') {
        return Ok(after);
    }
    let end = line.find(['=', ':']);
    let name = line[..end.unwrap_or(line.len())].trim_end();
    let name = name
        .strip_prefix("export")
        .filter(|it| it.starts_with([' ', '\t']))
        .unwrap_or(name)
        .trim_start();
    if name.is_empty()
        || !name
            .chars()
            .all(|c| c.is_alphanumeric() || "_.-[]".contains(c))
    {
        return Err("expected `NAME=value`".to_owned());
    }
    let Some(end) = end else {
        values.extend(outer.get(name).map(|it| (name.to_owned(), it)));
        return Ok(after);
    };
    let start = text[end + 1..].trim_start_matches([' ', '\t']);
    let (template, after) = match start.chars().next() {
        Some(quote @ ('"' | '\'')) => unquote(&start[1..], quote).ok_or("a quote is not closed")?,
        _ => {
            let (value, after) = line_of(start);
            let (value, _) = value.split_once(" #").unwrap_or((value, ""));
            (value.trim_end().to_owned(), after)
        }
    };
    let earlier = &*values;
    let value = expand(&template, &mut Scope { outer, earlier })?;
    values.insert(name.to_owned(), value);
    Ok(after)
}

/// What lies before the closing quote, with `$$` for each plain `$`, and what follows it.
fn unquote(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.chars());
    loop {
        match (chars.next()?, quote) {
            (c, _) if c == quote => return Some((value, chars.as_str())),
            ('$', '\'') => value += "$$",
            ('\\', _) => match (chars.next()?, quote) {
                (c, _) if c == quote => value.push(c),
                ('$', '"') => value += "$$",
                ('$', _) => value += "\\$$",
                ('n', '"') => value.push('\n'),
                ('r', '"') => value.push('\r'),
                ('t', '"') => value.push('\t'),
                ('\\', '"') => value.push('\\'),
                (c, _) => value.extend(['\\', c]),
            },
            (c, _) => value.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn values(text: &str) -> Result<Vec<String>> {
        let file = Text::decode(Path::new("env"), text.as_bytes()).unwrap();
        let (mut outer, mut values) = (Values::from([("O".into(), "outer".into())]), Values::new());
        read(&file, &mut outer, &mut values)?;
        Ok(Vec::from_iter(
            values.iter().map(|(k, v)| format!("{k}={v}")),
        ))
    }

    #[test]
    fn values_are_bare_or_quoted() {
        let text = "# note\r\nexport A = one two # note\r\nB=\"$A\\t\\$A\n\\\"\" # note\n\n\
                    C='$A\\n\\''\nD: a#b\nE=\nO\nUNSET\nexported=${O}";
        let expected = [
            "A=one two",
            "B=one two\t$A\n\"",
            "C=$A\\n'",
            "D=a#b",
            "E=",
            "O=outer",
            "exported=outer",
        ];
        assert_eq!(values(text).unwrap(), expected);
    }

    #[test]
    fn a_mistake_has_its_line() {
        let message = |text| values(text).unwrap_err().message().to_owned();
        assert_eq!(message("A=1\n\nB='x\n"), "env:3: a quote is not closed");
        assert_eq!(message("A='1\n'\nno name"), "env:3: expected `NAME=value`");
    }
}
