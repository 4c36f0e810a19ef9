"""Works out how a kernel is called, and refuses arguments that the ABI has no place for."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, symbol
from spvbin.abi.integers import IntegerExpr, from_record
from spvbin.abi.kernel import PORTABLE_PUSH_BYTES, KernelArgument, KernelDescription, Quantity
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.program import Assertion, KernelResult
from spvbin.abi.types import INDEX, FloatType, ScalarType, Type, VectorType, dtype_of, scalar_of
from spvbin.compiler.analysis.origins import Origins
from spvbin.compiler.analysis.views import Extent
from spvbin.compiler.discovery import Entry, abi_fields, as_size
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.private import ASSERTIONS, COMPUTED, GRID, PRECONDITIONS, RESULT, SUBGROUP_SIZE
from spvbin.errors import SpvbinError, located, warn


def describe(entry: Entry) -> KernelDescription:
    """The description of a `gpu.func` whose workgroup size is settled, or of a host function, less its steps."""
    kernel = entry.function
    with located(kernel.location):
        size = as_size(kernel.get("known_block_size", 1))
        described = _with_formulas(KernelDescription(kernel["sym_name"], arguments_of(kernel), size), kernel)
        described = replace(
            described,
            grid=_grid(kernel, len(described.quantities)) if kernel.name == "gpu.func" else None,
            accesses=tuple(access for access in entry.accesses if access.argument < len(described.arguments)),
            preconditions=_preconditions(kernel, len(described.quantities) + 3),
            assertions=assertions_of(kernel),
            results=tuple(result for _, result in results_of(kernel).values()),
            subgroup_size=subgroup_size_of(kernel),
        )
    return described


def warn_of_signature(function: Operation, kernel: KernelDescription) -> None:
    if (size := kernel.push_bytes) > PORTABLE_PUSH_BYTES:
        warn(f"the push constants take {size} bytes, and some devices have {PORTABLE_PUSH_BYTES}", function.location)
    for argument, attributes in zip(kernel.arguments, function.get("arg_attrs", ()), strict=False):
        if not argument.slot and "spirv.interface_var_abi" in attributes:
            warn(
                f"%{argument.name} is a push constant, like every scalar, so its binding is ignored", function.location
            )


def subgroup_size_of(kernel: Operation) -> int | None:
    size = kernel.get(SUBGROUP_SIZE)
    return size and as_size(size.value if isinstance(size, Constant) else size)[0]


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


def assertions_of(function: Operation) -> tuple[Assertion, ...]:
    if ASSERTIONS not in function.attributes:
        return ()
    try:
        pairs = json.loads(function[ASSERTIONS])
        return tuple(Assertion(_integer(holds, function), str(message)) for holds, message in pairs)
    except (ValueError, TypeError) as error:
        raise function.error(f"{ASSERTIONS} must be a JSON list of conditions with messages ({error})") from None


class ResultArgument(NamedTuple):
    sizes: Sequence[IntegerExpr]
    """The argument's own. What is returned may be the same elements in another shape."""
    result: KernelResult


def results_of(function: Operation) -> dict[Value, ResultArgument]:
    """By the arguments that are their buffers, which come last."""
    results: dict[Value, ResultArgument] = {}
    for position in range(first := argument_count(function), len(function["function_type"].inputs)):
        value, slot = function.body.arguments[position], free_slot(function, position - first)
        try:
            type, record = value.typed(MemRefType), json.loads(function["arg_attrs"][position][RESULT])
            sizes, shape = (tuple(_integer(n, function) for n in record.get(key, ())) for key in ("sizes", "shape"))
            if len(sizes) != type.rank or type != MemRefType(type.shape, type.element):
                raise ValueError(f"they do not fit {type}")
            failures = tuple(map(str, record.get("failures", ())))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise function.error(f"each of the last arguments needs its sizes in {RESULT} ({error})") from None
        returned = MemRefType(tuple(size if isinstance(size, int) else None for size in shape), type.element)
        name = "failure" if failures else f"result{position - first}"
        result = KernelResult(name, returned if "shape" in record else type.element, slot, shape, failures)
        results[value] = ResultArgument(sizes, result)
    return results


def _integer(record: object, function: Operation) -> IntegerExpr:
    return from_record(record, [not isinstance(quantity.type, FloatType) for quantity in quantities_of(function)])


def free_slot(function: Operation, number: int) -> tuple[int, int]:
    """For the buffers that are no arguments: set 0, after every argument's position and binding."""
    count = argument_count(function)
    slots = (_slot(position, attributes) for position, attributes in enumerate(function.get("arg_attrs", ())[:count]))
    return 0, max([count, *(binding + 1 for set, binding in slots if set == 0)]) + number


def argument_count(function: Operation) -> int:
    """Without the buffers of its results."""
    marked = (position for position, attributes in enumerate(function.get("arg_attrs", ())) if RESULT in attributes)
    return next(marked, len(function["function_type"].inputs))


def quantities_of(function: Operation) -> tuple[Quantity, ...]:
    return KernelDescription("", arguments_of(function, written=())).quantities


def arguments_of(kernel: Operation, written: Collection[Value] | None = None) -> tuple[KernelArgument, ...]:
    written = Origins(kernel).written() if written is None else written
    values = kernel.body.arguments[: argument_count(kernel)]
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
    for at, quantity in enumerate(quantities_of(function)):
        argument, parameter = function.body.arguments[quantity.argument], quantity.parameter
        if not parameter:
            symbols[argument] = symbol(at)
        else:
            symbols[Extent(argument, parameter.position) if parameter.kind == "size" else quantity] = symbol(at)
    return symbols
