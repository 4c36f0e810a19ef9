"""A draft whose sections are those of an existing module."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from spvbin import grammar
from spvbin.builder.arguments import encode
from spvbin.builder.draft import ModuleDraft
from spvbin.builder.patching.adoption import REPEATABLE_TYPES, AdoptedGlobals
from spvbin.builder.requirements import Declared, RequirementTracker, Target
from spvbin.builder.sections import Key
from spvbin.builder.values import Entity
from spvbin.errors import SpvbinError
from spvbin.grammar.environments import ENVIRONMENTS, LATEST_VERSION, version_of
from spvbin.grammar.tables import opcodes_of
from spvbin.module import Instruction, Module
from spvbin.module.decorations import ANNOTATIONS, DECORATIONS
from spvbin.module.sections import Section, section_of


class PatchDraft(ModuleDraft):
    """Whatever is added goes into the module at once, with the capabilities, extensions and version that it needs."""

    def __init__(self, owner: object, module: Module, target: Target) -> None:
        super().__init__(owner, _existing_needs(module, target))
        self.module = module
        self.globals = AdoptedGlobals(module, owner, self.no_type)
        self.made: dict[int, Entity] = {}  # All that this builder has made, some of it not yet in the module.
        self.is_edited = False
        self.on_new_version: Callable[[], None] = lambda: None
        self._searched: set[str] = set()
        self._waiting = defaultdict[int, list[Instruction]](list)  # Names and decorations of ids yet to be defined.
        self._requirements: dict[str, Instruction] = {}  # The capabilities and extensions that were added.
        self._declared_for: object = None

    def new_id(self) -> int:
        while self.module.defines(id := self.module.new_id()):  # The bound was too low.
            pass
        return id

    def note(self, entity: Entity) -> None:
        self.made[entity.id] = entity
        if not getattr(entity, "scope", None):
            self.globals.note_entity(entity)

    def add(self, section: Section, *instructions: Instruction) -> None:
        for one in instructions:
            if one.opname in ANNOTATIONS and not self.module.defines(one.words[1]):
                self._waiting[one.words[1]].append(one)
            else:
                self.globals.note_definition(one)
                self.insert(self.end_of(section), [one])

    def insert(self, position: int, instructions: list[Instruction]) -> None:
        """Put finished instructions into the module, and after them the names and decorations of their results."""
        self.is_edited = True
        self.module.instructions[position:position] = instructions
        for one in instructions:
            for annotation in self._waiting.pop(one.result or 0, ()):
                self.add(section_of(annotation.opname), annotation)
        self.declare_requirements()

    def section(self, section: Section) -> list[Instruction]:
        return self.module.instructions[self.end_of(section - 1) : self.end_of(section)]

    def find(self, key: Key) -> Any:
        opname = key[0]
        if key in self.interned and not self.globals.is_current(self.interned[key]):
            del self.interned[key]
        # A second declaration of most types would be invalid, so one that came by other means must be found too.
        is_unique = opname.startswith("OpType") and opname not in REPEATABLE_TYPES
        if key not in self.interned and (is_unique or opname not in self._searched):
            self._searched.add(opname)
            for found_key, entity in self.globals.reusable(opname):
                self.interned.setdefault(found_key, entity)
        return self.interned.get(key)

    def add_name(self, name: Instruction, capabilities: frozenset[str]) -> None:
        if existing := self.module.find("OpName", target=name["target"]):
            existing[0].name = name["name"]
        elif capabilities <= self.needs.enabled:
            self.add(Section.NAMES, name)

    def decorations(self, target: Entity) -> Mapping[str, Instruction]:
        waiting = (one for one in self._waiting.get(target.id, ()) if one.opname in DECORATIONS)
        return {one.decoration.name: one for one in (*self.module.decorations(target.id), *waiting)}

    def declare_requirements(self) -> None:
        """Bring the module's capabilities, extensions, addressing model and version up to date."""
        state = len(self.needs.met), len(self.narrow_numbers), self.uses_device_scope
        if state == self._declared_for:
            return
        module, (model,) = self.module, self.module.find("OpMemoryModel")
        is_fixed = self.needs.kernel or model.addressing_model.name != "Logical"
        needs, derived = self.settled_needs(model.addressing_model if is_fixed else None)
        self._declared_for = state
        model.addressing_model = derived.addressing_model
        wanted = dict.fromkeys(needs.capabilities(), "OpCapability") | dict.fromkeys(needs.extensions(), "OpExtension")
        # A later need may have made a choice among capabilities come out otherwise.
        stale = [self._requirements.pop(name) for name in [*self._requirements] if name not in wanted]
        module.remove(*(one for one in stale if one in module.instructions))
        for name, opname in wanted.items():
            section, one = section_of(opname), encode(opname, name)
            if all(other.words != one.words for other in self.section(section)):
                self._requirements[name] = one
                module.instructions.insert(self.end_of(section), one)
        if needs.version > module.version:
            module.version = needs.version
            self.on_new_version()

    def end_of(self, section: int) -> int:
        instructions = self.module.instructions
        if section == Section.FUNCTIONS:
            return len(instructions)
        functions = instructions.lookup.first_after(0, opcodes_of("OpFunction"))
        return bisect_right(instructions, section, hi=functions, key=lambda one: section_of(one.opname))


def default_environment(module: Module) -> str:
    """The earliest Vulkan from 1.1 on that takes the module, or no particular API if none does."""
    version = min(max(module.version, (1, 3)), LATEST_VERSION)
    if {"Kernel", "Addresses", "Linkage"}.intersection(_capabilities(module)):
        return f"spv{version[0]}.{version[1]}"
    return next(name for name, highest in ENVIRONMENTS.items() if name.startswith("vulkan") and highest == version)


def _capabilities(module: Module) -> Iterable[str]:
    known = (grammar.kind("Capability").find(one.capability) for one in module.find("OpCapability"))
    return (one.name for one in known if one)


def _existing_needs(module: Module, target: Target) -> RequirementTracker:
    if len(models := module.find("OpMemoryModel")) != 1:
        raise SpvbinError(f"a module has one OpMemoryModel, but this has {len(models)}")
    if version_of(target.env) < min(module.version, LATEST_VERSION):
        raise SpvbinError(f"the module is SPIR-V {module.version[0]}.{module.version[1]}, which {target.env} lacks")
    memory_model, extensions = models[0].memory_model.name, (one.name for one in module.find("OpExtension"))
    declared = Declared(module.version, tuple(_capabilities(module)), tuple(extensions), memory_model)
    needs = RequirementTracker(target._replace(memory_model=memory_model), declared)
    if module.version <= (1, 3) and module.find("OpDecorate", decoration="BufferBlock"):  # This caps the version.
        needs.meet(grammar.kind("Decoration").enumerant("BufferBlock").requirements, "Decoration BufferBlock")
    return needs
