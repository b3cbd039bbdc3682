# Every medium and model at once. All are busy at 1317.2 ms, with events before and after.
seed: 11
until: 2s
ip: dual
multipath: true
sample: 50ms
date: 2026-03-01T12:00:00Z

x-server: &server {name: serve, cmd: [iperf3, -s], daemon: true, ready: {port: 5201}}
x-plant: &plant "yes 'a planted page.' | head -c 16384 > /tmp/page; yes {{host}} | head -c 8192 > /tmp/name"

hosts:
  sink:
    memory: 256MiB
    disk: {size: 16MiB, mount: /data, latency: 2ms, rate: 100Mbit}
    loopback: 192.0.2.9
    setup: [*plant]
    files:
      /etc/motd: {text: "This is {{host}}.\n", owner: "daemon:daemon", mode: 0640}
      /etc/cells: {from: cells.txt}
    run:
      - *server
      - {name: other, cmd: [iperf3, -s, --forceflush, -p, "5202"], daemon: true, ready: {output: listening}}
      - {name: journal, at: 1s, cmd: "for i in $(seq 999); do echo entry $i >> /data/journal; sync /data/journal; sleep 0.02; done"}
      - {name: files, cmd: "cd /out; mkdir kept; echo one > kept/a; ln kept/a b; ln -s kept/a c"}
  source:
    count: 2
    cores: 2
    moderation: 200us
    env: {COLOUR: green}
    sysctl: {net.ipv4.tcp_ecn: 1, net.ipv4.tcp_congestion_control: {each: [cubic, bbr]}}
    setup: [*plant]
    run:
      - {name: send, at: 300ms, after: [sink.serve, sink.other], cmd: [iperf3, --repeating-payload, -c, sink, -p, {from: 5201, step: 1}]}
      - {name: late, at: 1900ms, after: [sink.journal], cmd: "true", user: nobody, cwd: /tmp, env: {A: b}}
      - {name: quiet, cmd: "printf 'half a li'; sleep 9", daemon: true, ready: {output: never}, stop_at: {each: [1200ms, 1550ms]}}
      - {name: done, cmd: "echo over >&2; exit 3", expect: 3}
  station:
    count: 3
    run:
      - {name: flood, at: 1s, cmd: [ping, -4, -q, -i, "0.01", -s, "900", {each: [station2, station3, sink]}], expect: any}
  mobile:
    run:
      - {name: ping, at: 1s, cmd: [ping, -6, -q, -i, "0.004", -l, "20", -s, "600", sink]}
  walker:
    count: 3
    run:
      - {name: ping, at: {from: 1s, step: 7ms}, cmd: [ping, -4, -q, -i, "0.002", -l, "20", -s, "400", {each: [walker2, walker3, walker1]}]}
  mast: {position: [0, 0, 10]}
  car:
    position: [-60, 20]
    run:
      - {name: ping, at: 1s, cmd: [ping, -4, -q, -i, "0.003", -l, "20", -s, "400", mast]}
  buoy:
    count: 2
    run:
      - {name: ping, at: {from: 1s, step: 7ms}, cmd: [ping, -4, -q, -i, "0.01", {each: [buoy2, buoy1]}]}
  left:
    run:
      - {name: send, at: 900ms, after: [right.serve], cmd: [iperf3, -4, --repeating-payload, -c, right]}
  right: {run: [*server]}
  fallen:
    disk: 16MiB
    setup: ["date >> /data/boots; sync"]
    run:
      - {name: wait, cmd: "cat /data/boots; sleep 9", expect: SIGKILL}
      - {name: fail, cmd: "test $(wc -l < /data/boots) != 1"}
  frozen:
    routing: manual
    routes: [{to: default, via: 10.7.0.1}]
    run:
      - {name: wait, cmd: sleep 9, daemon: true, ready: {cmd: "true"}}
  prober:
    run:
      - {name: frozen, at: 400ms, cmd: [ping, -q, -i, "0.02", 10.7.0.2]}
      - {name: nobody, at: 400ms, cmd: [ping, -q, -i, "0.1", 10.9.0.77]}

routers: {edge: {}, north: {}, south: {}, core: {loopback: 192.0.2.1}}
switches: {lan: {}, annex: {}, coax: {shared: {rate: 3Mbit, propagation: 10us}}}

links:
  - {between: [source, lan], name: access, rate: 5Mbit, aqm: {each: [fq_codel, red]}, ecn: true, queue: 40}
  - {between: [lan, annex], name: trunk, rate: 8Mbit, aqm: codel, queue: 20}
  - {between: [lan, annex], name: spare, delay: 3ms}
  - {between: [annex, edge]}
  - {between: [edge, north], name: upper, delay: 5ms, rate: 4.3Mbit, queue: 24, aqm: {kind: red, min: 3, max: 12}, ecn: true}
  - {between: [edge, south], name: lower, delay: 5ms, rate: 4Mbit, queue: 30kB, aqm: {kind: codel, target: 2ms, interval: 20ms}}
  - {between: [north, core], name: rough, delay: 8ms, rate: 2.7Mbit, queue: 8, jitter: 3ms, reorder: true, duplicate: 2%, corrupt: 1%, drop: [30, 9000]}
  - {between: [south, core], name: bursty, delay: 8ms, jitter: 1ms, burst_loss: {enter: 1%, leave: 40%}}
  - between: [core, sink]
    name: wan
    delay: 6ms
    rate: 5Mbit
    loss: 0.2%
    forward: {aqm: {kind: fq_codel, flows: 16, target: 2ms, interval: 20ms}, queue: 24}
    addresses: {core: [10.9.0.1/24, "fd00:9::1/64"], sink: [10.9.0.2/24, "fd00:9::2/64"]}
  - {between: [station, coax], name: tap, delay: 5us, queue: 6}
  - {between: [coax, edge], delay: 5us, queue: 6}
  - {between: [mobile, core], name: cellular, delay: 10ms, trace: capacity.trace, queue: 8}
  - {between: [prober, edge], name: probe, mtu: 1400, pcap: true}
  - {between: [frozen, edge], name: cold, addresses: {edge: 10.7.0.1/24, frozen: 10.7.0.2/24}}
  - {between: [fallen, lan], name: dead}
  - {between: [fallen, north], name: backdoor, delay: 90ms, private: true}

traffic:
  steady: {from: edge, to: core, rate: 3Mbit, start: 800ms}
  web: {from: edge, to: north, pattern: poisson, rate: 3Mbit, size: 576B, start: 800ms}
  video: {from: edge, to: south, pattern: on-off, rate: 6Mbit, on: 60ms, off: 20ms, periods: exponential, start: 800ms}
  inward: {from: core, to: sink, rate: 4Mbit, start: 1s, stop: 1800ms}
  played: {from: south, to: north, trace: frames.trace, start: 1s}

radios:
  park:
    members: [walker]
    propagation: {model: log-distance, exponent: 3, power: 15dBm}
    rate: {-94dBm: 1Mbit, -87dBm: 2Mbit, -82dBm: 5.5Mbit}
    loss: {-94dBm: 100%, -70dBm: 0%}
    queue: 6
    mobility: {random_waypoint: {area: [60m, 40m], speed: [20m/s, 40m/s], pause: 100ms}}
  road:
    members: [mast, car]
    mac: ideal
    rate: 1Mbit
    range: 150m
    loss: 2%
    queue: 6
    mobility: {waypoints: {car: [{at: 1s, position: [60, 20]}, {at: 3s, position: [-60, 20]}]}, repeat: true}
  sea: {members: [buoy], propagation: {file: losses.eel}, pcap: true}

atm:
  rate: 8000cps
  endpoints: {camera: {count: 2}, screen: {}}
  switches:
    west: {queueing: per-class, feedback: erica}
    middle: {queueing: per-circuit, feedback: {kind: eprca, high: 30}, queue: 100}
    east: {queueing: shared, feedback: {kind: efci, high: 10}}
  links:
    - {between: [camera, west]}
    - {between: [left, west]}
    - {between: [west, middle], name: span, delay: 4ms, loss: 0.02%, corrupt: 0.02%}
    - {between: [middle, east], name: narrow, rate: 7000cps}
    - {between: [east, screen], rate: 4000cps}
    - {between: [east, right], name: drop, pcap: true}
  circuits:
    data: {from: left, to: right, class: abr, icr: 2000cps, mtu: 1500, queue: 8}
    film: {from: camera1, to: screen, class: abr, icr: 3000cps, mcr: 100cps, accept: 2500cps, source: {start: 900ms, size: 1000B}}
    voice: {from: camera1, to: screen, class: cbr, pcr: 500cps, vc: "1.40", source: greedy}
    waves: {from: camera2, to: screen, class: vbr, pcr: 3000cps, scr: 1100cps, mbs: 20, source: {pattern: square, high: 2000cps, low: 200cps, period: 90ms}}
    rest:
      from: camera2
      to: screen
      source: [{file: cells.txt, repeat: 3}, {pattern: on-off, rate: 3000cps, on: 40ms, off: 20ms, periods: exponential, start: 1s}]
      reverse: {source: {file: cells.txt, repeat: forever, period: 70ms}}

events:
  - {at: 500ms, crash: [fallen, prober]}
  - {at: 600ms, boot: [fallen, prober]}
  - {at: 100ms, down: [trunk, spare]}
  - {at: 110ms, up: trunk}
  - {at: 1100ms, crash: fallen}
  - {at: 1120ms, link: wan, set: {delay: 7ms, reverse: {loss: 1%}}}
  - {at: 1150ms, clock: sink, step: -2s, drift: 50ppm}
  - {at: 1250ms, pause: frozen, for: 150ms}
  - {at: 1300ms, partition: [[station3], [sink, mobile]]}
  - {at: 1350ms, boot: fallen}
  - {at: 1420ms, heal: all}
  - {at: 1450ms, link: span, set: {delay: 2ms}}
  - {at: 1600ms, crash: [sink, source, station, mobile, walker, mast, car, buoy, left, right, fallen, frozen, prober]}
  - {at: 1700ms, link: upper, set: {rate: 2Mbit}}
  - {at: 1750ms, down: lower}
  - {at: 1800ms, up: [lower, spare]}

metrics:
  listeners: {process: sink.other, regex: 'listening on (\d+)', matches: max}
