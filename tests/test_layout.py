"""The layout that docs/architecture.md describes."""

import graphlib
import re

import pytest

from tests.support import ROOT

USE = re.compile(r"^\s*(pub(?:\(\w+\))? )?use ([^;]+);", re.MULTILINE)
INLINE = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def expand(tree):
    """`a::{b, c::{self, d as e}}` gives the paths a::b, a::c and a::c::d."""
    tree = re.sub(r"\s+", "", re.sub(r" as \w+", "", tree)).replace(",}", "}")
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        flat = ",".join(group[1] + name for name in group[2].split(","))
        tree = tree[: group.start()] + flat + tree[group.end() :]
    return [tuple(path.removesuffix("::self").split("::")) for path in tree.split(",")]


class Crate:
    def __init__(self, name):
        source = ROOT / "crates" / name / "src"
        self.texts = {}
        for file in source.rglob("*.rs"):
            parts = file.relative_to(source).with_suffix("").parts
            if parts[0] != "bin" and parts[-1] != "tests":
                text = re.sub(r"//.*", "", file.read_text().split("#[cfg(test)]\nmod tests {")[0])
                self.texts[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = text

    def resolve(self, module, path):
        """The module that defines what `path` names in `module`; None for another crate's."""
        if path[0] not in ("crate", "super", "self") and (*module, path[0]) not in self.texts:
            return None
        for index, name in enumerate(path):
            if name in ("crate", "super", "self"):
                module = {"crate": (), "super": module[:-1], "self": module}[name]
            elif (*module, name) in self.texts:
                module = (*module, name)
            else:
                for _, tree in USE.findall(self.texts[module]):
                    for known in expand(tree):
                        if known[-1] == name:
                            return self.resolve(module, known + path[index + 1 :])
                break
        return module

    def imports(self, module):
        text = self.texts[module]
        paths = [path for _, tree in USE.findall(text) for path in expand(tree)]
        text = USE.sub("", text)
        paths += [tuple(path.split("::")) for path in INLINE.findall(text)]
        paths += [(name,) for name in re.findall(r"(?<![\w:])(?!crate|super)(\w+)::", text)]
        return {self.resolve(module, path) for path in paths} - {None, module}


def test_use_trees_are_expanded():
    assert expand("a::{b, c::{self, d as e},\n}") == [("a", "b"), ("a", "c"), ("a", "c", "d")]


@pytest.mark.parametrize("name", ["engine", "session", "cli"])
def test_files_import_each_other_in_no_ring(name):
    crate = Crate(name)
    graph = {module: crate.imports(module) for module in crate.texts}
    assert sum(map(len, graph.values())) >= len(graph) - 1
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as ring:
        pytest.fail(" <- ".join("::".join(module) or "lib" for module in ring.args[1]))


def test_the_simulation_opens_no_file_and_knows_no_conductor():
    engine = Crate("engine")
    sim = [module for module in engine.texts if module[:1] == ("sim",)]
    assert sim
    for module in sim:
        assert not re.search(r"\bfs::(?!File;)|\bFile::|OpenOptions", engine.texts[module]), module
        used = engine.imports(module)
        assert not {it[0] for it in used} & {"conduct", "save", "team", "options"}, module
        assert {it for it in used if it[0] == "sink"} <= {("sink", "contract")}, module
