"""The shape of the package: who imports whom, and what is public."""

import ast
import pkgutil
import subprocess
import sys

import pytest

import spvbin
from tests.support import ROOT

# Names in one group do not import each other.
LAYERS = ["errors", "files", "grammar", "schema", "module", "assembly", "builder compare", "abi gpu"]
LAYERS += ["host compiler", "jit listing", "testing", "cli", "__init__ __main__"]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names.split()}


# Likewise for the packages of compiler/passes.
PASSES = ["simplify cells", "arithmetic flatten host linalg tile vectors", "reductions outline", "schedule"]


def imported_layers(path, package="spvbin."):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom | ast.Import):
            for alias in node.names:
                parts = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else f"{alias.name}."
                if parts.startswith(package) and (layer := parts.removeprefix(package).split(".")[0]):
                    yield layer


def test_imports_point_down_the_layers():
    upward = []
    for path in (ROOT / "spvbin").rglob("*.py"):
        own = path.relative_to(ROOT / "spvbin").parts[0].removesuffix(".py")
        if own != "__init__":
            upward += [(path, to) for to in imported_layers(path) if to != own and HEIGHTS[to] >= HEIGHTS[own]]
    assert upward == []


def test_the_packages_of_passes_import_each_other_in_one_direction():
    heights = {name: height for height, names in enumerate(PASSES) for name in names.split()}
    for path in (ROOT / "spvbin/compiler/passes").glob("*/**/*.py"):
        own = path.relative_to(ROOT / "spvbin/compiler/passes").parts[0]
        others = heights.keys() & imported_layers(path, "spvbin.compiler.passes.")
        assert all(heights[other] < heights[own] for other in others - {own}), path


@pytest.mark.parametrize("name", spvbin.__all__)
def test_a_public_name_exists_and_no_submodule_shadows_it(name):
    is_submodule = name in {found.name for found in pkgutil.iter_modules(spvbin.__path__)}
    assert isinstance(getattr(spvbin, name), type(spvbin)) == is_submodule


def test_building_mlir_does_not_load_numpy():
    code = "import spvbin, sys; spvbin.compile(sys.stdin.read()); print(*sys.modules)"
    text = (ROOT / "fixtures/kernels/loops_fill_matmul.mlir").read_text()
    done = subprocess.run([sys.executable, "-c", code], input=text, capture_output=True, text=True, check=True)
    assert "numpy" not in done.stdout.split()


def test_disassembling_loads_neither_the_compiler_nor_vulkan():
    code = "import spvbin, sys; spvbin.disassemble(spvbin.assemble('OpCapability Shader')); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"spvbin.compiler", "spvbin.builder", "spvbin.host", "vulkan"} & set(loaded)
