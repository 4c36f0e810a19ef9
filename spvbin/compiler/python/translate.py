"""Turns one kernel into a `func.func` or a `gpu.func`, and several of those into a module."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import symbol
from spvbin.abi.memref import MemRefType, Space, Strided
from spvbin.abi.types import F32, F64, I64, FloatType, IntegerType, Type, VectorType
from spvbin.compiler.garbage import rare_collections
from spvbin.compiler.ir import private
from spvbin.compiler.ir.core import Operation, Value, used_in
from spvbin.compiler.ir.emitter import Emitter, constant_of
from spvbin.compiler.ir.indexing import materialize, replaced, values_in
from spvbin.compiler.ir.types import FunctionType
from spvbin.compiler.passes.simplify import simplify
from spvbin.compiler.python import arithmetic, arrays, explicit, integers, memrefs, sizes
from spvbin.compiler.python.accumulators import mark_accumulators
from spvbin.compiler.python.arguments import move_to_formulas, move_to_host, narrow_floats, quantity_positions
from spvbin.compiler.python.checks import Checks
from spvbin.compiler.python.constants import Constants
from spvbin.compiler.python.host import HostFunction, HostValues
from spvbin.compiler.python.kinds import FLOAT, INT, SINGLE
from spvbin.compiler.python.preconditions import CallValues, Preconditions, tightest
from spvbin.compiler.python.results import Rebuild, Results
from spvbin.compiler.python.signature import ArrayParameter, Parameter, ParameterTypes, RepeatedArray, ScalarParameter
from spvbin.compiler.python.source import Definition
from spvbin.compiler.python.statements import InlinedCall
from spvbin.compiler.python.values import Number, Precision, Single, kind_of
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError, located

_INSTEAD_OF_64_BITS = {
    "Float64": (F64, "A Python float is a double: write np.float32(...) around the operands, or pass fastmath=True"),
    "Int64": (I64, "A Python int has 64 bits unless it is sure to fit in 32: write np.int32(...), or mask it"),
}


class KernelOptions(NamedTuple):
    """Those of the `kernel` decorator."""

    workgroup_size: tuple[int, int, int] | None
    checked: bool
    strict_float: bool
    fastmath: bool


class Request(NamedTuple):
    definition: Definition
    name: str
    parameters: ParameterTypes
    options: KernelOptions
    values: CallValues | None = None
    """A build from annotations has none."""
    checks_module: bool = False
    """Whether a module makes the checks that a call would."""

    @property
    def float_widths(self) -> set[int]:
        """Those of the NumPy floats among the parameters."""
        kinds = (p.kind for p in self.parameters if isinstance(p, ScalarParameter | ArrayParameter))
        return {kind.width for kind in kinds if kind.is_float and not kind.weak}


class CallTranslation(NamedTuple):
    function: Operation
    constants: Constants
    preconditions: Preconditions
    passed: tuple[int, ...]
    """The positions of the call's arguments that the function takes first."""
    computed: HostFunction | None
    """Gives those that follow."""
    checks: Checks | None
    """If any are left for the device, their record comes last."""
    rebuild: Rebuild | None
    """Gives what the call returns, unless that is None."""


class _Translated(NamedTuple):
    function: Operation
    writer: Writer
    constants: Constants
    rebuild: Rebuild | None


def for_module(request: Request) -> tuple[Operation, Constants]:
    """A function that takes the kernel's own parameters, and records what it assumes of them."""
    function, w, constants, _ = _translate(request, is_call=False)
    if request.float_widths and 64 not in request.float_widths:
        # An application that fills in the push constants of an annotated kernel would not expect further ones.
        if request.values and (formulas := move_to_formulas(function)):
            function.attributes[private.COMPUTED] = json.dumps(formulas)
        narrow_floats(function)
    if facts := tightest(w.preconditions.required):
        position = quantity_positions([*w.block.arguments, *function.body.arguments[len(w.block.arguments) :]])
        symbols = {value: symbol(position(value) or 0) for value in values_in(*facts)}
        count = sum(len(v.type.parameters) if isinstance(v.type, MemRefType) else 1 for v in function.body.arguments)
        function.attributes[private.PRECONDITIONS] = AffineMap(0, count + 3, tuple(replaced(f, symbols) for f in facts))
    return _typed(function), constants


def for_call(request: Request) -> CallTranslation:
    """A function for calls like the request's. Such a call can do part of the work, and can raise."""
    function, w, constants, rebuild = _translate(request, is_call=True)
    record = function.body.arguments.pop() if w.checks else None
    positions = dict(zip(function.body.arguments, w.positions.values(), strict=True))
    computed = move_to_host(function, HostValues(positions))
    passed = tuple(positions[value] for value in function.body.arguments if value in positions)
    checks = w.checks if record in used_in([function]) else None
    function.body.arguments += [record] if checks and record else []
    return CallTranslation(_typed(function), constants, w.preconditions, passed, computed, checks, rebuild)


def refuse_missing_types(function: Operation, missing: frozenset[str], device: str) -> None:
    """Name the first line that needs a 64-bit type which the device lacks."""
    for capability in sorted(missing & _INSTEAD_OF_64_BITS.keys()):
        type, advice = _INSTEAD_OF_64_BITS[capability]
        for op in function.walk():
            if not op.regions and any(result.type == type and constant_of(result) is None for result in op.results):
                raise op.error(f"this needs {capability}, which {device} lacks. {advice}")


@rare_collections()
def _translate(request: Request, *, is_call: bool) -> _Translated:
    """Under `fastmath` a Python float is a `float32`, unless the kernel has a `float64`."""
    if request.options.fastmath and 64 not in request.float_widths:
        narrow = _translate_with(request, F32, is_call)
        if not any(result.type == F64 for op in narrow.function.walk() for result in op.results):
            return narrow
    return _translate_with(request, F64, is_call)


def _translate_with(request: Request, python_float: FloatType, is_call: bool) -> _Translated:
    definition, options = request.definition, request.options
    w = Writer(
        definition.location(),
        request.values,
        is_call=is_call,
        checked=options.checked and (is_call or request.checks_module),
        python_float=python_float,
        workgroup_size=(size := options.workgroup_size),
    )
    w.is_strict = options.strict_float
    holds_more = any(
        isinstance(p, ArrayParameter) and p.kind.width >= 32 and p.kind != SINGLE for p in request.parameters
    )
    w.sees_doubles = python_float == F64 and (is_call or holds_more)
    variables: dict[str, object] = {}
    for node, parameter in zip(definition.parameters, request.parameters, strict=True):
        with located(definition.location(node)):
            variables[node.arg] = _receive(w, node.arg, parameter, list(variables.values()))
    explicit.read_grid(w)
    constants = Constants()
    constants.read(definition.function, "<code>", lambda: definition.function)
    returned = InlinedCall(w, constants, definition, is_kernel=True).run(variables)
    w.location = definition.location(definition.last_result)
    with located(w.location):
        results = Results(w, returned)
    w.op("gpu.return" if size else "func.return", results.values)
    w.location = definition.location()
    _use_equal_sizes(w)
    if w.checks and is_call:
        w.block.arguments.append(w.checks.record)
        w.checks.finish(w.block)
    explicit_style = {"gpu.kernel": True, "known_block_size": size, private.FIXED_BLOCK_SIZE: True}
    attributes = {
        "sym_name": request.name,
        private.SIZES_AGREE: True,
        **(explicit_style if size else {private.KERNEL: True}),
    }
    flags = {private.STRICT_FLOAT: options.strict_float, private.FAST_MATH: options.fastmath}
    attributes |= {name: True for name, is_set in flags.items() if is_set}
    function = Operation("gpu.func" if size else "func.func", w.location, attributes=attributes, regions=[[w.block]])
    mark_accumulators(function := simplify(function))
    return _Translated(function, w, constants, results.rebuild)


def _use_equal_sizes(w: Writer) -> None:
    """Of the sizes that preconditions make equal only one is used, so that later passes see which loops match."""
    start = Emitter(w.location)
    replacements = {size: materialize(start, sizes.canonical(w, same)) for size, same in w.equal_sizes.items()}
    for op in w.block.walk():
        op.operands = [replacements.get(operand, operand) for operand in op.operands]
    w.block.operations[:0] = start.block.operations


def _typed(function: Operation) -> Operation:
    ends = function.body.arguments, function.body.terminator.operands
    function.attributes["function_type"] = FunctionType(*(tuple(value.type for value in values) for values in ends))
    return function


def _receive(w: Writer, name: str, parameter: Parameter, earlier: Sequence[object]) -> object:
    if parameter is None or isinstance(parameter, RepeatedArray):
        return parameter and earlier[parameter.position]
    type = w.type_of(parameter.kind) if isinstance(parameter, ScalarParameter) else _memref_type(w, parameter)
    w.block.arguments.append(value := Value(type, name))
    w.positions[value] = len(earlier)
    if isinstance(parameter, ArrayParameter):
        return arrays.of_memref(w, value, parameter.kind, parameter.image.channels if parameter.image else 1)
    number = Number(value, kind := parameter.kind)
    if kind == FLOAT and type == F64:
        return Number(value, kind, single=Single(w.convert(number, SINGLE), Precision.RESULT))
    if kind.is_integer and not kind.weak and w.preconditions.is_call:  # It is most often a size or an offset.
        narrow = integers.narrowed(w, integers.of(w, number))
        return arithmetic.cast(w, narrow, kind) if kind_of(narrow) == INT and w.fits(narrow, kind.span) else number
    return number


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
    emit, explicit = Emitter(functions[0].location), Emitter(functions[0].location)
    for function in functions:
        memrefs.declare_tables(home := emit if function.name == "func.func" else explicit, function)
        home.append(function)
    attributes = {}
    if explicit.block.operations:
        # The dot keeps this apart from any kernel's name.
        emit.op("gpu.module", [], [], [[explicit.block]], sym_name="spvbin.kernels")
        attributes["gpu.container_module"] = True
    return Operation("builtin.module", emit.location, attributes=attributes, regions=[[emit.block]])
