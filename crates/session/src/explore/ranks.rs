//! Shares a search among ranks. Rank 0 plans and learns; every rank keeps worlds of its own.

use std::path::Path;

use netlapse_engine::Ending;
use netlapse_engine::ranks::{Cluster, Team};
use netlapse_report::exploration::Exploration;
use serde::{Deserialize, Serialize};

use super::conduct::{Explored, Search, Settings, claim};
use super::job::{Done, Job};
use super::pool::{Pool, Workers, with_pool};
use super::setting::Setting;
use crate::context::Context;
use crate::folder::{make_scratch, remove};
use crate::status::Failure;

/// What one rank tells another in an exchange.
#[derive(Default, Serialize, Deserialize)]
struct Letter {
    jobs: Vec<Job>,
    done: Vec<Done>,
    is_last: bool,
}

struct Spread<'a, 'p> {
    team: &'a Team,
    own: &'a mut Pool<'p>,
    /// By rank.
    room: Vec<usize>,
    letters: Vec<Letter>,
}

/// Only rank 0 gets a result. The others keep their hosts' `/out` under `scratch`.
pub fn explore(
    team: &Team,
    settings: &Settings,
    scratch: &Path,
    context: &Context<'_>,
    mut progress: impl FnMut(&Exploration),
) -> Result<Option<Explored>, Failure> {
    let open = || {
        let setting = settings.load(context)?;
        let claimed = (team.rank() == 0).then(|| claim(settings, &setting, context));
        Ok::<_, Failure>((claimed.transpose()?, setting))
    };
    let (claimed, setting) = team.together(open().map_err(Ending::from))?;
    let mut room = team.share(settings.worlds())?;
    let Some((folder, memory)) = claimed else {
        let served = serve(team, &setting, settings.worlds(), scratch);
        return Ok(team.together(served).map(|()| None)?);
    };
    room[0] = 0;
    let mut search = Search::new(settings, &setting, &folder, memory, context);
    let searched = with_pool(&setting, &folder.staging(), settings.worlds(), |own| {
        let letters = Vec::from_iter(room.iter().map(|_| Letter::default()));
        let mut spread = Spread {
            team,
            own,
            room,
            letters,
        };
        search.work(&mut spread, &mut progress)?;
        spread.letters.iter_mut().for_each(|it| it.is_last = true);
        Ok::<_, Failure>(spread.collect().map(drop)?)
    });
    let searched = team.together(searched.map_err(Ending::from));
    Ok(Some(
        search.conclude(searched.map_err(Failure::from), &mut progress),
    ))
}

fn serve(team: &Team, setting: &Setting, worlds: usize, scratch: &Path) -> Result<(), Ending> {
    let scratch = make_scratch(scratch)?;
    let served = with_pool(setting, &scratch, worlds, |pool| {
        loop {
            let mut letters = Vec::from_iter((0..team.size()).map(|_| Letter::default()));
            letters[0].done = pool.collect()?;
            let Letter { jobs, is_last, .. } = team.trade(letters)?.swap_remove(0);
            if is_last {
                return Ok(());
            }
            jobs.into_iter().for_each(|it| pool.submit(it));
        }
    });
    // What cannot be removed is only clutter.
    let _ = remove(&scratch);
    served
}

impl Workers for Spread<'_, '_> {
    fn room(&self) -> usize {
        self.own.room() + self.room.iter().sum::<usize>()
    }

    fn submit(&mut self, job: Job) {
        match self
            .room
            .iter()
            .position(|&it| it > 0)
            .filter(|_| self.own.room() == 0)
        {
            Some(rank) => {
                self.room[rank] -= 1;
                self.letters[rank].jobs.push(job);
            }
            None => self.own.submit(job),
        }
    }

    fn collect(&mut self) -> Result<Vec<Done>, Ending> {
        let mut all = self.own.collect()?;
        let letters = self.letters.iter_mut().map(std::mem::take).collect();
        for (room, letter) in self.room.iter_mut().zip(self.team.trade(letters)?) {
            *room += letter.done.len();
            all.extend(letter.done);
        }
        Ok(all)
    }
}
