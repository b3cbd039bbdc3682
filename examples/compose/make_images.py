"""make_images.py [HOST:PORT]: makes the shop's images from the Debian packages that this machine
has installed, and pushes them to a registry on loopback."""

import gzip
import hashlib
import http.client
import io
import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

OCI = "application/vnd.oci.image."
UNNEEDED = re.compile(r"/share/(doc|man|locale)/|llvmjit|/bitcode/|/test/")
POSTGRES = 999
ACCOUNTS = {
    "etc/passwd": f"root:x:0:0::/root:/bin/sh\npostgres:x:{POSTGRES}:{POSTGRES}::/:/bin/sh\n"
    "nobody:x:65534:65534::/:/bin/sh\n",
    "etc/group": f"root:x:0:\npostgres:x:{POSTGRES}:\nnogroup:x:65534:\n",
}
NGINX_CONF = """\
error_log stderr;
events {}
http {
    access_log /dev/stdout;
    include /etc/nginx/conf.d/*.conf;
}
"""
START_POSTGRES = """\
if [ ! -s "$PGDATA/PG_VERSION" ]; then
    initdb --auth trust --no-locale
    echo "host all all all trust" >> "$PGDATA/pg_hba.conf"
    sync
fi
exec postgres -h '*' -k /tmp
"""


def files_of(*patterns: str) -> set[str]:
    """Those of the installed packages that match, and the libraries that they load."""
    query = ["dpkg-query", "-W", "-f", "${db-fsys:Files}", *patterns]
    listed = map(
        str.strip, subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    )
    files = {it for it in listed if os.path.isfile(it) and not UNNEEDED.search(it)}
    files = {it for it in files if os.access(it, os.R_OK)}
    programs = [it for it in files if os.access(it, os.X_OK) or ".so" in it]
    loaded = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return files | set(re.findall(r"(/\S+) \(0x", loaded))


def layer(files: set[str], texts: dict[str, str], folders: dict[str, int]) -> bytes:
    """`folders` gives each one's owner."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:

        def add(name: str, data: bytes = b"", **fields: object) -> None:
            entry = tarfile.TarInfo(name.lstrip("/"))
            for field, value in {"size": len(data), "mode": 0o755, **fields}.items():
                setattr(entry, field, value)
            archive.addfile(entry, io.BytesIO(data))

        for name in ["bin", "sbin", "lib", "lib64"]:
            add(f"usr/{name}", type=tarfile.DIRTYPE)
            add(name, type=tarfile.SYMTYPE, linkname=f"usr/{name}")
        for path in sorted({os.path.realpath(it) for it in files}):
            add(path, Path(path).read_bytes())
        for path in sorted(it for it in files if os.path.islink(it)):
            add(path, type=tarfile.SYMTYPE, linkname=os.path.realpath(path))
        for name, text in (ACCOUNTS | texts).items():
            add(name, text.encode())
        for name, owner in folders.items():
            add(name, type=tarfile.DIRTYPE, mode=0o700, uid=owner, gid=owner)
    return buffer.getvalue()


def push(registry: str, name: str, contents: bytes, **settings: object) -> None:
    connection = http.client.HTTPConnection(registry)

    def request(method: str, path: str, body: bytes, kind: str) -> str:
        connection.request(method, path, body, {"Content-Type": kind})
        answer = connection.getresponse()
        if (said := answer.read()) and answer.status >= 300:
            sys.exit(f"the registry refuses {name}: {said.decode()}")
        return answer.getheader("Location", "")

    def upload(blob: bytes, kind: str) -> dict[str, Any]:
        digest, raw = f"sha256:{hashlib.sha256(blob).hexdigest()}", "application/octet-stream"
        place = request("POST", f"/v2/shop/{name}/blobs/uploads/", b"", raw)
        request("PUT", f"{place}&digest={digest}", blob, raw)
        return {"mediaType": OCI + kind, "digest": digest, "size": len(blob)}

    root = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(contents).hexdigest()}"]}
    config = {"os": "linux", "architecture": "amd64", "config": settings, "rootfs": root}
    manifest = {
        "schemaVersion": 2,
        "config": upload(json.dumps(config).encode(), "config.v1+json"),
        "layers": [upload(gzip.compress(contents, 1, mtime=0), "layer.v1.tar+gzip")],
    }
    body = json.dumps(manifest).encode()
    request("PUT", f"/v2/shop/{name}/manifests/1", body, f"{OCI}manifest.v1+json")
    print(f"pushed {registry}/shop/{name}:1")


def main(registry: str = "127.0.0.1:5000") -> None:
    shell = files_of("dash")
    folders = {"var/lib/nginx": 0, "var/log/nginx": 0}
    nginx = layer(shell | files_of("nginx"), {"etc/nginx/nginx.conf": NGINX_CONF}, folders)
    push(registry, "nginx", nginx, Cmd=["nginx", "-g", "daemon off;"], StopSignal="SIGQUIT")

    interpreter = ["python3*-minimal", "libpython3.*-minimal", "libpython3.*-stdlib"]
    modules = ["psycopg2", "redis", "async-timeout", "packaging", "deprecated", "wrapt"]
    python = files_of(*interpreter, *(f"python3-{it}" for it in modules))
    push(registry, "python", layer(shell | python, {}, {}), Cmd=["python3"])

    redis = layer(shell | files_of("redis-server", "redis-tools"), {}, {})
    check = {"Test": ["CMD", "redis-cli", "ping"], "Interval": 10**9}
    command = ["redis-server", "--protected-mode", "no"]
    push(registry, "redis", redis, Cmd=command, WorkingDir="/data", Healthcheck=check)

    files = files_of("postgresql-[0-9][0-9]", "postgresql-client-[0-9][0-9]", "tzdata")
    tools, data = max(it for it in files if it.endswith("/initdb")), "/var/lib/postgresql/data"
    postgres = layer(shell | files | {"/bin/sync"}, {}, {data: POSTGRES})
    env = [f"PATH={os.path.dirname(tools)}:/usr/bin", f"PGDATA={data}"]
    push(
        registry, "postgres", postgres, Cmd=["sh", "-ec", START_POSTGRES], Env=env, User="postgres"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
