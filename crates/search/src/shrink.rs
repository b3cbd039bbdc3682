//! Makes a failing plan as small as it can within a number of runs.

use crate::dice::round;
use crate::draw::WAIT;
use crate::fault::{INSTANT, Plan};
use crate::terms::Terms;

const MOST_RUNS: usize = 120;

/// `fails` runs a plan. If that fails in the same way, it returns the faults that took effect.
pub fn shrink<E>(
    terms: &Terms,
    plan: Plan,
    fails: impl FnMut(&Plan, &Plan) -> Result<Option<Plan>, E>,
) -> Result<Plan, E> {
    let mut shrinker = Shrinker {
        terms,
        best: plan,
        fails,
        runs: 0,
    };
    shrinker.drop_faults(shrinker.best.len().div_ceil(2))?;
    shrinker.spare_hosts()?;
    if shrinker.shorten()? && shrinker.best.len() > 1 {
        shrinker.drop_faults(1)?;
    }
    Ok(shrinker.best)
}

struct Shrinker<'a, F> {
    terms: &'a Terms,
    best: Plan,
    /// Takes the best so far, and the one to run.
    fails: F,
    runs: usize,
}

impl<E, F: FnMut(&Plan, &Plan) -> Result<Option<Plan>, E>> Shrinker<'_, F> {
    fn attempt(&mut self, change: impl FnOnce(&mut Plan)) -> Result<bool, E> {
        let mut plan = self.best.clone();
        change(&mut plan);
        if plan == self.best || self.runs == MOST_RUNS {
            return Ok(false);
        }
        self.runs += 1;
        let failing = (self.fails)(&self.best, &plan)?;
        Ok(failing.map(|it| self.best = it).is_some())
    }

    /// From the end, since dropping a fault shifts all that follows it.
    fn drop_faults(&mut self, mut size: usize) -> Result<(), E> {
        while size > 0 {
            let mut end = self.best.len();
            while end > 0 {
                let start = end.saturating_sub(size);
                let (terms, later) = (self.terms, self.best[end..].to_vec());
                let aim_again = |plan: &mut Plan| {
                    plan.truncate(start);
                    for fault in later.iter().map(|it| it.clone().waiting(WAIT)) {
                        plan.extend(terms.allow(plan, &fault).then_some(fault));
                    }
                };
                if !self.attempt(|plan| drop(plan.drain(start..end)))?
                    && later.iter().any(|it| it.cue.is_some())
                {
                    self.attempt(aim_again)?;
                }
                end = start.min(self.best.len());
            }
            size = size.min(self.best.len()) / 2;
        }
        Ok(())
    }

    fn spare_hosts(&mut self) -> Result<(), E> {
        for index in (0..self.best.len()).rev() {
            for host in self
                .best
                .get(index)
                .map_or(Vec::new(), |it| it.hosts.clone())
            {
                self.attempt(|plan| {
                    if let Some(fault) = plan.get_mut(index).filter(|it| it.hosts.len() > 1) {
                        fault.hosts.retain(|&it| it != host);
                    }
                })?;
            }
        }
        Ok(())
    }

    /// Returns whether any fault became shorter.
    fn shorten(&mut self) -> Result<bool, E> {
        let mut any = false;
        for index in (0..self.best.len()).rev() {
            for divisor in [256, 16, 4, 2] {
                any |= self.attempt(|plan| {
                    if let Some(fault) = plan.get_mut(index).filter(|it| it.span > INSTANT) {
                        fault.span = round(fault.span / divisor).max(INSTANT);
                    }
                })?;
            }
        }
        Ok(any)
    }
}
