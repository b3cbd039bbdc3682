//! What advice needs of a run's `summary.json`.

use netlapse_engine::Work;
use netlapse_report::Ending;
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
pub struct Measured {
    pub ending: Ending,
    pub wall_seconds: f64,
    running_seconds: f64,
    virtual_seconds: f64,
    pub workers: usize,
    pub work: Work,
    pub pace: Option<IgnoredAny>,
    resumed_from: Option<Resumed>,
    checkpoints: Vec<Checkpoint>,
    pub links: Vec<Link>,
    pub hosts: Vec<IgnoredAny>,
    ranks: Option<Ranks>,
}

#[derive(Deserialize)]
pub struct Link {
    pub name: String,
    pub from: String,
    pub to: String,
    pub packets: u64,
    pub bytes: u64,
}

#[derive(Deserialize)]
struct Resumed {
    virtual_seconds: f64,
}

#[derive(Deserialize)]
struct Checkpoint {
    wall_seconds: f64,
}

#[derive(Deserialize)]
struct Ranks {
    each: Vec<Rank>,
}

#[derive(Deserialize)]
struct Rank {
    hosts: usize,
}

impl Measured {
    pub fn ranks(&self) -> usize {
        self.ranks.as_ref().map_or(1, |it| it.each.len().max(1))
    }

    pub fn virtual_span(&self) -> f64 {
        self.virtual_seconds
            - self
                .resumed_from
                .as_ref()
                .map_or(0.0, |it| it.virtual_seconds)
    }

    /// Start-up and clean-up.
    pub fn around(&self) -> f64 {
        (self.wall_seconds - self.running_seconds).max(0.0)
    }

    pub fn saving(&self) -> f64 {
        self.checkpoints.iter().map(|it| it.wall_seconds).sum()
    }

    /// As one process would have had them: how many windows of a kind there were, the turns in
    /// each, and the seconds of a turn.
    pub fn widths(&self) -> impl Iterator<Item = (f64, f64, f64)> {
        let each = self.ranks.iter().flat_map(|it| &it.each);
        let ranks = each.filter(|it| it.hosts > 0).count().max(1) as f64;
        let used = self
            .work
            .widths
            .iter()
            .filter(|it| it.windows > 0 && it.turns > 0);
        used.map(move |it| {
            let (windows, turns) = (it.windows as f64, it.turns as f64);
            // Ranks that each had one turn at a time may well have taken turns.
            let ranks = if it.turns > it.windows { ranks } else { 1.0 };
            (
                windows / ranks,
                turns / windows * ranks,
                it.nanos as f64 / 1e9 / turns,
            )
        })
    }

    pub fn windows(&self) -> f64 {
        self.widths().map(|(windows, ..)| windows).sum()
    }

    pub fn turns(&self) -> f64 {
        self.widths()
            .map(|(windows, turns, _)| windows * turns)
            .sum()
    }
}
