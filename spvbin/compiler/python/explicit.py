"""The functions of `spvbin.gpu`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from spvbin import gpu
from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import Space
from spvbin.abi.types import INDEX
from spvbin.compiler.analysis.intervals import MAX_INDEX, Interval
from spvbin.compiler.python import arrays, memrefs, operators
from spvbin.compiler.python.kinds import INT
from spvbin.compiler.python.values import ArrayView, Number, describe, numeric, numpy_type
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError


def read_grid(w: Writer) -> None:
    """Emit the ids once, so that what is learned of one holds for every call that gives it."""
    for axis, size in enumerate(w.workgroup_size or ()):
        names = "grid_dim", "block_id", "thread_id", "global_id"
        count, group, local, overall = (w.value(f"gpu.{name}", [], INDEX, dimension="xyz"[axis]) for name in names)
        groups, most = AffineExpr.of(count), min(MAX_INDEX, (MAX_INDEX + 1) // size)
        if w.preconditions.is_call and not w.preconditions.settle(most - groups):
            raise SpvbinError(f"a grid may have 2**31 invocations along an axis, so {most} of these workgroups")
        w.grid |= {
            (gpu.group_count, axis): w.declare(Number(count, INT, Interval(1, most))),
            (gpu.group_id, axis): w.declare(
                Number(group, INT, Interval(0, most - 1)), groups - 1 - AffineExpr.of(group)
            ),
            (gpu.local_id, axis): w.declare(Number(local, INT, Interval(0, size - 1))),
            (gpu.global_id, axis): w.declare(
                Number(overall, INT, Interval(0, MAX_INDEX)), groups * size - 1 - AffineExpr.of(overall)
            ),
            (gpu.group_size, axis): size,
        }


def _require_explicit_style(w: Writer) -> None:
    if w.workgroup_size is None:
        raise SpvbinError("this needs the explicit style; write @spvbin.kernel(workgroup_size=64), with your size")


def _grid_number(function: object, w: Writer, axis: object = 0) -> object:
    _require_explicit_style(w)
    if not (isinstance(axis, int) and 0 <= axis < 3):
        raise SpvbinError("the axis must be a constant: 0, 1 or 2")
    return w.grid[function, axis]


def _shared(w: Writer, shape: object, dtype: object) -> ArrayView:
    _require_explicit_style(w)
    lengths = [operators.integer(w, size) for size in (shape if isinstance(shape, tuple) else [shape])]
    if not all(isinstance(size, int) and 0 < size <= MAX_INDEX for size in lengths):
        raise SpvbinError("a shared array needs a constant, positive shape")
    return memrefs.allocate(w, lengths, numpy_type(dtype), Space.WORKGROUP)


def _barrier(w: Writer) -> None:
    _require_explicit_style(w)
    w.op("gpu.barrier")


def _atomic_element(w: Writer, array: object, index: object, *, floats: bool) -> ArrayView:
    if not isinstance(array, ArrayView) or array.is_image:
        raise SpvbinError("an atomic takes an array that is no image, an index and a value: (counts, i, 1)")
    kind = arrays.writable(array).kind
    if kind.width < 32 or (kind.is_float and not floats):
        raise SpvbinError(f"this atomic needs 32-bit or 64-bit {'numbers' if floats else 'integers'}, not {kind}")
    element = arrays.view(w, array, index)
    if element.shape:
        raise SpvbinError(f"the index must pick one element of {describe(array)}; give a tuple of integers")
    return element


def _atomic(names: dict[str, str], w: Writer, array: object, index: object, value: object) -> Number:
    element = _atomic_element(w, array, index, floats="f" in names)
    return arrays.atomic(w, element, names[element.kind.dtype.kind], numeric(value))


def _compare_exchange(w: Writer, array: object, index: object, expected: object, value: object) -> Number:
    return arrays.compare_exchange(w, _atomic_element(w, array, index, floats=False), numeric(expected), numeric(value))


_ATOMICS: dict[object, dict[str, str]] = {
    gpu.atomic_add: {"i": "addi", "u": "addi", "f": "addf"},
    gpu.atomic_min: {"i": "mins", "u": "minu", "f": "minimumf"},
    gpu.atomic_max: {"i": "maxs", "u": "maxu", "f": "maximumf"},
    gpu.atomic_and: dict.fromkeys("iu", "andi"),
    gpu.atomic_or: dict.fromkeys("iu", "ori"),
    gpu.atomic_xor: dict.fromkeys("iu", "xori"),
    gpu.atomic_exchange: dict.fromkeys("iuf", "assign"),
}
"""MLIR's name for each, by the kind of dtype."""
_GRID_NUMBERS = gpu.global_id, gpu.local_id, gpu.group_id, gpu.group_size, gpu.group_count

HANDLERS: dict[object, Callable[..., object]] = {
    **{function: partial(_atomic, names) for function, names in _ATOMICS.items()},
    **{function: partial(_grid_number, function) for function in _GRID_NUMBERS},
    gpu.atomic_compare_exchange: _compare_exchange,
    gpu.barrier: _barrier,
    gpu.shared: _shared,
}
