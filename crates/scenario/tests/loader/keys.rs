//! Each key reaches the model.

use netlapse_scenario::*;
use netlapse_units::{Size, Span, Time};

use crate::{FULL, folder, good, host, is, link, link_names};

#[test]
fn defaults() {
    let scenario = good("hosts: {a: {run: [date]}, b: }\nlinks: [{between: [a, b]}]");
    assert_eq!((scenario.seed, scenario.until), (1, is("24h")));
    assert_eq!(
        (scenario.date, scenario.date_is_now),
        (1_767_225_600_000_000_000, false)
    );
    assert_eq!(
        (scenario.ip, scenario.output_limit),
        (IpVersion::V4, is("4GiB"))
    );
    assert_eq!(scenario.nodes[0].routing, Routing::Auto);

    let a = host(&scenario, "a");
    assert_eq!((a.memory, a.cores, a.cpu), (is("1GiB"), 1, Cpu::Ideal));
    assert_eq!((a.spin_limit, a.moderation), (is("30s"), None));
    assert!(a.env.is_empty());
    let date = &a.processes[0];
    assert_eq!(date.cmd.argv(), ["/bin/sh", "-c", "date"]);
    assert_eq!(
        (&*date.name, date.at, date.daemon, date.expect),
        ("1", Time::ZERO, false, Expect::Exit(0))
    );

    let direction = Direction {
        delay: is("1ms"),
        rate: is("1Gbit"),
        loss: is("0%"),
        queue: Queue::Packets(1000),
        mtu: 1500,
        ..Direction::default()
    };
    let link = link(&scenario, "a-b");
    assert_eq!(link.directions, [direction.clone(), direction]);
    assert_eq!(
        (&link.addresses, link.private, link.pcap),
        (&Addresses::Auto, false, false)
    );
}

#[test]
fn top_level() {
    let scenario = good(FULL);
    assert_eq!((&*scenario.name, &scenario.folder), ("full", &folder()));
    assert_eq!((scenario.seed, scenario.until), (7, is("10min")));
    assert_eq!(scenario.date, 1_896_321_906_000_000_000);
    assert_eq!(
        (scenario.ip, scenario.output_limit),
        (IpVersion::Dual, is("1GiB"))
    );
    let nodes: Vec<_> = scenario
        .nodes
        .iter()
        .map(|node| (&*node.name, node.routing == Routing::Auto))
        .collect();
    assert_eq!(
        nodes,
        [
            ("web", true),
            ("client1", false),
            ("client2", false),
            ("edge", true),
            ("core", false),
            ("lan", true)
        ]
    );
    assert_eq!(scenario.host_count(), 3);
    assert_eq!(scenario.nodes[4].kind, NodeKind::Router);
    assert_eq!(scenario.nodes[5].kind, NodeKind::Switch);
}

#[test]
fn dates() {
    let date = |text: &str| good(&format!("date: {text}\nhosts: [a]"));
    assert_eq!(date("2000-02-29").date, 951_782_400_000_000_000);
    assert_eq!(date("2000-02-29 00:00:01.5").date, 951_782_401_500_000_000);
    for same in ["2000-02-29T05:30:00+05:30", "2000-02-28T20:00:00-0400"] {
        assert_eq!(date(same).date, date("2000-02-29").date);
    }
    assert!(date("now").date_is_now);
}

#[test]
fn host_keys() {
    let scenario = good(FULL);
    let web = host(&scenario, "web");
    assert_eq!(web.memory, Size::from_bytes(954 << 20));
    assert_eq!(
        (web.cores, web.cpu),
        (
            4,
            Cpu::Measured {
                speed_millionths: 250_000
            }
        )
    );
    assert_eq!(
        (web.spin_limit, web.moderation),
        (is("5s"), Some(Span::ZERO))
    );
    let env: Vec<_> = web
        .env
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    assert_eq!(
        env,
        ["DEBUG=no", "EMPTY=", "GREETING=grüß dich", "VERSION=1.10"]
    );
    let sysctl: Vec<_> = web
        .sysctl
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    assert_eq!(
        sysctl,
        [
            "net.ipv4.tcp_rmem=4096 131072 6291456",
            "net.ipv4.ip_forward=1"
        ]
    );
    assert_eq!(web.setup[0], Command::Shell("mkdir /srv/www".into()));
    assert_eq!(web.setup[1].argv(), ["touch", "/srv/www/index.html"]);

    let motd = File {
        path: "/etc/motd".into(),
        content: Content::Text("Hello from web\nand goodbye\n".into()),
        owner: Some("www-data:adm".into()),
        mode: Some(0o640),
    };
    let copy = File {
        path: format!("{}/copy.yaml", folder().display()),
        content: Content::From(folder().join("full.yaml")),
        owner: None,
        mode: None,
    };
    assert_eq!(web.files, [motd, copy]);
}

#[test]
fn process_keys() {
    let scenario = good(FULL);
    let [http, cron, sleep] = &host(&scenario, "web").processes[..] else {
        panic!("three processes")
    };
    assert_eq!(http.cmd.argv(), ["python3", "-m", "http.server", "80"]);
    assert_eq!(
        (http.daemon, &http.ready, http.stop_at),
        (true, &Some(Ready::Port(80)), Some(is("5min")))
    );
    assert_eq!(
        (http.cwd.as_deref(), http.user.as_deref()),
        (Some("/srv/www"), Some("www-data"))
    );
    assert_eq!(http.env["PYTHONUNBUFFERED"], "1");
    assert_eq!((&*cron.name, cron.expect), ("2", Expect::Signal(9)));
    assert_eq!(cron.ready, Some(Ready::Output(r"started \d+".into())));
    assert_eq!(sleep.ready, Some(Ready::Cmd(Command::Shell("true".into()))));
    assert_eq!(sleep.expect, Expect::Any);

    let fetch = &host(&scenario, "client2").processes[0];
    assert_eq!((fetch.at, fetch.expect), (is("1s"), Expect::Exit(22)));
    assert_eq!(
        fetch.after,
        [ProcessId {
            host: 0,
            process: 0
        }]
    );
}

#[test]
fn signals_have_linux_numbers() {
    assert_eq!([0, 15, 40].map(signal_name), ["SIG0", "SIGTERM", "SIG40"]);
    for (name, number) in [
        ("HUP", 1),
        ("sigterm", 15),
        ("SIGCHLD", 17),
        ("SIGSYS", 31),
        ("SIG40", 40),
    ] {
        let scenario = good(&format!(
            "hosts: {{a: {{run: {{cmd: x, expect: {name}}}}}}}"
        ));
        assert_eq!(
            host(&scenario, "a").processes[0].expect,
            Expect::Signal(number)
        );
    }
}

#[test]
fn link_keys() {
    let scenario = good(FULL);
    assert_eq!(
        link_names(&scenario),
        ["access1", "access2", "wan", "core-lan", "web-lan"]
    );
    let wan = link(&scenario, "wan");
    let forward = Direction {
        delay: is("20ms"),
        rate: is("50Mbit"),
        loss: is("0.1%"),
        queue: Queue::Bytes(is("64KiB")),
        mtu: 1400,
        ..Direction::default()
    };
    let reverse = Direction {
        rate: is("5Mbit"),
        queue: Queue::Packets(200),
        mtu: 1280,
        ..forward.clone()
    };
    assert_eq!((wan.ends, wan.pcap), ([3, 4], true));
    assert_eq!(wan.directions, [forward, reverse]);
    assert_eq!(link(&scenario, "web-lan").addresses, Addresses::None);
    assert!(link(&scenario, "access1").private);
}

#[test]
fn addresses_and_routes() {
    let scenario = good(FULL);
    let texts = |addresses: &Vec<Address>| -> Vec<_> {
        addresses
            .iter()
            .map(|it| format!("{}/{}", it.ip, it.prefix_len))
            .collect()
    };
    let Addresses::Manual([client, edge]) = &link(&scenario, "access2").addresses else {
        panic!("manual addresses")
    };
    assert_eq!(texts(client), ["10.1.2.2/24"]);
    assert_eq!(texts(edge), ["10.1.2.1/24", "fd00:2::1/64"]);
    assert_eq!(texts(&scenario.nodes[0].loopback), ["192.0.2.1/32"]);
    let routes = scenario.nodes[2].routes.iter();
    let routes: Vec<_> = routes
        .map(|it| format!("{}/{} via {}", it.to, it.prefix_len, it.via))
        .collect();
    assert_eq!(
        routes,
        ["0.0.0.0/0 via 10.1.2.1", "fd00:9::/64 via fd00:1::1"]
    );
}

#[test]
fn routers_come_in_lists_and_maps() {
    for routers in [
        "{r: , s: {routing: manual}}",
        "[r, s: {routing: manual}]",
        "[r, {name: s, routing: manual}]",
    ] {
        let scenario = good(&format!("hosts: [a]\nrouters: {routers}"));
        let routers: Vec<_> = scenario.nodes[1..]
            .iter()
            .map(|node| (&*node.name, node.routing))
            .collect();
        assert_eq!(routers, [("r", Routing::Auto), ("s", Routing::Manual)]);
    }
}

#[test]
fn own_keys_beat_merged_ones_and_earlier_merges_beat_later() {
    let scenario = good(
        "x-a: &a {cores: 2, memory: 64MiB, moderation: 1us}
x-b: &b {cores: 3, memory: 128MiB, spin_limit: 1s}
hosts: {h: {memory: 2GiB, <<: [*a, *b], moderation: null}}",
    );
    let h = host(&scenario, "h");
    assert_eq!(
        (h.cores, h.memory, h.spin_limit, h.moderation),
        (2, is("2GiB"), is("1s"), None)
    );
}
