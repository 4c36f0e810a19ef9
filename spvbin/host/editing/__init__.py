"""Changes that an application makes to a finished module. Whatever they do not concern stays byte for byte."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count

from spvbin.abi.description import read_description, write_description
from spvbin.abi.kernel import Kernel
from spvbin.errors import SpvbinError
from spvbin.host.declarations import assuming_valid, private_copy, specialization_ids
from spvbin.host.editing.stripping import strip_debug_information
from spvbin.host.interface import Interface, Slot, spell_slot
from spvbin.module import Instruction, Module
from spvbin.module.model import ModuleSource


def edit(
    module: ModuleSource,
    *,
    strip: bool = False,
    rebind: Mapping[Slot, Slot] | Mapping[int, int] | Mapping[Slot | int, Slot | int] | None = None,
    compact_bindings: bool = False,
    specialize: Mapping[int, float] | Mapping[str, float] | Mapping[int | str, float] | None = None,
    rename_entry: Mapping[str, str] | None = None,
) -> Module:
    """A changed copy of the module.

    `rebind` moves `(set, binding)` pairs, or whole sets, all at once. `compact_bindings` then numbers each set's
    bindings from 0. `specialize` sets the defaults of specialization constants, by id or by name.
    """
    edited = private_copy(module)
    with assuming_valid():
        if rebind or compact_bindings:
            _rebind(Interface(edited), list((rebind or {}).items()), compact_bindings)
        for key, value in (specialize or {}).items():
            _specialize(edited, key, value)
        if rename_entry:
            _rename_entries(Interface(edited), rename_entry)
        if strip:
            strip_debug_information(edited)
    return edited


def _redescribe(interface: Interface, change: Callable[[Kernel], Kernel]) -> None:
    for string in interface.descriptions:
        kernels = read_description(string["string"])
        if (changed := [change(kernel) for kernel in kernels]) != kernels:
            string.update(string=write_description(changed))


def _rebind(interface: Interface, moves: list[tuple[Slot | int, Slot | int]], compact: bool) -> None:
    variables = [(one.id, one.slot) for one in interface.variables.values() if one.slot]
    # An optimizer may have removed the variable of an unused argument. Its caller still binds it.
    described = {argument.slot for kernel in interface.kernels.values() for argument in kernel.arguments}
    places = _destinations(sorted({slot for _, slot in variables} | set(filter(None, described))), moves)
    if compact:
        numbers: dict[int, count[int]] = defaultdict(count)
        places = {old: (new[0], next(numbers[new[0]])) for old, new in sorted(places.items(), key=lambda move: move[1])}
    for part, decoration in enumerate(("DescriptorSet", "Binding")):
        changes = {id: places[slot][part] for id, slot in variables if places[slot][part] != slot[part]}
        _redecorate(interface.module, decoration, changes)

    def moved(kernel: Kernel) -> Kernel:
        arguments = (one._replace(slot=one.slot and places[one.slot]) for one in kernel.arguments)
        return replace(kernel, arguments=tuple(arguments))

    _redescribe(interface, moved)


def _destinations(slots: list[Slot], moves: list[tuple[Slot | int, Slot | int]]) -> dict[Slot, Slot]:
    """Where each slot goes. A binding's own move overrides its set's."""
    places = {slot: slot for slot in slots}
    listing = ", ".join(map(spell_slot, slots)) or "no bindings"
    for old, new in sorted(moves, key=lambda move: isinstance(move[0], tuple)):
        if isinstance(old, int) and isinstance(new, int) and _are_words(old, new):
            if not (moved := {slot: (new, slot[1]) for slot in slots if slot[0] == old}):
                raise SpvbinError(f"there is no set {old}; the module has {listing}")
            places |= moved
        elif isinstance(old, tuple) and isinstance(new, tuple) and len(old) == len(new) == 2 and _are_words(*old, *new):
            if old not in places:
                raise SpvbinError(f"there is no binding {spell_slot(old)}; the module has {listing}")
            places[old] = new
        else:
            raise SpvbinError(f"cannot move {old!r} to {new!r}: give two sets or two (set, binding) pairs, of 32 bits")
    taken: dict[Slot, Slot] = {}
    for slot, place in places.items():
        if (other := taken.setdefault(place, slot)) != slot:
            raise SpvbinError(
                f"bindings {spell_slot(other)} and {spell_slot(slot)} would collide at {spell_slot(place)}"
            )
    return places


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


def _specialize(module: Module, key: int | str, value: float) -> None:
    ids = specialization_ids(module)
    names = {one: module.name(one["result"]) for one in ids}
    wanted = {id for one, id in ids.items() if key in (id, names[one])}
    if len(wanted) != 1:
        listing = ", ".join(sorted({f"{id} (`{names[one]}`)" if names[one] else str(id) for one, id in ids.items()}))
        amount = "more than one" if wanted else "no"
        raise SpvbinError(f"{amount} specialization constant is `{key}`; the module has {listing or 'none'}")
    try:
        changed = {one: _with_default(module, one, value) for one, id in ids.items() if id in wanted}
    except SpvbinError as error:
        raise SpvbinError(f"specialization constant `{key}`: {error}") from None
    module.instructions = [changed.get(one, one) for one in module]


def _with_default(module: Module, constant: Instruction, value: float) -> Instruction:
    if isinstance(value, str):
        raise SpvbinError(f"expected a number, found {value!r}")
    if constant.opname == "OpSpecConstant":
        return constant.replace(value=module.number_type(constant["result_type"]).encode(value))
    if value not in (0, 1):
        raise SpvbinError(f"a Boolean cannot hold {value!r}")
    return Instruction(f"OpSpecConstant{bool(value)}", **constant.fields)


def _rename_entries(interface: Interface, names: Mapping[str, str]) -> None:
    entries = interface.module.find("OpEntryPoint")
    present = dict.fromkeys(one["name"] for one in entries)
    for old, new in names.items():
        if old not in present:
            raise SpvbinError(f"there is no entry point `{old}`; the module has {', '.join(present) or 'none'}")
        if not new or "\0" in new:
            raise SpvbinError(f"{new!r} cannot be the name of an entry point")
    for one in entries:
        if one["name"] in names:
            one.update(name=names[one["name"]])
    for (model, name), uses in Counter((one["execution_model"].name, one["name"]) for one in entries).items():
        if uses > 1 and name in names.values():
            raise SpvbinError(f"two {model} entry points would collide under the name `{name}`")
    _redescribe(interface, lambda kernel: replace(kernel, name=names.get(kernel.name, kernel.name)))
