"""The rewriter that the rules share: it keeps each vector's lanes, and packs them into native values on demand."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import INDEX, Type, VectorType, dtype_of, scalar_of
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.rewriter import Replacement, Rewriter, Rules
from spvbin.compiler.passes.vectors.lanes import Lane, Lanes, Piece, Shape, lanes_of, native_type, piece_types, shape_of
from spvbin.errors import SpvbinError

MAX_LANES = 4096

RULES: Rules[Unroller, Lanes | Sequence[Lanes] | None] = Rules()
"""A rule gives the lanes of each result. `arith.*` and `math.*` stand for the rest of their dialects."""


class Unroller(Rewriter):
    def __init__(self, function: Operation) -> None:
        super().__init__(function)
        self.facts = Facts.of(function)
        self.mask: Value | None = None
        """The mask of the `vector.mask` around the operation in hand."""
        self._vectors: dict[Value, Lanes] = {}
        self._packed: ChainMap[Piece, Value] = ChainMap()
        self._scratches: dict[tuple[Type, str], Operation] = {}

    def run(self) -> Operation:
        function = super().run()
        function.body.operations[:0] = self._scratches.values()
        return function

    def scratch(self, count: int, element: Type, role: str = "data") -> Value:
        """Private memory that holds lanes during one access, and that other accesses share. It grows to the largest."""
        type = MemRefType((count,), element)
        allocation = Operation("memref.alloca", self.location, types=[type], segments=[0, 0])
        memory = self._scratches.setdefault((element, role), allocation).result
        memory.type = max(memory.typed(MemRefType), type, key=lambda each: each.shape)
        return memory

    def rewrite(self, op: Operation) -> Replacement:
        dialect = op.name.partition(".")[0]
        vectors = [value.type for value in (*op.operands, *op.results) if isinstance(value.type, VectorType)]
        if not vectors and dialect != "vector":
            return self.copy(op).results
        for type in vectors:
            _check(type)
        rule = RULES.get(op.name) or RULES.get(f"{dialect}.*")
        if rule is None:
            raise SpvbinError(f"{op.name} is not supported" + ("" if dialect == "vector" else f" on {vectors[0]}"))
        with self.facts.at(op):
            results = rule(self, op)
        if results is not None:
            self.define(op.results, [results] if isinstance(results, Lanes) else results)
        return None

    def __getitem__(self, old: Value) -> Value:
        if old.made_by("vector.type_cast"):
            raise SpvbinError("the result of vector.type_cast can only be loaded from and stored to")
        return super().__getitem__(old)

    def lanes(self, old: Value) -> Lanes:
        """The lanes of a vector or scalar of the original function."""
        return self._vectors[old] if isinstance(old.type, VectorType) else Lanes.scalar(self[old])

    def define(self, olds: Sequence[Value], news: Sequence[Lanes]) -> None:
        for old, lanes in zip(olds, news, strict=True):
            if not isinstance(old.type, VectorType):
                self.bind([old], [self.pack(lanes.flat)])
                continue
            self._vectors[old] = lanes
            for value, _ in lanes.flat:
                value.name = value.name or old.name

    def unrolled(self, olds: Iterable[Value]) -> list[Value]:
        """The new values for `olds`, with each vector's native pieces in its place."""
        return [self.pack(piece) for old in olds for piece in self.lanes(old).pieces()]

    def regroup(self, olds: Sequence[Value], pieces: Iterable[Value]) -> list[Lanes]:
        """The inverse of `unrolled`."""
        rest = iter(pieces)
        return [Lanes.of(shape_of(old.type), [next(rest) for _ in piece_types(old.type)]) for old in olds]

    def copy_block(self, block: Block) -> Block:
        arguments = [Value(type) for argument in block.arguments for type in piece_types(argument.type)]
        with self.inside(Block(arguments)) as copy:
            self.define(block.arguments, self.regroup(block.arguments, arguments))
            self.visit(block.operations)
        return copy

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer = self._packed
        self._packed = outer.new_child()  # What is packed in a block cannot be used after it.
        with super().inside(block):
            yield block
        self._packed = outer

    def pack(self, piece: Piece) -> Value:
        """A scalar or native vector that holds these lanes, by the cheapest means."""
        if piece == lanes_of(piece[0].value):
            return piece[0].value
        if piece not in self._packed:
            self._packed[piece] = self._assemble(piece)
        return self._packed[piece]

    def _assemble(self, piece: Piece) -> Value:
        sources = list(dict.fromkeys(lane.value for lane in piece))
        first, last = sources[0], sources[-1]
        type = native_type(len(piece), scalar_of(first.type))
        if all(constant_of(source) is not None for source in sources):
            bits = tuple(value.definition["value"].bits[0] for value, _ in piece if value.definition)
            return self._constant(type, bits if len(set(bits)) > 1 else bits[:1])
        if len(piece) == 1:
            return self.value("vector.extract", [first], type, static_position=(piece[0].number,))
        if len(sources) <= 2 and all(isinstance(source.type, VectorType) for source in sources):
            mask = tuple(number + (0 if value is first else len(lanes_of(first))) for value, number in piece)
            return self.value("vector.shuffle", [first, last], type, mask=mask)
        if len(set(piece)) == 1:
            return self.value("vector.broadcast", [first], type)
        return self.value("vector.from_elements", [self.pack((lane,)) for lane in piece], type)

    def _constant(self, type: Type, bits: tuple[int, ...]) -> Value:
        return self.value("arith.constant", [], type, value=Constant(type, bits))

    def constants(self, shape: Shape, numbers: Iterable[float], element: Type = INDEX) -> Lanes:
        return self.literal(Constant.of(numbers, VectorType(shape, element)))

    def literal(self, constant: Constant) -> Lanes:
        element, shape = scalar_of(constant.type), shape_of(constant.type)
        scalars = {bits: Lane(self._constant(element, (bits,))) for bits in dict.fromkeys(constant.bits)}
        lanes = [scalars[bits] for bits in constant.bits]
        return Lanes(shape, lanes) if len(lanes) > 1 else Lanes((), lanes).broadcast(shape)

    def piecewise(self, operands: Sequence[Lanes], compute: Callable[..., Sequence[Value]]) -> list[Lanes]:
        """Apply `compute` to corresponding pieces of equal shapes, and gather each of its results.

        Repeated pieces are computed once, and pieces that only repeat one lane are computed as scalars.
        """
        done: dict[tuple[Piece, ...], list[Piece]] = {}
        results = []
        for pieces in zip(*(operand.pieces() for operand in operands), strict=True):
            if pieces not in done:
                repeats = len(pieces[0]) if all(len(set(piece)) == 1 for piece in pieces) else 1
                values = compute(*(self.pack(piece[::repeats]) for piece in pieces))
                done[pieces] = [lanes_of(value) * repeats for value in values]
            results.append(done[pieces])
        columns = zip(*results, strict=True)
        return [Lanes(operands[0].shape, (lane for piece in column for lane in piece)) for column in columns]

    def map(self, name: str, *operands: Lanes, element: Type | None = None, **attributes: Any) -> Lanes:
        """An elementwise operation, whose result by default has the last operand's element type."""

        def compute(*values: Value) -> list[Value]:
            type = native_type(len(lanes_of(values[0])), element or operands[-1].element)
            return [self.value(name, values, type, **attributes)]

        return self.piecewise(operands, compute)[0]

    def choose(self, condition: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
        """`arith.select`, under a mask or a scalar condition."""
        if condition.shape:
            return self.map("arith.select", condition, if_true, if_false)
        scalar = self.pack(condition.flat)
        return self.piecewise([if_true, if_false], lambda yes, no: [self.select(scalar, yes, no)])[0]


def _check(type: VectorType) -> None:
    dtype_of(type)
    if not 0 < type.count <= MAX_LANES:
        raise SpvbinError(f"{type} has {type.count} lanes, and the limit is {MAX_LANES}; loop over smaller vectors")
