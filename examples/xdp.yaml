# An XDP program on the server's card drops all that one of two clients sends, and counts it.

hosts:
  server:
    setup:
      - xdp-filter load eth0
      - xdp-filter ip --mode src 10.0.1.3
    run: [{name: status, after: [friend.ping, pest.ping], cmd: xdp-filter status}]
  friend:
    run: [{name: ping, at: 1s, cmd: ping -q -c 5 server}]
  pest:
    run: [{name: ping, at: 1s, cmd: ping -q -c 5 server, expect: 1}]

switches: [lan]

links:
  - {between: [server, lan]}
  - {between: [friend, lan]}
  - {between: [pest, lan]}
