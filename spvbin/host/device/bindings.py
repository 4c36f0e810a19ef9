"""Calling any compute module: the caller names each descriptor and push constant, and the module's types check them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np

from spvbin.errors import SpvbinError
from spvbin.host.blocks import Field
from spvbin.host.device.arrays import DeviceArray
from spvbin.host.device.call import Call, Operand, as_array, as_groups, as_numbers
from spvbin.host.device.memory import Texels
from spvbin.host.device.placement import Array, Placement
from spvbin.host.formats import format_name, texel_form
from spvbin.host.interface import Binding, EntryPoint, Interface, Slot, by_slot, spell_slot
from spvbin.host.requirements import vulkan_table
from spvbin.module import Instruction

Bindings: TypeAlias = Mapping[Any, object]
"""Keys are `(set, binding)`, a binding of set 0, or a resource's name."""
Push: TypeAlias = Mapping[str, object] | bytes

_RANKS = {"1D": 1, "2D": 2, "3D": 3, "Buffer": 1}


def call_module(
    interface: Interface, entry: EntryPoint, bindings: Bindings, push: Push, groups: int | Sequence[int] | None
) -> Call:
    given = {find_slot(interface, key): value for key, value in bindings.items()}
    if len(given) < len(bindings):
        raise SpvbinError("a binding is given twice, under different keys")
    operands: list[Operand] = []
    for slot, binding in entry.bindings.items():
        name = f"binding {spell_slot(slot)} (`{binding.name}`)"
        if binding.descriptor_type == "SAMPLER":
            if slot in given:
                raise SpvbinError(f"{name} takes nothing: every sampler is nearest, and clamps to the edge")
        elif slot in given:
            operands += [_operand(interface, binding, *one) for one in _elements(binding, given[slot], name)]
        else:
            raise SpvbinError(f"`{entry.name}` uses {name}, but nothing is bound to it (`bindings=` or `--bind`)")
    if groups is None:
        raise SpvbinError(
            f"give the number of workgroups (`groups=` or `--groups`); each has the size {entry.workgroup_size}"
        )
    return Call(as_groups(groups), _push_constants(interface, entry, push), operands)


def find_slot(interface: Interface, key: object) -> Slot:
    """A buffer goes by its variable's name or, failing that, its block's."""
    declared = by_slot(interface.variables.values())
    views = [(slot, view) for slot, binding in declared.items() for view in binding.views]
    found = {slot for slot, view in views if key in (slot, spell_slot(slot), view.name) or (0, key) == slot}
    found = found or {slot for slot, view in views if key and key == interface.module.name(view.element["result"])}
    if len(found) != 1:
        listing = ", ".join(f"{spell_slot(slot)} (`{one.name}`)" for slot, one in declared.items()) or "none"
        shown = ":".join(map(str, key)) if isinstance(key, tuple) else key
        raise SpvbinError(f"{'more than one' if found else 'no'} binding is `{shown}`; the module has {listing}")
    return found.pop()


def _elements(binding: Binding, value: object, name: str) -> list[tuple[object, str]]:
    """One value for each descriptor of a binding, and what to call it."""
    values = list(value) if isinstance(value, list | tuple) else [value]
    if not values or binding.length not in (0, len(values)):
        wanted = {0: "a list of arrays", 1: "one NumPy array"}.get(binding.length, f"a list of {binding.length} arrays")
        raise SpvbinError(f"{name} takes {wanted}, but was given {len(values)}")
    return [(one, name if binding.length == 1 else f"element {at} of {name}") for at, one in enumerate(values)]


def _operand(interface: Interface, binding: Binding, value: object, name: str) -> Operand:
    first, written = binding.views[0], binding.written
    image = interface.image_type(first.element)
    if not image and isinstance(value, Mapping):
        value, written = np.frombuffer(_pack_block(interface.block(first), value, name), np.uint8), False
    array = as_array(value, name)
    if array.dtype.hasobject:
        raise SpvbinError(f"{name} holds Python objects, which a device cannot read")
    if image:
        texels = _texels(interface, image, array, name)
        return Operand(name, binding.slot, array, Placement.dense(array.dtype, array.shape), written, texels)
    blocks = [interface.block(view) for view in binding.views]
    placement = _padded(blocks[0], array) or Placement.dense(array.dtype, array.shape)
    _check_buffer(blocks, placement, name)
    return Operand(name, binding.slot, array, placement, written)


def _padded(block: Field, array: Array | DeviceArray) -> Placement | None:
    """For a block that is one array, such as `vec3[]`, given in its own shape: the gaps that its strides leave."""
    if len(block.members) != 1:
        return None
    (field,) = block.members
    shape = (array.shape[0], *field.shape[1:]) if field.shape[:1] == (0,) and array.ndim > 1 else field.shape
    in_order = list(field.strides_bytes) == sorted(field.strides_bytes, reverse=True)
    if not (field.dtype and field.element_bytes == array.dtype.itemsize and shape == array.shape and in_order):
        return None
    size_bytes = field._replace(shape=shape).size_bytes + field.offset_bytes
    return Placement(array.dtype.newbyteorder("="), shape, field.strides_bytes, field.offset_bytes, size_bytes)


def _check_buffer(blocks: list[Field], placement: Placement, name: str) -> None:
    """Records and bytes are taken as they are. Other arrays must be of a type that the block holds, of either sign."""
    held, dtype = sorted({str(scalar.dtype) for block in blocks for scalar in block.scalars()}), placement.dtype
    is_raw = "None" in held or dtype.kind == "V" or dtype == np.uint8
    kind = "int8" if dtype.kind == "b" else dtype.name.removeprefix("u")
    if not is_raw and kind not in {one.removeprefix("u") for one in held}:
        raise SpvbinError(f"{name} has dtype {dtype}, but its block holds {', '.join(held)}")
    if placement.size_bytes < (least_bytes := min(block.end_bytes for block in blocks)):
        raise SpvbinError(f"{name} has {placement.size_bytes} bytes, but its block takes {least_bytes}")


def _texels(interface: Interface, image: Instruction, array: Array | DeviceArray, name: str) -> Texels:
    """An array is shaped ([layers,] [depth,] [height,] width[, channels])."""
    if image["dim"].name not in _RANKS or image["ms"]:
        kind = "multisampled" if image["ms"] else image["dim"].name
        raise SpvbinError(f"{name} is a {kind} image, which spvbin cannot supply")
    rank = _RANKS[image["dim"].name] + image["arrayed"]
    channels = array.shape[-1] if array.ndim == rank + 1 else 1
    if array.ndim not in (rank, rank + 1) or channels not in (1, 2, 4):
        raise SpvbinError(f"{name} has the shape {array.shape}, but takes {rank} axes and then 1, 2 or 4 channels")
    format = vulkan_table()["image_formats"].get(image["image_format"].name)
    if not format:
        format = _format_for(interface.module.number_type(image["sampled_type"]).kind, array.dtype, channels, name)
    if texel_form(format) != (array.dtype.name, channels):
        dtype, count = texel_form(format)
        raise SpvbinError(f"{name} is {format}: {count} channels of {dtype}, not {channels} of {array.dtype}")
    return Texels(format, array.shape[image["arrayed"] : rank][::-1], array.shape[0] if image["arrayed"] else None)


def _format_for(sampled: str, dtype: np.dtype[Any], channels: int, name: str) -> str:
    """The format of an image that declares none. Narrow integers that are read as floats are normalized."""
    allowed = [f"{sampled}{width}" for width in (8, 16, 32)]
    allowed = [*allowed[1:], "uint8", "int8", "uint16", "int16"] if sampled == "float" else allowed
    if dtype.name not in allowed:
        raise SpvbinError(f"{name} has dtype {dtype}, but takes {', '.join(allowed)}")
    return format_name(dtype.name, channels, normalized=sampled == "float")


def _push_constants(interface: Interface, entry: EntryPoint, push: Push) -> bytes:
    block, size_bytes = interface.push_block(entry), interface.push_bytes(entry)
    if not block:
        if push and not any(variable.storage == "PushConstant" for variable in interface.variables.values()):
            raise SpvbinError("the module has no push constants")
        return b""
    data = _pack_block(block, push, "the push constants") if isinstance(push, Mapping) else bytes(push)
    if len(data) < block.end_bytes:
        raise SpvbinError(f"the push constants take {block.end_bytes} bytes, not {len(data)}")
    return data[:size_bytes].ljust(size_bytes, b"\0")


def _pack_block(block: Field, values: Mapping[str, object], name: str) -> bytes:
    """A block's bytes, from a value for each member. Those of a nested structure have dotted names."""
    scalars = {scalar.name: scalar for scalar in block.scalars() if 0 not in scalar.shape}
    if strays := values.keys() - scalars.keys():
        raise SpvbinError(f"there is no member `{strays.pop()}` in {name}, only: {', '.join(scalars)}")
    if missing := [member for member in scalars if member not in values]:
        raise SpvbinError(f"no value is given for {', '.join(f'`{member}`' for member in missing)} in {name}")
    data = bytearray(block.end_bytes)
    for member, scalar in scalars.items():
        if not scalar.dtype:
            raise SpvbinError(f"NumPy has no type for `{member}`, so give {name} as bytes")
        numbers = as_numbers(values[member], scalar.dtype, f"`{member}`")
        if numbers.size != prod(scalar.shape) or (numbers.ndim > 1 and numbers.shape != scalar.shape):
            raise SpvbinError(f"`{member}` takes the shape {scalar.shape}, not {numbers.shape}")
        place = np.ndarray(scalar.shape, scalar.dtype, data, scalar.offset_bytes, scalar.strides_bytes)
        place[...] = numbers.reshape(scalar.shape)
    return bytes(data)
