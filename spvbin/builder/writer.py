"""Putting a module together: its entry points with their modes and interfaces, its functions, and the last checks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

from spvbin import grammar
from spvbin.builder import built_ins, vulkan
from spvbin.builder.arguments import InstructionCall, encode
from spvbin.builder.draft import ModuleDraft, derive_models
from spvbin.builder.functions import Function
from spvbin.builder.requirements import Version
from spvbin.builder.sections import enumerant_at, takes_ids
from spvbin.builder.values import Value
from spvbin.errors import SpvbinError
from spvbin.module import Instruction, Module
from spvbin.module.sections import Section


class EntryPointDraft(NamedTuple):
    model: str
    name: str
    function: Function
    interface: Sequence[Value]  # Those that the user named.


def is_listed(storage_class: str | None, version: Version) -> bool:
    """Whether an entry point's interface names the variables of this storage class that it uses."""
    return storage_class in ("Input", "Output") or version >= (1, 4)


class ModuleWriter:
    """Makes a new module at each `build`."""

    def __init__(self, draft: ModuleDraft, addressing_model: str | int | None) -> None:
        self.draft = draft
        self.addressing_model = addressing_model
        self.functions: list[Function] = []
        self.entry_points: dict[tuple[str, str], EntryPointDraft] = {}
        self.built_ins: dict[tuple[str, str], Value] = {}  # By name and storage class.
        self._flat_copies: dict[Value, Value] = {}

    def begin(self, min_version: Version) -> None:
        self.draft.needs.at_least(min_version, "the module")
        derive_models(self.draft.needs, self.addressing_model)

    def require(self, name: str) -> None:
        if name.startswith("SPV_"):
            self.draft.needs.extension(name, "the module")
        else:
            self.draft.needs.capability(name, "the module")

    def find_built_in(self, name: str, storage_class: str) -> Value | None:
        return self.built_ins.get((name, storage_class))

    def has_entry_point(self, model: str, name: str) -> bool:
        return (model, name) in self.entry_points

    def add_entry_point(self, entry: EntryPointDraft) -> None:
        self.entry_points[entry.model, entry.name] = entry

    def add_mode(self, function: Function, name: str, parameters: Sequence[Any] = ()) -> None:
        opname = "OpExecutionModeId" if takes_ids("ExecutionMode", name) else "OpExecutionMode"
        call = InstructionCall(grammar.instruction(opname), [function, name, *parameters], {})
        self.draft.make_constants(call)
        instruction = self.draft.checked(call).encode()
        others = [one for one in self.modes_of(function) if one.words[2] == instruction.words[2]]
        if any(one.words == instruction.words for one in others):
            return
        if others and not (call.find("target_width") or call.find("target_type")):  # Those are given for each type.
            raise SpvbinError(f"{function} already has {name} {', '.join(map(str, others[0].parameters))}")
        self.draft.add(Section.EXECUTION_MODES, instruction)

    def modes_of(self, function: Function) -> list[Instruction]:
        return [one for one in self.draft.section(Section.EXECUTION_MODES) if one.words[1] == function.id]

    def fit_to_stage(self, model: str, function: Function, variable: Value) -> None:
        if variable.type.storage_class not in ("Input", "Output"):
            return
        is_derived = self.draft.needs.vulkan or variable in self.built_ins.values()
        if is_derived and (mode := built_ins.fit_to_stage(self.draft, model, variable)):
            self.add_mode(function, mode)

    def check_complete(self) -> None:
        """What may be given at any time can be missed only at the end."""
        draft = self.draft
        if draft.forward_pointers:
            raise SpvbinError(f"the forward pointer {draft.forward_pointers[0]} was never completed")
        for function in self.functions:
            if function.body and not function.body.finished:
                raise SpvbinError(f"{function} is not finished")
            if not function.body and "LinkageAttributes" not in draft.decorations(function):
                raise SpvbinError(f"{function} has no body, and no LinkageAttributes to import one")
        for entry in self.entry_points.values() if draft.needs.vulkan else ():
            modes = {enumerant_at(one, 2, "ExecutionMode") for one in self.modes_of(entry.function)}
            vulkan.check_modes(entry.model, entry.name, modes, self.has_workgroup_size)
            for used in entry.function.reached():
                if isinstance(used, Value):
                    vulkan.check_slot(used, draft.decorations(used))

    def has_workgroup_size(self) -> bool:
        decorations = (one.fields.get("built_in") for one in self.draft.section(Section.ANNOTATIONS))
        return grammar.kind("BuiltIn").value("WorkgroupSize") in decorations

    def build(self) -> Module:
        self.check_complete()
        self._copy_shared_inputs()
        for entry in self.entry_points.values():
            for variable in _variables(entry):
                self.fit_to_stage(entry.model, entry.function, variable)
        draft = self.draft
        needs, memory_model = draft.settled_needs(self.addressing_model)
        if not self.entry_points:
            needs.capability("Linkage", "a module without an entry point")
        imports_first = sorted(self.functions, key=lambda function: bool(function.body))
        derived: dict[Section, Iterable[Instruction]] = {
            Section.CAPABILITIES: (encode("OpCapability", name) for name in needs.capabilities()),
            Section.EXTENSIONS: (encode("OpExtension", name) for name in needs.extensions()),
            Section.MEMORY_MODEL: [memory_model],
            Section.ENTRY_POINTS: (_encode_entry_point(entry, needs.version) for entry in self.entry_points.values()),
            Section.FUNCTIONS: (one for function in imports_first for one in function.encode()),
        }
        instructions = (one for section in Section for one in (*derived.get(section, ()), *draft.section(section)))
        valid = (one for one in instructions if needs.enabled.issuperset(draft.narrow_names.get(one, ())))
        # Copies, so that editing the module leaves the builder as it is.
        return Module(map(copy, valid), version=needs.version, bound=draft.bound)

    def _copy_shared_inputs(self) -> None:
        """A built-in such as ViewIndex must be Flat in a fragment shader and must not be in a vertex shader."""
        vertex = set(self._functions_of("Vertex"))
        in_vertex = {used for function in vertex if function.body for used in function.body.uses}
        for function in self._functions_of("Fragment"):
            assert function.body
            for variable in [one for one in function.body.uses if one in in_vertex and isinstance(one, Value)]:
                if variable in self.built_ins.values() and built_ins.lacks_flat(self.draft, variable):
                    if function in vertex:
                        name = built_ins.built_in_of(self.draft, variable)
                        problem = "cannot be read by a function that both a vertex and a fragment shader call"
                        raise SpvbinError(f"the built-in {name} {problem}; pass its value to {function}")
                    function.body.replace_global(variable, self._flat_copy(variable))

    def _flat_copy(self, variable: Value) -> Value:
        if variable not in self._flat_copies:
            draft = self.draft
            flat = self._flat_copies[variable] = draft.new_value(variable.type, "OpVariable")
            draft.add(Section.GLOBALS, encode("OpVariable", flat.type, flat, "Input"))
            decorations = {name: one.parameters for name, one in draft.decorations(variable).items()}
            draft.decorate(flat, decorations | {"Flat": ()})
        return self._flat_copies[variable]

    def _functions_of(self, model: str) -> Iterator[Function]:
        for entry in self.entry_points.values():
            if entry.model == model:
                reached = (entry.function, *entry.function.reached())
                yield from (one for one in reached if isinstance(one, Function) and one.body)


def _variables(entry: EntryPointDraft) -> Iterable[Value]:
    used = sorted((one for one in entry.function.reached() if isinstance(one, Value)), key=lambda one: one.id)
    return dict.fromkeys([*entry.interface, *used])


def _encode_entry_point(entry: EntryPointDraft, version: Version) -> Instruction:
    interface = (one for one in _variables(entry) if is_listed(one.type.storage_class, version))
    return encode("OpEntryPoint", entry.model, entry.function, entry.name, *interface)
