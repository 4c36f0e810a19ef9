"""What becomes of the values that meet at the end of a branch, or at the head of a loop.

They are described by a pattern. It has their form (a scalar, tuple, view or dict of variables), keeps what they agree
on, and has a `Slot` wherever SSA values must be yielded. A variable that is missing from a dict will not be read
on that path, so any value serves for it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from spvbin.abi.expr import AffineExpr, dim
from spvbin.abi.memref import MemRefType, Strided
from spvbin.abi.types import F32, INDEX
from spvbin.compiler.analysis.intervals import Interval
from spvbin.compiler.analysis.views import View, has_divisions
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.indexing import values_in
from spvbin.compiler.python import integers, memrefs, sizes
from spvbin.compiler.python.comparisons import SINGLE_INTEGERS, is_single
from spvbin.compiler.python.kinds import FLOAT, INT, LONG, SINGLE, Kind, around_zero, clipped, holding, hull
from spvbin.compiler.python.preconditions import Purpose
from spvbin.compiler.python.recomputing import steps_to
from spvbin.compiler.python.slots import MISSING, MemrefSlot, NumberSlot, Path, RecomputedSlot, Slot
from spvbin.compiler.python.values import (
    ArrayView,
    Backing,
    Drift,
    Index,
    LazySequence,
    MaybeBound,
    Number,
    Precision,
    PythonRange,
    Scalar,
    Selection,
    Unusable,
    Variant,
    atom,
    cases_of,
    describe,
    is_numeric,
    kind_of,
    saturated_of,
    span_of,
    tag_of,
    tuple_like,
)
from spvbin.compiler.python.writer import Writer

Variables = dict[str, object]

INSIDE = "<inside>"
"""In a path, the step into a view, a range or a variant."""


class VariableState(Variables):
    """Variables, as distinct from a dict that is one of the kernel's constants."""


class Merger:
    """Make one just before the branch or loop: values that are older can be used after it as they are."""

    is_loop = False

    def __init__(self, w: Writer) -> None:
        self.w = w
        self._start = Value(INDEX).key
        self.hoisted: set[Value] = set()
        """Newer values that have been moved to before it."""
        self._replaced: set[Backing] = set()
        """The memories of the variables that get a new array on some path."""

    def pattern(self, candidates: Sequence[object], path: Path = ()) -> Any:
        present: list[Any] = [candidate for candidate in candidates if candidate is not MISSING]
        first = present[0]
        if isinstance(first, VariableState):
            names = dict.fromkeys(name for state in present for name in state)
            self._replaced = {memory for name in names for memory in self._replaced_memories(present, name)}
            return VariableState({n: self.variable([state.get(n, MISSING) for state in present], n) for n in names})
        if unusable := next((other for other in present if isinstance(other, Unusable)), None):
            return unusable
        if all(map(is_numeric, present)):
            return self._numbers(present, path)
        if isinstance(first, AffineExpr):
            agreed = len(set(present)) == 1 and all(map(self.is_older, values_in(first)))
            return first if agreed else NumberSlot(path, INT)
        if all(isinstance(other, ArrayView) for other in present):
            return self._arrays(present, path)
        if odd := [other for other in present if not self._alike(first, other)]:
            return _conflict(first, odd[0])
        return self._compound(first, [*map(_parts, present)], path if isinstance(first, tuple) else (*path, INSIDE))

    def _replaced_memories(self, states: Sequence[Variables], name: str) -> list[Backing]:
        arrays = (array for state in states if isinstance(array := state.get(name), ArrayView))
        memories = [memory for array in arrays for memory in array.memories]
        return [] if all(self.is_older(memory.memref) for memory in memories) else memories

    def _compound(self, model: object, rows: Sequence[Sequence[object]], path: Path) -> object:
        parts = [self.pattern(column, (*path, at)) for at, column in enumerate(zip(*rows, strict=True))]
        unusable = next((part for part in parts if isinstance(part, Unusable)), None)
        return unusable or (_Compound(model, parts) if parts else model)

    def _arrays(self, arrays: list[ArrayView], path: Path) -> object:
        """Views of memories that are at hand afterwards merge as numbers. Any others travel as a memref."""
        w, first, path = self.w, arrays[0], (*path, INSIDE)
        if any((array.kind, array.ndim) != (first.kind, first.ndim) for array in arrays):
            return Unusable("has different dtypes or axes on different paths; give it one dtype and one rank")
        memories = tuple(dict.fromkeys(memory for array in arrays for memory in array.memories))
        first = replace(first, memories=memories, is_writable=all(array.is_writable for array in arrays))
        are_at_hand = all(self.is_older(memory.memref) for memory in memories)
        if are_at_hand and all(array.view == first.view for array in arrays) and has_divisions(*first.view.place):
            is_same = all(map(self.is_older, values_in(*first.view.place, *first.view.sizes)))
            if is_same and len(memories) == 1 and all(array.valid is True for array in arrays):
                return first
        are_alike = are_at_hand and all(_form(array) == _form(first) for array in arrays)
        spaces = {memory.memref.typed(MemRefType).space for memory in memories}
        is_swap = len(memories) > 1 and (self.is_loop or self._takes_over(arrays))
        is_carriable = len(spaces) == 1 and all(memrefs.is_carriable(w, array) for array in arrays)
        shapes = zip(*(array.shape for array in arrays), strict=True)
        if are_alike and not (is_swap and is_carriable) and not any(has_divisions(*a.view.place) for a in arrays):
            if not self.is_loop:
                columns = [*map(self._unified, shapes)]
                arrays = [a.reindexed([c[at] for c in columns], a.view.indices) for at, a in enumerate(arrays)]
            return self._compound(first, [*map(_parts, arrays)], path)
        shape = [self._size(column, (*path, axis)) for axis, column in enumerate(shapes)]
        axes = memrefs.long_axes(shape)
        if not is_carriable or any(memrefs.long_axes([sizes.known(w, n) for n in a.shape]) != axes for a in arrays):
            return Unusable("is laid out differently on different paths; give it a .copy() on each")
        layout = None if all(memrefs.is_whole(w, array) for array in arrays) else Strided((None,) * len(axes), None)
        static = tuple(size if isinstance(size := shape[axis], int) else None for axis in axes)
        type = MemRefType(static, w.type_of(first.kind), layout, memory_space=spaces.pop().value)
        valid = self.pattern([array.valid for array in arrays], (*path, "valid"))
        return _Compound(_Carried(w, first), [MemrefSlot(type, [shape[axis] for axis in axes]), valid, *shape])

    def _takes_over(self, arrays: Sequence[ArrayView]) -> bool:
        """Whether a variable gets the array that another gives up, as `old` does in `old, x = x, x + 1`.

        It then travels as a memref too. If it went on naming that memory, `x` could not be passed on as a copy.
        """
        if not any(memory in self._replaced for array in arrays for memory in array.memories):
            return False
        pairs = (pair for other in arrays[1:] for pair in zip(arrays[0].shape, other.shape, strict=True))
        return all(sizes.are_equal(self.w, *pair, Purpose.SPEED) for pair in pairs)

    def _unified(self, lengths: Sequence[Index]) -> Sequence[Index]:
        """One size for all, if they are equal, so that the host can still tell what it is."""
        first, *others = lengths
        is_at_hand = isinstance(first, int) or self.is_older(first.value)
        is_shared = is_at_hand and all(sizes.are_equal(self.w, first, other, Purpose.SPEED) for other in others)
        return [first] * len(lengths) if is_shared else lengths

    def _size(self, lengths: Sequence[Index], path: Path) -> Any:
        """A size that stays the same stays known to the host."""
        w = self.w
        first, *others = (sizes.known(w, length) for length in lengths)
        are_plain = all(isinstance(n, int) or w.host.is_quantity(n.value) for n in (first, *others))
        purpose = Purpose.SHAPE if self.is_loop and are_plain else Purpose.SPEED
        if all(sizes.are_equal(w, first, other, purpose) for other in others):
            first = sizes.known(w, first)
            if isinstance(first, int) or self.is_older(first.value):
                return first
            if steps := steps_to(first.value, self.is_older):
                return RecomputedSlot(steps)
        return NumberSlot(path, INT)

    def variable(self, candidates: Sequence[object], name: str) -> object:
        present = [candidate for candidate in candidates if candidate is not MISSING]
        if not any(isinstance(candidate, MaybeBound) for candidate in present):
            return self.pattern(present, (name,))
        flags, things = zip(*map(_bound_parts, present), strict=True)
        if isinstance(thing := self.pattern(things, (name,)), Unusable):
            return thing
        return _Compound(MaybeBound(False, None), [self.pattern(flags, (name, INSIDE, "is_bound")), thing])

    def _numbers(self, present: list[Scalar | Variant], path: Path) -> object:
        options: dict[Kind, list[Scalar]] = {}
        for kind, case in (pair for number in present for pair in cases_of(number).items()):
            if not self.is_known(case, path):
                options.setdefault(kind, []).append(case)
        if len(options) == 1:
            return self.scalar(options.popitem()[1], path)
        if SINGLE in options and all(self._gives_way(n) for kind in options if kind != SINGLE for n in options[kind]):
            return NumberSlot(path, SINGLE)
        cases = {kind: self.scalar(some, (*path, INSIDE, kind)) for kind, some in options.items()}
        filled = frozenset(
            kind
            for kind, case in cases.items()
            if isinstance(case, NumberSlot | Number)
            and all(_holds(kind, other) for other in cases.values() if other is not case)
        )
        for kind in filled:
            precision = self.precision([*cases.values()]) if kind == FLOAT else None
            cases[kind] = NumberSlot((*path, INSIDE, kind), kind, precision=precision)
        return VariantPattern(NumberSlot((*path, INSIDE), INT), cases, filled)

    def _gives_way(self, number: Scalar) -> bool:
        """Whether a Python number may as well be the `float32` that it meets, since nothing could tell."""
        if self.w.sees_doubles or not kind_of(number).weak:
            return False
        return number == 0 or (kind_of(number) == FLOAT and is_single(self.w, number))

    def is_known(self, number: Scalar, path: Path) -> bool:
        """Whether it adds nothing to what the other candidates tell."""
        return False

    def scalar(self, options: list[Scalar], path: Path) -> Scalar | NumberSlot:
        first = options[0]
        if isinstance(first, Number):
            agreed = self._is_whole_older(first) and all(other is first for other in options)
        else:
            agreed = all(type(other) is type(first) and repr(other) == repr(first) for other in options)
        return first if agreed else self.slot(options, path)

    def slot(self, options: list[Scalar], path: Path) -> NumberSlot:
        if (kind := kind_of(options[0]).python_type) == INT:
            return self.int_slot(options, path)
        return NumberSlot(path, kind, precision=self.precision(options) if kind == FLOAT else None)

    def precision(self, options: Sequence[Scalar | NumberSlot]) -> Precision | None:
        def of(option: Scalar | NumberSlot) -> Precision:
            if isinstance(option, NumberSlot):
                is_small = option.span and SINGLE_INTEGERS.holds(option.span)
                return option.precision or (Precision.EXACT if is_small else Precision.RESULT)
            return Precision.EXACT if is_single(self.w, option) else Precision.RESULT

        return None if self.w.python_float == F32 else min(map(of, options))

    def int_slot(self, options: list[Scalar], path: Path) -> NumberSlot:
        if any(isinstance(number, Number) and number.high for number in options):
            return NumberSlot(path, LONG, integers.HUGE, is_long_sum=True)
        span, stored = hull(*map(span_of, options)), hull(*map(stored_span, options))
        kind = holding(span if holding(span).holds(span) else stored)
        if not kind.holds(stored):
            return NumberSlot(path, kind, clipped(stored, kind.span))
        limits = [near.limit for number in options if (near := saturated_of(number))]
        others = (number for number in options if not saturated_of(number))
        limit = min(limits) if limits and all(self._is_near(number, min(limits)) for number in others) else 0
        return NumberSlot(
            path,
            kind,
            span,
            has_low=kind.width > 32,
            overflows=not kind.holds(span),
            saturation=limit,
            drifts=self._drifts(options),
        )

    def _is_near(self, number: Scalar, limit: int) -> bool:
        is_older = not isinstance(number, Number) or self.w.host.known[number.value]
        return around_zero(limit).holds(span_of(number)) or (is_older and self.w.fits(number, around_zero(limit)))

    def _drifts(self, options: list[Scalar]) -> dict[Value, Drift]:
        def greatest(exprs: list[AffineExpr]) -> AffineExpr | None:
            exprs = list(dict.fromkeys([*exprs, AffineExpr()]))
            return next((e for e in exprs if all(self.w.facts.proves(e - other) for other in exprs)), None)

        found = {}
        each = [number.drifts if isinstance(number, Number) else {} for number in options]
        for head in (head for head in each[0] if all(head in drifts for drifts in each)):
            fall, rise = greatest([-d[head].low for d in each]), greatest([d[head].high for d in each])
            if fall is not None and rise is not None:
                found[head] = Drift(-fall, rise)
        return found

    def is_older(self, value: Value) -> bool:
        return value.key < self._start or value in self.hoisted

    def _is_whole_older(self, number: Number) -> bool:
        forms = number.value, number.low, number.overflow, *(f.value for f in (number.single, number.saturated) if f)
        return all(self.is_older(value) for value in forms if value)

    def _alike(self, first: object, other: object) -> bool:
        if isinstance(first, tuple) and isinstance(other, tuple):
            return len(first) == len(other)
        if isinstance(first, PythonRange | str):
            return type(other) is type(first) and (isinstance(first, PythonRange) or first == other)
        if isinstance(first, Selection):
            return first is other and self.is_older(first.array.memories[0].memref)
        return first is other and (not isinstance(first, LazySequence) or self.is_older(first.birth))


@dataclass(frozen=True)
class _Compound:
    """A pattern with parts. `model` gives all that is not among them."""

    model: object
    parts: list[Any]


@dataclass(frozen=True)
class _Carried:
    """The model of an array whose parts are a memref, whether that is valid, and the sizes."""

    w: Writer
    like: ArrayView


@dataclass(frozen=True)
class VariantPattern:
    """The pattern of a `Variant`."""

    tag: NumberSlot
    cases: dict[Kind, Scalar | NumberSlot]
    filled: frozenset[Kind]


def stored_span(integer: Scalar) -> Interval:
    """Where it is if it has not overflowed."""
    return clipped(span_of(integer), kind_of(integer).span)


def _holds(kind: Kind, case: Scalar | NumberSlot) -> bool:
    """Whether converting one case of a variant to another's type never raises, and is what an operator would do."""
    own = case.kind if isinstance(case, NumberSlot) else kind_of(case)
    span = None if own.is_float else case.span or own.span if isinstance(case, NumberSlot) else span_of(case)
    if kind.is_float:
        return (own.weak or not kind.weak) and (span is None or own.is_bool or own.holds(span))
    return not kind.weak and span is not None and (own.is_bool or kind.holds(span))


def _form(array: ArrayView) -> object:
    return array.kind, array.channels, list(array.steps), len(array.origin)


def _conflict(first: object, other: object) -> Unusable:
    if describe(first) == describe(other):
        return Unusable("is not the same on every path; use it in the branch that sets it")
    return Unusable(f"is {describe(first)} on one path and {describe(other)} on another; give it one type")


def _bound_parts(thing: object) -> tuple[object, object]:
    return (thing.is_bound, thing.thing) if isinstance(thing, MaybeBound) else (True, thing)


def _parts(thing: object) -> Sequence[object]:
    if isinstance(thing, ArrayView):
        return *thing.origin, *thing.steps.values(), *thing.view.sizes, thing.valid, thing.choice
    if isinstance(thing, PythonRange):
        return thing.start, thing.stop, thing.step
    return thing if isinstance(thing, tuple) else ()


def _rebuilt(model: object, parts: Sequence[Any]) -> object:
    if isinstance(model, ArrayView):
        *numbers, valid, choice = parts
        exprs = iter(atom(part) if isinstance(part, Number) else part for part in numbers)
        place = [next(exprs) for _ in model.origin]
        for own, axis in model.steps:
            place[own] += dim(axis) * next(exprs)
        return replace(model, view=View(tuple(exprs), tuple(place)), valid=valid, choice=choice)
    if isinstance(model, _Carried):
        memref, valid, *shape = parts
        array = memrefs.as_array(model.w, memref, model.like.kind, shape, is_merged=True)
        return replace(array, valid=valid, is_writable=model.like.is_writable)
    return type(model)(*parts) if isinstance(model, PythonRange | MaybeBound) else tuple_like(model, parts)


def leaves(pattern: object, thing: Any) -> Iterator[tuple[Slot, Any]]:
    """Each slot, with what `thing` has in its place."""
    match pattern:
        case Slot():
            yield pattern, thing
        case VariableState():
            for name, part in pattern.items():
                yield from leaves(part, thing.get(name, MISSING))
        case _Compound(model, parts):
            own = _bound_parts(thing) if isinstance(model, MaybeBound) else _parts(thing)
            own = (thing, thing.valid, *thing.shape) if isinstance(model, _Carried) and thing is not MISSING else own
            for at, part in enumerate(parts):
                yield from leaves(part, thing if thing is MISSING else own[at])
        case VariantPattern(tag, cases, filled):
            has = {} if thing is MISSING else cases_of(thing)
            yield tag, thing.tag if isinstance(thing, Variant) else tag_of(*has) if has else MISSING
            for kind, case in cases.items():
                yield from leaves(case, thing if kind in filled else has.get(kind, MISSING))


def filled_in(pattern: object, fill: Callable[[Slot], object]) -> Any:
    match pattern:
        case Slot():
            return fill(pattern)
        case VariableState():
            return VariableState({name: filled_in(part, fill) for name, part in pattern.items()})
        case _Compound(model, parts):
            return _rebuilt(model, [filled_in(part, fill) for part in parts])
        case VariantPattern(tag, cases, filled):
            return Variant(filled_in(tag, fill), {kind: filled_in(case, fill) for kind, case in cases.items()}, filled)
    return pattern


def sent(w: Writer, pattern: object, thing: object) -> list[Value]:
    return [value for slot, leaf in leaves(pattern, thing) for value in slot.send(w, leaf)]


def received(w: Writer, pattern: object, values: Iterable[Value]) -> Any:
    supply = iter(values)
    return filled_in(pattern, lambda slot: slot.receive(w, supply))


def outline(pattern: object) -> object:
    """What the translation of a loop's body depends on, in a form that can be compared."""
    match pattern:
        case VariableState():
            return [(name, outline(part)) for name, part in pattern.items()]
        case _Compound(model, parts):
            array = model.like if isinstance(model, _Carried) else model
            form = (model.memories, _form(model)) if isinstance(model, ArrayView) else type(model)
            return form, getattr(array, "is_writable", True), [*map(outline, parts)]
        case VariantPattern(_, cases, filled):
            return filled, [(kind, outline(case)) for kind, case in cases.items()]
    return pattern if isinstance(pattern, Slot) else type(pattern)
