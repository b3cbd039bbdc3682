//! Writes YAML as a person would: on one line what fits, and quotes only where needed.

use std::fmt::Write;

use netlapse_scenario::foreign::literal;

const WIDTH: usize = 120;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Yaml {
    Text(String),
    List(Vec<Yaml>),
    Map(Map),
}

/// In the order of insertion.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Map(Vec<(String, Yaml)>);

impl Map {
    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.put(key, Yaml::Text(value.to_string()));
    }

    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.set(key, value);
        self
    }

    /// Adds or replaces a value. An empty list or map is left out.
    pub fn put(&mut self, key: &str, value: impl Into<Yaml>) {
        self.insert(key, value);
        self.0.pop_if(|(_, value)| value.is_empty_collection());
    }

    /// The same, where an empty one has a meaning.
    pub fn insert(&mut self, key: &str, value: impl Into<Yaml>) {
        self.0.retain(|(it, _)| it != key);
        self.0.push((key.to_owned(), value.into()));
    }

    /// Written so that a host gets each text as it is, `{{host}}` and all.
    pub fn literal(self) -> Self {
        let entry = |(key, value): (String, Yaml)| (literal(&key), value.literal());
        Self(self.0.into_iter().map(entry).collect())
    }

    pub fn extend(&mut self, other: Map) {
        self.0.extend(other.0);
    }
}

impl From<Map> for Yaml {
    fn from(map: Map) -> Self {
        Self::Map(map)
    }
}

impl From<String> for Yaml {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl<T: Into<Yaml>> From<Vec<T>> for Yaml {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl Yaml {
    fn literal(self) -> Self {
        match self {
            Self::Text(text) => Self::Text(literal(&text)),
            Self::List(items) => Self::List(items.into_iter().map(Self::literal).collect()),
            Self::Map(map) => Self::Map(map.literal()),
        }
    }

    pub fn is_empty_collection(&self) -> bool {
        match self {
            Self::Text(_) => false,
            Self::List(items) => items.is_empty(),
            Self::Map(map) => map.0.is_empty(),
        }
    }

    fn flow(&self) -> String {
        match self {
            Self::Text(text) => scalar(text, true),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::flow).collect();
                format!("[{}]", items.join(", "))
            }
            Self::Map(Map(entries)) => {
                let entry = |(key, value): &(String, Self)| {
                    format!("{}: {}", scalar(key, true), value.flow())
                };
                let entries: Vec<_> = entries.iter().map(entry).collect();
                format!("{{{}}}", entries.join(", "))
            }
        }
    }

    /// Scripts and lists of maps read better as blocks, even if short.
    fn suits_one_line(&self) -> bool {
        match self {
            Self::Text(text) => !text.contains('\n'),
            Self::List(items) => items
                .iter()
                .all(|it| matches!(it, Self::Text(_)) && it.suits_one_line()),
            Self::Map(map) => map.0.iter().all(|(_, it)| it.suits_one_line()),
        }
    }

    /// Writes this after `lead`, which is a key with its colon or a dash, at `indent`.
    pub fn write(&self, lead: &str, indent: usize, out: &mut String) {
        let start = format!("{:indent$}{lead}", "");
        let flow = self.flow();
        let fits = self.suits_one_line() && start.len() + flow.len() < WIDTH;
        let lines = match self {
            Self::Text(text) if suits_block(text) => {
                let line = |line| format!("{:indent$}  {line}\n", "");
                format!("{start} |\n{}", text.lines().map(line).collect::<String>())
            }
            Self::Text(text) => format!("{start} {}\n", scalar(text, false)),
            _ if fits || self.is_empty_collection() => format!("{start} {flow}\n"),
            _ if lead == "-" => format!("{start} {}", self.block(indent + 2).trim_start()),
            _ => format!("{start}\n{}", self.block(indent + 2)),
        };
        out.push_str(&lines);
    }

    /// The items or entries, one under the other.
    pub fn block(&self, indent: usize) -> String {
        let mut out = String::new();
        match self {
            Self::Text(_) => {}
            Self::List(items) => items.iter().for_each(|it| it.write("-", indent, &mut out)),
            Self::Map(Map(entries)) => {
                for (key, value) in entries {
                    value.write(&format!("{}:", scalar(key, false)), indent, &mut out);
                }
            }
        }
        out
    }
}

fn suits_block(text: &str) -> bool {
    text.ends_with('\n')
        && !text.starts_with([' ', '\n'])
        && text.lines().all(|it| !it.trim().is_empty())
        && text.chars().all(|c| c == '\n' || (' '..='~').contains(&c))
}

/// `in_flow` is for text inside brackets or braces.
pub fn scalar(text: &str, in_flow: bool) -> String {
    let opens = |c: char| c.is_ascii_alphanumeric() || "/._".contains(c);
    let safe = |c: char| {
        opens(c) || " -:=@%+()".contains(c) || (!in_flow && ",{}[]$&;'\"<>|*".contains(c))
    };
    let plain = text.trim_start_matches('-').starts_with(opens)
        && text.chars().all(safe)
        && !text.starts_with("---")
        && !text.starts_with("...")
        && !text.ends_with([' ', ':', '-'])
        && !text.contains(": ")
        && !text.eq_ignore_ascii_case("null");
    if plain {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            _ if c.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c) => {
                let _ = write!(quoted, "\\u{:04x}", u32::from(c));
            }
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use netlapse_scenario::foreign::{Kind, Value, parse_yaml};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read_back(value: &Value) -> Yaml {
        assert!(!value.is_null());
        match &value.kind {
            Kind::Scalar { text, .. } => Yaml::Text(text.to_string()),
            Kind::List(items) => Yaml::List(items.iter().map(read_back).collect()),
            Kind::Map(entries) => {
                let entries = entries
                    .iter()
                    .map(|it| (it.key.to_string(), read_back(&it.value)));
                Yaml::Map(Map(entries.collect()))
            }
        }
    }

    fn trees() -> impl Strategy<Value = Yaml> {
        let text = || prop_oneof!["[ -~\n\té]{0,8}", "[a :\n,.#-]{0,6}", "a{60}", "null|~|<<"];
        text()
            .prop_map(Yaml::Text)
            .prop_recursive(3, 20, 4, move |inner| {
                let maps = prop::collection::btree_map(text(), inner.clone(), 0..4);
                prop_oneof![
                    prop::collection::vec(inner, 0..4).prop_map(Yaml::List),
                    maps.prop_map(|it| Yaml::Map(Map(it.into_iter().collect()))),
                ]
            })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_is_written_reads_back(tree in trees()) {
            let mut text = String::new();
            tree.write("key:", 0, &mut text);
            let root = parse_yaml(&text).map_err(|it| TestCaseError::fail(format!("{it}\n{text}")))?;
            prop_assert_eq!(read_back(root.get("key").unwrap()), tree, "{}", text);
        }
    }
}
