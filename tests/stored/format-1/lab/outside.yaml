# What world.yaml cannot have: gateways, measured time and an image.
until: 200ms
hosts:
  worker: {image: root, cpu: measured, speed: 0.5, run: [{name: work, cmd: [/work]}]}
  door: {run: [{name: wait, cmd: [sleep, "9"], daemon: true}]}
  desk: {}
links: [{between: [door, worker]}, {between: [desk, worker]}]
gateways:
  stream: {tcp: 0, from: door, to: "worker:80"}
  datagrams: {udp: 0, from: door, to: "worker:53"}
  tunnel: {vxlan: 42, as: desk, listen: 0, remote: "127.0.0.1:14789"}
