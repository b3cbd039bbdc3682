"""Hosts whose root is a container image or a folder."""

import collections
import contextlib
import json
import os
import re
import shutil
import struct
import tarfile
from pathlib import Path

import pytest

from tests.images import (
    TIME,
    Layout,
    as_archive,
    as_folder,
    binary,
    docker_new,
    docker_old,
    entry,
    folder,
    gzipped,
    hard_link,
    oci,
    programs,
    symlink,
    tar,
    zstd,
)
from tests.support import wait_until

TOOLS = ("sh", "cat", "ls", "stat", "id", "sleep", "rm", "chmod")
PASSWD = "root:x:0:0::/root:/bin/sh\napp:x:1000:2000::/home/app:/bin/sh\n"


@pytest.fixture(autouse=True)
def cache(image_cache):
    return image_cache


@pytest.fixture(scope="module")
def base():
    return tar(*programs(*TOOLS), entry("etc/passwd", PASSWD))


def unpacked(cache):
    return [path for path in cache.glob("*") if path.is_dir()]


def test_every_form_gives_the_same_root_from_one_cache_entry(lab, base, cache):
    lower = tar(*(entry(f"d/{it}", "old") for it in ["gone/x", "file", "opaque/sub/x", "kept"]))
    upper = tar(
        entry("d/opaque/sub/new"),
        entry("d/opaque/.wh..wh..opq"),
        entry("d/.wh.gone"),
        entry("d/.wh.file"),
        entry("d/kept", "new\n"),
    )
    layers, at = [base, lower, lower, upper], lab.folder
    forms = [
        as_folder(at / "gzip", oci(layers, compress=gzipped)),
        as_archive(at / "zstd.tar", oci(layers, compress=zstd)),
        as_archive(at / "new.tar", docker_new(layers)),
        as_archive(at / "old.tar", docker_old(layers)),
        as_archive(at / "old.tar.gz", docker_old(layers), gzipped),
    ]
    script = "cd /d; echo * */* */*/*; cat kept"
    for form in forms:
        shutil.rmtree(cache, ignore_errors=True)
        assert lab.shell(script, image=form) == "kept opaque opaque/sub opaque/sub/new\nnew\n"
    lab.run({"hosts": {f"h{i}": {"image": it, "run": "id"} for i, it in enumerate(forms)}})
    assert len(unpacked(cache)) == 1


def test_guests_see_owners_and_modes_that_the_cache_does_not_have(lab, base, cache):
    # CAP_DAC_READ_SEARCH, permitted and effective.
    capability = struct.pack("<5I", 0x0200_0001, 1 << 2, 0, 0, 0).decode()
    able = {"SCHILY.xattr.security.capability": capability}
    layer = tar(
        entry("bin/rootid", binary("id"), 0o4755),
        entry("bin/reader", binary("cat"), 0o755, pax_headers=able),
        entry("s/secret", "hush\n", 0o000, (7, 3_000_000)),
        hard_link("s/twin", "s/secret"),
        symlink("s/link", "/s/secret", owner=(5, 6)),
        entry("s/pipe", kind=tarfile.FIFOTYPE),
        entry("s/zero", mode=0o666, kind=tarfile.CHRTYPE, devmajor=1, devminor=5),
        folder("run/app", 0o2750, owner=(1000, 2000)),
    )
    image = as_folder(lab.folder / "image", oci([base, layer]))
    look = (
        "cd /s; stat -c '%n %A %u:%g %h %t,%T %Y' * /run/app; [ secret -ef twin ];"
        "chmod 711 /bin/reader; echo more >> secret; rm link; stat -c '%u %s' secret"
    )
    use = "rootid -u; id -u; cat /s/twin || reader /s/twin; echo > /run/app/pid; echo > /tmp/x"
    processes = [{"cmd": ["sh", "-ec", look]}, {"cmd": ["sh", "-ec", use], "user": "app"}]
    hosts = {name: {"image": image, "run": [it]} for name, it in zip("ab", processes, strict=True)}
    run = lab.run({"hosts": hosts})
    assert run.output("a").replace(f" {TIME}", "").splitlines() == [
        "link lrwxrwxrwx 5:6 1 0,0",
        "pipe prw-r--r-- 0:0 1 0,0",
        "secret ---------- 7:3000000 2 0,0",
        "twin ---------- 7:3000000 2 0,0",
        "zero crw-rw-rw- 0:0 1 1,5",
        "/run/app drwxr-s--- 1000:2000 1 0,0",
        "7 10",
    ]
    assert run.output("b") == "0\n1000\nhush\n"
    assert "Permission denied" in run.errors("b")
    for path in cache.glob("*/files/*"):
        assert path.lstat().st_mode & ~0o444 == 0o100_000 and path.stat().st_uid == os.geteuid()


def test_processes_take_their_settings_from_the_image(lab, base):
    settings = {
        "Entrypoint": ["sh", "-c", 'echo "$(id -u) $PWD $HOME $A $B $*"', "-"],
        "Cmd": ["default"],
        "Env": ["A=image", "B=x=y", "PATH=/bin:/usr/bin"],
        "WorkingDir": "/made/here",
        "User": "app",
    }
    image = as_archive(lab.folder / "app.tar", docker_new([base], settings))
    (lab.folder / "note").write_text("from the folder\n")
    processes = [
        {"args": ["one", 2]},
        {"user": "root", "cwd": "/etc", "env": {"B": "own"}},
        "echo $PWD; id -u",
        "netlapse-rsh bare 'cat note /etc/hostname; [ ! -e /usr/bin/env ]'",
    ]
    hosts = {
        "bare": {"image": image},
        "idle": {"image": image, "run": []},
        "busy": {"image": image, "env": {"A": "host"}, "setup": "cat note", "run": processes},
        "plain": {"run": "test ! -e /made/here"},
    }
    run = lab.run({"hosts": hosts, "links": [{"between": ["bare", "busy"]}]})
    assert run.output("bare") == "1000 /made/here /home/app image x=y default\n"
    assert [run.output("busy", it) for it in "1234"] == [
        "1000 /made/here /home/app host x=y one 2\n",
        "0 /etc /root host own default\n",
        "/made/here\n1000\n",
        "from the folder\nbare\n",
    ]
    assert "idle" not in {it["host"] for it in run.summary["processes"]}


def test_a_plain_folder_is_a_root_and_stays_as_it_is(lab, cache):
    root = Path(as_folder(lab.folder / "root", {it.name: data for it, data in programs(*TOOLS)}))
    for path in root.rglob("*"):
        path.chmod(0o755)
    before = sorted(root.rglob("*"))
    assert lab.shell("rm /bin/ls; echo x > /new; stat -c %u /bin/sh", image="root") == "0\n"
    assert sorted(root.rglob("*")) == before and not cache.exists()


def test_a_name_and_the_platform_pick_the_image(lab, base):
    layout = Layout()

    def tagged(tag):
        variants = [
            layout.image([base], {"Env": [f"IS={tag} {it}"]}, architecture=it)
            for it in ["arm64", "amd64"]
        ]
        names = {"io.containerd.image.name": f"example.org/team/{tag}"}
        return layout.blob({"manifests": variants}, annotations=names)

    path = as_folder(lab.folder / "all", layout.index(tagged("db:1"), tagged("web:latest")))
    assert lab.shell("echo $IS", image={"path": path, "name": "web"}) == "web:latest amd64\n"
    assert re.search("holds 2 images.*db:1", refusal(lab, path))
    assert "no image named" in refusal(lab, {"path": path, "name": "eb"})


def test_an_image_is_found_however_it_was_saved_and_named(lab, base):
    layout = Layout()
    arm, amd = (
        layout.image([base], {"Env": [f"IS={it}"]}, architecture=it) for it in ["arm64", "amd64"]
    )
    newer = layout.image([base], {"Env": ["IS=v3"]})
    newer["platform"]["variant"] = "v3"
    names = {"io.containerd.image.name": "example.org/demo:1"}
    signature = layout.blob({}, annotations={"io.containerd.manifest.subject": amd["digest"]})
    layout.index(layout.blob({"manifests": [arm, newer, amd]}, annotations=names), signature)
    own = json.loads(layout["blobs/" + arm["digest"].replace(":", "/")])
    config, layer = (
        "blobs/" + it["digest"].replace(":", "/") for it in [own["config"], *own["layers"]]
    )
    saved = [{"Config": config, "RepoTags": ["demo:1"], "Layers": [layer]}]
    on_arm = as_archive(
        lab.folder / "arm.tar", layout | {"manifest.json": json.dumps(saved).encode()}
    )
    untagged = docker_old([base], {"Env": ["IS=amd64"]})
    del untagged["repositories"]
    tagged = as_archive(lab.folder / "app.tar", docker_new([base], {"Env": ["IS=amd64"]}))
    forms = [
        on_arm,
        {"path": on_arm, "name": "example.org/demo:1"},
        as_folder(lab.folder / "untagged", untagged),
        {"path": tagged, "name": "library/app"},
    ]
    hosts = {f"h{i}": {"image": it, "run": "echo $IS"} for i, it in enumerate(forms)}
    result = lab.run({"hosts": hosts})
    assert {result.output(it) for it in hosts} == {"amd64\n"}


def test_layers_are_read_as_docker_reads_them(lab, base):
    name = "long\n" + "é" * 60
    headers = {"SCHILY.xattr.user.note": "one\n12 uid=999\n"}
    odd = tar(
        entry(name, "named\n", owner=(3_000_000, 5), pax_headers=headers),
        symlink("link", name),
        entry("out/app"),
    )
    unpadded = tar(entry("note", "hello"))[: 512 + 5]
    image = as_archive(lab.folder / "odd.tar", docker_old([base, odd, unpadded]))
    script = "stat -L -c %u /link; cat /link /note"
    result = lab.run({"hosts": {"a": {"image": image, "run": script}}})
    assert result.output("a") == "3000000\nnamed\nhello"
    assert "/out, covers the files that image" in result.stderr
    cut = as_archive(lab.folder / "cut.tar", docker_old([unpadded[:-1]]))
    assert "cut short" in refusal(lab, cut)


def test_runs_that_start_together_agree_and_checkpoints_outlive_the_cache(lab, base, cache):
    image = as_folder(lab.folder / "image", oci([base, tar(entry("late", "read late\n"))]))
    script = "ls -liR /bin /etc; cat /proc/sys/kernel/random/uuid; sleep 2; cat /late"
    events = [{"at": "1500ms", "crash": "a2"}, {"at": "1600ms", "boot": "a2"}]
    hosts = {"a": {"count": 2, "image": image, "run": script}, "b": {"run": "sleep 5"}}
    scenario = lab.write({"hosts": hosts, "events": events})
    started = [lab.start(scenario, "--checkpoint-at", "1s", "--workers", n) for n in "121"]
    first, *others = [it.finish() for it in started]
    assert first.output("a2").endswith("read late\n") and first.summary["repeatable"]
    assert {it.digest for it in others} == {first.digest}
    assert len(unpacked(cache)) == 1

    def resume(**options):
        return lab.netlapse("resume", first.out, "--out", "again.out", out="again.out", **options)

    (unpacked(cache)[0] / "index").write_bytes(b"damaged" * 20)
    assert resume().digest == first.digest
    shutil.rmtree(cache)
    assert resume().digest == first.digest
    shutil.rmtree(image)
    assert resume().digest == first.digest
    shutil.rmtree(cache)
    assert image in resume(status=2).stderr


def test_hosts_map_the_same_files(lab, base, cache):
    image = as_folder(lab.folder / "image", oci([base]))
    # A loop that takes no virtual time holds the run still.
    hold = {"at": "5s", "cmd": "echo > /out/held; while :; do :; done"}
    hosts = {
        "a": {"count": 2, "image": image, "run": "sleep 1; sleep 1h"},
        "b": {"spin_limit": "1h", "run": [hold]},
    }
    running = lab.start({"hosts": hosts, "links": [{"between": ["a", "b"]}]})
    wait_until(lambda: (running.out / "hosts/b/files/held").exists() or running.child.poll())

    by_guest = collections.defaultdict(set)
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(pid) == running.child.pid:
                maps = Path(f"/proc/{pid}/maps").read_text()
                by_guest[os.getpgid(pid)].update(re.findall(rf"r-xp .* ({cache}/.*)", maps))
    first, second = filter(None, by_guest.values())
    [libc] = [data for it, data in programs(*TOOLS) if it.name.endswith("libc.so.6")]
    assert libc in {Path(path).read_bytes() for path in first & second}


def refusal(lab, image):
    return lab.run({"hosts": {"a": {"image": image, "run": "id"}}}, status=2).stderr


def test_an_image_that_climbs_out_is_refused(lab, cache):
    outside = lab.folder / "outside"
    outside.mkdir()
    (outside / "file").write_text("untouched")
    up = "../" * 20 + str(outside)
    cases = [
        [tar(entry(f"{up}/file", "x"))],
        [tar(symlink("way", up), entry("way/file", "x"))],
        [tar(symlink("way", outside)), tar(entry("way/file", "x"))],
        [tar(symlink("way", outside)), tar(entry("way/.wh.file"))],
        [tar(hard_link("file", f"{up}/file"))],
        [tar(symlink("way", outside), hard_link("file", "way/file"))],
    ]
    for number, layers in enumerate(cases):
        said = refusal(lab, as_folder(lab.folder / str(number), oci(layers)))
        assert re.search(r"layer \d .*entry .*(climbs|leads) out of the", said), said
    files = docker_old([tar()])
    files["0/layer.tar"] = f"{up}/file"
    assert "climbs out" in refusal(lab, as_archive(lab.folder / "link.tar", files))
    assert [it.read_text() for it in outside.iterdir()] == ["untouched"]
    assert not unpacked(cache)


def test_an_image_past_its_limit_is_refused_whether_or_not_it_is_cached(lab, base, cache):
    path = as_folder(lab.folder / "big", oci([base, tar(entry("zeros", bytes(8 << 20)))]))
    small = {"path": path, "limit": f"{len(base) + (1 << 20)}B"}
    assert "more than the limit" in refusal(lab, small)
    assert not unpacked(cache)
    assert lab.shell("stat -c %s /zeros", image=path) == f"{8 << 20}\n"
    assert "more than the limit" in refusal(lab, small)

    header = tar(entry("x", pax_headers={"comment": "x" * (5 << 20)}))
    assert "header is larger" in refusal(lab, as_folder(lab.folder / "header", oci([header])))


def test_damage_is_named(lab, cache):
    layers, at = [tar(entry("file", "contents"))], lab.folder

    def changed(files, old, new):
        return {name: data.replace(old, new) for name, data in files.items()}

    cut = {
        name: data[:-20] if data.startswith(b"\x1f\x8b") else data
        for name, data in oci(layers, compress=gzipped).items()
    }
    cases = [
        (changed(oci(layers), b"contents", b"Contents"), "layer 1 .* is damaged: its digest"),
        (changed(docker_old(layers), b"contents", b"Contents"), "layer 1 .* is damaged"),
        (changed(docker_old(layers, {"User": "me"}), b'"me"', b'"us"'), r"json: it is damaged"),
        (changed(oci(layers), b'"layers": [', b'"layers":  ['), "blobs/.* is damaged"),
        (cut, "layer 1 .* is damaged"),
        ({k: v for k, v in oci(layers).items() if v != layers[0]}, "layer .* is missing"),
        ({**oci(layers), "index.json": b"{\n,"}, "index.json: .* line 2"),
        (oci(layers, architecture="arm64"), "it is for linux/arm64"),
        ({"bin/sh": b""}, "neither from `docker save` nor an OCI layout"),
    ]
    for files, why in cases:
        assert re.search(why, said := refusal(lab, as_archive(at / "image.tar", files))), said
    (at / "text").write_text("no archive\n" * 100)
    assert "cannot be read as a tar archive" in refusal(lab, "text")
    assert "docker save" in refusal(lab, "debian:13")
    assert not unpacked(cache)


def test_an_imported_labs_commands_need_no_shell(lab):
    (lab.folder / "images").mkdir()
    settings = {"Cmd": ["printf", "main"], "User": "7"}
    as_archive(
        lab.folder / "images/bare.tar", docker_new([tar(*programs("printf", "id"))], settings)
    )
    node = {"kind": "linux", "image": "bare", "exec": ["printf '%s|' THEN '$A'", "absent", "id -u"]}
    lab.write({"name": "t", "topology": {"nodes": {"a": node}}}, "t.clab.yml")
    lab.netlapse("import", "t.clab.yml", "--out", "t.yaml")
    result = lab.run(lab.folder / "t.yaml")
    assert result.output("a", "exec") == "THEN|$A|0\n"
    assert "cannot run absent" in result.errors("a", "exec")


def test_an_imported_lab_runs_its_saved_image(lab, base):
    (lab.folder / "images").mkdir()
    settings = {"Entrypoint": ["sh", "-c", 'echo "$WHO $0"; sleep 60'], "Env": ["WHO=image"]}
    as_archive(lab.folder / "images/team_app_1.2.tar", docker_new([base], settings))
    (lab.folder / "app.clab.yml").write_text(
        "name: app\n"
        "topology:\n"
        "  nodes:\n"
        "    a: {kind: linux, image: 'team/app:1.2', cmd: word, exec: [sleep 1, id -un 1000]}\n"
    )
    lab.netlapse("import", "app.clab.yml", "--out", "app.yaml")
    result = lab.run(lab.folder / "app.yaml")
    assert result.output("a", "main") == "image word\n"
    assert result.output("a", "exec") == "app\n"
