"""Calling one of our kernels: its description turns arrays and numbers into descriptors, push constants and a grid."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from spvbin.abi import formulas, integers
from spvbin.abi.kernel import KernelDescription, Quantity
from spvbin.abi.memref import MemRefType, Parameter, Space
from spvbin.abi.program import KernelResult, WhileStep, walk
from spvbin.abi.types import VectorType, dtype_of
from spvbin.errors import SpvbinError
from spvbin.host.device.array_likes import PLAIN_TYPES, as_array, form_of
from spvbin.host.device.arrays import DeviceArray
from spvbin.host.device.launch import Launch, LaunchStep, Operand, as_groups, as_numbers, with_grids
from spvbin.host.device.memory import Texels, whole_words
from spvbin.host.device.placement import Array, Fit, Form, Placement, UnknownParameterError, fit
from spvbin.host.formats import format_of

_CACHED_PLANS = 256

_Given = tuple[tuple[int, Parameter, int], ...]
"""The offsets, strides and symbols that the caller has chosen, each after its argument's position."""


class _Plan(NamedTuple):
    """What calls have in common that differ only in their floats and in the elements of their arrays."""

    operands: tuple[Operand, ...]
    push: bytes
    """With zeros for the floats."""
    steps: tuple[LaunchStep, ...]
    quantities: Sequence[int]
    results: tuple[Operand, ...]
    scratch: Operand | None


class _Scalar:
    """A scalar argument, and its place among the push constants."""

    def __init__(self, quantity: Quantity) -> None:
        assert quantity.offset_bytes is not None
        self.position = quantity.argument
        self.dtype = np.dtype(dtype_of(quantity.type))
        self.place = slice(quantity.offset_bytes, quantity.offset_bytes + self.dtype.itemsize)
        self._name = f"argument `{quantity.name}`"
        self._signless = not getattr(quantity.type, "sign", "")
        self._pack = struct.Struct(self.dtype.char if self.dtype.kind != "f" else f"={self.dtype.char}").pack
        self._plain_types = {bool, self.dtype.type} | {"b": set(), "f": {int, float}}.get(self.dtype.kind, {int})

    def pack(self, value: object) -> bytes:
        if type(value) in self._plain_types:
            try:
                return self._pack(value)
            except (struct.error, OverflowError):
                pass  # It may be in the other range of a signless integer.
        return _one(value, self.dtype.name, self._name, self._signless).tobytes()


class ArgumentBinder:
    """Makes launches of one kernel."""

    def __init__(self, kernel: KernelDescription) -> None:
        self.kernel = kernel
        self._memrefs = [(at, f"argument `{one.name}`") for at, one in enumerate(kernel.arguments) if one.slot]
        scalars = [_Scalar(quantity) for quantity in kernel.quantities if not quantity.parameter]
        self._computed = [
            (one, formula) for one in scalars if (formula := kernel.arguments[one.position].formula) is not None
        ]
        self._floats = [one for one in scalars if one.dtype.kind == "f" and one.position < len(kernel.given)]
        self._integers = [scalar for scalar in scalars if scalar.dtype.kind != "f"]
        self._plan = lru_cache(_CACHED_PLANS)(partial(_plan, kernel, self._integers))

    def launch(self, values: Sequence[Any], groups: object, push: Mapping[str, object] | None) -> Launch:
        kernel = self.kernel
        if len(values) != (count := len(kernel.given)):
            signature = ", ".join(f"{argument.name}: {argument.type}" for argument in kernel.given)
            raise SpvbinError(f"`{kernel.name}` takes {count} arguments, not {len(values)}: ({signature})")
        arrays = [one if type(one := values[at]) in PLAIN_TYPES else as_array(one, name) for at, name in self._memrefs]
        numbers = tuple([scalar.pack(values[scalar.position]) for scalar in self._integers])
        given, grid = _given_parameters(kernel, push) if push else (), None if groups is None else as_groups(groups)
        plan = self._plan(tuple(map(form_of, arrays)), numbers, given, grid)
        block = bytearray(plan.push)
        for scalar in self._floats:
            block[scalar.place] = scalar.pack(values[scalar.position])
        if self._computed:
            self._compute(block, values, plan.quantities)
        return Launch(plan.operands, arrays, bytes(block), plan.steps, plan.quantities, plan.results, plan.scratch)

    def _compute(self, block: bytearray, values: Sequence[Any], numbers: Sequence[int]) -> None:
        """The formulas read each float as it was given, and not as its push constant rounds it."""
        floats = {scalar.position: values[scalar.position] for scalar in self._floats}
        quantities = [floats.get(one.argument, n) for one, n in zip(self.kernel.quantities, numbers, strict=True)]
        for scalar, formula in self._computed:
            with np.errstate(over="ignore"):
                block[scalar.place] = np.float32(formulas.evaluate(formula, quantities)).tobytes()


def _plan(
    kernel: KernelDescription,
    scalars: Sequence[_Scalar],
    forms: Sequence[Form],
    numbers: Sequence[bytes],
    given: _Given,
    groups: tuple[int, ...] | None,
) -> _Plan:
    form_at = dict(zip((at for at, one in enumerate(kernel.arguments) if one.slot), forms, strict=True))
    block, operands = bytearray(kernel.counter_offset(0)), []
    known: dict[int, Sequence[int]] = {}
    for scalar, packed in zip(scalars, numbers, strict=True):
        block[scalar.place], known[scalar.position] = packed, np.frombuffer(packed, scalar.dtype).tolist()
    for position, form in form_at.items():
        operand, known[position] = _memref(kernel, position, form, given)
        operands.append(operand)
    # A float stands as 0, since no grid and no index depends on one.
    values = [value for position in range(len(kernel.arguments)) for value in known.get(position, [0])]
    for quantity, value in zip(kernel.quantities, values, strict=True):
        if quantity.parameter and quantity.offset_bytes is not None:
            struct.pack_into("i", block, quantity.offset_bytes, value)
    grid = (1, 1, 1) if kernel.steps else groups or kernel.groups(values)
    if grid is None:
        raise SpvbinError(
            f"`{kernel.name}` reads its own place in the grid, so you must give the number of workgroups "
            f"(`groups=` or `--groups`); each has the size {kernel.workgroup_size}"
        )
    if kernel.steps and groups and 0 in groups:
        raise SpvbinError(f"`{kernel.name}` is a program, and each of its steps needs at least one workgroup")
    kernel.check_preconditions(values, grid)
    _check_bounds(kernel, form_at, values)
    steps = with_grids(kernel.program, values, groups)
    results = tuple(_result(kernel, result, values) for result in kernel.results)
    return _Plan(tuple(operands), bytes(block), steps, values, results, _scratch(kernel, values))


def _result(kernel: KernelDescription, result: KernelResult, quantities: Sequence[int]) -> Operand:
    lanes = result.element.shape if isinstance(result.element, VectorType) else ()
    shape, dtype = result.shape(quantities), np.dtype(dtype_of(result.element))
    placement = Placement.dense(dtype, (*shape, *lanes))
    if lanes:  # Three of them take the room of four.
        placement = fit(MemRefType(shape, result.element), dtype, placement.shape, placement.strides_bytes).placement
    operand = Operand(f"result `{result.name}`", result.slot, placement, True, whole_words(placement.size_bytes))
    failures = tuple(f"`{kernel.name}` failed an assertion: {message}" for message in result.failures)
    return operand._replace(read=bool(failures), is_scalar=not isinstance(result.type, MemRefType), failures=failures)


def _scratch(kernel: KernelDescription, quantities: Sequence[int]) -> Operand | None:
    if not kernel.scratch:
        return None
    size_bytes = whole_words(integers.evaluate(kernel.scratch.size_bytes, quantities))
    if any(isinstance(step, WhileStep) and step.flag_offset >= size_bytes for step in walk(kernel.steps)):
        raise SpvbinError(f"the description of `{kernel.name}` puts a flag outside its scratch buffer; build it again")
    placement = Placement.dense(np.dtype(np.uint8), (size_bytes,))
    return Operand(f"the temporary memory of `{kernel.name}`", kernel.scratch.slot, placement, True, size_bytes)


def _check_bounds(kernel: KernelDescription, form_at: Mapping[int, Form], quantities: Sequence[int]) -> None:
    for access in kernel.accesses:
        index, shape = access.reached(quantities), form_at[access.argument].shape
        if index is not None and not 0 <= index < shape[access.axis]:
            raise SpvbinError(
                f"argument `{kernel.arguments[access.argument].name}` has the shape {shape}, but with these "
                f"arguments `{kernel.name}` would use index {index} of its axis {access.axis}"
            )


def _given_parameters(kernel: KernelDescription, push: Mapping[str, object]) -> _Given:
    choices = {q.name: (q.argument, q.parameter) for q in kernel.quantities if q.parameter}
    choices = {label: choice for label, choice in choices.items() if choice[1].kind != "size"}
    for name in push.keys() - choices.keys():
        listing = f"only {', '.join(choices)}" if choices else "none"
        raise SpvbinError(f"`{name}` cannot be set: of the push constants of `{kernel.name}`, {listing} can")
    return tuple((*choices[name], int(_one(value, "int32", f"`{name}`"))) for name, value in push.items())


def _one(value: object, dtype: str, name: str, signless: bool = False) -> Array:
    if isinstance(value, np.ndarray | DeviceArray) and value.shape:
        raise SpvbinError(f"{name} takes one {dtype}, not an array")
    number = as_numbers(value, dtype, name, signless=signless)
    if number.ndim:
        raise SpvbinError(f"{name} takes one {dtype}, not several")
    return number


def _memref(kernel: KernelDescription, position: int, form: Form, given: _Given) -> tuple[Operand, Sequence[int]]:
    argument = kernel.arguments[position]
    name, type = f"argument `{argument.name}`", argument.type
    assert argument.slot and isinstance(type, MemRefType)
    try:
        parameters, placement = _fit(type, form, tuple((what, value) for at, what, value in given if at == position))
    except UnknownParameterError as error:
        label = f"{argument.name}_{error.parameter}"
        raise SpvbinError(f"{name} {error}; give it as `push={{'{label}': N}}` or `--push {label}=N`") from None
    except SpvbinError as error:
        raise SpvbinError(f"{name} {error}") from None
    texels = _texels(type, form.shape) if type.space is Space.IMAGE else None
    range_bytes = whole_words(placement.size_bytes)
    return Operand(name, argument.slot, placement, argument.written, range_bytes, texels=texels), parameters


def _fit(type: MemRefType, form: Form, given: tuple[tuple[Parameter, int], ...]) -> Fit:
    if form.resident:
        with suppress(SpvbinError):  # If the array itself is at fault, the second try says so.
            in_place = fit(type, form.dtype, form.shape, form.strides_bytes, given, form.resident.offset_bytes)
            if form.shift_bytes(in_place.placement) is not None:
                return in_place
    return fit(type, form.dtype, form.shape, form.strides_bytes, given)


def _texels(type: MemRefType, shape: Sequence[int]) -> Texels:
    order = type.layout_map.permutation or range(type.rank)
    return Texels(format_of(type.element), tuple(shape[axis] for axis in reversed(order)))
