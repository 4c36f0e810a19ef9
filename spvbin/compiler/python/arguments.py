"""Keeps 64-bit arithmetic on a kernel's arguments off the device. The functions here work in place."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from spvbin.abi.formulas import FUNCTIONS, Formula
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import F16, F32, F64, INDEX, ScalarType, scalar_of
from spvbin.compiler.analysis.arithmetic import Memo
from spvbin.compiler.analysis.intervals import cannot_wrap
from spvbin.compiler.ir.core import Operation, Value, used_in
from spvbin.compiler.ir.emitter import Emitter, constant_of
from spvbin.compiler.ir.terms import Term
from spvbin.compiler.passes.simplify.dead_code import drop_dead_code
from spvbin.compiler.python.host import HostFunction, HostValues, operands_of

_MAX_COMPUTED = 16
"""Push constants are scarce."""
_MAX_FORMULA = 100

_SAME = "arith.truncf", "arith.sitofp", "arith.index_cast"
_OPERATORS = {
    **{f"arith.{name}{type}": name for name in ("add", "sub", "mul") for type in "if"},
    **{f"math.{name}": name for name in FUNCTIONS},
    "arith.divf": "div",
    "arith.select": "select",
    "math.absf": "abs",
    "math.powf": "pow",
}
"""What each operation is in a formula."""


def move_to_host(function: Operation, host: HostValues) -> HostFunction | None:
    """Take what a call can compute from its own arguments as further ones, and drop the numbers that go unused.

    Returns what computes the new arguments, if there are any.
    """
    # Start from what the device itself uses. What a branch yields for a result that the host knows is not among that.
    own = [op for op in function.walk() if op.regions or not (len(op.results) == 1 and host.known[op.result])]
    within = {v for op in own for result in op.results if host.known[result] for v in operands_of(result)[1:]}
    pending = [v for op in own for v in op.operands if not (op.name == "scf.yield" and v in within)]
    seen, moved = set(), []
    for value in pending:  # It grows meanwhile.
        if value not in seen and host.known[value] and (operands := operands_of(value)):
            seen.add(value)
            if F64 in (v.type for v in (value, *operands)) or (any(map(_is_wide, operands)) and not _is_wide(value)):
                moved.append(value)
            else:
                pending += operands
    moved = moved if len(moved) <= _MAX_COMPUTED else []
    compute = host.compute(moved) if moved else None
    arguments = {value: Value(value.type, value.name or "computed") for value in moved}
    _replace(function, arguments)
    used = used_in([function])
    kept = [value for value in function.body.arguments if value in used or not isinstance(value.type, ScalarType)]
    function.body.arguments = [*kept, *arguments.values()]
    return compute


def narrow_floats(function: Operation) -> None:
    """Take a `float32` in place of each double that is only ever rounded to one."""
    for double in (value for value in function.body.arguments if value.type == F64):
        users = [op for op in function.walk() if double in op.operands]
        if all(op.name == "arith.truncf" for op in users):
            double.type = F32
            _replace(function, {op.result: double for op in users if op.result.type == F32})


def move_to_formulas(function: Operation) -> list[Formula]:
    """If all the arithmetic in doubles can be written as formulas, take their results as further arguments."""
    positions = quantity_positions(function.body.arguments)
    formulas: Memo[Value, Any] = Memo(_formula_operands, lambda value: _formula(value, positions, formulas))
    users = (op for op in function.walk() if any(operand.type == F64 for operand in op.operands))
    ends = [op for op in users if [result.type for result in op.results] != [F64]]
    if not all(op.name in ("arith.truncf", "arith.cmpf") and formulas[op.result] for op in ends):
        return []
    ends = [op for op in ends if op.source.definition or op.name == "arith.cmpf"]
    if len(ends) > _MAX_COMPUTED:
        return []
    emit, replacements = Emitter(function.location), {}
    for at, op in enumerate(ends):
        computed = Term(emit, Value(F32, f"computed{at}"))
        function.body.arguments.append(computed.value)
        is_test = op.name == "arith.cmpf"
        replacements[op.result] = (
            computed.compare("une", 0) if is_test else computed.to(scalar_of(op.result.type))
        ).value
    function.body.operations[:0] = emit.block.operations
    _replace(function, replacements)
    return [formulas[op.result].formula for op in ends]


def quantity_positions(arguments: Sequence[Value]) -> Callable[[Value], int | None]:
    """Gives a value's place among the kernel's quantities, which the three numbers of workgroups follow."""
    keys: list[object] = []
    for value in arguments:
        keys += [(value, *each) for each in value.type.parameters] if isinstance(value.type, MemRefType) else [value]
    places = {key: at for at, key in enumerate([*keys, *"xyz"])}

    def position(value: Value) -> int | None:
        if op := value.made_by("memref.dim"):
            return places.get((op.source, "size", constant_of(op.right)))
        return places.get(op["dimension"] if (op := value.made_by("gpu.grid_dim")) else value)

    return position


class _SizedFormula(NamedTuple):
    formula: Formula
    size: int = 1


def _formula_operands(value: Value) -> Sequence[Value]:
    op = value.made_by(*_SAME, *_OPERATORS, "arith.cmpf", "arith.negf")
    return op.operands if op else ()


def _formula(
    value: Value, position: Callable[[Value], int | None], known: Mapping[Value, _SizedFormula | None]
) -> _SizedFormula | None:
    op, operands = value.definition, [known[operand] for operand in _formula_operands(value)]
    if (number := constant_of(value)) is not None:
        return _SizedFormula(float(number)) if math.isfinite(number) else None
    if not (op and operands):
        is_image = op and op.name == "memref.dim" and op.source.typed(MemRefType).space is Space.IMAGE
        at = None if is_image or value.made_by("gpu.grid_dim") or value.type not in (F64, INDEX) else position(value)
        return None if at is None else _SizedFormula(at)
    parts = [operand.formula for operand in operands if operand]
    size = 1 + sum(operand.size for operand in operands if operand)
    is_exact = not op.name.endswith(("addi", "subi", "muli")) or cannot_wrap(op)
    is_rounded = any(operand.type in (F32, F16) for operand in op.operands)
    if None in operands or size > _MAX_FORMULA or is_rounded or not is_exact:
        return None
    if op.name in _SAME:
        return _SizedFormula(parts[0], size)
    name = op["predicate"][1:] if op.name == "arith.cmpf" else _OPERATORS.get(op.name)
    return _SizedFormula((name, *parts) if name else ("mul", -1.0, *parts), size)


def _is_wide(value: Value) -> bool:
    return isinstance(value.type, ScalarType) and value.type.width == 64


def _replace(function: Operation, replacements: Mapping[Value, Value]) -> None:
    for op in function.walk():
        op.operands = [replacements.get(operand, operand) for operand in op.operands]
    drop_dead_code(function)
