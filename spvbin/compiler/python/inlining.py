"""Refuses a kernel that inlining would make too large, without doing all of that work first."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Mapping
from contextlib import suppress
from types import FunctionType

from spvbin.compiler.passes.inline import MAX_OPERATIONS
from spvbin.compiler.python.source import definition_of
from spvbin.compiler.python.writer import TOO_LARGE
from spvbin.errors import SpvbinError

MANY_CALLS = 500
"""The estimate also counts calls that constants rule out, so it is made only once this many have been inlined."""

_OPERATIONS = ast.BinOp | ast.UnaryOp | ast.Compare | ast.Subscript | ast.Call


def check_size(kernel: FunctionType) -> None:
    sizes: dict[FunctionType, int] = {}

    def measure(function: object) -> int:
        function = getattr(function, "py_func", function)
        if isinstance(function, FunctionType) and function not in sizes:
            sizes[function] = 0
            with suppress(SpvbinError, ValueError):  # It has no source, or names what is gone.
                nodes = [node for node in ast.walk(definition_of(function).node) if isinstance(node, _OPERATIONS)]
                outer = inspect.getclosurevars(function)
                scope = {**outer.globals, **outer.nonlocals}
                sizes[function] = len(nodes) + sum(
                    measure(_named(n.func, scope)) for n in nodes if isinstance(n, ast.Call)
                )
        return sizes[function] if isinstance(function, FunctionType) else 0

    if measure(kernel) > MAX_OPERATIONS:
        raise SpvbinError(TOO_LARGE)


def _named(node: ast.expr, scope: Mapping[str, object]) -> object:
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(_named(node.value, scope), node.attr, None)
    return scope.get(node.id) if isinstance(node, ast.Name) else None
