"""Calling one of our kernels: its description turns arrays and numbers into descriptors, push constants and a grid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from spvbin.abi.kernel import Argument, Kernel
from spvbin.abi.memref import MemRefType, Parameter, Space
from spvbin.abi.types import dtype_of
from spvbin.errors import SpvbinError
from spvbin.host.device.arrays import DeviceArray
from spvbin.host.device.call import Call, Operand, as_array, as_groups, as_numbers
from spvbin.host.device.memory import Texels
from spvbin.host.device.placement import Array, Fit, UnknownParameterError, fit
from spvbin.host.formats import format_of

_Given = tuple[tuple[Parameter, int], ...]


def call_kernel(
    kernel: Kernel, values: Sequence[object], groups: int | Sequence[int] | None, push: Mapping[str, object]
) -> Call:
    if len(values) != len(kernel.arguments):
        signature = ", ".join(f"{argument.name}: {argument.type}" for argument in kernel.arguments)
        raise SpvbinError(f"`{kernel.name}` takes {len(kernel.arguments)} arguments, not {len(values)}: ({signature})")
    given = _given_parameters(kernel, push)
    operands: list[Operand] = []
    numbers: list[Array | np.int32] = []
    for position, (argument, value) in enumerate(zip(kernel.arguments, values, strict=True)):
        if isinstance(argument.type, MemRefType):
            operand, parameters = _memref(argument, argument.type, value, given.get(position, ()))
            operands.append(operand)
            numbers += map(np.int32, parameters)
        else:
            numbers.append(_scalar(argument, value))
    block = bytearray(kernel.push_bytes)
    for quantity, number in zip(kernel.quantities, numbers, strict=True):
        if quantity.offset_bytes is not None:
            block[quantity.offset_bytes : quantity.offset_bytes + number.nbytes] = number.tobytes()
    quantities = [number.item() for number in numbers]
    _check_bounds(kernel, values, quantities)
    grid = kernel.groups(quantities) if groups is None else as_groups(groups)
    if grid is None:
        raise SpvbinError(
            f"`{kernel.name}` reads its own place in the grid, so you must give the number of workgroups "
            f"(`groups=` or `--groups`); each has the size {kernel.workgroup_size}"
        )
    return Call(grid, bytes(block), operands)


def _check_bounds(kernel: Kernel, values: Sequence[Any], quantities: Sequence[float]) -> None:
    for access in kernel.accesses:
        index, shape = access.reached(quantities), values[access.argument].shape
        if index is not None and not 0 <= index < shape[access.axis]:
            raise SpvbinError(
                f"argument `{kernel.arguments[access.argument].name}` has the shape {shape}, but with these "
                f"arguments `{kernel.name}` would use index {index} of its axis {access.axis}"
            )


def _given_parameters(kernel: Kernel, push: Mapping[str, object]) -> dict[int, _Given]:
    """The offsets, strides and symbols that the caller has chosen, by the argument's position."""
    given: dict[int, _Given] = {}
    for name, value in push.items():
        choices = {q.name: (q.argument, q.parameter) for q in kernel.quantities if q.parameter}
        choices = {label: choice for label, choice in choices.items() if choice[1].kind != "size"}
        if name not in choices:
            listing = f"only {', '.join(choices)}" if choices else "none"
            raise SpvbinError(f"`{name}` cannot be set: of the push constants of `{kernel.name}`, {listing} can")
        position, parameter = choices[name]
        given[position] = (*given.get(position, ()), (parameter, int(_one(value, "int32", f"`{name}`"))))
    return given


def _scalar(argument: Argument, value: object) -> Array:
    signless = not getattr(argument.type, "sign", "")
    return _one(value, dtype_of(argument.type), f"argument `{argument.name}`", signless)


def _one(value: object, dtype: str, name: str, signless: bool = False) -> Array:
    if isinstance(value, np.ndarray | DeviceArray) and value.shape:
        raise SpvbinError(f"{name} takes one {dtype}, not an array")
    number = as_numbers(value, dtype, name, signless=signless)
    if number.ndim:
        raise SpvbinError(f"{name} takes one {dtype}, not several")
    return number


def _memref(argument: Argument, type: MemRefType, value: object, given: _Given) -> tuple[Operand, Sequence[int]]:
    name = f"argument `{argument.name}`"
    array = as_array(value, name)
    try:
        parameters, placement = _fit(type, array, given)
    except UnknownParameterError as error:
        label = f"{argument.name}_{error.parameter}"
        raise SpvbinError(f"{name} {error}; give it as `push={{'{label}': N}}` or `--push {label}=N`") from None
    except SpvbinError as error:
        raise SpvbinError(f"{name} {error}") from None
    assert argument.slot
    texels = _texels(type, array.shape) if type.space is Space.IMAGE else None
    return Operand(name, argument.slot, array, placement, argument.written, texels), parameters


def _fit(type: MemRefType, array: Array | DeviceArray, given: _Given) -> Fit:
    if isinstance(array, np.ndarray):
        return fit(type, array.dtype, array.shape, array.strides, given)
    held = array._placement
    strides = (0,) * array.ndim if held.tiling else held.strides_bytes
    with suppress(SpvbinError):  # If the array itself is at fault, the second try says so.
        if array._span((in_place := fit(type, array.dtype, array.shape, strides, given, held.offset_bytes)).placement):
            return in_place
    return fit(type, array.dtype, array.shape, strides, given)


def _texels(type: MemRefType, shape: Sequence[int]) -> Texels:
    order = type.layout_map.permutation or range(type.rank)
    return Texels(format_of(type.element), tuple(shape[axis] for axis in reversed(order)))
