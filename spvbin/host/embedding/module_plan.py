"""The constants, structures and functions through which an application binds and launches one module."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from spvbin.abi.kernel import KernelDescription
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import dtype_of, size_bytes
from spvbin.host.blocks import Field
from spvbin.host.declarations import specialization_ids
from spvbin.host.embedding.computed import ComputeFunction
from spvbin.host.embedding.definitions import (
    Enumerants,
    Group,
    LaunchFunction,
    NamedConstant,
    SourceNames,
    descriptor_type,
)
from spvbin.host.embedding.names import NameTable, stem
from spvbin.host.embedding.structs import Struct, alignment_bytes, lay_out
from spvbin.host.formats import format_of
from spvbin.host.interface import EntryPoint, Interface, Slot, Variable, by_slot, descriptor_type_of
from spvbin.host.stages import STAGES

_BLOCK_STORAGE = ("Uniform", "StorageBuffer", "ShaderRecordBufferKHR")


class ModulePlanner:
    def __init__(self, interface: Interface, names: SourceNames, prefix: str) -> None:
        """Every name starts with `prefix`, which tells the modules of one file apart."""
        self._interface, self._names, self._prefix = interface, names, prefix
        self._kernels = interface.current_kernels()
        self._name_counts = Counter(entry.name for entry in interface.entry_points)
        self._entries = NameTable()

    def groups(self, word_count: int) -> list[Group]:
        interface = self._interface
        constants = [self._constant("word_count", word_count), self._constant("size", 4 * word_count, "in bytes")]
        # A kernel's buffers are its arguments, whatever types the code views them through.
        is_foreign = not self._kernels or len(self._kernels) < len(interface.entry_points)
        variables = interface.variables.values() if is_foreign else ()
        for slot, one in by_slot(variables).items():
            constants += self._binding(stem(one.name, "resource"), slot, one.descriptor_type, one.length)
        return [
            Group([*constants, *self._specialization_ids()], None),
            *map(self._entry, interface.entry_points),
            *(group for one in variables if one.storage in _BLOCK_STORAGE for group in self._block(one)),
        ]

    def _constant(self, name: str, value: int | str | Enumerants, note: str = "") -> NamedConstant:
        return self._names.constant(self._prefix + name, value, note)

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

    def _lead(self, entry: EntryPoint) -> str:
        """With several entry points, each one's name leads what belongs to it, and its stage if they share a name."""
        if self._name_counts.total() == 1:
            return ""
        stage = f"_{entry.model}" if self._name_counts[entry.name] > 1 else ""
        return f"{self._entries.claim(stem(entry.name + stage, 'entry')).lower()}_"

    def _entry(self, entry: EntryPoint) -> Group:
        interface, lead = self._interface, self._lead(entry)
        kernel = self._kernels.get(entry.name) if entry.model == "GLCompute" else None
        block = _push_block(kernel) if kernel else interface.push_block(entry)
        push_bytes = kernel.push_bytes if kernel else interface.push_bytes(entry)
        sizes = zip("xyz", entry.workgroup_size or (), strict=False)
        constants = [
            self._constant(f"{lead}entry_point", entry.name),
            *(self._constant(f"{lead}workgroup_size_{axis}", size) for axis, size in sizes),
            self._constant(f"{lead}push_size", push_bytes, "in bytes"),
            *(self._arguments(kernel, lead) if kernel else ()),
        ]
        if stage := STAGES.get(entry.model):
            constants.insert(1, self._constant(f"{lead}stage", Enumerants("VkShaderStageFlagBits", (stage.flag,))))
        push = self._struct(f"{lead}push", block, push_bytes) if block and push_bytes else None
        if not kernel:
            return Group(constants, push)
        return Group(constants, push, *self._functions(kernel, push, lead))

    def _functions(
        self, kernel: KernelDescription, push: Struct | None, lead: str
    ) -> tuple[LaunchFunction | None, LaunchFunction | None, ComputeFunction | None]:
        at_offset = {member.offset_bytes: member.name for member in push.members} if push else {}
        members, parameters, scope = {}, {}, NameTable()
        for position, quantity in enumerate(kernel.quantities):
            if quantity.offset_bytes is None:
                owner = stem(kernel.arguments[quantity.argument].name, "arg").lower()
                parameters[position] = scope.claim(f"{owner}_{quantity.parameter}")
            else:
                members[position] = at_offset[quantity.offset_bytes]

        def claim(name: str) -> str:
            return self._names.items.claim(self._prefix + lead + name)

        grid, test = (
            LaunchFunction(claim(name), map.results, members, parameters) if map else None
            for name, map in (("groups", kernel.grid), ("accepts", kernel.preconditions))
        )
        return (
            grid,
            test,
            ComputeFunction.of(claim("compute"), kernel, members) if kernel.given != kernel.arguments else None,
        )

    def _arguments(self, kernel: KernelDescription, lead: str) -> Iterator[NamedConstant]:
        for argument in kernel.arguments:
            name = lead + stem(argument.name, "arg")
            if argument.slot:
                yield from self._binding(name, argument.slot, descriptor_type_of(argument))
            if isinstance(argument.type, MemRefType) and argument.type.space is Space.IMAGE:
                yield self._constant(f"{name}_format", Enumerants("VkFormat", (format_of(argument.type.element),)))


def _push_block(kernel: KernelDescription) -> Field:
    """The arguments' own types, whatever words the code reads them from."""
    members = tuple(
        Field(one.name, one.offset_bytes, size_bytes(one.type), dtype_of(one.type))
        for one in kernel.quantities
        if one.offset_bytes is not None
    )
    return Field("", 0, kernel.push_bytes, None, members)
