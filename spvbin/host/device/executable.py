"""A module that has been checked against a device, and adapted to it."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from math import prod
from weakref import WeakSet

import numpy as np

from spvbin.abi.constants import holds_constants
from spvbin.errors import SpvbinError, warn
from spvbin.host.declarations import assuming_valid
from spvbin.host.device import loop_cap
from spvbin.host.device.arguments import ArgumentBinder
from spvbin.host.device.bindings import Bindings, Push, ResourceBinder
from spvbin.host.device.hardware import Hardware
from spvbin.host.device.launch import Launch, Operand
from spvbin.host.device.logical import LogicalDevice
from spvbin.host.device.memory import Buffer
from spvbin.host.device.pipeline import COUNTED_AS, Descriptors, Pipelines, Stage
from spvbin.host.device.target import choose_target
from spvbin.host.device.transfers import Transfers
from spvbin.host.interface import Interface, by_slot, spell_slot
from spvbin.host.requirements import Need, needs, validator_flags
from spvbin.host.structure import check_structure
from spvbin.module import Module, load, validate

_RECENT_FEATURES = {"maintenance8", "maintenance9"}
"""An older spirv-val has no flags for these, so it is told of them only where the module needs them."""
_PRESERVE = "SignedZeroInfNanPreserve"

_validated: set[tuple[str, ...]] = set()
_warned_of_floats: WeakSet[Hardware] = WeakSet()


class Executable:
    """One entry point or one program. All that does not depend on the arguments is worked out once."""

    def __init__(self, device: LogicalDevice, code: bytes, entry: str | None, in_bounds: bool) -> None:
        self._device, hardware = device, device.hardware
        self._in_bounds = in_bounds
        self._pipelines: dict[tuple[int, ...], Pipelines] = {}
        check_structure(module := load(code))
        with assuming_valid():
            if is_ours := bool(Interface(module).descriptions):
                _drop_unsupported_float_modes(module, hardware)
            self._interface = Interface(module)
            self._target = choose_target(self._interface, entry)
            self._entries = [stage.entry for stage in self._target.stages]
            hardware.require(required := needs(self._interface))
            if not is_ours:
                _validate_once(code, hardware, required)
            self._variables = {variable.id: variable for one in self._entries for variable in one.variables}.values()
            self._bindings = by_slot(self._variables)
            self._check_descriptors()
            for stage in self._target.stages:
                self._check_limits(stage)
            self.probe_slot = loop_cap.probe_slot(hardware, self._interface)
            """Where the module reports that its loops were cut short, on a driver that does so."""
        program = self._target.program
        self.constants_slot = program.constants.slot if program and program.constants else None
        self._constants: Buffer | None = None

    def launch(self, values: Sequence[object], groups: object, bindings: Bindings | None, push: Push | None) -> Launch:
        if push is not None and not isinstance(push, Mapping | bytes | bytearray):
            raise SpvbinError(f"`push` takes a dictionary or bytes, not {type(push).__name__}")
        if bindings is None and self._arguments:
            if push is not None and not isinstance(push, Mapping):
                raise SpvbinError("with arguments, `push` takes layout parameters by name, not bytes")
            return self._arguments.launch(values, groups, push)
        if not isinstance(bindings, Mapping | None):
            raise SpvbinError(f"`bindings` takes a dictionary, not {type(bindings).__name__}")
        if program := self._target.program:
            raise SpvbinError(
                f"`{program.name}` is a program of steps, so it takes its arguments in order, not bindings"
            )
        if values and bindings is not None:
            raise SpvbinError("give either arguments or bindings, not both")
        if values:
            raise SpvbinError(
                "the module has no kernel description, so it takes no arguments in order: either spvbin did not build "
                "it, or another tool stripped it (`spvbin edit --strip` does not). Give its bindings, push constants "
                "and groups; `spvbin reflect` lists them"
            )
        return self._resources.launch(bindings or {}, {} if push is None else push, groups)

    def pipelines(self, operands: Sequence[Operand]) -> Pipelines:
        """The operands decide how long the arrays of descriptors are whose length the module leaves open."""
        given = Counter(operand.slot for operand in operands)
        lengths = {slot: binding.length or given[slot] or 1 for slot, binding in self._bindings.items()}
        if (key := tuple(lengths.values())) not in self._pipelines:
            descriptors = {
                slot: Descriptors(one.descriptor_type, lengths[slot]) for slot, one in self._bindings.items()
            }
            module, entries = _without_constants(self._interface.module), self._entries
            if self.probe_slot:
                module = loop_cap.with_probe(module, entries, self.probe_slot)
                descriptors[self.probe_slot] = Descriptors("STORAGE_BUFFER", 1)
            stages, push_bytes = self._target.stages, max(map(self._interface.push_bytes, entries))
            self._pipelines[key] = Pipelines(self._device, module, stages, descriptors, push_bytes, self._in_bounds)
        return self._pipelines[key]

    def constants(self, transfers: Transfers) -> Buffer:
        """The program's large constants, which are uploaded once."""
        if not self._constants:
            assert self._target.program
            data = np.frombuffer(self._interface.constants(self._target.program), np.uint8)
            self._device.hardware.within("maxStorageBufferRange", len(data), "the size of the constants, in bytes,")
            buffer = Buffer(self._device, len(data))
            transfers.upload(data, buffer.span(len(data)))
            self._constants = buffer
        return self._constants

    @cached_property
    def _arguments(self) -> ArgumentBinder | None:
        """The description is read only when it is used, so that a stale one can be bypassed with bindings."""
        kernel = self._target.kernel(self._interface)
        return ArgumentBinder(kernel) if kernel else None

    @cached_property
    def _resources(self) -> ResourceBinder:
        return ResourceBinder(self._interface, self._entries[0])

    def _check_descriptors(self) -> None:
        if self._interface.module.find("OpTypePointer", storage_class="PhysicalStorageBuffer"):
            raise SpvbinError("the module follows buffer device addresses, which spvbin cannot supply")
        for variable in self._variables:
            if variable.descriptor_type and not variable.slot:
                raise SpvbinError(f"`{variable.name}` has no binding, so Vulkan cannot run this module")
        for slot, binding in self._bindings.items():
            if binding.descriptor_type == "MUTABLE_EXT":
                names = " and ".join(f"`{view.name}`" for view in binding.views)
                raise SpvbinError(f"{names} share binding {spell_slot(slot)}, but need different types of descriptor")
            if binding.descriptor_type not in COUNTED_AS:
                type = f"VK_DESCRIPTOR_TYPE_{binding.descriptor_type}"
                raise SpvbinError(
                    f"binding {spell_slot(slot)} (`{binding.name}`) is a {type}, which spvbin cannot supply"
                )

    def _check_limits(self, stage: Stage) -> None:
        hardware, interface, (entry, subgroup_size) = self._device.hardware, self._interface, stage
        within = hardware.within
        if not (size := entry.workgroup_size) or 0 in size:
            raise SpvbinError(f"`{entry.name}` has no workgroup size")
        for axis, count in enumerate(size):
            within("maxComputeWorkGroupSize", count, f"the workgroup size along {'xyz'[axis]}", axis)
        within("maxComputeWorkGroupInvocations", prod(size), "the number of invocations in a workgroup")
        within("maxComputeSharedMemorySize", interface.workgroup_bytes(entry), "workgroup memory, in bytes,")
        within("maxPushConstantsSize", interface.push_bytes(entry), "the push-constant block, in bytes,")
        sets = max((slot[0] + 1 for slot in self._bindings), default=0)
        within("maxBoundDescriptorSets", sets, "the number of descriptor sets")
        if subgroup_size and not (
            subgroup_size in hardware.subgroup_sizes
            and subgroup_size.bit_count() == 1
            and size[0] % subgroup_size == 0
            and prod(size) <= subgroup_size * hardware.properties["maxComputeWorkgroupSubgroups"]
        ):
            raise SpvbinError(
                f"`{entry.name}` needs workgroups of {prod(size)} in subgroups of {subgroup_size}, which "
                f"{hardware.name} cannot promise; build it with that device's profile, or with none"
            )


def _without_constants(module: Module) -> Module:
    """The driver would read through them for every pipeline."""
    if any(holds_constants(one["string"]) for one in module.find("OpString")):
        module = load(module)
        module.instructions = [one for one in module if one.opname != "OpString" or not holds_constants(one["string"])]
    return module


def _validate_once(code: bytes, hardware: Hardware, required: Sequence[Need]) -> None:
    """Ask spirv-val, if it is installed: a driver may crash on an invalid module."""
    unneeded = _RECENT_FEATURES - {option.feature for need in required for option in need.options}
    version, flags = hardware.version, validator_flags(hardware.features - unneeded)
    key = sha256(code).hexdigest(), version, *flags
    if key in _validated or not shutil.which("spirv-val"):
        return
    try:
        # Vulkan 1.4 takes the SPIR-V of 1.3, and an older spirv-val does not know it.
        validate(code, target_env=f"vulkan{min(version, '1.3')}", flags=flags)
    except SpvbinError as error:
        if "Invalid capability operand" not in str(error):  # The device has it, so it is only newer than spirv-val.
            raise SpvbinError(f"the module is not valid for Vulkan {version}; {error}") from None
    _validated.add(key)


def _drop_unsupported_float_modes(module: Module, hardware: Hardware) -> None:
    """Our kernels ask that NaN, infinity and -0.0 be kept. They should still run on a device that cannot promise it."""
    modes = module.find("OpExecutionMode", mode=_PRESERVE)
    dropped = [one for one in modes if not hardware.properties[f"shader{_PRESERVE}Float{one.parameters[0]}"]]
    if not dropped:
        return
    if hardware not in _warned_of_floats:
        _warned_of_floats.add(hardware)
        lacking = [width for width in (16, 32, 64) if not hardware.properties[f"shader{_PRESERVE}Float{width}"]]
        types = " and ".join(f"float{width}" for width in lacking)
        warn(f"{hardware.name} lacks {_PRESERVE} for {types}, so kernels may lose NaN, infinity and -0.0 there")
    if len(dropped) == len(modes):
        dropped += module.find("OpCapability", capability=_PRESERVE)
    module.instructions = [one for one in module if one not in dropped]
