"""`docker://` images."""

import base64
import json
import os
import random
import shutil
import signal
import subprocess
import threading

import pytest

from tests.images import Layout, entry, gzipped, programs, tar
from tests.registries import OCI, Mock, push, registry
from tests.support import HANG_SECONDS, require

PASSWORD = "hunter2-secret"
BCRYPT = "$2b$04$e4yrZarZgtL5PUXK3W40lODmjdeLucXK0lSsTyNmuX9JR9HzoiJH."
BASIC = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
TOKEN = "token-of-the-mock"
DATA = tar(entry("data", random.Random(1).randbytes(300_000)))

pytestmark = pytest.mark.usefixtures("image_cache")


@pytest.fixture(autouse=True)
def docker(tmp_path_factory, monkeypatch):
    """The user's Docker settings."""
    folder = tmp_path_factory.mktemp("docker")
    monkeypatch.setenv("DOCKER_CONFIG", str(folder))
    return folder


@pytest.fixture(scope="module")
def image():
    """A layout, and its index of two platforms."""
    layout, layers = Layout(), [tar(*programs("sh", "sleep")), DATA]
    platforms = [
        layout.image(layers, {"Cmd": ["sh", "-c", f"sleep 2; echo {it}"]}, gzipped, it)
        for it in ["arm64", "amd64"]
    ]
    manifests = [{**it, "mediaType": f"{OCI}manifest.v1+json"} for it in platforms]
    return layout, layout.blob({"schemaVersion": 2, "manifests": manifests})


def scenario(name):
    return {"hosts": {"a": {"image": f"docker://{name}", "run": [{"name": "1"}]}}}


def files(folder):
    return [it for it in folder.rglob("*") if it.is_file()]


def log_in(docker, address, **keys):
    (docker / "config.json").write_text(json.dumps({"auths": {address: keys or {"auth": BASIC}}}))


def assert_no_secrets(result, *folders):
    written = [it.read_bytes() for folder in folders for it in files(folder)]
    for secret in [PASSWORD, BASIC, TOKEN]:
        assert secret not in result.stdout + result.stderr
        assert not any(secret.encode() in it for it in written)


def test_an_image_is_pulled_once_and_then_needs_no_registry(lab, image, image_cache):
    digest = image[1]["digest"]
    with registry(lab.folder / "registry", lab.folder / "storage") as address:
        push(address, "library/app:1", *image)
        name, mirror = f"{address}/library/app", {"NETLAPSE_REGISTRY": address}
        lab.netlapse("check", lab.write(scenario(f"{name}:1")))
        assert not files(image_cache.parent)
        first = lab.run(scenario(f"{name}:1"), "--checkpoint-at", "1s")
        assert "pulling" in first.stderr and first.output("a") == "amd64\n"
        assert first.summary["images"] == [f"{name}:1@{digest}"]
        assert "pulling" not in lab.run(scenario("app:1"), env=mirror).stderr
        assert "does not have it" in lab.run(scenario(f"{name}:2"), status=2).stderr

        # A checkpoint names the image by its digest, whatever has become of the tag.
        other = Layout()
        push(address, "library/app:1", other, other.image([DATA], {"Cmd": ["other"]}))
        assert lab.run(scenario(f"{name}:1")).digest == first.digest
        shutil.move(image_cache.parent / "pulled", lab.folder / "pulled")
        shutil.rmtree(image_cache)
        resumed = lab.netlapse("resume", first.out, "--out", "again.out", out="again.out")
        assert resumed.digest == first.digest and "pulling" in resumed.stderr
        shutil.copytree(lab.folder / "pulled", image_cache.parent / "pulled", dirs_exist_ok=True)
    for form in [f"{name}:1", f"{name}@{digest}", "app:1"]:
        assert lab.run(scenario(form), env=mirror).digest == first.digest


def test_a_registry_with_tls_and_a_password(lab, image, image_cache, docker, tmp_path_factory):
    at = tmp_path_factory.mktemp("secure")
    with registry(at / "open", at / "storage") as address:
        push(address, "app:1", *image)
    new = [require("openssl"), "req", "-x509", "-nodes", "-newkey", "ec"]
    new += ["-pkeyopt", "ec_paramgen_curve:P-256"]
    for flags in [
        "-subj /CN=authority -keyout ca.key -out ca.crt",
        "-subj /CN=registry -keyout key -out crt -CA ca.crt -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false",
    ]:
        subprocess.run(new + flags.split(), cwd=at, check=True, capture_output=True)
    (at / "users").write_text(f"me:{BCRYPT}\n")
    http = {"tls": {"certificate": f"{at}/crt", "key": f"{at}/key"}}
    auth = {"htpasswd": {"realm": "test", "path": f"{at}/users"}}
    with registry(at / "closed", at / "storage", http=http, auth=auth) as address:
        wanted = scenario(f"{address}/app:1")
        assert "cannot trust" in lab.run(wanted, status=2).stderr
        (docker / "certs.d" / address).mkdir(parents=True)
        shutil.copy(at / "ca.crt", docker / "certs.d" / address)
        log_in(docker, "127.0.0.1")
        assert "docker login" in lab.run(wanted, status=2).stderr
        log_in(docker, address, username="me", password="wrong")
        assert "denies access" in lab.run(wanted, status=2).stderr
        log_in(docker, address)
        result = lab.run(wanted, "--checkpoint-at", "1s")
    assert result.output("a") == "amd64\n"
    assert_no_secrets(result, lab.folder, image_cache.parent)


@pytest.mark.parametrize("who", ["nobody", "password", "helper", "identity"])
def test_tokens_go_to_the_registry_alone(lab, image, image_cache, docker, who):
    def guard(request):
        if request.path.startswith("/token"):
            return request.answer(200, json.dumps({"access_token": TOKEN}).encode())
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            challenge = f'Bearer realm="http://{front.address}/token",service="mock"'
            return request.answer(401, WWW_Authenticate=challenge)
        elsewhere = f"http://{store.address}{request.path}?signature={TOKEN}"
        return "/blobs/" in request.path and request.answer(307, Location=elsewhere)

    def fail_layer(request):
        return request.is_for(gzipped(DATA)) and request.answer(401, WWW_Authenticate="Basic")

    with Mock(*image, guard) as front, Mock(*image, fail_layer) as store:
        if who == "helper":
            reply = json.dumps({"Username": "me", "Secret": PASSWORD})
            (docker / "docker-credential-mock").write_text(f"#!/bin/sh\ncat >&2; echo '{reply}'\n")
            (docker / "docker-credential-mock").chmod(0o755)
            (docker / "config.json").write_text('{"credsStore": "mock"}')
        elif who != "nobody":
            keys = {"identitytoken": PASSWORD} if who == "identity" else {}
            log_in(docker, front.address, **keys)
        wanted, env = scenario(f"{front.address}/a/b"), {"PATH": f"{docker}:{os.environ['PATH']}"}
        refused = lab.run(wanted, status=2, env=env)
        store.meddle = lambda request: False
        result = lab.run(wanted, env=env)
    asked = next(it for it in front.requests if it.path.startswith("/token"))
    assert "scope=repository%3Aa%2Fb%3Apull" in asked.path + asked.form
    has_password = who in ["password", "helper"]
    assert asked.headers["Authorization"] == (f"Basic {BASIC}" if has_password else None)
    assert (f"refresh_token={PASSWORD}" in asked.form) == (who == "identity")
    assert {it.headers["Authorization"] for it in store.requests} == {None}
    assert f"{store.address} answers 401" in refused.stderr
    for it in [refused, result]:
        assert_no_secrets(it, lab.folder, image_cache.parent)


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_pull_outlasts_a_busy_registry_and_a_bad_line(lab, image, takes_ranges):
    layer, statuses, starts = gzipped(DATA), [503, 429], []

    def meddle(request):
        if statuses:
            return request.answer(statuses.pop(), Retry_After=0)
        if not request.is_for(layer):
            return False
        starts.append(int((request.headers["Range"] or "bytes=0-")[6:-1]))
        if not takes_ranges:
            return len(starts) < 3 and request.answer(200, layer[:1000], len(layer))
        rest = layer[starts[-1] :]
        return request.answer(206 if starts[-1] else 200, rest[:40_000], len(rest))

    with Mock(*image, meddle) as mock:
        assert lab.run(scenario(f"{mock.address}/app")).output("a") == "amd64\n"
    assert starts == (list(range(0, len(layer), 40_000)) if takes_ranges else [0, 1000, 1000])


def test_a_pull_that_fails_leaves_nothing(lab, image, image_cache):
    layer = gzipped(DATA)

    def for_layer(*answer):
        return lambda request: request.is_for(layer) and request.answer(*answer)

    def altered(word):
        return lambda request: (
            word in request.contents()
            and request.answer(
                200, request.contents() + b" ", Docker_Content_Digest=request.wanted()
            )
        )

    cases = [
        (for_layer(200, layer[:1000], len(layer)), 3, "was cut off"),
        (for_layer(200, layer[::-1]), 2, "is damaged"),
        (for_layer(200, b"x" + layer), 2, "is damaged"),
        (for_layer(404), 2, "does not have it"),
        (altered(b"manifests"), 2, "is damaged"),
        (altered(b"diff_ids"), 2, "is damaged"),
        (lambda request: request.answer(429, Retry_After=3600), 2, "asks to wait 3600 s"),
        (lambda request: request.answer(302, Location=request.path), 2, "without end"),
    ]
    for meddle, status, why in cases:
        with Mock(*image, meddle) as mock:
            said = lab.run(scenario(f"{mock.address}/app"), status=status).stderr
        assert why in said and not files(image_cache.parent), said

    with Mock(*image) as mock:
        small = {"path": f"docker://{mock.address}/app", "limit": "100KiB"}
        said = lab.run({"hosts": {"a": {"image": small}}}, status=2).stderr
    assert "more than the limit" in said and not any(it.is_for(layer) for it in mock.requests)

    stalled, over = threading.Event(), threading.Event()

    def stall(request):
        if for_layer(200, layer[:1000], len(layer))(request):
            stalled.set()
            return over.wait(HANG_SECONDS)

    with Mock(*image, stall) as mock:
        running = lab.start(scenario(f"{mock.address}/app"))
        assert stalled.wait(HANG_SECONDS)
        running.child.send_signal(signal.SIGINT)
        running.finish(130)
        over.set()
    assert not files(image_cache.parent)


def test_a_lab_pulls_its_images_when_it_runs_and_not_before(lab, image):
    with Mock(*image) as mock:
        node = {"kind": "linux", "image": f"{mock.address}/app", "exec": ["sleep 3"]}
        lab.write({"name": "t", "topology": {"nodes": {"a": node}}}, "t.clab.yml")
        lab.netlapse("import", "t.clab.yml", "--pull", "--out", "t.yaml")
        assert not mock.requests
        assert lab.run(lab.folder / "t.yaml").output("a", "main") == "amd64\n"
