//! The two ways to share the air.

use netlapse_radio::{Access, Decibels, Medium, Settings};
use netlapse_units::{Span, Time};

use crate::{EVERYONE, arrivals, frame, is, line, medium, run_before};

/// The standard's figures, in microseconds and Mbit/s.
struct Phy {
    rate: f64,
    ack_rate: f64,
    slot: f64,
    sifs: f64,
    preamble: f64,
    window: f64,
    doublings: i32,
}

const B: Phy = Phy {
    rate: 11.0,
    ack_rate: 2.0,
    slot: 20.0,
    sifs: 10.0,
    preamble: 192.0,
    window: 32.0,
    doublings: 5,
};

const A: Phy = Phy {
    rate: 54.0,
    ack_rate: 24.0,
    slot: 9.0,
    sifs: 16.0,
    preamble: 20.0,
    window: 16.0,
    doublings: 6,
};

/// Mbit/s of 1500-byte payloads under basic access, by Bianchi, "Performance Analysis of the
/// IEEE 802.11 Distributed Coordination Function".
fn bianchi(phy: &Phy, stations: i32) -> f64 {
    let mut tau = 0.05f64;
    for _ in 0..1000 {
        let p = 1.0 - (1.0 - tau).powi(stations - 1);
        let stages: f64 = (0..phy.doublings).map(|i| (2.0 * p).powi(i)).sum();
        tau = 0.9 * tau + 0.1 * 2.0 / (1.0 + phy.window + p * phy.window * stages);
    }
    let idle = (1.0 - tau).powi(stations);
    let success = f64::from(stations) * tau * (1.0 - tau).powi(stations - 1);
    let collision_time = phy.preamble + 1536.0 * 8.0 / phy.rate + phy.sifs + 2.0 * phy.slot;
    let success_time = collision_time + phy.sifs + phy.preamble + 14.0 * 8.0 / phy.ack_rate;
    let mean = idle * phy.slot + success * success_time + (1.0 - idle - success) * collision_time;
    success * 1500.0 * 8.0 / mean
}

/// Every station but the first has frames for the first throughout. Returns the Mbit/s there.
fn saturate(mut settings: Settings, frames: u32) -> (f64, Medium) {
    let stations = settings.motions.len();
    let lasts = settings.top_rate().time_for(u64::from(frames) * 1500);
    settings.queue = frames;
    let mut medium = medium(settings);
    for id in 1..stations {
        let frame = frame(id, 0, 1500);
        (0..frames).for_each(|_| medium.send(id, Time::ZERO, &frame));
    }
    run_before(&mut medium, Time::ZERO + lasts);
    let bits = medium.counters(0).received * 1500 * 8;
    (bits as f64 / lasts.as_secs_f64() / 1e6, medium)
}

#[test]
fn saturated_throughput_is_within_a_tenth_of_bianchis_model() {
    for phy in [B, A] {
        for stations in [2, 3, 5, 10, 20u8] {
            let mut settings = line(Access::Dcf, &vec![0.0; usize::from(stations) + 1]);
            settings.rates[0].1 = is(&format!("{}Mbit", phy.rate));
            let (ours, model) = (saturate(settings, 2000).0, bianchi(&phy, stations.into()));
            println!(
                "{} Mbit/s, {stations}: {ours:.2} against {model:.2}",
                phy.rate
            );
            assert!((ours / model - 1.0).abs() < 0.1);
        }
    }
}

#[test]
fn hidden_terminals_collide_where_those_in_hearing_take_turns() {
    let (open, in_hearing) = saturate(line(Access::Dcf, &[0.0, -40.0, 40.0]), 3000);
    let (hidden, apart) = saturate(line(Access::Dcf, &[0.0, -90.0, 90.0]), 3000);
    println!("in hearing {open:.2} Mbit/s, hidden {hidden:.2}");
    assert!(hidden < 0.75 * open);
    assert!(apart.counters(0).collisions > 5 * in_hearing.counters(0).collisions);
    let [first, second] = [1, 2].map(|id| in_hearing.counters(id).packets);
    assert!(first.abs_diff(second) < first / 10);
}

#[test]
fn overlapping_broadcasts_are_lost_only_where_they_overlap() {
    for (access, in_the_middle) in [(Access::Dcf, 0), (Access::Ideal, 2)] {
        let mut medium = medium(line(access, &[-180.0, -90.0, 0.0, 90.0]));
        medium.send(1, Time::ZERO, &frame(1, EVERYONE, 1000));
        medium.send(3, Time::from_micros(700), &frame(3, EVERYONE, 1000));
        run_before(&mut medium, Time::MAX);
        assert_eq!(medium.counters(0).received, 1);
        assert_eq!(medium.counters(2).received, in_the_middle);
    }
}

#[test]
fn a_lone_frame_takes_the_time_that_the_standard_gives() {
    // 1,375 bytes take a millisecond.
    for (access, payload, micros) in [(Access::Dcf, 1339, 50 + 192), (Access::Ideal, 1361, 0)] {
        let mut medium = medium(line(access, &[0.0, 100.0, 50.0]));
        medium.send(0, Time::ZERO, &frame(0, 1, payload));
        run_before(&mut medium, Time::MAX);
        assert_eq!(arrivals(&mut medium, 1), [Time::from_micros(micros + 1010)]);
        assert_eq!(arrivals(&mut medium, 2), []);
    }
}

/// The microseconds at which each of two frames of 100 bytes has arrived, less those of `delay`.
fn back_to_back(rate: &str) -> [u64; 2] {
    let mut settings = line(Access::Dcf, &[0.0, 50.0]);
    settings.rates[0].1 = is(rate);
    let mut medium = medium(settings);
    (0..2).for_each(|_| medium.send(0, Time::from_micros(1_000), &frame(0, 1, 100)));
    run_before(&mut medium, Time::MAX);
    let times = arrivals(&mut medium, 1);
    assert!(times.iter().all(|it| it.as_nanos() % 1_000 == 0));
    [0, 1].map(|it| times[it].as_nanos() / 1_000 - 1_010)
}

#[test]
fn frames_fill_whole_symbols_and_are_answered_at_a_basic_rate() {
    let backoff = |rate, data: u64, ack: u64, [sifs, slot]: [u64; 2]| {
        let [first, second] = back_to_back(rate);
        let difs = sifs + 2 * slot;
        assert_eq!(first, difs + data, "{rate}");
        (second - first - data - (sifs + ack) - difs) as f64 / slot as f64
    };
    // With 22 more bits, a frame of 136 bytes has 1,110, and an acknowledgement 134.
    let ofdm = [("54Mbit", 44, 28), ("18Mbit", 84, 32), ("12Mbit", 116, 32)];
    let ofdm = ofdm.map(|(rate, data, ack)| backoff(rate, data, ack, [16, 9]));
    let dsss = [
        ("11Mbit", 291, 248),
        ("2Mbit", 736, 248),
        ("1Mbit", 1_280, 304),
    ];
    let dsss = dsss.map(|(rate, data, ack)| backoff(rate, data, ack, [10, 20]));
    // One seed draws the same number of slots at every rate.
    for slots in [ofdm, dsss] {
        assert_eq!(slots, [slots[0].round(); 3]);
    }
}

#[test]
fn an_acknowledgement_follows_its_frames_rate_and_not_the_lowest() {
    let arrivals_with = |rates: &[(i64, &str)]| {
        let mut settings = line(Access::Dcf, &[0.0, 50.0]);
        let step = |&(signal, rate)| (Decibels::from_whole(signal), is(rate));
        settings.rates = rates.iter().map(step).collect();
        let mut medium = medium(settings);
        (0..3).for_each(|_| medium.send(0, Time::ZERO, &frame(0, 1, 100)));
        run_before(&mut medium, Time::MAX);
        arrivals(&mut medium, 1)
    };
    let steps = [(-90, "6Mbit"), (-70, "54Mbit")];
    assert_eq!(arrivals_with(&steps), arrivals_with(&steps[1..]));
}

#[test]
fn a_station_that_heard_a_collision_waits_the_extended_space() {
    for (rate, extra) in [("11Mbit", 364 - 50), ("54Mbit", 94 - 34)] {
        let arrival = |others: &[usize]| {
            let mut settings = line(Access::Dcf, &[0.0, -90.0, 90.0]);
            settings.rates[0].1 = is(rate);
            let mut medium = medium(settings);
            for &id in others {
                medium.send(id, Time::from_micros(1_000), &frame(id, EVERYONE, 1000));
            }
            medium.send(0, Time::from_micros(1_100), &frame(0, EVERYONE, 100));
            run_before(&mut medium, Time::MAX);
            arrivals(&mut medium, 1)[0]
        };
        assert_eq!(arrival(&[1, 2]) - arrival(&[1]), Span::from_micros(extra));
    }
}

#[test]
fn a_frame_for_someone_out_of_reach_is_tried_seven_times() {
    let mut medium = medium(line(Access::Dcf, &[0.0, 100.001]));
    medium.send(0, Time::ZERO, &frame(0, 1, 100));
    run_before(&mut medium, Time::MAX);
    let counters = medium.counters(0);
    assert_eq!(
        (counters.retries, counters.undelivered, counters.packets),
        (6, 1, 0)
    );
}

#[test]
fn retries_mend_loss_without_making_duplicates() {
    let mut settings = line(Access::Dcf, &[0.0, 50.0]);
    settings.losses = vec![(Decibels::ZERO, is("20%"))];
    let mut medium = medium(settings);
    for index in 0..1000 {
        medium.send(
            0,
            Time::ZERO + Span::from_millis(20) * index,
            &frame(0, 1, 100),
        );
    }
    run_before(&mut medium, Time::MAX);
    assert_eq!(medium.counters(1).received, 1000);
    // An attempt needs both the frame and its acknowledgement: 1 / 0.64 attempts a frame.
    assert!((480..640).contains(&medium.counters(0).retries));
}

#[test]
fn a_full_queue_and_a_frame_of_the_wrong_size_are_refused() {
    for access in [Access::Dcf, Access::Ideal] {
        let mut medium = medium(line(access, &[0.0, 50.0]));
        medium.send(0, Time::ZERO, &frame(0, 1, 1501));
        medium.send(0, Time::ZERO, &[0; 13]);
        (0..150).for_each(|_| medium.send(0, Time::ZERO, &frame(0, 1, 100)));
        run_before(&mut medium, Time::MAX);
        let counters = medium.counters(0);
        assert_eq!((counters.packets, counters.refused), (101, 51));
    }
}
