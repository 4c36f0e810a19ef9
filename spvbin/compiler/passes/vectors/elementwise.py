"""Constants, and operations that treat every lane alike."""

from __future__ import annotations

from spvbin.abi.types import VectorType, scalar_of, shaped_like
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.passes.vectors.lanes import Lanes, piece_types, shape_of
from spvbin.compiler.passes.vectors.unroller import RULES, Unroller


@RULES("arith.constant")
def unroll_constant(u: Unroller, op: Operation) -> Lanes:
    return u.literal(op["value"])


@RULES("ub.poison")
def unroll_poison(u: Unroller, op: Operation) -> Lanes:
    type = op.result.type
    return Lanes.of(shape_of(type), [u.value(op.name, [], piece, **op.attributes) for piece in piece_types(type)])


@RULES("vector.step")
def unroll_step(u: Unroller, op: Operation) -> Lanes:
    type = op.result.typed(VectorType)
    return u.constants(type.shape, range(type.count), type.element)


@RULES("vector.fma")
def unroll_fma(u: Unroller, op: Operation) -> Lanes:
    return u.map("math.fma", *map(u.lanes, op.operands))


@RULES("arith.*", "math.*", "gpu.shuffle", "gpu.rotate", "gpu.subgroup_broadcast", "gpu.subgroup_reduce")
def unroll_elementwise(u: Unroller, op: Operation) -> list[Lanes]:
    """Scalar operands go to every piece, and a scalar result (`gpu.shuffle` has one) comes from the first."""
    vectors = [operand for operand in op.operands if isinstance(operand.type, VectorType)]
    wide = [isinstance(result.type, VectorType) for result in op.results]

    def compute(*pieces: Value) -> list[Value]:
        piece_of = dict(zip(vectors, pieces, strict=True))
        operands = [piece_of.get(operand) or u[operand] for operand in op.operands]
        types = [
            shaped_like(pieces[0].type, scalar_of(result.type)) if is_wide else result.type
            for result, is_wide in zip(op.results, wide, strict=True)
        ]
        return u.op(op.name, operands, types, **op.attributes).results

    results = u.piecewise([u.lanes(vector) for vector in vectors], compute)
    return [lanes if is_wide else Lanes((), lanes.flat[:1]) for lanes, is_wide in zip(results, wide, strict=True)]
