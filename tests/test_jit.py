import importlib
import os
import runpy
import subprocess
import sys
import types
from dataclasses import dataclass

import numpy as np
import pytest

import spvbin
from spvbin.cli import main
from spvbin.compiler import driver
from tests.compiler.python.harness import agree, define, refused
from tests.support import FIXTURES, ROOT, assert_valid, spvbin_cli, tool

SAMPLES = FIXTURES / "python/kernels.py"
HEADER = "import numpy as np\nimport spvbin\nfrom spvbin import gpu\n"
FILL = "@spvbin.kernel\ndef fill(x: gpu.Array1D[np.int32]):\n    for i in range(len(x)):\n        x[i] = {}\n"


@pytest.fixture
def builds(monkeypatch):
    """Grows by one each time the compiler runs."""
    seen, compile_ir = [], driver.compile_ir
    monkeypatch.setattr(driver, "compile_ir", lambda *arguments: seen.append(None) or compile_ir(*arguments))
    return seen


def saxpy(a, x, y):
    """y += a x"""
    for i in range(len(x)):
        y[i] = a * x[i] + y[i]


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def test_a_call_updates_arrays_in_place(device):
    kernel, x, y = spvbin.kernel(saxpy), np.arange(5.0), np.ones(5)
    kernel(2, y=y, x=x)
    assert y.tolist() == [1, 3, 5, 7, 9]
    assert (kernel.py_func, kernel.__name__, kernel.__doc__) == (saxpy, "saxpy", "y += a x")


def test_a_call_runs_where_its_arrays_live(device):
    y = device.array(ones(5))
    spvbin.kernel(saxpy)(2.0, ones(5), y)
    assert y.numpy().tolist() == [3] * 5


def test_one_array_may_be_given_twice(device):
    def f(x, y):
        for i in range(1, len(x)):
            y[i] += x[i - 1]

    x = ones(5)
    device.run(spvbin.kernel(f), x, x)
    assert x.tolist() == [1, 2, 3, 4, 5]


def test_parameters_have_defaults_and_may_be_none(device):
    def f(x, bias=None, *, gain=2, negate=False):
        for i in range(len(x)):
            x[i] = x[i] * gain + (0 if bias is None else bias[i]) * (-1 if negate else 1)

    agree(device, f, ones(3))
    x = device.array(ones(3))
    spvbin.kernel(f)(x, ones(3), negate=True, gain=np.float32(5))
    assert x.numpy().tolist() == [4] * 3


def test_compilation_is_cached_by_types_and_not_by_lengths_or_values(device, builds):
    kernel = spvbin.kernel(saxpy)
    for n in 1, 7, 100, 70_000:
        agree(device, kernel, n / 4, ones(n), ones(2 * n)[::2])
    assert len(builds) == 1
    agree(device, kernel, 2.0, ones(3, dtype=np.float64), ones(3))
    agree(device, kernel, 2.0, ones(3), ones(3))
    assert len(builds) == 2


def test_only_the_first_few_large_shapes_are_compiled_in(device, builds):
    kernel = runpy.run_path(str(FIXTURES / "speed/kernels.py"))["saxpy"]
    for n in range(256, 276):
        y = ones(n, n)
        device.run(kernel, 2.0, ones(n, n), y)
        assert (y == 3).all()
    assert len(builds) == 4 + 8 + 1


def test_short_axes_stay_compiled_in_while_long_ones_change(device, builds):
    kernel = spvbin.kernel(define("def moments(x):\n    return x.T @ x"))
    for n in range(8192, 8200):
        x = ones(n, 16)
        assert (device.run(kernel, x) == n).all()
    assert len(builds) == 4 + 1
    assert "partial_results" in kernel.explain(x)  # The long sums are still cut into chunks.


@pytest.mark.parametrize(("name", "shapes"), [("saxpy", 2), ("matmul", 3)])
def test_the_benchmark_kernels_load_vectors(name, shapes):
    kernel = runpy.run_path(str(FIXTURES / "speed/kernels.py"))[name]
    module = kernel.module(*[2.0] * (name == "saxpy"), *[ones(256, 256)] * shapes)
    assert "OpLoad %v4float" in spvbin.disassemble(module)


@dataclass
class Settings:
    gain: float

    def apply(self, value):
        return value * self.gain


CHANGING = """
    def helper(value, extra=0):
        return value * INNER + extra
    def f(x):
        x[0] = helper(OUTER) + TABLE[1] + ARRAY[0] + NAMED["k"]
        x[0] += SETTINGS.apply(MODULE.n) + abs(math.copysign(2, ZERO) + 1)
"""
CHANGES = {
    "global": "OUTER = 5",
    "helper's global": "INNER = 5",
    "helper": "helper = lambda value: 50",
    "helper's default": "helper.__defaults__ = (9,)",
    "list item": "TABLE[1] = 5",
    "array element": "ARRAY[0] = 5",
    "dict item": "NAMED['k'] = 5",
    "attribute": "SETTINGS.gain = 5",
    "module attribute": "MODULE.n = 5",
    "sign of zero": "ZERO = -0.0",
    "shadowed builtin": "abs = math.sqrt",
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_changed_constant_compiles_afresh(device, builds, change):
    constants = {"OUTER": 1, "INNER": 2, "TABLE": [1, 2], "ARRAY": ones(2), "NAMED": {"k": 1}, "ZERO": 0.0}
    function = define(CHANGING, SETTINGS=Settings(2), MODULE=types.SimpleNamespace(n=1), **constants)
    kernel = spvbin.kernel(function)
    (before,) = agree(device, kernel, ones(1))
    agree(device, kernel, ones(1))
    assert len(builds) == 1
    if "lambda" in change:
        function.__globals__["helper"] = define(change)
    else:
        exec(change, function.__globals__)
    (after,) = agree(device, kernel, ones(1), rtol=1e-6)
    assert before != after


def test_a_changed_closure_value_compiles_afresh(device):
    def f(x):
        x[0] = apply(x[0]) + offset

    kernel = spvbin.kernel(f)
    for offset in 1, 2, 2.5:
        apply = abs if offset == 1 else lambda value: value * 3
        agree(device, kernel, ones(1))


def test_a_kernel_may_call_another(device):
    inner = spvbin.kernel(saxpy)

    def f(a):
        inner(2.0, a[0], a[1])

    agree(device, f, ones(2, 5))


def test_a_module_takes_numbers_of_either_sign(device):
    def f(x, k):
        x[k] = k // 2

    x = np.zeros(3, np.int32)
    device.run(spvbin.kernel(f).module(x, 1), x, -3)
    assert x.tolist() == [-2, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "match"),
    [
        ((2.0, [1.0], ones(1)), r"argument `x` of saxpy\(\): .* np.asarray"),
        ((2.0, ones(1, dtype=complex), ones(1)), "no complex numbers"),
        ((2**64, ones(1), ones(1)), "does not fit in 64 bits"),
        ((2.0, ones(1)), "missing a required argument: 'y'"),
    ],
)
def test_a_bad_argument_is_named(device, arguments, match):
    with pytest.raises(spvbin.SpvbinError, match=match):
        device.run(spvbin.kernel(saxpy), *arguments)


@pytest.mark.parametrize(
    ("statement", "match", "at"),
    [
        ("x[0] = sum(v for v in x)", "no comprehensions; write a `for` loop", "(v for"),
        ("print(x[0])", "write numbers into an array", "print"),
        ("raise ValueError", "use `assert`", "raise"),
        ("import math", "move this to the top", "import"),
        ("out = []; out.append(x[0])", r"cannot change; make an array with np.empty\(\)", "out.append"),
        ("del x", "no `del`", "del"),
        ("x[0] = 'é' and missing", "name `missing` is not defined", "missing"),
        ("x[0] = math.nope(1)", "has no attribute 'nope'", "math.nope"),
        ("x[0] = random.random()", r"cannot call random.random\(\)", "random"),
        ("x[0] = random.randint(0, 1)", r"cannot call random.randint\(\)", "random"),
        ("x[0] = math.sin(x[0], 2)", r"math.sin\(\): too many", "math.sin"),
        ("x[0] = recurse(x[0])", "calls itself", "recurse(n - 1)"),
        ("x[0] = sometimes(x[0])", r"what sometimes\(\) returns is None on one path", "sometimes(x[0])"),
        ("x[0] = " + " + ".join(["x[0]"] * 700), "nested too deeply", "x[0] ="),
    ],
    ids=lambda text: text[:24],
)
def test_what_a_kernel_cannot_do_is_refused_with_advice(statement, match, at):
    helpers = "import random\ndef recurse(n):\n return n and recurse(n - 1)\ndef sometimes(n):\n if n: return 1\n"
    refused(define(f"{helpers}def f(x):\n {statement}"), ones(1), match=match, at=at)


def test_without_source_the_error_says_so():
    scope = {}
    exec("def f(x):\n x[0] = 1", scope)
    with pytest.raises(spvbin.SpvbinError, match=r"there is no source for f\(\), which comes from <string>"):
        spvbin.kernel(scope["f"]).mlir(ones(1))


def test_a_file_edited_after_import_is_never_compiled_in_place_of_the_function(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_helper.py").write_text("def helper(v):\n    return v + 1\n")
    (tmp_path / "edited_kernel.py").write_text(HEADER + FILL.format(41))
    helper, fill = importlib.import_module("edited_helper").helper, importlib.import_module("edited_kernel").fill
    (tmp_path / "edited_helper.py").write_text("def helper(v):\n    return v - 1000\n")
    (tmp_path / "edited_kernel.py").write_text(HEADER + FILL.format(4200))
    assert "constant 41" in fill.mlir()
    refused(define("def f(x):\n x[0] = helper(x[0])", helper=helper), ones(1), match="has changed since", at="helper(")


def test_build_compiles_every_annotated_kernel(device, tmp_path):
    done = spvbin_cli("build", SAMPLES, "-o", tmp_path / "kernels.spv", "-g")
    assert (done.returncode, done.stderr) == (0, b"")
    module = spvbin.load(tmp_path / "kernels.spv")
    assert_valid(module)
    assert {entry.name for entry in module.find("OpEntryPoint")} == {"saxpy", "activate", "total", "grayscale"}
    x, result = np.float32([[-1, 0, 2]]), np.zeros(1, np.int32)
    expected = x / (1 + np.exp(-x))
    device.run(module, x, entry="activate")
    np.testing.assert_allclose(x, expected, rtol=1e-5)
    device.run(module, np.arange(100, dtype=np.int32), result, entry="total", groups=2)
    assert result[0] == 4950
    tool("mlir-opt", stdin=spvbin_cli("build", SAMPLES, "-o", "-", "--format", "mlir").stdout)


def test_an_explicit_kernel_keeps_the_size_that_it_was_written_for():
    done = spvbin_cli("build", SAMPLES, "-o", "-", "--workgroup-size", "32")
    assert b"@total keeps its workgroup size" in done.stderr
    sizes = {e["name"]: e["workgroup_size"] for e in spvbin.reflect(done.stdout).as_dict()["entryPoints"]}
    assert (sizes["saxpy"], sizes["total"]) == ([32, 1, 1], [64, 1, 1])


def test_strict_float_holds_in_a_build_for_the_kernel_that_asks(tmp_path):
    kernel = "@spvbin.kernel(strict_float={0})\ndef is_{0}(x: gpu.Array1D[np.float32]):\n x[0] = x[1] * x[2] + x[3]\n"
    (tmp_path / "k.py").write_text(HEADER + kernel.format(True) + kernel.format(False))
    assert main(["build", str(tmp_path / "k.py"), "-o", str(tmp_path / "k.spv"), "--validate"]) == 0
    text = spvbin.disassemble(spvbin.load(tmp_path / "k.spv"))
    strict, default = text.split(" OpFunction ")[1:]
    assert "Fma" in default and "Fma" not in strict


def test_a_method_must_be_static(device):
    class Filter:
        @staticmethod
        @spvbin.kernel
        def double(x):
            x *= 2

        @spvbin.kernel
        def triple(self, x):
            x *= 3

    agree(device, Filter().double, ones(3))
    with pytest.raises(spvbin.SpvbinError, match="make it a @staticmethod"):
        Filter().triple(ones(3))


def test_a_build_gives_the_same_bytes_every_time(tmp_path, monkeypatch):
    body = " p = q = r = s = 1\n for v in x:\n  if v: p, q, r, s = q, r + v, s, p\n  if p: break\n"
    body += " x[0] = p + q + r + s\n"
    (tmp_path / "k.py").write_text(f"{HEADER}@spvbin.kernel\ndef f(x: gpu.Array1D[np.int32]):\n{body}")
    binaries = set()
    for seed in "123":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        binaries.add(spvbin_cli("build", tmp_path / "k.py", "-o", "-").stdout)
    assert len(binaries) == 1 and all(binaries)


def test_annotations_may_be_numpys_own():
    function = define("""
        from typing import Literal
        import numpy.typing as npt
        Rows = np.ndarray[tuple[int, Literal[4]], np.dtype[np.float16]]
        def f(a: npt.NDArray[np.uint8], b: "Rows", c: int, d: np.int64, e: bool):
            pass
    """)
    assert "(%a: memref<?xi8>, %b: memref<?x4xf16>, %c: index, %d: i64, %e: i1)" in spvbin.kernel(function).mlir()


def test_an_annotation_may_name_what_only_a_type_checker_imports(device):
    quote = "" if sys.version_info >= (3, 14) else '"'
    kernel = spvbin.kernel(define(f"def f(x: {quote}Tensor[int]{quote}, n: int):\n x[0] = n"))
    device.run(kernel, x := ones(1), 7)
    assert x[0] == 7
    with pytest.raises(spvbin.SourceError, match="name 'Tensor' is not defined"):
        kernel.mlir()


def test_integers_on_either_side_of_an_edge_never_share_a_warm_call(device):
    def f(x, n):
        x[0] = n // 3

    kernel = spvbin.kernel(f)
    for n in 1, 0, -1, 2**31 - 1, 2**31, -(2**31) - 1, True, np.int8(-7), 1.5, 2**63 - 1, 2**63:
        agree(device, kernel, ones(1, dtype=np.float64), n)
    with pytest.raises(spvbin.SpvbinError, match="64 bits"):
        device.run(kernel, ones(1, dtype=np.float64), 2**64)


def test_the_body_tells_the_rank_that_an_annotation_leaves_open():
    function = define("""
        from numpy.typing import NDArray
        A = NDArray[np.int8]
        def f(a: A, b: A, c: A, d: A, e: A):
            n, m = a.shape
            b[0, ..., 1, 2] = c[n][m] + d.shape[1] + e[1:][0] + len(e[..., :2])
    """)
    shapes = "?x?", "?x?x?", "?x?", "?x?", "?"
    expected = ", ".join(f"%{name}: memref<{shape}xi8>" for name, shape in zip("abcde", shapes, strict=True))
    assert expected in spvbin.kernel(function).mlir()


def test_build_takes_a_member_of_a_package(device, tmp_path):
    (inner := tmp_path / "outer_package/inner").mkdir(parents=True)
    (inner.parent / "__init__.py").write_text("A = 3\n")
    (inner / "__init__.py").write_text("B = 4\n")
    (inner / "k.py").write_text(f"{HEADER}from outer_package import A\nfrom . import B\n{FILL.format('A * B')}")
    assert main(["build", str(inner / "k.py"), "-o", str(tmp_path / "k.spv")]) == 0
    device.run(spvbin.load(tmp_path / "k.spv"), x := np.zeros(1, np.int32))
    assert x[0] == 12


def test_mypy_accepts_annotated_kernels_and_checks_their_calls(tmp_path):
    calls = "\nx = np.zeros(4, np.float32)\nsaxpy(2.0, x, x)\nsaxpy[4](2.0, x, x)\n"
    calls += "spvbin.Device().run(saxpy, 2.0, x, x)\nsaxpy(2.0, x)\n"
    calls += "@spvbin.kernel(fastmath=True)\ndef half(a: float) -> float:\n    return a / 2\n"
    calls += "fine: float = half(1.0)\nwrong: str = half(1.0)\n"
    (tmp_path / "user.py").write_text(SAMPLES.read_text() + calls)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", tmp_path / "user.py"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=os.environ | {"MYPYPATH": str(ROOT)})
    errors = [line for line in done.stdout.splitlines() if ": error:" in line]
    assert len(errors) == 2 and 'Missing positional argument "y"' in errors[0], done.stdout
    assert 'expression has type "float", variable has type "str"' in errors[1]


def test_explain_tells_the_steps_and_runs_nothing(device, monkeypatch):
    @spvbin.kernel
    def fill(x: spvbin.gpu.Array1D[np.int32]):
        for i in range(len(x)):
            x[i] = 7

    def no_device():
        raise spvbin.SpvbinError("there is no Vulkan device")

    assert "x_size0" in fill.explain()
    on_device = fill.explain(x := device.zeros(100, np.int32))
    monkeypatch.setattr("spvbin.jit.default_device", no_device)
    for text in on_device, fill.explain(x=np.zeros(100, np.int32)):
        assert "1 dispatch" in text and "grid: 1 workgroup" in text
    assert not x.numpy().any()


def test_build_follows_imports_and_keeps_files_apart(device, tmp_path):
    for folder, value in ("one", 1), ("two", 2):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "settings.py").write_text(
            f"{HEADER}VALUE = {value}\n{FILL.format(0).replace('fill', 'theirs')}"
        )
        text = f"{HEADER}from settings import VALUE, theirs\nprint('noise')\n{FILL.format('VALUE')}"
        (tmp_path / folder / "k.py").write_text(text + "if __name__ == '__main__':\n    raise SystemExit(3)\n")
    done = spvbin_cli("build", "one/k.py", "two/k.py", "-o", "out", "--depfile", "deps", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, b"")
    for (folder, value), rule in zip(
        [("one", 1), ("two", 2)],
        [line for line in (tmp_path / "deps").read_text().splitlines() if line.startswith("out")],
        strict=True,
    ):
        assert rule == f"out/{folder}/k.spv: {folder}/k.py {tmp_path / folder / 'settings.py'}"
        device.run(spvbin.load(tmp_path / "out" / folder / "k.spv"), x := np.zeros(2, np.int32))
        assert x.tolist() == [value] * 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_build_reads_files_as_editors_save_them(tmp_path, encoding):
    text = f"# {'coding: latin-1' if encoding == 'latin-1' else ''}\n{HEADER}# é\n{FILL.format(7)}"
    (tmp_path / "clean.py").write_text(HEADER + FILL.format(7))
    (tmp_path / "saved.py").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    for name in "clean", "saved":
        assert main(["build", str(tmp_path / f"{name}.py"), "-o", str(tmp_path / f"{name}.spv")]) == 0
    assert (tmp_path / "saved.spv").read_bytes() == (tmp_path / "clean.spv").read_bytes()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(:\n", "k.py:4:7: error: invalid syntax"),
        ("x = 1\ny = x / 0\n", "k.py:5:5: error: ZeroDivisionError"),
        ("import absent\n", "k.py:4:1: error: ModuleNotFoundError"),
        ("raise SystemExit(0)\n", "k.py:4:1: error: SystemExit"),
        ("x = '\0'\n", "null bytes"),
        ("@spvbin.kernel(64)\ndef f(): pass\n", "k.py:4:2: error: kernel takes a function"),
        ("@spvbin.kernel\ndef f(x): pass\n", "warning: f is left out"),
        ("", "this file has no annotated kernel"),
        ("@spvbin.kernel\ndef f(n: int, x): pass\n", "k.py:5:15: error: `x` needs an annotation"),
        ("@spvbin.kernel\ndef f(x: list): pass\n", "k.py:5:10: error: expected int, float, bool"),
        ("@spvbin.kernel\ndef f(x: 'Nope'): pass\n", "k.py:5:10: error: name 'Nope' is not defined"),
        ("@spvbin.kernel\ndef f(*x: int): pass\n", "k.py:5:8: error: a kernel has a fixed list"),
    ],
)
def test_a_fault_in_the_file_is_an_error_at_its_line(tmp_path, monkeypatch, capsys, text, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.py").write_text(HEADER + text)
    assert main(["build", "k.py", "-o", "k.spv"]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "k.spv").exists()
