"""Loads, stores and transfers: each names a window, and a guard for each lane of it."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.abi.memref import MemRefType
from spvbin.abi.shapes import shape_ratio
from spvbin.abi.types import INDEX, VectorType
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.passes.vectors.guards import Guard, all_of, given
from spvbin.compiler.passes.vectors.lanes import Lane, Lanes, shape_of
from spvbin.compiler.passes.vectors.masks import box_guards, mask_guards, memory_order
from spvbin.compiler.passes.vectors.unroller import RULES, Unroller
from spvbin.compiler.passes.vectors.window import Window


@RULES("memref.load", "vector.load")
def unroll_load(u: Unroller, op: Operation) -> Lanes:
    memref, *indices = op.operands
    type = op.result.typed(VectorType)
    window = Window(u, memref, indices, type.shape, alignment=op.get("alignment", 0))
    is_signless = not getattr(type.element, "sign", "")  # The others have no constants.
    filler = u.constant(0, type.element) if is_signless else u.value("ub.poison", [], type.element)
    return window.load(_overrun_guards(window), Lanes.scalar(filler).broadcast(type.shape))


@RULES("memref.store", "vector.store")
def unroll_store(u: Unroller, op: Operation) -> None:
    vector, memref, *indices = op.operands
    window = Window(u, memref, indices, shape_of(vector.type), alignment=op.get("alignment", 0))
    window.store(_overrun_guards(window), u.lanes(vector))


def _overrun_guards(window: Window) -> list[Guard | None]:
    """The first element is in bounds, as for any access, but MLIR lets the others run past the end."""
    sides = [window.bounds(axis) for axis in range(len(window.shape))]
    return box_guards([[given(guard, side[0]) for guard in side] for side in sides])


@RULES("vector.transfer_read")
def unroll_transfer_read(u: Unroller, op: Operation) -> Lanes:
    (memref,), indices, (padding,), masks = op.groups
    shape = shape_of(op.result.type)
    window, guards, order = _transfer(u, op, memref, indices, op.result, masks)
    return window.load(guards, u.lanes(padding).broadcast(window.shape)).spread(shape, order)


@RULES("vector.transfer_write")
def unroll_transfer_write(u: Unroller, op: Operation) -> None:
    (vector,), (memref,), indices, masks = op.groups
    window, guards, order = _transfer(u, op, memref, indices, vector, masks)
    window.store(guards, u.lanes(vector).transpose(order))


def _transfer(
    u: Unroller, op: Operation, memref: Value, indices: Sequence[Value], vector: Value, masks: Sequence[Value]
) -> tuple[Window, list[Guard | None], list[int]]:
    """The window in the memref's own order, its guards, and the vector's dimension behind each of its own."""
    shape, inner = shape_of(vector.type), shape_of(memref.typed(MemRefType).element)
    projection = op["permutation_map"].projection
    if shape_ratio(shape, inner) != shape[: len(projection)] + (1,) * len(inner):
        raise op.error(f"the shape of {vector.type} must end in that of the elements of {memref.type}")
    order = memory_order(op) + list(range(len(projection), len(shape)))
    dims = [*projection, *range(len(indices), len(indices) + len(inner))]
    window = Window(u, memref, indices, tuple(shape[axis] for axis in order), [dims[axis] for axis in order])
    promised = {axis for axis, in_bounds in enumerate(op.get("in_bounds", ())) if in_bounds}
    sides: list[list[Guard | None]] = [
        [{}] * shape[axis] if axis in promised else window.bounds(own) for own, axis in enumerate(order)
    ]
    return window, _under_masks(window, box_guards(sides), masks), order


def _under_masks(window: Window, guards: list[Guard | None], masks: Sequence[Value]) -> list[Guard | None]:
    """`guards` joined with an operation's own masks and that of a `vector.mask` around it."""
    window.masks = [*masks, *filter(None, [window.u.mask])]
    for mask in window.masks:
        masked = mask_guards(window.u, mask)
        covered = len(guards) // len(masked)  # In a memref of vectors, one lane of the mask covers an element.
        guards = [all_of([guard, masked[number // covered]]) for number, guard in enumerate(guards)]
    return guards


@RULES("vector.maskedload", "vector.maskedstore")
def unroll_masked(u: Unroller, op: Operation) -> Lanes | None:
    memref, *indices, mask, _ = op.operands
    return _masked_access(u, op, Window(u, memref, indices, shape_of(mask.type), alignment=op.get("alignment", 0)))


@RULES("vector.gather", "vector.scatter")
def unroll_indexed(u: Unroller, op: Operation) -> Lanes | None:
    memref, *indices, offsets, _, _ = op.operands
    steps = u.lanes(offsets)
    if steps.element != INDEX:
        steps = u.map("arith.index_cast", steps, element=INDEX)
    return _masked_access(u, op, Window(u, memref, indices, steps.shape, [None] * len(steps.shape), steps))


@RULES("vector.expandload", "vector.compressstore")
def unroll_compressed(u: Unroller, op: Operation) -> Lanes | None:
    """Each lane is as far along as there are lanes set before it in its row."""
    memref, *indices, mask, _ = op.operands
    shape = shape_of(mask.type)
    counts = u.choose(u.lanes(mask), u.constants(shape, [1]), u.constants(shape, [0]))
    steps = []
    for row in counts.rows(len(shape) - 1):
        step = u.constant(0)
        for count in row.flat:
            steps.append(Lane(step))
            step = u.arith("addi", step, u.pack((count,)))
    if len(shape) > len(indices):
        raise op.error(f"a vector of rank {len(shape)} does not fit in {memref.type}")
    dims = [*range(len(indices) - len(shape), len(indices) - 1), None]
    return _masked_access(u, op, Window(u, memref, indices, shape, dims, Lanes(shape, steps)))


def _masked_access(u: Unroller, op: Operation, window: Window) -> Lanes | None:
    """For operations that end in a mask and a vector, which is what they store or else their passthru."""
    mask, vector = op.operands[-2:]
    if window.steps and not window.indices:
        raise op.error(f"{op.name} needs a memref of rank 1 or more")
    guards = _under_masks(window, [{}] * len(u.lanes(vector).flat), [mask])
    if op.results:
        return window.load(guards, u.lanes(vector))
    window.store(guards, u.lanes(vector))
    return None


@RULES("vector.type_cast")
def unroll_type_cast(u: Unroller, op: Operation) -> None:
    """A `Window` on the result looks through to the source."""
