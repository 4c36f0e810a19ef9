"""Turns one kernel into a `func.func` or a `gpu.func`, and several of those into a module."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from spvbin.abi.memref import MemRefType, Space, Strided
from spvbin.abi.types import F32, F64, FloatType, IntegerType, Type, VectorType
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.types import FunctionType
from spvbin.compiler.passes.simplify import simplify
from spvbin.compiler.python import arrays
from spvbin.compiler.python.checks import Checks
from spvbin.compiler.python.constants import Constants
from spvbin.compiler.python.signature import ArrayParameter, Parameter, ParameterTypes, RepeatedArray, ScalarParameter
from spvbin.compiler.python.source import Definition
from spvbin.compiler.python.statements import InlinedCall
from spvbin.compiler.python.values import INT, MODEST, Number
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError, located


class Request(NamedTuple):
    definition: Definition
    name: str
    signature: ParameterTypes
    workgroup_size: tuple[int, int, int] | None
    checked: bool = False
    strict_float: bool = False


class Translation(NamedTuple):
    function: Operation
    constants: Constants
    checks: Checks | None
    needs_doubles: bool


def translate(request: Request) -> Translation:
    """Python's floats are doubles, except in a kernel that takes narrower floats and has no other use for doubles."""
    kinds = [p.kind for p in request.signature if isinstance(p, ScalarParameter | ArrayParameter)]
    widths = {kind.dtype.itemsize for kind in kinds if kind.is_float and not kind.weak}
    if widths and 8 not in widths:
        single = _translate(request, F32)
        if not single.needs_doubles:
            return single
    return _translate(request, F64)


def _translate(request: Request, python_float: FloatType) -> Translation:
    definition, size = request.definition, request.workgroup_size
    checks = Checks() if request.checked else None
    w = Writer(definition.location(), python_float=python_float, workgroup_size=size, checks=checks)
    variables: dict[str, object] = {}
    for node, parameter in zip(definition.parameters, request.signature, strict=True):
        with located(definition.location(node)):
            variables[node.arg] = _receive(w, node.arg, parameter, list(variables.values()))
    if checks:
        w.block.arguments.append(checks.record)
    constants = Constants()
    constants.read(definition.function, "<code>", lambda: definition.function)
    InlinedCall(w, constants, definition, is_kernel=True).run(variables)
    w.op("gpu.return" if size else "func.return")
    type = FunctionType(tuple(argument.type for argument in w.block.arguments))
    explicit = {"gpu.kernel": True, "known_block_size": size, "spvbin.fixed_block_size": True}
    style = explicit if size else {"spvbin.kernel": True}
    attributes = {"sym_name": request.name, "function_type": type, **style}
    attributes |= {"spvbin.strict_float": True} if request.strict_float else {}
    function = Operation("gpu.func" if size else "func.func", w.location, attributes=attributes, regions=[[w.block]])
    function = simplify(function)
    has_doubles = any(result.type == F64 for op in function.walk() for result in op.results)
    # `int(i * 0.7)` in single precision is not slightly off, but another element.
    return Translation(function, constants, checks, has_doubles or (w.truncates_python_float and w.widens))


def _receive(w: Writer, name: str, parameter: Parameter, earlier: Sequence[object]) -> object:
    if parameter is None or isinstance(parameter, RepeatedArray):
        return parameter and earlier[parameter.position]
    type = w.type_of(parameter.kind) if isinstance(parameter, ScalarParameter) else _memref_type(w, parameter)
    w.block.arguments.append(value := Value(type, name))
    if isinstance(parameter, ArrayParameter):
        return arrays.of_memref(w, value, parameter.kind, parameter.image.channels if parameter.image else 1)
    if not parameter.span:
        return Number(value, parameter.kind)
    least, greatest = parameter.span[0], parameter.span[-1]
    number = Number(w.convert(Number(value, parameter.kind), INT), INT, reach=max(-least, greatest, MODEST))
    w.order(least, number)
    w.order(number, greatest)
    return number if parameter.kind == INT else Number(value, parameter.kind, low=number.value)


def _memref_type(w: Writer, parameter: ArrayParameter) -> MemRefType:
    kind, shape, strided, image = parameter
    element: Type = w.type_of(kind)
    if image is None:
        return MemRefType(shape, element, Strided((None,) * len(shape), None) if strided else None)
    if kind.is_bool or kind.dtype.itemsize > 4:
        raise SpvbinError(f"an image holds integers or floats of up to 32 bits, not {kind}")
    if kind.dtype.kind == "u":
        element = IntegerType(kind.dtype.itemsize * 8, "u")
    if image.channels > 1:
        shape, element = shape[:-1], VectorType((image.channels,), element)
    if not 1 <= len(shape) <= 3:
        raise SpvbinError("an image has 1 to 3 axes, and one more for its channels if it has several")
    return MemRefType(shape, element, memory_space=Space.IMAGE.value)


def module_of(functions: Sequence[Operation]) -> Operation:
    emit = Emitter(functions[0].location)
    emit.block.operations += [function for function in functions if function.name == "func.func"]
    attributes = {}
    if explicit := [function for function in functions if function.name == "gpu.func"]:
        # The dot keeps this apart from any kernel's name.
        emit.op("gpu.module", [], [], [[Block(operations=explicit)]], sym_name="spvbin.kernels")
        attributes["gpu.container_module"] = True
    return Operation("builtin.module", emit.location, attributes=attributes, regions=[[emit.block]])
