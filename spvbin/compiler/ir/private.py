"""The operations and attributes that only spvbin's own passes write. MLIR's reader and verifier know them from here."""

from __future__ import annotations

from typing import Any

# Attributes of a function.
KERNEL = "spvbin.kernel"
"""This `func.func` is a kernel, even beside a `gpu.func`."""
FIXED_BLOCK_SIZE = "spvbin.fixed_block_size"
"""The code depends on the workgroup size, so no option replaces it."""
GRID = "spvbin.grid"
"""The best number of groups, as a map from the kernel's quantities."""
COMPUTED = "spvbin.computed"
"""JSON: the formulas by which the host computes the last arguments."""
PRECONDITIONS = "spvbin.preconditions"
"""A map from the kernel's quantities and its three numbers of groups, none of whose results may be negative."""
SIZES_AGREE = "spvbin.sizes_agree"
"""The front end has checked that the operands of each `linalg` operation agree in size."""
ASSERTIONS = "spvbin.assertions"
"""JSON: pairs of an integer expression of the kernel's quantities, which must not be zero, and a message."""
STRICT_FLOAT = "spvbin.strict_float"
"""No float operations are fused or reordered, whatever their flags."""
FAST_MATH = "spvbin.fast_math"
"""The driver may reorder float operations, use its own functions, and lose NaN, infinity and -0.0."""

# An attribute of a function's argument.
RESULT = "spvbin.result"
"""It is the buffer of a result. JSON: its `sizes`, the `shape` that is returned unless that is a scalar, and any
`failures`, as `KernelResult` has them."""

# Attributes of other operations.
PARALLEL = "spvbin.parallel"
"""The source promises that the iterations of this `scf.for` are independent."""
UNORDERED = "spvbin.unordered"
"""The place of this atomic update among the others of its kind does not matter, even to what reads its result."""
ALLOCATION = "spvbin.allocation"
"""A number that tells this allocation from the function's others, and stays with it when the code is copied."""
SCRATCH = "spvbin.scratch"
"""This allocation lies in the scratch buffer, which all invocations and all dispatches share."""
ANY_GRID = "spvbin.any_grid"
"""This `gpu.launch` is right on any grid, so its numbers of groups may be clamped or guessed."""
SUBGROUP_SIZE = "spvbin.subgroup_size"
"""The host must require full subgroups of this size for this launch, or this `gpu.func`."""
NOTE = "spvbin.note"
"""What `--explain` says of this launch or loop of steps."""
UNROLL = "spvbin.unroll"
"""The driver is asked to unroll this `scf.for`."""
WORKGROUP_ONLY = "spvbin.workgroup_only"
"""This `gpu.barrier` orders workgroup memory, and no other."""
PRECISE = "spvbin.precise"
"""The driver may neither fuse this floating-point operation with its neighbours nor reorder it."""
GUARDED = "spvbin.guarded"
"""The driver may find an operand of this `arith.divf` to be a constant zero."""

BUFFER_UNIT_BYTES = 128
"""Any native vector is aligned to this, and so is a GPU's cache line."""

_TYPES = ["any", "index", "memref", "i32"]
_ANY, _INDEX, _MEMREF, _I32 = range(len(_TYPES))
_MEMORY, _VALUE, _INDICES = ["memory", "", _MEMREF], ["value", "", _ANY], ["indices", "*", _INDEX]
_ALIGNMENT, _STRIDE = ["alignment", "?", "i64"], ["stride", "?", "i64"]


def _row(*arguments: list[Any], gives: list[Any] | None = _VALUE) -> dict[str, Any]:
    return {"arguments": arguments, "results": [["result", *gives[1:]]] if gives else []}


DIALECT = {
    "types": _TYPES,
    "enums": {},
    "operations": {
        # From `outline`: a memref in a buffer that is no argument. It starts `start` times `BUFFER_UNIT_BYTES` into it,
        # and `parameters` are those of its type. `flatten` leaves it as a memory, with none.
        "buffer": _row(
            ["start", "", _INDEX],
            ["parameters", "*", _INDEX],
            ["set", "", "i64"],
            ["binding", "", "i64"],
            gives=_MEMORY,
        ),
        # From `schedule`: a subgroup's cooperative matrices, in a memref of two dimensions. `flatten` leaves one index
        # and the `stride` between rows, both in vectors of four.
        "matrix_fill": _row(_VALUE),
        "matrix_load": _row(_MEMORY, _INDICES, _STRIDE, ["transposed", "?", "unit"]),
        "matrix_store": _row(_VALUE, _MEMORY, _INDICES, _STRIDE, gives=None),
        "matrix_multiply_add": _row(["left", "", _ANY], ["right", "", _ANY], _VALUE),
        # From `unroll-vectors`: neighbours along a memref's last axis, whatever its stride. Where the elements are
        # vectors it is a piece of one, and one more index names its first lane.
        "load_lanes": _row(_MEMORY, _INDICES, _ALIGNMENT),
        "store_lanes": _row(_VALUE, _MEMORY, _INDICES, _ALIGNMENT, gives=None),
        "bitcast": _row(_VALUE),  # `vector.bitcast`, where either side may be a scalar.
        # From `expand-collectives`: `gpu.shuffle` in the mode `idx` or `xor`, without its width or its flag.
        "shuffle": _row(_VALUE, ["lane", "", _I32], ["mode", "", "string"]),
        # From `flatten`. A memory is a kernel argument or an allocation. An array has one index, which counts in units
        # of the accessed type, and an image has x, y and z.
        "allocate": _row(["initial", "?", "constant"], gives=_MEMORY),
        "quantity": _row(_MEMORY, ["kind", "", "string"], ["position", "", "i64"]),  # A `Parameter` of a buffer.
        "image_size": _row(_MEMORY, gives=_INDICES),
        "load": _row(_MEMORY, _INDICES, ["invariant", "?", "unit"]),
        "store": _row(_VALUE, _MEMORY, _INDICES, gives=None),
        "atomic": _row(_MEMORY, ["indices_and_values", "*", _ANY], ["kind", "", "string"]),
    },
}
"""A table like those of MLIR's dialects in spec/. These operations are written in the generic form."""
