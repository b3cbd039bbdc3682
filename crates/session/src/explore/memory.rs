//! All that a search knows, as its folder stores it: `NLAPSEEX`, a 32-bit version, and CBOR.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};

use netlapse_report::exploration::{Exploration, Story};
use netlapse_report::html;
use netlapse_search::{Frontier, Plan};
use netlapse_units::Time;
use serde::{Deserialize, Serialize};

use super::job::Norm;
use super::setting::Setting;
use crate::folder::{EXPLORATION, OutputFolder, SEARCH_MEMORY};
use crate::status::{Failure, Status};

const HEADER: &[u8] = b"NLAPSEEX\x01\0\0\0";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Memory {
    /// What must not change, each by the words that name it.
    conditions: BTreeMap<String, String>,
    pub exploration: Exploration,
    /// With the digest of its timeline.
    pub norm: Option<(Norm, Option<String>)>,
    pub frontier: Frontier,
    /// The timelines that have been planned and not yet learned from, each with its branch.
    pub planned: BTreeMap<u64, (Plan, Time)>,
    /// One for each finding.
    pub cases: Vec<Case>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Case {
    pub plan: Plan,
    pub digest: String,
    /// It said itself that it would not repeat.
    pub was_cut: bool,
    pub story: Story,
}

pub fn refuse(why: String) -> Failure {
    let mend = "start again with --fresh, or choose another folder with --out";
    Status::Usage.because(format!("{why}; {mend}"))
}

impl Memory {
    fn new(setting: &Setting) -> Self {
        let scenario = setting.scenario();
        let conditions = [
            (
                "the scenario",
                blake3::hash(scenario.sources[0].text.as_bytes()).to_string(),
            ),
            ("the seed", scenario.seed.to_string()),
            ("the guest kernel", setting.options.kernel_identities()),
            ("--blind", setting.is_blind.to_string()),
        ];
        Self {
            conditions: conditions.map(|(name, it)| (name.to_owned(), it)).into(),
            exploration: Exploration {
                format: 1,
                netlapse: env!("CARGO_PKG_VERSION").to_owned(),
                scenario: scenario.name.clone(),
                seed: scenario.seed,
                ..Exploration::default()
            },
            ..Self::default()
        }
    }

    /// That of the search in the folder, unless there is none or it `is_fresh`.
    pub fn open(folder: &OutputFolder, setting: &Setting, is_fresh: bool) -> Result<Self, Failure> {
        let (new, path) = (Self::new(setting), folder.given().join(SEARCH_MEMORY));
        let cannot = |why: &dyn ToString| {
            refuse(format!(
                "cannot read {}: {}",
                path.display(),
                why.to_string()
            ))
        };
        let bytes = match fs::read(&path) {
            _ if is_fresh => return Ok(new),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(new),
            bytes => bytes.map_err(|it| cannot(&it))?,
        };
        let body = bytes
            .strip_prefix(HEADER)
            .ok_or_else(|| cannot(&"it has another format"))?;
        let old: Self = ciborium::from_reader(body).map_err(|_| cannot(&"it is damaged"))?;
        match new
            .conditions
            .iter()
            .find(|(name, it)| old.conditions.get(*name) != Some(it))
        {
            Some((name, _)) => Err(changed(name, folder)),
            None => Ok(old),
        }
    }

    /// It writes the summary and the report too.
    pub fn save(&self, folder: &OutputFolder) -> Result<(), Failure> {
        folder.write_json(EXPLORATION, &self.exploration)?;
        folder.write(SEARCH_MEMORY, |file| {
            file.write_all(HEADER)?;
            ciborium::into_writer(self, file).map_err(io::Error::other)
        })?;
        let stories = Vec::from_iter(self.cases.iter().map(|it| &it.story));
        html::write_exploration(folder.path(), &self.exploration, &stories)
            .map_err(|it| Status::Machine.because(it))
    }
}

pub fn changed(what: &str, folder: &OutputFolder) -> Failure {
    let folder = folder.given().display();
    refuse(format!(
        "{what} has changed since the exploration in {folder}"
    ))
}
