# Has every field and variant of the first release's model. every.cbor holds its places, so it stays as it is.
seed: 7
until: 10min
date: 2030-02-03T04:05:06Z
ip: dual
routing: manual
output_limit: 1GiB
multipath: true
sample: 30ms

x-host: &host {memory: 64MiB, cores: 1, cpu: ideal, spin_limit: 3s, moderation: 50us, routing: auto}
x-way: &way {delay: 20ms, rate: 50Mbit, loss: 1%, queue: 200, mtu: 1400, jitter: 2ms, duplicate: 2%, corrupt: 3%}
x-radio: &radio {members: n, rate: 2Mbit, loss: 4%, mac: dcf, delay: 5us, queue: 9, mtu: 1300}

hosts:
  web:
    <<: *host
    routing: manual
    cores: 4
    cpu: measured
    speed: 0.25
    loopback: 192.0.2.1
    routes: [{to: "fd00:9::/64", via: "fd00:1::1"}]
    env: {GREETING: grüß dich}
    sysctl: {net.ipv4.ip_forward: true}
    files:
      /etc/motd: {text: Hello, owner: "www-data:adm", mode: 0640}
      /copy: {from: /usr}
    setup: [mkdir /srv/www, [touch, /srv/www/index.html]]
    disk: {size: 32MiB, mount: /srv, latency: 70us, rate: 3Gbit}
    image: {path: /usr, limit: 5GiB}
    run:
      - {name: http, cmd: a, daemon: true, ready: {port: 80}, stop_at: 5min, cwd: /srv, user: me, env: {A: b}}
      - {cmd: b, daemon: true, ready: {output: 'up \d+'}, expect: SIGKILL}
      - {cmd: c, daemon: true, ready: {cmd: "true"}, expect: any}
      - {cmd: d, at: 1s, after: [web.http, web.2], expect: 22}
  n: {<<: *host, count: 2, position: [1, 2, 3]}
  m: {<<: *host, count: 2}
  tapped: *host
  tunnelled: *host
routers: [edge, core]
switches: {hub: {shared: {rate: 10Mbit, propagation: 5us}}}

links:
  - {<<: *way, between: [n, edge], name: access, private: true, addresses: {n: "10.1.{{i}}.2/24"}}
  - <<: *way
    between: [edge, core]
    name: wan
    pcap: true
    reorder: true
    burst_loss: {enter: 5%, leave: 6%, loss: 7%}
    drop: [3, 9]
    forward: {queue: 64KiB, aqm: {kind: codel, target: 4ms, interval: 90ms}, ecn: true}
    reverse: {aqm: {kind: fq_codel, target: 3ms, interval: 80ms, flows: 16}, trace: link.trace}
  - {<<: *way, between: [web, hub], addresses: none, aqm: {kind: red, min: 5, max: 15, probability: 8%}}
  - {<<: *way, between: [tapped, hub]}
  - {<<: *way, between: [tunnelled, hub]}

radios:
  fixed: {<<: *radio, range: 120m, mac: ideal, pcap: true}
  logged: {<<: *radio, propagation: {file: losses.eel, power: 1dBm, cutoff: -93dBm}}
  scattered:
    <<: *radio
    members: m
    propagation: {model: log-distance, exponent: 2.5, power: 17dBm, cutoff: -91dBm, frequency: 5GHz}
    rate: {-90dBm: 6Mbit, -70dBm: 54Mbit}
    placement: {random: [500m, 400m]}
    mobility: {waypoints: {m2: [{at: 1s, position: [4, 5]}, {at: 2s, position: [6, 7]}]}, repeat: true}
  roaming: {<<: *radio, range: 9m, mobility: {random_waypoint: {area: [8m, 9m], speed: [1m/s, 2m/s], pause: 3s}}}

atm:
  rate: 300000cps
  delay: 2ms
  queue: {cbr: 11, vbr: 12, abr: 13, ubr: 14}
  weights: {cbr: 4, vbr: 3, abr: 2, ubr: 1}
  queueing: per-class
  feedback: {kind: erica, target: 80%, delta: 20%, interval: 3ms}
  endpoints: {e: {count: 2}}
  switches: [s]
  links:
    - {between: [e, s], name: fibre, loss: 1%, corrupt: 2%, pcap: true}
    - {between: [web, s], queueing: shared, feedback: none}
    - {between: [n1, s], queueing: per-circuit, feedback: {kind: efci, high: 30}}
    - {between: [n2, s], feedback: {kind: eprca, low: 10, high: 20}}
  circuits:
    ip: {from: web, to: n1, class: ubr, vc: "1.40", mtu: 9000, queue: 50, pcap: true}
    constant: {from: e1, to: e2, class: cbr, pcr: 1000cps, source: {start: 1s, stop: 2s, cells: 99, size: 40B}}
    variable:
      {from: e1, to: e2, class: vbr, pcr: 900cps, scr: 800cps, mbs: 7, source: [
        {pattern: square, high: 600cps, low: 500cps, period: 1s, duty: 25%, stop: 5s},
        {pattern: on-off, rate: 400cps, on: 1s, off: 2s, periods: exponential, stop: 9s},
        {file: cells.txt, period: 1s, repeat: 3}]}
    available:
      {from: e1, to: e2, class: abr, source: greedy, pcr: 700cps, mcr: 10cps, icr: 100cps, nrm: 15, mrm: 3,
       trm: 90ms, crm: 44, adtf: 400ms, cdf: 1/2, rif: 1/4, rdf: 1/8, accept: 650cps}

traffic:
  constant: {from: edge, to: core, rate: 1Mbit, size: 100B, start: 1s, stop: 2s}
  poisson: {from: edge, to: web, rate: 2Mbit, size: 200B, pattern: poisson}
  bursts: {from: core, to: edge, rate: 3Mbit, size: 300B, pattern: on-off, on: 1s, off: 2s, periods: exponential}
  recorded: {from: core, to: edge, trace: traffic.txt}

events:
  - at: 1s
    link: wan
    set: {delay: 30ms, rate: 1Mbit, loss: 9%, queue: 70, jitter: 1ms, reorder: false, burst_loss: none,
          forward: {drop: 4, duplicate: 10%, corrupt: 11%}}
  - {at: 2s, down: access}
  - {at: 3s, up: access}
  - {at: 4s, down: fibre}
  - {at: 5s, up: fibre}
  - {at: 6s, link: fibre, set: {rate: 200000cps, delay: 3ms, loss: 3%, reverse: {corrupt: 4%}}}
  - {at: 7s, partition: [web, n]}
  - {at: 8s, heal: all}
  - {at: 9s, crash: web}
  - {at: 10s, boot: web}
  - {at: 11s, pause: n, for: 1s}
  - {at: 13s, clock: web, step: -2s, drift: 50ppm}

metrics:
  a: {process: web.http, json: end.bytes, stream: stderr, matches: first, members: last}
  b: {process: web.2, regex: '(\d+)', matches: mean, members: median}
  c: {process: web.3, json: c, matches: min, members: max}
  d: {process: web.4, json: d, matches: sum, members: fairness}

gateways:
  tcp: {tcp: 8080, from: n1, to: "web:80"}
  udp: {udp: "[::1]:5353", from: n1, to: "10.0.0.9:53"}
  tap: {tap: tap0, as: tapped}
  vxlan: {vxlan: 42, as: tunnelled, listen: 4790, remote: "127.0.0.2:4791"}
