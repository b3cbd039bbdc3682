# The store answers a few hundred microseconds before its write is safe. No run shows that by itself,
# and this scenario has no events: `netlapse explore examples/explore/store.yaml --first` finds them.
#
# Then try:  the same without `--early`, which nothing breaks.

history: set

hosts:
  store:
    disk: 64MiB
    run:
      - {name: server, cmd: python3 -S store.py serve --early, daemon: true, ready: {output: recovered}}
  client:
    run:
      - {name: add, cmd: python3 -S store.py add, after: store.server, stop_at: 20s}

links:
  - {between: [client, store], delay: 1ms}

explore:
  check: [{host: client, cmd: python3 -S store.py read}]
