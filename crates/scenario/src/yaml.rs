//! YAML text to a tree of values, with aliases and merge keys resolved.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, Span, StrInput, Tag};

use crate::error::narrow;
use crate::limits::{Budget, NESTING, VALUE_BYTES};
use crate::value::{Entry, Kind, Value};
use crate::{Error, Place, Result};

const NO_ZEROS: &str = "a scenario cannot hold a zero byte";

/// Parses `text`, which starts at `origin` in its source.
pub fn parse(text: &str, origin: Place) -> Result<Value> {
    parse_tagged(text, origin, &[])
}

pub fn parse_tagged(text: &str, origin: Place, tags: &[&str]) -> Result<Value> {
    let mut builder = Builder {
        tags,
        parser: Parser::new_from_str(text),
        text,
        origin,
        anchors: HashMap::new(),
        budget: Budget::default(),
    };
    // The parser would take a zero for the end of the text.
    if let Some((before, _)) = text.split_once('\0') {
        return Err(Error::at(
            Place::after(origin.source, before, "0"),
            NO_ZEROS,
        ));
    }
    let mut root = Value::blank(origin);
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(root),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, span) => match builder.value(event, span, 0)?.value {
                document if document.is_blank() => {}
                document if root.is_blank() => root = document,
                document => return Err(document.error("a scenario is a single YAML document")),
            },
        }
    }
}

/// A value with its measures, which an alias needs without walking it.
#[derive(Clone)]
struct Built {
    value: Value,
    weight: usize,
    height: usize,
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    origin: Place,
    /// Those that are allowed, besides YAML's own.
    tags: &'a [&'a str],
    anchors: HashMap<usize, Built>,
    budget: Budget,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        let end = Ok((Event::StreamEnd, Span::default()));
        let event = self.parser.next_event().unwrap_or(end);
        event.map_err(|cause| self.syntax_error(&cause))
    }

    fn syntax_error(&self, cause: &ScanError) -> Error {
        let marker = *cause.marker();
        let place = self.place(marker, marker);
        // The scanner reads ahead through brackets, and meets its own limit before ours.
        if cause.info().contains("recursion limit") {
            return too_deep(place);
        }
        let error = Error::at(place, format!("bad YAML: {}", cause.info()));
        match self.text.lines().nth(marker.line().saturating_sub(1)) {
            Some(line) if line.starts_with('\t') => error.help("indent with spaces, not tabs"),
            Some(line) if line.contains('\u{a0}') => error.help("this line has a no-break space"),
            Some(line) if line.contains("{{") => error.help("put quotes round text with `{{`"),
            _ if cause.info().contains("mapping values") => {
                error.help("check the indentation, and put quotes round text that holds `: `")
            }
            _ => error,
        }
    }

    fn place(&self, start: Marker, end: Marker) -> Place {
        let on_one_line = start.line() == end.line();
        let indent = if start.line() == 1 {
            self.origin.column
        } else {
            1
        };
        Place {
            source: self.origin.source,
            line: narrow(start.line()) + self.origin.line - 1,
            column: narrow(start.col()) + indent,
            width: if on_one_line {
                narrow(end.col().saturating_sub(start.col())).max(1)
            } else {
                1
            },
        }
    }

    /// Builds the value that `event` starts, inside `depth` lists and maps.
    fn value(&mut self, mut event: Event<'a>, span: Span, depth: usize) -> Result<Built> {
        let mark = match &mut event {
            Event::Scalar(.., tag) | Event::SequenceStart(_, tag) | Event::MappingStart(_, tag) => {
                let written = tag.as_ref().map(|it| format!("{}{}", it.handle, it.suffix));
                let mark = written.filter(|it| self.tags.contains(&it.as_str()));
                mark.inspect(|_| *tag = None)
            }
            _ => None,
        };
        let place = self.place(span.start, span.end);
        let (mut built, anchor) = match event {
            Event::Alias(anchor) => return self.alias(anchor, place, depth),
            Event::Scalar(text, style, anchor, tag) => {
                let quoted = check_tag(tag.as_deref(), place)? || style != ScalarStyle::Plain;
                (self.scalar(&text, quoted, place)?, anchor)
            }
            Event::SequenceStart(anchor, tag) => {
                check_tag(tag.as_deref(), place)?;
                (self.collection(span.start, depth)?, anchor)
            }
            Event::MappingStart(anchor, tag) => {
                check_tag(tag.as_deref(), place)?;
                let mut built = self.collection(span.start, depth)?;
                built.value = pair_up(&built.value)?;
                (built, anchor)
            }
            _ => return Err(Error::at(place, "bad YAML: expected a value")),
        };
        if let Some(mark) = mark {
            let (key, value) = (mark.into(), built.value);
            built.value = Value::of_entries(place, vec![Entry { key, place, value }]);
        }
        if anchor != 0 {
            self.anchors.insert(anchor, built.clone());
        }
        Ok(built)
    }

    fn alias(&mut self, anchor: usize, place: Place, depth: usize) -> Result<Built> {
        let Some(built) = self.anchors.get(&anchor) else {
            return Err(Error::at(place, "an alias cannot be inside its own anchor"));
        };
        if depth + built.height > NESTING {
            return Err(too_deep(place));
        }
        self.budget.spend(built.weight, place)?;
        Ok(built.clone())
    }

    fn scalar(&mut self, text: &str, quoted: bool, place: Place) -> Result<Built> {
        if text.contains('\0') {
            return Err(Error::at(place, NO_ZEROS));
        }
        let value = Value::scalar(place, text, quoted);
        let weight = value.weight();
        self.budget.spend(weight, place)?;
        Ok(Built {
            value,
            weight,
            height: 0,
        })
    }

    /// Reads a list, or a map as a list of its keys and values in turn.
    fn collection(&mut self, start: Marker, depth: usize) -> Result<Built> {
        let opening = self.place(start, start);
        if depth == NESTING {
            return Err(too_deep(opening));
        }
        self.budget.spend(VALUE_BYTES, opening)?;
        let (mut items, mut weight, mut height) = (Vec::new(), VALUE_BYTES, 1);
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::SequenceEnd | Event::MappingEnd) {
                let value = Value::of_items(self.place(start, span.end), items);
                return Ok(Built {
                    value,
                    weight,
                    height,
                });
            }
            let item = self.value(event, span, depth + 1)?;
            weight += item.weight;
            height = height.max(item.height + 1);
            items.push(item.value);
        }
    }
}

fn too_deep(place: Place) -> Error {
    Error::at(
        place,
        format!("lists and maps are nested past the limit of {NESTING} levels"),
    )
}

/// Whether the tag marks a string. An unknown tag is refused, as `! grep x` would lose its `!`.
fn check_tag(tag: Option<&Tag>, place: Place) -> Result<bool> {
    match tag {
        None => Ok(false),
        Some(tag) if tag.is_yaml_core_schema() && tag.suffix != "binary" => Ok(tag.suffix == "str"),
        Some(_) => Err(Error::at(place, "YAML tags are not supported")
            .help("put quotes round text that starts with `!`")),
    }
}

/// Makes a map of keys and values in turn. Its own keys win over merged ones, and an earlier
/// merged map over a later one.
fn pair_up(list: &Value) -> Result<Value> {
    let pairs = || {
        list.items()
            .chunks_exact(2)
            .map(|pair| (&pair[0], &pair[1]))
    };
    let mut own = HashMap::new();
    for (key, _) in pairs().filter(|(key, _)| !is_merge(key)) {
        let Some(text) = key.as_text() else {
            return Err(key
                .expected("a key")
                .help("put quotes round text with `{{`"));
        };
        if let Some(other) = own.insert(text, key.place) {
            return Err(key
                .error(format!("duplicate key `{text}`"))
                .clashing_with(other));
        }
    }
    let (mut entries, mut merged) = (Vec::with_capacity(own.len()), HashSet::new());
    for (key, value) in pairs() {
        if is_merge(key) {
            for map in value.items() {
                let offered = map.entries("a map to merge")?.iter();
                let fresh = |entry: &&Entry| {
                    !own.contains_key(&*entry.key) && merged.insert(entry.key.clone())
                };
                entries.extend(offered.filter(fresh).cloned());
            }
        } else if let Kind::Scalar { text, .. } = &key.kind {
            let value = if value.is_blank() {
                Value::blank(key.place)
            } else {
                value.clone()
            };
            entries.push(Entry {
                key: text.clone(),
                place: key.place,
                value,
            });
        }
    }
    Ok(Value::of_entries(list.place, entries))
}

fn is_merge(key: &Value) -> bool {
    matches!(&key.kind, Kind::Scalar { text, quoted: false } if &**text == "<<")
}
