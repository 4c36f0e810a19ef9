"""Branches and loops, and what becomes of the values that meet at their ends.

Values that meet are described by a pattern. It has their form (a scalar, tuple, view or dict of variables), keeps
what they agree on, and has a `_Slot` wherever one SSA value must be yielded. A variable that is missing from a dict
will not be read on that path, so any value serves for it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import numpy as np

from spvbin.abi.expr import AffineExpr
from spvbin.abi.types import I1, INDEX
from spvbin.compiler.analysis.views import View
from spvbin.compiler.ir.core import Block, Value
from spvbin.compiler.ir.effects import is_speculatable
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.indexing import values_in
from spvbin.compiler.python import indices
from spvbin.compiler.python.values import (
    BOOL,
    FLOAT,
    INT,
    LONG,
    MODEST,
    ArrayView,
    Index,
    Kind,
    LazySequence,
    Number,
    PythonRange,
    Scalar,
    Truth,
    Unusable,
    atom,
    describe,
    is_scalar,
    kind_of,
    reach_of,
    tuple_like,
    usable,
    widest,
)
from spvbin.compiler.python.writer import Writer

T = TypeVar("T")
Variables = dict[str, object]

UNBOUND = Unusable("may have no value here; give it one before the `if` or the loop that sets it")

_Path = tuple[str | int, ...]
_INDICES = "<indices>"
"""In a path, the step into a view or a range."""
_MISSING = object()
_MOST_SPECULATED = 12
"""A branch with no more operations than this, none with an effect, becomes a select."""


@dataclass(frozen=True)
class _Slot:
    path: _Path
    kind: Kind
    reach: int
    options: tuple[Scalar, ...] = field(compare=False)


@dataclass(frozen=True)
class _ViewPattern:
    model: ArrayView
    parts: Sequence[object]


class _State(Variables):
    """Variables, as distinct from a dict that is one of the kernel's constants."""


def common_kind(options: Iterable[Scalar]) -> Kind:
    """The kind of a variable that may be any of these. A Python number gives way, if it surely fits."""
    weak = [option for option in options if kind_of(option).weak]
    strong = {kind_of(option).dtype for option in options if not kind_of(option).weak}
    python = widest([BOOL, *map(kind_of, weak)])
    if not strong:
        return python
    kind = Kind(np.result_type(*strong, *([0.0] if python == FLOAT else [])))
    if kind.is_float or all(_fits(option, kind) for option in weak):
        return kind
    return widest([python, LONG if kind.holds(indices.GREATEST + 1) else INT])


def _fits(number: Scalar, kind: Kind) -> bool:
    if kind_of(number).is_bool:
        return True
    if isinstance(number, Number):
        return kind.dtype == np.uint64 or np.can_cast(number.kind.dtype, kind.dtype)
    return kind.holds(int(number))


class _Merger:
    """Make one just before the branch or loop: values that are older can be used after it as they are."""

    def __init__(self, *, loops: bool = False, widens: bool = False) -> None:
        self._start = Value(INDEX).key
        self._loops = loops
        self._widens = widens
        self.heads: dict[Scalar, _Path] = {}
        """What stands for each slot at the head of the loop. Getting it back there tells nothing new."""

    def pattern(self, candidates: Sequence[object], path: _Path = ()) -> Any:
        present: list[Any] = [candidate for candidate in candidates if candidate is not _MISSING]
        first = present[0]
        if isinstance(first, _State):
            names = dict.fromkeys(name for state in present for name in state)
            return _State({n: self.pattern([state.get(n, _MISSING) for state in present], (n,)) for n in names})
        if unusable := next((other for other in present if isinstance(other, Unusable)), None):
            return unusable
        if all(map(is_scalar, present)):
            return self._scalar(present, path)
        if isinstance(first, AffineExpr):
            agreed = len(set(present)) == 1 and all(map(self._is_older, values_in(first)))
            return first if agreed else _Slot(path, INT, MODEST, ())
        if odd := [other for other in present if not self._alike(first, other)]:
            return _conflict(first, odd[0])
        if isinstance(first, ArrayView):
            first = replace(first, memories=tuple(dict.fromkeys(m for array in present for m in array.memories)))
        columns = enumerate(zip(*map(_parts, present), strict=True))
        inner = path if isinstance(first, tuple) else (*path, _INDICES)
        parts = [self.pattern(column, (*inner, at)) for at, column in columns]
        unusable = next((part for part in parts if isinstance(part, Unusable)), None)
        if isinstance(first, ArrayView):
            return unusable or _ViewPattern(first, parts)
        return unusable or (_rebuilt(first, parts) if parts else first)

    def _scalar(self, present: list[Scalar], path: _Path) -> Scalar | _Slot:
        first = present[0]
        if isinstance(first, Number):
            agreed = self._is_older(first.value) and all(other is first for other in present)
        else:
            agreed = all(type(other) is type(first) and repr(other) == repr(first) for other in present)
        # A number that a loop assigns is taken to change, which saves translating the body once more to find out.
        changes = self._loops and _INDICES not in path
        if agreed and not changes:
            return first
        expanded = (option for number in present for option in getattr(number, "options", ()) or [number])
        options = tuple({id(o): o for o in expanded if self.heads.get(o) != path}.values())
        kind = common_kind(options)
        if kind != INT:
            return _Slot(path, kind, MODEST, options)
        reach = max(map(reach_of, present))
        if not self._loops:
            return _Slot(path, INT, reach, options)
        # What a loop makes larger than it was given would soon outgrow 32 bits.
        given = max([MODEST, *(reach_of(n) for n in options if not isinstance(n, Number) or self._is_older(n.value))])
        if changes and self._widens and reach > given:
            return _Slot(path, LONG, MODEST, options)
        return _Slot(path, INT, given, options)

    def _is_older(self, value: Value) -> bool:
        return value.key < self._start

    def _alike(self, first: object, other: object) -> bool:
        if isinstance(first, ArrayView) and isinstance(other, ArrayView):
            return _form(first) == _form(other) and all(self._is_older(memory.memref) for memory in other.memories)
        if isinstance(first, tuple) and isinstance(other, tuple):
            return len(first) == len(other)
        if isinstance(first, PythonRange | str):
            return type(other) is type(first) and (isinstance(first, PythonRange) or first == other)
        return first is other and (not isinstance(first, LazySequence) or self._is_older(first.birth))


def _form(array: ArrayView) -> object:
    return array.kind, array.channels, list(array.steps), len(array.origin)


def _conflict(first: object, other: object) -> Unusable:
    if isinstance(first, ArrayView) and isinstance(other, ArrayView):
        if _form(first) == _form(other):
            return Unusable("may be an array that was made in a branch or a loop; make it before that")
        return Unusable("has different dtypes or axes on different paths; access each array in a branch of its own")
    if describe(first) == describe(other):
        return Unusable("is not the same on every path; use it in the branch that sets it")
    return Unusable(f"is {describe(first)} on one path and {describe(other)} on another; give it one type")


def _parts(thing: object) -> Sequence[object]:
    if isinstance(thing, ArrayView):
        return thing.origin, (*thing.steps.values(),), thing.view.sizes, thing.valid, thing.choice
    if isinstance(thing, PythonRange):
        return thing.start, thing.stop, thing.step
    return thing.parts if isinstance(thing, _ViewPattern) else thing if isinstance(thing, tuple) else ()


def _rebuilt(model: object, parts: Sequence[Any]) -> object:
    if isinstance(model, _ViewPattern):
        model = model.model
        origin, steps, sizes = ([atom(p) if isinstance(p, Number) else p for p in part] for part in parts[:3])
        for axis, index, step in zip(model.steps, model.view.indices, steps, strict=True):
            origin[axis] += index * step
        return replace(model, view=View(tuple(sizes), tuple(origin)), valid=parts[3], choice=parts[4])
    if isinstance(model, PythonRange):
        return PythonRange(*parts)
    return tuple_like(model, parts)


def _leaves(pattern: object, thing: Any = _MISSING) -> Iterator[tuple[_Slot, Scalar]]:
    """Each slot, with what `thing` has in its place."""
    if isinstance(pattern, _Slot):
        yield pattern, False if thing is _MISSING else thing
    elif isinstance(pattern, _State):
        for name, part in pattern.items():
            yield from _leaves(part, thing if thing is _MISSING else thing.get(name, _MISSING))
    else:
        for at, part in enumerate(_parts(pattern)):
            yield from _leaves(part, thing if thing is _MISSING else _parts(thing)[at])


def _filled(pattern: object, fill: Callable[[_Slot], object]) -> Any:
    if isinstance(pattern, _Slot):
        return fill(pattern)
    if isinstance(pattern, _State):
        return _State({name: _filled(part, fill) for name, part in pattern.items()})
    parts = _parts(pattern)
    return _rebuilt(pattern, [_filled(part, fill) for part in parts]) if parts else pattern


def _yielded(w: Writer, pattern: object, thing: object) -> list[Value]:
    return [w.convert(w.index(n) if isinstance(n, AffineExpr) else n, slot.kind) for slot, n in _leaves(pattern, thing)]


def _received(pattern: object, values: Iterable[Value]) -> Any:
    supply = iter(values)
    return _filled(pattern, lambda slot: Number(next(supply), slot.kind, reach=slot.reach, options=slot.options))


def branch(w: Writer, condition: Truth, then: Callable[[], T], otherwise: Callable[[], T]) -> T:
    """Emit both arms, and merge what they return. That may be `Unusable`."""
    if not isinstance(condition, Number):
        return then() if condition else otherwise()
    merger, blocks, outcomes = _Merger(), (Block(), Block()), []
    for block, arm, holds in zip(blocks, (then, otherwise), (True, False), strict=True):
        with w.inside(block):
            w.facts.assume_condition(condition.value, holds)
            outcomes.append(arm())
    pattern = merger.pattern(outcomes)
    yields = []
    for block, outcome in zip(blocks, outcomes, strict=True):
        with w.inside(block):
            yields.append(_yielded(w, pattern, outcome))
    results = _emit_branch(w, condition.value, blocks, yields)
    return cast(T, _received(pattern, results))


def choose(w: Writer, condition: Truth, then: Callable[[], object], otherwise: Callable[[], object]) -> object:
    """A branch whose result is needed."""
    return usable(branch(w, condition, then, otherwise), "the result")


def branch_variables(
    w: Writer, condition: Truth, then: Callable[[], Variables], otherwise: Callable[[], Variables]
) -> Variables:
    return branch(w, condition, lambda: _State(then()), lambda: _State(otherwise()))


def _emit_branch(w: Writer, condition: Value, blocks: Sequence[Block], yields: list[list[Value]]) -> list[Value]:
    operations = [op for block in blocks for op in block.operations]
    work = [op for op in operations if op.name != "arith.constant"]
    if len(work) <= _MOST_SPECULATED and all(map(is_speculatable, work)):
        w.block.operations += operations
        return [_select(w, condition, *pair) for pair in zip(*yields, strict=True)]
    for block, values in zip(blocks, yields, strict=True):
        with w.inside(block):
            w.op("scf.yield", values)
    return w.op("scf.if", [condition], [value.type for value in yields[0]], [[block] for block in blocks]).results


def _select(w: Writer, condition: Value, if_true: Value, if_false: Value) -> Value:
    match if_true.type == I1 and (constant_of(if_true), constant_of(if_false)):
        case 1, 0:
            return condition
        case 0, 1:
            return w.arith("xori", condition, 1)
        case _, 0:
            return w.arith("andi", condition, if_true)
        case 1, _:
            return w.arith("ori", condition, if_false)
    return w.select(condition, if_true, if_false)


def for_loop(
    w: Writer, bounds: PythonRange, initial: Variables, body: Callable[[Index, Variables], Variables]
) -> Variables:
    """Emit an `scf.for`, whose step must be positive. `body` takes the counter and the variables."""

    def counted(variables: Variables) -> Variables:
        counter = Number(Value(INDEX), INT)
        w.block.arguments.insert(0, counter.value)
        learn_bounds(w, counter, bounds)
        return body(counter, variables)

    pattern, block = _loop_body(w, _State(initial), counted)
    limits = [w.convert(limit, INT) for limit in (bounds.start, bounds.stop, bounds.step)]
    values = _yielded(w, pattern, initial)
    loop = w.op("scf.for", limits + values, [value.type for value in values], [[block]])
    return cast(Variables, _received(pattern, loop.results))


def learn_bounds(w: Writer, counter: Index, bounds: PythonRange) -> None:
    w.order(bounds.start, bounds.stop, 1)
    w.order(bounds.start, counter)
    w.order(counter, bounds.stop, 1)


def while_loop(
    w: Writer, initial: Variables, test: Callable[[Variables], Truth], body: Callable[[Variables], Variables]
) -> Variables:
    pattern, block = _loop_body(w, _State(initial), body)
    values = _yielded(w, pattern, initial)
    types = [value.type for value in values]

    def head(*arguments: Value) -> list[Value]:
        go_on = test(_received(pattern, arguments))
        # After a fault the loop may be waiting for a value that never comes. But all must reach a barrier, or none.
        if w.checks and not any(op.name == "gpu.barrier" for op in block.walk()):
            go_on = w.both(go_on, w.checks.all_passed(w))
        return [w.convert(go_on, BOOL), *arguments]

    loop = w.op("scf.while", values, types, [w.region(types, head, "scf.condition"), [block]])
    return cast(Variables, _received(pattern, loop.results))


def _loop_body(w: Writer, initial: _State, body: Callable[[Variables], Variables]) -> tuple[_State, Block]:
    """Translate the body again and again, until the kinds that come out of it are those that went in."""
    merger = _Merger(loops=True, widens=w.widens)

    def argument(slot: _Slot) -> Number:
        number = Number(Value(w.type_of(slot.kind)), slot.kind, reach=slot.reach)
        w.block.arguments.append(number.value)
        merger.heads[number] = slot.path
        return number

    seen = [initial]
    pattern = merger.pattern(seen)
    while True:
        with w.inside(Block()) as block:
            seen.append(_State(body(_filled(pattern, argument))))
            earlier, pattern = pattern, merger.pattern(seen)
            if _outline(pattern) == _outline(earlier):
                w.op("scf.yield", _yielded(w, pattern, seen[-1]))
                return pattern, block


def _outline(pattern: object) -> object:
    """What the translation of a loop's body depends on, in a form that can be compared."""
    if isinstance(pattern, _Slot):
        return pattern
    if isinstance(pattern, _State):
        return [(name, _outline(part)) for name, part in pattern.items()]
    return pattern.model.memories if isinstance(pattern, _ViewPattern) else type(pattern), [
        *map(_outline, _parts(pattern))
    ]
