"""Modules laid side by side in one, each id still knowing which it came from."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain

from spvbin.compare.items import Item
from spvbin.errors import SpvbinError
from spvbin.host.inputs import NamedModule
from spvbin.host.interface import claimed_names
from spvbin.module import Instruction, Module
from spvbin.module.sections import Section, split_sections


class Joined:
    def __init__(self, inputs: Sequence[NamedModule]) -> None:
        _refuse_clashing_entry_points(inputs)
        self._names = [name for name, _ in inputs]
        self._offsets = list(accumulate((module.bound for _, module in inputs), initial=0))
        sections: dict[Section, list[Instruction]] = {section: [] for section in Section}
        for (_, module), offset in zip(inputs, self._offsets, strict=False):
            if offset:
                module.renumber({id: id + offset for id in range(module.bound)})
            for section, instructions in split_sections(module).items():
                sections[section] += instructions
        # Drivers work around the faults of particular generators, so one is named only if it made all the code.
        generators = {module.header.generator for _, module in inputs}
        self.module = Module(
            chain.from_iterable(sections.values()),
            version=inputs[0].module.version,
            generator=generators.pop() if len(generators) == 1 else 0,
        )

    def origin(self, id: int) -> int:
        """The place among the inputs of the module that an id is from."""
        return bisect_right(self._offsets, id) - 1

    def origin_name(self, id: int) -> str:
        return self._names[self.origin(id)]

    def rebuild(self, items: Iterable[Item], replacements: Mapping[int, int]) -> None:
        """Make the module of these items, less those whose ids are replaced, and with each said only once."""
        kept = [item for item in items if item.id not in replacements]
        # A function without a body must come before all that have one.
        kept.sort(key=lambda item: (item.section, _has_code(item)))
        said: set[object] = set()
        instructions: list[Instruction] = []
        for item, markers in self._with_markers(kept):
            parts = [
                one.instruction
                if replacements.keys().isdisjoint(one.operands)
                else one.instruction.renumbered(replacements)
                for one in item.parts
            ]
            if (statement := _statement(parts)) not in said:
                instructions += [one.renumbered(replacements) for one in markers] + parts
                said.add(statement)
        self.module.instructions = instructions

    def _with_markers(self, items: Iterable[Item]) -> Iterator[tuple[Item, list[Instruction]]]:
        """An OpLine holds until the next one, so it is ended where the declarations of another module begin."""
        line: Instruction | None = None
        for item in items:
            markers = [one.instruction for one in item.line_markers]
            if line and not markers and item.id and self.origin(item.id) != self.origin(line["file"]):
                markers = [Instruction("OpNoLine")]
            if item.section is Section.FUNCTIONS:
                line = None
            elif markers:
                line = markers[-1] if markers[-1].opname == "OpLine" else None
            yield item, markers


def _has_code(item: Item) -> bool:
    return item.head.opname != "OpFunction" or any(one.instruction.opname == "OpLabel" for one in item.parts)


def _statement(parts: Sequence[Instruction]) -> object:
    """What an item says. An id or a member has only one name."""
    head = parts[0]
    if head.opname in ("OpName", "OpMemberName"):
        return head.words[1], head.fields.get("member")
    return head.result or tuple(one.words for one in parts)


def _refuse_clashing_entry_points(inputs: Sequence[NamedModule]) -> None:
    owners: dict[tuple[str, str], str] = {}
    for name, module in inputs:
        for key in claimed_names(module):
            if key in owners:
                raise SpvbinError(
                    f"{owners[key]} and {name} both have the {key[0]} entry point `{key[1]}`; "
                    "rename one with `spvbin edit --rename-entry`"
                )
            owners[key] = name
