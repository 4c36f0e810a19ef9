"""Says operations across invocations in terms of the few that Vulkan has.

    %sum = gpu.all_reduce add %x    ->    memref.store %x, %shared[%me];  gpu.barrier;  a tree of sums in %shared

What remains works on 32 or 64 bits, as narrower values would need the feature `shaderSubgroupExtendedTypes`:
`gpu.subgroup_reduce` over adjacent lanes, but for the float extremes; `gpu.subgroup_broadcast` from the first active
lane; and `spvbin.shuffle`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod

from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import I32, INDEX, Type
from spvbin.compiler.ir.combining import combiner, neutral
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.rewriter import Rules
from spvbin.compiler.ir.terms import Term, where
from spvbin.compiler.passes.arithmetic.expander import Expander, Expansion
from spvbin.compiler.passes.simplify.evaluate import float_format

_LARGEST_SUBGROUP = 128
_FAN_IN = 4
"""How many partial results an invocation combines between two barriers."""

_FLOAT_EXTREMES = {"minimumf": "minsi", "minnumf": "minsi", "maximumf": "maxsi", "maxnumf": "maxsi"}


class _Collectives(Expander):
    def __init__(self, function: Operation) -> None:
        super().__init__(function, RULES)
        self.workgroup_size = function["known_block_size"]
        self.prologue = Emitter(function.location)
        self.scratches: dict[Type, Value] = {}

    def run(self) -> Operation:
        function = super().run()
        function.body.operations[:0] = self.prologue.block.operations
        return function

    def scratch(self, element: Type) -> Value:
        """Workgroup memory with one element for each invocation."""
        if element not in self.scratches:
            type = MemRefType((prod(self.workgroup_size),), element, memory_space=Space.WORKGROUP.value)
            self.scratches[element] = self.prologue.grouped("memref.alloc", [[], []], [type]).result
            self.scratches[element].name = "partial_results"
        return self.scratches[element]

    def invocation(self) -> Term:
        """This invocation's place in its workgroup."""
        place = Term(self, self.constant(0))
        for axis, size in zip("zyx", self.workgroup_size[::-1], strict=True):
            if size > 1:
                place = place * size + Term(self, self.value("gpu.thread_id", [], INDEX, dimension=axis))
        return place

    def lane(self) -> Term:
        return Term(self, self.value("gpu.lane_id", [], INDEX)).to(I32)


RULES = Rules[_Collectives, Expansion]()


def expand_collectives(function: Operation) -> Operation:
    return _Collectives(function).run()


def _combine(kind: str, a: Term, b: Term) -> Term:
    """One step of a named reduction."""
    return a.arith(combiner(kind, a.scalar), b)


@RULES("gpu.all_reduce")
def _expand_all_reduce(ctx: _Collectives, op: Operation) -> Term:
    """A tree in workgroup memory. It takes any type and operation, and gives the same bits at any subgroup size."""
    (value,) = ctx.terms(op)
    count = prod(ctx.workgroup_size)
    if count == 1:
        return value
    scratch, me = ctx.scratch(value.scalar), ctx.invocation()

    def load(at: Term) -> Term:
        return Term(ctx, ctx.value("memref.load", [scratch, at.value], value.scalar))

    def store(total: Term) -> None:
        ctx.op("memref.store", [total.value, scratch, me.value])

    def add(total: Term, at: Term) -> list[Value]:
        if op.get("op"):
            return [_combine(op["op"], total, load(at)).value]
        return ctx.inline(op.body, [total.value, load(at).value])

    def gather(first: Term, stride: int, count: int) -> Term:
        total = load(first)
        for offset in range(stride, count, stride):
            step = partial(add, total, first + offset)
            fits = offset + stride <= count
            (result,) = step() if fits else ctx.if_((first < count - offset).value, step, partial(list, [total.value]))
            total = Term(ctx, result)
        return total

    def shrink(stride: int, count: int) -> None:
        store(gather(me, stride, count))

    store(value)
    ctx.op("gpu.barrier")
    while count > _FAN_IN:
        stride = -(-count // _FAN_IN)
        ctx.if_((me < stride).value, partial(shrink, stride, count))
        ctx.op("gpu.barrier")
        count = stride
    total = gather(me.like(0), 1, count)
    ctx.op("gpu.barrier")  # The next reduction must not overwrite what a slower invocation has yet to read.
    return total


@RULES("gpu.subgroup_reduce")
def _expand_subgroup_reduce(ctx: _Collectives, op: Operation) -> Term:
    (value,) = ctx.terms(op)
    kind, size, stride = op["op"], op.get("cluster_size"), op.get("cluster_stride", 1)
    if size == 1:
        return value
    if size and size * stride > _LARGEST_SUBGROUP:
        raise op.error(f"this cluster spans {size * stride} lanes, and no subgroup has more than {_LARGEST_SUBGROUP}")

    def reduce(kind: str, x: Term) -> Term:
        if stride == 1:
            return _reduce_adjacent(kind, x, size)
        return _reduce_by_turns(kind, x, size, stride, ctx.lane())

    wide = value.widened(signed=kind.endswith("si"))
    total = _reduce_extreme(kind, wide, reduce) if kind in _FLOAT_EXTREMES else reduce(kind, wide)
    return total.to(value.scalar)


def _reduce_extreme(kind: str, x: Term, reduce: Callable[[str, Term], Term]) -> Term:
    """Reduce integers that sort as the floats do, since the float instructions mind neither -0.0 nor every NaN.

    A NaN becomes the integer that always wins or always loses. Both are the keys of NaNs.
    """
    sign = float_format(x.scalar).sign_bit

    def key(bits: Term) -> Term:  # Its own inverse.
        return bits ^ bits.arith("shrsi", x.width - 1) >> 1

    nan = -sign if kind in ("minimumf", "maxnumf") else sign - 1
    return key(reduce(_FLOAT_EXTREMES[kind], where(x.is_nan, nan, key(x.bits)))).as_float


def _reduce_adjacent(kind: str, x: Term, size: int | None) -> Term:
    return x.apply("gpu.subgroup_reduce", to=None, op=kind, **{"cluster_size": size} if size else {})


def _reduce_by_turns(kind: str, x: Term, size: int, stride: int, lane: Term) -> Term:
    """Interleaved clusters take turns, while the other lanes offer a value that changes nothing.

    Shuffles would be quicker, but need every lane to be active, and an application need not ask for full subgroups.
    """
    total = x
    for turn in range(stride):
        is_mine = (lane & stride - 1).equals(turn)
        total = where(is_mine, _reduce_adjacent(kind, where(is_mine, x, neutral(kind, x.scalar)), size * stride), total)
    return total


def _shuffle(x: Term, operand: Term, mode: str = "idx") -> Term:
    return x.widened().apply("spvbin.shuffle", operand, mode=mode).to(x.scalar)


@RULES("gpu.shuffle")
def _expand_shuffle(ctx: _Collectives, op: Operation) -> Expansion:
    value, offset, width = ctx.terms(op)
    mode, lane = op["mode"], ctx.lane()
    source = offset if mode == "idx" else lane.arith({"xor": "xori", "up": "subi", "down": "addi"}[mode], offset)
    is_butterfly = mode == "xor" and offset.constant is not None
    shuffled = _shuffle(value, offset, "xor") if is_butterfly else _shuffle(value, source)
    return shuffled, lane.compare("ult", width) & source.compare("ult", width)


@RULES("gpu.rotate")
def _expand_rotate(ctx: _Collectives, op: Operation) -> Expansion:
    (value,) = ctx.terms(op)
    lane, width = ctx.lane(), op["width"]
    return _shuffle(value, lane + op["offset"] & width - 1 | lane & -width), lane < width


@RULES("gpu.subgroup_broadcast")
def _expand_subgroup_broadcast(ctx: _Collectives, op: Operation) -> Term:
    value, *lane = ctx.terms(op)
    if lane:  # OpGroupNonUniformBroadcast would need a constant lane before SPIR-V 1.5.
        return _shuffle(value, lane[0])
    return value.widened().apply(op.name, **op.attributes).to(value.scalar)
