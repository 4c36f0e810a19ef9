"""Exact integer expressions that the host evaluates: a program's grids, trip counts and sizes.

As in an affine map, `s3` is a kernel's fourth quantity, and `d0` the counter of the outermost loop of steps.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from spvbin.abi.expr import AffineExpr, Atom, Division, Variable

MAX_DEPTH = 100


class Applied(NamedTuple):
    """One of `OPERATORS` and its operands. `apply` makes these."""

    operator: str
    operands: tuple[IntegerExpr, ...]


IntegerExpr: TypeAlias = int | Variable | Applied

OPERATORS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    # Division rounds down, and by zero gives zero, so that every expression has a value.
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    # The signed number of `width` bits that has the same low bits. The width is a literal.
    "wrap": lambda a, width: (a + 2 ** (width - 1)) % 2**width - 2 ** (width - 1),
    "min": min,
    "max": max,
    "lt": lambda a, b: int(a < b),
    "le": lambda a, b: int(a <= b),
    "eq": lambda a, b: int(a == b),
    "ne": lambda a, b: int(a != b),
    "select": lambda condition, a, b: a if condition else b,
}
"""`select` takes three operands, and the others two."""

_RIGHT_IDENTITIES = ("add", 0), ("sub", 0), ("mul", 1), ("floordiv", 1)


def apply(name: str, *operands: IntegerExpr) -> IntegerExpr:
    """The operator on its operands, with what is constant or trivial worked out."""
    if all(isinstance(operand, int) for operand in operands):
        return OPERATORS[name](*operands)
    *_, x, y = operands
    if name == "select" and isinstance(operands[0], int):
        return x if operands[0] else y
    if (name, y) in _RIGHT_IDENTITIES or (x == y and name in ("min", "max", "select")):
        return x
    if (name, x) in (("add", 0), ("mul", 1)):
        return y
    if name in ("min", "max") and isinstance(x, Applied) and x.operator == name and y in x.operands:
        return x
    if name == "mul" and 0 in operands:
        return 0
    if name == "add" and isinstance(y, int) and y < 0:
        return Applied("sub", (x, -y))
    return Applied(name, operands)


def ceildiv(dividend: IntegerExpr, divisor: IntegerExpr) -> IntegerExpr:
    """For a positive divisor."""
    return apply("floordiv", apply("add", dividend, apply("sub", divisor, 1)), divisor)


def combine(name: str, operands: Sequence[IntegerExpr]) -> IntegerExpr:
    """An associative operator on one or more operands, as a shallow tree."""
    if (half := len(operands) // 2) == 0:
        return operands[0]
    return apply(name, combine(name, operands[:half]), combine(name, operands[half:]))


def from_affine(expr: AffineExpr, of_atom: Callable[[Any], IntegerExpr] = lambda variable: variable) -> IntegerExpr:
    def factor(atom: Atom) -> IntegerExpr:
        if not isinstance(atom, Division):
            return of_atom(atom)
        sides = from_affine(atom.dividend, of_atom), from_affine(atom.divisor, of_atom)
        return ceildiv(*sides) if atom.kind == "ceildiv" else apply(atom.kind, *sides)

    def total(sign: int) -> IntegerExpr:
        terms = sorted(expr.terms.items(), key=lambda term: not term[0])
        return combine("add", [0, *(combine("mul", [*map(factor, p), c * sign]) for p, c in terms if c * sign > 0)])

    return apply("sub", total(1), total(-1))


def evaluate(expr: IntegerExpr, quantities: Sequence[Any], counters: Sequence[int] = ()) -> int:
    if isinstance(expr, Applied):
        return OPERATORS[expr.operator](*[evaluate(operand, quantities, counters) for operand in expr.operands])
    if isinstance(expr, Variable):
        return int((quantities if expr.kind == "s" else counters)[expr.position])
    return expr


def variables_in(expr: IntegerExpr) -> Iterator[Variable]:
    if isinstance(expr, Applied):
        for operand in expr.operands:
            yield from variables_in(operand)
    elif isinstance(expr, Variable):
        yield expr


def substitute(expr: IntegerExpr, meanings: Mapping[Variable, IntegerExpr]) -> IntegerExpr:
    """With these variables replaced, and what that makes constant worked out."""
    if isinstance(expr, Applied):
        return apply(expr.operator, *(substitute(operand, meanings) for operand in expr.operands))
    return meanings.get(expr, expr) if isinstance(expr, Variable) else expr


def to_record(expr: IntegerExpr) -> object:
    """As JSON: `["add", "s0", 1]`."""
    if isinstance(expr, Applied):
        return [expr.operator, *map(to_record, expr.operands)]
    return str(expr) if isinstance(expr, Variable) else expr


def from_record(record: object, quantities: Sequence[bool], counter_count: int = 0, depth: int = 0) -> IntegerExpr:
    """`quantities` says of each whether it is an integer, and so may be named."""
    match record:
        case int() if type(record) is int and -(2**63) <= record < 2**63:
            return record
        case str() if re.fullmatch(r"[sd][0-9]{1,9}", record):
            kind, position = record[0], int(record[1:])
            if position < counter_count if kind == "d" else position < len(quantities) and quantities[position]:
                return Variable(kind, position)
        case [str(name), *operands] if name in OPERATORS and len(operands) == 2 + (name == "select"):
            if depth < MAX_DEPTH and (name != "wrap" or operands[1] in range(1, 65)):
                return Applied(name, tuple(from_record(one, quantities, counter_count, depth + 1) for one in operands))
    raise ValueError("an integer expression is malformed")
