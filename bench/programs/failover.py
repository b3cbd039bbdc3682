"""`failover.py MONGOD PYMONGO`: writes to a set of three, kills its primary, and writes on."""

import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

PORTS = (27101, 27102, 27103)
WRITES = 100


def main(mongod: str, library: str, folder: Path) -> None:
    sys.path.append(library)
    connect = importlib.import_module("pymongo").MongoClient
    servers = {}
    try:
        for port in PORTS:
            (data := folder / str(port)).mkdir()
            options = ["--replSet=set", "--oplogSize=50", f"--port={port}", f"--dbpath={data}"]
            servers[port] = subprocess.Popen([mongod, *options], stdout=subprocess.DEVNULL)
        names = [f"127.0.0.1:{port}" for port in PORTS]
        alone = [connect(name, directConnection=True) for name in names]
        for member in alone:
            member.admin.command("ping")
        members = [{"_id": number, "host": name} for number, name in enumerate(names)]
        timing = {"electionTimeoutMillis": 1000, "heartbeatIntervalMillis": 200}
        config = {"_id": "set", "members": members, "settings": timing}
        alone[0].admin.command("replSetInitiate", config)

        client = connect(names, replicaSet="set", w=3)
        for number in range(WRITES):
            client.d.t.insert_one({"_id": number})
        servers[client.primary[1]].kill()
        client = connect(names, replicaSet="set", w="majority")
        for number in range(WRITES, 2 * WRITES):
            client.d.t.insert_one({"_id": number})
        print("documents", client.d.t.count_documents({}))
    finally:
        for server in servers.values():
            server.kill()
            server.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], sys.argv[2], Path(scratch))
