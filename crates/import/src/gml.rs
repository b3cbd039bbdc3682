//! The Graph Modelling Language: keys, each followed by a number, a string or a list in brackets.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::Result;
use crate::graph::{Element, Graph};
use crate::input::Text;

pub fn recognises(text: &str) -> bool {
    Regex::new(r"(?i)(^|\s)graph\s*\[").is_ok_and(|it| it.is_match(text))
}

pub fn parse(file: &Text) -> Result<Graph<'_>> {
    let mut tokens = Tokens { file, offset: 0 };
    let (mut nodes, mut edges, mut directed) = (Vec::new(), Vec::new(), false);
    let mut has_graph = false;
    // The lists that are open, each with its key. The first is the file itself.
    let list = |offset| Element {
        offset,
        attributes: Vec::new(),
    };
    let mut open = vec![("", list(0))];
    while let Some((offset, key)) = tokens.next()? {
        if key == "]" {
            let closed = open.pop().filter(|_| !open.is_empty());
            let (key, element) =
                closed.ok_or_else(|| file.error(offset, "this `]` closes nothing"))?;
            let in_graph = open.len() == 2 && open[1].0.eq_ignore_ascii_case("graph");
            match &*key.to_ascii_lowercase() {
                "node" if in_graph => nodes.push(element),
                "edge" if in_graph => edges.push(element),
                "node" | "edge" => {
                    return Err(file.error(
                        element.offset,
                        format!(
                            "this {key} is not directly in the graph; check the brackets before it"
                        ),
                    ));
                }
                "graph" if open.len() == 1 => {
                    if std::mem::replace(&mut has_graph, true) {
                        return Err(file.error(element.offset, "a file may hold only one graph"));
                    }
                    directed = element.get("directed").is_some_and(|it| it != "0");
                }
                _ => {}
            }
            continue;
        }
        if !key.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            return Err(file.error(offset, format!("expected a key, found `{key}`")));
        }
        match tokens.next()? {
            Some((_, "[")) => open.push((key, list(offset))),
            None | Some((_, "]")) => {
                return Err(file.error(offset, format!("`{key}` has no value")));
            }
            Some((_, value)) => {
                if let Some((_, element)) = open.last_mut() {
                    element
                        .attributes
                        .push((key.into(), unescaped(value.trim_matches('"'))));
                }
            }
        }
    }
    if let [_, .., (key, element)] = &open[..] {
        return Err(file.error(element.offset, format!("this `{key} [` is never closed")));
    }
    Graph::new(file, directed, nodes, edges)
}

struct Tokens<'a> {
    file: &'a Text,
    offset: usize,
}

impl<'a> Tokens<'a> {
    /// A bracket, a word or a string with its quotes, and where it starts.
    fn next(&mut self) -> Result<Option<(usize, &'a str)>> {
        let text = self.file.text.as_str();
        let mut rest = text[self.offset..].trim_start();
        while rest.starts_with('#') {
            rest = rest.split_once('\n').unwrap_or_default().1.trim_start();
        }
        let start = text.len() - rest.len();
        let ends_word = |c: char| c.is_whitespace() || "[]\"".contains(c);
        let length = match rest.chars().next() {
            None => return Ok(None),
            Some('[' | ']') => 1,
            Some('"') => match rest[1..].find('"') {
                Some(inside) => inside + 2,
                None => return Err(self.file.error(start, "this string is never closed")),
            },
            Some(_) => rest.find(ends_word).unwrap_or(rest.len()),
        };
        self.offset = start + length;
        Ok(Some((start, &rest[..length])))
    }
}

/// Strings hold characters as HTML does.
fn unescaped(text: &str) -> Cow<'_, str> {
    static ENTITY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"&(#?\w+);").expect("a valid pattern"));
    if !text.contains('&') {
        return text.into();
    }
    ENTITY.replace_all(text, |found: &Captures| {
        let character = match &found[1] {
            "amp" => Some('&'),
            "lt" => Some('<'),
            "gt" => Some('>'),
            "quot" => Some('"'),
            other => other
                .strip_prefix('#')
                .and_then(|it| char::from_u32(it.parse().ok()?)),
        };
        character.map_or_else(|| found[0].to_owned(), String::from)
    })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const GRAPH: &str = "graph [ # é\n node [ id 1 label \"A &amp; [&#66;]\" graphics [ x 1 ] ]\n\
        node [ id 2 ] edge [ source 2 target 1 ] ]";

    #[test]
    fn strings_hold_brackets_and_entities() {
        let file = Text::decode(Path::new("g"), GRAPH.as_bytes()).unwrap();
        let graph = parse(&file).unwrap();
        assert_eq!(graph.nodes[0].get("label"), Some("A & [B]"));
        assert_eq!(graph.edges[0].0, [1, 0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn damage_gives_a_graph_or_an_error_with_a_line(at in 0..GRAPH.len(), put in "[\\[\\]\"# \na1é]{0,3}") {
            let mut bytes = GRAPH.as_bytes().to_vec();
            bytes.splice(at..=at, put.bytes());
            if let Ok(file) = Text::decode(Path::new("g"), &bytes)
                && let Err(error) = parse(&file)
            {
                prop_assert!(error.message().starts_with("g:"));
            }
        }
    }
}
