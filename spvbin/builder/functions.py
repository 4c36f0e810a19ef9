"""Functions and their blocks. Phis are made from the values that branches hand to a label."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, NamedTuple

from spvbin.builder import unstated
from spvbin.builder.binding import encode
from spvbin.builder.values import Entity, Operand, Scope, Type, Value
from spvbin.errors import SpvbinError
from spvbin.module import Instruction

if TYPE_CHECKING:
    from spvbin.builder.building import Builder


class Jump(NamedTuple):
    """A label with the values for its arguments."""

    label: Label
    values: tuple[Operand, ...]


class Label(Entity):
    """A block. Its `arguments` are phis, and a branch gives their values by calling it: `op.Branch(label(x))`."""

    def __init__(self, function: Function) -> None:
        super().__init__(function._owner, function._owner._new_id())
        self.arguments: tuple[Value, ...] = ()
        self._function = function
        self._instructions: list[Instruction] = []
        self._incoming: dict[Label, Sequence[Value]] = {}
        self._phis: list[tuple[int, Value]] = []  # Each with its place among the incoming values.
        self._placed = False
        self._ended_by: str | None = None
        self._reachable = True
        self._loop_merge: Instruction | None = None  # Of a loop's header, until its branch is known.
        self._line: Instruction | None = None

    def __call__(self, *values: Operand) -> Jump:
        return Jump(self, values)

    def __repr__(self) -> str:
        return f"<Label %{self.id}>"

    def _add_phi(self, position: int, type: Type, scope: Scope) -> Value:
        builder = self._owner
        builder._check_data(type, "a carried value")
        unstated.compute_with(builder._needs, type, "OpPhi")
        unstated.choose_at_run_time(builder._needs, type, "OpPhi")
        phi = Value(builder, builder._new_id(), type, "OpPhi", scope)
        self._phis.append((position, phi))
        return phi

    def _take_arguments(self, types: Iterable[Type], scope: Scope) -> None:
        self.arguments = tuple(self._add_phi(position, type, scope) for position, type in enumerate(types))

    def _join(self, scope: Scope) -> None:
        """Make arguments of what every branch so far has handed in, with a phi only where they differ."""
        arguments = []
        for position, values in enumerate(zip(*self._incoming.values(), strict=True)):
            first = values[0]
            if any(value.id != first.id for value in values):
                arguments.append(self._add_phi(position, first.type, scope))
            else:
                arguments.append(
                    Value(self._owner, first.id, first.type, first._opname, scope) if first._scope else first
                )
        self.arguments = tuple(arguments)

    def _encode(self, variables: Iterable[Instruction]) -> Iterator[Instruction]:
        yield encode("OpLabel", self)
        yield from variables
        for position, phi in self._phis:
            incoming = [(values[position], source) for source, values in self._incoming.items()]
            yield encode("OpPhi", phi.type, phi, *incoming) if incoming else encode("OpUndef", phi.type, phi)
        yield from self._instructions


class Function(Entity):
    """A function. It can be called as soon as it is made, and `with function:` emits its body."""

    def __init__(self, builder: Builder, name: str | None, type: Type, control: str | int) -> None:
        super().__init__(builder, builder._new_id())
        self.name = name
        self.type = type
        self.return_type: Type = type.fields["return_type"]
        self._scopes = [Scope(self)]
        self.parameters = tuple(
            Value(builder, builder._new_id(), parameter, "OpFunctionParameter", self._scopes[0])
            for parameter in type.fields["parameter_types"]
        )
        self._head = builder._encode("OpFunction", control, type, result_type=self.return_type, result=self.id)
        self._variables: list[Instruction] = []
        self._blocks: list[Label] = []
        self._targets: list[Label] = []
        self._loops: list[object] = []
        self._uses: dict[Entity, None] = {}  # The global variables and functions that it refers to.
        self._is_called = False

    def __repr__(self) -> str:
        return f"function {self.name}" if self.name else f"function %{self.id}"

    def __enter__(self) -> Function:
        if self._blocks:
            raise SpvbinError(f"{self} already has a body")
        self._owner._open_functions.append(self)
        self._place(Label(self))
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        try:
            if not error:
                self._finish()
        finally:
            self._owner._open_functions.pop()

    def _finish(self) -> None:
        if not self._block._ended_by:
            if self._block._reachable and self.return_type.kind != "void":
                raise SpvbinError(f"{self} must end by returning a value of type {self.return_type}")
            self._end(encode("OpReturn" if self._block._reachable else "OpUnreachable"))
        if missing := next((label for label in self._targets if not label._placed), None):
            raise SpvbinError(f"{self} refers to {missing!r}, which was never placed, or its construct never ended")
        self._scopes[0].open = False

    @property
    def _block(self) -> Label:
        return self._blocks[-1]

    def _open_block(self) -> Label:
        if self._block._ended_by:
            raise SpvbinError(f"nothing can follow {self._block._ended_by} in its block")
        return self._block

    def _place(self, label: Label, *, reachable: bool = True) -> None:
        label._placed, label._reachable = True, reachable
        self._blocks.append(label)

    def _place_joined(self, label: Label) -> None:
        """Go on at a label to which all branches have been made."""
        self._place(label, reachable=any(source._reachable for source in label._incoming))

    def _append(self, instruction: Instruction) -> None:
        block, line = self._open_block(), self._owner._line
        if line is not block._line:
            block._instructions.append(line or encode("OpNoLine"))
            block._line = line
        block._instructions.append(instruction)

    def _leave_header(self) -> Label:
        """Return a block that is free to take a merge instruction: a loop's header has its own."""
        if self._open_block()._loop_merge:
            self._branch(following := Label(self))
            self._place_joined(following)
        return self._block

    def _end(self, terminator: Instruction, edges: Iterable[tuple[Label, Sequence[Value]]] = ()) -> None:
        if terminator.opname not in ("OpBranch", "OpBranchConditional"):
            self._leave_header()
        block = self._open_block()
        for label, values in edges:
            if [value.id for value in label._incoming.setdefault(block, values)] != [value.id for value in values]:
                raise SpvbinError(f"two branches from one block hand different values to {label!r}")
        if block._loop_merge:
            self._append(block._loop_merge)
        if block._instructions and block._instructions[-1].opname in ("OpLoopMerge", "OpSelectionMerge"):
            block._instructions.append(terminator)  # Not even OpLine may come between them.
        else:
            self._append(terminator)
        block._ended_by = terminator.opname

    def _branch(self, label: Label, values: Sequence[Value] = ()) -> None:
        self._end(encode("OpBranch", label), [(label, values)])

    def _push_scope(self) -> Scope:
        self._scopes.append(Scope(self))
        return self._scopes[-1]

    def _pop_scope(self) -> None:
        self._scopes.pop().open = False

    def _reached(self) -> dict[Entity, None]:
        """The global variables and functions that it uses, directly or through calls."""
        reached: dict[Entity, None] = {}
        pending: list[Any] = [self]
        while pending:
            fresh = [one for one in pending.pop()._uses if one not in reached]
            reached |= dict.fromkeys(fresh)
            pending += [one for one in fresh if isinstance(one, Function)]
        return reached

    def _encode(self) -> Iterator[Instruction]:
        yield self._head
        yield from (encode("OpFunctionParameter", parameter.type, parameter) for parameter in self.parameters)
        for block in self._blocks:
            yield from block._encode(self._variables if block is self._blocks[0] else ())
        yield encode("OpFunctionEnd")
