use std::net::IpAddr;

use etherparse::Ipv4Header;
use netlapse_units::Stream;

use crate::frames::{self, Heading, Meaning, fragmentable, who_has};
use crate::world::{World, ip};

/// `a`, `r`, `s` and `b` in a line, with a small MTU in the middle.
fn line(version: &str) -> World {
    World::new(&format!(
        "ip: {version}\nhosts: {{a: {{}}, b: {{}}}}\nrouters: [r, s]\nlinks:
  - {{between: [a, r]}}
  - {{between: [r, s], mtu: 1280}}
  - {{between: [s, b]}}"
    ))
}

fn in_both_families(test: impl Fn(World, Heading)) {
    for world in ["v4", "v6"].map(line) {
        let heading = world.heading("a", "r", world.address("b"));
        test(world, heading);
    }
}

fn pick<T>(heading: Heading, v4: T, v6: T) -> T {
    if heading.ips[0].is_ipv4() { v4 } else { v6 }
}

fn toward(heading: Heading, destination: IpAddr) -> Heading {
    let ips = [heading.ips[0], destination];
    Heading { ips, ..heading }
}

/// Sends from `a`, and returns the source, the kind and the rest of the one ICMP message it gets.
fn provoke(world: &mut World, frame: Vec<u8>) -> (IpAddr, [u8; 2], Vec<u8>) {
    world.send("a", frame);
    world.run("5s");
    assert_eq!(world.wired().frames_inside(), 0);
    match &world.heard("a")[..] {
        [Meaning::Icmp { from, kind, rest }] => (*from, *kind, rest.clone()),
        other => panic!("{other:?}"),
    }
}

#[test]
fn packets_cross_routers_in_order_and_lose_a_hop_at_each() {
    in_both_families(|mut world, heading| {
        let hop_limits = 3..=102;
        for hops in hop_limits.clone() {
            world.send("a", heading.hops(hops).udp(&[hops]));
        }
        world.run("1s");
        let expected = hop_limits.map(|hops| Meaning::Udp {
            ips: heading.ips,
            hop_limit: hops - 2,
            payload: vec![hops],
        });
        assert_eq!(world.heard("b"), expected.collect::<Vec<_>>());
    });
}

#[test]
fn a_router_answers_for_its_own_addresses_alone() {
    in_both_families(|mut world, heading| {
        let ([mac, router], own) = (heading.macs, world.address("r"));
        for target in [world.address("b"), own] {
            world.send("a", who_has(mac, heading.ips[0], target));
        }
        world.run("1s");
        let received = world.received("a");
        let answers = received
            .iter()
            .map(|(.., f)| (frames::sender(f), frames::read(f)));
        assert_eq!(answers.collect::<Vec<_>>(), [(router, Meaning::IsAt(own))]);
    });
}

#[test]
fn a_router_answers_pings() {
    in_both_families(|mut world, heading| {
        let far = world.address("s");
        let reply = provoke(&mut world, toward(heading, far).ping(b"odd"));
        assert_eq!(
            reply,
            (
                far,
                pick(heading, [0, 0], [129, 0]),
                b"\0\x07\0\x09odd".to_vec()
            )
        );
    });
}

#[test]
fn a_router_answers_pings_to_its_link_local_address() {
    let mut world = line("v6");
    let macs = ["a", "r"].map(|name| world.mac(name));
    let ips = macs.map(|mac| mac.link_local().into());
    world.send("a", who_has(macs[0], ips[0], ips[1]));
    world.run("1s");
    assert_eq!(world.heard("a"), [Meaning::IsAt(ips[1])]);
    let (from, kind, _) = provoke(
        &mut world,
        Heading {
            macs,
            ips,
            hop_limit: 1,
        }
        .ping(b""),
    );
    assert_eq!((from, kind), (ips[1], [129, 0]));
}

#[test]
fn traceroute_names_each_router_and_ends_at_one() {
    in_both_families(|mut world, heading| {
        let (near, far) = (world.address("r"), world.address("s"));
        let probe = heading.hops(1).udp(b"probe");
        let quote = [&[0; 4], &probe[14..]].concat();
        let exceeded = pick(heading, [11, 0], [3, 0]);
        assert_eq!(provoke(&mut world, probe), (near, exceeded, quote));
        let (from, kind, _) = provoke(&mut world, heading.hops(2).udp(b"probe"));
        assert_eq!((from, kind), (far, exceeded));
        let (from, kind, _) = provoke(&mut world, toward(heading, far).hops(2).udp(b"probe"));
        assert_eq!((from, kind), (far, pick(heading, [3, 3], [1, 4])));
    });
}

#[test]
fn an_unknown_network_or_a_silent_host_is_unreachable() {
    in_both_families(|mut world, heading| {
        let nowhere = ip(pick(heading, "192.0.2.1", "2001:db8::1"));
        let (from, kind, _) = provoke(&mut world, toward(heading, nowhere).udp(b""));
        assert_eq!(
            (from, kind),
            (world.address("r"), pick(heading, [3, 0], [1, 0]))
        );

        world.hosts[1].is_deaf = true;
        let (from, kind, _) = provoke(&mut world, heading.udp(b""));
        assert_eq!(
            (from, kind),
            (world.address("s"), pick(heading, [3, 1], [1, 3]))
        );
        assert_eq!(world.received("b").len(), 3, "it is asked three times");
    });
}

#[test]
fn only_so_many_packets_wait_for_a_neighbour() {
    in_both_families(|mut world, heading| {
        (0..500).for_each(|_| world.send("a", heading.udp(b"")));
        world.run("1s");
        assert_eq!(world.heard("b").len(), 128);
        assert_eq!(world.wired().counters(1, 0).dropped, 500 - 128);
    });
}

#[test]
fn an_old_neighbour_is_checked_without_delaying_packets() {
    in_both_families(|mut world, heading| {
        world.send("a", heading.udp(b""));
        world.run("100s");
        world.received("b");
        world.send("a", heading.udp(b""));
        world.run("3.1ms");
        let received = world.received("b").into_iter();
        let meanings: Vec<_> = received.map(|(.., frame)| frames::read(&frame)).collect();
        assert!(matches!(
            meanings[..],
            [Meaning::Udp { .. }, Meaning::WhoHas { .. }]
        ));
    });
}

#[test]
fn a_packet_that_may_not_be_cut_gets_the_mtu() {
    in_both_families(|mut world, heading| {
        let fitting = 1280 - pick(heading, 28, 48);
        world.send("a", heading.udp(&vec![0; fitting]));
        let (_, kind, rest) = provoke(&mut world, heading.udp(&vec![0; fitting + 1]));
        assert_eq!(kind, pick(heading, [3, 4], [2, 0]));
        assert_eq!(rest[..4], 1280u32.to_be_bytes());
        assert_eq!(rest.len(), pick(heading, 576 - 24, 1280 - 44));
        assert_eq!(world.heard("b").len(), 1);
    });
}

#[test]
fn fragments_of_fragments_join_up_again() {
    let mut world = line("v4");
    world.scenario.links[2].directions[0].mtu = 301;
    world.network = netlapse_net::Network::new(&world.scenario, &world.plan);
    let mut payload = vec![0; 1471];
    Stream::new(1, "payload").fill(&mut payload);
    let whole = fragmentable(world.heading("a", "r", world.address("b")).udp(&payload));
    world.send("a", whole.clone());
    world.run("1s");
    let (mut joined, mut more) = (Vec::new(), Vec::new());
    for (.., frame) in &world.received("b")[1..] {
        let (header, part) = Ipv4Header::from_slice(&frame[14..]).unwrap();
        assert_eq!(header.header_checksum, header.calc_header_checksum());
        assert_eq!(usize::from(header.total_len), frame.len() - 14);
        assert_eq!(
            usize::from(header.fragment_offset.value()) * 8,
            joined.len()
        );
        joined.extend_from_slice(part);
        more.push(header.more_fragments);
    }
    assert_eq!(joined, whole[34..]);
    assert_eq!(more, [true, true, true, true, true, false]);
}

#[test]
fn errors_multicasts_and_frames_for_others_get_no_answer() {
    in_both_families(|mut world, heading| {
        let mut error = heading.hops(1).ping(&[0; 48]);
        error[pick(heading, 34, 54)] = 3;
        let group = ip(pick(heading, "239.1.1.1", "ff05::1"));
        let macs = [heading.macs[0], world.mac("b")];
        for frame in [
            error,
            toward(heading, group).udp(b""),
            Heading { macs, ..heading }.udp(b""),
        ] {
            world.send("a", frame);
        }
        world.run("5s");
        assert_eq!((world.received("a"), world.received("b")), (vec![], vec![]));
    });
}

#[test]
fn routers_follow_manual_routes_by_longest_prefix() {
    let mut world = World::new(
        "hosts: {a: {}, b: {}, c: {}}
routers:
  r:
    routing: manual
    routes: [{to: 0.0.0.0/0, via: 10.0.2.2}, {to: 192.0.2.0/24, via: 10.0.3.2}]
links: [{between: [a, r]}, {between: [r, b]}, {between: [r, c]}]",
    );
    for (to, through) in [
        ("198.51.100.1", "b"),
        ("192.0.2.255", "c"),
        ("10.0.3.2", "c"),
    ] {
        world.send("a", world.heading("a", "r", ip(to)).udp(b""));
        world.run("1s");
        assert_eq!(world.heard(through).len(), 1, "{to}");
    }
}

#[test]
fn damaged_frames_cause_no_panic_and_no_leak() {
    in_both_families(|mut world, heading| {
        world.hosts.iter_mut().for_each(|host| host.is_deaf = true);
        let router = world.address("r");
        let long = heading.udp(&[0; 1400]);
        let samples = [
            heading.udp(&[0; 100]),
            long.clone(),
            if router.is_ipv4() {
                fragmentable(long)
            } else {
                long
            },
            heading.hops(1).ping(&[0; 20]),
            toward(heading, router).ping(&[0; 20]),
            who_has(heading.macs[0], heading.ips[0], router),
        ];
        let mut random = Stream::new(1, "damage");
        let mut below = |bound: usize| usize::try_from(random.below(bound as u64)).unwrap();
        for _ in 0..10_000 {
            let mut frame = samples[below(samples.len())].clone();
            for _ in 0..below(4) {
                let at = 12 + below(frame.len().min(64) - 12);
                frame[at] = [0, 1, 8, 43, 44, 58, 0x46, 0x4f, 135, 255][below(10)];
            }
            if let Ok((mut header, _)) = Ipv4Header::from_slice(&frame[14..]) {
                header.header_checksum = header.calc_header_checksum();
                frame[14..][..header.header_len()].copy_from_slice(&header.to_bytes());
            }
            frame.truncate(below(frame.len() * 4));
            world.send("a", frame);
        }
        world.run("10s");
        assert!(world.wired().counters(1, 0).packets > 100);
        assert_eq!(world.wired().frames_inside(), 0);
    });
}

#[test]
fn a_router_answers_nothing_that_is_damaged() {
    in_both_families(|mut world, heading| {
        let heading = toward(heading, world.address("r"));
        for mut frame in [heading.ping(b"ping"), heading.udp(b"knock")] {
            provoke(&mut world, frame.clone());
            *frame.last_mut().unwrap() ^= 1;
            world.send("a", frame);
            world.run("5s");
            assert_eq!(world.heard("a"), []);
        }
    });
}

#[test]
fn an_echo_keeps_its_traffic_class() {
    in_both_families(|mut world, heading| {
        let request = toward(heading, world.address("r")).ping(b"ping");
        world.send("a", frames::with_traffic_class(request, 0xb8));
        world.run("1s");
        let (.., reply) = world.received("a").pop().unwrap();
        assert!(frames::is_sound(&reply));
        assert_eq!(frames::traffic_class(&reply), 0xb8);
    });
}

#[test]
fn a_router_is_one_of_all_nodes_and_all_routers() {
    let mut world = line("v6");
    for group in ["ff02::1", "ff02::2"] {
        let heading = world.heading("a", "r", ip(group));
        let (from, kind, _) = provoke(&mut world, heading.ping(b"ping"));
        assert_eq!((from, kind), (world.address("r"), [129, 0]));
    }
}
