"""Every need of a module, starting with what it declares: its version, capabilities and extensions."""

from __future__ import annotations

from spvbin.grammar.environments import version_of
from spvbin.host.interface import Interface
from spvbin.host.requirements.implied import implied_needs
from spvbin.host.requirements.registry import Need, Option, capability_need, extension_need, feature_need

_VERSIONS = ("1.0", "1.1", "1.2", "1.3", "1.4")
_SUBGROUP_SIZE_FEATURES = ("subgroupSizeControl", "computeFullSubgroups")


def needs(interface: Interface) -> list[Need]:
    module = interface.module
    version = next((one for one in _VERSIONS if version_of(f"vulkan{one}") >= module.version), _VERSIONS[-1])
    found = [Need(f"SPIR-V {module.version[0]}.{module.version[1]}", (Option(version),))]
    implied = list({need.options: need for need in implied_needs(interface)}.values())
    certain = {need.options[0] for need in implied if len(need.options) == 1}
    for name in (one["capability"].name for one in module.find("OpCapability")):
        need = capability_need(name, f"the capability {name}")
        # Any of several features may allow a capability, but the use that is made of it calls for a certain one.
        found.append(need._replace(options=tuple(filter(certain.__contains__, need.options)) or need.options))
    if any(step.subgroup_size for kernel in interface.kernels.values() for step in kernel.dispatches.values()):
        found += [feature_need(name, "a required subgroup size") for name in _SUBGROUP_SIZE_FEATURES]
    return found + [extension_need(one["name"]) for one in module.find("OpExtension")] + implied
