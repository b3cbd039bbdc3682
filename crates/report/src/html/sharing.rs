//! Which pages the hosts share, at the run's checkpoints.

use std::path::Path;

use netlapse_content::{self as content, Checkpoint, FOLDER, Image, Sharing, Store};
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::Summary;

/// Checkpoints are left out to stay near this many pages, but never the last.
const PAGES: u64 = 3_000_000;
const CHECKPOINTS: usize = 50;
const GROUPS: usize = 12;

#[derive(Default, Serialize)]
pub struct Figures {
    /// By time in seconds.
    samples: Vec<(f64, Counts)>,
    /// The largest groups at the last checkpoint, each with its number of hosts.
    groups: Vec<(String, usize, Counts)>,
    problem: Option<String>,
}

#[derive(Serialize)]
struct Counts {
    pages: u64,
    distinct_within_hosts: u64,
    distinct: u64,
}

impl Figures {
    /// `None` if the run took no checkpoint.
    pub fn new(folder: &Path, summary: &Summary) -> Option<Self> {
        let pages = summary.checkpoints.iter().map(|it| it.pages).max()?;
        let affordable = usize::try_from(PAGES / pages.max(1)).unwrap_or(usize::MAX);
        let mut figures = Self::default();
        match (
            figures.read(folder, affordable.clamp(1, CHECKPOINTS)),
            &summary.ranks,
        ) {
            (Ok(()), _) => {}
            // The other parts are on other machines.
            (Err(content::Error::TooFewParts { .. }), Some(ranks)) => {
                let samples = ranks.sharing.iter().map(|it| {
                    let counts = Counts {
                        pages: it.pages,
                        distinct_within_hosts: it.distinct_within_hosts,
                        distinct: it.distinct,
                    };
                    (it.virtual_seconds, counts)
                });
                figures.samples = samples.collect();
            }
            (Err(error), _) => figures.problem = Some(error.to_string()),
        }
        Some(figures)
    }

    fn read(&mut self, folder: &Path, wanted: usize) -> content::Result<()> {
        let store = Store::open(&folder.join(FOLDER), None)?;
        let count = store.times().count();
        let positions = (0..count).rev().step_by(count.div_ceil(wanted));
        for checkpoint in positions.filter_map(|position| store.nth(position)) {
            let checkpoint = checkpoint?;
            if self.samples.is_empty() {
                self.groups = groups(&checkpoint);
            }
            let counts = checkpoint.sharing(checkpoint.hosts()).into();
            let seconds = checkpoint.time().as_secs_f64();
            self.samples.insert(0, (seconds, counts));
        }
        Ok(())
    }
}

fn groups(checkpoint: &Checkpoint) -> Vec<(String, usize, Counts)> {
    let mut groups: Vec<_> = checkpoint.groups().iter().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.members.len()));
    let counted = groups.into_iter().take(GROUPS).map(|group| {
        let members: FxHashSet<_> = group.members.iter().collect();
        let is_member = |host: &&Image| members.contains(&host.name);
        let sharing = checkpoint.sharing(checkpoint.hosts().iter().filter(is_member));
        (group.name.clone(), members.len(), sharing.into())
    });
    counted.collect()
}

impl From<Sharing> for Counts {
    fn from(sharing: Sharing) -> Self {
        Self {
            pages: sharing.pages,
            distinct_within_hosts: sharing.distinct_within_hosts,
            distinct: sharing.distinct,
        }
    }
}
