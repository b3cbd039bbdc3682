"""A host sees this machine's files, and changes none outside its output folder."""

import os
from pathlib import Path

import pytest

from tests.scenarios import host, pair, python, script


def snapshot(folder):
    def state(path):
        status = path.lstat()
        content = path.read_bytes() if path.is_file() else None
        return status.st_mode, status.st_uid, status.st_nlink, status.st_ctime_ns, content

    return {path: state(path) for path in [folder, *folder.rglob("*")]}


@pytest.fixture
def precious(lab):
    """A folder of the test's own that must be the same afterwards."""
    folder = lab.folder / "precious"
    (folder / "inner").mkdir(parents=True)
    for name in ("one", "two", "three", "inner/four"):
        (folder / name).write_text("original\n")
    before = snapshot(folder)
    yield folder
    assert snapshot(folder) == before


def test_writes_stay_private_to_the_host(lab, precious):
    changes = """
        cd precious
        echo more >> one; chmod 0 one; chown nobody one; touch -d 2001-01-01 one
        rm two; truncate -s 2 three; ln three hard; ln -s one soft; mv inner moved
        mkdir -p new/deep; mkfifo pipe
        cat one moved/four; ls
    """
    look = {"cmd": "cat precious/one; ls precious", "after": ["a.1"]}
    result = lab.run(pair(host(script(changes)), host(look)))
    assert (
        result.output("a") == "original\nmore\noriginal\nhard\nmoved\nnew\none\npipe\nsoft\nthree\n"
    )
    assert result.output("b") == "original\ninner\none\nthree\ntwo\n"


def test_links_under_out_lead_only_to_the_hosts_own_view(lab, precious):
    commands = f"""
        ln -s {precious}/one /out/file; echo more >> /out/file; chmod 600 /out/file
        ln -s {precious} /out/folder; echo new > /out/folder/new; rm /out/folder/two
        ln -s ../../../../precious /out/relative; echo new > /out/relative/new || true
        ln {precious}/three /out/hard && echo more >> /out/hard
        echo sneaked > /out/../1.stdout
        cat {precious}/one {precious}/new
    """
    assert lab.shell(commands) == "original\nmore\nnew\n"


def test_replacing_an_output_folder_follows_no_link(lab, precious):
    result = lab.run({"hosts": {"a": host(f"ln -s {precious} /out/link")}}, out="kept.out")
    assert (result.files("a") / "link").is_symlink()
    result = lab.run({"hosts": {"a": host("true")}}, out="kept.out")
    assert os.listdir(result.files("a")) == []


def test_what_is_written_under_out_lands_in_the_output_folder(lab):
    commands = """
        cd /out; mkdir -p deep/er gone; rmdir gone
        echo first > draft; echo second >> draft; mv draft deep/er/final
        seq 200000 > big; test "$(tail -n 1 big)" = 200000
        echo 123456 > short; truncate -s 3 short
        touch temporary; rm temporary
        cp /bin/true tool; ./tool
    """
    unclosed = {"cmd": "exec > /out/log; echo unclosed; sleep 100", "daemon": True}
    nobody = {"cmd": "echo anyone > /out/by-nobody", "user": "nobody"}
    files = lab.run({"hosts": {"a": host(script(commands), unclosed, nobody, "sleep 1")}}).files(
        "a"
    )
    assert sorted(os.listdir(files)) == ["big", "by-nobody", "deep", "log", "short", "tool"]
    assert (files / "deep/er/final").read_text() == "first\nsecond\n"
    assert (files / "big").read_text().split() == [str(n) for n in range(1, 200_001)]
    assert (files / "short").read_text() == "123"
    assert (files / "log").read_text() == "unclosed\n"


def test_tmp_and_run_start_empty_but_for_the_scenario(lab, tmp_path_factory):
    tmp_path_factory.mktemp("neighbour")
    listed = map(Path, lab.shell("find /tmp /run /dev/shm -mindepth 1").splitlines())
    own = [lab.folder, Path("/run/netlapse"), Path("/run/lock"), Path("/run/modprobe.d")]
    for path in listed:
        assert path in lab.folder.parents or any(map(path.is_relative_to, own)), path


def test_files_can_be_made_where_the_caller_cannot_read(lab):
    locked = lab.folder / "locked"
    locked.mkdir(mode=0)
    try:
        commands = "for d in locked /root /var/lib /; do echo $d > $d/made; cat $d/made; done"
        assert lab.shell(commands).split() == ["locked", "/root", "/var/lib", "/"]
    finally:
        locked.chmod(0o700)
    assert os.listdir(locked) == []


def test_the_machines_files_read_as_they_are(lab):
    data = lab.folder / "data"
    data.mkdir()
    for index in range(1500):
        (data / f"file with a long name {index}").write_text(f"{index}\n")
    (lab.folder / "big").write_bytes(bytes(range(256)) * 20_000 + b"end")
    (lab.folder / "link").symlink_to("big")
    result = lab.run({"hosts": {"a": host("cat data/* | sort -n", "cp link /out/copy")}})
    assert result.output("a").split() == [str(index) for index in range(1500)]
    assert (result.files("a") / "copy").read_bytes() == (lab.folder / "big").read_bytes()


@pytest.mark.parametrize("events", [[], [{"at": "500ms", "crash": "a"}]], ids=["end", "crash"])
def test_writes_to_a_mapping_that_is_still_held_reach_out(lab, events):
    holder = """
        import mmap, time
        with open("/out/mapped", "w+b") as file:
            file.truncate(5000)
            mapping = mmap.mmap(file.fileno(), 0)
        mapping[:] = b"words" * 1000
        time.sleep(100)
    """
    hosts = {"a": host({"cmd": python(holder), "daemon": True}), "b": host("sleep 1")}
    result = lab.run({"hosts": hosts, "events": events})
    assert (result.files("a") / "mapped").read_bytes() == b"words" * 1000
