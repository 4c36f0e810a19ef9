"""Selections and loops. Each owns its merge block, so the control flow is structured by construction."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from spvbin.builder.binding import encode
from spvbin.builder.functions import Function, Label
from spvbin.builder.values import Operand, Scope, Type, Value
from spvbin.errors import SpvbinError
from spvbin.module import Instruction


class _Construct:
    def __init__(self, function: Function) -> None:
        self._builder = function._owner
        self._function = function
        self._outer = function._scopes[-1]
        self._merge = Label(function)
        function._targets.append(self._merge)
        self._result_types: list[Type] | None = None
        self._joined = False

    @property
    def results(self) -> tuple[Value, ...]:
        """The values that were handed out of it, once it has ended."""
        if not self._merge._placed:
            raise SpvbinError("results are known only after the `with` block")
        if not self._joined:
            if len({len(values) for values in self._merge._incoming.values()}) > 1:
                raise SpvbinError("a selection that yields values needs an else or a default that yields them too")
            self._merge._join(self._outer)
            self._joined = True
        return self._merge.arguments

    def _handed_out(self, values: Sequence[Operand], verb: str) -> list[Value]:
        checked = self._builder._values(values, self._result_types, verb)
        self._result_types = [value.type for value in checked]
        return checked

    def _check_current(self) -> None:
        if self._builder._current() is not self._function or self._function._scopes[-1] is not self._outer:
            raise SpvbinError("a construct must be finished in the place where it was begun")


class _Choice(_Construct):
    """A selection: one of its arms runs."""

    def __init__(self, function: Function, control: str | int) -> None:
        super().__init__(function)
        self._header = function._leave_header()
        function._append(self._builder._encode("OpSelectionMerge", self._merge, control))
        self._header._ended_by = "the start of a selection"
        self._arm_scope: Scope | None = None

    def yield_(self, *values: Operand) -> None:
        """End the arm, and hand values to `results`. Every arm that does not leave otherwise yields the same types."""
        if self._builder._current()._scopes[-1] is not self._arm_scope:
            raise SpvbinError("yield_ must be called directly in an arm of its own selection")
        self._function._open_block()
        self._function._branch(self._merge, self._handed_out(values, "yield_"))

    @contextmanager
    def _arm(self, label: Label) -> Iterator[None]:
        function = self._function
        self._check_current()
        function._place(label, reachable=self._header._reachable)
        self._arm_scope = function._push_scope()
        yield
        if not function._block._ended_by:
            self.yield_() if function._block._reachable else function._end(encode("OpUnreachable"))
        function._pop_scope()


class Selection(_Choice):
    """What `with builder.if_(condition) as selection:` gives."""

    def __init__(self, function: Function, condition: Value, control: str | int) -> None:
        super().__init__(function, control)
        self._condition = condition
        self._then = Label(function)
        self._has_else = False

    @contextmanager
    def _run(self) -> Iterator[Selection]:
        self._header._instructions.append(self._branch(self._merge))
        with self._arm(self._then):
            yield self
        self._merge._incoming[self._header] = ()
        self._function._place_joined(self._merge)

    @contextmanager
    def else_(self) -> Iterator[None]:
        """The arm for a false condition. It must come straight after the first."""
        function, merge = self._function, self._merge
        if function._block is not merge or merge._instructions or self._joined or self._has_else:
            raise SpvbinError("else_ must come straight after the `with` block of its if_, and only once")
        function._blocks.pop()
        del merge._incoming[self._header]
        merge._placed, self._has_else, otherwise = False, True, Label(function)
        with self._arm(otherwise):
            yield
        emitted = [one.opname for one in otherwise._instructions if one.opname not in ("OpLine", "OpNoLine")]
        if emitted == ["OpBranch"] and otherwise in merge._incoming:  # It only yields, which the header can do.
            merge._incoming[self._header] = merge._incoming.pop(function._blocks.pop())
        else:
            self._header._instructions[-1] = self._branch(otherwise)
        function._place_joined(merge)

    def _branch(self, otherwise: Label) -> Instruction:
        return encode("OpBranchConditional", self._condition, self._then, otherwise)


class Switch(_Choice):
    """What `with builder.switch(selector) as switch:` gives. Cases do not fall through."""

    def __init__(self, function: Function, selector: Value, control: str | int) -> None:
        super().__init__(function, control)
        self._selector = selector
        self._cases: dict[int, Label] = {}
        self._default = self._merge

    def case(self, *values: int) -> AbstractContextManager[None]:
        """The arm for these values of the selector."""
        literals = [self._builder._literal(self._selector.type, value) for value in values]
        if not literals or len(set(literals)) < len(literals) or not self._cases.keys().isdisjoint(literals):
            raise SpvbinError(f"a case needs one or more values that no other case has, not {values}")
        label = self._new_arm()
        self._cases |= dict.fromkeys(literals, label)
        return self._arm(label)

    def default(self) -> AbstractContextManager[None]:
        """The arm for all other values."""
        if self._default is not self._merge:
            raise SpvbinError("a switch has only one default")
        self._default = self._new_arm()
        return self._arm(self._default)

    def _new_arm(self) -> Label:
        if self._merge._placed:
            raise SpvbinError("the arms of a switch belong inside its `with` block")
        self._function._targets.append(Label(self._function))
        return self._function._targets[-1]

    @contextmanager
    def _run(self) -> Iterator[Switch]:
        yield self
        words = -(-self._selector.type.width // 32)
        switch = encode("OpSwitch", self._selector, self._default, *self._cases.items(), literal_words=words)
        self._header._instructions.append(switch)
        if self._default is self._merge:
            self._merge._incoming[self._header] = ()
        self._function._place_joined(self._merge)


class Loop(_Construct):
    """What `with builder.loop(...) as loop:` gives. `carried` holds the values of the present iteration."""

    def __init__(self, function: Function, initial: Sequence[Value], control: dict[str, Any]) -> None:
        super().__init__(function)
        self._header, self._latch = Label(function), Label(function)
        merge = self._builder._encode("OpLoopMerge", self._merge, self._latch, **control or {"None": True})
        function._branch(self._header, initial)
        function._place_joined(self._header)
        self._header._loop_merge = merge
        self._header._take_arguments((value.type for value in initial), function._push_scope())
        self.carried = self._header.arguments

    def while_(self, condition: Value, *results: Operand) -> None:
        """Go on if `condition` holds, and otherwise leave the loop with `results`."""
        function = self._check_innermost("while_")
        condition, following = self._builder._condition(condition), Label(function)
        edges = [(following, []), (self._merge, self._handed_out(results, "while_"))]
        function._end(encode("OpBranchConditional", condition, following, self._merge), edges)
        function._place_joined(following)

    def break_(self, *results: Operand) -> None:
        """Leave the loop with `results`. Every way out hands over the same types."""
        self._check_innermost("break_")._branch(self._merge, self._handed_out(results, "break_"))

    def continue_(self, *carried: Operand) -> None:
        """Begin the next iteration with new carried values. A loop that carries none does so at its end anyway."""
        function = self._check_innermost("continue_")
        function._branch(self._latch, self._builder._values(carried, [one.type for one in self.carried], "continue_"))

    def _check_innermost(self, verb: str) -> Function:
        if self._builder._current()._loops[-1:] != [self]:
            raise SpvbinError(f"{verb} must be called inside its own loop, and not in a loop within that")
        self._function._open_block()
        return self._function

    def _begin(self) -> None:
        """Emit what comes before the body."""

    def _advance(self, carried: Sequence[Value]) -> Sequence[Value]:
        """Emit what comes after the body, and return the values for the header."""
        return carried

    @contextmanager
    def _run(self) -> Iterator[Any]:
        function = self._function
        function._loops.append(self)
        self._begin()
        yield self
        if not function._block._ended_by:
            if self.carried and function._block._reachable:
                raise SpvbinError("a loop that carries values must end with continue_ or break_")
            self.continue_() if function._block._reachable else function._end(encode("OpUnreachable"))
        function._place_joined(self._latch)
        self._latch._join(function._scopes[-1])
        function._branch(self._header, self._advance(self._latch.arguments or self.carried))
        function._loops.pop()
        function._pop_scope()
        function._place_joined(self._merge)


class CountedLoop(Loop):
    """What `with builder.for_(start, stop) as loop:` gives. Its results are the last carried values."""

    def __init__(
        self,
        function: Function,
        bounds: Sequence[Value],
        initial: Sequence[Value],
        comparison: str,
        control: dict[str, Any],
    ) -> None:
        start, self._stop, self._step = bounds
        super().__init__(function, [start, *initial], control)
        self._comparison = comparison
        self.index, self.carried = self.carried[0], self.carried[1:]

    def _begin(self) -> None:
        self.while_(self._builder.emit(self._comparison, self.index, self._stop), *self.carried)

    def _advance(self, carried: Sequence[Value]) -> Sequence[Value]:
        return [self.index + self._step, *carried]
