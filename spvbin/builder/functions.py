"""Functions and their blocks. Phis are made from the values that branches hand to a label."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from types import TracebackType
from typing import NamedTuple

from spvbin.builder import implicit_capabilities
from spvbin.builder.arguments import encode
from spvbin.builder.declarations import TypesAndConstants
from spvbin.builder.sections import check_has_id
from spvbin.builder.values import Entity, Operand, Type, Value, ValueScope
from spvbin.errors import SpvbinError
from spvbin.module import Instruction


class Jump(NamedTuple):
    """A label with the values for its arguments."""

    label: Label
    values: tuple[Operand, ...]


class Label(Entity):
    """A block. Its `arguments` are phis, and a branch gives their values by calling it: `op.Branch(label(x))`."""

    def __init__(self, body: FunctionBody, id: int | None = None) -> None:
        super().__init__(body.draft.owner, id or body.draft.new_id())
        self.arguments: tuple[Value, ...] = ()
        self.body = body
        self.instructions: list[Instruction] = []
        self.incoming: dict[Label, Sequence[Value]] = {}
        self.placed = False
        self.joined = False
        self.ended_by: str | None = None
        self.reachable = True
        self.loop_merge: Instruction | None = None  # Of a loop's header, until its branch is known.
        self.line: Instruction | None = None
        self._phis: list[tuple[int, Value]] = []  # Each with its place among the incoming values.

    def __call__(self, *values: Operand) -> Jump:
        return Jump(self, values)

    def __repr__(self) -> str:
        return f"<Label %{self.id}>"

    def take_arguments(self, types: Iterable[Type], scope: ValueScope) -> None:
        self.arguments = tuple(self._add_phi(position, type, scope) for position, type in enumerate(types))

    @property
    def can_join(self) -> bool:
        return len({len(values) for values in self.incoming.values()}) < 2

    def join(self, scope: ValueScope) -> None:
        """Make arguments of what every branch so far has handed in, with a phi only where they differ."""
        if self.joined:
            return
        self.joined, arguments = True, []
        for position, values in enumerate(zip(*self.incoming.values(), strict=True)):
            first = values[0]
            if any(value.id != first.id for value in values):
                arguments.append(self._add_phi(position, first.type, scope))
            else:
                arguments.append(Value(self.owner, first.id, first.type, first.opname, scope) if first.scope else first)
        self.arguments = tuple(arguments)

    def encode(self) -> Iterator[Instruction]:
        yield encode("OpLabel", self)
        for position, phi in self._phis:
            incoming = [(values[position], source) for source, values in self.incoming.items()]
            yield encode("OpPhi", phi.type, phi, *incoming) if incoming else encode("OpUndef", phi.type, phi)
        yield from self.instructions

    def _add_phi(self, position: int, type: Type, scope: ValueScope) -> Value:
        draft = self.body.draft
        draft.check_data(type, "a carried value")
        implicit_capabilities.for_arithmetic(draft.needs, type, "OpPhi")
        implicit_capabilities.for_variable_pointer(draft.needs, type, "OpPhi")
        phi = draft.new_value(type, "OpPhi", scope)
        self._phis.append((position, phi))
        return phi


class Function(Entity):
    """A function. It can be called as soon as it is made, and `with function:` emits its body."""

    def __init__(self, cursor: Cursor, id: int, name: str | None, type: Type, parameter_ids: Iterable[int]) -> None:
        super().__init__(cursor.draft.owner, id)
        self.name = name
        self.type = type
        self.return_type: Type = type.fields["return_type"]
        self.scope = ValueScope(self)
        self.parameters = tuple(
            Value(self.owner, id, parameter, "OpFunctionParameter", self.scope)
            for parameter, id in zip(type.fields["parameter_types"], parameter_ids, strict=False)
        )
        self.head: Instruction | None = None  # Its OpFunction, until a module holds the function.
        self.body: FunctionBody | None = None
        self.is_called = False
        self._cursor = cursor

    def __repr__(self) -> str:
        return f"function {self.name}" if self.name else f"function %{self.id}"

    def __enter__(self) -> Function:
        if self.body or not self.head:
            raise SpvbinError(f"{self} already has a body")
        self.body = FunctionBody(self._cursor, self, self.scope)
        self._cursor.bodies.append(self.body)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        body = self._cursor.bodies.pop()
        if not error:
            body.finish()
            self._cursor.on_finished(self)

    def reached(self) -> dict[Entity, None]:
        """The global variables and functions that its emitted code uses, directly or through calls."""
        reached: dict[Entity, None] = {}
        pending = [self]
        while pending:
            body = pending.pop().body
            fresh = [one for one in body.uses if one not in reached] if body else []
            reached |= dict.fromkeys(fresh)
            pending += [one for one in fresh if isinstance(one, Function)]
        return reached

    def encode(self) -> Iterator[Instruction]:
        assert self.head
        yield self.head
        yield from (encode("OpFunctionParameter", parameter.type, parameter) for parameter in self.parameters)
        if self.body:
            label, *instructions = self.body.encode()
            yield from (label, *self.body.variables, *instructions)
        yield encode("OpFunctionEnd")


class FunctionBody:
    """The blocks of a function as they are emitted. The last one takes new instructions."""

    def __init__(self, cursor: Cursor, function: Function, scope: ValueScope, first_label: int | None = None) -> None:
        self.draft = cursor.draft
        self.function = function
        self.scopes = [scope]
        self.variables: list[Instruction] = []
        self.blocks: list[Label] = []
        self.targets: list[Label] = []  # The labels that must be placed before the end.
        self.joins: list[tuple[Label, ValueScope]] = []  # Merge blocks, whose phis are made when first asked for.
        self.loops: list[object] = []
        self.uses: dict[Entity, None] = {}  # The global variables and functions that it refers to.
        self.finished = False
        self.cursor = cursor
        self.place(Label(self, first_label))

    @property
    def block(self) -> Label:
        return self.blocks[-1]

    def open_block(self) -> Label:
        if self.block.ended_by:
            raise SpvbinError(f"nothing can follow {self.block.ended_by} in its block")
        return self.block

    def place(self, label: Label, *, reachable: bool = True) -> None:
        label.placed, label.reachable = True, reachable
        self.blocks.append(label)

    def place_joined(self, label: Label) -> None:
        """Go on at a label to which all branches have been made."""
        self.place(label, reachable=any(source.reachable for source in label.incoming))

    def append(self, instruction: Instruction) -> None:
        block, line = self.open_block(), self.cursor.line
        if line is not block.line:
            block.instructions.append(line or encode("OpNoLine"))
            block.line = line
        block.instructions.append(instruction)

    def leave_header(self) -> Label:
        """Return a block that is free to take a merge instruction: a loop's header has its own."""
        if self.open_block().loop_merge:
            self.branch(following := Label(self))
            self.place_joined(following)
        return self.block

    def end(self, terminator: Instruction, edges: Iterable[tuple[Label, Sequence[Value]]] = ()) -> None:
        if terminator.opname not in ("OpBranch", "OpBranchConditional"):
            self.leave_header()
        block = self.open_block()
        for label, values in edges:
            if [value.id for value in label.incoming.setdefault(block, values)] != [value.id for value in values]:
                raise SpvbinError(f"two branches from one block pass different values to {label!r}")
        if block.loop_merge:
            self.append(block.loop_merge)
        if block.instructions and block.instructions[-1].opname in ("OpLoopMerge", "OpSelectionMerge"):
            block.instructions.append(terminator)  # Not even OpLine may come between them.
        else:
            self.append(terminator)
        block.ended_by = terminator.opname

    def branch(self, label: Label, values: Sequence[Value] = ()) -> None:
        self.end(encode("OpBranch", label), [(label, values)])

    def push_scope(self) -> ValueScope:
        self.scopes.append(ValueScope(self.function))
        return self.scopes[-1]

    def pop_scope(self) -> None:
        self.scopes.pop().open = False

    def use_local(self, value: Value) -> None:
        assert value.scope
        if not value.scope.open:
            raise SpvbinError(f"{value!r} was made in a selection or loop that has ended; yield it as a result")

    def use_global(self, used: Entity) -> None:
        if isinstance(used, Function) and used not in self.uses:
            if self.draft.needs.vulkan and (used is self.function or self.is_called_by(used)):
                raise SpvbinError(f"calling {used} here is recursion, which Vulkan does not allow")
            used.is_called = True
        self.uses[used] = None

    def replace_global(self, old: Value, new: Value) -> None:
        self.uses = {new if one is old else one: None for one in self.uses}
        for one in (one for block in self.blocks for one in block.instructions):
            one.set_words({at: new.id for at in one.id_positions() if one.words[at] == old.id})

    def is_called_by(self, caller: Function) -> bool:
        return self.function.is_called and self.function in caller.reached()

    def finish(self) -> None:
        function = self.function
        if not self.block.ended_by:
            if self.block.reachable and function.return_type.kind != "void":
                raise SpvbinError(f"{function} must end by returning a value of type {function.return_type}")
            self.end(encode("OpReturn" if self.block.reachable else "OpUnreachable"))
        self.check_targets()
        self.finished = True

    def join_all(self) -> None:
        """Make the phis of all results now, for a body that cannot change any more when they are asked for."""
        for label, scope in self.joins:
            if label.can_join:
                label.join(scope)

    def check_targets(self) -> None:
        if missing := next((label for label in self.targets if not label.placed), None):
            problem = "which was never placed, or its construct never ended"
            raise SpvbinError(f"{self.function} refers to {missing!r}, {problem}")

    def encode(self) -> Iterator[Instruction]:
        """The blocks, without the variables."""
        return (one for block in self.blocks for one in block.encode())


class Cursor:
    """Where instructions go now, and which values they can use there."""

    def __init__(self, declarations: TypesAndConstants) -> None:
        self.draft = declarations.draft
        self.bodies: list[FunctionBody] = []  # Those that are open, the innermost last.
        self.line: Instruction | None = None
        self.on_finished: Callable[[Function], None] = lambda function: None
        self._declarations = declarations

    @property
    def body(self) -> FunctionBody:
        self.check_in_function()
        return self.bodies[-1]

    def check_in_function(self) -> None:
        if not self.bodies:
            ways = "`with builder.function(...):`, or in a patch `with builder.before(...):`"
            raise SpvbinError(f"this belongs in a function: call it inside {ways}")

    def use(self, entity: Entity) -> None:
        """Check that an entity can be an operand here, and note the globals that a function uses."""
        self.draft.check_owned(entity)
        check_has_id(entity)
        body = self.bodies[-1] if self.bodies else None
        if isinstance(entity, Label) and entity.body is not body:
            raise SpvbinError(f"{entity!r} belongs to {entity.body.function}")
        if isinstance(entity, Value) and entity.scope:
            if not body or entity.scope.function is not body.function:
                raise SpvbinError(f"{entity!r} belongs to {entity.scope.function}")
            body.use_local(entity)
        elif body and (isinstance(entity, Function) or (isinstance(entity, Value) and entity.is_variable)):
            body.use_global(entity)

    def value(self, given: Value) -> Value:
        """A value that is usable here. A Python number will not do."""
        if not isinstance(given, Value):
            raise SpvbinError(f"a value is needed, not {given!r:.80}")
        self.use(given)
        return given

    def values(self, given: Sequence[Operand], types: Sequence[Type] | None, user: str) -> list[Value]:
        """Values that are usable here, and of `types` if those are known."""
        if types is not None and len(given) != len(types):
            raise SpvbinError(f"{user} must pass {len(types)} values here, not {len(given)}")
        values = []
        for position, one in enumerate(given):
            if not isinstance(one, Value):
                one = self._declarations.constant(types[position], one) if types else self.draft.number(one)
            self.use(one)
            if types and one.type is not types[position]:
                raise SpvbinError(f"{user}: value {position} must be {types[position]}, not {one.type}")
            values.append(one)
        return values

    def condition(self, condition: Value) -> Value:
        if not isinstance(condition, Value) or condition.type.kind != "bool":
            hint = "; == compares Python objects, so use op.IEqual or op.FOrdEqual" * isinstance(condition, bool)
            raise SpvbinError(f"a condition must be a boolean value, not {condition!r:.80}{hint}")
        return self.value(condition)
