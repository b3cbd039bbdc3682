//! Several queues on one link: the strict ones in order, then the others by deficit round robin.

use netlapse_netkit::{Each, ensure, saved};
use netlapse_scenario::Direction;

use super::{Context, Discipline, SavedDiscipline, Waiting};
use crate::packet;

/// Zero on a link without classes.
pub(crate) fn class_of(settings: &Direction, frame: &[u8]) -> usize {
    let mut classes = settings.classes.iter();
    let found = classes.position(|it| it.code_points >> packet::code_point(frame) & 1 == 1);
    found.unwrap_or(0)
}

#[derive(Debug, Clone)]
pub(crate) struct Classes {
    pub queues: Vec<Discipline>,
    /// The bytes that each may still send. A queue does not show its next frame, so it overdraws.
    credits: Vec<i64>,
    turn: usize,
}

impl Classes {
    pub fn new(queues: impl Iterator<Item = Discipline>) -> Self {
        let queues: Vec<_> = queues.collect();
        Self {
            credits: vec![0; queues.len()],
            turn: 0,
            queues,
        }
    }

    pub fn dequeue(&mut self, context: &mut Context<'_>, paused: u8) -> Option<Waiting> {
        let (classes, count) = (&context.settings.classes, self.queues.len());
        loop {
            let is_ready = |it: usize| paused >> it & 1 == 0 && !self.queues[it].is_empty();
            let mut class = (0..count).find(|&it| is_ready(it))?;
            if classes[class].weight.is_some() {
                while !(is_ready(self.turn) && self.credits[self.turn] > 0) {
                    self.turn = (self.turn + 1) % count;
                    let weight = classes[self.turn].weight.filter(|_| is_ready(self.turn));
                    let quantum = u64::from(weight.unwrap_or(0)) * context.settings.full_frame();
                    self.credits[self.turn] =
                        self.credits[self.turn].min(0) + quantum.cast_signed();
                }
                class = self.turn;
            }
            // Its `aqm` may drop all that it has.
            if let Some((since, frame)) = self.queues[class].dequeue(context, 0) {
                if classes[class].weight.is_some() {
                    self.credits[class] -= (context.size(frame) as u64).cast_signed();
                }
                return Some((since, frame));
            }
        }
    }
}

saved! {
    pub(crate) struct SavedClasses for Classes {
        queues: Each<SavedDiscipline>,
        credits: Each<i64>,
        turn: usize,
    }
    then |it| ensure(it.turn < it.queues.len(), "it is the turn of no class")
}
