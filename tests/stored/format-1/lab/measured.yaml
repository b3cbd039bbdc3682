hosts:
  worker: {cpu: measured, speed: 0.5, spin_limit: 1h, run: [{name: work, cmd: [./work]}]}
