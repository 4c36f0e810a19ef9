"""Values with Python's operators, so that an expansion reads as the formula that it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

from spvbin.abi.types import (
    F32,
    I1,
    I32,
    INDEX,
    FloatType,
    IntegerType,
    ScalarType,
    VectorType,
    scalar_of,
    shaped_like,
)
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.emitter import Emitter, constant_of
from spvbin.compiler.ir.private import PRECISE

Operand: TypeAlias = "Term | float"


def _operator(on_integers: str, on_floats: str = "", *, reflected: bool = False) -> Callable[[Term, Operand], Term]:
    def method(self: Term, other: Operand) -> Term:
        left, right = (self.like(other), self) if reflected else (self, other)
        return left.arith(on_floats if self.is_float else on_integers, right)

    return method


def _relation(name: str) -> Callable[[Term, Operand], Term]:
    def method(self: Term, other: Operand) -> Term:
        return self.compare(("o" if self.is_float else "s") + name, other)

    return method


class Term:
    """A scalar or a vector. Integers compare as signed, and `>>` shifts zeros in; floats compare as ordered."""

    def __init__(self, emit: Emitter, value: Value) -> None:
        self.emit = emit
        self.value = value
        self.scalar = scalar_of(value.type)
        self.width = self.scalar.width
        self.is_float = isinstance(self.scalar, FloatType)

    __add__ = __radd__ = _operator("addi", "addf")
    __mul__ = __rmul__ = _operator("muli", "mulf")
    __sub__, __rsub__ = _operator("subi", "subf"), _operator("subi", "subf", reflected=True)
    __truediv__, __rtruediv__ = _operator("divsi", "divf"), _operator("divsi", "divf", reflected=True)
    __and__, __or__, __xor__ = _operator("andi"), _operator("ori"), _operator("xori")
    __lshift__, __rshift__ = _operator("shli"), _operator("shrui")
    __lt__, __le__, __gt__, __ge__ = _relation("lt"), _relation("le"), _relation("gt"), _relation("ge")

    def __neg__(self) -> Term:
        return self.arith("negf") if self.is_float else 0 - self

    def __invert__(self) -> Term:
        return self ^ -1

    def __abs__(self) -> Term:
        return self.math("absf" if self.is_float else "absi")

    def equals(self, other: Operand) -> Term:
        return self.compare("oeq" if self.is_float else "eq", other)

    def compare(self, predicate: str, other: Operand) -> Term:
        return self.arith("cmpf" if self.is_float else "cmpi", other, to=I1, predicate=predicate)

    def arith(self, name: str, *others: Operand, to: ScalarType | None = None, **attributes: Any) -> Term:
        return self.apply(f"arith.{name}", *others, to=to, **attributes)

    def math(self, name: str, *others: Operand, to: ScalarType | None = None) -> Term:
        return self.apply(f"math.{name}", *others, to=to)

    def precisely(self, name: str, other: Operand) -> Term:
        """`arith.NAME`, which the driver may neither fuse with its neighbours nor reorder."""
        return self.arith(name, other, to=None, **{PRECISE: True})

    def apply(self, name: str, /, *others: Operand, to: ScalarType | None = None, **attributes: Any) -> Term:
        """An operation on this term and others, whose result has this shape."""
        operands = [self.value, *(self.like(other).value for other in others)]
        type = shaped_like(self.value.type, to or self.scalar)
        return Term(self.emit, self.emit.value(name, operands, type, **attributes))

    def pair(self, name: str, other: Term) -> list[Term]:
        """`arith.NAME`, which has two results of this type."""
        return self._terms(self.emit.op(f"arith.{name}", [self.value, other.value], [self.value.type] * 2).results)

    def like(self, operand: Operand, scalar: ScalarType | None = None) -> Term:
        """A number as a constant of this shape. A term stays as it is."""
        if isinstance(operand, Term):
            return operand
        return Term(self.emit, self.emit.constant(operand, shaped_like(self.value.type, scalar or self.scalar)))

    @property
    def constant(self) -> Any:
        """The number in every lane, or None if that is not known."""
        return constant_of(self.value)

    def to(self, scalar: ScalarType, *, signed: bool = False) -> Term:
        """Converted to another type. `signed` says how to read whichever side is an integer."""
        sign = "s" if signed else "u"
        if scalar == self.scalar:
            return self
        if isinstance(scalar, FloatType):
            name = f"{sign}itofp" if not self.is_float else "extf" if scalar.width > self.width else "truncf"
        elif self.is_float:
            name = f"fpto{sign}i"
        elif INDEX in (scalar, self.scalar):
            name = "index_cast" if signed else "index_castui"
        else:
            name = f"ext{sign}i" if scalar.width > self.width else "trunci"
        return self.arith(name, to=scalar)

    @property
    def bits(self) -> Term:
        return self.arith("bitcast", to=IntegerType(self.width))

    @property
    def as_float(self) -> Term:
        return self.arith("bitcast", to=FloatType(self.width, f"f{self.width}"))

    @property
    def is_nan(self) -> Term:
        return self.math("isnan", to=I1)

    @property
    def sign_bit(self) -> Term:
        """Whether a float is negative, -0.0 included. Going through f32 spares the device 16- and 64-bit integers."""
        return self.to(F32).bits < 0

    def with_sign_of(self, other: Term) -> Term:
        if self.scalar != F32:
            return where(other.sign_bit, -abs(self), abs(self))
        return (self.bits & 0x7FFFFFFF | other.bits & 0x80000000).as_float

    def widened(self, *, signed: bool = False) -> Term:
        """With at least 32 bits."""
        return self if self.width >= 32 else self.to(F32 if self.is_float else I32, signed=signed)

    def any(self) -> Term:
        """Whether any lane of a condition holds."""
        if not isinstance(self.value.type, VectorType):
            return self
        lanes = [
            self.emit.value("vector.extract", [self.value], I1, static_position=(lane,))
            for lane in range(self.value.type.count)
        ]
        return reduce(lambda left, right: left | right, self._terms(lanes))

    def _terms(self, values: Sequence[Value]) -> list[Term]:
        return [Term(self.emit, value) for value in values]


def where(condition: Term, if_true: Operand, if_false: Operand) -> Term:
    """`arith.select`. One of the choices may be a number."""
    model = if_true if isinstance(if_true, Term) else if_false
    assert isinstance(model, Term)
    return Term(model.emit, model.emit.select(condition.value, model.like(if_true).value, model.like(if_false).value))


def rarely(condition: Term, compute: Callable[[], Sequence[Term]], otherwise: Sequence[Term]) -> list[Term]:
    """As `where`, but the code that `compute` emits runs only if some lane needs it."""

    def then() -> list[Value]:
        pairs = zip(compute(), otherwise, strict=True)
        is_vector = isinstance(condition.value.type, VectorType)
        return [(where(condition, rare, usual) if is_vector else rare).value for rare, usual in pairs]

    return condition._terms(condition.emit.if_(condition.any().value, then, lambda: values_of(otherwise)))


def until_zero(count: Term, state: Sequence[Term], step: Callable[..., Sequence[Term]]) -> list[Term]:
    """Repeat `count, *state = step(count, *state)` until `count` is zero, and return the state.

    All the lanes of a vector go on until the last has finished, so `step` must leave a finished one as it is.
    """

    def before(*values: Value) -> list[Value]:
        return [Term(count.emit, values[0]).compare("ne", 0).any().value, *values]

    def after(*values: Value) -> list[Value]:
        return values_of(step(*count._terms(values)))

    return count._terms(count.emit.while_(values_of([count, *state]), before, after)[1:])


def values_of(terms: Sequence[Term]) -> list[Value]:
    return [term.value for term in terms]
