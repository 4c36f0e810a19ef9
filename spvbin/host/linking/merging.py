"""Merging equal declarations, and completing the interfaces of entry points."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping

from spvbin.compare.items import Item
from spvbin.compare.structure import Structure
from spvbin.host.interface import Interface
from spvbin.host.linking.joining import Joined
from spvbin.host.linking.resources import STAGE_STORAGE, find_resources, shared_resources
from spvbin.module import Instruction, Module

# What these declare has no identity of its own, so two that are alike are one.
_VALUES = ("OpType", "OpConstant", "OpSpecConstant", "OpUndef", "OpString", "OpExtInstImport")


def merge_declarations(joined: Joined, shared_types: Iterable[tuple[int, int]]) -> None:
    """Structures and resources that differ in their names stay apart for reflection, unless code shares them."""
    module = joined.module
    structure = Structure(module)
    nameless = structure.fingerprints()
    variables = Interface(module).variables
    resources = find_resources(joined, variables.values())
    reached = {one: sorted(structure.reach(_roots(module, one))) for one in module.find("OpEntryPoint")}
    names = _Names(structure, nameless)
    names.equate(shared_types)
    for entry, ids in reached.items():
        names.equate(shared_resources(joined, entry, {id: resources[id] for id in ids if id in resources}, nameless))

    def label(id: int) -> object:
        opname = structure.nodes[id].item.head.opname
        if id in resources or opname == "OpTypeStruct":
            return names.of(id)
        return None if opname.startswith(_VALUES) else id

    firsts: dict[bytes, int] = {}
    merged = {id: firsts.setdefault(fingerprint, id) for id, fingerprint in structure.fingerprints(label).items()}
    replacements = {id: first for id, first in merged.items() if id != first}
    joined.rebuild(_without_late_forward_pointers(structure.items, merged), replacements)

    listable = {id for id, one in variables.items() if module.version >= (1, 4) or one.storage in STAGE_STORAGE}
    for entry, ids in zip(module.find("OpEntryPoint"), reached.values(), strict=True):
        entry.update(interface=dict.fromkeys([*entry["interface"], *(merged[id] for id in ids if id in listable)]))
    for one in module.find("OpCopyLogical"):  # It must change the type.
        if module.definition(one["operand"]).result_type == one.result_type:
            module.instructions[module.instructions.index(one)] = Instruction("OpCopyObject", *one.words[1:])


class _Names:
    """The names of declarations, as a union-find in which two names can be made to count as one."""

    def __init__(self, structure: Structure, fingerprints: Mapping[int, bytes]) -> None:
        self._nodes = structure.nodes
        self._fingerprints = fingerprints
        self._parents: dict[Hashable, Hashable] = {}
        self._equated: set[tuple[int, int]] = set()

    def of(self, id: int) -> Hashable:
        name: Hashable = self._fingerprints[id], self._nodes[id].names
        while name in self._parents:
            name = self._parents[name]
        return name

    def equate(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Each pair is alike but for its names. Let those count as one, and so those of all its parts."""
        pending = list(pairs)
        while pending:
            one, other = pair = pending.pop()
            if one != other and pair not in self._equated:
                self._equated.add(pair)
                if self.of(one) != self.of(other):
                    self._parents[self.of(other)] = self.of(one)
                pending += zip(self._nodes[one].operands, self._nodes[other].operands, strict=True)


def _roots(module: Module, entry: Instruction) -> list[int]:
    modes = module.find("OpExecutionModeId", entry_point=entry["entry_point"])
    return [id for one in (entry, *modes) for id in one.used_ids()]


def _without_late_forward_pointers(items: Iterable[Item], merged: Mapping[int, int]) -> Iterator[Item]:
    declared = set()
    for item in items:
        declared.add(item.id)
        if item.head.opname != "OpTypeForwardPointer" or merged[item.head["pointer_type"]] not in declared:
            yield item
