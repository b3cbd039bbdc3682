# Two pods of a fat tree run FRR: unnumbered eBGP, BFD and ECMP. 400 flows from `left` to `right`
# spread evenly over the four cores. At 8 s a link starts to lose everything while its carrier
# stays, and BFD has the routes round it within a second.

routing: manual

x-router: &router
  count: 4
  sysctl:
    net.ipv6.conf.all.disable_ipv6: 0
    net.ipv4.fib_multipath_hash_policy: 1
  setup: [install -d -o frr -g frr /run/frr]
  files:
    /tmp/frr.conf:
      text: |
        router bgp $AS
          bgp router-id $ID
          bgp bestpath as-path multipath-relax
          neighbor fabric peer-group
          neighbor fabric remote-as external
          neighbor fabric bfd
          $NEIGHBOURS
          address-family ipv4 unicast
            redistribute connected
  run:
    - {name: zebra, cmd: /usr/lib/frr/zebra -F datacenter, daemon: true}
    - {name: bfdd, at: 100ms, cmd: /usr/lib/frr/bfdd -F datacenter, daemon: true}
    - {name: bgpd, at: 100ms, cmd: /usr/lib/frr/bgpd -F datacenter, daemon: true}
    - name: configure
      at: 1s
      cmd: |
        NEIGHBOURS=$(printf 'neighbor %s interface peer-group fabric\n' $PORTS)
        eval "echo \"$(cat /tmp/frr.conf)\"" > /etc/frr/frr.conf && vtysh -b

hosts:
  core:
    <<: *router
    env: {AS: 65000, ID: "10.255.0.{{i}}", PORTS: eth0 eth1}
  middle:
    <<: *router
    env: {AS: {each: [65101, 65101, 65102, 65102]}, ID: "10.255.1.{{i}}", PORTS: eth0 eth1 eth2 eth3}
  edge:
    <<: *router
    env: {AS: "6520{{i}}", ID: "10.255.2.{{i}}", PORTS: eth0 eth1}
  left:
    routes: [{to: default, via: 10.1.0.1}]
    run:
      - {name: ping, at: 5s, cmd: ping -c 1 right}
      - name: flows
        at: 6s
        cmd: [bash, -c, "for flow in {1..400}; do printf %1000s > /dev/udp/right/9; done"]
      - {name: after, at: 9500ms, cmd: "for flow in $(seq 10); do netlapse-rsh right echo ok; done"}
  right:
    routes: [{to: default, via: 10.2.0.1}]

x-fabric: &fabric {addresses: none, rate: 10Gbit, delay: 100us}

links:
  - {between: [core, {each: [middle1, middle1, middle2, middle2]}], name: west, <<: *fabric}
  - {between: [core, {each: [middle3, middle3, middle4, middle4]}], name: east, <<: *fabric}
  - {between: [edge, {each: [middle1, middle1, middle3, middle3]}], name: first, <<: *fabric}
  - {between: [edge, {each: [middle2, middle2, middle4, middle4]}], name: second, <<: *fabric}
  - {between: [left, edge1], addresses: {left: 10.1.0.2/24, edge1: 10.1.0.1/24}}
  - {between: [right, edge4], addresses: {right: 10.2.0.2/24, edge4: 10.2.0.1/24}}

events:
  - {at: 8s, link: first1, set: {loss: 100%}}
