"""Recognises the values that a loop only accumulates, so that its iterations may be grouped in any way.

A *state* is a carried value, or what an update has made of one. An accumulator either folds terms into its state with
one associative operation, or selects: it keeps a key, and the payloads beside it, until a better key comes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from spvbin.abi.types import I1, FloatType, ScalarType
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.arithmetic import Memo
from spvbin.compiler.analysis.conditions import NEGATED
from spvbin.compiler.analysis.uniformity import controls, varying
from spvbin.compiler.ir.accessors import ForLoop, allows, sides_of
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in
from spvbin.compiler.ir.effects import ALLOCATIONS, READS, is_pure
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.private import PARALLEL

IDEMPOTENT = ("andi", "ori", "maxsi", "maxui", "minsi", "minui", "maximumf", "minimumf", "maxnumf", "minnumf")
ROUNDED = ("addf", "mulf")

_FOLDS = {f"arith.{kind}": (kind, (0, 1)) for kind in (*IDEMPOTENT, *ROUNDED, "addi", "muli", "xori")} | {
    "arith.subi": ("addi", (0,)),
    "arith.subf": ("addf", (0,)),
    "math.fma": ("addf", (2,)),
}
"""For each operation, the kind of fold that it is a step of, and the operands that may be the state."""

_MAX_GUARDS = 4
_MAX_DEPTH = 6

State = tuple[Value, ...]


class Preference(NamedTuple):
    """When a new key replaces the one that is kept."""

    less: bool = True
    equal: bool = True
    greater: bool = True
    new_is_nan: bool = True
    kept_is_nan: bool = True
    both_are_nan: bool = True
    is_unsigned: bool = False
    while_kept: tuple[str, int] | None = None
    """In a search, all that matters is that the kept key still compares so with this number."""

    @property
    def takes_ties(self) -> bool:
        return self.equal or self.both_are_nan


LATEST = Preference()
"""There is no key: whatever is assigned last stays."""


class Accumulator(NamedTuple):
    positions: tuple[int, ...]
    """Among the loop's carried values. A selection's key comes first."""
    rule: str | Preference
    """A fold is named as in `arith`."""
    states: frozenset[State]


def find_accumulators(loop: Operation, memories: Memories) -> list[Accumulator] | None:
    """Those that account for all that an `scf.for` carries, if there are such."""
    carried, yielded = ForLoop.of(loop).carried, loop.body.terminator.operands
    if not all(isinstance(value.type, ScalarType) for value in carried):
        return None
    followers = [varying(loop.body, [value]) for value in carried]
    dependent = set[Value]().union(*followers)
    groups = [(at, *(n for n, v in enumerate(yielded) if n != at and v in seen)) for at, seen in enumerate(followers)]
    payloads = [position for group in groups for position in group[1:]]
    found, (_, written) = [], memories.touched(loop)
    for group in (group for group in groups if group[0] not in payloads):
        trace = _Trace(dependent, PARALLEL in loop.attributes, lambda memref: written.isdisjoint(memories.of(memref)))
        if not (rule := trace.run(_pick(yielded, group), _pick(carried, group))):
            return None
        found.append(Accumulator(group, rule, frozenset(trace.states)))
    return found if sorted(at for one in found for at in one.positions) == list(range(len(carried))) else None


def fold_between(block: Block, start: Value, end: Value) -> str | None:
    """The kind of fold that leads from `start` to `end`, if one does."""
    rule = _Trace(varying(block, [start]), False, lambda _: False).run((end,), (start,))
    return rule if isinstance(rule, str) else None


def preference_in(block: Block, choice: Operation, new: Value, kept: Value, *, taken: Value) -> Preference | None:
    """When a selection gives `taken`, if the two keys alone decide that."""
    trace = _Trace(defined_in(block.operations), False, lambda _: False)
    return _Condition(new, kept, trace).preference(choice.condition, choice.operands[1] is taken)


def are_alike(
    one: Value,
    other: Value,
    is_unchanged: Callable[[Value], bool],
    given: Mapping[Value, Value] = {},
    depth: int = _MAX_DEPTH,
) -> bool:
    """Whether they are computed in the same way, once `given` has replaced values that only the first uses.

    `is_unchanged` tells the memrefs from which two loads at one place give the same.
    """
    first, second = one.definition, other.definition
    if one is other or one in given or not (first and second and depth):
        return given.get(one, one) is other
    is_repeatable = is_pure(first) or (first.name == "memref.load" and is_unchanged(first.source))
    forms = [(op.name, op.attributes, len(op.operands), op.results[0].type) for op in (first, second)]
    if not is_repeatable or forms[0] != forms[1] or len(first.results) > 1:
        return False
    pairs = zip(first.operands, second.operands, strict=True)
    return all(are_alike(*pair, is_unchanged, given, depth - 1) for pair in pairs)


def has_effect(op: Operation) -> bool:
    """Whether it does more than give results, leaving aside what it holds."""
    return not (is_pure(op) or op.name in READS or op.name in ALLOCATIONS or op.name.startswith("scf."))


def observers(block: Block, dependent: set[Value], guarded: bool = False) -> Iterator[Operation]:
    """The effects that see one of these values, or happen because of one."""
    for op in block.operations[:-1]:
        if has_effect(op):
            if guarded or not dependent.isdisjoint(op.operands):
                yield op
        else:
            for inner in op.blocks:
                yield from observers(inner, dependent, guarded or not dependent.isdisjoint(controls(op)))


def _pick(values: Sequence[Value], positions: Sequence[int]) -> State:
    return tuple(values[at] for at in positions)


class _Goal(NamedTuple):
    state: State
    start: State
    """What it must lead back to."""
    known: tuple[Value, bool] | None = None
    """The latest branch on the way. A checked load gives another value only where its checked store does not run."""


class _Choice(NamedTuple):
    condition: Value
    sides: tuple[State, State]


def _sides(value: Value) -> Sequence[Value]:
    """What a selection or a branch gives where its condition holds, and where it does not."""
    return sides_of(value) if value.made_by("arith.select", "scf.if") else ()


class _Trace:
    """Goes back from a state to the one that it was made of, and notes the rule of each update on the way."""

    def __init__(self, dependent: set[Value], may_reorder: bool, is_unchanged: Callable[[Value], bool]) -> None:
        self.dependent, self.may_reorder, self.is_unchanged = dependent, may_reorder, is_unchanged
        self.states: set[State] = set()
        self.rules: set[str | Preference] = set()

    def run(self, end: State, start: State) -> str | Preference | None:
        pending, seen = [_Goal(end, start)], set()
        while pending:
            if (goal := pending.pop()) in seen:
                continue
            seen.add(goal)
            state, start, _ = goal
            if self.dependent.isdisjoint(state):
                self.rules.add(_assignment(state))
                continue
            self.states.add(state)
            if state != start:
                if not (earlier := self._back(goal)):
                    return None
                pending += earlier
        if len(self.rules) > 1:
            return None
        return self.rules.pop() if self.rules else LATEST

    def _back(self, goal: _Goal) -> list[_Goal]:
        """The states that this one is made of."""
        state, start, known = goal
        if (loop := state[0].made_by("scf.for")) and all(value.definition is loop for value in state):
            if not self.dependent.isdisjoint(controls(loop)):
                return []
            parts, at = ForLoop.of(loop), [loop.results.index(value) for value in state]
            inner = _pick(loop.body.terminator.operands, at), _pick(parts.carried, at)
            self.states.add(inner[1])
            return [_Goal(_pick(parts.initial, at), start, known), _Goal(*inner)]
        if choice := self._choice(state):
            if choice.condition not in self.dependent:
                pairs = zip(choice.sides, (True, False), strict=True)
                goals = (_Goal(side, start, (choice.condition, truth)) for side, truth in pairs)
                return [one for one in goals if not known or known[0] is not choice.condition or one.known == known]
            earlier = self._short_circuit(choice) or self._selection(choice)
        else:
            earlier = self._fold(state[0]) if len(state) == 1 else None
        return [_Goal(earlier, start, known)] if earlier else []

    def _fold(self, value: Value) -> State | None:
        if not (op := value.made_by(*_FOLDS)):
            return None
        kind, places = _FOLDS[op.name]
        at, *others = (at for at, operand in enumerate(op.operands) if operand in self.dependent)
        is_free = kind not in ROUNDED or self.may_reorder or allows(op, "reassoc")
        self.rules.add(kind)
        return (op.operands[at],) if is_free and at in places and not others else None

    def _choice(self, state: State) -> _Choice | None:
        if not (last := state[-1].made_by("arith.select", "scf.if")):
            return None
        pairs = []
        for value in state:
            op = value.made_by("arith.select", "scf.if")
            pairs.append(_sides(value) if op and op.condition is last.condition else _extreme(value, last.condition))
        return _Choice(last.condition, (_pick_side(pairs, 0), _pick_side(pairs, 1))) if all(pairs) else None

    def _short_circuit(self, choice: _Choice) -> State | None:
        """`flag or term`, and `flag and term`."""
        flag = choice.condition
        for kind, truth, (decided, term) in ("ori", True, choice.sides), ("andi", False, choice.sides[::-1]):
            is_flag = decided[0] is flag or (decided[0].type == I1 and constant_of(decided[0]) == truth)
            if len(term) == 1 and is_flag and term[0] not in self.dependent:
                self.rules.add(kind)
                return (flag,)
        return None

    def _selection(self, choice: _Choice) -> State | None:
        replaces = self.dependent.isdisjoint(choice.sides[0])
        new, kept = choice.sides if replaces else choice.sides[::-1]
        preference = _Condition(new[0], kept[0], self).preference(choice.condition, replaces)
        if not (preference and self.dependent.isdisjoint(new)):
            return None
        if preference.while_kept or len(new) > 1 or isinstance(new[0].type, FloatType):
            self.rules.add(preference)
        else:  # Equal integers cannot be told apart.
            self.rules.add(f"{'max' if preference.greater else 'min'}{'u' if preference.is_unsigned else 's'}i")
        return kept


def _pick_side(pairs: Sequence[Sequence[Value]], side: int) -> State:
    return tuple(pair[side] for pair in pairs)


def _assignment(state: State) -> str | Preference:
    truth = constant_of(state[0]) if len(state) == 1 and state[0].type == I1 else None
    return LATEST if truth is None else "ori" if truth else "andi"


def _extreme(value: Value, condition: Value) -> Sequence[Value]:
    """An integer minimum or maximum as the sides of a choice, where `condition` compares its operands."""
    op, test = value.made_by("arith.minsi", "arith.maxsi"), condition.made_by("arith.cmpi")
    if not (op and test and test["predicate"][0] == "s" and set(op.operands) == set(test.operands)):
        return ()
    return test.operands if (test["predicate"][1] == "l") == (op.name == "arith.minsi") else test.operands[::-1]


_Case = tuple[int | None, int | None]
_CASES: tuple[_Case, ...] = (0, 1), (0, 0), (1, 0), (None, 0), (0, None), (None, None)
"""A new key and a kept one, in the order of `Preference`. None is NaN."""
_OUTCOMES = {"eq": (0,), "ne": (-1, 1), "lt": (-1,), "le": (-1, 0), "gt": (1,), "ge": (0, 1), "rd": (-1, 0, 1)}
_LOGIC = ("arith.andi", "arith.ori", "arith.xori", "arith.select", "scf.if")


class _Condition:
    """Finds what a condition says of two keys by trying every case, so that its spelling does not matter."""

    def __init__(self, new: Value, kept: Value, trace: _Trace) -> None:
        self.new, self.kept, self.trace = new, kept, trace

    def preference(self, condition: Value, replaces: bool) -> Preference | None:
        """`replaces` is the truth of `condition` at which the new key is taken."""
        parts = Memo(self._parts, self._parts).filled([condition])
        leaves = [part for part in parts if not self._is_logic(part) and constant_of(part) is None]
        tests = [leaf for leaf in leaves if self._compares_keys(leaf)]
        searches = [leaf for leaf in leaves if leaf not in tests and leaf in self.trace.dependent]
        guards = [leaf for leaf in leaves if leaf not in tests + searches]
        if len(guards) > _MAX_GUARDS or (searches and len(tests + searches) > 1):
            return None
        if searches:
            cases = [{searches[0]: truth} for truth in (True, False)]
        else:
            pairs = _CASES if isinstance(self.new.type, FloatType) else _CASES[:3]
            cases = [{test: self._outcome(test, pair) for test in tests} for pair in pairs]
        settings = (dict(zip(guards, bits, strict=True)) for bits in product((False, True), repeat=len(guards)))
        tables = {tuple(self._truth(parts, case | known) == replaces for case in cases) for known in settings}
        tables.discard((False,) * len(cases))
        if len(tables) != 1:
            return None
        table = tables.pop()
        return self._search(searches[0], *table) if searches else self._order(tests, table)

    def _order(self, tests: Sequence[Value], table: tuple[bool, ...]) -> Preference | None:
        predicates = (op["predicate"] for test in tests if (op := test.made_by("arith.cmpi")))
        signs = {predicate[0] for predicate in predicates if predicate not in ("eq", "ne")}
        found = Preference._make((*(*table, False, False, False)[:6], "u" in signs, None))
        # If a NaN both replaced numbers and gave way to them, it would erase all that came before it.
        is_order = found.less != found.greater and not (found.new_is_nan and found.kept_is_nan)
        return found if is_order and len(signs) < 2 else None

    def _search(self, test: Value, where_true: bool, where_false: bool) -> Preference | None:
        op = test.made_by("arith.cmpi")
        if where_true == where_false:
            return None
        if test is self.kept:
            return Preference(while_kept=("ne" if where_true else "eq", 0))
        if op and op.left is self.kept and (number := constant_of(op.right)) is not None:
            return Preference(while_kept=(op["predicate"] if where_true else NEGATED[op["predicate"]], number))
        return None

    def _is_logic(self, value: Value) -> bool:
        return value is not self.kept and value.made_by(*_LOGIC) is not None

    def _compares_keys(self, value: Value) -> bool:
        op = value.made_by("arith.cmpi", "arith.cmpf", "math.isnan")
        is_key = (
            v is self.kept or are_alike(v, self.new, self.trace.is_unchanged) for v in (op.operands if op else ())
        )
        return op is not None and all(is_key)

    def _outcome(self, test: Value, case: _Case) -> bool:
        op = test.definition
        assert op
        predicate, left, right = op.get("predicate", "uno"), *(case[op.operands[at] is self.kept] for at in (0, -1))
        if left is None or right is None:
            return predicate[0] in "ut"
        return predicate == "true" or left - right in _OUTCOMES.get(predicate[-2:], ())

    def _parts(self, truth: Value) -> list[Value]:
        """The truths that it is directly made of."""
        if not (self._is_logic(truth) and (op := truth.definition)):
            return []
        return [op.condition, *sides] if (sides := _sides(truth)) else op.operands

    def _truth(self, parts: dict[Value, list[Value]], truths: dict[Value, bool]) -> bool:
        for value, operands in parts.items():
            match [truths[operand] for operand in operands]:
                case [condition, then, otherwise]:
                    truths[value] = then if condition else otherwise
                case [left, right] if value.made_by("arith.xori"):
                    truths[value] = left != right
                case [left, right]:
                    truths[value] = (left and right) if value.made_by("arith.andi") else (left or right)
                case _:
                    truths.setdefault(value, bool(constant_of(value)))
        return truths[value]
