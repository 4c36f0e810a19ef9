"""Buffers, workgroup memory and private memory: variables that hold one flat array."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

from spvbin import builder as spv
from spvbin.abi.kernel import KernelArgument
from spvbin.abi.limits import PORTABLE
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import (
    F16,
    I1,
    I8,
    I16,
    I32,
    IntegerType,
    Type,
    VectorType,
    scalar_of,
    scalar_slots,
    shaped_like,
    size_bytes,
)
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.private import BUFFER_UNIT_BYTES
from spvbin.compiler.lowering.context import Lowering
from spvbin.compiler.lowering.usage import Usage
from spvbin.compiler.lowering.words import reinterpret
from spvbin.compiler.passes.arithmetic.narrow_integers import is_narrow
from spvbin.errors import located


class FlatArray:
    """Vulkan cannot cast a pointer, so each type that is accessed needs a variable whose elements have it."""

    def __init__(self, ctx: Lowering, space: Space, usage: Usage) -> None:
        self.space = space
        self._ctx = ctx
        self._builder = ctx.builder
        self.usage = usage
        self._variables: dict[Type, spv.Value] = {}
        self._start: spv.Value | None = None
        """Where it starts in its buffer, in units of `BUFFER_UNIT_BYTES`."""
        self._offset = 0
        """Where it starts in a variable that it shares with other workgroup memory, in elements."""
        self._is_packed = space is Space.BUFFER
        """Whether an integer of 8 or 16 bits takes no more. Outside a buffer that needs `Int8` or `Int16`."""
        is_shared = space is Space.WORKGROUP or (space is Space.BUFFER and usage.is_coherent)
        self._sharing = {"NonPrivatePointer": True} if is_shared and ctx.explicit_sharing else {}

    @classmethod
    def of_argument(cls, ctx: Lowering, argument: KernelArgument, type: MemRefType, usage: Usage) -> FlatArray:
        """A buffer may be declared several times over."""
        assert argument.slot
        array, builder = cls(ctx, Space.BUFFER, usage), ctx.builder
        accesses = {array._stored(accessed): op for accessed, op in usage.types.items()} | usage.atomic_types
        # One that is never accessed is still declared, but should not ask anything of the device.
        elements = accesses or [scalar_of(type.element) if scalar_of(type.element).width == 32 else I32]
        for number, element in enumerate(sorted(elements, key=size_bytes)):
            name = f"{argument.name}_{_spell(element)}" if number else argument.name
            with located(accesses[element].location) if accesses else nullcontext():
                data = builder.array_type(ctx.type(element, packed=True), stride=size_bytes(element))
                members = [builder.member(data, name="data", offset=0)]
                array._variables[element] = builder.variable(
                    builder.struct_type(members, name=f"{name}_block", Block=True),
                    "StorageBuffer",
                    name=name,
                    DescriptorSet=argument.slot[0],
                    Binding=argument.slot[1],
                    NonWritable=not argument.written,
                    Aliased=argument.written and len(elements) > 1,
                    Coherent=usage.is_coherent and not ctx.explicit_sharing,
                )
        return array

    @classmethod
    def of_buffer(cls, ctx: Lowering, op: Operation, usage: Usage) -> FlatArray:
        """Each part of a buffer has variables of its own, which tells the driver that the parts do not overlap."""
        type = op.result.typed(MemRefType)
        part = KernelArgument(op.result.name or "temporary", type, (op["set"], op["binding"]), usage.is_written)
        array = cls.of_argument(ctx, part, type, usage)
        array._start = None if constant_of(op.source) == 0 else ctx[op.source]
        return array

    @classmethod
    def of_allocation(cls, ctx: Lowering, op: Operation, usage: Usage) -> FlatArray:
        type, initial = op.result.typed(MemRefType), op["initial"].bits if op.get("initial") else None
        array, builder = cls(ctx, type.space, usage), ctx.builder
        element, table, length = array.lay_out(op)
        if op.result in ctx.pooled:
            array._variables[element], array._offset = ctx.pooled[op.result]
            return array
        if initial:
            is_bool = table.kind == "bool"
            initial = [bool(bits) if is_bool else builder.constant_from_bits(table, bits) for bits in initial]
        storage_class = "Workgroup" if type.space is Space.WORKGROUP else "Private" if initial else "Function"
        array._variables[element] = builder.variable(
            builder.array_type(table, length), storage_class, initializer=initial, name=op.result.name or None
        )
        return array

    def lay_out(self, allocation: Operation) -> tuple[Type, spv.Type, int]:
        """An allocation's element, as accessed and as declared, and its length.

        It is declared once: as vectors if every access is the same vector, and else as scalars.
        """
        type, accessed = allocation.result.typed(MemRefType), {*self.usage.types, *self.usage.atomic_types}
        element = self._stored(accessed.pop() if len(accessed) == 1 and not allocation.get("initial") else type.element)
        if type.space is Space.WORKGROUP and is_narrow(element):
            self._is_packed = _workgroup_bytes(self._ctx.kernel, 4) > PORTABLE.workgroup_bytes
        length = -(-(type.shape[0] or 1) // scalar_slots(element))
        return element, self._ctx.type(element, packed=self._is_packed), length

    def pointer(self, type: Type, at: Sequence[spv.Value]) -> spv.Value:
        if self._offset:
            at = [at[0] + self._offset]
        if self._start is not None:
            at = [self._start * (BUFFER_UNIT_BYTES // size_bytes(type)) + at[0]]
        member = [self._builder.constant(self._builder.u32, 0)] if self.space is Space.BUFFER else []
        return self._ctx.access_chain(self._variables[type], *member, *at)

    def load(self, type: Type, at: Sequence[spv.Value]) -> spv.Value:
        stored = self._stored(type)
        if stored in self._variables:
            value = self._load(self.pointer(stored, at), stored)
        else:
            lanes = [self._load(pointer, scalar_of(stored)) for pointer in self._lanes(stored, at)]
            value = self._builder.construct(self._ctx.type(stored), *lanes)
        return self._convert(value, stored, type)

    def store(self, type: Type, at: Sequence[spv.Value], value: spv.Value) -> None:
        stored = self._stored(type)
        value = self._convert(value, type, stored)
        if stored in self._variables:
            self._store(self.pointer(stored, at), value)
        else:
            for lane, pointer in enumerate(self._lanes(stored, at)):
                self._store(pointer, self._builder.extract(value, lane))

    def _load(self, pointer: spv.Value, type: Type) -> spv.Value:
        return self._resize(self._builder.load(pointer, **self._sharing), self._ctx.type(type))

    def _store(self, pointer: spv.Value, value: spv.Value) -> None:
        self._builder.store(pointer, self._resize(value, pointer.type.element), **self._sharing)

    def _resize(self, value: spv.Value, type: spv.Type) -> spv.Value:
        return value if value.type is type else self._builder.op.UConvert(value, result_type=type)

    def _stored(self, type: Type) -> Type:
        """The type in memory. A buffer keeps booleans as bytes, and compare-and-swap needs integers."""
        scalar = scalar_of(type)
        if scalar.width == 1 and self.space is Space.BUFFER:
            return shaped_like(type, I8)
        # Outside a buffer the layout is ours to choose, so a narrow element can have a word to itself.
        integer = IntegerType(scalar.width if self.space is Space.BUFFER else max(scalar.width, 32))
        return shaped_like(type, integer) if integer in self.usage.atomic_types else type

    def _convert(self, value: spv.Value, source: Type, target: Type) -> spv.Value:
        """Between a type and what is stored for it, which holds its bits at the low end."""
        builder, type = self._builder, self._ctx.type(target)
        old, new = scalar_of(source), scalar_of(target)
        if value.type is type:
            return value
        if new == I1:
            return builder.op.INotEqual(value, builder.constant(value.type, 0))
        if old == I1:
            return builder.select(value, builder.constant(type, 1), builder.constant(type, 0))
        if old.width != new.width:  # An f16, and the word that holds its bits.
            source, target = (each if scalar_of(each) == F16 else shaped_like(each, I16) for each in (source, target))
        return reinterpret(self._ctx, value, source, target)

    def _lanes(self, type: Type, at: Sequence[spv.Value]) -> list[spv.Value]:
        """Pointers to the lanes of a vector, in memory that is declared as scalars."""
        assert isinstance(type, VectorType)
        first = at[0] * scalar_slots(type)
        return [self.pointer(type.element, [first + lane if lane else first]) for lane in range(type.count)]


def workgroup_bytes(kernel: Operation) -> int:
    """How much workgroup memory a kernel takes. Narrow integers have a word each if there is room."""
    return (
        in_words
        if (in_words := _workgroup_bytes(kernel, 4)) <= PORTABLE.workgroup_bytes
        else _workgroup_bytes(kernel, 1)
    )


def _workgroup_bytes(kernel: Operation, least_bytes: int) -> int:
    arrays = (op.result.typed(MemRefType) for op in kernel.walk() if op.name == "spvbin.allocate")
    shared = (array for array in arrays if array.space is Space.WORKGROUP)
    return sum((array.shape[0] or 1) * max(size_bytes(array.element), least_bytes) for array in shared)


def _spell(element: Type) -> str:
    return f"vec{element.count}" if isinstance(element, VectorType) else str(element)
