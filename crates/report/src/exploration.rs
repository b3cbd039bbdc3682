//! The contents of `exploration.json`, and its closing table. `docs/explore.md` describes each field.

use std::path::Path;

use netlapse_properties::{Operation, Property};
use netlapse_units::Time;
use serde::{Deserialize, Serialize};

use crate::text::{count, seconds, speed};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Exploration {
    pub format: u32,
    pub netlapse: String,
    pub scenario: String,
    pub seed: u64,
    pub timelines: u64,
    pub unrepeatable_timelines: u64,
    pub virtual_seconds: f64,
    pub wall_seconds: f64,
    pub rewinds: u64,
    pub rewind_seconds: f64,
    /// How many signs were known after some of the timelines, and after the last that added one.
    pub signs: Vec<(u64, usize)>,
    /// Those of them that are branches of programs with coverage.
    pub edges: usize,
    pub properties: Vec<Property>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finding {
    pub property: String,
    pub detail: String,
    pub folder: String,
    pub status: Status,
    /// Why it does not repeat.
    pub unrepeatable_because: Vec<String>,
    pub events: Vec<String>,
    pub faults: usize,
    pub faults_at_first: usize,
    /// The first that failed so, when that was, and how many have.
    pub timeline: u64,
    pub wall_seconds: f64,
    pub timelines: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The search was interrupted before it was shrunk.
    Unshrunk,
    /// It has been shrunk, and a run from time zero gave its digest.
    Confirmed,
    Unrepeatable,
    /// A guest's kernel stopped or hung, which leaves nothing to rewind.
    GuestLost,
}

/// What the report shows of a failing timeline.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Story {
    pub end: Time,
    pub faults: Vec<Stretch>,
    /// In the order of time.
    pub lines: Vec<Line>,
    pub operations: Vec<Operation>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub hosts: Vec<String>,
    pub verb: String,
    pub event: String,
    pub from: Time,
    pub to: Time,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Line {
    pub time: Time,
    pub host: String,
    pub process: String,
    pub text: String,
}

impl Exploration {
    pub fn headline(&self) -> String {
        format!(
            "{}, {} in {} ({}), {}",
            count(
                usize::try_from(self.timelines).unwrap_or(usize::MAX),
                "timeline",
                "timelines"
            ),
            seconds(self.virtual_seconds),
            seconds(self.wall_seconds),
            speed(self.virtual_seconds, self.wall_seconds),
            count(self.findings.len(), "finding", "findings"),
        )
    }

    /// `out` is its folder.
    pub fn table(&self, out: &Path) -> String {
        let mut text = String::from_iter(self.findings.iter().map(|it| it.describe(out)));
        let unreached = self.properties.iter().filter(|it| !it.reached);
        text.extend(unreached.map(|it| format!("never reached: {} `{}`\n", it.kind, it.name)));
        text += &(self.headline() + "\n");
        if let Some((last, _)) = self.signs.last() {
            text += &format!("the last to reach something new was timeline {last}\n");
        }
        text += &format!("report: {}\n", out.join(crate::html::FILE).display());
        text.replace(|it: char| it.is_control() && it != '\n', " ")
    }
}

impl Finding {
    fn describe(&self, out: &Path) -> String {
        let status = match self.status {
            Status::Confirmed => format!("shrunk from {}, and confirmed", self.faults_at_first),
            Status::Unshrunk => "not shrunk yet".to_owned(),
            Status::GuestLost => "not shrunk".to_owned(),
            Status::Unrepeatable => {
                format!("does not repeat: {}", self.unrepeatable_because.join("; "))
            }
        };
        let events = String::from_iter(self.events.iter().map(|it| format!("    - {it}\n")));
        let file = out.join(&self.folder).join("scenario.yaml");
        format!(
            "found: {}\n  {}, {status}\n{events}  scenario: {}\n\n",
            self.detail,
            count(self.faults, "fault", "faults"),
            file.display()
        )
    }
}
