"""Detecting that an old lavapipe has cut a run short.

It gives each invocation a budget of 65,535 iterations for all its loops together, and once that is spent it silently
leaves every loop after one iteration. So a loop that runs after the entry point, and needs two, tells.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from spvbin.errors import SpvbinError
from spvbin.host.device.commands import Commands
from spvbin.host.device.hardware import Hardware
from spvbin.host.device.logical import LogicalDevice
from spvbin.host.device.memory import HostBuffer
from spvbin.host.interface import EntryPoint, Interface, Slot
from spvbin.module import Instruction, Module, load
from spvbin.module.sections import section_of, split_sections

_FIRST_WITHOUT_CAP = 26, 2
"""The oldest release of Mesa that was seen to run long loops."""


def has_cap(hardware: Hardware) -> bool:
    release = re.match(rb"Mesa (\d+)\.(\d+)", hardware.properties["driverInfo"])
    is_old = release is not None and (int(release[1]), int(release[2])) < _FIRST_WITHOUT_CAP
    return is_old and hardware.name.startswith("llvmpipe")


def probe_slot(hardware: Hardware, interface: Interface) -> Slot | None:
    """The first free binding, if the module needs the probe."""
    if not (has_cap(hardware) and interface.module.find("OpLoopMerge")):
        return None
    taken = {variable.slot for variable in interface.variables.values()}
    return next((0, binding) for binding in range(len(taken) + 1) if (0, binding) not in taken)


class LoopProbe(HostBuffer):
    """Two words: how often the probe's loop should run, which the driver must not know, and whether it fell short."""

    def __init__(self, device: LogicalDevice) -> None:
        super().__init__(device, 8)

    def run(self, commands: Commands) -> None:
        words = self.data.view("uint32")
        words[:] = 2, 0
        commands.run()
        if words[1]:
            driver = self.device.hardware.properties["driverInfo"].decode(errors="replace")
            raise SpvbinError(
                f"the run was cut short: this lavapipe, from {driver}, ends all loops once an invocation has made "
                "65,535 iterations. Use Mesa 26.2 or newer (conda-forge's `mesa-lavapipe`), or a GPU"
            )


def with_probe(original: Module, entries: Iterable[EntryPoint], slot: Slot) -> Module:
    """A copy in which each of these entry points is followed by the probe, whose `LoopProbe` is bound at `slot`."""
    module = load(original)
    probe = _Probe(module, slot)
    for entry in entries:
        wrapper = probe.wrap(module.definition(entry.function))
        for one in module.find("OpEntryPoint", "OpExecutionMode", "OpExecutionModeId", entry_point=entry.function):
            one.update(entry_point=wrapper)
            if one.opname == "OpEntryPoint" and module.version >= (1, 4):
                one.update(interface=(*one["interface"], probe.variable))
    sections = split_sections(module)
    for one in probe.declarations:
        sections[section_of(one.opname)].append(one)
    module.instructions = [one for section in [*sections.values(), probe.code] for one in section]
    return module


class _Probe:
    def __init__(self, module: Module, slot: Slot) -> None:
        self._module = module
        self.declarations: list[Instruction] = []
        self.code: list[Instruction] = []
        self._bool = self._type("OpTypeBool")
        self._word = self._type("OpTypeInt", width=32, signedness=0)
        self._zero, self._one = (self._declare("OpConstant", value, result_type=self._word) for value in (0, 1))
        self._pointer = self._declare("OpTypePointer", "StorageBuffer", self._word)
        block = self._declare("OpTypeStruct", self._word, self._word)
        pointer = self._declare("OpTypePointer", "StorageBuffer", block)
        self.variable = self._declare("OpVariable", "StorageBuffer", result_type=pointer)
        self.declarations += [
            Instruction("OpExtension", "SPV_KHR_storage_buffer_storage_class"),
            Instruction("OpDecorate", block, "Block"),
            *(Instruction("OpMemberDecorate", block, member, "Offset", 4 * member) for member in (0, 1)),
            Instruction("OpDecorate", self.variable, "DescriptorSet", slot[0]),
            Instruction("OpDecorate", self.variable, "Binding", slot[1]),
        ]

    def wrap(self, function: Instruction) -> int:
        """A function that calls this one, counts up to the first word, and sets the second if it did not get there."""
        wrapper, start, header, body, after, report, end = (self._module.new_id() for _ in range(7))
        called, source, goal, count, more, following, short, flag = (self._module.new_id() for _ in range(8))
        void, word = function["result_type"], self._word
        rows: list[Any] = [
            ("OpFunction", void, wrapper, "None", function["function_type"]),
            ("OpLabel", start),
            ("OpFunctionCall", void, called, function["result"]),
            ("OpAccessChain", self._pointer, source, self.variable, self._zero),
            ("OpLoad", word, goal, source),
            ("OpBranch", header),
            ("OpLabel", header),
            ("OpPhi", word, count, (self._zero, start), (following, body)),
            ("OpULessThan", self._bool, more, count, goal),
            ("OpLoopMerge", after, body, "DontUnroll"),
            ("OpBranchConditional", more, body, after),
            ("OpLabel", body),
            ("OpIAdd", word, following, count, self._one),
            ("OpBranch", header),
            ("OpLabel", after),
            ("OpINotEqual", self._bool, short, count, goal),
            ("OpSelectionMerge", end, "None"),
            ("OpBranchConditional", short, report, end),
            ("OpLabel", report),
            ("OpAccessChain", self._pointer, flag, self.variable, self._one),
            ("OpStore", flag, self._one),
            ("OpBranch", end),
            ("OpLabel", end),
            ("OpReturn",),
            ("OpFunctionEnd",),
        ]
        self.code += [Instruction(*row) for row in rows]
        return wrapper

    def _type(self, opname: str, **fields: Any) -> int:
        """A module may declare a scalar type only once."""
        found = self._module.find(opname, **fields)
        return int(found[0]["result"]) if found else self._declare(opname, **fields)

    def _declare(self, opname: str, *operands: Any, **fields: Any) -> int:
        self.declarations.append(Instruction(opname, *operands, result=(id := self._module.new_id()), **fields))
        return id
