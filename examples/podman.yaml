# Podman, with its defaults, runs a web server in a container behind its own bridge and NAT. Another
# host fetches a page from the published port. The image is made on the spot from a static BusyBox.

hosts:
  server:
    disk: {mount: /var/lib/containers}
    setup:
      - mkdir /tmp/root && cp /bin/busybox /tmp/root && echo hello from a container > /tmp/root/index.html
      - tar -C /tmp/root -c . | podman import - web
    run:
      - {name: start, cmd: "podman run --detach --publish 8080:80 web /busybox httpd -f"}
  client:
    run:
      - {name: fetch, after: [server.start], cmd: "curl -fsS --retry 3 --retry-connrefused server:8080"}

links:
  - {between: [client, server]}
