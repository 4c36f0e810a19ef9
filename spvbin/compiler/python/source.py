"""Finds the syntax tree of a function, and the place of each node in its file."""

from __future__ import annotations

import ast
import inspect
import linecache
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.machinery import SourceFileLoader
from itertools import accumulate
from types import CodeType, FunctionType

from spvbin.errors import Location, Source, SpvbinError

Node = ast.expr | ast.stmt | ast.arg


class _File:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._lines = source.text.split("\n")
        self._starts = list(accumulate((len(line) + 1 for line in self._lines), initial=0))
        self.functions: list[ast.FunctionDef | ast.Lambda] = []
        self.codes: list[CodeType] = []
        try:
            with warnings.catch_warnings(action="ignore"):  # Python has shown them once.
                tree = ast.parse(source.text)
                self.functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
                self.codes = list(_nested(compile(tree, source.name, "exec", dont_inherit=True)))
        except (SyntaxError, ValueError):
            pass  # An edit has broken the file, or it is a notebook's cell with `await`. A lookup tells which.

    def location(self, node: Node) -> Location:
        column = len(self._lines[node.lineno - 1].encode()[: node.col_offset].decode())
        return Location(self.source, self._starts[node.lineno - 1] + column)


_parsed = lru_cache(maxsize=16)(_File)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@dataclass(frozen=True)
class Definition:
    function: FunctionType
    node: ast.FunctionDef | ast.Lambda
    file: _File

    @property
    def body(self) -> list[ast.stmt]:
        if isinstance(self.node, ast.FunctionDef):
            return self.node.body
        return [ast.copy_location(ast.Return(self.node.body), self.node.body)]

    @property
    def parameters(self) -> list[ast.arg]:
        return _parameters(self.node)

    @cached_property
    def last_result(self) -> ast.Return | None:
        """The last `return` that has a value."""
        nodes = (node for statement in self.body for node in ast.walk(statement))
        returns = [node for node in nodes if isinstance(node, ast.Return) and node.value]
        return max(returns, key=lambda node: node.lineno, default=None)

    def location(self, node: Node | None = None) -> Location:
        return self.file.location(node or self.node)


def _parameters(node: ast.FunctionDef | ast.Lambda) -> list[ast.arg]:
    """In the order of `co_varnames`."""
    given = node.args
    return [*given.posonlyargs, *given.args, *given.kwonlyargs, *filter(None, [given.vararg, given.kwarg])]


def remember_text(function: FunctionType) -> None:
    """Read the function's file now, since it may be edited before the function is translated."""
    linecache.checkcache(function.__code__.co_filename)
    _text(function)


def _text(function: FunctionType) -> str:
    return "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))


def definition_of(function: FunctionType) -> Definition:
    name, filename = function.__code__.co_name, function.__code__.co_filename
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise SpvbinError(f"{name}() is async; a kernel and its helpers are plain functions")
    found = _definitions(function)
    if not found:
        remember_text(function)
        found = _definitions(function)
    if len(found) == 1:
        return found[0]
    if found:
        raise SpvbinError(f"line {function.__code__.co_firstlineno} of {filename} has several lambdas; write a `def`")
    if not _text(function) or filename == "<string>":  # Python 3.13 files the text of `-c` under the name `exec` uses.
        raise SpvbinError(
            f"there is no source for {name}(), which comes from {filename}; "
            "a kernel is compiled from its text, so define it in a file or a notebook"
        )
    raise SpvbinError(f"{filename} has changed since {name}() was defined; reload it, or start Python again")


def _definitions(function: FunctionType) -> list[Definition]:
    code = function.__code__
    file = _parsed(Source(code.co_filename, _text(function)))
    loader = function.__globals__.get("__loader__")
    # What Python's own loader compiled compiles the same again. Notebooks and test runners do it their own way.
    if type(loader) is SourceFileLoader and loader.path == code.co_filename and code not in file.codes:
        return []
    return [Definition(function, node, file) for node in file.functions if _defines(node, code)]


def _defines(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> bool:
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
    parameters = tuple(parameter.arg for parameter in _parameters(node))
    here = first, getattr(node, "name", "<lambda>"), parameters
    return here == (code.co_firstlineno, code.co_name, code.co_varnames[: len(parameters)])
