"""The parts of `linalg.generic` by name, and how to write one, with the arrays that it works on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from spvbin.abi.affine import AffineMap
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import INDEX, Type
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Body, Emitter
from spvbin.compiler.ir.types import TensorType


class GenericOp(NamedTuple):
    """A `linalg.generic`: a box of loops, at each point of which the body maps elements of the operands to new ones."""

    inputs: Sequence[Value]
    """Memrefs, tensors or scalars."""
    outputs: Sequence[Value]
    maps: Sequence[AffineMap]
    """From the loops' counters to the indices of each input, and then of each output."""
    iterators: Sequence[str]
    """For each loop, `parallel` or `reduction`."""
    body: Block

    @staticmethod
    def of(op: Operation) -> GenericOp:
        inputs, outputs = op.groups
        return GenericOp(inputs, outputs, op["indexing_maps"], op["iterator_types"], op.body)

    @property
    def operands(self) -> list[Value]:
        return [*self.inputs, *self.outputs]

    @property
    def output_maps(self) -> Sequence[AffineMap]:
        return self.maps[len(self.inputs) :]

    @property
    def output_elements(self) -> Sequence[Value]:
        """The arguments of the body that hold what the outputs had before."""
        return self.body.arguments[len(self.inputs) :]


def emit_generic(
    emit: Emitter,
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    maps: Sequence[AffineMap],
    iterators: Sequence[str],
    body: Body,
) -> Operation:
    """`body` takes an element of each input and output, and returns the outputs' new ones.

    Each loop must be a plain index of some operand, which gives its size. An output may overlap an input only as the
    same view under the same map. A tensor among the outputs gives a result.
    """
    region = emit.region([element_of(operand.type) for operand in (*inputs, *outputs)], body, "linalg.yield")
    types = [output.type for output in outputs if isinstance(output.type, TensorType)]
    attributes = {"indexing_maps": tuple(maps), "iterator_types": tuple(iterators)}
    return emit.grouped("linalg.generic", [inputs, outputs], types, [region], **attributes)


def emit_elementwise(emit: Emitter, inputs: Sequence[Value], outputs: Sequence[Value], body: Body) -> Operation:
    """A generic whose operands all have one shape, or are scalars."""
    rank = len(shape_of(outputs[0].type))
    maps = [AffineMap.identity(rank) if shape_of(v.type) else AffineMap(rank, 0, ()) for v in (*inputs, *outputs)]
    return emit_generic(emit, inputs, outputs, maps, ["parallel"] * rank, body)


def emit_copy(emit: Emitter, source: Value, target: Value) -> Operation:
    """The two must not overlap. A scalar fills the target."""
    return emit_elementwise(emit, [source], [target], lambda element, _: [element])


def emit_duplicate(emit: Emitter, memref: Value) -> Value:
    """A new row-major temporary with the same elements."""
    emit_copy(emit, memref, copy := allocate(emit, emit_sizes(emit, memref), element_of(memref.type)))
    return copy


def loop_index(emit: Emitter, loop: int) -> Value:
    """The counter of a loop of the generic whose body is being written."""
    return emit.value("linalg.index", [], INDEX, dim=loop)


def allocate(emit: Emitter, sizes: Sequence[int | Value], element: Type) -> Value:
    """A new row-major temporary."""
    type = MemRefType(tuple(size if isinstance(size, int) else None for size in sizes), element)
    return emit.grouped("memref.alloc", [[size for size in sizes if isinstance(size, Value)], []], [type]).result


def emit_sizes(emit: Emitter, memref: Value) -> list[int | Value]:
    shape = enumerate(shape_of(memref.type))
    return [emit.dim(memref, axis) if n is None else n for axis, n in shape]


def shape_of(type: Type) -> tuple[int | None, ...]:
    """That of a memref or a tensor. Anything else is one element."""
    return type.shape if isinstance(type, MemRefType | TensorType) else ()


def element_of(type: Type) -> Type:
    return type.element if isinstance(type, MemRefType | TensorType) else type
