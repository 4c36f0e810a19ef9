"""Functions that `mlir-opt --convert-gpu-to-spirv` leaves as kernels. They get what `--spirv-lower-abi-attrs` gives."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from spvbin import builder
from spvbin.compiler.discovery import abi_fields
from spvbin.compiler.ir.core import Operation
from spvbin.errors import SpvbinError

Slot = Mapping[str, Any]
"""The fields of a #spirv.interface_var_abi."""


def kernels_of(module: Operation) -> dict[str, Operation]:
    """The functions that have a `spirv.entry_point_abi` in place of a `spirv.EntryPoint`."""
    exposed = set(_exposed(module))
    return {
        op["sym_name"]: op
        for op in module.body.operations
        if op.name == "spirv.func" and "spirv.entry_point_abi" in op.attributes and op["sym_name"] not in exposed
    }


def entry_names(module: Operation) -> set[str]:
    return {*_exposed(module), *kernels_of(module)}


def _exposed(module: Operation) -> list[str]:
    return [op["fn"] for op in module.body.operations if op.name == "spirv.EntryPoint"]


def slots_of(kernel: Operation) -> dict[int, Slot]:
    """Where each argument that is to become a global variable is bound, by its position."""
    slots = (abi_fields(attributes.get("spirv.interface_var_abi")) for attributes in kernel.get("arg_attrs", ()))
    return {position: slot for position, slot in enumerate(slots) if slot}


def bind_argument(b: builder.Builder, type: builder.Type, slot: Slot, name: str) -> builder.Value:
    """The value of a kernel's argument. A pointer is a variable, and anything else is loaded from a block."""
    decorations = {"DescriptorSet": slot["descriptor_set"], "Binding": slot["binding"]}
    if type.storage_class:
        if any(member.offset is None for member in type.element.members):
            raise SpvbinError(f"the struct of {name} needs offsets and strides")
        return b.variable(type.element, type.storage_class, name=name, **decorations)
    if "storage_class" not in slot:
        raise SpvbinError(f"{name} is not a pointer, so its spirv.interface_var_abi needs a storage class")
    block = b.struct_type([type], layout="std430", Block=True)
    return b.load(b.access_chain(b.variable(block, slot["storage_class"], name=name, **decorations), 0))


def execution_modes(kernel: Operation, capabilities: Collection[str]) -> dict[str, Any]:
    """As in MLIR, a wish that needs a capability is granted only where the `spirv.target_env` lists that."""
    abi = abi_fields(kernel["spirv.entry_point_abi"])
    modes = {"LocalSize": abi.get("workgroup_size")}
    if "SubgroupDispatch" in capabilities:
        modes["SubgroupSize"] = abi.get("subgroup_size")
    if "SignedZeroInfNanPreserve" in capabilities:
        modes["SignedZeroInfNanPreserve"] = abi.get("target_width")
    return modes
