//! `$NAME` and `${NAME:=default}`, which containerlab replaces before it parses a file.

use crate::interpolate::{closing, name_length};
use crate::notes::Notes;

/// Deeper defaults stay as written.
const NESTING: usize = 16;

pub struct Expander<'a> {
    pub look_up: &'a dyn Fn(&str) -> Option<String>,
    pub notes: &'a mut Notes,
}

impl Expander<'_> {
    /// Goes line by line and passes over comments, so errors keep their lines.
    pub fn file(&mut self, text: &str) -> String {
        let line = |line: &str| match line.trim_start().starts_with('#') {
            true => line.to_owned(),
            false => self.expand(line, 0),
        };
        text.split_inclusive('\n').map(line).collect()
    }

    fn expand(&mut self, mut text: &str, depth: usize) -> String {
        let mut out = String::new();
        while let Some((before, after)) = text.split_once('$').filter(|_| depth < NESTING) {
            out += before;
            let (inside, rest) = match after.strip_prefix('{').and_then(closing) {
                Some(both) => both,
                None => after.split_at(name_length(after)),
            };
            text = rest;
            match self.value(inside, depth) {
                Some(value) => out += &value,
                None => out.extend(["$", &after[..after.len() - rest.len()]]),
            }
            if let Some(escaped) = after.strip_prefix('$') {
                text = escaped;
            }
        }
        out + text
    }

    /// None leaves the expression as it is, for a shell in the node.
    fn value(&mut self, expression: &str, depth: usize) -> Option<String> {
        let (name, rest) = expression.split_at(name_length(expression));
        if name.is_empty() {
            return None;
        }
        let operation = rest.strip_prefix(':');
        let value = (self.look_up)(name).filter(|it| operation.is_none() || !it.is_empty());
        if value.is_some() {
            self.notes
                .about("took from your environment", format!("${name}"));
        }
        match (operation.unwrap_or(rest).split_at_checked(1), value) {
            (Some(("-" | "=", default)), value) => {
                value.or_else(|| Some(self.expand(default, depth + 1)))
            }
            (Some(("+", other)), Some(_)) => Some(self.expand(other, depth + 1)),
            (Some(("+", _)), None) => Some(String::new()),
            (None, Some(value)) => Some(value),
            _ => {
                self.notes
                    .about("left as written, having no value", format!("${name}"));
                None
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_expands() {
        let look_up = |name: &str| match name {
            "A" => Some("a".to_owned()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        let mut expander = Expander {
            look_up: &look_up,
            notes: &mut Notes::default(),
        };
        for (text, expanded) in [
            ("$A/${A}b", "a/ab"),
            ("${B:=x}:${A:=x}", "x:a"),
            ("${EMPTY-x}|${EMPTY:-x}", "|x"),
            ("${A+x}|${B+x}|${EMPTY:+x}", "x||"),
            ("${B:-${C:-$A}}", "a"),
            ("$$A $B ${B} $1 $(date) ${ $", "$A $B ${B} $1 $(date) ${ $"),
        ] {
            assert_eq!(expander.file(text), expanded);
        }
    }
}
