"""Registries on loopback: Debian's `docker-registry`, and a mock that misbehaves on demand."""

import contextlib
import http.server
import json
import re
import subprocess
import threading
import urllib.request

from tests.images import digest
from tests.support import HANG_SECONDS, require, wait_until

OCI = "application/vnd.oci.image."


@contextlib.contextmanager
def registry(folder, storage, **sections):
    """Gives the `HOST:PORT` of a real registry. `sections` add to its configuration."""
    folder.mkdir(exist_ok=True)
    config = {"version": 0.1, "storage": {"filesystem": {"rootdirectory": str(storage)}}}
    config |= sections | {"http": {"addr": "127.0.0.1:0", **sections.get("http", {})}}
    (folder / "config.yml").write_text(json.dumps(config))
    log = folder / "log"
    with log.open("w") as output:
        command = [require("docker-registry"), "serve", folder / "config.yml"]
        child = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        wait_until(lambda: "listening on" in log.read_text() or child.poll() is not None)
        listening = re.search(r"listening on ([\d.:]+)", log.read_text())
        assert listening, log.read_text()
        yield listening[1]
    finally:
        child.kill()
        child.wait()


def push(address, name, layout, top):
    """Uploads what the descriptor `top` of a `Layout` leads to, as `repository:tag`."""
    repository, tag = name.split(":")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    base = f"http://{address}/v2/{repository}"

    def send(method, url, data=b"", kind="application/octet-stream"):
        request = urllib.request.Request(url, data, {"Content-Type": kind}, method=method)
        with opener.open(request, timeout=HANG_SECONDS) as answer:
            return answer.headers

    def contents(descriptor):
        return layout["blobs/" + descriptor["digest"].replace(":", "/")]

    def listing(descriptor, label):
        document = json.loads(contents(descriptor))
        for child in document.get("manifests", []):
            listing(child, child["digest"])
        for blob in [document["config"], *document["layers"]] if "config" in document else []:
            place = send("POST", f"{base}/blobs/uploads/")["Location"]
            send("PUT", f"{place}&digest={blob['digest']}", contents(blob))
        kind = OCI + ("manifest" if "config" in document else "index") + ".v1+json"
        send("PUT", f"{base}/manifests/{label}", contents(descriptor), kind)

    listing(top, tag)


class Mock(http.server.ThreadingHTTPServer):
    """Serves a `Layout` under every name. `meddle(request)` may answer in its place."""

    def __init__(self, layout, top, meddle=lambda request: False):
        super().__init__(("127.0.0.1", 0), Request)
        self.layout, self.top, self.meddle, self.requests = layout, top, meddle, []
        self.address = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Request(http.server.BaseHTTPRequestHandler):
    def handle(self):
        # As Go's server does, when it is greeted in TLS.
        if self.rfile.peek(1)[:1] == b"\x16":
            self.rfile.read1(1 << 16)
            self.wfile.write(b"HTTP/1.0 400 Bad Request\r\n\r\n")
        else:
            super().handle()

    def do_GET(self):
        self.form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.requests.append(self)
        if not self.server.meddle(self):
            self.answer(200, self.contents(), Docker_Content_Digest=self.wanted())

    def do_POST(self):
        self.do_GET()

    def wanted(self):
        last = self.path.split("?")[0].rsplit("/", 1)[1]
        return last if ":" in last else self.server.top["digest"]

    def contents(self):
        return self.server.layout["blobs/" + self.wanted().replace(":", "/")]

    def is_for(self, data):
        return digest(data) in self.path

    def answer(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": length or len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)
        return True

    def log_message(self, *_):
        pass
