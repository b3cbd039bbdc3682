"""What hosts and processes do as under Docker: restarts, PID 1, health checks, names and mounts."""

import pytest

from tests.images import as_archive, docker_new, entry, folder, programs, tar
from tests.support import require

TOOLS = ("sh", "cat", "ls", "stat", "id", "sleep", "touch", "sync")
PASSWD = "root:x:0:0::/root:/bin/sh\nw:x:5:5::/:/bin/sh\n"

pytestmark = pytest.mark.usefixtures("image_cache")


@pytest.fixture
def image(lab):
    def make(name="image.tar", *entries, **settings):
        accounts = entry("etc/passwd", PASSWD), entry("etc/group", "a:x:7:w\nb:x:8:\n")
        layer = tar(*programs(*TOOLS), *accounts, *entries)
        return as_archive(lab.folder / name, docker_new([layer], settings))

    return make


def times(output):
    return [
        round(float(line.split()[0]) - float(output.split()[0]), 1) for line in output.splitlines()
    ]


def test_a_process_starts_again_after_pauses_that_grow(lab):
    count = "cat /proc/uptime; echo >> /tmp/$N; [ $(wc -l < /tmp/$N) -ge 4 ]"
    run = [
        {"name": "task", "cmd": count, "env": {"N": "task"}, "restart": "on-failure"},
        {"name": "next", "cmd": "sleep 30", "after": ["a.task"]},
        {"name": "long", "cmd": "cat /proc/uptime; sleep 11", "daemon": True, "restart": "always"},
        {"name": "stopped", "cmd": "true", "daemon": True, "restart": "always", "stop_at": "1s"},
        {"name": "loop", "cmd": "exit 3", "daemon": True, "restart": "on-failure"},
    ]
    result = lab.run({"hosts": {"a": {"run": run}}}, "--checkpoint-at", "500ms", status=1)
    assert times(result.output("a", "task")) == [0, 0.1, 0.3, 0.7]
    assert times(result.output("a", "long")) == [0, 11.1, 22.2]
    assert result.process("a", "next")["started_seconds"] == pytest.approx(0.7, abs=0.05)
    assert [result.process("a", it)["restarts"] for it in ["task", "stopped"]] == [3, 3]
    assert result.process("a", "stopped")["ended_seconds"] == pytest.approx(1, abs=0.01)
    [failed] = [it for it in result.summary["processes"] if not it["ok"]]
    assert failed["problem"] == "exited with status 3, again after 8 restarts"
    resumed = lab.netlapse("resume", result.out, "--out", "again.out", out="again.out", status=1)
    assert resumed.summary["processes"] == result.summary["processes"]
    assert resumed.digest == result.digest


def test_an_init_is_pid_1_and_is_stopped_as_its_image_says(lab, image):
    script = '#!/bin/sh\ntrap "echo stopped; exit" 37\necho $$ /proc/[0-9]*\nsleep 99 & wait\n'
    check = {"Test": ["CMD-SHELL", "[ $(cat /proc/1/comm) = init ]"]}
    root = image(
        "init.tar",
        entry("init", script, 0o755),
        Entrypoint=["/init"],
        StopSignal="SIGRTMIN+3",
        Healthcheck=check,
    )
    run = [
        {"name": "init", "daemon": True, "stop_at": "1s"},
        {"name": "plain", "entrypoint": ["sh", "-c"], "args": ["[ $$ != 1 ]"]},
        {"name": "deaf", "cmd": ["sleep", "99"], "pid1": True, "stop_at": "1s", "after": "a.init"},
    ]
    result = lab.run({"hosts": {"a": {"image": root, "run": run}}})
    assert result.output("a", "init") == "1 /proc/1\nstopped\n"
    deaf = result.process("a", "deaf")
    assert (deaf["signal"], round(deaf["ended_seconds"])) == ("SIGKILL", 11)


def test_s6_and_systemd_keep_a_service_up_and_stop_it(lab):
    require("s6-svscan", "systemctl")
    service = "#!/bin/sh\ncat /proc/1/comm >> /out/log; exec sleep 3\n"
    unit = (
        "[Unit]\nDefaultDependencies=no\nConflicts=shutdown.target\nBefore=shutdown.target\n"
        "[Service]\nExecStart=/services/a/run\nRestart=always\n"
    )
    files = {"/services/a/run": {"text": service, "mode": "0755"}}
    files["/run/systemd/system/a.service"] = {"text": unit}
    inits = {
        "s6": {"cmd": ["s6-svscan", "/services"]},
        "systemd": {
            "cmd": ["/lib/systemd/systemd", "--unit=a.service"],
            "env": {"container": "docker", "SYSTEMD_GENERATOR_PATH": "/nowhere"},
            "stop_signal": "SIGRTMIN+3",
        },
    }
    init = {"pid1": True, "stop_at": "5s"}
    result = lab.run({"hosts": {k: {"files": files, "run": v | init} for k, v in inits.items()}})
    for host, name in [("s6", "s6-svscan"), ("systemd", "systemd")]:
        assert (result.files(host) / "log").read_text().split() == [name] * 2
        assert 5 <= result.process(host)["ended_seconds"] < 7


def test_a_health_check_tells_when_a_container_is_ready(lab, image):
    # The first try hangs, and the second comes too soon.
    test = "[ -e /tried ] || { touch /tried; sleep 99; }; [ -e /up ]"
    check = {"Test": ["CMD-SHELL", test], "Interval": 2 * 10**9, "Timeout": 10**9}
    root = image(Cmd=["sh", "-c", "sleep 6; touch /up; sleep 99"], Healthcheck=check)
    missing = {"daemon": True, "ready": {"cmd": ["absent"], "timeout": "1s"}}
    hosts = {
        "own": {"image": root},
        "eager": {"image": root, "run": {"daemon": True, "ready": "started"}},
        "once": {"run": {"cmd": "sleep 3", "daemon": True, "ready": "ended"}},
        "never": {"image": root, "run": missing},
        "waiting": {"run": {"cmd": "true", "daemon": True, "after": "never.1"}},
    }
    result = lab.run({"until": "20s", "hosts": hosts}, status=1)
    ready = [result.process(it)["ready_seconds"] for it in ["own", "eager", "once"]]
    assert ready == pytest.approx([7, 0, 3], abs=0.05)
    [failed] = [it for it in result.summary["processes"] if not it["ok"]]
    assert failed["problem"].startswith("was still waiting for never.1")


def test_users_and_names_are_as_under_docker(lab, image):
    run = [{"cmd": "id -G", "user": it} for it in ["1001", "w:b", "w"]]
    run += ["echo $HOSTNAME; cat /etc/hostname", {"entrypoint": "ls", "cwd": "/made/now"}]
    look = "for it in db_1.test replica db; do getent hosts $it; done"
    hosts = {
        "db": {"image": image(), "hostname": "db_1.test", "aliases": ["replica"], "run": run},
        "client": {"run": [look, {"cmd": "id -G", "user": "4321"}, "echo {{!i}} {{!!host}} {{i}}"]},
    }
    result = lab.run({"hosts": hosts, "links": [{"between": ["db", "client"]}]})
    assert [result.output("db", it) for it in "1234"] == ["0\n", "8\n", "5 7\n", "db_1.test\n" * 2]
    lines = result.output("client").splitlines()
    assert len(lines) == 3 and len(set(lines)) == 1
    assert [result.output("client", it) for it in "23"] == ["4321\n", "{{i}} {{!host}} 1\n"]


def test_a_name_server_gives_what_the_hosts_file_has(lab):
    script = (
        "ip=$(getent hosts db | cut -d ' ' -f 1); echo $ip\n"
        "for it in DB.test $ip absent; do getent -s dns hosts $it || echo none; done"
    )
    hosts = {"db": {"aliases": ["db.test"]}, "client": {"name_server": True, "run": script}}
    result = lab.run({"hosts": hosts, "links": [{"between": ["db", "client"]}]})
    address, *answers = result.output("client").split()
    assert answers == [address, "DB.test", address, "db", "none"]


def test_mounts_cover_and_a_disks_folders_outlive_a_crash(lab, image):
    (lab.folder / "site").mkdir()
    (lab.folder / "site/page").write_text("page\n")
    root = image(
        "image.tar",
        entry("app/hidden"),
        folder("app/modules", 0o750, owner=(5, 6)),
        entry("app/modules/first", "first\n", owner=(5, 6)),
        entry("logs/old"),
    )
    mounts = {
        "/app/modules": {"disk": "modules"},
        "/app": {"from": "site", "read_only": True},
        "/logs": {"disk": "logs", "fill": False},
        "/scratch": {"tmpfs": "1MiB"},
    }
    script = (
        "echo /app/* /logs/* /scratch/*; stat -c '%u:%g %a' /app/modules; cat /app/modules/first\n"
        "echo more >> /app/modules/first; touch /logs/new /scratch/new; sync; ! touch /app/new"
    )
    host = {"image": root, "mounts": mounts, "files": {"/app/note": {"text": ""}}, "run": script}
    events = [{"at": "1s", "crash": "a"}, {"at": "2s", "boot": "a"}]
    assert lab.run({"hosts": {"a": host}, "events": events}).output("a") == (
        "/app/modules /app/note /app/page /logs/* /scratch/*\n5:6 750\nfirst\n"
        "/app/modules /app/note /app/page /logs/new /scratch/*\n5:6 750\nfirst\nmore\n"
    )
    assert [it.name for it in (lab.folder / "site").iterdir()] == ["page"]


@pytest.mark.parametrize(
    ("host", "message"),
    [
        ({"mounts": {"/a": "dta"}}, "unknown volume `dta`; did you mean `data`"),
        ({"mounts": {"/a": "data", "/a/b": {"tmpfs": "1MiB"}}}, "`/a/b` lies in this volume"),
        ({"mounts": {"/out": "data"}}, "needs its own `/out`"),
        ({"mounts": {"/a": {"from": "scenario.yaml"}}}, "`files` takes a single file"),
        ({"aliases": ["a b"]}, "unfit for a name"),
        ({"run": {"cmd": "true", "restart": "always"}}, "would never end"),
        ({"run": {"cmd": "true", "daemon": True, "ready": "image"}}, "no image with a health"),
    ],
)
def test_a_mistake_is_named(lab, host, message):
    scenario = lab.write({"volumes": ["data"], "hosts": {"a": host}})
    assert message in lab.netlapse("check", scenario, status=2).stderr
