"""The emitter of one kernel, and the conversions between scalar types."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from types import FunctionType
from typing import TYPE_CHECKING, Any

from spvbin.abi.types import F16, F32, F64, I1, I32, I64, INDEX, FloatType, IntegerType, ScalarType, scalar_of
from spvbin.compiler.ir.core import Block, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.private import PRECISE
from spvbin.compiler.python.doubles import FORMULAS
from spvbin.compiler.python.facts import Facts
from spvbin.compiler.python.values import (
    BOOL,
    FLOAT,
    INT,
    Array,
    Kind,
    Number,
    Range,
    Scalar,
    Series,
    Truth,
    describe,
    is_scalar,
    kind_of,
    scalar,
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
        inline: Callable[[Writer, FunctionType, Sequence[object]], object],
    ) -> None:
        super().__init__(location)
        self.python_float = python_float
        self.workgroup_size = workgroup_size
        """Only a kernel in the explicit style has one."""
        self.checks = checks
        self.facts = Facts()
        self.truncates_python_float = False
        self.memory_numbers = count()
        self._inline = inline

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

    def math(self, name: str, *operands: Value) -> Value:
        """`math.NAME`, or its formula where Vulkan has none for doubles."""
        if operands[0].type != F64 or self.python_float != F64 or name not in FORMULAS:
            return self.value(f"math.{name}", operands)
        first = len(self.block.operations)
        result = self._inline(self, FORMULAS[name], [Number(operand, FLOAT) for operand in operands])
        for op in Block(operations=self.block.operations[first:]).walk():
            if op.name in ("arith.addf", "arith.subf", "arith.mulf", "arith.divf"):
                op.attributes[PRECISE] = True
        return self.convert(scalar(result), FLOAT)

    def truth(self, thing: object) -> Truth:
        if isinstance(thing, Number):
            return self.cast(thing, BOOL)
        if isinstance(thing, Array | Range | Series) or (hasattr(thing, "__array__") and not is_scalar(thing)):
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
