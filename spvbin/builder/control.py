"""Selections and loops. Each owns its merge block, so the control flow is structured by construction."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from spvbin.builder.arguments import encode
from spvbin.builder.draft import literal_bits, literal_words
from spvbin.builder.functions import Cursor, FunctionBody, Label
from spvbin.builder.values import Operand, Type, Value, ValueScope
from spvbin.errors import SpvbinError
from spvbin.module import Instruction


class _Construct:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._body = body = cursor.body
        self._outer = body.scopes[-1]
        self._merge = Label(body)
        body.targets.append(self._merge)
        body.joins.append((self._merge, self._outer))
        self._result_types: list[Type] | None = None

    @property
    def results(self) -> tuple[Value, ...]:
        """The values that the construct produced, once it has ended."""
        if not self._merge.placed:
            raise SpvbinError("results are known only after the `with` block")
        if not self._merge.can_join:
            raise SpvbinError("a selection that yields values needs an else or a default that yields them too")
        self._merge.join(self._outer)
        return self._merge.arguments

    def _handed_out(self, values: Sequence[Operand], verb: str) -> list[Value]:
        checked = self._cursor.values(values, self._result_types, verb)
        self._result_types = [value.type for value in checked]
        return checked

    def _check_current(self) -> None:
        if self._cursor.body is not self._body or self._body.scopes[-1] is not self._outer:
            raise SpvbinError("a construct must be finished in the place where it was begun")


class _Choice(_Construct):
    """A selection: one of its arms runs."""

    def __init__(self, cursor: Cursor, control: str | int) -> None:
        super().__init__(cursor)
        self._header = self._body.leave_header()
        self._body.append(cursor.draft.encode("OpSelectionMerge", self._merge, control))
        self._header.ended_by = "the start of a selection"
        self._arm_scope: ValueScope | None = None

    def yield_(self, *values: Operand) -> None:
        """End the arm with these `results`. All arms that reach their end must yield the same types."""
        if self._cursor.body.scopes[-1] is not self._arm_scope:
            raise SpvbinError("yield_ must be called directly in an arm of its own selection")
        self._body.open_block()
        self._body.branch(self._merge, self._handed_out(values, "yield_"))

    @contextmanager
    def _arm(self, label: Label) -> Iterator[None]:
        body = self._body
        self._check_current()
        body.place(label, reachable=self._header.reachable)
        self._arm_scope = body.push_scope()
        yield
        if not body.block.ended_by:
            self.yield_() if body.block.reachable else body.end(encode("OpUnreachable"))
        body.pop_scope()


class Selection(_Choice):
    """What `with builder.if_(condition) as selection:` gives."""

    def __init__(self, cursor: Cursor, condition: Value, control: str | int) -> None:
        super().__init__(cursor, control)
        self._condition = condition
        self._then = Label(self._body)
        self._has_else = False

    @contextmanager
    def open(self) -> Iterator[Selection]:
        self._header.instructions.append(self._branch(self._merge))
        with self._arm(self._then):
            yield self
        self._merge.incoming[self._header] = ()
        self._body.place_joined(self._merge)

    @contextmanager
    def else_(self) -> Iterator[None]:
        """The arm for a false condition. It must come straight after the first."""
        body, merge = self._body, self._merge
        if body.block is not merge or merge.instructions or merge.joined or self._has_else:
            raise SpvbinError("else_ must come straight after the `with` block of its if_, and only once")
        body.blocks.pop()
        del merge.incoming[self._header]
        merge.placed, self._has_else, otherwise = False, True, Label(body)
        with self._arm(otherwise):
            yield
        emitted = [one.opname for one in otherwise.instructions if one.opname not in ("OpLine", "OpNoLine")]
        if emitted == ["OpBranch"] and otherwise in merge.incoming:  # It only yields, which the header can do.
            merge.incoming[self._header] = merge.incoming.pop(body.blocks.pop())
        else:
            self._header.instructions[-1] = self._branch(otherwise)
        body.place_joined(merge)

    def _branch(self, otherwise: Label) -> Instruction:
        return encode("OpBranchConditional", self._condition, self._then, otherwise)


class Switch(_Choice):
    """What `with builder.switch(selector) as switch:` gives. Cases do not fall through."""

    def __init__(self, cursor: Cursor, selector: Value, control: str | int) -> None:
        super().__init__(cursor, control)
        self._selector = selector
        self._cases: dict[int, Label] = {}
        self._default = self._merge

    def case(self, *values: int) -> AbstractContextManager[None]:
        """The arm for these values of the selector."""
        literals = [literal_bits(self._selector.type, value) for value in values]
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
        if self._merge.placed:
            raise SpvbinError("the arms of a switch belong inside its `with` block")
        self._body.targets.append(Label(self._body))
        return self._body.targets[-1]

    @contextmanager
    def open(self) -> Iterator[Switch]:
        yield self
        words = literal_words(self._selector.type)
        switch = encode("OpSwitch", self._selector, self._default, *self._cases.items(), literal_words=words)
        self._header.instructions.append(switch)
        if self._default is self._merge:
            self._merge.incoming[self._header] = ()
        self._body.place_joined(self._merge)


class Loop(_Construct):
    """What `with builder.loop(...) as loop:` gives. `carried` holds the values of the present iteration."""

    def __init__(self, cursor: Cursor, initial: Sequence[Value], control: dict[str, Any]) -> None:
        super().__init__(cursor)
        body = self._body
        self._header, self._latch = Label(body), Label(body)
        control = {"None": True, **control}
        merge = body.draft.encode("OpLoopMerge", self._merge, self._latch, **control)
        body.branch(self._header, initial)
        body.place_joined(self._header)
        self._header.loop_merge = merge
        self._header.take_arguments((value.type for value in initial), body.push_scope())
        self.carried = self._header.arguments

    def while_(self, condition: Value, *results: Operand) -> None:
        """Continue if `condition` holds, and otherwise leave the loop with `results`."""
        body = self._check_innermost("while_")
        condition, following = self._cursor.condition(condition), Label(body)
        edges = [(following, []), (self._merge, self._handed_out(results, "while_"))]
        body.end(encode("OpBranchConditional", condition, following, self._merge), edges)
        body.place_joined(following)

    def break_(self, *results: Operand) -> None:
        """Leave the loop with `results`. Every exit must give the same types."""
        self._check_innermost("break_").branch(self._merge, self._handed_out(results, "break_"))

    def continue_(self, *carried: Operand) -> None:
        """Begin the next iteration with new carried values. A loop without any needs no such call."""
        body = self._check_innermost("continue_")
        body.branch(self._latch, self._cursor.values(carried, [one.type for one in self.carried], "continue_"))

    def _check_innermost(self, verb: str) -> FunctionBody:
        if self._cursor.body.loops[-1:] != [self]:
            raise SpvbinError(f"{verb} must be called inside its own loop, and not in a loop within that")
        self._body.open_block()
        return self._body

    def _begin(self) -> None:
        """Emit what comes before the body."""

    def _advance(self, carried: Sequence[Value]) -> Sequence[Value]:
        """Emit what comes after the body, and return the values for the header."""
        return carried

    @contextmanager
    def open(self) -> Iterator[Any]:
        body = self._body
        body.loops.append(self)
        self._begin()
        yield self
        if not body.block.ended_by:
            if self.carried and body.block.reachable:
                raise SpvbinError("a loop that carries values must end with continue_ or break_")
            self.continue_() if body.block.reachable else body.end(encode("OpUnreachable"))
        body.place_joined(self._latch)
        self._latch.join(body.scopes[-1])
        body.branch(self._header, self._advance(self._latch.arguments or self.carried))
        body.loops.pop()
        body.pop_scope()
        body.place_joined(self._merge)


class CountedLoop(Loop):
    """What `with builder.for_(start, stop) as loop:` gives. Its results are the last carried values."""

    def __init__(
        self,
        cursor: Cursor,
        bounds: Sequence[Value],
        initial: Sequence[Value],
        comparison: str,
        control: dict[str, Any],
    ) -> None:
        start, self._stop, self._step = bounds
        super().__init__(cursor, [start, *initial], control)
        self._comparison = comparison
        self.index, self.carried = self.carried[0], self.carried[1:]

    def _begin(self) -> None:
        self.while_(self.index.owner.emit(self._comparison, self.index, self._stop), *self.carried)

    def _advance(self, carried: Sequence[Value]) -> Sequence[Value]:
        return [self.index + self._step, *carried]
