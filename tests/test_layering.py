"""Imports point down the table of docs/architecture.md, never up."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter

import pytest

from tests.helpers import ROOT

TOP_TO_BOTTOM = (
    "__main__ cli compat __init__ api alignment training inference corpus formats engine components "
    "backends speech base"
)
LEVEL = {name: index for index, name in enumerate(TOP_TO_BOTTOM.split())}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", LEVEL)
def test_imports_point_down(part):
    paths = [*ROOT.glob(f"tnet/{part}.py"), *ROOT.glob(f"tnet/{part}/**/*.py")]
    assert paths
    for path in paths:
        for name in (name.split(".") for name in imports(path) if name.startswith("tnet.")):
            assert LEVEL[name[1]] >= LEVEL[part], f"{path} imports {'.'.join(name)}"
            if part != "backends":
                assert name[1:3] not in (["backends", "cpu"], ["backends", "cuda"]), f"{path} knows a device"
            if part == "formats":
                assert name[1] not in ("engine", "backends"), f"{path} knows about running networks"


def test_no_formats_import_each_other_in_a_circle():
    graph = {}
    for path in ROOT.glob("tnet/formats/**/*.py"):
        own = path.relative_to(ROOT / "tnet/formats").parts[0].removesuffix(".py")
        others = {name.split(".")[2] for name in imports(path) if name.startswith("tnet.formats.")}
        graph.setdefault(own, set()).update(others - {own})
    assert set(TopologicalSorter(graph).static_order()) >= {"annotations", "audio"}


def test_every_part_has_a_level():
    assert {
        path.relative_to(ROOT / "tnet").parts[0].removesuffix(".py") for path in ROOT.glob("tnet/**/*.py")
    } == set(LEVEL)


def test_the_old_programs_do_not_import_each_other():
    for own, other in (("tnet", "kaldi"), ("kaldi", "tnet")):
        for path in ROOT.glob(f"tnet/compat/{own}/*.py"):
            assert not [name for name in imports(path) if name.startswith(f"tnet.compat.{other}.")], path


def test_every_package_says_what_belongs_in_it():
    for folder in {path.parent for path in ROOT.glob("tnet/**/*.py")}:
        assert ast.get_docstring(ast.parse((folder / "__init__.py").read_text())), folder


def test_no_test_imports_another_or_a_conftest():
    for path in ROOT.glob("tests/**/*.py"):
        modules = {part for name in imports(path) if name.startswith("tests.") for part in name.split(".")}
        assert not [part for part in modules if part.startswith(("test_", "conftest"))], path


def depends_on_the_system(call):
    """Whether a call reads or writes text in the locale's encoding, or writes the system's line ends."""
    name, given = ast.unparse(call.func), {keyword.arg for keyword in call.keywords}
    method, count = name.rpartition(".")[2] if "." in name else None, len(call.args)
    if method == "read_text":
        return not (count or given)
    if method == "write_text" and count == 1:
        return not {"encoding", "newline"} <= given
    if method == "open" or name == "open":
        modes = [word.value for word in call.args if re.fullmatch("'[rwax]t?[+]?'", ast.unparse(word))]
        if name.endswith(("wave.open", "av.open")) or "force_zip64" in given or (count and not modes):
            return False
        return not ({"encoding", "newline"} if set("".join(modes)) & set("wax") else {"encoding"}) <= given
    return "text" in given and name.startswith("subprocess.") and "encoding" not in given


def test_text_is_the_same_on_every_system():
    assert not [
        f"{path}:{node.lineno}"
        for path in ROOT.glob("tnet/**/*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and depends_on_the_system(node)
    ]


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for path in ROOT.glob("tnet/**/*.py")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []
