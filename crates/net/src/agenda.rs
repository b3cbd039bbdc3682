//! Things in order of time, and of their own value at one time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use netlapse_netkit::{Damaged, List, Persist, Timed, restored};
use netlapse_units::Time;

#[derive(Debug, Clone)]
pub(crate) struct Agenda<T: Ord>(BinaryHeap<Reverse<(Time, T)>>);

impl<T: Ord + Copy> Agenda<T> {
    pub fn new() -> Self {
        Self(BinaryHeap::new())
    }

    pub fn add(&mut self, time: Time, item: T) {
        self.0.push(Reverse((time, item)));
    }

    pub fn append(&mut self, other: &mut Self) {
        self.0.append(&mut other.0);
    }

    pub fn retain(&mut self, mut keep: impl FnMut(Time, T) -> bool) {
        self.0.retain(|&Reverse((time, item))| keep(time, item));
    }

    pub fn first(&self) -> Option<(Time, T)> {
        self.0.peek().map(|&Reverse(entry)| entry)
    }

    /// [`Time::MAX`] when empty.
    pub fn next_time(&self) -> Time {
        self.0.peek().map_or(Time::MAX, |Reverse((time, _))| *time)
    }

    pub fn take_before(&mut self, limit: Time) -> Option<(Time, T)> {
        if self.next_time() >= limit {
            return None;
        }
        self.0.pop().map(|Reverse(entry)| entry)
    }

    pub fn in_order(&self) -> Vec<(Time, T)> {
        let mut entries: Vec<_> = self.0.iter().map(|&Reverse(entry)| entry).collect();
        entries.sort_unstable();
        entries
    }
}

impl<T: Ord> From<Vec<(Time, T)>> for Agenda<T> {
    fn from(entries: Vec<(Time, T)>) -> Self {
        Self(entries.into_iter().map(Reverse).collect())
    }
}

impl<T: Ord + Copy + Default + Persist<S>, S> Persist<List<Timed<S>>> for Agenda<T> {
    fn save(&self) -> List<Timed<S>> {
        self.in_order().save()
    }

    fn load(&mut self, saved: List<Timed<S>>) -> Result<(), Damaged> {
        *self = restored::<Vec<(Time, T)>, _>(saved)?.into();
        Ok(())
    }
}
