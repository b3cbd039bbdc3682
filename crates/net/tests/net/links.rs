use netlapse_net::{Lookahead, Mac, SendError};
use netlapse_units::{Span, Time};

use crate::frames::raw;
use crate::world::{World, time};

fn pair(settings: &str) -> World {
    World::new(&format!(
        "hosts: {{a: {{}}, b: {{}}}}\nlinks: [{{between: [a, b], {settings}}}]"
    ))
}

/// From `a` to `b` through a switch, where 1,250 bytes take 1 us to come and 1 ms to leave.
fn bottleneck(settings: &str) -> World {
    World::new(&format!(
        "hosts: {{a: {{}}, b: {{}}}}\nswitches: [s]\nlinks:
  - {{between: [a, s], rate: 10Gbit, mtu: 9000}}
  - {{between: [s, b], rate: 10Mbit, {settings}}}"
    ))
}

fn burst(world: &mut World, from: &str, frames: usize, size: usize) {
    for _ in 0..frames {
        world.send(from, raw(world.mac(from), Mac::BROADCAST, size));
    }
}

#[test]
fn a_frame_takes_its_directions_delay_and_serialisation() {
    let mut world = pair("delay: 1ms, rate: 100Mbit, reverse: {delay: 5ms, rate: 3Mbit}");
    burst(&mut world, "a", 2, 1514);
    burst(&mut world, "b", 3, 100);
    world.run("1s");
    assert_eq!(world.arrivals("b"), [1_121_120, 1_242_240]);
    assert_eq!(world.arrivals("a"), [5_266_667, 5_533_334, 5_800_000]);
}

#[test]
fn a_hosts_direction_never_drops_for_room() {
    let mut world = pair("queue: 2");
    burst(&mut world, "a", 500, 1000);
    world.run("1s");
    let counters = world.wired().counters(0, 0);
    assert_eq!(
        (counters.packets, counters.bytes, counters.dropped),
        (500, 500_000, 0)
    );
}

#[test]
fn a_queue_holds_its_packets_or_bytes_besides_the_frame_being_sent() {
    for (queue, carried) in [("5", 6), ("3750B", 4), ("3749B", 3)] {
        let mut world = bottleneck(&format!("queue: {queue}"));
        burst(&mut world, "a", 20, 1250);
        world.run("1s");
        let expected: Vec<_> = (0..carried).map(|i| 3_001_000 + i * 1_000_000).collect();
        assert_eq!(world.arrivals("b"), expected);
        assert_eq!(world.wired().counters(1, 0).dropped, 20 - carried);
        assert_eq!(world.wired().frames_inside(), 0);
    }
}

#[test]
fn frames_that_are_too_long_or_too_short_are_dropped() {
    let mut world = bottleneck("mtu: 1000");
    for size in [0, 13, 14, 1014, 1015] {
        burst(&mut world, "a", 1, size);
    }
    let mut tagged = raw(world.mac("a"), Mac::BROADCAST, 1018);
    tagged[12..14].copy_from_slice(&[0x81, 0]);
    world.send("a", tagged);
    world.run("1s");
    let sizes: Vec<_> = world.received("b").iter().map(|(.., f)| f.len()).collect();
    assert_eq!(sizes, [14, 1014, 1018]);
    assert_eq!(
        [0, 1].map(|link| world.wired().counters(link, 0).dropped),
        [2, 1]
    );
}

#[test]
fn loss_follows_the_seed_and_the_links_name_alone() {
    let survivors = |seed: u64, other_link: &str| {
        let mut world = World::new(&format!(
            "seed: {seed}\nhosts: {{c: {{}}, d: {{}}, a: {{}}, b: {{}}}}
links: [{other_link}{{between: [a, b], loss: 10%}}]"
        ));
        burst(&mut world, "a", 5000, 60);
        world.run("1s");
        world.arrivals("b")
    };
    let alone = survivors(1, "");
    assert!((4400..4600).contains(&alone.len()), "{}", alone.len());
    assert_eq!(alone, survivors(1, "{between: [c, d], loss: 10%}, "));
    assert_ne!(alone, survivors(2, ""));
}

#[test]
fn nothing_at_or_after_the_limit_is_counted_or_captured() {
    let mut world = bottleneck("pcap: true");
    burst(&mut world, "a", 20, 1250);
    world.turn(0, Time::MAX);
    let stop = time("4.001ms");
    while world.network.advance(Time::MAX, stop) < stop {}
    let mut captured = Vec::new();
    (world.network).take_captures(|c| captured.push((c.tap, c.end, c.time.as_nanos())));
    assert_eq!(
        captured,
        [(1, 0, 1_001_000), (1, 0, 2_001_000), (1, 0, 3_001_000)]
    );
    assert_eq!(world.wired().counters(1, 0).packets, 3);
    assert_eq!(world.network.next_event(), stop);
}

#[test]
fn the_digest_follows_bytes_and_times() {
    let digest = |at: &str, last: u8| {
        let mut world = pair("delay: 1ms");
        let mut frame = raw(world.mac("a"), Mac::BROADCAST, 1514);
        frame[1513] = last;
        world.run(at);
        world.send("a", frame);
        burst(&mut world, "a", 1, 60);
        world.run("1s");
        world.wired().counters(0, 0).digest
    };
    assert_eq!(digest("1ns", 0), digest("1ns", 0));
    assert_ne!(digest("1ns", 0), digest("2ns", 0));
    assert_ne!(digest("1ns", 0), digest("1ns", 1));
}

#[test]
fn a_stream_arrives_in_batches_after_its_first_frames() {
    let mut world = pair("rate: 1Gbit");
    burst(&mut world, "a", 44, 1250);
    world.run("1s");
    let prompt = (1..=14).map(|i| 1_000_000 + i * 10_000);
    let batches = [1_240_000, 1_340_000, 1_440_000].map(|time| [time; 10]);
    let expected: Vec<_> = prompt.chain(batches.into_iter().flatten()).collect();
    assert_eq!(world.arrivals("b"), expected);
}

#[test]
fn a_fast_dialogue_is_never_held() {
    let mut world = pair("delay: 2us, rate: 10Gbit");
    let request = world.heading("a", "b", world.address("b"));
    world.send("a", request.udp(&b"bounce".repeat(200)));
    world.run("1s");
    let mut all = [world.received("a"), world.received("b")].concat();
    all.sort_by_key(|(_, time, _)| *time);
    assert_eq!(all.len(), 201);
    let rate = world.scenario.links[0].directions[0].rate;
    for pair in all.windows(2) {
        let crossing = Span::from_micros(2) + rate.time_for(pair[1].2.len() as u64);
        assert_eq!(pair[1].1 - pair[0].1, crossing);
    }
}

#[test]
fn a_refused_delivery_stays_first() {
    let mut world = pair("delay: 1ms");
    burst(&mut world, "a", 3, 125);
    world.turn(0, Time::MAX);
    assert_eq!(world.network.advance(Time::MAX, Time::MAX), time("1001us"));
    world
        .network
        .deliver(1, Time::MAX, |delivery| delivery.time < time("1002us"));
    assert_eq!(world.network.next_delivery(1), time("1002us"));
    world.run("1s");
    assert_eq!(world.arrivals("b"), [1_002_000, 1_003_000]);
}

#[test]
fn a_late_frame_or_an_unknown_port_is_refused() {
    let mut world = pair("delay: 1ms");
    world.run("1s");
    let (time, now) = (time("999ms"), time("1s"));
    assert_eq!(
        world.network.send(0, 1, now, &[0; 60]),
        Err(SendError::NoSuchPort(1))
    );
    assert_eq!(
        world.network.send(0, 0, time, &[0; 60]),
        Err(SendError::Late { time, now })
    );
}

#[test]
fn lookahead_is_the_least_delay_to_each_host() {
    // At this rate a header takes less than a nanosecond.
    let mut world = World::new(
        "hosts: {a: {}, b: {}, c: {}, alone: {}}\nrouters: [r]\nswitches: [s]\nlinks:
  - {between: [a, s], delay: 1ms, rate: 1000Gbit}
  - {between: [b, s], delay: 2ms, rate: 1000Gbit}
  - {between: [s, r], delay: 30ms, rate: 1000Gbit}
  - {between: [r, c], delay: 4ms, rate: 1000Gbit, reverse: {delay: 5ms}}",
    );
    let expected = [(3, 6), (3, 6), (35, 9), (u64::MAX, u64::MAX)].map(|(others, own)| Lookahead {
        from_others: Span::from_millis(others),
        round_trip: Span::from_millis(own),
    });
    assert_eq!(
        [0, 1, 2, 3].map(|host| world.wired().lookahead_of(host)),
        expected
    );
    assert_eq!(world.network.lookahead(), Span::from_millis(3));
    assert_eq!(world.network.horizon(2), time("9ms"));
    assert_eq!(world.network.earliest_arrival(), Time::MAX);

    // The switch works ahead of the hosts, so a frame on its way there does not shorten a window.
    burst(&mut world, "a", 1, 60);
    world.turn(0, time("1ns"));
    assert_eq!(world.network.advance(time("1us"), Time::MAX), time("1us"));
    assert_eq!(world.network.next_delivery(1), time("3000002ns"));
    assert_eq!(world.network.common_horizon(), time("3001us"));
}
