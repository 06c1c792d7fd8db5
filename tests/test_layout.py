"""A folder of src/ includes only itself and the folders before it, and Python has no circles."""

import ast
import graphlib
import re

from harness import ROOT

ROOMS = "core io graph ops backend runtime data nn formats train cli".split()

# The room that each public header belongs to. Tensor is a handle to a value of the graph.
PUBLIC = {
    "core": "array config error fields group random",
    "io": "files",
    "graph": "tensor",
    "ops": "ops",
    "runtime": "gradient_check logs strategy variable",
    "data": "dataset readers",
    "nn": "functions layer layers losses metrics optimizers",
    "formats": "safetensors",
    "train": "callback callbacks checkpoint classes lockstep model tune",
}


def room_of(path):
    top, name = path.removesuffix(".h").split("/")[:2]
    if top == "lockstep":
        return next(room for room, names in PUBLIC.items() if name in names.split())
    return top


def includes():
    for base in (ROOT / "src", ROOT / "include"):
        for file in [*base.rglob("*.h"), *base.rglob("*.cpp")]:
            for included in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
                yield str(file.relative_to(base)), included


def test_rooms_include_only_earlier_rooms():
    order = {room: index for index, room in enumerate(ROOMS)}
    assert [pair for pair in includes() if order[room_of(pair[1])] > order[room_of(pair[0])]] == []


def test_the_program_and_the_public_headers_use_only_the_public_api():
    outside = [pair for pair in includes() if pair[0].startswith(("cli/", "lockstep/"))]
    assert outside
    assert [pair for pair in outside if not pair[1].startswith(("cli/", "lockstep/"))] == []


def imported_modules(file):
    """At any depth, so also those for type checkers alone."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            names = [f"lockstep.{alias.name}" for alias in node.names]
            yield from names if node.module == "lockstep" else [node.module]


def test_the_modules_of_the_python_package_import_in_no_circle():
    files = (ROOT / "python/lockstep").glob("*.py*")
    imports = {f"lockstep.{file.stem}": set(imported_modules(file)) for file in files}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("lockstep._hooks") < order.index("lockstep._model")
