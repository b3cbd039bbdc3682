//! Every sign that a search has met, a short way to each, and the plan to try next.
//!
//! An exploration's folder stores it, so its names are a stored format.

use std::collections::{BTreeMap, BTreeSet};

use netlapse_scenario::NodeId;
use netlapse_units::{Span, Time};
use serde::{Deserialize, Serialize};

use crate::dice::Dice;
use crate::draw::{Drawer, WAIT};
use crate::fault::{INSTANT, Moment, Plan};
use crate::signs::{Class, MOST_OF_A_CLASS, Seen};
use crate::terms::Terms;

const MICROSECOND: Span = Span::from_micros(1);

/// Where a timeline showed a sign.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Lead {
    timeline: u64,
    time: Time,
    host: NodeId,
    /// From one showing to the next.
    gap: Span,
    /// How many faults came before.
    depth: usize,
    /// How many timelines have shown it for themselves, and how many were aimed at it.
    shown: u64,
    tries: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Frontier {
    leads: BTreeMap<u64, Lead>,
    /// By timeline.
    plans: BTreeMap<u64, Plan>,
    tours: usize,
}

impl Frontier {
    pub fn signs(&self) -> usize {
        self.leads.len()
    }

    pub fn edges(&self) -> usize {
        self.leads.range(Class::Edge.signs()).count()
    }

    /// Takes in a timeline that parted from its parent at `branch`.
    pub fn learn(
        &mut self,
        terms: &Terms,
        dice: &mut Dice,
        (timeline, branch): (u64, Time),
        plan: Plan,
        signs: &BTreeMap<u64, Seen>,
    ) {
        for class in Class::ALL {
            let mut room = MOST_OF_A_CLASS.saturating_sub(self.leads.range(class.signs()).count());
            for (&sign, seen) in signs.range(class.signs()).filter(|it| it.1.last >= branch) {
                let is_later = seen.any.0 < terms.calm && dice.one_in(2);
                let (mut time, host) = if is_later { seen.any } else { seen.first };
                // No fault can fall there, but the last one led to it.
                if time >= terms.calm {
                    time = plan.last().map_or(terms.start, |it| it.end());
                }
                let before = plan.iter().filter(|it| it.at < time && !it.is_reseed());
                let new = Lead {
                    timeline,
                    time,
                    host,
                    gap: seen.gap(),
                    depth: before.count(),
                    shown: 1,
                    tries: 0,
                };
                match self.leads.get_mut(&sign) {
                    Some(old) => old.meet(new, dice),
                    None if room == 0 => {}
                    None => room -= usize::from(self.leads.insert(sign, new).is_none()),
                }
            }
        }
        self.plans.insert(timeline, plan);
        if timeline.is_multiple_of(64) {
            let used = BTreeSet::from_iter(self.leads.values().map(|it| it.timeline));
            self.plans.retain(|timeline, _| used.contains(timeline));
        }
    }

    /// A new plan, and when it parts from one that has been run.
    pub fn next(&mut self, terms: &Terms, dice: &mut Dice) -> (Plan, Time) {
        if self.tours < terms.harms.len() || dice.one_in(12) {
            let mut drawer = Drawer::new(terms, dice, Plan::new());
            drawer.reseed(terms.start);
            drawer.tour(self.tours);
            self.tours += 1;
            return (drawer.plan, terms.start);
        }
        let lead = match dice.one_in(3) {
            true => None,
            false => self.choose(dice),
        };
        let Some((sign, lead)) = lead else {
            let count = 1 + dice.index(16);
            let mut drawer = Drawer::new(terms, dice, Plan::new());
            drawer.narrow();
            drawer.reseed(terms.start);
            drawer.scatter(terms.start, count);
            return (drawer.plan, terms.start);
        };
        let is_target = terms.targets.contains(&lead.host);
        let is_pattern = is_target && Class::Pattern.signs().contains(&sign);
        // What a line announces takes some steps, however long those are.
        let cue = (is_target && !is_pattern && dice.one_in(2)).then(|| {
            let most = 4 << dice.below(4);
            Moment::After(dice.below(most))
        });
        let at = cue.map_or_else(|| near(lead.time, dice), |_| whole(lead.time));
        let at = at.clamp(terms.start, terms.calm);
        let mut kept = self.plans[&lead.timeline].clone();
        let later = kept.split_off(kept.partition_point(|it| it.at < at));
        let mut drawer = Drawer::new(terms, dice, kept);
        // With its parent's seed, it would often only repeat a sibling.
        if drawer.dice.one_in(4) || terms.harms.len() < 2 {
            drawer.reseed(at);
        }
        let is_exact = is_pattern || cue.is_some();
        drawer.favour_restarts(if is_exact { 8 } else { 1 });
        let mut end = at;
        if is_exact || !(drawer.dice.one_in(8) && drawer.heal(at, |_| true)) {
            let host = Some(lead.host).filter(|_| is_exact || !drawer.dice.one_in(4));
            end = drawer.aim(at, host, cue).unwrap_or(at);
        }
        match drawer.dice.below(4) {
            0 => (later.into_iter()).for_each(|it| _ = drawer.add(it.waiting(WAIT))),
            _ if is_pattern => drawer.pursue(end + INSTANT, (sign, lead.host), lead.gap),
            1 => {
                let count = 1 + drawer.dice.index(8);
                drawer.favour_restarts(2);
                drawer.narrow();
                drawer.scatter(at, count);
            }
            _ => drawer.crowd(at, lead.host),
        }
        (drawer.plan, at)
    }

    /// Favours what few timelines have shown, and what has seldom been tried.
    fn choose(&mut self, dice: &mut Dice) -> Option<(u64, Lead)> {
        let has_any = |it: &Class| self.leads.range(it.signs()).next().is_some();
        let class = *dice.pick(&Vec::from_iter(Class::ALL.into_iter().filter(has_any)))?;
        let heeds_rarity = !dice.one_in(4);
        let weight = |it: &Lead| match heeds_rarity {
            true => (1 << 40) / (it.shown * (4 + it.tries)) + 1,
            false => (1 << 40) / (1 + it.tries),
        };
        let mut lot = dice.below(self.leads.range(class.signs()).map(|it| weight(it.1)).sum());
        let (&sign, lead) = self.leads.range_mut(class.signs()).find(|it| {
            let is_drawn = lot < weight(it.1);
            lot = lot.saturating_sub(weight(it.1));
            is_drawn
        })?;
        lead.tries += 1;
        Some((sign, lead.clone()))
    }
}

impl Lead {
    /// Short ways make small findings. Now and then a longer one lets harm add up.
    fn meet(&mut self, other: Self, dice: &mut Dice) {
        self.shown += 1;
        let odds = match other.depth.cmp(&self.depth) {
            std::cmp::Ordering::Less => 1,
            std::cmp::Ordering::Equal => 2,
            std::cmp::Ordering::Greater => 16,
        };
        if dice.one_in(odds) {
            *self = Self {
                shown: self.shown,
                tries: self.tries,
                ..other
            };
        }
    }
}

/// Up to the next microsecond.
fn whole(time: Time) -> Time {
    Time::from_nanos(time.as_nanos().next_multiple_of(1000))
}

/// Mostly just after `time`, in whole microseconds.
fn near(time: Time, dice: &mut Dice) -> Time {
    let time = whole(time);
    let near = match dice.below(6) {
        0 => (time.checked_sub(dice.span(INSTANT / 100, INSTANT * 20))).unwrap_or_default(),
        1 | 2 => time + dice.span(INSTANT, INSTANT * 1000),
        _ => time + dice.span(MICROSECOND * 4, INSTANT * 2),
    };
    Time::from_nanos(near.as_nanos() / 1000 * 1000)
}
