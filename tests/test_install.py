"""The wheel, and the commands that get a new user started."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import jsonschema
import pytest
from ruamel.yaml import YAML

from tests.support import EXAMPLES, NETLAPSE, ROOT, require


def test_the_wheel_runs_an_example_with_its_own_kernel(lab):
    def call(*command, cwd=lab.folder, env=None):
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    kernel = lab.netlapse("kernel").stdout.strip()
    parts = {"NETLAPSE_WHEEL_PROGRAM": str(NETLAPSE), "NETLAPSE_WHEEL_KERNEL": kernel}
    build = ["hatchling", "build", "--target", "wheel", "--directory", lab.folder]
    call(sys.executable, "-m", *build, cwd=ROOT, env=os.environ | parts)
    [wheel] = lab.folder.glob("netlapse-*-py3-none-manylinux_2_*_x86_64.whl")

    venv, cache = lab.folder / "venv", lab.folder / "cache"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    call(sys.executable, "-m", "pip", "--python", venv, "install", "--no-index", wheel)
    shutil.copy(EXAMPLES / "ping.yaml", lab.folder)
    bare = {"NETLAPSE_CACHE": str(cache), "PATH": ""}
    call(venv / "bin/netlapse", "run", "ping.yaml", env=bare)
    assert "100 received" in (lab.folder / "ping.out/hosts/client/ping.stdout").read_text()
    assert call(venv / "bin/python", "-m", "netlapse", "kernel", env=bare).startswith(str(venv))
    assert os.listdir(cache) == ["hashes"]

    release = json.loads((lab.folder / "ping.out/summary.json").read_text())["kernel"]["release"]
    package = zipfile.Path(wheel, "netlapse/")
    assert f"linux-{release}.tar.xz" in (package / "kernel/SOURCE.txt").read_text()
    for name in ["LICENSE", "config", "netlapse/boot.c", "patches/1-machine.patch"]:
        assert (package / "kernel" / name).read_bytes() == (ROOT / "kernel" / name).read_bytes()
    assert (package / "pytest_plugin.py").exists() and (package / "py.typed").exists()


@pytest.fixture(scope="module")
def complaints(shared_lab):
    schema = json.loads(shared_lab.netlapse("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)

    def find(text):
        # An editor's YAML has no dates.
        document = json.loads(json.dumps(YAML(typ="safe").load(text), default=str))
        return [f"{it.json_path}: {it.message}" for it in validator.iter_errors(document)]

    return find


def test_the_schema_accepts_every_example(complaints):
    files = [*EXAMPLES.rglob("*.yaml"), ROOT / "crates/scenario/tests/loader/full.yaml"]
    texts = [path.read_text() for path in files if path.name != "compose.yaml"]
    for page in ["scenario", "radios", "images"]:
        texts += re.findall(r"```yaml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)
    assert len(texts) > 20
    for text in texts:
        assert not complaints(text), f"mend the shapes in the loader's `keys!` for:\n{text}"


@pytest.mark.parametrize(
    "mistake",
    [
        "untill: 1s",
        "until: 10",
        "ip: v5",
        "links: [{between: [a, b], los: 1%}]",
        "links: [{between: [a, b], rate: 10MB}]",
        "links: [{delay: 1ms}]",
        "links: [{between: [a, b], aqm: {kind: red, target: 5ms}}]",
        "events: [{at: 1s, crush: a}]",
    ],
)
def test_the_schema_and_the_loader_refuse_the_same_mistake(lab, complaints, mistake):
    text = f"hosts: [a, b]\n{mistake}\n"
    assert complaints(text)
    lab.netlapse("check", lab.write(text), status=2)


def test_init_writes_a_scenario_that_runs_and_overwrites_none(lab, complaints):
    lab.netlapse("init", "new/first.yaml")
    scenario = lab.folder / "new/first.yaml"
    schema = re.search(r"\$schema=(.*)", scenario.read_text())[1]
    assert (scenario.parent / schema).read_text() == lab.netlapse("schema").stdout
    assert not complaints(scenario.read_text())
    assert "10 packets transmitted, 7 received" in lab.run(scenario).output("client", "ping")

    scenario.write_text("mine")
    assert "exists already" in lab.netlapse("init", scenario, status=2).stderr
    assert scenario.read_text() == "mine"
    lab.netlapse("init", "new", status=2)


def test_bash_completes_commands_and_flags(lab):
    script = lab.netlapse("completions", "bash").stdout

    def complete(*words):
        ask = f"""
            COMP_WORDS=({" ".join(words)}) COMP_CWORD={len(words) - 1}
            _netlapse netlapse {words[-1]} {words[-2]}; echo "${{COMPREPLY[@]}}"
        """
        return subprocess.check_output([require("bash")], input=script + ask, text=True).split()

    assert complete("netlapse", "resu") == ["resume"]
    assert complete("netlapse", "run", "--work") == ["--workers"]
    for shell in ["zsh", "fish"]:
        assert "checkpoint-every" in lab.netlapse("completions", shell).stdout
