"""The view of each whole memory: a kernel argument, an attribution, an allocation or a global."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from spvbin.abi.expr import AffineExpr, dim
from spvbin.abi.memref import MemRefType, Parameter, Space
from spvbin.abi.types import INDEX, VectorType, dtype_of, scalar_of, scalar_slots, size_bytes
from spvbin.compiler.ir.accessors import parameters_of
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import Emitter, constant_of
from spvbin.compiler.ir.types import TensorType
from spvbin.compiler.passes.flatten.memory_view import MemoryView
from spvbin.errors import SpvbinError

MAX_PRIVATE_BYTES = 64 * 1024
"""For all of an invocation's allocations together. Drivers spill far sooner than this, and fail soon after."""

MAX_TABLE_SCALARS = 65_000
"""One instruction lists them, and an instruction has at most 65,535 words."""


class Declarations:
    """Emits what describes or allocates each memory. It all goes at the top of the kernel."""

    def __init__(self, emit: Emitter, symbols: Mapping[str, Operation], one_dispatch: bool) -> None:
        self._emit = emit
        self._remedy = "pass the memory as an argument"
        self._remedy += ", or build without --one-dispatch, which leaves no scratch buffer" if one_dispatch else ""
        self._symbols = symbols
        self._globals: dict[str, MemoryView] = {}
        self._private_bytes = 0

    def argument(self, memory: Value) -> MemoryView:
        type = memory.typed(MemRefType)
        if type.space is Space.IMAGE:
            return self._image(memory, type)
        if not type.parameters:
            scalar_count(type, [])
        return _whole(memory, type, [self._quantity(memory, parameter) for parameter in type.parameters])

    def attribution(self, argument: Value, space: Space) -> MemoryView:
        type = argument.typed(MemRefType)
        if type.parameters:
            raise SpvbinError(f"%{argument.name} needs a static shape and layout, as Vulkan sizes it when compiling")
        return self._allocate(argument.name, type, [], space)

    def allocation(self, op: Operation) -> MemoryView:
        type, numbers = op.result.typed(MemRefType), [*map(constant_of, parameters_of(op))]
        if None in numbers:
            raise op.error(f"Vulkan cannot allocate at run time; use a constant size, or {self._remedy}")
        return self._allocate(op.result.name, type, numbers, type.space)

    def buffer(self, op: Operation, start: Value, numbers: Sequence[AffineExpr]) -> MemoryView:
        """Unlike the others this is emitted where it stands, after what it is computed from."""
        type = op.result.typed(MemRefType)
        memory = self._emit.value(op.name, [start], MemRefType((None,), type.element), **op.attributes)
        memory.name = op.result.name
        return _whole(memory, type, numbers)

    def global_(self, op: Operation, written: bool) -> MemoryView:
        name, type = op["name"], op.result.typed(MemRefType)
        initial = self._symbols[name].get("initial_value")
        if written and self._symbols[name].get("constant"):
            raise op.error(f"@{name} is constant, but the kernel writes it")
        if type.space is Space.BUFFER and (written or not isinstance(initial, Constant)):
            raise op.error(f"@{name} is not a constant table, so it needs a binding; pass it as an argument")
        if type.space is Space.WORKGROUP and isinstance(initial, Constant):
            raise op.error(f"@{name} has an initial value, which Vulkan's workgroup memory cannot have")
        if name not in self._globals:
            table = initial if isinstance(initial, Constant) else None
            self._globals[name] = self._allocate(name, type, [], type.space, table)
        return self._globals[name]

    def _allocate(
        self, name: str, type: MemRefType, numbers: Sequence[int], space: Space, initial: Constant | None = None
    ) -> MemoryView:
        if space is Space.IMAGE:
            raise SpvbinError("a kernel cannot create an image; pass it as an argument")
        space = Space.WORKGROUP if space is Space.WORKGROUP else Space.PRIVATE
        scalar, count = scalar_of(type.element), max(scalar_count(type, numbers), 1)
        if initial:
            if count > MAX_TABLE_SCALARS:
                raise SpvbinError(f"a table holds at most {MAX_TABLE_SCALARS:,} numbers; {self._remedy}")
        elif space is Space.PRIVATE:
            self._private_bytes += count * size_bytes(scalar)
            if self._private_bytes > MAX_PRIVATE_BYTES:
                raise SpvbinError(
                    f"this brings an invocation's private memory to {self._private_bytes:,} bytes, past the limit "
                    f"of {MAX_PRIVATE_BYTES:,}; {self._remedy}"
                )
        flat = MemRefType((count,), scalar, memory_space=space.value)
        table = {"initial": Constant(TensorType((count,), scalar), laid_out(initial, type, count))} if initial else {}
        memory = self._emit.value("spvbin.allocate", [], flat, **table)
        memory.name = name
        return _whole(memory, type, list(map(AffineExpr.of, numbers)))

    def _quantity(self, memory: Value, parameter: Parameter) -> AffineExpr:
        value = self._emit.value("spvbin.quantity", [memory], INDEX, kind=parameter.kind, position=parameter.position)
        value.name = f"{memory.name}_{parameter}"
        return AffineExpr.of(value)

    def _image(self, memory: Value, type: MemRefType) -> MemoryView:
        axes = (type.layout_map.permutation or ())[::-1]
        extent = self._emit.op("spvbin.image_size", [memory], [INDEX] * type.rank).results
        sizes = [extent[axes.index(axis)] if size is None else size for axis, size in enumerate(type.shape)]
        return MemoryView(tuple(map(AffineExpr.of, sizes)), tuple(map(dim, axes)), (memory,))


def _whole(memory: Value, type: MemRefType, numbers: Sequence[AffineExpr]) -> MemoryView:
    sizes = tuple(size.substitute(lambda symbol: numbers[symbol.position]) for size in type.sizes)
    return MemoryView(sizes, type.address.substitute([dim(axis) for axis in range(type.rank)], numbers), (memory,))


def scalar_count(type: MemRefType, numbers: Sequence[int]) -> int:
    """How many scalars the backing memory holds."""
    dtype_of(type.element)
    footprint = type.footprint(numbers)
    if footprint.start < 0:
        raise SpvbinError(f"the layout of {type} reaches element {footprint.start}, before the start of its memory")
    if (count := footprint.stop * scalar_slots(type.element)) >= 2**31:
        raise SpvbinError(f"{type} is too large for an index of 32 bits")
    return count


def laid_out(initial: Constant, type: MemRefType, count: int) -> tuple[int, ...]:
    """The bits of each scalar of a table, in the order of its memory."""
    if len(initial.bits) == 1:
        return initial.bits * count
    if not type.strided and not type.maps and not isinstance(type.element, VectorType):
        return initial.bits
    import numpy as np

    lanes = type.element.count if isinstance(type.element, VectorType) else 1
    shape = [size or 0 for size in type.shape]
    (places,) = type.address.evaluate(list(np.indices(shape)))
    table = np.zeros((count // scalar_slots(type.element), scalar_slots(type.element)), np.uint64)
    table[np.broadcast_to(places, shape), :lanes] = np.array(initial.bits, np.uint64).reshape(*shape, lanes)
    return tuple(table.ravel().tolist())
