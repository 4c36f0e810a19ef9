"""The lengths of arrays' axes: which are equal, which are short, and what NumPy raises where they do not fit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.analysis.intervals import MAX_INDEX, Interval
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.effects import is_pure
from spvbin.compiler.ir.emitter import Emitter, constant_of
from spvbin.compiler.ir.indexing import replaced, values_in
from spvbin.compiler.python import integers, operators
from spvbin.compiler.python.checks import ERRORS
from spvbin.compiler.python.comparisons import compare
from spvbin.compiler.python.kinds import INT, around_zero
from spvbin.compiler.python.preconditions import Purpose
from spvbin.compiler.python.recomputing import recompute, steps_to
from spvbin.compiler.python.values import Index, Integer, Number, Truth, as_size, atom
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

Shape = tuple[Index, ...]

_SHORT, _SHORT_IN_LOOPS = 4, 16
"""An argument's axis of up to this length is compiled in, if the argument has a much longer one."""
_MAX_DEPTH = 10
_TOO_LARGE = "an array in a kernel may have 2**31 - 1 elements"


def known(w: Writer, size: Index) -> Index:
    """The number, or else the oldest of the sizes that preconditions make equal to this one."""
    return as_size(canonical(w, atom(size)))


def settled(w: Writer, shape: Sequence[Index]) -> Shape:
    """A shape for an array operation. Its short axes become constants, so that their loops can be unrolled."""
    for size in (known(w, size) for size in shape):
        if isinstance(size, Number) and (actual := w.preconditions.peek_shape(size.value)):
            length = actual[constant_of(size.value.definition.right)] if size.value.definition else 0
            if 0 < length <= min(_SHORT_IN_LOOPS if w.loop_start else _SHORT, max(actual) // 4):
                are_equal(w, size, length)
    return tuple(known(w, size) for size in shape)


def are_equal(w: Writer, first: Index, second: Index, purpose: Purpose = Purpose.SHAPE) -> bool:
    """Whether that is certain, by proof or by a new precondition."""
    first, second = known(w, first), known(w, second)
    if (difference := _exact(w, first) - _exact(w, second)).constant is not None:
        return difference.constant == 0
    if not (w.preconditions.is_call or purpose is Purpose.SPEED):
        unclamped = _exact(w, _unclamped(first)) - _exact(w, _unclamped(second))
        # A module cannot be compiled again, so it assumes no more than NumPy would need wherever this code runs.
        is_plain = all(map(w.host.is_quantity, values_in(unclamped))) or _is_limit(w, first, second)
        is_needed = is_plain and (w.preconditions.has_values or not w.open_branches)
        if _is_zero(w, unclamped, purpose if is_needed else Purpose.SPEED):
            return True
    are_alike = isinstance(first, Number) and isinstance(second, Number) and _are_alike(w, first.value, second.value)
    return are_alike or _is_zero(w, difference, Purpose.SPEED)


def _is_limit(w: Writer, *pair: Index) -> bool:
    """Whether one is a number that the other falls short of only in too small an array, as `len(x[:3])` does of 3."""
    return any(isinstance(a, Number) and w.facts.interval(a.value).high == b for a, b in (pair, pair[::-1]))


def is_one(w: Writer, size: Index) -> bool:
    is_likely = w.preconditions.has_values or _is_limit(w, size, 1)
    return are_equal(w, size, 1, Purpose.SHAPE if is_likely else Purpose.SPEED)


def is_zero(w: Writer, expr: AffineExpr) -> bool:
    return _is_zero(w, canonical(w, expr.substitute(w.facts.__getitem__)), Purpose.SPEED)


def canonical(w: Writer, expr: AffineExpr) -> AffineExpr:
    while (simpler := replaced(expr, w.equal_sizes)) is not expr:
        expr = simpler
    return expr


def _exact(w: Writer, size: Index) -> AffineExpr:
    return canonical(w, atom(size).substitute(w.facts.__getitem__))


def _unclamped(size: Index) -> Index:
    op = size.value.made_by("arith.maxsi") if isinstance(size, Number) else None
    return Number(op.left, INT) if op and constant_of(op.right) == 0 else size


def _is_zero(w: Writer, difference: AffineExpr, purpose: Purpose) -> bool:
    if not w.preconditions.settle(difference, -difference, purpose=purpose):
        return False
    if (values := values_in(difference)) and {difference, -difference} <= set(w.preconditions.required):
        newest = max(values, key=lambda value: value.key)
        rest = AffineExpr.of(newest) - difference * difference.terms.get((newest,), 0)
        is_plain = rest.constant is not None or (isinstance(rest.atom, Value) and rest.atom is not newest)
        if is_plain and all(map(w.host.is_quantity, values)):
            w.equal_sizes[newest] = rest
    return True


def _are_alike(w: Writer, first: Value, second: Value, depth: int = 0) -> bool:
    """Whether the same operations compute both from equal numbers, as they do the lengths of `x[:k]` and `y[:k]`."""
    if first is second or first.type != second.type:
        return first is second
    if w.host.is_quantity(first) and w.host.is_quantity(second):
        is_size = depth > 0 and first.made_by("memref.dim") and second.made_by("memref.dim")
        return bool(is_size) and are_equal(w, Number(first, INT), Number(second, INT), Purpose.SPEED)
    a, b = first.definition, second.definition
    if not (a and b and (a.name, a.attributes) == (b.name, b.attributes) and depth < _MAX_DEPTH):
        return False
    is_reread = first in w.moments and a.source is b.source and w.moments[first] == w.moments.get(second)
    if not (is_pure(a) or is_reread):
        return False
    return all(_are_alike(w, *pair, depth + 1) for pair in zip(a.operands, b.operands, strict=True))


def require(w: Writer, holds: Truth, problem: str, *shown: Index, error: type[Exception] = ValueError) -> Truth:
    """Raise unless this holds: at once, if the kernel is sure to get here and the sizes tell that it fails."""
    is_certain = w.block is w.top and not (w.checks and w.checks.any_made)
    if (holds is False and not w.checks) or (is_certain and w.preconditions.peek(w.negation(holds))):
        raise ERRORS[error](problem.format(*(w.preconditions.peek_number(n) for n in shown)), w.location)
    return w.require(holds, error, problem, *(w.convert(number, INT) for number in shown))


def require_equal(w: Writer, first: Index, second: Index, problem: str, error: type[Exception] = ValueError) -> Truth:
    """`problem` has a `{}` for each."""
    return are_equal(w, first, second) or require(
        w, _compare_sizes(w, first, second), problem, first, second, error=error
    )


def require_broadcast(w: Writer, size: Index, target: Index) -> Truth:
    fits = w.either(_compare_sizes(w, size, 1), _compare_sizes(w, size, target))
    return _insist(w, fits) or require(
        w, fits, "the shapes of these arrays differ: cannot broadcast a size of {} to {}", size, target
    )


def _compare_sizes(w: Writer, first: Index, second: Index) -> Truth:
    return compare(w, "eq", known(w, first), known(w, second))


def broadcast(w: Writer, *shapes: Sequence[Index]) -> Shape:
    """The shape that NumPy gives, if it gives one. Stretching an array to it checks that."""
    columns = (
        [shape[axis] for shape in shapes if len(shape) >= -axis] for axis in range(-max(map(len, shapes), default=0), 0)
    )
    return settled(w, [reduce(partial(_broadcast_sizes, w), settled(w, column)) for column in columns])


def _broadcast_sizes(w: Writer, first: Index, second: Index) -> Index:
    if 1 in (first, second):
        return second if first == 1 else first
    if are_equal(w, first, second):
        return min(first, second, key=lambda size: size.value.serial if isinstance(size, Number) else -1)
    if isinstance(first, int) or is_one(w, second):
        return first
    if isinstance(second, int) or is_one(w, first):
        return second
    if insist_on_equal(w, first, second):
        return first
    return integers.choose(w, compare(w, "eq", first, 1), second, first)


def insist_on_equal(w: Writer, first: Index, second: Index) -> bool:
    """For a module, where no precondition can say so, as of clamped slices. Allowing for 1 would make strides vary."""
    if w.preconditions.is_call or any(w.ordered(size, 1, by_proof=True) for size in (first, second)):
        return False
    pair = frozenset(atom(known(w, size)) for size in (first, second))
    if pair not in w.equal_pairs and _insist(w, _compare_sizes(w, first, second)):
        w.equal_pairs.add(pair)
    return pair in w.equal_pairs


def _insist(w: Writer, holds: Truth) -> bool:
    """Have a module's host check this before anything runs, if it can."""
    if w.preconditions.is_call or w.workgroup_size or w.open_branches or not isinstance(holds, Number):
        return False
    if not w.host.known[holds.value] or (w.preconditions.has_values and not w.preconditions.peek(holds)):
        return False
    if not (steps := steps_to(holds.value, w.host.is_quantity)):
        return False
    start = Emitter(w.location)
    start.op("cf.assert", [recompute(start, steps)], msg=f"the shapes of the arrays at line {w.location.line} differ")
    w.top.operations += start.block.operations
    return True


def product(w: Writer, shape: Sequence[Index]) -> Index:
    total: Integer = reduce(partial(integers.multiply, w), [1, *shape])
    if isinstance(total, int) and total > MAX_INDEX:
        raise SpvbinError(_TOO_LARGE)
    if not isinstance(total, Number) or total.kind == INT:
        return total
    if w.preconditions.is_call and w.host.known[total.value]:  # A broadcast that is never stored may be this large.
        return integers.bounded(w, total, Interval(0, MAX_INDEX), _TOO_LARGE)
    # A memref has no more scalars than an index can count.
    return integers.known_within(w, total, Interval(0, MAX_INDEX), w.expr(total))


def is_countable(w: Writer, shape: Sequence[Index]) -> bool:
    """Whether 32 bits can count the elements."""
    return w.fits(reduce(partial(integers.multiply, w), [1, *shape]), INT.span, Purpose.SHAPE)


def natural(w: Writer, thing: object, problem: str = "negative dimensions are not allowed") -> Index:
    """A length that the source gives as a number."""
    size = integers.narrowed(w, operators.integer(w, thing))
    if not w.ordered(0, size):
        require(w, compare(w, "ge", size, 0), problem)
        size = integers.maximum(w, size, 0)
    return integers.bounded(w, size, Interval(0, MAX_INDEX), _TOO_LARGE)


def offset(w: Writer, thing: object) -> Index:
    """A shift along an axis."""
    limits = around_zero(MAX_INDEX)
    return integers.bounded(w, integers.narrowed(w, operators.integer(w, thing)), limits, "this offset is too large")


def of_new_array(w: Writer, shape: object) -> Shape:
    """The host sets memory aside before the run, so it must know a bound for each size."""
    found = tuple(natural(w, size) for size in (shape if isinstance(shape, tuple) else [shape]))
    for size in found:
        if w.facts.upper_bound(_exact(w, size), w.host.known.__getitem__) is None:
            raise SpvbinError(
                "this array's size depends on data; make it as large as it may get, as with min(count, len(x)), "
                "and use a part of it"
            )
    if all(isinstance(size, int) for size in found):
        product(w, found)
    return settled(w, found)
