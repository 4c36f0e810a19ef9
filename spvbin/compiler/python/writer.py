"""The emitter of one kernel: what it knows about its numbers, the checks that it makes, and plain conversions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import F16, F32, F64, I1, I32, I64, INDEX, FloatType, IntegerType, ScalarType, Type
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.intervals import MAX_INDEX, Interval
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import ATOMICS, WRITES
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.terms import Term, where
from spvbin.compiler.passes.inline import MAX_OPERATIONS
from spvbin.compiler.python.checks import ERRORS, BuiltChecks, Checks
from spvbin.compiler.python.host import HostValues
from spvbin.compiler.python.kinds import BOOL, FLOAT, INT, Kind, clipped
from spvbin.compiler.python.preconditions import CallValues, Preconditions, Purpose
from spvbin.compiler.python.values import Drift, Integer, LazySequence, Number, Precision, Scalar, Truth, span_of
from spvbin.errors import Location, SourceError, SpvbinError

TOO_LARGE = f"with its calls inlined, the kernel passes {MAX_OPERATIONS:,} operations"
PAST_64_BITS = "this int needs more than 64 bits; mask it, or use a float"

_WRITING = WRITES | ATOMICS


class Writer(Emitter):
    def __init__(
        self,
        location: Location,
        launch: CallValues | None,
        *,
        is_call: bool,
        checked: bool,
        python_float: FloatType,
        workgroup_size: tuple[int, int, int] | None,
    ) -> None:
        super().__init__(location)
        self.top = self.block
        self.python_float = python_float
        self.workgroup_size = workgroup_size
        """Only a kernel in the explicit style has one."""
        self.grid: dict[tuple[object, int], Integer] = {}
        """What each function of the grid gives along each axis."""
        self.positions: dict[Value, int] = {}
        self.host = HostValues(self.positions)
        self.facts = Facts(workgroup_size)
        self.preconditions = Preconditions(self.facts, self.host, launch, is_call=is_call)
        self.checks = None if not checked else Checks() if is_call else BuiltChecks()
        self.is_strict = False
        """Whether a `float32` may stand for a Python float only if it is exact."""
        self.sees_doubles = True
        """Whether it could show that a Python number had become a `float32`: by raising, or in a more precise array."""
        self.is_speculating = False
        """Whether this code is for one of several types that a number may have."""
        self.memory_numbers = count()
        self.equal_sizes: dict[Value, AffineExpr] = {}
        """For a size or an argument, the number or the older one that a precondition makes it equal to."""
        self.equal_pairs: set[frozenset[AffineExpr]] = set()
        """The lengths that a module's assertions make equal."""
        self.tables: dict[Constant, int] = {}
        self.open_branches = 0
        self.is_concurrent = workgroup_size is not None
        """Whether the source itself lets other invocations run meanwhile, as a `prange` does."""
        self.costs = 0
        """How many checks and wide ints have been emitted that narrower spans might have spared."""
        self.drift_guesses: dict[Hashable, Drift] = {}
        self.used_iterators: frozenset[LazySequence] = frozenset()
        self.loop_start: Value | None = None
        """Older than all that the innermost loop's body has made."""
        self.counters: set[Value] = set()
        """Those of the loops that become an `scf.for`."""
        self.inlined_calls = 0
        self.writes: Counter[Type] = Counter()
        """For each type of element, how many operations have been emitted that change an existing array."""
        self.moments: dict[Value, object] = {}
        """Two loads of one element that have the same moment give the same number."""
        self._is_repeating = False
        self._operations = 0

    def append(self, op: Operation) -> Operation:
        self._operations += 1
        if self._operations > MAX_OPERATIONS:
            raise SpvbinError(TOO_LARGE)
        self.facts.learn(op)
        if op.name in _WRITING and not (self.checks and self.checks.record in op.operands):
            self.writes.update(each.type.element for each in op.operands if isinstance(each.type, MemRefType))
        elif op.name == "memref.load" and not self.workgroup_size:
            self.moments[op.result] = self.writes[op.result.type], self.loop_start
        return super().append(op)

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        with super().inside(block), self.facts.scope():
            yield block

    def expr(self, integer: Scalar) -> AffineExpr | None:
        """What an integer equals, in a form that the facts can speak of."""
        if not isinstance(integer, Number):
            return AffineExpr.of(int(integer))
        if integer.expr is not None or integer.overflow:
            return integer.expr
        return self.facts[integer.value] if Interval.of(integer.value.type).holds(span_of(integer)) else None

    def ordered(self, small: Scalar, large: Scalar, gap: int = 0, *, by_proof: bool = False) -> bool:
        """Whether `small + gap <= large` is certain. Unless only a proof will do, that may take a precondition."""
        lesser, greater = span_of(small), span_of(large)
        if lesser.high + gap <= greater.low or lesser.low + gap > greater.high:
            return lesser.high + gap <= greater.low
        if (below := self.expr(small)) is None or (above := self.expr(large)) is None:
            return False
        return (self.facts.proves if by_proof else self.preconditions.settle)(above - below - gap)

    def fits(self, integer: Scalar, limits: Interval, purpose: Purpose = Purpose.WIDTH) -> bool:
        return self.lies_within(self.expr(integer), span_of(integer), limits, purpose)

    def lies_within(
        self, expr: AffineExpr | None, span: Interval, limits: Interval, purpose: Purpose = Purpose.WIDTH
    ) -> bool:
        """Whether `expr`, which is known to be in `span`, is certain to be within the limits."""
        if limits.holds(span) or expr is None:
            return limits.holds(span)
        goals = [limits.high - expr] * (span.high > limits.high) + [expr - limits.low] * (span.low < limits.low)
        return self.preconditions.settle(*goals, purpose=purpose)

    def declare(self, number: Number, *facts: AffineExpr) -> Number:
        """Tell the facts of a value that has just been made: its span, and these."""
        span, itself = span_of(number), AffineExpr.of(number.value)
        if not number.overflow and Interval.of(number.value.type).holds(span):
            self.facts.declare(number.value, itself - span.low, span.high - itself, *facts)
        return number

    def require(
        self, holds: Truth, error: type[Exception], message: str, *shown: Value, limit: int = MAX_INDEX
    ) -> Truth:
        """In a checked kernel, raise unless this holds. The kernel goes on all the same, so the caller must make what
        follows safe wherever the result is false."""
        if holds is True or not (checks := self.checks):
            return True
        if isinstance(holds, Number) and self.preconditions.decide(holds.value):
            return True
        self.costs += 1
        if not self._is_repeating:
            is_fault = self.convert(self.negation(holds), BOOL)
            self.if_(is_fault, lambda: checks.report(self, error, message, shown, limit))
        return holds

    @contextmanager
    def repeating_checks(self) -> Iterator[None]:
        """For code whose faults have been reported already. It still guards against them, and has no other effect."""
        self._is_repeating = True
        yield
        self._is_repeating = False

    def fail(self, error: type[Exception], message: str) -> None:
        """This place always raises. A kernel that cannot raise is refused."""
        if not (self.checks or self.is_speculating):
            raise ERRORS[error](message, self.location)
        self.require(False, error, message)

    def refusal(self, error: Exception) -> SpvbinError:
        """For what Python itself raised on constants. It is of the same class, if that is one that kernels raise."""
        problem = f"{type(error).__name__}: {error}"
        return ERRORS.get(type(error), SourceError)(problem, self.location)

    def exact(self, integer: Integer) -> Integer:
        """The int for a use that needs all of its bits."""
        if not (isinstance(integer, Number) and integer.overflow):
            return integer
        fits = self.require(self.negation(Number(integer.overflow, BOOL)), OverflowError, PAST_64_BITS)
        return self.confined(integer, clipped(span_of(integer), integer.kind.span), fits)

    def confined(self, integer: Number, span: Interval, passed: Truth) -> Number:
        """An int that was checked to be in a span. It stays there after a fault too, as later proofs rely on it."""
        if passed is True:
            return replace(integer, known_span=span, overflow=None, high=None)
        value = self.select(self.convert(passed, BOOL), integer.value, clipped(Interval(0, 0), span).low)
        return self.declare(Number(value, integer.kind, span))

    def type_of(self, kind: Kind) -> ScalarType:
        if kind.is_float:
            return self.python_float if kind == FLOAT else {16: F16, 32: F32, 64: F64}[kind.width]
        return INDEX if kind == INT else I1 if kind.is_bool else IntegerType(kind.width)

    def convert(self, number: Scalar, kind: Kind) -> Value:
        """As C would, with no check: an integer type takes the low bits."""
        target = self.type_of(kind)
        if not isinstance(number, Number):
            return self.constant(_storable(number, kind), target)
        if kind.is_float and number.single and (target.width <= 32 or number.single.precision is Precision.EXACT):
            return Term(self, number.single.value).to(target).value
        if kind.is_integer and target.width <= 32 and number.low:
            return Term(self, number.low).to(target).value
        if number.overflow and not kind.is_integer:
            return self.convert(self.exact(number), kind)
        source = Term(self, number.value)
        if kind.is_bool and not number.kind.is_bool:
            return source.compare("une" if source.is_float else "ne", 0).value
        if source.is_float and kind.is_integer:
            # NumPy goes through a wider integer, so that 300.0 becomes the uint8 44, and -1.0 the greatest uint32.
            whole = source.to(wide := I64 if target.width == 64 else I32, signed=True)
            source = whole if kind.is_signed or target.width < 32 else where(source < 0, whole, source.to(wide))
        elif source.scalar == INDEX and kind.is_float:
            source = source.to(I32, signed=True)
        return source.to(target, signed=number.kind.is_signed).value

    def negation(self, truth: Truth) -> Truth:
        return Number(self.arith("xori", truth.value, 1), BOOL) if isinstance(truth, Number) else not truth

    def both(self, first: Truth, second: Truth) -> Truth:
        if not isinstance(first, Number):
            return first and second
        if not isinstance(second, Number):
            return second and first
        return Number(self.arith("andi", first.value, second.value), BOOL)

    def either(self, first: Truth, second: Truth) -> Truth:
        if not isinstance(first, Number):
            return first or second
        if not isinstance(second, Number):
            return second or first
        return Number(self.arith("ori", first.value, second.value), BOOL)


def _storable(constant: Scalar, kind: Kind) -> float:
    assert not isinstance(constant, Number)
    try:
        return bool(constant) if kind.is_bool else float(constant) if kind.is_float else int(constant) % 2**kind.width
    except (OverflowError, ValueError) as error:
        raise SpvbinError(str(error)) from None
