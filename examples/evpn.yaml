# Two leaves run FRR's EVPN, and route two tenants over VXLAN, each in a VRF of its own. The tenants
# use the same addresses, and each reaches only its own server.

hosts:
  leaf:
    count: 2
    loopback: "10.255.0.{{i}}"
    setup:
      - install -d -o frr -g frr /run/frr
      - |
        tenant() {
          ip link add $1 up type vrf table $2
          ip link add br$2 up master $1 type bridge
          ip link add vni$2 up master br$2 type vxlan id $2 local 10.255.0.{{i}} dstport 4789 nolearning
          ip link set $3 master $1
          ip address add 192.168.{{i}}.1/24 dev $3
        }
        set -e; tenant red 100 eth1; tenant blue 200 eth2
    env: {PEER: {each: [10.255.0.2, 10.255.0.1]}}
    files:
      /etc/frr/frr.conf:
        text: |
          vrf red
            vni 100
          exit-vrf
          vrf blue
            vni 200
          exit-vrf
          router bgp 65000
            bgp router-id 10.255.0.{{i}}
            neighbor PEER remote-as internal
            neighbor PEER update-source 10.255.0.{{i}}
            neighbor PEER password sesame
            address-family l2vpn evpn
              neighbor PEER activate
              advertise-all-vni
          router bgp 65000 vrf red
            address-family ipv4 unicast
              redistribute connected
            address-family l2vpn evpn
              advertise ipv4 unicast
          router bgp 65000 vrf blue
            address-family ipv4 unicast
              redistribute connected
            address-family l2vpn evpn
              advertise ipv4 unicast
    run:
      - {name: zebra, cmd: /usr/lib/frr/zebra -F datacenter, daemon: true}
      - {name: bgpd, at: 100ms, cmd: /usr/lib/frr/bgpd -F datacenter, daemon: true}
      - {name: configure, at: 1s, cmd: "sed -i s/PEER/$PEER/ /etc/frr/frr.conf && vtysh -b"}
  red: &tenant
    count: 2
    routing: manual
    setup: ["ip address add 192.168.{{i}}.2/24 dev eth0 && ip route add default via 192.168.{{i}}.1"]
    run: [{name: ask, at: 15s, cmd: "netlapse-rsh 192.168.$((3 - {{i}})).2 hostname"}]
  blue: *tenant

routers: [spine]

links:
  - {between: [leaf, spine], mtu: 1600}
  - {between: [leaf, red], addresses: none}
  - {between: [leaf, blue], addresses: none}
