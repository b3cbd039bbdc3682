//! The flags that say where hosts move to, and where the ranks keep checkpoints.

use std::num::NonZeroUsize;
use std::path::{self, Path, PathBuf};
use std::{fs, io};

use netlapse_content::parts;
use netlapse_engine::ranks::{Cluster, Duties, Team};
use netlapse_scenario::NodeId;
use netlapse_units::Time;

use super::spread::pin;
use crate::folder::{Written, default_path};
use crate::run::Settings;
use crate::start::Start;
use crate::status::{Failure, Status};

#[derive(Debug, Clone, Default)]
pub struct Tasks {
    /// Each as `T:NAME=RANK`.
    pub migrate: Vec<String>,
    pub rebalance: bool,
    /// Under which each rank keeps its part of the checkpoints.
    pub store: Option<PathBuf>,
    pub copies: Option<NonZeroUsize>,
}

impl Tasks {
    /// Rank 0 gives its `start`, and its flags hold. Readies the store. All ranks call this.
    pub(super) fn agree(
        &self,
        team: &Team,
        start: Option<&Start>,
        settings: &Settings,
    ) -> Result<Duties, Failure> {
        let duties = start.map(|it| self.duties(it, settings, team.size()));
        let duties = team.follow(duties.transpose()?.unwrap_or_default())?;
        if let Some((store, _)) = &duties.store {
            let refusal = |why: String| format!("cannot use {} as --store: {why}", store.display());
            let vacant = parts::check_vacant(store);
            vacant.map_err(|why| Status::Usage.because(format!("--store: {why}")))?;
            // No rank makes a folder unless all may.
            team.share(())?;
            let made = make_store(store, team.rank());
            made.map_err(|why| Status::Machine.because(refusal(why.to_string())))?;
        }
        Ok(duties)
    }

    fn duties(&self, start: &Start, settings: &Settings, ranks: usize) -> Result<Duties, Failure> {
        let gateways = start.scenario().gateways.iter();
        let fixed = gateways
            .filter(|_| settings.pace.is_some())
            .map(|it| it.host);
        let mut duties = Duties {
            rebalances: self.rebalance && ranks > 1,
            fixed: fixed.collect(),
            store: (self.store(start, settings, ranks))
                .map_err(|why| Status::Usage.because(why))?,
            ..Duties::default()
        };
        for text in &self.migrate {
            let refusal = |why| Status::Usage.because(format!("--migrate {text}: {why}"));
            let moves = moves(text, start, ranks, &duties.fixed).map_err(refusal)?;
            duties.moves.extend(moves);
        }
        duties.moves.sort_by_key(|it| it.0);
        Ok(duties)
    }

    fn store(
        &self,
        start: &Start,
        settings: &Settings,
        ranks: usize,
    ) -> Result<Option<(PathBuf, NonZeroUsize)>, String> {
        let (copies, Some(store)) = (self.copies.unwrap_or(NonZeroUsize::MIN), &self.store) else {
            return Ok(None);
        };
        if settings.checkpoints.is_empty() {
            // A resumed run is often given the flags of the first.
            let why = "--store needs --checkpoint-at or --checkpoint-every";
            return start.origin.checkpoint().map(|_| None).ok_or(why.into());
        }
        if copies.get() > ranks {
            return Err(format!(
                "--copies {copies} needs as many ranks, and this run has {ranks}"
            ));
        }
        let absolute = |it: &Path| path::absolute(it).map_err(|why| format!("--store: {why}"));
        let out = settings
            .out
            .clone()
            .unwrap_or_else(|| default_path(&start.name));
        let store = absolute(store)?;
        match store.starts_with(absolute(&out)?) {
            true => Err(format!(
                "--store must lie outside the output folder, {}",
                out.display()
            )),
            false => Ok(Some((store, copies))),
        }
    }
}

fn moves(
    text: &str,
    start: &Start,
    ranks: usize,
    fixed: &[NodeId],
) -> Result<Vec<(Time, NodeId, usize)>, String> {
    let form = text.split_once(':').filter(|it| it.1.contains('='));
    let (time, place) = form.ok_or("expected T:NAME=RANK, such as 5s:web=1")?;
    let time = time.parse::<Time>().map_err(|why| why.to_string())?;
    let (scenario, first) = (start.scenario(), start.time());
    let ((nodes, rank), until) = (pin(scenario, place, ranks)?, scenario.until);
    if time < first {
        return Err(format!("{time} is before the run resumes, at {first}"));
    } else if time >= until {
        return Err(format!(
            "{time} is not before the scenario's `until`, {until}"
        ));
    } else if let Some(&host) = nodes.iter().find(|it| fixed.contains(it)) {
        let name = &scenario.nodes[host].name;
        return Err(format!(
            "`{name}` has a gateway, which cannot leave its machine"
        ));
    }
    Ok(nodes.into_iter().map(|node| (time, node, rank)).collect())
}

/// The folders that it makes are marked as ours, so no guest sees them.
fn make_store(store: &Path, rank: usize) -> io::Result<()> {
    store.parent().map_or(Ok(()), fs::create_dir_all)?;
    match fs::create_dir(store) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        made => made.and_then(|()| Written::record_nothing(store))?,
    }
    Written::record_nothing(&parts::folder_of(store, rank))
}
