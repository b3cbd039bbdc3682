//! Which CPUs a run uses.

use std::num::NonZeroUsize;
use std::thread::available_parallelism;

use netlapse_guest::cpu::{self, Claim};

/// Far more than any machine gains from.
const MOST_WORKERS: usize = 1024;

/// A run always has a home CPU, which it marks. It keeps off the homes of other runs.
#[derive(Debug)]
pub struct Cpus {
    claim: Claim,
    /// The affinity mask, starting at home.
    allowed: Vec<usize>,
    /// How many of them the cgroup's quota can keep busy.
    pub quota: usize,
    /// The most workers that the run will use.
    pub most: usize,
    /// The user chose `most`, so it holds whatever the load.
    pub fixed: bool,
    /// Its speed depends on other threads or programs, from which spinning takes a CPU.
    pub has_neighbours: bool,
}

impl Cpus {
    pub fn new(claim: Claim, workers: Option<NonZeroUsize>, hosts: usize) -> Self {
        let mut allowed = cpu::allowed();
        // The scheduler put us here, so it is as quiet as any.
        let here = cpu::current();
        let start = allowed.iter().position(|&cpu| cpu == here);
        allowed.rotate_left(start.unwrap_or(0));
        claim.mark(allowed[0]);
        let quota = available_parallelism().map_or(1, usize::from);
        let asked = workers.map(|count| count.get().min(hosts).clamp(1, MOST_WORKERS));
        Self {
            quota: quota.min(allowed.len()),
            most: asked.unwrap_or(quota.min(MOST_WORKERS)),
            fixed: asked.is_some_and(|count| count > 1),
            has_neighbours: false,
            claim,
            allowed,
        }
    }

    /// Whether each worker has a CPU to itself, so that spinning holds up no other.
    pub fn suffice(&self) -> bool {
        self.most <= self.quota
    }

    /// A CPU for each worker that the run may use now, home first.
    pub fn usable(&mut self) -> Vec<usize> {
        self.leave_crowded_home();
        let others = self.allowed[1..].iter().copied();
        let (taken, free): (Vec<_>, Vec<_>) =
            others.partition(|&cpu| self.claim.is_marked_by_another(cpu));
        let preferred = [self.allowed[0]].into_iter().chain(free);
        if self.fixed {
            let within_quota = preferred.chain(taken).take(self.quota);
            return within_quota.cycle().take(self.most).collect();
        }
        preferred.take(self.most).collect()
    }

    fn leave_crowded_home(&mut self) {
        let home = self.allowed[0];
        let is_free = |cpu| !self.claim.is_marked_by_another(cpu);
        if is_free(home) {
            return;
        }
        let Some(position) = self.allowed.iter().position(|&cpu| is_free(cpu)) else {
            return;
        };
        let new = self.allowed[position];
        self.claim.mark(new);
        // The other run may have had the same idea.
        if new != home && is_free(new) {
            self.claim.unmark(home);
            self.allowed.rotate_left(position);
        } else if new != home {
            self.claim.unmark(new);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_three_cpus(file: &tempfile::NamedTempFile, most: usize, fixed: bool) -> Cpus {
        let claim = Claim::new(file.path()).unwrap();
        claim.mark(4);
        Cpus {
            claim,
            allowed: vec![4, 5, 6],
            quota: 3,
            most,
            fixed,
            has_neighbours: false,
        }
    }

    #[test]
    fn runs_keep_off_each_others_homes() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut first = on_three_cpus(&file, 3, false);
        assert_eq!(first.usable(), [4, 5, 6]);
        let mut second = on_three_cpus(&file, 3, false);
        assert_eq!(second.usable(), [5, 6]);
        assert_eq!(first.usable(), [4, 6]);
        drop(second);
        assert_eq!(first.usable(), [4, 5, 6]);
    }

    #[test]
    fn more_workers_than_cpus_share_them() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut cpus = on_three_cpus(&file, 5, true);
        assert_eq!(cpus.usable(), [4, 5, 6, 4, 5]);
        assert!(!cpus.suffice());
    }
}
