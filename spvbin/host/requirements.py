"""What a module needs of a Vulkan device: a version, features, extensions and properties."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from spvbin import grammar
from spvbin.files import read_table
from spvbin.grammar.environments import version_of
from spvbin.host.blocks import Field, has_loose_vector, is_aligned
from spvbin.host.declarations import default_value
from spvbin.host.interface import Interface, Variable
from spvbin.module import Instruction, Module

_VERSIONS = ("1.0", "1.1", "1.2", "1.3", "1.4")
_SUBGROUP_SCOPE = 3
_SUBGROUP_TYPES = ("int32", "uint32", "float32", "float64")


class Option(NamedTuple):
    """One way to meet a need: this version or this extension, and then the feature or property."""

    version: str | None = None
    extension: str | None = None
    feature: str | None = None
    property: str | None = None
    flag: str | None = None
    """The bit that `property` must have, where that is a mask."""

    def __str__(self) -> str:
        if self.feature or self.property:
            return f"the feature {self.feature}" if self.feature else self.flag or f"the property {self.property}"
        return " or ".join(filter(None, [self.version and f"Vulkan {self.version}", self.extension]))


class Need(NamedTuple):
    cause: str
    options: tuple[Option, ...]
    """Any one will do. There is none for what Vulkan does not allow."""


@cache
def vulkan_table() -> dict[str, Any]:
    return dict(read_table("vulkan"))


def vulkan_version(module: Module) -> str:
    """The first version of Vulkan that takes the module's version of SPIR-V."""
    return next((one for one in _VERSIONS if version_of(f"vulkan{one}") >= module.version), _VERSIONS[-1])


def needs(interface: Interface) -> list[Need]:
    module = interface.module
    found = [Need(f"SPIR-V {module.version[0]}.{module.version[1]}", (Option(vulkan_version(module)),))]
    implied = dict(_implied_features(interface))
    for one in module.find("OpCapability"):
        name = one["capability"].name
        found += _capability_needs(module, name, set(implied))
    for one in module.find("OpExtension"):
        found.append(Need(f"the extension {one['name']}", _options("extensions", one["name"])))
    if "scalarBlockLayout" not in implied and any(has_loose_vector(block) for _, block in _blocks(interface)):
        found.append(Need("a vector's place in a block", (Option("1.1", "VK_KHR_relaxed_block_layout"),)))
    return found + [Need(cause, _options("features", feature)) for feature, cause in implied.items()]


def summary(interface: Interface) -> dict[str, Any]:
    """One way to meet every need: the lowest version of Vulkan, and what must be enabled on top of it."""
    found, version = needs(interface), vulkan_version(interface.module)

    def cost(option: Option) -> int:
        return 0 if option.version and option.version <= version else 1 if option.extension else 2

    chosen = [min(need.options, key=cost) for need in found if need.options]
    version = max(str(option.version) for option in chosen if cost(option) != 1)
    return {
        "vulkan_version": version,
        "features": sorted({option.feature for option in chosen if option.feature}),
        "extensions": sorted({str(option.extension) for option in chosen if cost(option)}),
        "properties": sorted({option.flag or option.property for option in chosen if option.property}),
        "not_in_vulkan": [need.cause for need in found if not need.options],
    }


def _options(section: str, name: str) -> tuple[Option, ...]:
    return tuple(Option(**row) for row in vulkan_table()[section].get(name, ()))


def _capability_needs(module: Module, name: str, implied: set[str]) -> list[Need]:
    kind, cause = grammar.kind("Capability"), f"the capability {name}"
    spellings = [alias for alias, number in kind.numbers.items() if number == kind.numbers.get(name)]
    options = tuple(option for alias in spellings for option in _options("capabilities", alias))
    if name in _FLOAT_CONTROLS:
        widths = {one.parameters[0] for one in module.find("OpExecutionMode", mode=name)}
        used = [option for option in options for width in widths if str(option.property).endswith(str(width))]
        return [Need(cause, (option,)) for option in used] or [Need(cause, options)]
    return [Need(cause, tuple(option for option in options if option.feature in implied) or options)]


_FLOAT_CONTROLS = {
    "DenormPreserve",
    "DenormFlushToZero",
    "SignedZeroInfNanPreserve",
    "RoundingModeRTE",
    "RoundingModeRTZ",
}


def _implied_features(interface: Interface) -> Iterator[tuple[str, str]]:
    """The features that no capability stands for, each with its cause."""
    module = interface.module
    for one in module.find(*_opnames("OpAtomic")):
        if (feature := _atomic_feature(module, one)) in vulkan_table()["features"]:
            yield feature, one.opname
    for one in module.find(*_opnames("OpGroupNonUniform")):
        type = _scalar(module, module.type_of(one.fields.get("value") or one["result"]))
        if "width" in type.fields and str(number := module.number_type(type["result"])) not in _SUBGROUP_TYPES:
            yield "shaderSubgroupExtendedTypes", f"{one.opname} on {number}"
    for one in module.find("OpReadClockKHR"):
        scope = "Subgroup" if default_value(module, one["scope"]) == _SUBGROUP_SCOPE else "Device"
        yield f"shader{scope}Clock", one.opname
    if module.find("OpExecutionModeId", mode="LocalSizeId"):
        yield "maintenance4", "LocalSizeId"
    if any(one["initializer"] for one in module.find("OpVariable", storage_class="Workgroup")):
        yield "shaderZeroInitializeWorkgroupMemory", "initialized workgroup memory"
    yield from _layout_features(interface)
    for entry in interface.entry_points:
        if entry.model in _STORE_FEATURES and any(variable.written for variable in entry.variables):
            yield _STORE_FEATURES[entry.model], f"a writable resource in the {entry.model} stage"


def _blocks(interface: Interface) -> Iterator[tuple[Variable, Field]]:
    """The variables whose layout Vulkan has rules for."""
    for variable in interface.variables.values():
        if variable.storage in ("Uniform", "StorageBuffer", "PushConstant"):
            yield variable, interface.block(variable)


def _layout_features(interface: Interface) -> Iterator[tuple[str, str]]:
    for variable, block in _blocks(interface):
        cause = f"the layout of `{variable.name}`"
        if not is_aligned(block):
            yield "scalarBlockLayout", cause
        elif variable.descriptor_type == "UNIFORM_BUFFER" and not is_aligned(block, 16):
            yield "uniformBufferStandardLayout", cause
    for pointer in interface.module.find("OpTypePointer", storage_class="PhysicalStorageBuffer"):
        if not is_aligned(interface.layouts.of(pointer["type"])):
            yield "scalarBlockLayout", "the layout of a buffer reference"


_STORE_FEATURES = {"Fragment": "fragmentStoresAndAtomics"} | dict.fromkeys(
    ["Vertex", "TessellationControl", "TessellationEvaluation", "Geometry"], "vertexPipelineStoresAndAtomics"
)


@cache
def _opnames(prefix: str) -> list[str]:
    return [name for name in grammar.core().names.values() if name.startswith(prefix)]


def _scalar(module: Module, type: Instruction) -> Instruction:
    return module.definition(type["component_type"]) if type.opname == "OpTypeVector" else type


def _atomic_feature(module: Module, atomic: Instruction) -> str:
    """The feature's name, as it would be if Vulkan has one for this operation, memory and type."""
    type = module.type_of(atomic.result or atomic.fields.get("value") or atomic["pointer"])
    storage = module.type_of(atomic["pointer"])["storage_class"].name
    memory = {"Workgroup": "Shared", "Image": "Image"}.get(storage, "Buffer")
    operation = {"OpAtomicFAddEXT": "Add", "OpAtomicFMinEXT": "MinMax", "OpAtomicFMaxEXT": "MinMax"}
    number = f"{type.opname.removeprefix('OpType')}{type.fields.get('width')}"
    return f"shader{memory}{number}Atomic{operation.get(atomic.opname, 's')}"
