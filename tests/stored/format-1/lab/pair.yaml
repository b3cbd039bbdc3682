hosts:
  near: {run: [{name: ping, cmd: [ping, -c, "3", far]}]}
  far: {run: [{name: watch, cmd: "echo up; exec sleep 99", daemon: true, ready: {output: up}}]}
links: [{between: [near, far], name: wan, delay: 20ms, jitter: 2ms}]
metrics:
  rtt: {process: near.ping, regex: 'time=([\d.]+) ms'}
