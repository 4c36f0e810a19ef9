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

from spvbin.compiler.python import arrays, control, indices, sequences
from spvbin.compiler.python.constants import Constants
from spvbin.compiler.python.control import UNBOUND, Variables
from spvbin.compiler.python.expressions import Expressions, bind, unsupported
from spvbin.compiler.python.liveness import Liveness, Loop, Names, breaks, is_endless, names
from spvbin.compiler.python.source import Definition, definition_of
from spvbin.compiler.python.values import ArrayView, Index, Number, PythonRange, Truth, as_tuples, describe, is_constant
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

_RUNNING = "<running>"
"""No `continue`, `break` or `return` has been passed."""
_LOOPING = "<looping>"
"""No `break` or `return` has."""
_UNFINISHED = "<unfinished>"
"""No `return` has."""
_RESULT = "<result>"
_COUNTER = "<counter>"

_MOST_UNROLLED = 16
"""A loop over a tuple this short is written out, so its items stay constants and may differ in type."""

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
        bound = bind(function, name, arguments, keywords)
        return InlinedCall(self.w, self.constants, definition_of(function), callers).run(bound)

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for at, statement in enumerate(statements):
            if (running := self._flag(_RUNNING)) is not True:
                rest = partial(self._resume, statements[at:])
                return self._branch(running, rest, self._stay_stopped, self.live.after[statements[-1]])
            with self.at(statement):
                self._execute(statement)
        return None

    def _execute(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets, value):
                result = self.evaluate(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.evaluate(value))
            case ast.AugAssign(target, op, value):
                self._update(target, op, value)
            case ast.If(test, body, orelse):
                arms = partial(self.block, body), partial(self.block, orelse)
                self._branch(self.condition(test), *arms, self.live.after[statement])
            case ast.For() | ast.While():
                self._loop(statement)
            case ast.Continue():
                self._leave([_RUNNING])
            case ast.Break():
                self._leave([_RUNNING, _LOOPING])
            case ast.Return(value):
                result = value and self.evaluate(value)
                if result is not None and self.is_kernel:
                    raise SpvbinError("a kernel returns nothing; write the result into an array argument")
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
                    if isinstance(thing, Number | ArrayView):
                        value = thing.value if isinstance(thing, Number) else thing.memories[0].memref
                        value.name = value.name or name
                case ast.Tuple(parts) | ast.List(parts) if not any(isinstance(p, ast.Starred) for p in parts):
                    for part, item in zip(parts, sequences.unpack(self.w, thing, len(parts)), strict=True):
                        self.assign(part, item)
                case ast.Subscript():
                    arrays.store(self.w, self._destination(target), as_tuples(thing))
                case _:
                    raise SpvbinError("a kernel assigns only to variables and array elements; name each of them")

    def _update(self, target: ast.expr, op: ast.operator, value: ast.expr) -> None:
        """`target op= value`, which changes an array in place."""
        is_subscript = isinstance(target, ast.Subscript)
        place = self._destination(target) if isinstance(target, ast.Subscript) else self.evaluate(target)
        if not isinstance(place, ArrayView):
            self.assign(target, self.operate(op, place, self.evaluate(value)))
        elif is_subscript and not place.shape:
            with self.at(target):
                old = arrays.load(self.w, place)
            arrays.store(self.w, place, self.operate(op, old, self.evaluate(value)))
        else:
            arrays.update(self.w, place, self.evaluate(value), partial(self.operate, op))

    def _destination(self, target: ast.Subscript) -> ArrayView:
        with self.at(target):
            array = self.evaluate(target.value)
            if not isinstance(array, ArrayView):
                what = "a constant" if is_constant(array) and not isinstance(array, tuple) else describe(array)
                raise SpvbinError(f"cannot change {what}; pass an array as an argument, or make one with np.zeros()")
            return arrays.view(self.w, array, self.evaluate(target.slice))

    def _assert(self, statement: ast.Assert) -> None:
        holds = self.condition(statement.test)
        if self.w.checks:
            self.w.checks.assertion(self.w, holds, f"assertion failed: {ast.unparse(statement.test)}")
        if isinstance(holds, Number):
            self.w.facts.assume_condition(holds.value, True)

    def _flag(self, name: str) -> Truth:
        return self.w.truth(self.variables[name])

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
        needed = _HIDDEN if running is False else _HIDDEN | live
        if running is not True and unfinished is not False:
            needed |= self.awaited
        return {name: thing for name, thing in self.variables.items() if name in needed}

    def _loop(self, node: Loop) -> None:
        loop = _LoopState(self, node)
        outer_awaited, self.awaited = self.awaited, self.live.head[node] | self.live.after[node]
        final = loop.emit_for(node) if isinstance(node, ast.For) else loop.emit_while(node)
        self.awaited = outer_awaited
        can_break = breaks(node.body)
        unfinished = final.get(_UNFINISHED, True) if can_break or not is_endless(node) else False
        self.variables = loop.surroundings | final | dict.fromkeys(_CLEAR, unfinished)
        if node.orelse and not is_endless(node):
            exhausted = self.w.truth(final.get(_LOOPING, True))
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
        # A variable that only the loop binds is unbound at the start of every round, and zero if there was none.
        self.unbound = {n: UNBOUND for n, thing in call.variables.items() if thing is UNBOUND and n in self.head}
        self.surroundings = {n: thing for n, thing in call.variables.items() if n not in assigned} | self.unbound
        entering = (self.carried & (self.head | _HIDDEN)) - self.unbound.keys()
        self.initial = {name: thing for name, thing in call.variables.items() if name in entering}

    def _enter(self, state: Variables) -> None:
        live = {name: thing for name, thing in state.items() if name in self.head}
        self.call.variables = self.surroundings | live | self.unbound | _CLEAR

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
            looping = w.truth(state.get(_LOOPING, True))
            return control.branch(w, looping, partial(self.call.condition, node.test), lambda: False)

        return control.while_loop(w, self.initial, go_on, self._round)

    def emit_for(self, node: ast.For) -> Variables:
        w, iterable = self.call.w, self.call.evaluate(node.iter)
        if isinstance(iterable, tuple) and len(iterable) <= _MOST_UNROLLED and not self.leaves:
            return reduce(lambda state, each: self._round(state, lambda: each), iterable, self.initial)
        item: Callable[[Index], object]
        if isinstance(iterable, PythonRange) and iterable.step != 0 and w.ordered(0, iterable.step):
            # A step of zero is an error in Python. Here it must at least come to an end.
            bounds, item = replace(iterable, step=indices.maximum(w, iterable.step, 1)), lambda counter: counter
        else:
            items = sequences.series(w, iterable)
            bounds, item = PythonRange(0, items.length, 1), items.item
        if not self.leaves:
            return control.for_loop(w, bounds, self.initial, lambda at, state: self._round(state, partial(item, at)))

        def go_on(state: Variables) -> Truth:
            return w.both(w.truth(state[_LOOPING]), indices.less(w, indices.index(w, state[_COUNTER]), bounds.stop))

        def step(state: Variables) -> Variables:
            counter = indices.index(w, state[_COUNTER])
            control.learn_bounds(w, counter, bounds)
            return self._round(state, partial(item, counter)) | {_COUNTER: indices.add(w, counter, bounds.step)}

        return control.while_loop(w, self.initial | {_COUNTER: bounds.start}, go_on, step)
