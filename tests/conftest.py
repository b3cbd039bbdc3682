"""Fixtures for the end-to-end tests. NETLAPSE names a binary other than the release build."""

import hashlib
import os
import shutil

import pytest

from tests.support import NETLAPSE, PROGRAMS, Lab, compile_program


@pytest.fixture(scope="session", autouse=True)
def _built():
    if not NETLAPSE.is_file():
        pytest.fail(f"{NETLAPSE} does not exist; run `make kernel`", False)


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture
def image_cache(lab, tmp_path_factory, monkeypatch):
    """The folder of unpacked images, which is this test's own. The kernel stays where it is."""
    monkeypatch.setenv("NETLAPSE_KERNEL", lab.netlapse("kernel").stdout.strip())
    path = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("NETLAPSE_CACHE", str(path))
    return path / "images"


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    """A lab for a run that several tests of one file look at."""
    lab = Lab(tmp_path_factory.mktemp("shared"))
    yield lab
    lab.close()


@pytest.fixture(scope="session")
def _binaries(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    # Under xdist, each worker's folder lies in one that belongs to the whole session.
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "binaries"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture
def program(lab, _binaries):
    """`program("signals.c", *flags, compiler=None)` gives the path of the compiled program.

    The source is in tests/programs, unless its path is absolute. It is compiled once a session,
    then copied into the lab, because guests see nothing else of /tmp.
    """

    def build(name, *flags, compiler=None):
        source = PROGRAMS / name
        key = hashlib.sha256(repr((source, flags, compiler)).encode()).hexdigest()[:8]
        binary = _binaries / key / source.stem
        if not binary.exists():
            binary.parent.mkdir(exist_ok=True)
            compile_program(source, binary, flags, compiler)
        (lab.folder / key).mkdir(exist_ok=True)
        return shutil.copy(binary, lab.folder / key / source.stem)

    return lambda *arguments, **options: str(build(*arguments, **options))
