//! The `state` blob as commit b619510 wrote it, and its one migration.
//!
//! Where a saved type has kept its shape, it reads format 1 too, and passes over the fields that
//! follow from the scenario.

use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::files::SavedEntry;
use super::hosts::SavedHost;
use super::jobs::SavedSupervisor;
use super::needs::Needs;
use super::run::{SavedProgress, SavedRun, SavedSim, Settings};

#[derive(Deserialize)]
pub struct State {
    needs: Needs,
    settings: Settings,
    ledger: Ledger,
    network: netlapse_net::format1::State,
    guests: Vec<Guest>,
    output: Vec<SavedEntry>,
}

#[derive(Deserialize)]
struct Ledger {
    supervisor: SavedSupervisor,
    hosts: Vec<SavedHost>,
    events_done: usize,
    samples: SavedProgress,
    cell_samples: SavedProgress,
}

#[derive(Deserialize)]
struct Guest {
    inbox: ByteBuf,
}

impl From<State> for SavedRun {
    fn from(old: State) -> Self {
        let ledger = old.ledger;
        Self {
            needs: old.needs,
            settings: old.settings,
            sim: SavedSim {
                supervisor: ledger.supervisor,
                hosts: ledger.hosts,
                inboxes: old.guests.into_iter().map(|it| it.inbox).collect(),
                events_done: ledger.events_done,
                sampled: [("frames", ledger.samples), ("atm", ledger.cell_samples)]
                    .map(|(budget, it)| (budget.to_owned(), it))
                    .into(),
                digests_out: false,
                network: old.network.into(),
            },
            output: old.output,
        }
    }
}
