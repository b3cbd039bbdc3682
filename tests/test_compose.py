"""Compose projects: what `netlapse import` makes of them must behave as they do under Docker."""

import re
import shutil
import socket
import subprocess
import sys
import textwrap

import pytest

from tests.images import as_archive, docker_new, entry, folder, programs, tar
from tests.registries import registry
from tests.support import EXAMPLES, HANG_SECONDS, require, wait_until
from tests.test_explore import SET_UP

TOOLS = ("sh", "cat", "sleep", "printenv", "printf", "getent", "ping", "touch", "stat", "id")

pytestmark = pytest.mark.usefixtures("image_cache")


@pytest.fixture
def project(lab):
    """Writes files, and imports `compose.yaml`. The image `tools` is saved beside it."""
    (lab.folder / "images").mkdir()
    layer = tar(*programs(*TOOLS), folder("data", owner=(5, 5)), entry("data/seed", "seed\n"))
    settings = {"Entrypoint": ["sh", "-c"], "Cmd": ["echo default"]}
    as_archive(lab.folder / "images/tools.tar", docker_new([layer], settings))

    def convert(files, *flags, **options):
        for name, text in ({"compose.yaml": files} if isinstance(files, str) else files).items():
            (lab.folder / name).parent.mkdir(exist_ok=True)
            (lab.folder / name).write_text(textwrap.dedent(text))
        return lab.netlapse("import", "compose.yaml", *flags, "--out", "made.yaml", **options)

    return convert


def run(lab, *flags, **options):
    return lab.run(lab.folder / "made.yaml", *flags, **options)


def test_files_variables_and_profiles_make_one_project(lab, project):
    files = {
        ".env": "A=dotenv\nB=dotenv\nBARE=from dotenv\n",
        "own.env": "FILE='one $A'\nOVER=file\n",
        "compose.yaml": """
            name: Mixed
            include: [sub/more.yaml]
            x-tools: &tools {image: tools}
            services:
              a:
                extends: {file: sub/base.yaml, service: base}
                env_file: [own.env, {path: absent.env, required: false}]
                environment: ["V=$A ${B} ${C:-c} $$A $NONE.", BARE, OVER=own, GONE=1]
                volumes: ["./own.env:/first"]
                logging: {driver: none}
              tests: {<<: *tools, profiles: [test], command: !!seq [exit 1]}
              debug: {<<: *tools, profiles: [debug]}
            """,
        "compose.override.yaml": """
            services:
              a:
                environment: {GONE: !reset null, NAME: $COMPOSE_PROJECT_NAME}
                volumes: [{type: bind, source: .env, target: /first}]
                command: ["printenv V BARE OVER FILE BASE NAME GONE; cat /first /note"]
            """,
        "sub/base.yaml": """
            services:
              base: {image: tools, environment: {BASE: null, V: lost}, volumes: ["./note:/note"]}
            """,
        "sub/note": "beside the base\n",
        "sub/.env": "A=inner\nINNER=inner\n",
        "sub/more.yaml": """
            services:
              b: {image: tools, environment: [INNER], command: ["echo $A $$INNER"]}
            """,
    }
    notes = project(files, "--profile", "debug", env={"B": "caller", "BASE": ""}).stderr
    result = run(lab)
    assert result.output("a", "main") == (
        "dotenv caller c $A .\nfrom dotenv\nown\none $A\n\nmixed\n"
        "A=dotenv\nB=dotenv\nBARE=from dotenv\nbeside the base\n"
    )
    assert [result.output(it, "main") for it in ["b", "debug"]] == ["dotenv inner\n", "default\n"]
    for note in [
        "override.yaml",
        "--profile: tests",
        "empty: $NONE",
        "`logging`",
        "environment: $B",
    ]:
        assert note in notes


def test_a_files_text_stays_text(lab, project):
    nasty = "a'b\" `id` $(id); {{host}} {{!i}} \\ #c\n: [x"
    notes = project(
        """
        services:
          a:
            image: tools
            entrypoint: printf "%s|"
            command: 'one "two $$words" #three "&&" \\; {{i}} * 2>&1 && lost'
          b: {image: tools, entrypoint: [printf, "%s", "$NASTY"], environment: {N: "$NASTY"}}
          c: {image: tools, entrypoint: [], command: [printenv, N], environment: ["N=$NASTY"]}
          d: {build: {context: "my dir; x"}}
        """,
        env={"NASTY": nasty, "COMPOSE_PROJECT_NAME": "p"},
    ).stderr
    assert f"-t p-d '{lab.folder}/my dir; x' &&" in notes
    assert "a command ends at an unquoted" in notes
    assert "images/p-d.tar" in lab.netlapse("check", "made.yaml", status=2).stderr
    shutil.copy(lab.folder / "images/tools.tar", lab.folder / "images/p-d.tar")
    result = run(lab)
    assert result.output("a", "main") == "one|two $words|#three|&&|;|{{i}}|*|"
    assert (result.output("b", "main"), result.output("c", "main")) == (nasty, nasty + "\n")


def test_secrets_are_neither_shown_nor_opened_to_others(lab):
    lab.write("TOKEN=hunter2\n", ".env").chmod(0o600)
    file = lab.write("services: {a: {build: {context: ., args: [T=$TOKEN]}}}", "compose.yaml")
    notes = lab.netlapse("import", file, "--out", "made.yaml").stderr
    assert "docker compose -f" in notes and "hunter2" not in notes
    assert (lab.folder / "made.yaml").stat().st_mode & 0o077 == 0


def test_services_start_by_their_conditions(lab, project):
    project(
        """
        x-tools: &tools {image: tools, command: [sleep 99]}
        services:
          init: {<<: *tools, command: [sleep 2]}
          db:
            <<: *tools
            command: ["sleep 3; touch /up; sleep 99"]
            healthcheck: {test: [CMD, stat, /up], interval: 2s, retries: 3}
            depends_on: {init: {condition: service_completed_successfully}}
          api: {<<: *tools, depends_on: {db: {condition: service_healthy}, x: {required: false}}}
          eager: {<<: *tools, depends_on: [db]}
          first: {<<: *tools, init: true, user: ":", command: ["[ $$$$ != 1 ]"]}
          second:
            <<: *tools
            depends_on: [first]
            command: ["echo $$$$ $$HOSTNAME; id -u"]
            user: "7:$NO_GROUP"
          flaky: {<<: *tools, restart: "on-failure:5", command: ["[ -e /t ] || ! touch /t"]}
        """
    )
    result = run(lab)
    names = ["init", "db", "api", "eager", "second"]
    started = [result.process(it, "main")["started_seconds"] for it in names]
    assert started == pytest.approx([0, 2, 6, 2.5, 0.5], abs=0.05)
    assert result.output("second", "main") == "1 second\n7\n"
    assert result.process("flaky", "main")["restarts"] == 1
    assert result.summary["virtual_seconds"] == 300


def test_names_resolve_on_the_networks_that_are_shared(lab, project):
    project(
        """
        name: p
        x-look: &look
          image: tools
          command:
          - for it in my_db p-my_db-1 store api web old far; do
            echo $$it $$(getent hosts $$it | while read a rest; do echo $$a; done); done;
            ping -c 1 -W 1 10.7.0.9 >&2 && echo reached; true
        services:
          my_db: {image: tools, networks: {back: {aliases: [store], ipv4_address: 10.7.0.9}}}
          api: {<<: *look, networks: [back, front], links: ["my_db:old"]}
          proxy: {<<: *look, networks: [front], extra_hosts: {far: 192.0.2.1}}
          web: {image: tools, networks: [front], deploy: {replicas: 2}}
        networks:
          front:
          back: {ipam: {config: [{subnet: 10.7.0.0/24}]}}
        """
    )
    result = run(lab)
    front = re.search(r"api (\S+)\.2\n", result.output("proxy", "main"))[1]
    web = f"web {front}.4 {front}.5\n"
    assert result.output("api", "main") == (
        f"my_db 10.7.0.9\np-my_db-1 10.7.0.9\nstore 10.7.0.9\napi 10.7.0.2\n{web}"
        "old 10.7.0.9\nfar\nreached\n"
    )
    assert result.output("proxy", "main") == (
        f"my_db\np-my_db-1\nstore\napi {front}.2\n{web}old\nfar 192.0.2.1\n"
    )


def test_a_harness_is_explored_from_its_compose_file(lab, project):
    commands = {
        "singleton_driver_traffic": "getent hosts server; sleep 1",
        "finally_validation": "test ! -e /seen/restarted || { echo it restarted; exit 1; }",
    }
    files = {f"template/{name}": f"#!/bin/sh -e\n{text}\n" for name, text in commands.items()}
    files["set-up"] = f"{SET_UP}; sleep 9999"
    files["compose.yaml"] = """
        services:
          init: {image: tools, volumes: ["state:/data"], command: [touch /data/prepared]}
          server:
            image: tools
            restart: always
            depends_on: {init: {condition: service_completed_successfully}}
            volumes: ["state:/data"]
            command: ["test ! -e /data/ran || touch /data/restarted; touch /data/ran; sleep 9999"]
            healthcheck: {test: cat /data/prepared /data/ran, interval: 100ms}
          client:
            image: tools
            restart: always
            depends_on: {server: {condition: service_healthy}}
            volumes:
            - state:/seen:ro
            - ./set-up:/set-up:ro
            - ./template:/opt/antithesis/test/v1/t:ro
            command: [sh /set-up]
        volumes: {state: }
        """
    (lab.folder / "template").mkdir()
    for name in commands:
        (lab.folder / "template" / name).touch(0o755)
    project(files)
    assert "netlapse import" in lab.netlapse("explore", "compose.yaml", status=2).stderr
    found = lab.netlapse("explore", "made.yaml", "--first", "--runs", "40", status=1)
    assert (
        "it restarted" in found.stdout
        and "confirmed" in (lab.folder / "made-explore.out/exploration.json").read_text()
    )


def test_volumes_are_shared_and_secrets_are_files(lab, project):
    files = {
        "password": "secret\n",
        "spool/first": "first\n",
        "compose.yaml": """
            services:
              writer:
                image: tools
                user: "5"
                volumes: ["common:/data", "./missing:/made", "/var/run/docker.sock:/sock"]
                command: ["echo one > /data/new; echo two > /made/new"]
              spooler: {image: tools, volumes: ["./spool:/s"], command: ["echo more >> /s/first"]}
              reader:
                image: tools
                volumes_from: ["writer:ro"]
                volumes: ["./spool:/spool:ro"]
                secrets: [password]
                configs: [{source: motd, target: /etc/motd, mode: 0440, uid: "5"}]
                command:
                - cat /data/* /made/* /spool/* /run/secrets/password /etc/motd;
                  stat -c "%u %a" /etc/motd; ! touch /data/no
            volumes: {common: }
            secrets: {password: {file: password}}
            configs: {motd: {content: "hello\\n"}}
            """,
    }
    assert "docker.sock" in project(files).stderr
    assert run(lab).output("reader", "main") == (
        "one\nseed\ntwo\nfirst\nmore\nsecret\nhello\n5 440\n"
    )
    assert not (lab.folder / "missing").exists()


SERVICE = "services:\n  a:\n    image: tools\n"
MISTAKES = [
    (SERVICE + "    user: ${WHO:?say who}", "WHO needs a value: say who\n --> compose.yaml:4"),
    (SERVICE + "    depends_on: [b]", "`services` has no `b`"),
    (SERVICE + "    depends_on: [a]", "`a` depends on itself"),
    (SERVICE + "    extends: a", "`a` extends itself"),
    (SERVICE + "include: [compose.yaml]", "includes itself"),
    (SERVICE + "include: [other.yaml]", "expected a duration, such as `1m30s`, found `5`\n --> /"),
    (SERVICE + "    volumes: ['dta:/d']\nvolumes: {data: }", "did you mean `data`"),
    (SERVICE + "    networks: [front]", "`networks` has no `front`"),
    (SERVICE + "    ports: ['80-81:80-82']", "expected `[ADDRESS:]"),
    (SERVICE + "    platform: wasi/wasm", "not for Linux"),
    (SERVICE + "    env_file: absent", "cannot read"),
    (SERVICE + "    scale: 1000\n  b: {image: tools}", "1001 containers"),
    (SERVICE + "    profiles: [x]", "no service to run"),
    (SERVICE.replace("tools", "Tools"), "no image's name"),
    ("services: {a: {user: me}}", "neither `image` nor `build`"),
]


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=[it[:20] for _, it in MISTAKES])
def test_a_mistake_is_named(lab, project, text, message):
    other = "services: {b: {image: tools, healthcheck: {test: x, interval: 5}}}"
    assert message in project({"compose.yaml": text, "other.yaml": other}, status=2).stderr
    assert not (lab.folder / "made.yaml").exists()


def test_the_shop_runs_as_it_is_and_keeps_its_rows_over_a_crash(lab, tmp_path_factory):
    require("nginx", "redis-server", "pg_lsclusters")
    shutil.copytree(EXAMPLES / "compose", lab.folder, dirs_exist_ok=True)
    at = tmp_path_factory.mktemp("registry")
    events = "events=[{at: 15s, crash: db}, {at: 20s, boot: db}]"
    flags = ["--set", events, "--set", "until=1min"]
    with registry(at, at / "storage") as address:
        make = [sys.executable, lab.folder / "make_images.py", address]
        subprocess.run(make, check=True, timeout=HANG_SECONDS)
        env = {"REGISTRY": address, "PORT": "0"}
        lab.netlapse("import", "compose.yaml", "--out", "made.yaml", env=env)
        first = run(lab, *flags)
    counts = re.findall(r"\d+", first.output("shopper", "main"))
    confirmed, refused, lost, counted = map(int, counts)
    assert confirmed == counted > 20 and refused > 0 and lost == 0
    assert "automatic recovery in progress" in first.errors("db", "main")
    assert len(first.summary["images"]) == 4 and first.summary["repeatable"]
    assert run(lab, *flags).digest == first.digest


def test_a_published_port_opens_when_the_run_is_paced(lab, project):
    serve = "import socket; socket.create_server(('', 80)).accept()[0].send(b'hello')"
    project("services: {web: {image: tools, ports: ['80']}}")
    stand_in = f"{{name: main, cmd: [python3, -c, {serve!r}]}}".replace("\\'", "''")
    flags = ["--set", "hosts.web.image=null", "--set", f"hosts.web.run=[{stand_in}]"]
    running = lab.start(lab.folder / "made.yaml", *flags, "--pace", "1")
    listing = running.out / "gateways.txt"
    wait_until(lambda: listing.exists() or running.child.poll() is not None)
    address, port = listing.read_text().split()[2].split(":")
    assert address == "127.0.0.1"

    def is_greeted():
        with socket.create_connection((address, int(port))) as client:
            try:
                return client.recv(5) == b"hello"
            except ConnectionResetError:
                return False

    wait_until(is_greeted)
    running.finish()
