//! The queues of one output port, served by priority and then by weighted round robin.

use std::collections::VecDeque;

use netlapse_netkit::{Each, List, ensure, saved};

use crate::cell::{Cell, SavedCell, narrow};

#[derive(Debug, Clone, Copy)]
pub enum Priority {
    Urgent,
    Normal,
    Spare,
}

#[derive(Debug, Clone)]
struct Lane {
    cells: VecDeque<Cell>,
    priority: Priority,
    weight: u32,
}

/// The lanes of one priority that hold cells. It is the first one's turn.
#[derive(Debug, Clone, Default)]
struct Round {
    lanes: VecDeque<usize>,
    served: u32,
}

#[derive(Debug, Clone, Default)]
pub struct Queue {
    lanes: Vec<Lane>,
    rounds: [Round; 3],
    pub cells: u32,
}

impl Queue {
    pub fn add_lane(&mut self, priority: Priority, weight: u32) -> usize {
        self.lanes.push(Lane {
            cells: VecDeque::new(),
            priority,
            weight,
        });
        self.lanes.len() - 1
    }

    #[inline]
    pub fn cells_in(&self, lane: usize) -> usize {
        self.lanes[lane].cells.len()
    }

    pub fn cells_mut(&mut self) -> impl Iterator<Item = &mut Cell> {
        self.lanes.iter_mut().flat_map(|lane| &mut lane.cells)
    }

    #[inline]
    pub fn push(&mut self, number: usize, cell: Cell) {
        let lane = &mut self.lanes[number];
        if lane.cells.is_empty() {
            self.rounds[lane.priority as usize].lanes.push_back(number);
        }
        lane.cells.push_back(cell);
        self.cells += 1;
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Cell> {
        let round = self.rounds.iter_mut().find(|it| !it.lanes.is_empty())?;
        let number = *round.lanes.front()?;
        let lane = &mut self.lanes[number];
        let cell = lane.cells.pop_front()?;
        self.cells -= 1;
        round.served += 1;
        if lane.cells.is_empty() || round.served >= lane.weight {
            round.served = 0;
            round.lanes.pop_front();
            if !lane.cells.is_empty() {
                round.lanes.push_back(number);
            }
        }
        Some(cell)
    }
}

saved! {
    pub struct SavedQueue for Queue { lanes: Each<SavedLane>, rounds: Each<SavedRound> }
    then |queue| {
        queue.cells = narrow(queue.cells_mut().count());
        let mut listed: Vec<_> = queue.rounds.iter().flat_map(|it| &it.lanes).copied().collect();
        listed.sort_unstable();
        let busy = (0..queue.lanes.len()).filter(|&lane| queue.cells_in(lane) > 0);
        ensure(busy.eq(listed), "the turns do not fit the cells")
    }
}

saved! {
    struct SavedLane for Lane { cells: List<SavedCell> }
}

saved! {
    struct SavedRound for Round { lanes: VecDeque<usize>, served: u32 }
}
