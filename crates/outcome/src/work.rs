//! Where a run's real time went, by what more cores could do about it. None of it is repeatable.

use serde::{Deserialize, Serialize};

/// From time zero to the ending, without checkpoints, and summed over the ranks.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    /// The CPUs that the run could have used, on all machines.
    pub cpus: usize,
    /// The most by which the machines' free memory fell.
    pub memory_bytes: u64,
    /// Between the guests' turns: the network, the supervisor and the output.
    pub serial_nanos: u64,
    /// The guests' turns, by how many there were at once: 1, 2, 3 to 4, 5 to 8 and so on.
    pub widths: Vec<Width>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Width {
    pub windows: u64,
    pub turns: u64,
    /// What they would have taken on one CPU.
    pub nanos: u64,
}

impl Work {
    #[inline]
    pub fn count_window(&mut self, turns: usize, nanos: u64) {
        let (windows, class) = (1, turns.next_power_of_two().ilog2() as usize);
        let turns = turns as u64;
        self.add_width(
            class,
            Width {
                windows,
                turns,
                nanos,
            },
        );
    }

    /// Adds another rank's. Its CPUs and memory count only if it is on another machine.
    pub fn add(&mut self, other: &Self, is_elsewhere: bool) {
        if is_elsewhere {
            self.cpus += other.cpus;
            self.memory_bytes += other.memory_bytes;
        }
        self.serial_nanos += other.serial_nanos;
        (other.widths.iter().enumerate()).for_each(|(class, &it)| self.add_width(class, it));
    }

    #[inline]
    fn add_width(&mut self, class: usize, more: Width) {
        if self.widths.len() <= class {
            self.widths.resize(class + 1, Width::default());
        }
        let own = &mut self.widths[class];
        own.windows += more.windows;
        own.turns += more.turns;
        own.nanos += more.nanos;
    }
}
