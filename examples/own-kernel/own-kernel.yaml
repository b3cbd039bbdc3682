# One sender's kernel is patched with a congestion control of our own, which shares a link with CUBIC
# on the stock kernel. It hardly backs off, and so takes most of the link. The first run builds the
# kernel: in about a minute if this machine built the stock one, and else in ten. Change the patch
# and run again.

hosts:
  stubborn:
    kernel: {config: [CONFIG_TCP_CONG_STUBBORN=y], patches: [stubborn.patch]}
    sysctl: {net.ipv4.tcp_congestion_control: stubborn}
    run:
      - {name: upload, after: [server.first], cmd: "iperf3 -c server -p 5201 -t 20 -f m | grep receiver"}
  cubic:
    run:
      - {name: upload, after: [server.second], cmd: "iperf3 -c server -p 5202 -t 20 -f m | grep receiver"}
  server:
    run:
      - {name: first, cmd: iperf3 -s -p 5201, daemon: true, ready: {port: 5201}}
      - {name: second, cmd: iperf3 -s -p 5202, daemon: true, ready: {port: 5202}}

routers: [edge]

links:
  - {between: [stubborn, edge]}
  - {between: [cubic, edge]}
  - {between: [edge, server], delay: 10ms, rate: 20Mbit, queue: 50}
