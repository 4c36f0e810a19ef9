"""Statements, within one call of one function.

The IR has no jumps. `break`, `continue` and `return` clear flags, which are variables like any other, and what
follows them runs under a test of those. Where a flag is a constant the test folds away.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from types import FunctionType

from spvbin.compiler.analysis.conditions import comparisons
from spvbin.compiler.python import arrays, control, inlining, integers, operators, sequences
from spvbin.compiler.python.constants import Constants
from spvbin.compiler.python.expressions import Expressions, bind, unsupported
from spvbin.compiler.python.kinds import INT
from spvbin.compiler.python.liveness import Liveness, Loop, Names, breaks, clauses, is_endless, names
from spvbin.compiler.python.merging import Variables
from spvbin.compiler.python.ndarray import indexing
from spvbin.compiler.python.ndarray.conversion import as_array, require_castable
from spvbin.compiler.python.ndarray.indexing import Places
from spvbin.compiler.python.source import Definition, definition_of
from spvbin.compiler.python.values import (
    UNBOUND,
    ArrayView,
    Integer,
    LazySequence,
    Number,
    PythonRange,
    Selection,
    Truth,
    is_array,
    is_numeric,
    kind_of,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

_RUNNING = "<running>"
"""No `continue`, `break` or `return` has been passed."""
_LOOPING = "<looping>"
"""No `break` or `return` has."""
_UNFINISHED = "<unfinished>"
"""No `return` has."""
_RESULT = "<result>"

_MOST_UNROLLED = 16
"""A loop over a tuple this short is written out, so its items stay constants and may differ in type."""

_MOST_NESTED = 12
"""A longer run of `elif`s or of early exits is emitted in parts of this length, one after the other."""

_CLEAR = dict.fromkeys([_RUNNING, _LOOPING, _UNFINISHED], True)
_HIDDEN = frozenset([*_CLEAR, _RESULT])


class InlinedCall(Expressions):
    def __init__(
        self,
        w: Writer,
        constants: Constants,
        definition: Definition,
        callers: Sequence[InlinedCall] = (),
        *,
        is_kernel: bool = False,
    ) -> None:
        super().__init__(w, constants, definition)
        self.callers = callers
        self.is_kernel = is_kernel
        self.body = definition.body
        self.live = Liveness(self.body)
        self.awaited: Names = frozenset()
        """The variables that may be read where a `break` or a `continue` would now lead."""

    def run(self, arguments: Variables) -> object:
        code = self.definition.function.__code__
        self.constants.files[code.co_filename] = None
        self.variables = {**dict.fromkeys(code.co_varnames + code.co_cellvars, UNBOUND), **arguments, **_CLEAR}
        self.block(self.body)
        self._branch(self._flag(_RUNNING), partial(self._leave, _CLEAR, {_RESULT: None}), None, frozenset())
        return self.variables.get(_RESULT)

    def inline(
        self, function: FunctionType, name: str, arguments: Sequence[object], keywords: dict[str, object]
    ) -> object:
        callers = [*self.callers, self]
        if any(caller.definition.function is function for caller in callers):
            raise SpvbinError(f"{name}() calls itself, and a GPU has no stack; write a loop")
        self.w.inlined_calls += 1
        if self.w.inlined_calls == inlining.MANY_CALLS:
            inlining.check_size(callers[0].definition.function)
        bound = bind(function, name, arguments, keywords)
        return InlinedCall(self.w, self.constants, definition_of(function), callers).run(bound)

    def block(self, statements: Sequence[ast.stmt]) -> None:
        at = 0
        while at < len(statements):
            if (running := self._flag(_RUNNING)) is True:
                with self.at(statements[at]):
                    self._execute(statements[at])
                at += 1
                continue
            exits = [
                end for end, later in enumerate(statements[at:], at) if isinstance(later, ast.If | Loop | ast.Assert)
            ]
            part = statements[at : exits[_MOST_NESTED] if len(exits) > _MOST_NESTED else None]
            self._branch(running, partial(self._resume, part), self._stay_stopped, self.live.after[part[-1]])
            at += len(part)

    def _execute(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([ast.Subscript() as place], ast.BinOp() as update) if _reads_own_target(place, update):
                with self.at(update):
                    self._update(place, update.op, update.right, in_place=False)
            case ast.Assign(targets, value):
                result = self.evaluate(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.evaluate(value))
            case ast.AugAssign(target, op, value):
                self._update(target, op, value)
            case ast.If():
                self._if(clauses(statement), self.live.after[statement])
            case ast.For() | ast.While():
                self._loop(statement)
            case ast.Continue():
                self._leave([_RUNNING])
            case ast.Break():
                self._leave([_RUNNING, _LOOPING])
            case ast.Return(value):
                result = value and self.evaluate(value)
                if result is not None and self.is_kernel and self.w.workgroup_size:
                    raise SpvbinError("a kernel in the explicit style returns nothing; write into an array argument")
                self._leave(_CLEAR, {_RESULT: result})
            case ast.Assert():
                self._assert(statement)
            case ast.Expr(ast.Call() as call):
                self.call(call)
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                raise unsupported(statement)

    def assign(self, target: ast.expr, thing: object) -> None:
        with self.at(target):
            match target:
                case ast.Name(name):
                    self.variables[name] = thing
                    self.masks.clear()
                    if isinstance(thing, Number | ArrayView):
                        value = thing.value if isinstance(thing, Number) else thing.memories[0].memref
                        value.name = value.name or name
                case ast.Tuple(parts) | ast.List(parts) if not any(isinstance(p, ast.Starred) for p in parts):
                    for part, item in zip(parts, sequences.unpack(self.w, thing, len(parts)), strict=True):
                        self.assign(part, item)
                case ast.Subscript():
                    indexing.put(self.w, self._destination(target), thing)
                case _:
                    raise SpvbinError("a kernel assigns only to variables and array elements; name each of them")

    def _update(self, target: ast.expr, op: ast.operator, value: ast.expr, *, in_place: bool = True) -> None:
        """`target op= value`, or else `target = target op value`."""
        w = self.w
        if not isinstance(target, ast.Subscript):
            if is_array(old := self.evaluate(target)):
                self.operate(op, old, self.evaluate(value), out=arrays.writable(old))
            elif isinstance(old, Selection):
                self.operate(op, old, self.evaluate(value), out=old.array)
            else:
                self.assign(target, self.operate(op, old, self.evaluate(value)))
        elif not isinstance(place := self._destination(target), ArrayView):
            old = indexing.gather(w, place) if isinstance(place, Places) else place
            new = self.operate(op, old, self.evaluate(value))
            if in_place:
                require_castable(as_array(w, getattr(new, "array", new)).kind, place.array.kind)
            indexing.put(w, place, new)
        elif not place.ndim:
            self._update_element(place, op, value)
        elif in_place:
            self.operate(op, place, self.evaluate(value), out=place)
        else:
            indexing.assign(w, place, self.operate(op, place, self.evaluate(value)))

    def _update_element(self, element: ArrayView, op: ast.operator, value: ast.expr) -> None:
        """The load and the store go under one bounds check, where the scheduler can make an atomic of them."""
        w, writes = self.w, self.w.writes.total()
        old, operand = arrays.load(w, element), self.evaluate(value)
        if element.valid is True or w.writes.total() != writes:
            return indexing.assign(w, element, self.operate(op, old, operand))
        return arrays.if_valid(
            w, element, lambda e: indexing.assign(w, e, self.operate(op, arrays.load(w, e), operand))
        )

    def _destination(self, target: ast.Subscript) -> ArrayView | Selection | Places:
        with self.at(target):
            return indexing.locate(
                self.w, arrays.writable(self.evaluate(target.value)), self.subscript_key(target.slice)
            )

    def _if(self, chain: Sequence[ast.If], live: Names) -> None:
        def nest(part: Sequence[ast.If], otherwise: Callable[[], None]) -> None:
            rest = partial(nest, part[1:], otherwise) if part[1:] else otherwise
            self._branch(self.condition(part[0].test), partial(self.block, part[0].body), rest, live)

        if len(chain) <= _MOST_NESTED:
            return nest(chain, partial(self.block, chain[-1].orelse))
        # Each part runs if no earlier one has, and so starts from the variables as they were before the chain.
        before, is_open = self.variables, f"<open {id(chain[0])}>"

        def run(part: Sequence[ast.If]) -> None:
            self.variables = before | {is_open: False}
            nest(part, partial(self.block, chain[-1].orelse) if part[-1] is chain[-1] else pass_on)

        def pass_on() -> None:
            self.variables = {**_CLEAR, is_open: True}

        pass_on()
        for at in range(0, len(chain), _MOST_NESTED):
            part = chain[at : at + _MOST_NESTED]
            self._branch(self._flag(is_open), partial(run, part), partial(self._leave, [is_open]), live)
        del self.variables[is_open]
        return None

    def _assert(self, statement: ast.Assert) -> None:
        w, holds = self.w, self.condition(statement.test)
        passed = w.require(holds, AssertionError, f"assertion failed: {ast.unparse(statement.test)}")
        if isinstance(holds, Number) and passed is True:
            w.facts.assume_condition(holds.value, True)
        elif isinstance(holds, Number) and self._may_return_at_once() and any(comparisons(holds.value, True)):
            # The device goes on after a fault, so what follows may rely on the assertion only if it is then skipped.
            self._branch(holds, lambda: None, partial(self._leave, _CLEAR, {_RESULT: None}), self.live.after[statement])

    def _may_return_at_once(self) -> bool:
        """Whether a `return` here would change nothing about the loops, and leave no barrier waiting."""
        return self.is_kernel and not (self.w.loop_start or self.w.workgroup_size or self.definition.last_result)

    def _flag(self, name: str) -> Truth:
        return operators.truth(self.w, self.variables[name])

    def _leave(self, flags: Iterable[str], result: Variables | None = None) -> None:
        self.variables |= dict.fromkeys(flags, False) | (result or {})

    def _resume(self, statements: Sequence[ast.stmt]) -> None:
        self.variables |= _CLEAR
        self.block(statements)

    def _stay_stopped(self) -> None:
        self.variables[_RUNNING] = False

    def _branch(
        self, condition: Truth, then: Callable[[], None], otherwise: Callable[[], None] | None, live: Names
    ) -> None:
        """`live` is what may be read where both arms lead if they run to their ends."""
        before = self.variables

        def arm(run: Callable[[], None] | None) -> Variables:
            self.variables = dict(before)
            if run:
                run()
            return self._needed(live)

        self.variables = control.branch_variables(self.w, condition, partial(arm, then), partial(arm, otherwise))

    def _needed(self, live: Names) -> Variables:
        """The variables, less those that this path will never read."""
        running, unfinished = self.variables[_RUNNING], self.variables[_UNFINISHED]
        needed = frozenset() if running is False else live
        if running is not True and unfinished is not False:
            needed |= self.awaited
        return {name: thing for name, thing in self.variables.items() if name in needed or name.startswith("<")}

    def _loop(self, node: Loop) -> None:
        loop = _LoopState(self, node)
        outer_awaited, self.awaited = self.awaited, self.live.head[node] | self.live.after[node]
        final = loop.emit_for(node) if isinstance(node, ast.For) else loop.emit_while(node)
        self.awaited = outer_awaited
        can_break = breaks(node.body)
        unfinished = final.get(_UNFINISHED, True) if can_break or not is_endless(node) else False
        self.variables = loop.surroundings | final | dict.fromkeys(_CLEAR, unfinished)
        if node.orelse and not is_endless(node):
            exhausted = operators.truth(self.w, final.get(_LOOPING, True))
            cut_short = None if can_break else partial(self._leave, _CLEAR)
            self._branch(exhausted, partial(self._resume, node.orelse), cut_short, self.live.after[node])


class _LoopState:
    """One loop's state: the variables that it assigns and that are read again, and the flags that can end it."""

    def __init__(self, call: InlinedCall, node: Loop) -> None:
        self.call, self.node = call, node
        self.head = call.live.head[node]
        returns = any(isinstance(inner, ast.Return) for statement in node.body for inner in ast.walk(statement))
        self.leaves = returns or breaks(node.body)
        parts: list[ast.AST] = [*node.body, node.target] if isinstance(node, ast.For) else [*node.body]
        assigned = frozenset().union(*(names(part, ast.Store) for part in parts))
        self.carried = assigned & self.head
        if self.leaves:
            self.carried |= assigned & call.live.after[node] | {_LOOPING}
        if returns:
            self.carried |= {_UNFINISHED, _RESULT}
        self.surroundings = {name: thing for name, thing in call.variables.items() if name not in assigned}
        entering = self.carried & (self.head | _HIDDEN)
        self.initial = {name: thing for name, thing in call.variables.items() if name in entering}

    def _enter(self, state: Variables) -> None:
        live = {name: thing for name, thing in state.items() if name in self.head}
        self.call.variables = self.surroundings | live | _CLEAR

    def _round(self, state: Variables, item: Callable[[], object] | None = None) -> Variables:
        self._enter(state)
        if item and isinstance(self.node, ast.For):
            self.call.assign(self.node.target, item())
        self.call.block(self.node.body)
        return {name: thing for name, thing in self.call.variables.items() if name in self.carried}

    def emit_while(self, node: ast.While) -> Variables:
        w = self.call.w

        def go_on(state: Variables) -> Truth:
            self._enter(state)
            looping = operators.truth(w, state.get(_LOOPING, True))
            return control.branch(w, looping, partial(self.call.condition, node.test), lambda: False)

        return control.loop(w, self.initial, lambda _, state: self._round(state), test=go_on)

    def emit_for(self, node: ast.For) -> Variables:
        w, iterable = self.call.w, self.call.evaluate(node.iter)
        if isinstance(iterable, tuple) and len(iterable) <= _MOST_UNROLLED and not self.leaves:
            return reduce(lambda state, each: self._round(state, lambda: each), iterable, self.initial)
        bounds, item = sequences.rounds_of(w, iterable, may_leave=self.leaves)
        if isinstance(iterable, PythonRange) and iterable.is_parallel and not self._accumulates_arrays():
            bounds = replace(bounds, is_parallel=True)
        was_concurrent, w.is_concurrent = w.is_concurrent, w.is_concurrent or bounds.is_parallel
        try:
            final = self._counted(self.initial, bounds, item, may_peel=not self.leaves)
        except _FirstRoundDiffers:
            final = self._peeled(bounds, item)
        w.is_concurrent = was_concurrent
        if isinstance(iterable, LazySequence):
            iterable.finish(operators.truth(w, final.get(_LOOPING, True)))
        return final

    def _counted(
        self, initial: Variables, bounds: PythonRange, item: Callable[[Integer], object], *, may_peel: bool = False
    ) -> Variables:
        w = self.call.w

        def body(at: Integer, state: Variables) -> Variables:
            latest = self._round(state, partial(item, at))
            if may_peel and any(_changes_form(initial[name], latest.get(name)) for name in initial):
                raise _FirstRoundDiffers
            return latest

        test = (lambda state: operators.truth(w, state[_LOOPING])) if self.leaves else None
        return control.loop(w, initial, body, bounds=bounds, test=test)

    def _peeled(self, bounds: PythonRange, item: Callable[[Integer], object]) -> Variables:
        """With the first round before the loop, as `total = 0` needs if the loop adds arrays to it."""
        w, start, stop, step = self.call.w, bounds.start, bounds.stop, bounds.step
        match start, stop, step:
            case int(), int(), int() if len(counters := range(start, stop, step)) <= _MOST_UNROLLED:
                return reduce(lambda state, at: self._round(state, partial(item, at)), counters, self.initial)
        if not (w.ordered(start, stop, 1) and kind_of(second := integers.add(w, start, step)) == INT):
            return self._counted(self.initial, bounds, item)
        return self._counted(self._round(self.initial, partial(item, start)), replace(bounds, start=second), item)

    def _accumulates_arrays(self) -> bool:
        """Numba takes `total += row` in a `prange` for a reduction, so such a loop promises nothing."""
        updates = (inner for inner in ast.walk(self.node) if isinstance(inner, ast.AugAssign))
        targets = (getattr(update.target, "value", update.target) for update in updates if _is_fixed(update.target))
        outside = self.surroundings | self.initial
        return any(isinstance(name, ast.Name) and isinstance(outside.get(name.id), ArrayView) for name in targets)


class _FirstRoundDiffers(Exception):
    pass


def _changes_form(before: object, after: object) -> bool:
    """Whether a round makes a variable into an array that cannot be merged with what it was."""
    if isinstance(before, ArrayView) and isinstance(after, ArrayView):
        return (before.kind, before.ndim) != (after.kind, after.ndim)
    return isinstance(after, ArrayView) and (before is None or is_numeric(before) or is_array(before))


def _is_fixed(target: ast.expr) -> bool:
    """Whether it is the same place in every round: a name, or one with constant subscripts."""
    return not isinstance(target, ast.Subscript) or not names(target.slice, ast.Load)


def _reads_own_target(target: ast.expr, value: ast.BinOp) -> bool:
    """Whether it is `a[i] = a[i] + x` or its like, where naming the element once would do the same."""
    is_plain = isinstance(target, ast.Subscript) and not _has_calls(target) and not _has_calls(value)
    return is_plain and ast.unparse(target) == ast.unparse(value.left)


def _has_calls(node: ast.expr) -> bool:
    return any(isinstance(inner, ast.Call) for inner in ast.walk(node))
