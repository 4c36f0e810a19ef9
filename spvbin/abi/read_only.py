"""Keeps `NonWritable` off each binding that some part of a module writes.

NVIDIA's driver (580) takes a binding to be read-only in all entry points if any one variable on it says so. It then
moves loads ahead of the stores that they depend on.
"""

from __future__ import annotations

from spvbin.module import Module


def settle_read_only(module: Module) -> None:
    """Works in place."""
    marks = {mark.target: mark for mark in module.find("OpDecorate", decoration="NonWritable")}
    sets = {one.target: one.descriptor_set for one in module.find("OpDecorate", decoration="DescriptorSet")}
    bindings = module.find("OpDecorate", decoration="Binding")
    slots = {one.target: (sets.get(one.target), one.binding_point) for one in bindings}
    buffers = {variable.result for variable in module.find("OpVariable", storage_class="StorageBuffer")} & slots.keys()
    written = {slots[buffer] for buffer in buffers - marks.keys()}
    if wrong := [mark for variable, mark in marks.items() if variable in buffers and slots[variable] in written]:
        module.remove(*wrong)
