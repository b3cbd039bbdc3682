# strongSwan joins two private sites by IKEv2 and ESP. The capture of `wan1` shows no ping.

hosts:
  gateway:
    count: 2
    env: {OTHER: {each: [2, 1]}}
    files:
      /etc/swanctl/swanctl.conf:
        text: |
          connections {
            sites {
              remote_addrs = gatewayOTHER
              local {
                auth = psk
              }
              remote {
                auth = psk
              }
              children {
                tunnel {
                  local_ts = 192.168.{{i}}.0/24
                  remote_ts = 192.168.OTHER.0/24
                  esp_proposals = aes128gcm16
                }
              }
            }
          }
          secrets {
            ike {
              secret = not a good secret
            }
          }
    setup: [sed -i s/OTHER/$OTHER/ /etc/swanctl/swanctl.conf]
    run:
      each:
        - - &charon {name: charon, cmd: /usr/lib/ipsec/charon, daemon: true, ready: {cmd: swanctl --stats}}
          - {name: load, after: [gateway1.charon], cmd: swanctl --load-all}
          - {name: connect, after: [gateway.load], cmd: swanctl --initiate --child tunnel}
        - - *charon
          - {name: load, after: [gateway2.charon], cmd: swanctl --load-all}
  desk:
    count: 2
    run: [{name: ping, after: [gateway1.connect], cmd: "ping -c 3 192.168.$((3 - {{i}})).2"}]

routers: [internet]

links:
  - {between: [gateway, internet], name: wan, delay: 10ms, pcap: true}
  - between: [desk, gateway]
    private: true
    addresses: {desk: "192.168.{{i}}.2/24", gateway: "192.168.{{i}}.1/24"}
