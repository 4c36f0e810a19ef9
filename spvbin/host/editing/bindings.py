"""Moving and compacting bindings, alike in all the modules of a pipeline."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count

from spvbin.abi.kernel import KernelDescription
from spvbin.errors import SpvbinError, warn
from spvbin.host.editing.descriptions import redescribe
from spvbin.host.inputs import missing
from spvbin.host.interface import Interface, Slot, spell_slot
from spvbin.module import Instruction, Module

Move = tuple[Slot | int, Slot | int]


def move_bindings(modules: Sequence[Module], moves: Iterable[Move]) -> None:
    """Make all the moves at once. A binding's own move overrides its set's."""
    slots = _slots(modules)
    places = {slot: slot for slot in slots}
    for old, new in sorted(moves, key=lambda move: isinstance(move[0], tuple)):
        if isinstance(old, int) and isinstance(new, int) and _are_words(old, new):
            if not (moved := {slot: (new, slot[1]) for slot in slots if slot[0] == old}):
                raise missing(f"there is no set {old}", modules, map(spell_slot, slots))
            places |= moved
        elif isinstance(old, tuple) and isinstance(new, tuple) and len(old) == len(new) == 2 and _are_words(*old, *new):
            if old not in places:
                raise missing(f"there is no binding {spell_slot(old)}", modules, map(spell_slot, slots))
            places[old] = new
        else:
            raise SpvbinError(f"cannot move {old!r} to {new!r}: give two sets or two (set, binding) pairs, of 32 bits")
    taken: dict[Slot, Slot] = {}
    for slot, place in places.items():
        if (other := taken.setdefault(place, slot)) != slot:
            raise SpvbinError(
                f"bindings {spell_slot(other)} and {spell_slot(slot)} would collide at {spell_slot(place)}"
            )
    for module in modules:
        _place(Interface(module), places)


def renumber_bindings(modules: Sequence[Module]) -> None:
    """Number each set's bindings from 0, in order."""
    numbers: dict[int, count[int]] = defaultdict(count)
    places = {slot: (slot[0], next(numbers[slot[0]])) for slot in _slots(modules)}
    for module in modules:
        _place(Interface(module), places)
    models = {one["execution_model"].name for module in modules for one in module.find("OpEntryPoint")}
    if len(models) == 1 and (model := models.pop()) not in ("GLCompute", "Kernel"):
        warn(
            f"the bindings of the {model} stage were compacted alone, and may collide with those of other stages; "
            "edit all the stages of a pipeline together"
        )


def _slots(modules: Sequence[Module]) -> list[Slot]:
    slots: set[Slot | None] = set()
    for interface in map(Interface, modules):
        slots.update(one.slot for one in interface.variables.values())
        # An optimizer may have removed the variable of an unused argument. Its caller still binds it.
        slots.update(argument.slot for kernel in interface.kernels.values() for argument in kernel.bindings)
    return sorted(filter(None, slots))


def _place(interface: Interface, places: Mapping[Slot, Slot]) -> None:
    variables = [(one.id, one.slot) for one in interface.variables.values() if one.slot]
    for part, decoration in enumerate(("DescriptorSet", "Binding")):
        changes = {id: places[slot][part] for id, slot in variables if places[slot][part] != slot[part]}
        _redecorate(interface.module, decoration, changes)

    def moved(kernel: KernelDescription) -> KernelDescription:
        arguments = (one._replace(slot=one.slot and places[one.slot]) for one in kernel.arguments)
        results = (one._replace(slot=places[one.slot]) for one in kernel.results)
        scratch = kernel.scratch and kernel.scratch._replace(slot=places[kernel.scratch.slot])
        constants = kernel.constants and kernel.constants._replace(slot=places[kernel.constants.slot])
        return replace(kernel, arguments=tuple(arguments), results=tuple(results), scratch=scratch, constants=constants)

    redescribe(interface.module, moved)


def _are_words(*numbers: object) -> bool:
    return all(isinstance(number, int) and 0 <= number < 2**32 for number in numbers)


def _redecorate(module: Module, decoration: str, values: Mapping[int, int]) -> None:
    """Give variables new values of a decoration, which they may have directly, through a group, or not at all."""
    groups: dict[int, list[int]] = defaultdict(list)
    for one in module.find("OpGroupDecorate"):
        groups[one["decoration_group"]] += one["targets"]
    pending, replacements = dict(values), {}
    for one in module.find("OpDecorate", decoration=decoration):
        targets, old = groups.get(one["target"], [one["target"]]), one.parameters[0]
        new = {target: values.get(target, old) for target in targets}
        if len(set(new.values())) > 1:  # The members of a group part ways, so each takes its own decoration.
            replacements[one] = [Instruction("OpDecorate", id, decoration, value) for id, value in new.items()]
        elif targets and new[targets[0]] != old:
            replacements[one] = [Instruction("OpDecorate", one["target"], decoration, new[targets[0]])]
        for target in targets:
            pending.pop(target, None)
    for id, value in pending.items():
        binding = module.decoration(id, "Binding")
        assert binding
        replacements.setdefault(binding, [binding]).append(Instruction("OpDecorate", id, decoration, value))
    module.instructions = [new for one in module for new in replacements.get(one, [one])]
