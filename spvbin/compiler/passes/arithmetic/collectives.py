"""Says operations across invocations in terms of the few that Vulkan has.

    %sum = gpu.all_reduce add %x    ->    memref.store %x, %shared[%me];  gpu.barrier;  a tree of sums in %shared

What remains works on 32 or 64 bits, as narrower values would need the feature `shaderSubgroupExtendedTypes`:
`gpu.subgroup_reduce` over adjacent lanes, but for the float extremes; `gpu.subgroup_broadcast` from the first active
lane; and `spvbin.shuffle`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from spvbin.abi.types import I32, INDEX
from spvbin.compiler.ir.combining import combiner, neutral
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.rewriter import Rules
from spvbin.compiler.ir.terms import Term, where
from spvbin.compiler.passes.arithmetic.expander import Expander, Expansion
from spvbin.compiler.passes.arithmetic.teams import Exchange, Team
from spvbin.compiler.passes.simplify.evaluate import float_format

_LARGEST_SUBGROUP = 128

_FLOAT_EXTREMES = {"minimumf": "minsi", "minnumf": "minsi", "maximumf": "maxsi", "maxnumf": "maxsi"}


class _Collectives(Expander):
    def __init__(self, function: Operation) -> None:
        super().__init__(function, RULES)
        self.workgroup_size = function["known_block_size"]
        self.exchange = Exchange(Block())

    def run(self) -> Operation:
        function = super().run()
        function.body.operations[:0] = self.exchange.home.operations
        return function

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


@RULES("gpu.all_reduce")
def _expand_all_reduce(ctx: _Collectives, op: Operation) -> Term:
    def combine(total: Sequence[Value], part: Sequence[Value]) -> Sequence[Value]:
        if op.get("op"):
            return [ctx.arith(combiner(op["op"], op.result.type), *total, *part)]
        return ctx.inline(op.body, [*total, *part])

    team = Team(ctx, ctx.exchange, ctx.invocation().value, prod(ctx.workgroup_size))
    return Term(ctx, *team.reduce(ctx.operands(op), combine))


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
