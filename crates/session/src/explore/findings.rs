//! Groups failing timelines, writes their scenarios, and confirms those that have been shrunk.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use netlapse_report::exploration::{Finding, Status as Standing};
use netlapse_scenario::{Overrides, quote, restate};

use super::job::Timeline;
use super::memory::{Case, Memory};
use super::setting::Setting;
use crate::context::{Context, Observer};
use crate::folder::{FINDINGS, FolderError, OutputFolder};
use crate::run::Settings;
use crate::start::Start;
use crate::status::{Failure, Status};

/// Further causes are only counted among the properties.
const MOST_FINDINGS: usize = 50;

pub struct Findings<'a> {
    pub setting: &'a Setting,
    pub folder: &'a OutputFolder,
    pub context: &'a Context<'a>,
}

fn faults(timeline: &Timeline) -> usize {
    timeline.plan.iter().filter(|it| !it.is_reseed()).count()
}

impl Findings<'_> {
    /// Takes in any timeline, by its number.
    pub fn note(
        &self,
        memory: &mut Memory,
        number: u64,
        timeline: &Timeline,
    ) -> Result<(), Failure> {
        let (Some(failing), all) = (&timeline.failing, &mut memory.exploration.findings) else {
            return Ok(());
        };
        let status = match () {
            () if timeline.digest.is_empty() => Standing::GuestLost,
            () if !timeline.unrepeatable_because.is_empty() => Standing::Unrepeatable,
            () => Standing::Unshrunk,
        };
        let index = all.iter().position(|it| it.property == failing.cause);
        let new = Finding {
            property: failing.cause.clone(),
            detail: String::new(),
            folder: format!("{FINDINGS}/{}", index.unwrap_or(all.len()) + 1),
            status,
            unrepeatable_because: timeline.unrepeatable_because.clone(),
            events: Vec::new(),
            faults: 0,
            faults_at_first: faults(timeline),
            timeline: number,
            wall_seconds: memory.exploration.wall_seconds,
            timelines: 1,
        };
        match index {
            // One that repeats is worth more.
            Some(index) if memory.cases[index].was_cut && status == Standing::Unshrunk => {
                let timelines = all[index].timelines + 1;
                all[index] = Finding { timelines, ..new };
                self.keep(memory, index, timeline)
            }
            Some(index) => {
                all[index].timelines += 1;
                Ok(())
            }
            None if all.len() == MOST_FINDINGS => Ok(()),
            None => {
                all.push(new);
                let found = failing.detail.replace(char::is_control, " ");
                (self.context.observer).note(&format!("timeline {number}: {found}"));
                self.keep(memory, memory.cases.len(), timeline)
            }
        }
    }

    /// Makes a failing timeline the one that stands for a finding.
    fn keep(&self, memory: &mut Memory, index: usize, timeline: &Timeline) -> Result<(), Failure> {
        let failing = timeline.failing.clone().expect("it has failed");
        let (finding, scenario) = (
            &mut memory.exploration.findings[index],
            self.setting.scenario(),
        );
        (finding.detail, finding.faults) = (failing.detail, faults(timeline));
        finding.events = timeline
            .plan
            .iter()
            .flat_map(|it| it.events(scenario))
            .collect();
        let case = Case {
            plan: timeline.plan.clone(),
            digest: timeline.digest.clone(),
            was_cut: !timeline.unrepeatable_because.is_empty(),
            story: failing.story,
        };
        memory
            .cases
            .splice(index..memory.cases.len().min(index + 1), [case]);

        let own = self.folder.path().join(&finding.folder);
        fs::create_dir_all(&own).map_err(FolderError::at(&own))?;
        let home = pathdiff::diff_paths(&scenario.folder, &own).expect("both are absolute");
        let (home, seed) = (quote(&home.to_string_lossy()), scenario.seed.to_string());
        let settings = [
            ("folder", Some(&*home)),
            ("seed", Some(&*seed)),
            ("assertions", Some("true")),
            ("explore", None),
        ];
        let comment = finding
            .detail
            .replace(|it: char| it != ' ' && !it.is_ascii_graphic(), "?");
        let text = format!(
            "# {comment}\n{}",
            restate(scenario, &settings, &timeline.events)
        );
        let name = format!("{}/scenario.yaml", finding.folder);
        (self.folder).write(&name, |file| file.write_all(text.as_bytes()))?;
        // It restates the scenario, so `pack` must take it as private if that is.
        if self.setting.is_private {
            let path = self.folder.path().join(name);
            let closed = fs::set_permissions(&path, Permissions::from_mode(0o600));
            closed.map_err(FolderError::at(&path))?;
        }
        Ok(())
    }

    /// Takes what shrinking has made of a finding, and runs its scenario from time zero.
    pub fn confirm(
        &self,
        memory: &mut Memory,
        index: usize,
        shrunk: &Timeline,
    ) -> Result<(), Failure> {
        let finding = &memory.exploration.findings[index];
        let is_alike = shrunk
            .failing
            .as_ref()
            .is_some_and(|it| it.cause == finding.property);
        let is_same =
            shrunk.plan != memory.cases[index].plan || shrunk.digest == memory.cases[index].digest;
        // A smaller plan may lose a guest, which leaves the first one to confirm.
        if is_alike && is_same {
            self.keep(memory, index, shrunk)?;
        }
        let (finding, case) = (
            &mut memory.exploration.findings[index],
            &memory.cases[index],
        );
        let own = self.folder.given().join(&finding.folder);
        let start = Start::load(&own.join("scenario.yaml"), None, &Overrides::default())?;
        let settings = Settings {
            out: Some(own.join("run")),
            ..Settings::default()
        };
        let context = Context {
            control: self.context.control,
            observer: Arc::new(Silent(self.context.observer.clone())),
        };
        let run = crate::run(&start, &settings, &context)?;
        let is_same = run.summary.digest.as_ref() == Some(&case.digest) && run.summary.repeatable;
        finding.status = match run.status()? {
            Status::Interrupted => Standing::Unshrunk,
            Status::ExpectationMissed if is_same => Standing::Confirmed,
            _ => Standing::Unrepeatable,
        };
        if finding.status == Standing::Unrepeatable {
            let why = "a run of its scenario from time zero came out otherwise".to_owned();
            finding.unrepeatable_because = [vec![why], run.summary.unrepeatable_because].concat();
        }
        Ok(())
    }
}

/// Shows nothing of a run.
struct Silent(Arc<dyn Observer>);

impl Observer for Silent {
    fn note(&self, _: &str) {}

    fn kernel_build(&self) -> Box<dyn netlapse_kernel::Observer> {
        self.0.kernel_build()
    }
}
