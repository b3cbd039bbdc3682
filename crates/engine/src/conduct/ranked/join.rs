//! Makes a run one rank's part of a larger one.

use std::path::Path;
use std::sync::Arc;

use netlapse_outcome::Ending;
use netlapse_scenario::Scenario;

use super::freight::{self, Parcel};
use crate::kinds::is_measured;
use crate::options::Options;
use crate::save::{RawPath, Resumption};
use crate::sink::bursts;
use crate::team::{Ranks, Team};

impl Options {
    /// Takes part in a run of `team`, with a rank for each node in `owners`. All ranks call this.
    /// Rank 0 hands out its recording, if it is to replay one.
    pub fn join(
        &mut self,
        team: &Arc<Team>,
        owners: Vec<usize>,
        scenario: &Scenario,
        from: Option<&Resumption>,
    ) -> Result<(), Ending> {
        let earlier = from.into_iter().flat_map(Resumption::hidden);
        let hidden = [self.out.clone()]
            .into_iter()
            .chain(self.hidden.clone())
            .chain(earlier);
        let own = (
            Vec::from_iter(hidden.map(RawPath::new)),
            self.replay.is_some(),
        );
        let (hidden, replays) = team.follow(own)?;
        if replays {
            let recording = self.out.join("recording");
            let cargo = self.recordings(team, &owners, scenario)?;
            freight::carry(team, cargo, &recording)?;
            self.replay.get_or_insert(recording);
        }
        self.ranks = Some(Ranks {
            team: team.clone(),
            hidden: hidden.iter().map(|it| it.path().to_owned()).collect(),
            owners,
        });
        Ok(())
    }

    /// For each other rank, the burst logs of its hosts.
    fn recordings(
        &self,
        team: &Team,
        owners: &[usize],
        scenario: &Scenario,
    ) -> Result<Vec<Vec<Parcel>>, Ending> {
        let mut cargo = freight::no_cargo(team);
        let Some(folder) = &self.replay else {
            return Ok(cargo);
        };
        bursts::check_recording(folder, scenario, &self.kernel_identities())?;
        let inputs = folder.join(netlapse_inputs::FILE);
        for parcels in cargo.iter_mut().skip(1).filter(|_| inputs.exists()) {
            parcels.push(Parcel::file(
                inputs.clone(),
                netlapse_inputs::FILE.as_ref(),
                None,
            )?);
        }
        for (id, node, host) in scenario.hosts().filter(|it| owners[it.0] > 0) {
            if is_measured(host) {
                let [log, name] =
                    [folder, Path::new("")].map(|it| bursts::log_path(it, &node.name));
                cargo[owners[id]].push(Parcel::file(log, &name, None)?);
            }
        }
        Ok(cargo)
    }
}
