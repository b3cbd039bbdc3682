"""Folders that several hosts share."""

import pytest

from tests.support import require

OPERATIONS = """\
import errno, hashlib, mmap, os, random, stat, sys
os.chdir(sys.argv[1])
draw, names = random.Random(1), ["a", "b", "c", "d", "a/a", "a/b", "b/a", "c/d"]
def write(name, flags):
    fd = os.open(name, os.O_RDWR | os.O_CREAT | flags, 0o640)
    try:
        os.lseek(fd, draw.randrange(5000), 0)
        return os.write(fd, draw.randbytes(draw.choice([1, 5000, 300_000])))
    finally:
        os.close(fd)
def mapped(name):
    with open(name, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0] = 7
def describe(name):
    it = os.lstat(name)
    return it.st_mode, it.st_nlink, it.st_uid, it.st_gid, it.st_size
def attribute(name):
    os.setxattr(name, "user.k", b"v")
    return os.listxattr(name), os.getxattr(name, "user.k")
operations = [
    lambda a, b: write(a, draw.choice([0, os.O_APPEND, os.O_TRUNC, os.O_EXCL])),
    lambda a, b: hashlib.md5(open(a, "rb").read()).hexdigest(),
    lambda a, b: os.mkdir(a, 0o2750),
    lambda a, b: os.symlink(b, a),
    lambda a, b: os.link(a, b),
    lambda a, b: os.rename(a, b),
    lambda a, b: os.unlink(a),
    lambda a, b: os.rmdir(a),
    lambda a, b: os.truncate(a, 777),
    lambda a, b: os.chmod(a, 0o2711),
    lambda a, b: os.lchown(a, 3, 4),
    lambda a, b: (os.utime(a, (1, 2)), os.stat(a).st_mtime),
    lambda a, b: sorted(os.listdir(a)),
    lambda a, b: os.readlink(a),
    lambda a, b: mapped(a),
    lambda a, b: attribute(a),
    lambda a, b: describe(a),
]
for _ in range(600):
    try:
        print(draw.choice(operations)(draw.choice(names), draw.choice(names)))
    except (OSError, ValueError) as error:
        print(error)
os.mkdir("many")
for number in range(300):
    os.mkfifo(f"many/{number:040}")
print(sorted(os.listdir("many")))
"""

COUNT = """\
import os, sqlite3, time
db = sqlite3.connect("/shared/db", timeout=60, isolation_level=None)
db.execute("CREATE TABLE IF NOT EXISTS seen (number)")
for _ in range(10):
    db.execute("BEGIN IMMEDIATE")
    [count] = db.execute("SELECT count(*) FROM seen").fetchone()
    time.sleep(0.01)
    db.execute("INSERT INTO seen VALUES (?)", [count])
    db.execute("COMMIT")
    with open("/shared/log", "a") as log:
        print(count, file=log)
    time.sleep(0.02)
"""


def sharing(hosts, **keys):
    hosts = {name: {"mounts": {"/shared": "data"}, **it} for name, it in hosts.items()}
    return {"volumes": ["data"], "hosts": hosts, **keys}


def test_a_volume_behaves_as_a_local_folder_does(lab):
    run = [{"cmd": ["python3", "-c", OPERATIONS, it]} for it in ["/shared", "/dev/shm"]]
    result = lab.run(sharing({"a": {"run": run}}))
    assert result.output("a", "1").splitlines() == result.output("a", "2").splitlines()


def test_hosts_take_turns_by_locks_whatever_befalls_the_network(lab):
    require("nft")
    wall = "nft 'table inet t { chain c { type filter hook output priority 0; policy drop; }; }'"
    hosts = {
        "writer": {"count": 3, "setup": wall, "run": {"cmd": ["python3", "-c", COUNT]}},
        "reader": {"run": {"cmd": "sort -n /shared/log; ls /sys/class/net", "after": "writer.1"}},
    }
    events = [{"at": "0s", "partition": [["writer1"], ["writer2"], ["writer3"], ["reader"]]}]
    scenario = sharing(hosts, switches=["s"], links=[{"between": ["writer", "s"]}], events=events)
    first = lab.run(scenario, "--checkpoint-at", "150ms")
    assert first.output("reader").split() == [*map(str, range(30)), "lo"]
    resumed = lab.netlapse("resume", first.out, "--out", "again.out", out="again.out")
    assert first.summary["repeatable"]
    assert first.digest == resumed.digest == lab.run(scenario, "--workers", "2").digest


def test_a_crash_frees_a_hosts_locks_and_keeps_its_writes(lab):
    (lab.folder / "seed").mkdir()
    (lab.folder / "seed/file").write_text("seed\n")
    hold = "flock /shared/file sh -c 'cat /shared/file; echo written >> /shared/file; sleep 9'"
    run = [
        {"cmd": "timeout 1 flock /shared/file true", "at": "100ms", "expect": 124},
        {"cmd": "flock /shared/file true", "at": "100ms"},
        {"cmd": "touch /shared/new", "user": "nobody", "expect": 1},
        {"cmd": "touch /view/new", "expect": 1},
        {"cmd": "head -c 2M /dev/zero > /shared/large; rm /shared/large; sleep 7", "at": "1s"},
    ]
    mounts = {"/shared": "data", "/view": {"volume": "data", "read_only": True}}
    hosts = {"a": {"run": {"cmd": hold, "daemon": True}}, "b": {"run": run, "mounts": mounts}}
    events = [{"at": "3s", "crash": "a"}, {"at": "5s", "boot": "a"}]
    volumes = {"data": {"from": "seed", "size": "1MiB"}}
    result = lab.run(sharing(hosts, events=events, volumes=volumes))
    assert result.process("b", "2")["ended_seconds"] == pytest.approx(3, abs=0.01)
    assert result.output("a") == "seed\nseed\nwritten\n"
    assert "No space left" in result.errors("b", "5")
    assert (lab.folder / "seed/file").read_text() == "seed\n"
    crash = sharing(hosts, events=[{"at": "1s", "crash": "_volumes"}])
    assert "unknown host" in lab.run(crash, status=2).stderr
