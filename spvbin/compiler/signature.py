"""Works out how a kernel is called, and refuses arguments that the ABI has no place for."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, symbol
from spvbin.abi.kernel import PORTABLE_PUSH_BYTES, KernelArgument, KernelDescription
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import INDEX, ScalarType, Type, VectorType, dtype_of, scalar_of
from spvbin.compiler.analysis.origins import Origins
from spvbin.compiler.analysis.views import Extent
from spvbin.compiler.discovery import Entry, abi_fields, as_size
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.private import COMPUTED, GRID, PRECONDITIONS
from spvbin.errors import SpvbinError, located, warn


def describe(entry: Entry) -> KernelDescription:
    """The description of a `gpu.func` whose calls are inlined and whose workgroup size is settled."""
    kernel = entry.function
    with located(kernel.location):
        described = KernelDescription(kernel["sym_name"], arguments_of(kernel), as_size(kernel["known_block_size"]))
        described = _with_formulas(described, kernel)
        grid = _grid(kernel, len(described.quantities))
        preconditions = _preconditions(kernel, len(described.quantities) + 3)
    if (size := described.push_bytes) > PORTABLE_PUSH_BYTES:
        warn(f"the push constants take {size} bytes, and some devices have {PORTABLE_PUSH_BYTES}", kernel.location)
    for argument, attributes in zip(described.arguments, kernel.get("arg_attrs", ()), strict=False):
        if not argument.slot and "spirv.interface_var_abi" in attributes:
            warn(f"%{argument.name} is a push constant, like every scalar, so its binding is ignored", kernel.location)
    return replace(described, grid=grid, accesses=entry.accesses, preconditions=preconditions)


def _grid(kernel: Operation, symbol_count: int) -> AffineMap | None:
    if groups := kernel.get("known_grid_size"):
        return AffineMap(0, symbol_count, tuple(map(AffineExpr.of, as_size(groups))))
    match kernel.get(GRID):
        case None:
            return None
        case AffineMap(0, count, (_, _, _)) as grid if count == symbol_count:
            return grid
    raise kernel.error(f"{GRID} must be a map from {symbol_count} symbols to three numbers of groups")


def _with_formulas(described: KernelDescription, kernel: Operation) -> KernelDescription:
    try:
        return described.with_formulas(json.loads(kernel[COMPUTED])) if COMPUTED in kernel.attributes else described
    except (ValueError, TypeError) as error:
        raise kernel.error(f"{COMPUTED} must be a JSON list of formulas ({error})") from None


def _preconditions(kernel: Operation, symbol_count: int) -> AffineMap | None:
    match kernel.get(PRECONDITIONS):
        case None:
            return None
        case AffineMap(0, count, (_, *_)) as preconditions if count == symbol_count:
            return preconditions
    raise kernel.error(f"{PRECONDITIONS} must be a map from {symbol_count} symbols to numbers that are not negative")


def arguments_of(kernel: Operation) -> tuple[KernelArgument, ...]:
    written = Origins(kernel).written()
    values = kernel.body.arguments[: len(kernel["function_type"].inputs)]
    attributes = kernel.get("arg_attrs") or [{}] * len(values)
    arguments: dict[str, KernelArgument] = {}
    holders: dict[tuple[int, int], str] = {}
    for position, value in enumerate(values):
        name = value.name if value.name and not value.name.isdigit() else f"arg{position}"
        while name in arguments:
            name += "_"
        try:
            _check_type(value.type)
        except SpvbinError as error:
            raise kernel.error(f"argument %{name}: {error}") from None
        slot = _slot(position, attributes[position]) if isinstance(value.type, MemRefType) else None
        if slot and holders.setdefault(slot, name) != name:
            raise kernel.error(f"%{holders[slot]} and %{name} both have set {slot[0]}, binding {slot[1]}")
        arguments[name] = KernelArgument(name, value.type, slot, value in written)

    return tuple(arguments.values())


def _slot(position: int, attributes: Mapping[str, Any]) -> tuple[int, int]:
    abi = abi_fields(attributes.get("spirv.interface_var_abi"))
    return abi.get("descriptor_set", 0), abi.get("binding", position)


def _check_type(type: Type) -> None:
    if isinstance(type, VectorType):
        raise SpvbinError("a vector cannot be an argument; pass its lanes as scalars, or a memref")
    if not isinstance(type, MemRefType | ScalarType):
        raise SpvbinError(f"a kernel takes scalars and ranked memrefs, not {type}")
    dtype_of(type.element if isinstance(type, MemRefType) else type)
    if isinstance(type, MemRefType) and type.space is not Space.BUFFER:
        if type.space is not Space.IMAGE:
            raise SpvbinError("the host cannot bind workgroup or private memory; use an attribution or memref.alloc")
        _check_image(type)


def _check_image(type: MemRefType) -> None:
    if not 1 <= type.rank <= 3:
        raise SpvbinError(f"an image has rank 1, 2 or 3, not {type.rank}")
    if type.strided or type.layout_map.permutation is None or type.layout_map.symbol_count:
        raise SpvbinError("an image's layout must be a permutation, as in affine_map<(d0, d1) -> (d1, d0)>")
    scalar = scalar_of(type.element)
    lanes = type.element.shape if isinstance(type.element, VectorType) else None
    if lanes not in (None, (2,), (4,)) or scalar == INDEX or scalar.width not in (8, 16, 32):
        raise SpvbinError(f"a texel is 1, 2 or 4 of f32, f16 or an integer of 8, 16 or 32 bits, not {type.element}")


def host_symbols(function: Operation) -> dict[object, AffineExpr]:
    """The symbols of the maps that the host gets: by a scalar argument, a memref's `Extent`, or else a `Quantity`."""
    symbols: dict[object, AffineExpr] = {}
    for at, quantity in enumerate(KernelDescription("", arguments_of(function), (1, 1, 1)).quantities):
        argument, parameter = function.body.arguments[quantity.argument], quantity.parameter
        key = (
            argument
            if not parameter
            else Extent(argument, parameter.position)
            if parameter.kind == "size"
            else quantity
        )
        symbols[key] = symbol(at)
    return symbols
