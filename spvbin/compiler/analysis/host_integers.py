"""The integers of a function that the host can work out before anything runs, as exact expressions.

They follow from the integer arguments, the memrefs' sizes and the counters of the loops that the host itself runs.
Arithmetic wraps around as on the device, except that `index` arithmetic is trusted not to overflow on its way to a size
or a loop's bound. No such promise covers the condition of a branch.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property, partial
from typing import Any

from spvbin.abi.expr import AffineExpr, Variable
from spvbin.abi.integers import Applied, IntegerExpr, apply, ceildiv, from_affine, substitute, variables_in
from spvbin.abi.types import I1, INDEX, IndexType, IntegerType, scalar_of
from spvbin.compiler.analysis.arithmetic import CASTS, RING, Memo
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.intervals import Interval, cannot_wrap
from spvbin.compiler.analysis.views import Extent, size_asked_by, sizes_of, unknowns_in
from spvbin.compiler.ir.accessors import ForLoop, sides_of
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.signature import host_symbols, results_of

_Compute = Callable[..., IntegerExpr | None]

_CHOICES = "arith.select", "scf.if"
_MAX_NODES = 400
_MAX_DEPTH = 50
_COUNTER = "counter"
"""The kind of a variable that stands for a block argument, until a caller says whether the host knows it."""


class HostIntegers:
    """An integer is read as signed, and an `i1` as 0 or 1. The function may grow while this is in use."""

    def __init__(self, function: Operation, facts: Facts | None = None, *, for_conditions: bool = False) -> None:
        self.facts = facts or Facts.of(function)
        self._function, self._for_conditions = function, for_conditions
        self._known: Memo[Value | Extent, IntegerExpr | None] = Memo(self._inputs, self._bounded)
        given: dict[Any, IntegerExpr] = {key: from_affine(symbol) for key, symbol in host_symbols(function).items()}
        self.sizes = {expr for key, expr in given.items() if isinstance(key, Extent)}
        """The variables that are sizes of arguments, and so are never negative."""
        for memref, (sizes, _) in results_of(function).items():
            given |= {Extent(memref, axis): size for axis, size in enumerate(sizes)}
        self._known.update({key: expr for key, expr in given.items() if isinstance(key, Extent) or _is_integer(key)})

    def knows(self, value: Value, counters: Collection[Value] = ()) -> bool:
        """Whether the host can compute `value`, if it runs the loops that have these counters."""
        return self.expression(value, dict.fromkeys(counters, Variable("d", 0))) is not None

    def expression(self, value: Value, counters: Mapping[Value, IntegerExpr] = {}) -> IntegerExpr | None:
        return _with_counters(self._known[value], counters)

    def condition(self, value: Value, counters: Mapping[Value, IntegerExpr] = {}) -> IntegerExpr | None:
        """Like `expression`, for what a branch goes by."""
        return self._conditions.expression(value, counters)

    @cached_property
    def _conditions(self) -> HostIntegers:
        return self if self._for_conditions else HostIntegers(self._function, self.facts, for_conditions=True)

    def size(self, memref: Value, axis: int) -> IntegerExpr | None:
        return _with_counters(self._of_affine(sizes_of(memref)[axis]), {})

    def enters(self, op: Operation, block: Block, counters: Mapping[Value, IntegerExpr] = {}) -> IntegerExpr | None:
        """1 if a branch or a loop runs this block of its own at all, and otherwise 0."""
        if op.name == "scf.if" and (condition := self.condition(op.condition, counters)) is not None:
            return condition if block is op.body else apply("eq", condition, 0)
        if op.name != "scf.for" or (loop := ForLoop.of(op)).is_unsigned:
            return None
        lower, upper = self.expression(loop.lower, counters), self.expression(loop.upper, counters)
        return None if lower is None or upper is None else apply("lt", lower, upper)

    def upper_bound(self, value: Value) -> IntegerExpr | None:
        """What `value` is at most in any round of any loop."""
        if (exact := self.expression(value)) is not None:
            return exact
        size = size_asked_by(value)
        is_plain = size is not None and all(isinstance(atom, Value) for atom in unknowns_in(size))
        with self.facts.at(value):
            expr = size.substitute(self.facts.unwrapped) if size and is_plain else self.facts.unwrapped(value)
            bound = self.facts.upper_bound(expr, self.knows)
        return None if bound is None else self._of_affine(bound)

    def _of_affine(self, expr: AffineExpr) -> IntegerExpr | None:
        parts: dict[Any, Any] = {atom: self._known[atom] for atom in unknowns_in(expr)}
        return None if None in parts.values() else from_affine(expr, parts.__getitem__)

    def _restated(self, value: Value) -> AffineExpr | None:
        """A size, or a sum or product, in terms of earlier numbers."""
        if not _is_integer(value) or value.type == I1:
            return None
        if not value.made_by(*RING):
            return size_asked_by(value)
        expr = (self.facts.index_polynomial if value.type == INDEX else self.facts.polynomial)(value)
        return None if expr.atom is value else expr

    def _inputs(self, number: Value | Extent) -> Iterable[Value | Extent]:
        if isinstance(number, Extent):
            return unknowns_in(*_sizes_chosen(number)) if number.memref.made_by(*_CHOICES) else ()
        if (expr := self._restated(number)) is not None:
            return unknowns_in(expr)
        return number.definition.operands if number.definition and number.definition.name in _RULES else ()

    def _bounded(self, number: Value | Extent) -> IntegerExpr | None:
        expr = self._extent(number) if isinstance(number, Extent) else self._value(number)
        nodes, depth = _measure(expr)
        return expr if nodes <= _MAX_NODES and depth <= _MAX_DEPTH else None

    def _extent(self, extent: Extent) -> IntegerExpr | None:
        if not (choice := extent.memref.made_by(*_CHOICES)):
            return None
        first, second = map(self._of_affine, _sizes_chosen(extent))
        condition = 1 if first == second else self._conditions._known[choice.condition]
        return (
            None if condition is None or first is None or second is None else apply("select", condition, first, second)
        )

    def _value(self, value: Value) -> IntegerExpr | None:
        if not _is_integer(value):
            return None
        if not (op := value.definition):
            return Variable(_COUNTER, value.serial)
        if (number := constant_of(value)) is not None:
            return int(number)
        if (expr := self._restated(value)) is not None:
            is_hash = any(abs(factor) >= 2**32 for product, factor in expr.terms.items() if product)
            if is_hash or (found := self._of_affine(expr)) is None:
                return None
            return self._fitted(found, value, is_polynomial=bool(value.made_by(*RING)))
        operands = [self._known[operand] for operand in self._inputs(value)]
        if op.name not in _RULES or None in operands or len(op.results) > 1:
            return None
        return _RULES[op.name](self, op, *operands)

    def _fitted(self, expr: IntegerExpr, value: Value, *, is_polynomial: bool = False) -> IntegerExpr:
        """`expr` is the value before it wraps around. In a polynomial, its operands have not wrapped either."""
        facts, op, width = self.facts, value.definition, scalar_of(value.type).width
        if width == 1:
            return apply("mod", expr, 2)
        if value.type == INDEX and not self._for_conditions:
            return expr
        if self._for_conditions and not Interval.of(INDEX).holds(facts.interval(value)):
            is_exact = False  # A kernel that repeats the test must learn that it takes 64 bits.
        elif is_polynomial:
            is_exact = facts.expanded(value) == facts[value]
        else:
            is_exact = bool(op and cannot_wrap(op)) or facts.interval(value) != Interval.of(value.type)
        return expr if is_exact else apply("wrap", expr, width)

    def _unsigned(self, expr: IntegerExpr, value: Value) -> IntegerExpr | None:
        width = scalar_of(value.type).width
        with self.facts.at(value):  # The answer is kept, so it must not rest on the conditions around whoever asks.
            number = self.facts[value] if self._for_conditions else self.facts.unwrapped(value)
            if width == 1 or self.facts.proves(number):
                return expr
        return apply("mod", expr, 2**width) if width <= 32 else None

    def _on_signed(self, op: Operation, *operands: IntegerExpr, compute: _Compute) -> IntegerExpr | None:
        if op.name == "arith.maxsi" and operands[0] in self.sizes and operands[1] == 0:
            return operands[0]
        if op.name in _SAME_IF_NONNEGATIVE and self.facts.is_nonnegative(*op.operands):
            return apply(_SAME_IF_NONNEGATIVE[op.name], *operands)
        return None if op.left.type == I1 else compute(*operands)

    def _on_unsigned(self, op: Operation, *operands: IntegerExpr, compute: _Compute) -> IntegerExpr | None:
        numbers = [*map(self._unsigned, operands, op.operands)]
        if None in numbers or (found := compute(*numbers)) is None:
            return None
        width = scalar_of(op.result.type).width
        fits = width == 1 or numbers == [*operands] or self.facts.is_nonnegative(op.result)
        return found if fits else apply("wrap", found, width)

    def _cast(self, op: Operation, source: IntegerExpr) -> IntegerExpr | None:
        before, after = scalar_of(op.source.type), scalar_of(op.result.type)
        if op.name == "builtin.unrealized_conversion_cast":
            is_unsigned = before == IntegerType(before.width, "u")
            if after != IntegerType(before.width) or (is_unsigned and before.width == 64):
                return None
            return apply("wrap", source, after.width) if is_unsigned else source
        if after.width > before.width and op.name.endswith("ui"):
            return self._unsigned(source, op.source)
        if after.width >= before.width:
            return apply("sub", 0, source) if before == I1 else source
        return self._fitted(source, op.result)

    def _compare(self, op: Operation, left: IntegerExpr, right: IntegerExpr) -> IntegerExpr | None:
        predicate = op["predicate"]
        if predicate in ("eq", "ne"):
            return apply(predicate, left, right)

        def compute(a: IntegerExpr, b: IntegerExpr) -> IntegerExpr:
            return apply(f"l{predicate[2]}", *((a, b) if predicate[1] == "l" else (b, a)))

        return (self._on_signed if predicate[0] == "s" else self._on_unsigned)(op, left, right, compute=compute)

    def _bitwise(self, op: Operation, left: IntegerExpr, right: IntegerExpr) -> IntegerExpr | None:
        if op.result.type == I1:
            return apply({"arith.andi": "min", "arith.ori": "max", "arith.xori": "ne"}[op.name], left, right)
        if op.name != "arith.andi" and right == 0:
            return left
        if op.name == "arith.xori" and right == -1:
            return apply("sub", -1, left)
        if op.name != "arith.andi" or not isinstance(right, int):
            return None
        if right >= 0:
            return apply("mod", left, right + 1) if (right + 1).bit_count() == 1 else None
        return apply("mul", apply("floordiv", left, -right), -right) if right.bit_count() == 1 else None

    def _ring(self, op: Operation, left: IntegerExpr, right: IntegerExpr) -> IntegerExpr | None:
        """Where the polynomial has grown too large to be kept."""
        return self._fitted(apply(op.name.removeprefix("arith.")[:3], left, right), op.result)


def _truncating_division(left: IntegerExpr, right: IntegerExpr) -> IntegerExpr:
    differ = apply("ne", apply("lt", left, 0), apply("lt", right, 0))
    return apply("select", differ, _ceiling_division(left, right), apply("floordiv", left, right))


def _ceiling_division(left: IntegerExpr, right: IntegerExpr) -> IntegerExpr:
    if isinstance(right, int) and right > 0:
        return ceildiv(left, right)
    return apply("sub", 0, apply("floordiv", apply("sub", 0, left), right))


def _shift_right(left: IntegerExpr, right: IntegerExpr) -> IntegerExpr | None:
    return apply("floordiv", left, 1 << right) if isinstance(right, int) and 0 <= right < 63 else None


_SIGNED: dict[str, _Compute] = {
    "arith.minsi": partial(apply, "min"),
    "arith.maxsi": partial(apply, "max"),
    "arith.floordivsi": partial(apply, "floordiv"),
    "arith.ceildivsi": _ceiling_division,
    "arith.divsi": _truncating_division,
    "arith.remsi": lambda a, b: apply("sub", a, apply("mul", _truncating_division(a, b), b)),
    "arith.shrsi": _shift_right,
}
_SAME_IF_NONNEGATIVE = {"arith.divsi": "floordiv", "arith.remsi": "mod"}
_UNSIGNED: dict[str, _Compute] = {
    "arith.minui": partial(apply, "min"),
    "arith.maxui": partial(apply, "max"),
    "arith.divui": partial(apply, "floordiv"),
    "arith.ceildivui": ceildiv,
    "arith.remui": partial(apply, "mod"),
    "arith.shrui": _shift_right,
}
_RULES: dict[str, _Compute] = {
    **{name: partial(HostIntegers._on_signed, compute=compute) for name, compute in _SIGNED.items()},
    **{name: partial(HostIntegers._on_unsigned, compute=compute) for name, compute in _UNSIGNED.items()},
    **dict.fromkeys((*CASTS, "builtin.unrealized_conversion_cast"), HostIntegers._cast),
    **{f"arith.{name}": HostIntegers._bitwise for name in ("andi", "ori", "xori")},
    **{f"arith.{name}": HostIntegers._ring for name in ("addi", "subi", "muli")},
    "arith.cmpi": HostIntegers._compare,
    "math.absi": lambda self, op, number: self._fitted(apply("max", number, apply("sub", 0, number)), op.result),
    "arith.select": lambda _, __, *operands: apply("select", *operands),
}


def _is_integer(value: object) -> bool:
    return isinstance(value, Value) and isinstance(value.type, IntegerType | IndexType)


def _sizes_chosen(extent: Extent) -> list[AffineExpr]:
    """What it is if the condition holds, and if not."""
    return [sizes_of(side)[extent.axis] for side in sides_of(extent.memref)]


def _measure(expr: IntegerExpr | None) -> tuple[int, int]:
    """The number of its nodes, and its depth."""
    if not isinstance(expr, Applied):
        return 1, 0
    nodes, depths = zip(*map(_measure, expr.operands), strict=True)
    return 1 + sum(nodes), 1 + max(depths)


def _with_counters(expr: IntegerExpr | None, counters: Mapping[Value, IntegerExpr]) -> IntegerExpr | None:
    given = {Variable(_COUNTER, counter.serial): meaning for counter, meaning in counters.items()}
    if expr is None or any(one.kind == _COUNTER and one not in given for one in variables_in(expr)):
        return None
    return substitute(expr, given) if given else expr
