"""Arithmetic in doubles on a kernel's quantities, which the host does so that the device needs no `Float64`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

Formula: TypeAlias = "int | float | tuple[Any, ...]"
"""The position of a quantity, a constant, or the name of an operator followed by its operands."""

FUNCTIONS = "sqrt", "exp", "log", "sin", "cos", "tan", "floor", "ceil"
"""C and Rust have these under the same names."""
INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
RELATIONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
"""Each gives 1.0 or 0.0."""

_OPERATORS: dict[str, Any] = {
    **{name: getattr(np, name) for name in (*FUNCTIONS, "abs", "pow")},
    **dict(zip(INFIX, (np.add, np.subtract, np.multiply, np.divide), strict=True)),
    **dict(zip(RELATIONS, (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal), strict=True)),
    "select": np.where,
}


def read_formula(record: object, quantity_count: int) -> Formula:
    """From what JSON makes of one."""
    match record:
        case int() if type(record) is int and 0 <= record < quantity_count:
            return record
        case float() if np.isfinite(record):
            return record
        case [str(name), *operands] if name in _OPERATORS and len(operands) == getattr(_OPERATORS[name], "nin", 3):
            return name, *(read_formula(operand, quantity_count) for operand in operands)
    raise ValueError("a formula is malformed")


def evaluate(formula: Formula, quantities: Sequence[Any]) -> float:
    if not isinstance(formula, tuple):
        return float(quantities[formula]) if isinstance(formula, int) else formula
    name, *operands = formula
    with np.errstate(all="ignore"):
        return float(_OPERATORS[name](*(evaluate(operand, quantities) for operand in operands)))


def quantities_in(formula: Formula) -> Iterator[int]:
    if isinstance(formula, tuple):
        for operand in formula[1:]:
            yield from quantities_in(operand)
    elif isinstance(formula, int):
        yield formula
