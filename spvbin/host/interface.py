"""A module as an application sees it: entry points, descriptors, push constants and our kernels' description."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

from spvbin.abi.constants import read_constants
from spvbin.abi.description import is_description, read_description
from spvbin.abi.kernel import KernelArgument, KernelDescription
from spvbin.abi.memref import MemRefType, Space
from spvbin.errors import SpvbinError, warn
from spvbin.host.blocks import Field, Layouts
from spvbin.host.declarations import array_length, decorated, default_value, without_arrays
from spvbin.module import Instruction, Module

Slot = tuple[int, int]
"""A descriptor set and a binding."""


def spell_slot(slot: Slot) -> str:
    return f"{slot[0]}:{slot[1]}"


class Variable(NamedTuple):
    """A variable outside any function."""

    id: int
    name: str
    storage: str
    type: int
    element: Instruction
    """The type without the arrays around it."""
    length: int
    """How many of `element` it has, or 0 if that is known only at run time."""
    slot: Slot | None
    descriptor_type: str | None
    """A VkDescriptorType without its prefix."""
    written: bool
    """Whether it is a descriptor through which the module is allowed to write."""


class Binding(NamedTuple):
    slot: Slot
    views: list[Variable]

    @property
    def name(self) -> str:
        return self.views[0].name

    @property
    def length(self) -> int:
        return min(view.length for view in self.views) and max(view.length for view in self.views)

    @property
    def written(self) -> bool:
        return any(view.written for view in self.views)

    @property
    def descriptor_type(self) -> str:
        """Views that disagree need a mutable descriptor, unless they are the halves of a combined one."""
        types = {str(view.descriptor_type) for view in self.views}
        if len(types) == 1:
            return types.pop()
        combined = "COMBINED_IMAGE_SAMPLER"
        return combined if types <= {"SAMPLER", "SAMPLED_IMAGE", combined} else "MUTABLE_EXT"


class EntryPoint(NamedTuple):
    name: str
    model: str
    function: int
    workgroup_size: tuple[int, ...] | None
    size_ids: tuple[int, ...]
    """The constants that give the workgroup size, unless literals do."""
    variables: tuple[Variable, ...]
    """Those that its code refers to, in any function that it can reach."""
    listed: tuple[int, ...]
    """The variables that its OpEntryPoint lists."""
    modes: tuple[tuple[str, tuple[int, ...]], ...]
    """Its execution modes with their operands. Some come once for each width of float."""

    @property
    def bindings(self) -> dict[Slot, Binding]:
        return by_slot(self.variables)


class Interface:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.layouts = Layouts(module)

    @cached_property
    def variables(self) -> dict[int, Variable]:
        declared = self.module.find("OpVariable", "OpUntypedVariableKHR")
        outside = (one for one in declared if one["storage_class"].name != "Function")
        return {one["result"]: self._variable(one) for one in outside if one.fields.get("data_type", True)}

    @cached_property
    def entry_points(self) -> list[EntryPoint]:
        return [self._entry_point(one) for one in self.module.find("OpEntryPoint")]

    @cached_property
    def descriptions(self) -> list[Instruction]:
        """The strings that describe our kernels. Modules that were linked have one from each part."""
        return [one for one in self.module.find("OpString") if is_description(one["string"])]

    @cached_property
    def kernels(self) -> dict[str, KernelDescription]:
        """What the description says, whether or not it still fits."""
        return {kernel.name: kernel for one in self.descriptions for kernel in read_description(one["string"])}

    @cached_property
    def owners(self) -> dict[str, KernelDescription]:
        """`kernels` by the names of their entry points. A program has one for each dispatch."""
        return {name: kernel for kernel in self.kernels.values() for name in kernel.dispatches}

    @cached_property
    def compute_entries(self) -> dict[str, EntryPoint]:
        return {one.name: one for one in self.entry_points if one.model == "GLCompute"}

    def is_named(self, entry_name: str, names: Collection[str]) -> bool:
        """Whether one of `names` is that of the entry point, or of the program that has it as a step."""
        return entry_name in names or (entry_name in self.owners and self.owners[entry_name].name in names)

    def kernel(self, entry: EntryPoint) -> KernelDescription | None:
        """The kernel that is this entry point, or has it as a step. It is None if another compiler made it."""
        kernel = self.owners.get(entry.name)
        if not kernel and self.owners.keys() <= {one.name for one in self.entry_points}:
            return None
        if problem := self._misfits[kernel.name] if kernel else "does not have it":
            raise SpvbinError(
                f"the kernel description is stale for `{kernel.name if kernel else entry.name}`: it {problem}. "
                "Another tool has changed the module; build it again, and change it with `spvbin edit`"
            )
        return kernel

    def current_kernels(self) -> dict[str, KernelDescription]:
        """The descriptions that still fit, by their own names. Any other is a warning."""
        found, problems = {}, []
        for entry in self.compute_entries.values():
            try:
                if kernel := self.kernel(entry):
                    found[kernel.name] = kernel
            except SpvbinError as error:
                problems.append(str(error))
        for problem in dict.fromkeys(problems):
            warn(problem)
        return found

    def constants(self, kernel: KernelDescription) -> bytes:
        """What the kernel's constants buffer must hold, if it has one."""
        strings = (one["string"] for one in self.module.find("OpString"))
        return read_constants(kernel.constants, strings) if kernel.constants else b""

    def among_reached(self, entry: EntryPoint, instructions: Sequence[Instruction]) -> list[Instruction]:
        """Those of the instructions that stand in a function which the entry point can reach."""
        reach = self._reach(entry.function) if instructions else set()
        code = (one for one in instructions if not self._is_debug_info(one))
        return [one for one in code if (function := self.module.function_of(one)) and function.id in reach]

    def block(self, variable: Variable) -> Field:
        return self.layouts.of(variable.element["result"])

    def push_block(self, entry: EntryPoint) -> Field | None:
        return next((self.block(one) for one in entry.variables if one.storage == "PushConstant"), None)

    def push_bytes(self, entry: EntryPoint) -> int:
        """The size of the push-constant range, in whole words."""
        block = self.push_block(entry)
        return -(-block.size_bytes // 4) * 4 if block else 0

    def workgroup_bytes(self, entry: EntryPoint) -> int:
        """The least workgroup memory that the entry point can take. Blocks in it overlay each other."""
        shared = [one for one in entry.variables if one.storage == "Workgroup"]
        sizes = [self.layouts.of(one.type).end_bytes for one in shared]
        return max(sizes) if any(decorated(self.module, one.type, "Block") for one in shared) else sum(sizes)

    @cached_property
    def _misfits(self) -> dict[str, str | None]:
        """For each kernel, the first way in which its description and the code disagree."""
        return {name: next(self._disagreements(kernel), None) for name, kernel in self.kernels.items()}

    def _disagreements(self, kernel: KernelDescription) -> Iterator[str]:
        arguments = {argument.slot: argument for argument in kernel.bindings}
        for name, dispatch in kernel.dispatches.items():
            if not (entry := self.compute_entries.get(name)):
                yield f"has the entry point `{name}`, which the code lacks"
                continue
            if dispatch.workgroup_size != entry.workgroup_size:
                yield f"has the workgroup size {dispatch.workgroup_size}, and the code {entry.workgroup_size}"
            if kernel.push_bytes < self.push_bytes(entry):
                yield f"has {kernel.push_bytes} bytes of push constants, and the code {self.push_bytes(entry)}"
            for slot, variable in ((one.slot, one) for one in entry.variables if one.slot):
                if not (argument := arguments.get(slot)):
                    yield f"has no argument at binding {spell_slot(slot)}"
                # One step of a program may only read what another writes.
                elif descriptor_type_of(argument) != variable.descriptor_type or (
                    argument.written > variable.written and not kernel.steps
                ):
                    yield f"has `{argument.name}` at binding {spell_slot(slot)}, and the code something else"

    def _variable(self, declaration: Instruction) -> Variable:
        module, id, storage = self.module, declaration["result"], declaration["storage_class"].name
        type = declaration.fields.get("data_type") or module.type_of(id)["type"]
        element, arrays = without_arrays(module, type)
        length = prod(array_length(module, array) or 0 for array in arrays)
        descriptor_type = self._descriptor_type(storage, element)
        binding = decorated(module, id, "Binding") if descriptor_type else None
        slot = None if binding is None else (decorated(module, id, "DescriptorSet") or 0, binding)
        written = (descriptor_type or "").startswith("STORAGE") and not self.has(id, element, "NonWritable")
        name = module.name(id) or (element.opname == "OpTypeStruct" and module.name(element["result"])) or f"_{id}"
        return Variable(id, name, storage, type, element, length, slot, descriptor_type, written)

    def has(self, id: int, element: Instruction, decoration: str) -> bool:
        """Whether a variable has this decoration, itself or on every member of its block."""
        members = range(len(element.fields.get("member_types", ())))
        on_members = members and all(decorated(self.module, element["result"], decoration, at) for at in members)
        return bool(on_members or decorated(self.module, id, decoration))

    def _descriptor_type(self, storage: str, element: Instruction) -> str | None:
        if storage == "StorageBuffer" or (storage == "Uniform" and self._is_buffer_block(element)):
            return "STORAGE_BUFFER"
        if storage != "UniformConstant":
            return "UNIFORM_BUFFER" if storage == "Uniform" else None
        image = self.image_type(element)
        if not image:
            return _OPAQUE_DESCRIPTORS.get(element.opname)
        if image["dim"].name == "SubpassData":
            return "INPUT_ATTACHMENT"
        if image["dim"].name == "Buffer":
            return "STORAGE_TEXEL_BUFFER" if image["sampled"] == 2 else "UNIFORM_TEXEL_BUFFER"
        if image is not element:
            return "COMBINED_IMAGE_SAMPLER"
        return "STORAGE_IMAGE" if image["sampled"] == 2 else "SAMPLED_IMAGE"

    def _is_buffer_block(self, element: Instruction) -> bool:
        return bool(decorated(self.module, element["result"], "BufferBlock"))

    def image_type(self, element: Instruction) -> Instruction | None:
        """The OpTypeImage of an image, with or without a sampler."""
        if element.opname == "OpTypeSampledImage":
            return self.module.definition(element["image_type"])
        return element if element.opname == "OpTypeImage" else None

    def _entry_point(self, declaration: Instruction) -> EntryPoint:
        function, model = declaration["entry_point"], declaration["execution_model"].name
        modes = tuple(self._modes[function])
        size, size_ids = dict(modes).get("LocalSize"), dict(modes).get("LocalSizeId", ())
        if model in MODELS_WITH_WORKGROUPS:
            size_ids = self.size_builtin or size_ids
        if size_ids:
            size = tuple(default_value(self.module, id) or 0 for id in size_ids)
        used = tuple(self.variables[id] for id in sorted(self._reach(function) & self.variables.keys()))
        return EntryPoint(declaration["name"], model, function, size, size_ids, used, declaration["interface"], modes)

    @cached_property
    def _modes(self) -> defaultdict[int, list[tuple[str, tuple[int, ...]]]]:
        modes: defaultdict[int, list[tuple[str, tuple[int, ...]]]] = defaultdict(list)
        for one in self.module.find("OpExecutionMode", "OpExecutionModeId"):
            modes[one["entry_point"]].append((one["mode"].name, one.parameters))
        return modes

    @cached_property
    def size_builtin(self) -> tuple[int, ...]:
        """The parts of the constant that overrides every entry point's workgroup size."""
        for constant in self.module.find("OpConstantComposite", "OpSpecConstantComposite"):
            if getattr(decorated(self.module, constant["result"], "BuiltIn"), "name", None) == "WorkgroupSize":
                return tuple(constant["constituents"])
        return ()

    def _reach(self, function: int) -> set[int]:
        reached, pending = {function}, [function]
        while pending:
            found = self._references.get(pending.pop(), set()) - reached
            reached |= found
            pending += found
        return reached

    @cached_property
    def _references(self) -> dict[int, set[int]]:
        """The variables and functions that each function names."""
        wanted = {*self.variables, *(one["result"] for one in self.module.find("OpFunction"))}
        references: dict[int, set[int]] = {}
        current = None
        for one in self.module:
            if one.opname == "OpFunction":
                current = references[one["result"]] = set()
            elif current is not None and not wanted.isdisjoint(one.words) and not self._is_debug_info(one):
                current |= wanted.intersection(one.used_ids())
        return references

    def _is_debug_info(self, one: Instruction) -> bool:
        return one.opname == "OpExtInst" and "DebugInfo" in self.module.definition(one["set"])["name"]


MODELS_WITH_WORKGROUPS = {"GLCompute", "Kernel", "TaskNV", "MeshNV", "TaskEXT", "MeshEXT"}
_OPAQUE_DESCRIPTORS = {
    "OpTypeSampler": "SAMPLER",
    "OpTypeAccelerationStructureKHR": "ACCELERATION_STRUCTURE_KHR",
    "OpTypeTensorARM": "TENSOR_ARM",
}


def claimed_names(module: Module) -> list[tuple[str, str]]:
    """The execution model and the name of each entry point, and of each program. No two may be the same."""
    programs = [("GLCompute", kernel.name) for kernel in Interface(module).kernels.values() if kernel.steps]
    return programs + [(one["execution_model"].name, one["name"]) for one in module.find("OpEntryPoint")]


def by_slot(variables: Iterable[Variable]) -> dict[Slot, Binding]:
    """The bindings behind some variables, in order. Several variables may be views of one descriptor."""
    views = defaultdict(list)
    for variable in variables:
        if variable.slot:
            views[variable.slot].append(variable)
    return {slot: Binding(slot, sorted(views[slot], key=_is_sampler)) for slot in sorted(views)}


def _is_sampler(variable: Variable) -> bool:
    return variable.descriptor_type == "SAMPLER"


def descriptor_type_of(argument: KernelArgument) -> str:
    """The descriptor through which a kernel of ours takes a memref."""
    if isinstance(argument.type, MemRefType) and argument.type.space is Space.IMAGE:
        return "STORAGE_IMAGE" if argument.written else "COMBINED_IMAGE_SAMPLER"
    return "STORAGE_BUFFER"
