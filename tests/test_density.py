"""What guests cost this machine in memory."""

import pytest

from bench.memory import measure
from tests.scenarios import host, python
from tests.support import require, wait_until

MIB = 1 << 20


def memory_once_done(lab, hosts, last, *parts, events=(), flags=()):
    """Of a run that a pace keeps alive after host `last` has printed its line."""
    scenario = {"hosts": hosts, "until": "1h", "events": list(events)}
    running = lab.start(scenario, "--pace", "1", *flags)
    output = running.out / "hosts" / last / "1.stdout"
    wait_until(lambda: running.child.poll() is not None or (output.exists() and output.read_text()))
    assert running.child.poll() is None, running.finish(None).describe()
    memory = measure(running.child.pid)
    running.child.terminate()
    running.finish(None)
    return sum(getattr(memory, it) for it in parts or ("private", "shared", "page_tables"))


@pytest.mark.parametrize("flags", [[], ["--watch-memory=100ms"]])
def test_an_idle_host_shares_most_of_its_pages(lab, flags):
    watcher = host("sleep 0.35; echo done; sleep 3000")
    hosts = ({"a": watcher, "b": {"count": it}} for it in (5, 55))
    few, many = (memory_once_done(lab, it, "a", flags=flags) for it in hosts)
    assert (many - few) / 50 < 1.5 * MIB


def test_freed_memory_is_given_back_and_returns_blank(lab):
    source = """
        import mmap, time
        for _ in range(2):
            with mmap.mmap(-1, 200 << 20, mmap.MAP_PRIVATE) as memory:
                for at in range(0, len(memory), 4096):
                    memory[at] += 1
                assert set(memory[::4096]) == {1}
            time.sleep(0.2)
        print("done")
        time.sleep(3000)
    """
    assert memory_once_done(lab, {"a": host(python(source))}, "a") < 120 * MIB


@pytest.mark.parametrize("events", [[], [{"at": "100ms", "crash": "b"}]], ids=["idle", "crashed"])
def test_a_channel_shrinks_after_a_burst(lab, events):
    hosts = {
        size: {
            "a": host("sleep 2.5; echo done; sleep 3000"),
            "b": host(f"head -c {size} /dev/zero; sleep 1.2; sleep 3000", count=4),
        }
        for size in (1, 4 * MIB)
    }
    quiet, loud = (memory_once_done(lab, it, "a", "shared", events=events) for it in hosts.values())
    assert loud - quiet < 4 * MIB


def test_tracing_turns_for_warm_caches_changes_no_result(lab):
    # Enough cold turns for a series of traces. Which turns those are differs between the runs.
    require("ping")
    nodes = host("ping -q -c 300 -i 0.01 node1", count=48)
    links = [{"between": ["node", "hub"], "delay": "10ms"}]
    scenario = {"hosts": {"node": nodes}, "routers": ["hub"], "links": links}
    traced = lab.run(scenario, "--workers", "1")
    assert traced.summary["turns"] > 12_000
    assert lab.run(scenario, "--workers", "2").digest == traced.digest


def test_no_timer_of_the_kernel_keeps_waking_an_idle_host(lab):
    assert lab.run({"hosts": {"a": host("sleep 3600")}}).summary["turns"] < 60
