"""The emitter of one kernel, and the conversions between scalar types."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING, Any

from spvbin.abi.expr import AffineExpr
from spvbin.abi.types import F16, F32, F64, I1, I32, I64, INDEX, FloatType, IntegerType, ScalarType, scalar_of
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.core import Block, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import materialize, values_in
from spvbin.compiler.python.values import (
    BOOL,
    FLOAT,
    INT,
    ArrayView,
    Index,
    Kind,
    LazySequence,
    Number,
    PythonRange,
    Scalar,
    Truth,
    atom,
    describe,
    is_scalar,
    kind_of,
)
from spvbin.errors import Location, SpvbinError

if TYPE_CHECKING:
    from spvbin.compiler.python.checks import Checks


class Writer(Emitter):
    def __init__(
        self,
        location: Location,
        *,
        python_float: FloatType,
        workgroup_size: tuple[int, int, int] | None,
        checks: Checks | None,
    ) -> None:
        super().__init__(location)
        self.python_float = python_float
        self.workgroup_size = workgroup_size
        """Only a kernel in the explicit style has one."""
        self.checks = checks
        self.facts = Facts(workgroup_size)
        self.truncates_python_float = False
        self.memory_numbers = count()

    @property
    def widens(self) -> bool:
        """Whether Python ints move to 64 bits by themselves. In the explicit style that is the author's choice."""
        return self.workgroup_size is None

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        with super().inside(block), self.facts.scope():
            yield block

    def type_of(self, kind: Kind) -> ScalarType:
        width = kind.dtype.itemsize * 8
        if kind.is_float:
            return self.python_float if kind == FLOAT else {16: F16, 32: F32, 64: F64}[width]
        return INDEX if kind == INT else I1 if kind.is_bool else IntegerType(width)

    def convert(self, number: Scalar, kind: Kind) -> Value:
        """`number` as an array of this kind would store it."""
        target = self.type_of(kind)
        if not isinstance(number, Number):
            return self.constant(_storable(number, kind), target)
        value, signed = number.value, number.kind.is_signed
        if value.type == target:
            return value
        if kind.is_bool:
            return self.cmpf("une", value, 0) if number.kind.is_float else self.cmpi("ne", value, 0)
        if number.kind.is_float and kind.is_float:
            return self.value(
                "arith.extf" if scalar_of(value.type).width < target.width else "arith.truncf", [value], target
            )
        if number.kind.is_float:
            self.truncates_python_float |= number.kind.weak
            # NumPy narrows through a wider integer, so that 300.0 becomes the uint8 44.
            name = "arith.fptosi" if kind.is_signed or target.width < 32 else "arith.fptoui"
            return self._resize(self.value(name, [value], I64 if target.width == 64 else I32), target, True)
        if kind.is_float:
            value = self._resize(value, I32, True) if value.type == INDEX else value
            return self.value("arith.sitofp" if signed else "arith.uitofp", [value], target)
        return self._resize(number.low if number.low and target.width <= 32 else value, target, signed)

    def _resize(self, value: Value, target: ScalarType, signed: bool) -> Value:
        if value.type == target:
            return value
        if INDEX in (value.type, target):
            return self.value("arith.index_cast" if signed else "arith.index_castui", [value], target)
        if target.width < scalar_of(value.type).width:
            return self.value("arith.trunci", [value], target)
        return self.value("arith.extsi" if signed else "arith.extui", [value], target)

    def cast(self, number: Scalar, kind: Kind) -> Number:
        if isinstance(number, Number) and number.kind == kind:
            return number
        return Number(self.convert(number, kind), kind)

    def index(self, expr: AffineExpr) -> Index:
        return Number(materialize(self, expr), INT) if expr.size else expr.offset

    def order(self, small: Index, large: Index, gap: int = 0) -> None:
        """Learn that `small + gap <= large`."""
        fact = self._margin(small, large) - gap
        for newest in sorted(values_in(fact), key=lambda value: value.key)[-1:]:
            self.facts.declare(newest, fact)

    def ordered(self, small: Index, large: Index, gap: int = 0) -> bool:
        """Whether `small + gap <= large` is certain."""
        return self.facts.proves(self._margin(small, large) - gap)

    def _margin(self, small: Index, large: Index) -> AffineExpr:
        return (atom(large) - atom(small)).substitute(self.facts.index_polynomial)

    def truth(self, thing: object) -> Truth:
        if isinstance(thing, Number):
            return self.cast(thing, BOOL)
        if isinstance(thing, ArrayView | PythonRange | LazySequence) or (
            hasattr(thing, "__array__") and not is_scalar(thing)
        ):
            raise SpvbinError(f"{describe(thing)} is neither true nor false; test an element, or its len()")
        return bool(thing)

    def negation(self, truth: Truth) -> Truth:
        return Number(self.arith("xori", truth.value, 1), BOOL) if isinstance(truth, Number) else not truth

    def both(self, first: Truth, second: Truth) -> Truth:
        if not isinstance(first, Number):
            return first and second
        if not isinstance(second, Number):
            return second and first
        return Number(self.arith("andi", first.value, second.value), BOOL)


def _storable(constant: Any, kind: Kind) -> Any:
    """Like NumPy, wrap its own integers around, and refuse Python's where they do not fit."""
    try:
        stored = bool(constant) if kind.is_bool else float(constant) if kind.is_float else int(constant)
    except (OverflowError, ValueError) as error:
        raise SpvbinError(str(error)) from None
    if kind.is_integer and kind_of(constant).weak and not kind.holds(int(stored)):
        shown = stored if abs(stored) < 2**128 else "this number"
        wider = "np.uint64, or a float" if kind.dtype.itemsize == 8 else "a wider type, such as np.int64"
        raise SpvbinError(f"{shown} does not fit in {kind.dtype}; convert the operands to {wider}")
    return stored
