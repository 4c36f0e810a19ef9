"""Masks: as vectors of `i1`, as guards for accesses, and around an operation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import product
from operator import lt

from spvbin.abi.types import I1
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.passes.vectors.guards import Guard, all_of, exceeding
from spvbin.compiler.passes.vectors.lanes import Lanes, positions, shape_of
from spvbin.compiler.passes.vectors.unroller import RULES, Unroller


@RULES("vector.constant_mask")
def unroll_constant_mask(u: Unroller, op: Operation) -> Lanes:
    shape = shape_of(op.result.type)
    return u.constants(shape, [all(map(lt, at, op["mask_dim_sizes"])) for at in positions(shape or (1,))], I1)


@RULES("vector.create_mask")
def unroll_create_mask(u: Unroller, op: Operation) -> Lanes:
    shape = shape_of(op.result.type) or (1,)
    tests = []
    for axis, (size, bound) in enumerate(zip(shape, op.operands, strict=True)):
        steps, bounds = u.constants((size,), range(size)), u.lanes(bound).broadcast((size,))
        tests.append(u.map("arith.cmpi", steps, bounds, element=I1, predicate="slt").spread(shape, [axis]))
    return Lanes(shape_of(op.result.type), reduce(lambda left, right: u.map("arith.andi", left, right), tests).flat)


@RULES("vector.mask")
def unroll_mask(u: Unroller, op: Operation) -> list[Lanes]:
    """The rule of the masked operation heeds `u.mask`."""
    mask, *passthru = op.operands
    masked = op.body.operations[:-1]
    u.mask = mask
    u.visit(masked)
    u.mask = None
    results = [u.lanes(value) for value in op.body.terminator.operands]
    if not passthru:
        return results
    (result,), chosen = results, u.lanes(mask)
    if masked and masked[0].name == "vector.transfer_read":
        order = memory_order(masked[0])
        chosen = chosen.spread(result.shape, order)
    if chosen.shape != result.shape:
        raise op.error(f"a passthru needs a mask in the shape of the result, not {mask.type}")
    return [u.choose(chosen, result, u.lanes(passthru[0]))]


def memory_order(transfer: Operation) -> list[int]:
    """The dimensions of a transfer's vector that are no broadcasts, in the memref's order, as its mask has them."""
    followed = {dim: axis for axis, dim in enumerate(transfer["permutation_map"].projection) if dim is not None}
    return [followed[dim] for dim in sorted(followed)]


def mask_guards(u: Unroller, mask: Value, depth: int = 3) -> list[Guard | None]:
    """A guard for each lane. Those of a `create_mask` compare its bounds, so that one test can settle many."""
    op = mask.definition
    if op and op.name == "vector.create_mask":
        sides = zip(op.operands, shape_of(mask.type) or (1,), strict=True)
        return box_guards([exceeding(u, u[bound], u.facts[bound], range(size)) for bound, size in sides])
    if op and op.name == "arith.andi" and depth:
        return list(map(all_of, zip(*(mask_guards(u, operand, depth - 1) for operand in op.operands), strict=True)))
    known = ((lane, constant_of(lane.value)) for lane in u.lanes(mask).flat)
    return [{lane: 0} if bit is None else {} if bit else None for lane, bit in known]


def box_guards(sides: Sequence[Sequence[Guard | None]]) -> list[Guard | None]:
    """A guard for each lane, from one for each index along each dimension."""
    return [all_of(guards) for guards in product(*sides)]
