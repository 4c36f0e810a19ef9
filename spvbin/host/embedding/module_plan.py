"""The constants, structures and functions through which an application binds and launches one module."""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Iterator

from spvbin.abi.kernel import KernelDescription
from spvbin.abi.memref import MemRefType, Space
from spvbin.host.blocks import Field
from spvbin.host.declarations import specialization_ids
from spvbin.host.embedding.definitions import Enumerants, Group, NamedConstant, Words, descriptor_type
from spvbin.host.embedding.kernel_plan import KernelPlan, push_block
from spvbin.host.embedding.names import NameTable, SourceNames, stem
from spvbin.host.embedding.structs import Struct, alignment_bytes, lay_out
from spvbin.host.formats import format_of
from spvbin.host.interface import EntryPoint, Interface, Slot, Variable, by_slot, descriptor_type_of
from spvbin.host.stages import STAGES

_BLOCK_STORAGE = ("Uniform", "StorageBuffer", "ShaderRecordBufferKHR")


class ModulePlanner:
    def __init__(self, interface: Interface, names: SourceNames, prefix: str) -> None:
        """Every name starts with `prefix`, which tells the modules of one file apart."""
        self._interface, self._names, self._prefix = interface, names, prefix
        kernels = interface.current_kernels().values()
        owners = {name: kernel for kernel in kernels for name in kernel.dispatches}
        parts = (owners.get(one.name, one) if one.model == "GLCompute" else one for one in interface.entry_points)
        # spvbin's kernels, each in place of its entry points, and the entry points of other compilers.
        self._parts = list({id(part): part for part in parts}.values())
        self._name_counts = Counter(part.name for part in self._parts)
        self._leads = NameTable()

    def groups(self, words: Words) -> list[Group]:
        interface, word_count = self._interface, len(words.words)
        constants = [self._constant("word_count", word_count), self._constant("size", 4 * word_count, "in bytes")]
        # A kernel's buffers are its arguments, whatever types the code views them through.
        is_foreign = not self._parts or any(isinstance(part, EntryPoint) for part in self._parts)
        variables = interface.variables.values() if is_foreign else ()
        for slot, one in by_slot(variables).items():
            constants += self._binding(stem(one.name, "resource"), slot, one.descriptor_type, one.length)
        return [
            Group([*constants, *self._specialization_ids()], None),
            *(self._entry(one) if isinstance(one, EntryPoint) else self._kernel(one, words) for one in self._parts),
            *(group for one in variables if one.storage in _BLOCK_STORAGE for group in self._block(one)),
        ]

    def _constant(self, name: str, value: int | str | Enumerants, note: str = "") -> NamedConstant:
        return NamedConstant.claim(self._names, self._prefix + name, value, note)

    def _struct(self, name: str, block: Field, size_bytes: int) -> Struct:
        return lay_out(self._prefix + name, block, size_bytes, self._names.items)

    def _block(self, variable: Variable) -> Iterator[Group]:
        """An array whose length the application chooses follows the structure, and its element has its own."""
        name, block = stem(variable.name, "resource").lower(), self._interface.block(variable)
        fixed = block._replace(members=tuple(one for one in block.members if 0 not in one.shape))
        if fixed.members:
            size = fixed.size_bytes
            yield Group([], self._struct(f"{name}_block", fixed, size + -size % alignment_bytes(fixed)))
        for array in (one for one in block.members if one.shape[:1] == (0,)):
            label, stride = f"{name}_{stem(array.name, 'm').lower()}", array.strides_bytes[0]
            places = {"offset": array.offset_bytes, "stride": stride}
            element = array._replace(offset_bytes=0, shape=array.shape[1:], strides_bytes=array.strides_bytes[1:])
            if element.shape or not element.members:
                element = Field("", 0, stride, None, (element._replace(name="value"),))
            yield Group(
                [self._constant(f"{label}_{key}", value, "in bytes") for key, value in places.items()],
                self._struct(f"{label}_element", element, stride),
            )

    def _binding(self, name: str, slot: Slot, type: str, count: int = 1) -> list[NamedConstant]:
        return [
            self._constant(f"{name}_set", slot[0]),
            self._constant(f"{name}_binding", slot[1]),
            self._constant(f"{name}_descriptor_type", descriptor_type(type)),
            *([self._constant(f"{name}_count", count, "" if count else "any number")] if count != 1 else []),
        ]

    def _specialization_ids(self) -> list[NamedConstant]:
        module, names = self._interface.module, dict[int, str]()
        for one, id in specialization_ids(module).items():
            if name := module.name(one["result"]):
                names.setdefault(id, name)
        return [self._constant(f"{stem(name, 'constant')}_constant_id", id) for id, name in sorted(names.items())]

    def _lead(self, name: str, model: str) -> str:
        """Where there are several, a name leads what belongs to it. So does the stage, if two share the name."""
        if self._name_counts.total() == 1:
            return ""
        stage = f"_{model}" if self._name_counts[name] > 1 else ""
        return f"{self._leads.claim(stem(name + stage, 'entry')).lower()}_"

    def _entry(self, entry: EntryPoint) -> Group:
        lead = self._lead(entry.name, entry.model)
        block, push_bytes = self._interface.push_block(entry), self._interface.push_bytes(entry)
        constants = [*self._launch(entry, lead), *self._stage_and_push_size(entry.model, push_bytes, lead)]
        return Group(constants, self._struct(f"{lead}push", block, push_bytes) if block and push_bytes else None)

    def _kernel(self, kernel: KernelDescription, words: Words) -> Group:
        """A program has no `ENTRY_POINT`, so that an application which would run only a part does not compile."""
        lead = self._lead(kernel.name, "GLCompute")
        constants = [] if kernel.steps else [*self._launch(self._interface.compute_entries[kernel.name], lead)]
        constants += [*self._stage_and_push_size("GLCompute", kernel.push_bytes, lead), *self._arguments(kernel, lead)]
        push = self._struct(f"{lead}push", push_block(kernel), kernel.push_bytes) if kernel.push_bytes else None
        plan = KernelPlan(kernel, push, self._names, self._prefix + lead, words.name)
        constants.append(self._constant(f"{lead}entry_point_count", len(plan.entry_points)))
        constants.append(self._constant(f"{lead}step_count", len(plan.steps)))
        if plan.flag_offsets:
            constants.append(self._constant(f"{lead}flags_size", 4 * len(plan.flag_offsets), "in bytes"))
        if not kernel.constants:
            return Group(constants, push, plan)
        data = self._interface.constants(kernel)
        data += bytes(-len(data) % 4)
        constants.append(self._constant(f"{lead}constants_size", len(data), "in bytes"))
        name = self._names.values.claim(f"{self._prefix}{lead}constants")
        return Group(constants, push, plan, Words(name, struct.unpack(f"<{len(data) // 4}I", data)))

    def _launch(self, entry: EntryPoint, lead: str) -> Iterator[NamedConstant]:
        yield self._constant(f"{lead}entry_point", entry.name)
        for axis, size in zip("xyz", entry.workgroup_size or (), strict=False):
            yield self._constant(f"{lead}workgroup_size_{axis}", size)

    def _stage_and_push_size(self, model: str, push_bytes: int, lead: str) -> Iterator[NamedConstant]:
        if stage := STAGES.get(model):
            yield self._constant(f"{lead}stage", Enumerants("VkShaderStageFlagBits", (stage.flag,)))
        yield self._constant(f"{lead}push_size", push_bytes, "in bytes")

    def _arguments(self, kernel: KernelDescription, lead: str) -> Iterator[NamedConstant]:
        for argument in kernel.bindings:
            name = lead + stem(argument.name, "arg")
            if argument.slot:
                yield from self._binding(name, argument.slot, descriptor_type_of(argument))
            if isinstance(argument.type, MemRefType) and argument.type.space is Space.IMAGE:
                yield self._constant(f"{name}_format", Enumerants("VkFormat", (format_of(argument.type.element),)))
