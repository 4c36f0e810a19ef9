"""Makes a function's results into its last arguments. A returned allocation is its own buffer; all else is copied."""

from __future__ import annotations

import json
from collections.abc import Sequence

from spvbin.abi.integers import IntegerExpr, apply, to_record
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import ScalarType, dtype_of
from spvbin.compiler.analysis.host_integers import HostIntegers
from spvbin.compiler.analysis.origins import Origins
from spvbin.compiler.analysis.views import Extent, size_asked_by
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import ALLOCATIONS
from spvbin.compiler.ir.indexing import materialize
from spvbin.compiler.ir.private import RESULT
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.ir.types import FunctionType
from spvbin.compiler.passes.host.integers import emit_integer
from spvbin.compiler.signature import quantities_of
from spvbin.errors import SpvbinError, located

_RESHAPES = ("memref.cast", "memref.expand_shape", "memref.collapse_shape", "memref.assume_alignment")


def results_to_arguments(function: Operation) -> Operation:
    return _ResultWriter(function).run()


class _ResultWriter(Rewriter):
    def __init__(self, function: Operation) -> None:
        super().__init__(function)
        self._host = HostIntegers(function)
        self._carried = Origins(function).carried
        self._buffers: dict[Value, Value] = {}
        """For each allocation that is returned, the argument that takes its place."""
        self._allocations: dict[Value, Operation] = {}

    def run(self) -> Operation:
        function, returned = self.function, self.function.body.terminator
        with located(returned.location):
            buffers, records = zip(*map(self._declare, returned.operands), strict=True)
        for number, buffer in enumerate(buffers):
            buffer.name = f"result{number}"
        with self.inside(Block([*function.body.arguments, *buffers])) as body:
            self.visit(function.body.operations[:-1])
            self.location = returned.location
            for value, buffer in zip(returned.operands, buffers, strict=True):
                if buffer not in self._allocations:
                    self._copy_out(value, buffer)
            self.op("func.return")
        given = function.get("arg_attrs") or [{}] * len(function.body.arguments)
        attributes = {name: value for name, value in function.attributes.items() if name != "res_attrs"} | {
            "function_type": FunctionType(tuple(argument.type for argument in body.arguments)),
            "arg_attrs": (*given, *({RESULT: json.dumps(record)} for record in records)),
        }
        return Operation(function.name, function.location, attributes=attributes, regions=[[body]])

    def _declare(self, value: Value) -> tuple[Value, dict[str, object]]:
        """The argument for a result, and its `RESULT`."""
        if isinstance(value.type, ScalarType):
            dtype_of(value.type)
            return Value(MemRefType((), value.type)), {"sizes": []}
        if not isinstance(value.type, MemRefType) or value.type.space is Space.IMAGE:
            raise SpvbinError(f"a kernel returns scalars and memrefs of buffers, not {value.type}")
        dtype_of(value.type.element)
        held = value
        while reshape := held.made_by(*_RESHAPES):
            held = reshape.source
        type, allocation = held.typed(MemRefType), held.made_by(*ALLOCATIONS)
        if allocation and held not in self._buffers and type == MemRefType(type.shape, type.element):
            buffer = self._buffers[held] = Value(type)
            self._allocations[buffer] = allocation
        else:
            held, buffer = value, Value(MemRefType(value.type.shape, type.element))
        return buffer, {"sizes": [*map(to_record, self._sizes(held))], "shape": [*map(to_record, self._sizes(value))]}

    def _sizes(self, memref: Value) -> list[IntegerExpr]:
        sizes = []
        for axis in range(memref.typed(MemRefType).rank):
            if (size := self._size(memref, axis)) is None:
                raise SpvbinError(
                    f"the host allocates a result before anything runs, so its sizes must follow from the arguments' "
                    f"sizes and integers, and that along axis {axis} of %{memref.name or 'this memref'} does not; "
                    "return a memref that is large enough, and the count beside it"
                )
            sizes.append(size)
        return sizes

    def _size(self, memref: Value, axis: int) -> IntegerExpr | None:
        """Control flow may choose the memref, if the host can tell how, or if all choices have one size."""
        if (size := self._host.size(memref, axis)) is not None or memref not in self._carried:
            return size
        if (branch := memref.made_by("scf.if")) and (condition := self._host.condition(branch.condition)) is not None:
            first, second = (self._size(side, axis) for side in self._carried[memref])
            return None if first is None or second is None else apply("select", condition, first, second)
        choices = [memref]
        for choice in choices:  # It grows meanwhile.
            op = choice.made_by("memref.cast", "arith.select")
            sources = op.operands[-2:] if op else []
            choices += [source for source in self._carried.get(choice, sources) if source not in choices]
        leaves = (one for one in choices if one not in self._carried and not one.made_by("memref.cast", "arith.select"))
        sizes = {self._host.size(leaf, axis) for leaf in leaves}
        return sizes.pop() if len(sizes) == 1 else None

    def rewrite(self, op: Operation) -> Replacement:
        if op.name in ALLOCATIONS and op.result in self._buffers:
            return self._buffers[op.result]
        size = size_asked_by(op.result) if op.name == "memref.dim" else None
        if size and isinstance(extent := size.atom, Extent) and (buffer := self._buffers.get(extent.memref)):
            # The analysis can then still relate this size to the others.
            sizes = self.mixed(buffer.typed(MemRefType).shape, self._allocations[buffer].groups[0])
            return materialize(self, sizes[extent.axis])
        return self.copy(op).results

    def _copy_out(self, value: Value, buffer: Value) -> None:
        if not isinstance(type := value.type, MemRefType):
            self.op("memref.store", [self[value], buffer])
            return
        quantities, arguments = quantities_of(self.function), self.function.body.arguments
        sizes = [emit_integer(self, size, quantities, arguments) for size in self._sizes(value)]

        def copy(indices: Sequence[Value]) -> None:
            self.op(
                "memref.store", [self.value("memref.load", [self[value], *indices], type.element), buffer, *indices]
            )

        self.for_each_point(sizes, copy)
