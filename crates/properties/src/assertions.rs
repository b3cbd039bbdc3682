//! The messages of the Antithesis SDKs, protocol 1.1.0, and two of netlapse's own.

use std::collections::BTreeMap;

use netlapse_units::Span;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::entry::{Entry, Malformed};
use crate::property::Property;

const JOURNAL: &str = "assertions";
const SHOWN_CHARACTERS: usize = 400;

#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    Assertion(Assertion),
    /// The programs are ready for faults.
    SetUp,
    /// A comparison that is worth pushing further, with its left side less its right.
    Guidance {
        id: String,
        gap: Option<f64>,
    },
    /// The path of one of a host's test commands.
    TestCommand(String),
    StopFaults(Span),
    /// Any other, by its name.
    Event(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Assertion {
    pub id: String,
    pub kind: Kind,
    /// `None` only declares it.
    pub holds: Option<bool>,
    pub place: String,
    pub details: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Always,
    AlwaysOrUnreachable,
    Sometimes,
    Reachable,
    Unreachable,
}

#[derive(Deserialize)]
struct Written {
    id: Option<String>,
    message: String,
    assert_type: Type,
    hit: bool,
    must_hit: bool,
    condition: bool,
    #[serde(default)]
    details: Value,
    #[serde(default)]
    location: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    Always,
    Sometimes,
    Reachability,
}

impl Message {
    /// `None` for a blank line.
    pub fn parse(entry: &Entry) -> Result<Option<Self>, Malformed> {
        if entry.text.is_empty() {
            return Ok(None);
        }
        let fields: Map<String, Value> = entry.parse(JOURNAL)?;
        let Some((name, body)) = fields.into_iter().next() else {
            return Ok(None);
        };
        let refuse = |why: &dyn std::fmt::Display| entry.refuse(JOURNAL, why);
        Ok(Some(match &*name {
            "antithesis_assert" => {
                let written = Written::deserialize(body).map_err(|why| refuse(&why))?;
                Self::Assertion(written.into())
            }
            "antithesis_setup" if body["status"] == "complete" => Self::SetUp,
            "antithesis_guidance" => {
                let side = |name| body["guidance_data"][name].as_f64();
                Self::Guidance {
                    id: text(&body["id"]),
                    gap: side("left").zip(side("right")).map(|(a, b)| a - b),
                }
            }
            "netlapse_test_command" => Self::TestCommand(text(&body)),
            "netlapse_stop_faults" => {
                let span = format!("{}s", text(&body)).parse();
                Self::StopFaults(span.map_err(|why| refuse(&why))?)
            }
            _ => Self::Event(name),
        }))
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl From<Written> for Assertion {
    fn from(written: Written) -> Self {
        let (kind, holds) = match (written.assert_type, written.must_hit) {
            (Type::Always, true) => (Kind::Always, written.condition),
            (Type::Always, false) => (Kind::AlwaysOrUnreachable, written.condition),
            (Type::Sometimes, _) => (Kind::Sometimes, written.condition),
            (Type::Reachability, true) => (Kind::Reachable, true),
            (Type::Reachability, false) => (Kind::Unreachable, false),
        };
        let place = ["file", "begin_line"].map(|key| text(&written.location[key]));
        let has_details = written.details != Value::Object(Map::new());
        let details = text(&written.details);
        Self {
            id: written.id.unwrap_or(written.message),
            kind,
            holds: written.hit.then_some(holds),
            place: place.join(":").trim_matches(':').to_owned(),
            details: (details
                .chars()
                .take(SHOWN_CHARACTERS)
                .filter(|_| has_details))
            .collect(),
        }
    }
}

/// What has been heard of one assertion. An SDK tells only of a process's first pass and failure.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Tally {
    kind: Kind,
    place: String,
    passes: u64,
    failures: u64,
    /// Where and how it was first broken. A `Sometimes` that is false is not.
    broken: Option<String>,
}

impl Tally {
    /// Whether it must be met at some time, and has not been.
    fn is_unreached(&self) -> bool {
        match self.kind {
            Kind::Always => self.passes + self.failures == 0,
            Kind::Sometimes | Kind::Reachable => self.passes == 0,
            Kind::AlwaysOrUnreachable | Kind::Unreachable => false,
        }
    }
}

/// By id.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Assertions(BTreeMap<String, Tally>);

impl Assertions {
    pub fn hear(&mut self, entry: &Entry, assertion: Assertion) {
        let Assertion {
            kind,
            holds,
            place,
            details,
            ..
        } = assertion;
        let is_broken = holds == Some(false) && kind != Kind::Sometimes;
        let broken = is_broken.then(|| {
            let when = format!("on {}, at {}", entry.host, entry.time);
            let parts = [&when, &place, &details].map(String::as_str).into_iter();
            Vec::from_iter(parts.filter(|it| !it.is_empty())).join(": ")
        });
        let tally = self.0.entry(assertion.id).or_insert(Tally {
            kind,
            place,
            passes: 0,
            failures: 0,
            broken: None,
        });
        tally.passes += u64::from(holds == Some(true));
        tally.failures += u64::from(holds == Some(false));
        tally.broken = tally.broken.take().or(broken);
    }

    pub fn any_is_broken(&self) -> bool {
        self.0.values().any(|it| it.broken.is_some())
    }

    pub fn properties(&self) -> impl Iterator<Item = Property> {
        self.0.iter().map(|(id, tally)| {
            let how = tally.broken.as_ref();
            let problem = how.map(|how| format!("assertion `{id}` failed {how}"));
            Property {
                place: tally.place.clone(),
                passes: tally.passes,
                failures: tally.failures,
                reached: !tally.is_unreached(),
                ..Property::new(&format!("{:?}", tally.kind), id, problem)
            }
        })
    }
}
