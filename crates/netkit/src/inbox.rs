//! Frames that wait for their time.

use std::collections::VecDeque;
use std::sync::Arc;

use netlapse_units::Time;
use serde_bytes::ByteBuf;

use crate::{Damaged, List, Persist, Timed, ensure};

/// Frames by time, and at one time in the order they were put in. `F` holds one frame's bytes.
#[derive(Debug, Clone, Default)]
pub struct Inbox<F = Arc<[u8]>>(VecDeque<(Time, F)>);

/// The saved form of an [`Inbox`] that holds its frames itself.
pub type SavedFrames = List<Timed<ByteBuf>>;

impl<F> Inbox<F> {
    /// [`Time::MAX`] when empty.
    #[inline]
    pub fn next_time(&self) -> Time {
        self.0.front().map_or(Time::MAX, |(time, _)| *time)
    }

    #[inline]
    pub fn first(&self) -> Option<(Time, &F)> {
        self.0.front().map(|(time, frame)| (*time, frame))
    }

    #[inline]
    pub fn pop(&mut self) -> Option<(Time, F)> {
        self.0.pop_front()
    }

    pub fn pop_before(&mut self, limit: Time) -> Option<(Time, F)> {
        (self.next_time() < limit).then(|| self.pop())?
    }

    /// Returns whether the frame is now the first.
    #[inline]
    pub fn put(&mut self, time: Time, frame: F) -> bool {
        if self.0.back().is_none_or(|(last, _)| *last <= time) {
            self.0.push_back((time, frame));
            return self.0.len() == 1;
        }
        let place = self.0.partition_point(|(other, _)| *other <= time);
        self.0.insert(place, (time, frame));
        place == 0
    }

    /// Takes out the frames that `is_doomed` picks.
    pub fn extract(&mut self, mut is_doomed: impl FnMut(Time, &F) -> bool) -> Vec<F> {
        let all = std::mem::take(&mut self.0).into_iter();
        let lost: VecDeque<_>;
        (lost, self.0) = all.partition(|(time, frame)| is_doomed(*time, frame));
        lost.into_iter().map(|(_, frame)| frame).collect()
    }

    pub fn frames_mut(&mut self) -> impl Iterator<Item = &mut F> {
        self.0.iter_mut().map(|(_, frame)| frame)
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<F: Persist<S> + Default, S> Persist<List<Timed<S>>> for Inbox<F> {
    fn save(&self) -> List<Timed<S>> {
        self.0.save()
    }

    fn load(&mut self, saved: List<Timed<S>>) -> Result<(), Damaged> {
        let is_sorted = saved.0.is_sorted_by_key(|it| it.0);
        ensure(is_sorted, "its frames are out of order")?;
        self.0.load(saved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_come_out_by_time_and_then_in_order() {
        let mut inbox = Inbox::<char>::default();
        let frames = [(5, 'a'), (9, 'b'), (5, 'c'), (2, 'd'), (7, 'e')];
        let firsts = frames.map(|(time, frame)| inbox.put(Time::from_nanos(time), frame));
        assert_eq!(firsts, [true, false, false, true, false]);
        assert_eq!(inbox.extract(|_, &frame| frame == 'e'), ['e']);
        let due = std::iter::from_fn(|| inbox.pop_before(Time::from_nanos(9)));
        assert_eq!(due.map(|it| it.1).collect::<String>(), "dac");
        assert_eq!(inbox.next_time(), Time::from_nanos(9));
    }
}
