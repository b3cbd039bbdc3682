//! Background traffic, and the queues that it shows against theory.

use etherparse::{NetSlice, SlicedPacket, TransportSlice};
use netlapse_net::{Plan, TrafficCounters};
use netlapse_units::Time;

use crate::frames::{self, with_traffic_class};
use crate::world::{World, scenario, time};

/// A frame of 1,250 bytes takes 1 ms to cross from `r` to `s`, after which it has 1 ms to go.
fn bottleneck(link: &str, traffic: &str) -> World {
    World::new(&format!(
        "until: 1h\nrouters: [r, s]\nlinks: [{{between: [r, s], rate: 10Mbit, {link}}}]
traffic: {{load: {{from: r, to: s, {traffic}}}}}"
    ))
}

fn counters_at(world: &mut World, at: &str) -> TrafficCounters {
    world.network.advance_to(time(at));
    world.wired().traffic(0)
}

/// The mean time in the queue, in milliseconds, of the packets received between two times.
fn waiting_ms(world: &mut World, from: &str, to: &str) -> f64 {
    let [before, after] = [from, to].map(|at| counters_at(world, at));
    let total = (after.total_delay - before.total_delay) as f64 / 1e6;
    total / (after.received - before.received) as f64 - 2.0
}

fn assert_waits_as_in_an_m_d_1_queue(load: f64, rate: &str) {
    let traffic = format!("pattern: poisson, size: 1250B, rate: {rate}");
    let measured = waiting_ms(&mut bottleneck("", &traffic), "1s", "400s");
    let theory = load / (2.0 * (1.0 - load));
    assert!((measured / theory - 1.0).abs() < 0.03, "{measured}");
}

#[test]
fn light_poisson_arrivals_wait_as_theory_says() {
    assert_waits_as_in_an_m_d_1_queue(0.3, "3Mbit");
}

#[test]
fn middling_poisson_arrivals_wait_as_theory_says() {
    assert_waits_as_in_an_m_d_1_queue(0.5, "5Mbit");
}

#[test]
fn heavy_poisson_arrivals_wait_as_theory_says() {
    assert_waits_as_in_an_m_d_1_queue(0.7, "7Mbit");
}

#[test]
fn each_pattern_sends_what_it_should() {
    let sent = |traffic| counters_at(&mut bottleneck("", traffic), "100s").sent;
    assert_eq!(sent("rate: 3Mbit, size: 1250B, start: 1s, stop: 11s"), 3000);
    let on_off = "rate: 1Mbit, size: 1250B, pattern: on-off, on: 25ms, off: 75ms";
    assert_eq!(sent(on_off), 2500);
    let varied = format!("{on_off}, periods: exponential");
    assert!((2250..2750).contains(&sent(&varied)));

    let mut world = bottleneck("", "trace: frames.trace, start: 1s");
    let sent = ["1s", "1.5s", "1.6s", "9s"].map(|at| counters_at(&mut world, at).sent_bytes);
    assert_eq!(sent, [0, 100, 1814, 1892]);
    assert_eq!(world.wired().traffic(0).received_bytes, 1892);
}

#[test]
fn a_host_is_a_sink_without_hearing_the_packets_which_are_well_formed() {
    for ip in ["v4", "v6"] {
        let mut world = World::new(&format!(
            "ip: {ip}\nhosts: [a]\nrouters: [r]\nlinks: [{{between: [r, a], pcap: true}}]
traffic: {{load: {{from: r, to: a, rate: 100kbit, size: 125B}}}}"
        ));
        world.run("991ms");
        assert_eq!(world.heard("a"), []);
        let counters = world.wired().traffic(0);
        assert_eq!((counters.sent, counters.received), (100, 99));
        let mut datagrams = 0;
        world.network.take_captures(|capture| {
            let packet = SlicedPacket::from_ethernet(capture.frame).unwrap();
            if let Some(TransportSlice::Udp(udp)) = packet.transport {
                let (header, payload) = (udp.to_header(), udp.payload());
                let sum = match packet.net.unwrap() {
                    NetSlice::Ipv4(ip) => {
                        header.calc_checksum_ipv4(&ip.header().to_header(), payload)
                    }
                    NetSlice::Ipv6(ip) => {
                        header.calc_checksum_ipv6(&ip.header().to_header(), payload)
                    }
                    NetSlice::Arp(_) => unreachable!(),
                };
                assert_eq!(sum.unwrap(), header.checksum);
                datagrams += 1;
            }
        });
        assert_eq!(datagrams, 100);
    }
}

#[test]
fn traffic_with_no_way_to_its_sink_is_refused() {
    let text = "until: 1s\nrouters: [r, s]\ntraffic: {load: {from: r, to: s, rate: 1Mbit}}";
    let error = Plan::new(&scenario(text)).unwrap_err();
    assert_eq!(
        (&*error.message, error.place.line),
        ("`r` has no route to `s`", 3)
    );
}

#[test]
fn a_long_run_without_hosts_comes_in_parts() {
    let mut world = bottleneck("", "rate: 5Mbit, size: 1250B");
    let reached = world.network.advance(Time::MAX, time("1h"));
    assert!(time("1s") < reached && reached < time("5min"));
}

#[test]
fn codel_and_red_keep_an_overloaded_queue_short() {
    let waiting = |link| {
        waiting_ms(
            &mut bottleneck(link, "rate: 10.5Mbit, size: 1250B"),
            "30s",
            "60s",
        )
    };
    assert!((998.0..1001.0).contains(&waiting("queue: 1000")));
    for aqm in ["aqm: codel", "aqm: fq_codel"] {
        let waiting = waiting(aqm);
        assert!((4.0..20.0).contains(&waiting), "{waiting} with {aqm}");
    }
    // One frame in 21 must go. Spaced evenly, that takes a chance of 1 in 41: 24% of the way up.
    let red = waiting("aqm: {kind: red, min: 25000B, max: 150000B, probability: 10%}");
    assert!((42.0..47.0).contains(&red), "{red}");
}

/// Sends a datagram every 10 ms through an overloaded queue. Returns their delays and frames.
fn probe(link: &str, ip: &str, ect: bool) -> (World, Vec<(u64, Vec<u8>)>) {
    let mut world = World::new(&format!(
        "ip: {ip}\nhosts: [a, b]\nrouters: [r]
links: [{{between: [a, r]}}, {{between: [r, b], rate: 10Mbit, {link}}}]
traffic: {{load: {{from: r, to: b, rate: 11Mbit, pattern: poisson}}}}"
    ));
    world.run("5s");
    world.received("b");
    let frame = world.heading("a", "r", world.address("b")).udp(b"probe");
    let frame = if ect {
        with_traffic_class(frame, 2)
    } else {
        frame
    };
    let mut arrived = Vec::new();
    for _ in 0..1000 {
        let sent = world.network.now();
        world.send("a", frame.clone());
        world.run("10ms");
        let received = world.received("b").into_iter();
        arrived.extend(received.map(|(_, time, frame)| ((time - sent).as_nanos(), frame)));
    }
    (world, arrived)
}

#[test]
fn fq_codel_lets_a_sparse_flow_past_a_heavy_one() {
    let (_, arrived) = probe("aqm: fq_codel, queue: 20", "v4", false);
    assert_eq!(arrived.len(), 1000);
    // The links' delays, and the rest of one full frame.
    assert!(arrived.iter().all(|(nanos, _)| *nanos < 3_300_000));
}

#[test]
fn ecn_marks_the_packets_that_allow_it_and_drops_the_rest() {
    for (aqm, ip, bits) in [("codel", "v4", 0x03), ("red", "v6", 0x30)] {
        let link = format!("aqm: {aqm}, ecn: true");
        let (world, arrived) = probe(&link, ip, true);
        let marked = arrived.iter().filter(|(_, frame)| frame[15] & bits == bits);
        let marked = marked
            .inspect(|(_, frame)| drop(frames::read(frame)))
            .count();
        let counters = world.wired().counters(1, 0);
        assert!(marked > 10 && marked as u64 <= counters.marked && counters.dropped > 500);
        assert_eq!(probe(&link, ip, false).0.wired().counters(1, 0).marked, 0);
    }
}
