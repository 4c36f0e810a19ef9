"""What an embedded module defines, in terms that C and Rust share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr, Atom, Division, Variable
from spvbin.abi.kernel import Kernel
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import dtype_of, size_bytes
from spvbin.host import requirements
from spvbin.host.blocks import Field
from spvbin.host.declarations import driver_words, specialization_ids
from spvbin.host.embedding.names import Scope, stem
from spvbin.host.embedding.structs import Struct, lay_out
from spvbin.host.formats import format_of
from spvbin.host.interface import EntryPoint, Interface, Slot, by_slot, descriptor_type_of

_WORDS_A_LINE = 8


class Constant(NamedTuple):
    name: str
    value: int | str
    note: str = ""
    """Never text from the module."""


class Grid(NamedTuple):
    """A function from push constants and image sizes to the number of workgroups."""

    name: str
    axes: tuple[AffineExpr, ...]
    members: Mapping[int, str]
    """The push constant behind each symbol."""
    parameters: Mapping[int, str]
    """The function's own parameter for each symbol that is an image's size."""

    @property
    def symbols(self) -> list[int]:
        return sorted({atom.position for axis in self.axes for atom in axis.atoms() if isinstance(atom, Variable)})

    @property
    def divisions(self) -> set[str]:
        return {atom.kind for axis in self.axes for atom in axis.atoms() if isinstance(atom, Division)}


class Entry(NamedTuple):
    constants: list[Constant]
    push: Struct | None
    grid: Grid | None


class Plan(NamedTuple):
    name: str
    words: Sequence[int]
    needs: str
    constants: list[Constant]
    entries: list[Entry]

    def word_lines(self) -> Iterator[str]:
        for start in range(0, len(self.words), _WORDS_A_LINE):
            yield " ".join(f"{word:#010x}," for word in self.words[start : start + _WORDS_A_LINE])


def plan(interface: Interface, name: str) -> Plan:
    return _Planner(interface).plan(stem(name, "shader").lower())


def expression(expr: AffineExpr, helper: str) -> str:
    """As C or Rust, where symbol N is `sN` and `helper` is the pattern of the name of each division's function."""

    def factor(atom: Atom) -> str:
        if not isinstance(atom, Division):
            return str(atom)
        operands = (expression(part, helper) for part in (atom.dividend, atom.divisor))
        return f"{helper.format(atom.kind)}({', '.join(operands)})"

    terms = (
        [*map(factor, product), *[str(scale)] * (scale != 1 or not product)] for product, scale in expr.terms.items()
    )
    return " + ".join(" * ".join(term) for term in terms).replace("+ -", "- ") or "0"


class _Planner:
    def __init__(self, interface: Interface) -> None:
        self._interface = interface
        self._kernels = interface.current_kernels()
        self._name_counts = Counter(entry.name for entry in interface.entry_points)
        self._entries, self._constants, self._items = Scope(), Scope(), Scope()

    def plan(self, name: str) -> Plan:
        interface = self._interface
        words, needs = driver_words(interface.module), requirements.summary(interface)
        constants = [self._constant("word_count", len(words)), self._constant("size", 4 * len(words), "in bytes")]
        if not self._kernels or len(self._kernels) < len(interface.entry_points):
            for slot, one in by_slot(interface.variables.values()).items():
                constants += self._binding(stem(one.name, "resource"), slot, one.descriptor_type, one.length)
        constants += self._specialization_ids()
        summary = ", ".join([f"Vulkan {needs['vulkan_version']}", *needs["extensions"], *needs["features"]])
        return Plan(name, words, summary, constants, [self._entry(entry) for entry in interface.entry_points])

    def _constant(self, name: str, value: int | str, note: str = "") -> Constant:
        return Constant(self._constants.claim(name).upper(), value, note)

    def _binding(self, name: str, slot: Slot, descriptor_type: str, count: int = 1) -> list[Constant]:
        type = f"VK_DESCRIPTOR_TYPE_{descriptor_type}"
        return [
            self._constant(f"{name}_set", slot[0]),
            self._constant(f"{name}_binding", slot[1]),
            self._constant(f"{name}_descriptor_type", requirements.vulkan_table()["enumerants"][type], type),
            *([self._constant(f"{name}_count", count, "" if count else "any number")] if count != 1 else []),
        ]

    def _specialization_ids(self) -> list[Constant]:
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

    def _entry(self, entry: EntryPoint) -> Entry:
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
        push = lay_out(f"{lead}push", block, push_bytes, self._items) if block and push_bytes else None
        return Entry(constants, push, self._grid(kernel, push, lead) if kernel else None)

    def _arguments(self, kernel: Kernel, lead: str) -> Iterator[Constant]:
        for argument in kernel.arguments:
            name = lead + stem(argument.name, "arg")
            if argument.slot:
                yield from self._binding(name, argument.slot, descriptor_type_of(argument))
            if isinstance(argument.type, MemRefType) and argument.type.space is Space.IMAGE:
                format = format_of(argument.type.element)
                yield self._constant(f"{name}_format", requirements.vulkan_table()["enumerants"][format], format)

    def _grid(self, kernel: Kernel, push: Struct | None, lead: str) -> Grid | None:
        if not kernel.grid:
            return None
        at_offset = {member.offset_bytes: member.name for member in push.members} if push else {}
        members, parameters, scope = {}, {}, Scope()
        for position, quantity in enumerate(kernel.quantities):
            if quantity.offset_bytes is None:
                owner = stem(kernel.arguments[quantity.argument].name, "arg").lower()
                parameters[position] = scope.claim(f"{owner}_{quantity.parameter}")
            else:
                members[position] = at_offset[quantity.offset_bytes]
        return Grid(self._items.claim(f"{lead}groups"), kernel.grid.results, members, parameters)


def _push_block(kernel: Kernel) -> Field:
    """The arguments' own types, whatever words the code reads them from."""
    members = tuple(
        Field(one.name, one.offset_bytes, size_bytes(one.type), dtype_of(one.type))
        for one in kernel.quantities
        if one.offset_bytes is not None
    )
    return Field("", 0, kernel.push_bytes, None, members)
