"""Arithmetic in doubles on a kernel's quantities, which the host does so that the device needs no `Float64`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

Formula: TypeAlias = "int | float | tuple[Any, ...]"
"""The position of a quantity, a constant, or the name of an operator followed by its operands."""

FUNCTIONS = "sqrt", "exp", "log", "sin", "cos", "tan", "floor", "ceil"
"""C and Rust have these under the same names."""
INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
RELATIONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
"""Each gives 1.0 or 0.0."""

_BINARY = {"pow": "pow", "add": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}
_BINARY |= {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal", "ne": "not_equal"}
_OPERATORS = {name: (name, 1) for name in (*FUNCTIONS, "abs")} | {"select": ("where", 3)}
"""NumPy's name for each, and its number of operands."""
_OPERATORS |= {name: (function, 2) for name, function in _BINARY.items()}


def read_formula(record: object, quantity_count: int) -> Formula:
    """From what JSON makes of one."""
    match record:
        case int() if type(record) is int and 0 <= record < quantity_count:
            return record
        case float() if math.isfinite(record):
            return record
        case [str(name), *operands] if name in _OPERATORS and len(operands) == _OPERATORS[name][1]:
            return name, *(read_formula(operand, quantity_count) for operand in operands)
    raise ValueError("a formula is malformed")


def evaluate(formula: Formula, quantities: Sequence[Any]) -> float:
    if not isinstance(formula, tuple):
        return float(quantities[formula]) if isinstance(formula, int) else formula
    name, *operands = formula
    import numpy as np  # Here, so that building a kernel does not wait for it.

    with np.errstate(all="ignore"):
        return float(getattr(np, _OPERATORS[name][0])(*(evaluate(operand, quantities) for operand in operands)))


def quantities_in(formula: Formula) -> Iterator[int]:
    if isinstance(formula, tuple):
        for operand in formula[1:]:
            yield from quantities_in(operand)
    elif isinstance(formula, int):
        yield formula
