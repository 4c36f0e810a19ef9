"""Calling any compute module: the caller names each descriptor and push constant, and the module's types check them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache, partial
from math import prod
from typing import Any, TypeAlias

import numpy as np

from spvbin.errors import SpvbinError
from spvbin.host.blocks import Field
from spvbin.host.device.array_likes import AnyArray, as_array, form_of
from spvbin.host.device.launch import FixedStep, Launch, Operand, as_groups, as_numbers
from spvbin.host.device.memory import Texels, whole_words
from spvbin.host.device.placement import Form, Placement
from spvbin.host.formats import format_name, texel_form
from spvbin.host.interface import Binding, EntryPoint, Interface, Slot, by_slot, spell_slot
from spvbin.host.requirements import vulkan_table
from spvbin.module import Instruction

Bindings: TypeAlias = Mapping[Any, object]
"""Keys are `(set, binding)`, a binding of set 0, or a resource's name."""
Push: TypeAlias = Mapping[str, object] | bytes

_RANKS = {"1D": 1, "2D": 2, "3D": 3, "Buffer": 1}
_CACHED_OPERANDS = 1024


class ResourceBinder:
    """Makes launches of one entry point."""

    def __init__(self, interface: Interface, entry: EntryPoint) -> None:
        self._interface = interface
        self._entry = entry
        self._bindings = entry.bindings
        self._slot = lru_cache(_CACHED_OPERANDS)(partial(find_slot, interface))
        self._operand = lru_cache(_CACHED_OPERANDS)(partial(_operand, interface, self._bindings))
        self._push_block, self._push_bytes = interface.push_block(entry), interface.push_bytes(entry)

    def launch(self, bindings: Bindings, push: Push, groups: object) -> Launch:
        entry, given = self._entry, {self._slot(key): value for key, value in bindings.items()}
        if len(given) < len(bindings):
            raise SpvbinError("a binding is given twice, under different keys")
        bound: list[tuple[Operand, AnyArray]] = []
        for slot, binding in self._bindings.items():
            name = f"binding {spell_slot(slot)} (`{binding.name}`)"
            if binding.descriptor_type == "SAMPLER":
                if slot in given:
                    raise SpvbinError(f"{name} takes nothing: every sampler is nearest, and clamps to the edge")
            elif slot in given:
                bound += [self._bind(binding, *one) for one in _elements(binding, given[slot], name)]
            else:
                raise SpvbinError(f"`{entry.name}` uses {name}, but nothing is bound to it (`bindings=` or `--bind`)")
        if groups is None:
            raise SpvbinError(
                f"give the number of workgroups (`groups=` or `--groups`); each has the size {entry.workgroup_size}"
            )
        operands, arrays = tuple(operand for operand, _ in bound), [array for _, array in bound]
        steps = (FixedStep(entry.name, as_groups(groups)),)
        return Launch(operands, arrays, self._push_constants(push), steps)

    def _bind(self, binding: Binding, value: object, name: str) -> tuple[Operand, AnyArray]:
        first, written = binding.views[0], binding.written
        if isinstance(value, Mapping) and not self._interface.image_type(first.element):
            value, written = np.frombuffer(_pack_block(self._interface.block(first), value, name), np.uint8), False
        array = as_array(value, name)
        return self._operand(binding.slot, form_of(array), name, written), array

    def _push_constants(self, push: Push) -> bytes:
        if not (block := self._push_block):
            if push and not any(variable.storage == "PushConstant" for variable in self._interface.variables.values()):
                raise SpvbinError("the module has no push constants")
            return b""
        data = _pack_block(block, push, "the push constants") if isinstance(push, Mapping) else bytes(push)
        if len(data) < block.end_bytes:
            raise SpvbinError(f"the push constants take {block.end_bytes} bytes, not {len(data)}")
        return data[: self._push_bytes].ljust(self._push_bytes, b"\0")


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


def _operand(
    interface: Interface, bindings: Mapping[Slot, Binding], slot: Slot, form: Form, name: str, written: bool
) -> Operand:
    if form.dtype.hasobject:
        raise SpvbinError(f"{name} holds Python objects, which a device cannot read")
    views, dense = bindings[slot].views, Placement.dense(form.dtype, form.shape)
    if image := interface.image_type(views[0].element):
        return Operand(name, slot, dense, written, dense.size_bytes, texels=_texels(interface, image, form, name))
    blocks = [interface.block(view) for view in views]
    placement = _padded(blocks[0], form, name) or dense
    _check_buffer(blocks, placement, name)
    size_bytes = placement.size_bytes
    if interface.descriptions:
        return Operand(name, slot, placement, written, whole_words(size_bytes))
    # Bytes that the shader reads as words would lose their tail, unless they are filled up to a word.
    unit = min(4, *(scalar.element_bytes or 1 for block in blocks for scalar in block.scalars()))
    if not size_bytes and not (unit == 1 and interface.module.find("OpArrayLength")):
        return Operand(name, slot, placement, written, 1)  # A range cannot be empty, but this one looks it.
    padding = -size_bytes % unit
    return Operand(name, slot, placement, written, size_bytes + padding, reads_padding=bool(padding))


def _padded(block: Field, form: Form, name: str) -> Placement | None:
    """For a block that is one array, such as `vec3[]`, given in its own shape: the gaps that its strides leave."""
    if len(block.members) != 1:
        return None
    (field,) = block.members
    if not (field.dtype and field.element_bytes == form.dtype.itemsize):
        return None
    shape = (form.shape[0], *field.shape[1:]) if field.shape[:1] == (0,) and len(form.shape) > 1 else field.shape
    size_bytes, strides = field._replace(shape=shape).size_bytes + field.offset_bytes, field.strides_bytes
    if len(strides) > 1 and strides[-2] < strides[-1]:  # A row-major matrix is given as it lies, in rows.
        by_columns, shape = shape, (*shape[:-2], shape[-1], shape[-2])
        strides = (*strides[:-2], strides[-1], strides[-2])
        if shape != form.shape == by_columns and size_bytes > prod(shape) * field.element_bytes:
            raise SpvbinError(f"{name} holds row-major matrices, so it takes the shape {shape}, not {form.shape}")
    if shape != form.shape:
        return None
    return Placement(form.dtype.newbyteorder("="), shape, strides, field.offset_bytes, size_bytes)


def _check_buffer(blocks: list[Field], placement: Placement, name: str) -> None:
    """Records and bytes are taken as they are. Other arrays must be of a type that the block holds, of either sign."""
    held, dtype = sorted({str(scalar.dtype) for block in blocks for scalar in block.scalars()}), placement.dtype
    is_raw = "None" in held or dtype.kind == "V" or dtype == np.uint8
    kind = "int8" if dtype.kind == "b" else dtype.name.removeprefix("u")
    if not is_raw and kind not in {one.removeprefix("u") for one in held}:
        raise SpvbinError(f"{name} has dtype {dtype}, but its block holds {', '.join(held)}")
    if placement.size_bytes < (least_bytes := min(block.end_bytes for block in blocks)):
        raise SpvbinError(f"{name} has {placement.size_bytes} bytes, but its block takes {least_bytes}")


def _texels(interface: Interface, image: Instruction, form: Form, name: str) -> Texels:
    """An array is shaped ([layers,] [depth,] [height,] width[, channels])."""
    if image["dim"].name not in _RANKS or image["ms"]:
        kind = "multisampled" if image["ms"] else image["dim"].name
        raise SpvbinError(f"{name} is a {kind} image, which spvbin cannot supply")
    rank = _RANKS[image["dim"].name] + image["arrayed"]
    channels = form.shape[-1] if len(form.shape) == rank + 1 else 1
    if len(form.shape) not in (rank, rank + 1) or channels not in (1, 2, 4):
        raise SpvbinError(f"{name} has the shape {form.shape}, but takes {rank} axes and then 1, 2 or 4 channels")
    format = vulkan_table()["image_formats"].get(image["image_format"].name)
    if not format:
        format = _format_for(interface.module.number_type(image["sampled_type"]).kind, form.dtype, channels, name)
    if texel_form(format) != (form.dtype.name, channels):
        dtype, count = texel_form(format)
        raise SpvbinError(f"{name} is {format}: {count} channels of {dtype}, not {channels} of {form.dtype}")
    return Texels(format, form.shape[image["arrayed"] : rank][::-1], form.shape[0] if image["arrayed"] else None)


def _format_for(sampled: str, dtype: np.dtype[Any], channels: int, name: str) -> str:
    """The format of an image that declares none. Narrow integers that are read as floats are normalized."""
    allowed = [f"{sampled}{width}" for width in (8, 16, 32)]
    allowed = [*allowed[1:], "uint8", "int8", "uint16", "int16"] if sampled == "float" else allowed
    if dtype.name not in allowed:
        raise SpvbinError(f"{name} has dtype {dtype}, but takes {', '.join(allowed)}")
    return format_name(dtype.name, channels, normalized=sampled == "float")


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
