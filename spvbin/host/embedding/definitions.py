"""What the generated source defines, in terms that C and Rust share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spvbin.host.embedding.kernel_plan import KernelPlan
from spvbin.host.embedding.names import SourceNames
from spvbin.host.embedding.structs import Struct
from spvbin.host.requirements import vulkan_table

_WORDS_A_LINE = 8
MAX_SETS = 256
"""Far more than any device binds at once. Every set below the highest needs a layout, even an empty one."""


class Enumerants(NamedTuple):
    """A value of one of Vulkan's enumerations, or a mask of several."""

    type: str
    names: tuple[str, ...]

    @property
    def value(self) -> int:
        return sum(vulkan_table()["enumerants"][name] for name in self.names)


class NamedConstant(NamedTuple):
    name: str
    value: int | str | Enumerants
    note: str = ""
    """Never text from the module."""

    @staticmethod
    def claim(names: SourceNames, name: str, value: int | str | Enumerants, note: str = "") -> NamedConstant:
        return NamedConstant(names.values.claim(name).upper(), value, note)


def descriptor_type(name: str) -> Enumerants:
    return Enumerants("VkDescriptorType", (f"VK_DESCRIPTOR_TYPE_{name}",))


class Group(NamedTuple):
    """What belongs to one kernel, one entry point or one block."""

    constants: list[NamedConstant]
    struct: Struct | None
    kernel: KernelPlan | None = None
    constants_data: Words | None = None


class Words(NamedTuple):
    name: str
    words: Sequence[int]

    def lines(self) -> Iterator[str]:
        for start in range(0, len(self.words), _WORDS_A_LINE):
            yield " ".join(f"{word:#010x}," for word in self.words[start : start + _WORDS_A_LINE])


class Table(NamedTuple):
    """An array of one of Vulkan's structures."""

    name: str
    structure: str
    rows: list[tuple[int | Enumerants, ...]]


class StageRow(NamedTuple):
    flag: Enumerants
    words: str
    entry_point: str


class PipelineTables(NamedTuple):
    group: Group
    """The tables' lengths, and a vertex."""
    sets: list[Table]
    others: list[Table]
    stages: list[StageRow]


class SourcePlan(NamedTuple):
    name: str
    needs: str
    extensions: list[str]
    """Those of the device."""
    groups: list[Group]
    modules: list[Words]
    pipeline: PipelineTables | None

    @property
    def arrays(self) -> list[Words]:
        """The modules, and then the programs' constants."""
        return [*self.modules, *(group.constants_data for group in self.groups if group.constants_data)]
