//! The policy's promises, on simulated cores.

use std::collections::BTreeSet;

use netlapse_cosched::policy::{
    Choice, LONGEST_SLICE, POLLS_A_LOAN, POLLS_A_MOVE, Queue, ROUNDS_A_MISS, SHORTEST_SLICE,
    Settings, TURNS_A_MISS, Turn,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Pure least time first.
const NEVER: Option<u64> = Some(u64::MAX);

struct Machine {
    queue: Box<Queue>,
    times: Vec<f64>,
    holders: Vec<usize>,
}

impl Machine {
    fn new(times: &[f64], cores: u32, threshold: Option<u64>) -> Self {
        let settings = Settings {
            threshold,
            ..Settings::default()
        };
        Self::with(times, cores, settings)
    }

    fn with(times: &[f64], cores: u32, settings: Settings) -> Self {
        let mut queue = Box::new(Queue::new(settings));
        for (member, &time) in times.iter().enumerate() {
            queue.join(member, time);
        }
        let holders = (0..cores)
            .map(|core| queue.choose(core).unwrap().member)
            .collect();
        Self {
            queue,
            times: times.to_vec(),
            holders,
        }
    }

    /// Ends the turn on one of the cores, after a step in virtual time.
    fn turn(&mut self, core: usize, step: f64, idle: bool) -> Choice {
        let core = core % self.holders.len();
        let member = self.holders[core];
        self.times[member] += step;
        let turn = Turn {
            time: self.times[member],
            undone: (-step).max(0.0),
            idle,
        };
        self.queue.put_back(member, turn);
        let choice = self.queue.choose(core.try_into().unwrap()).unwrap();
        self.holders[core] = usize::MAX;
        assert!(!self.holders.contains(&choice.member), "it has two cores");
        self.holders[core] = choice.member;
        choice
    }

    /// Nobody's time moves until all have had a core. Returns whether that happens.
    fn reduces(&mut self, idle: bool, cores: &[usize]) -> bool {
        let mut arrived = vec![false; self.times.len()];
        self.holders
            .iter()
            .for_each(|&member| arrived[member] = true);
        for &core in cores.iter().cycle().take(1000) {
            arrived[self.turn(core, 0.0, idle).member] = true;
        }
        !arrived.contains(&false)
    }
}

/// One core's members, all idle, as the board drives them.
struct Pollers {
    queue: Box<Queue>,
    times: Vec<f64>,
    holder: Option<usize>,
}

impl Pollers {
    fn new(times: &[f64]) -> Self {
        let mut machine = Machine::new(times, 1, NEVER);
        for _ in times {
            machine.turn(0, 0.0, true);
        }
        Self {
            queue: machine.queue,
            times: machine.times,
            holder: machine.holders.pop(),
        }
    }

    /// Returns who polled: the holder, or else the member that Linux ran.
    fn poll(&mut self, linux: usize) -> usize {
        let member = self.holder.unwrap_or(linux % self.times.len());
        self.queue.put_back(member, idle_at(self.times[member]));
        let shared = self.queue.share(0);
        self.holder = (!shared).then(|| self.queue.choose(0).unwrap().member);
        member
    }
}

fn idle_at(time: f64) -> Turn {
    Turn {
        time,
        undone: 0.0,
        idle: true,
    }
}

/// More members than any test has cores, each at its own time.
fn times() -> impl Strategy<Value = Vec<f64>> {
    (5..24u32)
        .prop_flat_map(|count| Just((0..count).map(f64::from).collect::<Vec<_>>()).prop_shuffle())
}

fn steps() -> impl Strategy<Value = Vec<(usize, f64, bool)>> {
    vec((0..4usize, (-2..4).prop_map(f64::from), any::<bool>()), 600)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_least_time_runs_unless_the_counter_says_otherwise(
        times in times(), cores in 1..=4u32, threshold in prop::option::of(0..200u64), steps in steps(),
        idles: bool,
    ) {
        let mut machine = Machine::new(&times, cores, threshold);
        let mut has_work = vec![true; times.len()];
        for (core, step, idle) in steps {
            has_work[machine.holders[core % machine.holders.len()]] = !(idles && idle);
            let choice = machine.turn(core, step, idles && idle);
            for member in (0..times.len()).filter(|it| has_work[*it] && !machine.holders.contains(it)) {
                prop_assert!(choice.overdue || machine.times[choice.member] <= machine.times[member]);
            }
        }
    }

    #[test]
    fn nobody_waits_much_longer_than_the_threshold(
        times in times(), cores in 1..=4u32, threshold in prop::option::of(0..50usize), steps in steps(),
        idles: bool, warm: bool,
    ) {
        let settings = Settings { threshold: threshold.map(|it| it as u64), slice: None, warm };
        let mut machine = Machine::with(&times, cores, settings);
        let polls = usize::try_from(POLLS_A_MOVE).unwrap() + 3 * times.len();
        let bound = threshold.unwrap_or(4 * times.len()) + times.len() + usize::from(idles) * polls;
        let mut waits = vec![0; times.len()];
        for (core, step, idle) in steps {
            machine.turn(core, step, idles && idle);
            for (member, wait) in waits.iter_mut().enumerate() {
                *wait = if machine.holders.contains(&member) { 0 } else { *wait + 1 };
                prop_assert!(*wait <= bound);
            }
        }
    }

    #[test]
    fn a_spinning_reduction_starves_without_the_counter_and_ends_with_it(
        times in times(), cores in 1..=4u32, threshold in prop::option::of(0..200u64),
        order in vec(0..4usize, 1..20),
    ) {
        prop_assert!(!Machine::new(&times, cores, NEVER).reduces(false, &order));
        prop_assert!(Machine::new(&times, cores, threshold).reduces(false, &order));
    }

    #[test]
    fn an_idle_reduction_needs_no_counter(
        times in times(), cores in 1..=4u32, order in vec(0..4usize, 1..20),
    ) {
        prop_assert!(Machine::new(&times, cores, NEVER).reduces(true, &order));
    }

    #[test]
    fn a_shared_core_reaches_everyone_whatever_linux_runs(
        times in times(), linux in vec(0..24usize, 1..6),
    ) {
        let mut pollers = Pollers::new(&times);
        let bound = (ROUNDS_A_MISS + 2) * times.len() as u64;
        let mut waits = vec![0; times.len()];
        for &pick in linux.iter().cycle().take(2000) {
            waits[pollers.poll(pick)] = 0;
            for wait in &mut waits {
                *wait += 1;
                prop_assert!(*wait <= bound);
            }
        }
    }

    #[test]
    fn a_poller_with_work_takes_the_core_unless_an_earlier_one_waits(
        times in times(), early: bool,
    ) {
        let mut pollers = Pollers::new(&times);
        pollers.poll(0);
        let queue = &mut pollers.queue;
        prop_assert_eq!(queue.rouse(0, 50.0, Some(0)).unwrap().member, 0);
        // It preempted the holder, and finds no core.
        prop_assert_eq!(queue.rouse(1, if early { -2.0 } else { 60.0 }, None), None);
        queue.put_back(0, idle_at(55.0));
        prop_assert!(!queue.share(0));
        prop_assert_eq!(queue.rouse(2, -1.0, Some(0)).unwrap().member, if early { 1 } else { 2 });
    }
}

#[test]
fn linux_orders_the_polls_only_if_it_is_fair() {
    let polls = usize::try_from(20 * TURNS_A_MISS).unwrap();
    let shared = |reached| {
        let mut pollers = Pollers::new(&[0.0; 8]);
        let is_shared = |&turn: &usize| {
            pollers.poll(turn % reached);
            pollers.holder.is_none()
        };
        (0..polls).filter(is_shared).count()
    };
    assert_eq!(shared(8), polls);
    // It is tried again and again, but rarely.
    assert!((polls / 100..polls / 20).contains(&shared(2)));
}

#[test]
fn a_core_with_nothing_to_do_takes_a_member_that_is_behind() {
    for (time, moves) in [(1.0, true), (0.0, false)] {
        let mut queue = Box::new(Queue::new(Settings::default()));
        (0..4).for_each(|member| queue.join(member, -1.0));
        for (member, core, time) in [(0, 1, 0.0), (1, 1, 0.0), (2, 0, time), (3, 0, time)] {
            assert_eq!(queue.choose(core).unwrap().member, member);
            queue.put_back(member, idle_at(time));
        }
        for poll in 1..=4 * POLLS_A_LOAN {
            queue.put_back(2 + usize::from(poll % 2 == 0), idle_at(time));
            assert!(queue.share(0));
            let moved = moves && poll >= POLLS_A_LOAN;
            assert_eq!(queue.members_of(0).count(), 2 + usize::from(moved));
            if moved && poll > 2 * POLLS_A_LOAN {
                break;
            }
        }
    }
}

#[test]
fn idle_members_stay_on_their_cores_unless_one_is_busy() {
    let mut machine = Machine::new(&[0.0; 8], 2, None);
    let mut poll = |core, turns| -> BTreeSet<_> {
        let polled = (0..turns).map(|_| machine.turn(core, 0.0, true).member);
        polled.collect()
    };
    for turn in 0..8 {
        poll(turn % 2, 1);
    }
    let mut round = || [poll(1, 8), poll(0, 8)];
    let homes = round();
    assert!(homes[0].is_disjoint(&homes[1]) && homes.iter().all(|it| it.len() == 4));
    assert!((0..50).all(|_| round() == homes));
    // The other core is now busy for good, so all but its holder come over.
    assert_eq!(poll(0, 2 * POLLS_A_MOVE).len(), 7);
}

#[test]
fn warm_members_move_less_and_stay_close() {
    let moves = |warm| {
        let settings = Settings {
            warm,
            ..Settings::default()
        };
        let mut machine = Machine::with(&[0.0; 16], 2, settings);
        let (mut homes, mut moves) = ([0; 16], 0);
        for turn in 0..2000_u32 {
            let (core, step) = (
                turn as usize % 2,
                1.0 + f64::from(turn * turn % 101) / 500.0,
            );
            let member = machine.turn(core, step, false).member;
            moves += u32::from(std::mem::replace(&mut homes[member], core) != core);
            let chosen = machine.times[member];
            assert!(machine.times.iter().all(|time| chosen - time < 2.0));
        }
        moves
    };
    assert!(moves(true) * 10 < moves(false));
}

#[test]
fn the_threshold_falls_while_no_time_passes() {
    let mut machine = Machine::new(&[0.0, 50.0, 60.0], 1, None);
    let thresholds = [1.0, 0.0, 0.0, 0.0, 1.0].map(|step| {
        machine.turn(0, step, false);
        machine.queue.threshold()
    });
    assert_eq!(thresholds, [12, 6, 3, 3, 12]);
}

#[test]
fn the_slice_shrinks_with_rollbacks_and_grows_without() {
    let mut machine = Machine::new(&[0.0, 0.0], 1, None);
    for (step, slice) in [(1.0, LONGEST_SLICE), (-1.0, SHORTEST_SLICE)] {
        for _ in 0..500 {
            machine.turn(0, step, false);
        }
        assert_eq!(machine.queue.slice(), slice);
    }
}

#[test]
fn the_slice_settles_where_rollbacks_cost_as_much_as_switches() {
    for (undone, expected) in [(0.01, 2_500_000), (0.25, 100_000)] {
        let mut queue = Box::new(Queue::new(Settings::default()));
        queue.join(0, 0.0);
        for turn in 1..500 {
            queue.choose(0);
            let time = f64::from(turn) * (1.0 - undone);
            queue.put_back(
                0,
                Turn {
                    time,
                    undone,
                    idle: false,
                },
            );
        }
        assert!(queue.slice().abs_diff(expected) < expected / 10);
    }
}
