//! Nothing depends on how time is cut into steps, and the promises about the future hold.

use netlapse_netkit::Persist;
use netlapse_radio::{Access, Counters, Decibels, Medium, Motion, Roaming, SavedMedium, Speed};
use netlapse_units::{Span, Stream, Time};

use crate::{EVERYONE, arrivals, at, frame, is, line, medium_of, run_before};

const STATIONS: usize = 12;
const END: Time = Time::from_millis(400);

fn below(random: &mut Stream, bound: usize) -> usize {
    random.below(bound as u64).try_into().unwrap()
}

/// Fast stations in a lossy field a few hops wide, and what they send, in order of time.
fn case(seed: u64) -> (Medium, Vec<(Time, usize, Vec<u8>)>) {
    let mut random = Stream::new(seed, "case");
    let mut settings = line([Access::Dcf, Access::Ideal][below(&mut random, 2)], &[]);
    let roaming = Roaming {
        corner: at(300.0, 200.0),
        speed: [100.0, 3000.0].map(|it| Speed::from_metres_per_second(it).unwrap()),
        pause: Span::from_millis(5),
    };
    settings.motions = vec![Motion::Roaming(None, roaming); STATIONS];
    settings.rates[0].1 = is(["2Mbit", "11Mbit", "54Mbit", "1Gbit"][below(&mut random, 4)]);
    settings.losses = vec![(Decibels::ZERO, is("10%"))];
    settings.queue = 4;
    let mut send = |_| {
        let (from, to) = (
            below(&mut random, STATIONS),
            below(&mut random, 2 * STATIONS),
        );
        let to = if to <= STATIONS { to } else { EVERYONE };
        // Coarse times make ties.
        let time = Time::from_micros(random.below(600) * 500 + random.below(3) * 10);
        (time, from, frame(from, to, below(&mut random, 4) * 400))
    };
    let mut sends: Vec<_> = (0..600).map(&mut send).collect();
    sends.sort_by_key(|&(time, ..)| time);
    (medium_of(settings, STATIONS, seed), sends)
}

fn outcome(medium: &Medium) -> (u64, Vec<Counters>) {
    let counters = (0..STATIONS).map(|id| medium.counters(id));
    (medium.digest(), counters.collect())
}

#[test]
fn random_steps_and_checkpoints_change_nothing_and_no_delivery_is_late() {
    for seed in 0..24 {
        let (mut medium, sends) = case(seed);
        let (fresh, mut whole) = (medium.clone(), medium.clone());
        (sends.iter()).for_each(|(time, from, frame)| whole.send(*from, *time, frame));
        run_before(&mut whole, END);
        assert!(whole.counters(0).received > 0);

        let mut random = Stream::new(seed, "steps");
        let (mut now, mut promised, mut rest) = (Time::ZERO, Time::ZERO, &sends[..]);
        while now < END {
            let longest = 1 << random.below(22);
            now = END.min(now + Span::from_nanos(1 + random.below(longest)));
            let (due, later) = rest.split_at(rest.partition_point(|&(time, ..)| time < now));
            let (mut due, first) = (due.to_vec(), below(&mut random, STATIONS));
            due.sort_by_key(|&(_, from, _)| (from + first) % STATIONS);
            (due.iter()).for_each(|(time, from, frame)| medium.send(*from, *time, frame));
            rest = later;
            let limit = END.min(now + medium.inward());
            run_before(&mut medium, limit);
            for id in 0..STATIONS {
                assert!(arrivals(&mut medium, id).iter().all(|&at| at >= promised));
            }
            promised = promised.max(medium.earliest_arrival().min(now + medium.lookahead()));
            if random.below(100) == 0 {
                let bytes = postcard::to_stdvec::<SavedMedium>(&medium.save()).unwrap();
                let saved: SavedMedium = postcard::from_bytes(&bytes).unwrap();
                medium = fresh.clone();
                medium.load(saved).unwrap();
            }
        }
        assert_eq!(outcome(&medium), outcome(&whole), "seed {seed}");
    }
}

#[test]
fn every_frame_is_counted_once() {
    for seed in 0..24 {
        let (mut medium, sends) = case(seed);
        (sends.iter()).for_each(|(time, from, frame)| medium.send(*from, *time, frame));
        run_before(&mut medium, Time::MAX);
        let fates = outcome(&medium)
            .1
            .into_iter()
            .map(|it| it.packets + it.dropped());
        assert_eq!(fates.sum::<u64>(), sends.len() as u64);
    }
}
