"""Changing an existing module in place: its functions, entry points and interfaces."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from spvbin import grammar
from spvbin.builder import built_ins, vulkan
from spvbin.builder.arguments import encode
from spvbin.builder.functions import Cursor, Function
from spvbin.builder.patching import calls
from spvbin.builder.patching.draft import PatchDraft
from spvbin.builder.patching.insertion import Dominance, InsertedBody
from spvbin.builder.patching.splitting import insertion_point
from spvbin.builder.requirements import Version
from spvbin.builder.values import Entity, Value
from spvbin.builder.writer import EntryPointDraft, ModuleWriter, is_listed
from spvbin.errors import SpvbinError
from spvbin.module import Instruction, Module
from spvbin.module.functions import FunctionView
from spvbin.module.sections import Section


class PatchWriter(ModuleWriter):
    """The module is whole after each `with` block. `build` only checks, and catches up with edits by other means."""

    draft: PatchDraft

    def __init__(self, draft: PatchDraft, cursor: Cursor) -> None:
        super().__init__(draft, None)
        self._module = draft.module
        self._cursor = cursor
        self._dominance = Dominance(draft.module)
        self._adopted: dict[Instruction, Entity] = {}  # Functions, and the values in them.
        self._exposed: set[tuple[int, int]] = set()  # A function and a global that its entry points know it uses.
        cursor.on_finished = self._add_function
        draft.on_new_version = self._complete_interfaces

    def begin(self, min_version: Version) -> None:
        if min_version > self._module.version:
            self.draft.needs.at_least(min_version, "the module")
            self.draft.declare_requirements()

    def entity(self, id: int) -> Entity:
        """The value, type or function that an id stands for."""
        module, made = self._module, self.draft.made.get(id)
        if made is not None and (isinstance(made, Function) or not module.defines(id)):
            return made
        definition = module.definition(id)
        if not (function := module.function_of(definition)):
            found: Entity = self.draft.globals[id]
            return found
        if definition not in self._adopted or self._adopted[definition].id != id:
            self._adopted[definition] = self._adopt(definition, function)
        return self._adopted[definition]

    @contextmanager
    def inserting(self, anchor: Instruction, *, after: bool) -> Iterator[None]:
        if not isinstance(anchor, Instruction):
            raise SpvbinError(f"an Instruction of the module is needed, not {anchor!r:.80}")
        module, marker = self._module, Instruction("OpNop")
        position, view = insertion_point(module, anchor, after=after), module.function_of(anchor)
        function = self._function(view.id if view else 0)
        module.instructions.insert(position, marker)
        body = InsertedBody(self._cursor, self.draft, function, marker, self._dominance)
        self._cursor.bodies.append(body)
        try:
            yield
            if marker not in module.instructions:
                raise SpvbinError("the block into which this was to be inserted has been removed")
            if len(body.blocks) > 1 or body.block.instructions or body.variables:
                body.finish()
                self._expose(function, body.uses)
        finally:
            self._cursor.bodies.pop()
            body.scopes[0].open = body.finished
            if marker in module.instructions:
                module.instructions.remove(marker)

    def require(self, name: str) -> None:
        super().require(name)
        self.draft.declare_requirements()

    def find_built_in(self, name: str, storage_class: str) -> Value | None:
        """A variable that the current stage can use, or a member of a block such as gl_PerVertex."""
        for variable in self._interface_variables(storage_class):
            if built_ins.built_in_of(self.draft, variable) == name:
                return variable
            block = variable.type.element
            while block.kind == "array":
                block = block.element
            for position, member in enumerate(block.members):
                if ("BuiltIn", (grammar.kind("BuiltIn").value(name),)) in member.decorations:
                    return self._member_pointer(name, variable, position)
        return None

    def has_entry_point(self, model: str, name: str) -> bool:
        return bool(self._module.find("OpEntryPoint", execution_model=model, name=name))

    def add_entry_point(self, entry: EntryPointDraft) -> None:
        super().add_entry_point(entry)
        self.draft.add(Section.ENTRY_POINTS, added := encode("OpEntryPoint", entry.model, entry.function, entry.name))
        self._list(added, [*(one.id for one in entry.interface), *calls.global_variables(self._module, added.words[2])])

    def build(self) -> Module:
        self.check_complete()
        if self._cursor.bodies:
            raise SpvbinError("build must be called after the `with` block of before or after")
        for function in self.functions:
            if function.head:  # It is imported, and so comes before those that have a body.
                self.draft.insert(self.draft.end_of(Section.GLOBALS), list(function.encode()))
                function.head = None
        if self.draft.is_edited:
            self._complete_interfaces(check=self.draft.needs.vulkan)
        return self._module

    def _adopt(self, definition: Instruction, view: FunctionView) -> Entity:
        draft = self.draft
        if definition.opname == "OpFunction":
            type, parameters = draft.globals.type(definition.function_type), (one.words[2] for one in view.parameters)
            return Function(self._cursor, view.id, view.name, type, parameters)
        function, id = self._function(view.id), definition.result or 0
        type = draft.globals.type(definition.result_type) if definition.result_type else draft.no_type
        parameter = next((one for one in function.parameters if one.id == id), None)
        return Value(draft.owner, id, type, definition.opname, function.scope) if parameter is None else parameter

    def _function(self, id: int) -> Function:
        function = self.entity(id)
        if not isinstance(function, Function):
            raise SpvbinError(f"%{id} is not a function")
        return function

    def _add_function(self, function: Function) -> None:
        assert function.body
        function.body.join_all()
        self.draft.insert(len(self._module.instructions), list(function.encode()))
        function.head = None
        self._expose(function, function.body.uses)

    def _expose(self, function: Function, uses: Iterable[Entity]) -> None:
        """List what a function has come to use in the entry points that reach it."""
        variables: list[int] = []
        for used in uses:
            if (function.id, used.id) not in self._exposed:
                self._exposed.add((function.id, used.id))
                variables += calls.global_variables(self._module, used.id) if isinstance(used, Function) else [used.id]
        for entry in calls.entry_points_reaching(self._module, function.id) if variables else ():
            self._list(entry, variables)

    def _complete_interfaces(self, *, check: bool = False) -> None:
        for entry in self._module.find("OpEntryPoint"):
            used, listed = calls.global_variables(self._module, entry.entry_point), set(entry.interface)
            made = [one for id in used if isinstance(one := self.draft.made.get(id), Value)]
            self._list(entry, [id for id in used if id not in listed or id in self.draft.made])
            for variable in made if check else ():
                vulkan.check_slot(variable, self.draft.decorations(variable))

    def _list(self, entry: Instruction, ids: Iterable[int]) -> None:
        variables: list[Value] = [self.draft.globals[id] for id in ids]
        for variable in variables:
            self.fit_to_stage(entry.execution_model.name, self._function(entry.entry_point), variable)
        self.draft.declare_requirements()
        version = self._module.version
        added = [one.id for one in variables if is_listed(one.type.storage_class, version)]
        if added or version >= (1, 4):  # Before 1.4, a variable may be listed twice.
            entry.interface = tuple(dict.fromkeys([*entry.interface, *added]))

    def _interface_variables(self, storage_class: str) -> list[Value]:
        """Each stage has variables of its own. Those of the current one come first, and other stages' not at all."""
        module = self._module
        ids = [one.words[2] for one in module.find("OpVariable", storage_class=storage_class)]
        entries = module.find("OpEntryPoint")
        if len(entries) > 1 and self._cursor.bodies:
            own = calls.entry_points_reaching(module, self._cursor.body.function.id) or entries
            models = {one.execution_model for one in own}
            listed = {id for one in own for id in one.interface}
            foreign = {id for one in entries if one.execution_model not in models for id in one.interface}
            ids = sorted((id for id in ids if id in listed or id not in foreign), key=lambda id: id not in listed)
        variables = (self.draft.globals[id] for id in ids)
        return [one for one in variables if one.type.kind == "pointer"]

    def _member_pointer(self, name: str, variable: Value, position: int) -> Value:
        if variable.type.element.kind == "array":
            way = f"builder.value({variable.id})[vertex, {position}]"
            raise SpvbinError(f"this module has a {name} for each vertex; point to one with {way}")
        if not self._cursor.bodies:
            raise SpvbinError(f"this module's {name} is a member of a block, so ask for it inside the `with` block")
        self.draft.needs.meet(grammar.kind("BuiltIn").enumerant(name).requirements, f"BuiltIn {name}")
        return variable[position]
