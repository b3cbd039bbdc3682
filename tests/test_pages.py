"""The live page index, migration, and checkpoints in parts."""

import json
import os
import random
import shutil
import signal

import pytest

from tests.checkpoints import assert_same, checkpoints_at, instants, resume
from tests.ranks import (
    MPIRUN,
    NAMESPACES,
    cluster,
    descendants,
    is_alive,
    places,
    rank_of,
    spread,
    start,
)
from tests.scenarios import host, pair, script
from tests.support import require, wait_until
from tests.test_ranks import CELLS, CUT_EVERYWHERE, EVERYTHING, FLOOD

# Where `cpuid` cannot be trapped, it leaves the real CPU's number in a few of a guest's pages.
ONE_CPU = ["taskset", "-c", min(os.sched_getaffinity(0))]

CHURN = {
    "until": "1h",
    "hosts": {
        "n": host(
            script("seq 30000 > /tmp/same; while sleep 0.07; do date +{{i}}%N >> /tmp/own; done"),
            count=3,
        ),
        # It goes on borrowing from its template.
        "clone": host(["tail", "--follow", "---disable-inotify", "-s0.03", "/dev/null"]),
        "off": {},
    },
    "events": [{"at": "10ms", "crash": "off"}],
}


@pytest.fixture(scope="module")
def whole(shared_lab):
    require("iperf3", "ping")
    return shared_lab.run(EVERYTHING, "--pcap")


def random_moves(seed, names, ranks, count, end):
    choose = random.Random(seed)
    times = instants(seed, count, 0, end)
    return [f"--migrate={at}:{choose.choice(names)}={choose.randrange(ranks)}" for at in times]


def memory(lab, folder, *flags):
    return json.loads(lab.netlapse("memory", folder, "--json", *flags).stdout)


@pytest.mark.parametrize("ranks", [0, 3])
def test_live_answers_equal_those_of_a_checkpoint_of_the_same_instant(lab, ranks):
    flags = ["--watch-memory=100ms", "--pace=2"]
    if ranks:
        launcher = [*ONE_CPU, *MPIRUN, "-np"]
        moves = ["--migrate=50ms:n=2", "--migrate=150ms:n1=1"]
        running = start(lab, ranks, "run", lab.write(CHURN), *flags, *moves, launcher=launcher)
    else:
        running = lab.start(CHURN, *flags, wrapper=ONE_CPU)

    def is_under_way():
        assert running.child.poll() is None, running.finish(None).describe()
        return (running.out / ".memory").exists() and memory(lab, running.out)["seconds"] >= 0.3

    wait_until(is_under_way)
    page = memory(lab, running.out, "--copies=3")["copied"][0]["hash"]
    queries = [["--copies=2", "--page", page], ["--hosts=n3,off"], ["--group=n", "--copies=3"]]
    answers = [memory(lab, running.out, *query) for query in queries]
    series = memory(lab, running.out, "--every=50ms", "--count=2")
    assert series["samples"][0]["changed"] is None
    assert "no host named `z`" in lab.netlapse("memory", running.out, "--hosts=z", status=2).stderr
    if not ranks:
        running.child.send_signal(signal.SIGINT)
        watched = running.finish(130).summary["watch_memory"]
        assert watched["scans"] > 1 and watched["update_bytes"] > 0
        assert not (running.out / ".memory").exists()
    running.child.kill()

    times = [f"{round(it['seconds'] * 1000)}ms" for it in answers]
    saved = lab.start(CHURN, *checkpoints_at(times), wrapper=ONE_CPU)
    wait_until((saved.out / f"checkpoints/{len(set(times)):06}.checkpoint").exists)
    saved.child.kill()
    for query, time, live in zip(queries, times, answers, strict=True):
        stored = memory(lab, saved.out, "--at", time, *query)
        del stored["store_bytes"]
        if ranks:
            # A host that moves leaves its pages of zeros behind.
            for report in (live, stored):
                for entry in [report, *report["hosts"], *report["groups"], *report["samples"]]:
                    del entry["zero_pages"]
        assert live == stored
    assert len(answers[0]["places"]) >= 3 and answers[0]["host_count"] == 5


def test_watching_changes_nothing_and_ends_with_the_run(shared_lab, whole):
    watched = shared_lab.run(EVERYTHING, "--pcap", "--watch-memory=170ms")
    assert_same(whole, watched)
    refusal = shared_lab.netlapse("memory", watched.out, "--every=1s", status=2).stderr
    assert "none is going on" in refusal


def test_migrations_at_random_instants_change_nothing(shared_lab, whole):
    moves = random_moves(1, list(CUT_EVERYWHERE), 3, 12, 1.2)
    # At the start, with an event, while off, as it boots, while paused, and with a checkpoint.
    moves += [f"--migrate={it}" for it in ("0s:a=1", "200ms:a=2", "440ms:c=1", "500ms:c=2")]
    moves += [f"--migrate={it}" for it in ("600ms:c=0", "690ms:b=0", "733ms:b=1", "733ms:c=2")]
    flags = ["--pcap", "--checkpoint-at=733ms", "--place=a=0", "--watch-memory=400ms", *moves]
    moved = spread(shared_lab, 3, "run", "scenario.yaml", *flags)
    assert_same(whole, moved)
    migrations = {it["virtual_seconds"]: it for it in moved.summary["migrations"]}
    assert len(migrations) > 10 and "migration at" in moved.stdout
    assert (migrations[0]["hosts"], migrations[0]["to"]) == (["a"], [1])
    assert all(it["pages_sent"] <= it["pages"] for it in migrations.values())
    again = ["--migrate=800ms:c=1", "--migrate=900ms:c=0", "--migrate=1min:a=0", "--place=c=0"]
    resumed = spread(shared_lab, 2, "resume", moved.out, *again)
    assert_same(whole, resumed)
    assert "before the migration at" in resumed.stderr


def test_hosts_on_radios_and_circuits_move(lab):
    whole = lab.run(CELLS, "--pcap")
    moves = random_moves(2, [*"abcd", "hub", "camera"], 2, 10, 0.9)
    moved = spread(lab, 2, "run", "scenario.yaml", "--pcap", *moves)
    assert moved.summary["migrations"]
    assert_same(whole, moved)


def test_a_page_crosses_at_most_once_and_only_if_it_is_lacking(lab):
    fill = "seq 400000 > /tmp/all; seq 9{}00000 9{}99999 > /tmp/{}; sleep 2".format
    hosts = {
        "movers": host(fill("{{i}}", "{{i}}", "own"), count=3),
        "helper": host(fill(1, 1, "own")),
        "there": host("seq 200000 > /tmp/half; sleep 2"),
    }
    flags = [*places(movers=0, there=1, helper=2), "--migrate=1s:movers=1", "--checkpoint-at=1s"]
    result = spread(lab, 3, "run", lab.write({"hosts": hosts}), *flags)
    (migration,) = result.summary["migrations"]
    movers = ["movers1", "movers2", "movers3"]
    both, there, own = (
        memory(lab, result.out, "--hosts", ",".join(it))
        for it in ([*movers, "there"], ["there"], movers)
    )
    assert (migration["hosts"], migration["pages"]) == (movers, own["pages"])
    assert migration["pages_sent"] == both["distinct"] - there["distinct"] < own["distinct"]
    assert migration["sources"] == [0, 2]
    assert [it["hosts"] for it in result.summary["ranks"]["each"]] == [0, 4, 1]


def test_a_migration_over_a_slow_link_changes_nothing(lab):
    require("tc")
    sender = host("seq 300000 > /tmp/all; ping -c 3 b; sha1sum /tmp/all")
    whole = lab.run(pair(sender, host("ping -c 3 a")), wrapper=NAMESPACES)
    launcher = ["env", "RATE=50mbit", *cluster(lab)]
    flags = ["run", "scenario.yaml", *places(a=0, b=1), "--migrate=1s:a=1"]
    moved = spread(lab, 2, *flags, out="private/moved.out", launcher=launcher)
    assert_same(whole, moved)
    assert moved.summary["migrations"][0]["bytes_sent"] > 200_000


def test_a_rank_without_room_is_named_before_hosts_move(lab):
    scenario = lab.write({"hosts": {"n": host("sleep 2", count=12), "other": {}}})
    flags = [*places(n=0, other=1), "--migrate=1s:n=1"]
    tight = '[ "$OMPI_COMM_WORLD_RANK" = 0 ] || ulimit -n 135; exec "$@"'
    launcher = [*MPIRUN, "-np", 2, "sh", "-c", tight]
    # The count of ranks becomes the shell's name.
    failed = spread(lab, 2, "run", scenario, *flags, launcher=launcher, status=3)
    assert "rank 1 cannot take its new hosts: it needs at least 141 open files" in failed.stderr


def test_a_replay_goes_with_its_host(lab):
    work = script("seq 20000 | sha256sum; sleep 1; seq 30000 | sha256sum; date +%N")
    scenario = lab.write({"hosts": {"n": host(work, cpu="measured", spin_limit="1h", count=2)}})
    recorded = spread(lab, 2, "run", scenario, *places(n=0), "--migrate=500ms:n1=1")
    flags = ["--replay", recorded.out, *places(n1=0, n2=1), "--migrate=500ms:n1=1"]
    assert spread(lab, 2, "run", scenario, *flags, "--migrate=1s:n=0").digest == recorded.digest


def test_rebalancing_spreads_a_load_and_changes_nothing(lab):
    work = host("for i in $(seq 50); do head -c 2M /dev/zero | sha1sum; sleep 0.01; done", count=4)
    whole = lab.run({"hosts": {"n": work}})
    moved = spread(lab, 2, "run", "scenario.yaml", "--place=n=0", "--rebalance", "--workers=1")
    assert_same(whole, moved)
    assert moved.summary["migrations"][0]["to"] == [1, 1]


def test_a_checkpoint_in_parts_bears_the_loss_of_any_one(shared_lab, whole):
    lab, store = shared_lab, shared_lab.folder / "store"
    flags = ["--pcap", "--store=store", "--copies=2", *checkpoints_at(["300ms", "733ms"])]
    saved = spread(lab, 3, "run", "scenario.yaml", *flags)
    assert_same(whole, saved)
    first = saved.summary["checkpoints"][0]
    assert 0 < first["pages_sent"] < first["new_pages"]
    totals = saved.summary["ranks"]["sharing"][1]
    assert memory(lab, saved.out)["distinct"] == totals["distinct"]
    assert "already holds" in spread(lab, 3, "run", "scenario.yaml", *flags, status=2).stderr

    aside = lab.folder / "aside.out"
    for rank in range(3):
        (store / f"rank{rank}").rename(aside)
        assert_same(whole, resume(lab, saved.out if rank else store))
        aside.rename(store / f"rank{rank}")
    shutil.rmtree(store / "rank0")
    assert_same(whole, spread(lab, 2, "resume", saved.out, "--at=300ms"))
    shutil.rmtree(store / "rank2")
    for result in (resume(lab, store, status=3), spread(lab, 2, "resume", saved.out, status=3)):
        assert "it needs 2 of its 3, and lacks those of ranks 0, 2" in result.stderr
        assert not result.out.exists()
    shutil.rmtree(store)
    assert "no part of it is there" in resume(lab, saved.out, status=3).stderr


def test_machines_resume_from_their_own_parts_and_the_parts_can_be_gathered(lab):
    launcher = [*cluster(lab)[:-1], "env", "KEEP=../kept", cluster(lab)[-1]]
    work = script("head -c 1M /dev/urandom | tee /tmp/own > /out/own; ping -c 3 a; sum /tmp/own")
    whole = lab.run(pair(host("ping -c 3 b"), host(work)), wrapper=NAMESPACES)
    flags = ["run", "scenario.yaml", "--store=private/store", "--copies=2", "--checkpoint-at=1s"]
    flags += [*places(a=1, b=2), "--migrate=1500ms:b=1"]
    saved = spread(lab, 3, *flags, out="private/saved.out", launcher=launcher)
    assert_same(whole, saved)
    assert "lacks those of ranks 1, 2" in resume(lab, saved.out, status=3).stderr

    shutil.rmtree(lab.folder / "private/store/rank0")
    resumed = spread(lab, 3, "resume", saved.out, out="private/again.out", launcher=launcher)
    assert_same(whole, resumed)
    for part in lab.folder.parent.glob("kept/*/store/*/*.part"):
        shutil.move(part, saved.out / "checkpoints")
    assert_same(whole, resume(lab, saved.out, wrapper=NAMESPACES))


@pytest.mark.parametrize(("busy_with", "victim"), [("saves", 0), ("saves", 1), ("migrations", 1)])
def test_a_rank_that_dies_leaves_the_last_checkpoint_whole(lab, busy_with, victim):
    flags = ["--store=store", "--checkpoint-at=1ms", "--checkpoint-at=2ms", *places(a=0, b=1)]
    if busy_with == "saves":
        flags += ["--checkpoint-every=1ms"]
    else:
        flags += [f"--migrate={2000 + it}us:a={it % 2}" for it in range(1, 2000)]
    running = start(lab, 2, "run", lab.write(FLOOD), *flags)

    def has_two():
        assert running.child.poll() is None, running.finish(None).describe()
        return any(lab.folder.glob("store/*/000002.*.part"))

    wait_until(has_two)
    processes = descendants(running.child.pid)
    ranks = {rank_of(pid): pid for pid, name in processes.items() if name == "netlapse-mpi"}
    os.kill(ranks[victim], signal.SIGKILL)
    assert running.finish(None).status != 0
    wait_until(lambda: not any(map(is_alive, processes)))
    events = lab.write("[{at: 2s, crash: a}]", "events.yaml")
    summary = resume(lab, running.out, "--events", events).summary
    assert summary["ok"] and summary["resumed_from"]["virtual_seconds"] >= 0.002
    whole = lab.run(FLOOD | {"events": [{"at": "2s", "crash": "a"}]}, out="whole.out")
    assert summary["digest"] == whole.digest


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--migrate=1s:a=2", "--migrate 1s:a=2: expected a rank from 0 to 1"),
        ("--migrate=1s:z=1", "no host, router, switch or group is called `z`"),
        ("--migrate=a=1", "expected T:NAME=RANK"),
        ("--migrate=1:a=1", "`1` needs a unit"),
        ("--migrate=5s:a=1 --set=until=5s", "is not before the scenario's `until`"),
        ("--store=store", "--store needs --checkpoint-at"),
        ("--copies=2 --checkpoint-at=1s", "--store <DIR>"),
        ("--store=store --copies=3 --checkpoint-at=1s", "--copies 3 needs as many ranks"),
        ("--store=it.out/store --checkpoint-at=1s", "must lie outside the output folder"),
    ],
)
def test_a_mistake_is_refused_before_any_folder_is_made(lab, flags, message):
    result = spread(lab, 2, "run", lab.write(FLOOD), *flags.split(), out="it.out", status=2)
    assert result.stderr.count("error: ") == 1 and message in result.stderr
    assert [it.name for it in lab.folder.iterdir()] == ["scenario.yaml"]
