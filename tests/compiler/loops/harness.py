"""Builds loop kernels, and tells what became of them."""

import re
import warnings

import numpy as np

import spvbin
from spvbin.compiler import driver, mlir
from spvbin.compiler.ir.accessors import ForLoop, MemoryAccess
from spvbin.compiler.ir.effects import READS
from spvbin.errors import Source
from tests.compiler.loops.simulator import simulate


def function(arguments, body):
    """A loop kernel in which %c0, %c1, ... are index constants."""
    constants = (f"%c{n} = arith.constant {n} : index" for n in dict.fromkeys(re.findall(r"%c(\d+)\b", body)))
    return f"func.func @main({arguments}) {{ {' '.join(constants)}\n{body}\nreturn }}"


def transformed(text, **options):
    """The module that `--format mlir` shows, its one kernel or host function, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        module = driver.transform(driver.read(Source("kernel.mlir", text)), driver.Options(**options))
    (kernel,) = (op for op in module.walk() if op.name in ("gpu.func", "func.func"))
    return mlir.to_text(module), kernel, [str(warning.message) for warning in caught]


def build(text, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", spvbin.SpvbinWarning)
        return spvbin.compile(text, **options)


def assert_same(actual, expected):
    """Whole buffers are compared, so that a store beside a slice shows."""
    for position, (got, want) in enumerate(zip(actual, expected, strict=True)):
        if isinstance(got, np.ndarray):
            whole = [array if array.base is None else array.base for array in (got, want)]
            np.testing.assert_array_equal(*whole, err_msg=f"argument {position}")


GRIDS = [None, (1, 1, 1), (3, 2, 2), (70, 1, 1)]
"""The best one, and some that are too small or too large."""


def numbers(*shape, dtype=np.int32):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(dtype)


def copies(arguments):
    return [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments]


def assert_runs_like(device, text, reference, arguments, grids=GRIDS, **options):
    """On each grid the kernel leaves what `reference`, a plain Python function, leaves."""
    expected, module = copies(arguments), build(text, **options)
    reference(*expected)
    for groups in grids:
        device.run(module, *(actual := copies(arguments)), groups=groups)
        assert_same(actual, expected)


def assert_simulates_like(text, reference, arguments):
    """Likewise, with no race and no stray access."""
    expected, (_, kernel, _) = copies(arguments), transformed(text, workgroup_size=(3, 2, 1))
    reference(*expected)
    simulate(kernel, actual := copies(arguments), (4, 2, 2))
    assert_same(actual, expected)


def outcome(text, **options):
    """`grid`, `one workgroup` or `one invocation`: by the ids that counters and reads start from, in one dispatch."""
    _, kernel, warned = transformed(text, one_dispatch=True, **options)
    starts = [ForLoop.of(op).lower for op in kernel.walk() if op.name == "scf.for"]
    starts += [index for op in kernel.walk() if op.name in READS for index in MemoryAccess.of(op).indices]
    way = "one invocation"
    for name, wider in ("gpu.thread_id", "one workgroup"), ("gpu.block_id", "grid"):
        ids = [op.result for op in kernel.walk() if op.name == name]
        way = way if computed_from(ids, kernel).isdisjoint(starts) else wider
    assert way != "one invocation" or all("; one invocation runs it" in warning for warning in warned), warned
    return way


def computed_from(values, kernel):
    found = set(values)
    for op in kernel.walk():
        if op.name.startswith("arith.") and not found.isdisjoint(op.operands):
            found.update(op.results)
    return found
