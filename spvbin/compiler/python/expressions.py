"""Expressions, within one call of one function."""

from __future__ import annotations

import ast
import builtins
import inspect
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial, reduce
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from spvbin.compiler.python import arrays, control, library, ndarray, operators, prelude, sequences
from spvbin.compiler.python.checks import ERRORS, Refusal
from spvbin.compiler.python.constants import Constants
from spvbin.compiler.python.merging import Variables
from spvbin.compiler.python.ndarray import elementwise, forms, masks, products
from spvbin.compiler.python.source import Definition, Node
from spvbin.compiler.python.values import (
    SIZE_FROM_MASK,
    UNBOUND,
    ArrayView,
    FrozenList,
    MaybeBound,
    Number,
    Selection,
    Truth,
    describe,
    is_array,
    is_constant,
    is_scalar,
    numeric,
    usable,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError, located

_OPERATORS: dict[type[ast.AST], np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.remainder,
    ast.Pow: np.power,
    ast.LShift: np.left_shift,
    ast.RShift: np.right_shift,
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.BitXor: np.bitwise_xor,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Invert: np.invert,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}

_FROZEN = tuple, dict, np.ndarray, np.generic, np.dtype
"""Reading one of these from outside reads all that it holds."""

_REFUSALS: dict[tuple[type[ast.AST], ...], str] = {
    (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp): "comprehensions; write a `for` loop",
    (ast.Lambda, ast.FunctionDef, ast.ClassDef): "nested definitions; move this out, and pass it what it needs",
    (ast.Import, ast.ImportFrom): "imports; move this to the top of the file",
    (ast.Global, ast.Nonlocal): "variables outside it; write results into an array argument",
    (ast.Raise, ast.Try, ast.TryStar): "exceptions; use `assert`, or write a flag into an array",
    (ast.Dict, ast.Set): "dicts or sets of its own; use a tuple, or a global constant",
    (ast.NamedExpr,): "`:=`; assign in a statement of its own",
    (ast.Delete,): "`del`; leave it out",
    (ast.Match,): "`match`; write `if` and `elif`",
    (ast.JoinedStr,): "text; write numbers into an array, and format them afterwards",
    (ast.Yield, ast.YieldFrom): "generators; write results into an array argument",
}


def unsupported(node: ast.AST) -> SpvbinError:
    default = f"`{type(node).__name__.lower()}`; do this outside, before or after the call"
    return SpvbinError(f"a kernel has no {next((t for kinds, t in _REFUSALS.items() if type(node) in kinds), default)}")


class Expressions(ABC):
    def __init__(self, w: Writer, constants: Constants, definition: Definition) -> None:
        self.w = w
        self.constants = constants
        self.definition = definition
        self.variables: Variables = {}
        self.masks: dict[Hashable, object] = {}
        """The subscripts with a mask that have been evaluated since a variable was last assigned."""

    @abstractmethod
    def inline(
        self, function: FunctionType, name: str, arguments: Sequence[object], keywords: dict[str, object]
    ) -> object:
        """Translate a call of a plain function."""

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """Give this place to operations and errors. Those of our own functions belong to the line that called it."""
        outer = self.w.location
        if self.definition.function.__module__ != prelude.__name__:
            self.w.location = self.definition.location(node)
        with located(place := self.w.location):
            try:
                yield
            except Refusal as refusal:
                raise ERRORS[refusal.error](str(refusal), place) from None
        self.w.location = outer

    def evaluate(self, node: ast.expr) -> object:
        with self.at(node):
            return self._evaluate(node)

    def _evaluate(self, node: ast.expr) -> object:
        w = self.w
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._variable(name)
            case ast.Tuple(items):
                return self._items(items)
            case ast.List(items):
                return FrozenList(self._items(items))
            case ast.Slice(lower, upper, step):
                return slice(*(part and self.evaluate(part) for part in (lower, upper, step)))
            case ast.Subscript(container, key):
                return self._subscript(self.evaluate(container), self.subscript_key(key))
            case ast.Attribute(owner, name):
                return self._attribute(self.evaluate(owner), name)
            case ast.UnaryOp(ast.Not(), operand):
                return w.negation(self.condition(operand))
            case ast.UnaryOp(op, operand):
                return self.operate(op, self.evaluate(operand))
            case ast.BinOp(left, op, right):
                return self.operate(op, self.evaluate(left), self.evaluate(right))
            case ast.BoolOp(op, operands):
                return self._short_circuit(isinstance(op, ast.And), [partial(self.evaluate, o) for o in operands])
            case ast.Compare(left, ops, rights):
                return self._chain(self.evaluate(left), ops, rights)
            case ast.IfExp(test, then, otherwise):
                arms = partial(self.evaluate, then), partial(self.evaluate, otherwise)
                return control.choose(w, self.condition(test), *arms)
            case ast.Call():
                return usable(self.call(node), f"what {ast.unparse(node.func)}() returns")
        raise unsupported(node)

    def subscript_key(self, node: ast.expr) -> object:
        """In `a[a > 0] = b[a > 0]` both masks are one array, which shows that they select the same elements."""
        moment = self.w.block, self.w.writes.total()
        if self.masks and (found := self.masks.get((ast.dump(node), *moment))):
            return found
        key = self.evaluate(node)
        if any(isinstance(part, ArrayView) and part.kind.is_bool for part in arrays.parts_of(key)):
            self.masks[ast.dump(node), *moment] = key
        return key

    def condition(self, node: ast.expr) -> Truth:
        """An expression of which only the truth matters, so that the operands of `and` need no common type."""
        with self.at(node):
            if not isinstance(node, ast.BoolOp):
                thing = self._evaluate(node)
                return operators.truth(
                    self.w, forms.unwrapped(self.w, thing) if isinstance(thing, ArrayView) else thing
                )
            operands = [partial(self.condition, operand) for operand in node.values]
            return operators.truth(self.w, self._short_circuit(isinstance(node.op, ast.And), operands))

    def _short_circuit(self, is_and: bool, operands: Sequence[Callable[[], object]]) -> object:
        first = operands[0]()
        if len(operands) == 1:
            return first
        rest = partial(self._short_circuit, is_and, operands[1:])
        decided = first
        if isinstance(first, Number) and first.kind.is_bool:  # As a constant, it lets proofs see through the result.
            decided = (bool if first.kind.weak else np.bool)(not is_and)
        arms = (rest, lambda: decided) if is_and else (lambda: decided, rest)
        return control.choose(self.w, operators.truth(self.w, first), *arms)

    def _items(self, nodes: Sequence[ast.expr]) -> tuple[object, ...]:
        items: list[object] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                items.append(self.evaluate(node))
            elif isinstance(spread := self.evaluate(node.value), tuple):
                items += spread
            else:
                raise SpvbinError(f"`*` takes a tuple here, not {describe(spread)}; write the items out")
        return tuple(items)

    def _variable(self, name: str) -> object:
        function = self.definition.function
        code = function.__code__
        if name in code.co_varnames or name in code.co_cellvars:
            thing = usable(self.variables.get(name, UNBOUND), f"`{name}`")
            if not isinstance(thing, MaybeBound):
                return thing
            problem = f"`{name}` has no value, since the loop that sets it did not run"
            return arrays.only_if(self.w, self.w.require(thing.is_bound, UnboundLocalError, problem), thing.thing)
        try:
            if name in code.co_freevars and function.__closure__:
                cell = function.__closure__[code.co_freevars.index(name)]
                return self.constants.read(cell, name, lambda: cell.cell_contents)
            scope = function.__globals__
            return self.constants.read(scope, name, lambda: scope[name] if name in scope else vars(builtins)[name])
        except (KeyError, ValueError):
            raise SpvbinError(f"name `{name}` is not defined") from None

    def _subscript(self, container: object, key: object) -> object:
        if is_constant((container, key)) and not isinstance(container, _FROZEN):
            return self.constants.read(
                container, f"[{key!r}]", partial(self._computed, operator.getitem, container, key)
            )
        return sequences.subscript(self.w, container, key)

    def _attribute(self, owner: object, name: str) -> object:
        owner = operators.as_numpy_scalar(self.w, owner, name) if name == "dtype" else owner
        match owner, name:
            case ArrayView(), _ if name in ndarray.ATTRIBUTES:
                return ndarray.ATTRIBUTES[name](self.w, owner)
            case Selection(), _:
                if name not in masks.ATTRIBUTES:
                    raise SpvbinError(SIZE_FROM_MASK)
                return masks.ATTRIBUTES[name](self.w, owner)
            case Number(), "dtype" if not owner.kind.weak:
                return owner.kind.dtype
            case Number(), "shape" | "ndim" | "size" | "T" if not owner.kind.weak:
                return {"shape": (), "ndim": 0, "size": 1, "T": owner}[name]
            case ArrayView(), _:
                problem = f"an array in a kernel has no .{name}; write it with NumPy's other functions, or as a loop"
                raise SpvbinError(ndarray.refusal(name) or problem)
            case tuple(), _ if name in getattr(owner, "_fields", ()):
                return getattr(owner, name)
            case FrozenList(), _ if hasattr(list, name) and not hasattr(tuple, name):
                raise SpvbinError("a list in a kernel cannot change; make an array with np.empty(), and index it")
        if not is_constant(owner):
            raise SpvbinError(f"{describe(owner)} has no .{name} in a kernel; to convert it, write np.float32(x) or so")
        fetch = partial(self._computed, getattr, owner, name)
        if isinstance(owner, ModuleType) and name in vars(owner):  # Every call fetches it again, and this is quicker.
            fetch = partial(getattr, owner, name)
        return fetch() if isinstance(owner, _FROZEN) else self.constants.read(owner, name, fetch)

    def operate(self, op: ast.AST, *operands: object, out: ArrayView | None = None) -> object:
        """With `out`, the operator works in place."""
        w = self.w
        if isinstance(op, ast.MatMult):
            return products.matmul(w, operands[0], operands[1], out)
        ufunc = _OPERATORS[type(op)]
        if is_constant(operands) or _works_on_sequences(op, operands):
            with self._unless_it_raises(operands):
                return self._computed(operators.IN_PYTHON[ufunc], *operands)
        if any(isinstance(operand, Selection) for operand in operands):
            return masks.apply(w, ufunc, partial(self.operate, op, out=out), *operands)
        if any(map(is_array, operands)):
            return elementwise.operate(w, ufunc, *operands, out=out)
        first, *rest = map(numeric, operands)
        return operators.binary(w, ufunc, first, rest[0]) if rest else operators.unary(w, ufunc, first)

    def _computed(self, function: Callable[..., object], /, *arguments: object, **keywords: object) -> object:
        """Let Python work out a constant."""
        try:
            with np.errstate(all="ignore"):
                return function(*arguments, **keywords)
        except Exception as error:  # The user's own operators and properties may raise anything.
            raise self.w.refusal(error) from None

    def _unless_it_raises(self, constants: Sequence[object]) -> AbstractContextManager[None]:
        """A checked kernel raises only if it gets there, so arithmetic that fails on constants is emitted instead."""
        return suppress(*ERRORS.values() if self.w.checks and all(map(is_scalar, constants)) else ())

    def _chain(self, left: object, ops: Sequence[ast.cmpop], rights: Sequence[ast.expr]) -> object:
        right = self.evaluate(rights[0])
        rest = [partial(self._chain, right, ops[1:], rights[1:])] if ops[1:] else []
        return self._short_circuit(True, [partial(self._compare, ops[0], left, right), *rest])

    def _compare(self, op: ast.cmpop, left: object, right: object) -> object:
        match op, left, right:
            case ast.IsNot() | ast.NotIn(), _, _:
                return self.w.negation(self._test(ast.Is() if isinstance(op, ast.IsNot) else ast.In(), left, right))
            case ast.Is(), _, _:
                if not (left is None or right is None or is_constant((left, right))):
                    raise SpvbinError("`is` compares only with None in a kernel; write ==")
                return left is right
            case ast.In(), _, tuple(items) | set(items) | frozenset(items):
                tests = [partial(self._test, ast.Eq(), left, item) for item in items]
                nowhere: object = False
                return reduce(lambda found, test: self._short_circuit(False, [lambda: found, test]), tests, nowhere)
            case ast.In(), _, _:
                if not is_constant((left, right)):
                    raise SpvbinError(f"`in` takes a tuple here, not {describe(right)}; compare, or write a loop")
                return self._computed(operator.contains, right, left)
            case ast.NotEq(), tuple(), tuple():
                return self.w.negation(self._test(ast.Eq(), left, right))
            case ast.Eq(), tuple(these), tuple(those):
                tests = [partial(self._test, ast.Eq(), a, b) for a, b in zip(these, those, strict=False)]
                return self._short_circuit(True, [lambda: len(these) == len(those), *tests])
        return self.operate(op, left, right)

    def _test(self, op: ast.cmpop, left: object, right: object) -> Truth:
        return operators.truth(self.w, self._compare(op, left, right))

    def call(self, node: ast.Call) -> object:
        function: Any = library.own_version(self._callee(node.func))
        arguments = self._items(node.args)
        if any(keyword.arg is None for keyword in node.keywords):
            raise SpvbinError("a kernel has no `**`; write the keywords out")
        keywords = {str(keyword.arg): self.evaluate(keyword.value) for keyword in node.keywords}
        if library.is_pure(function) and is_constant((*arguments, *keywords.values())):
            is_emitted = function in library.HANDLERS or function in prelude.DEFINITIONS
            with self._unless_it_raises(arguments if is_emitted else [None]):
                return self._computed(function, *arguments, **keywords)
        return self._call(function, ast.unparse(node.func), arguments, keywords)

    def _callee(self, node: ast.expr) -> object:
        if not isinstance(node, ast.Attribute):
            return self.evaluate(node)
        with self.at(node):
            owner, name = self.evaluate(node.value), node.attr
            owner = operators.as_numpy_scalar(self.w, owner, name) if name in library.METHODS else owner
            if isinstance(owner, Number) and not owner.kind.weak and name in library.METHODS:
                return MethodType(library.METHODS[name], owner)
            if isinstance(owner, Selection) and name in masks.METHODS:
                return MethodType(masks.METHODS[name], owner)
            is_computed = isinstance(owner, np.ndarray) and library.is_pure(getattr(owner, name, None))
            if is_array(owner) and name in ndarray.METHODS and not is_computed:
                return MethodType(ndarray.METHODS[name], owner)
            return self._attribute(owner, name)

    def _call(self, function: Any, name: str, arguments: Sequence[object], keywords: dict[str, object]) -> object:
        if isinstance(function, MethodType):
            return self._call(function.__func__, name, (function.__self__, *arguments), keywords)
        if any(isinstance(each, Selection) for each in (*arguments, *keywords.values())) and not _is_users(function):
            return self._on_selection(function, name, arguments, keywords)
        if isinstance(function, Hashable):
            if function in prelude.REDUCTIONS and len(arguments) == 1:
                return self.inline(prelude.REDUCTIONS[function], name, arguments, keywords)
            if function in prelude.DEFINITIONS:
                return self.inline(prelude.DEFINITIONS[function], name, arguments, keywords)
            if function in library.HANDLERS:
                return self._handle(function, name, arguments, keywords)
        if _is_users(function):
            return self.inline(getattr(function, "py_func", function), name, arguments, keywords)
        if function is print:
            raise SpvbinError("a kernel cannot print; write numbers into an array, and print that afterwards")
        raise SpvbinError(
            ndarray.refusal(function)
            or f"a kernel cannot call {name}(); call it outside and pass the result in, "
            "or write it as a plain Python function of numbers and arrays"
        )

    def _on_selection(self, function: Any, name: str, arguments: Sequence[object], keywords: dict[str, Any]) -> object:
        is_elementwise = isinstance(function, np.ufunc) and len(arguments) == function.nin and not function.signature
        if not keywords and (is_elementwise or function in masks.ELEMENTWISE):
            return masks.apply(self.w, function, lambda *whole: self._call(function, name, whole, {}), *arguments)
        if function not in masks.FUNCTIONS or not (arguments and isinstance(arguments[0], Selection)):
            raise SpvbinError(SIZE_FROM_MASK)
        bind(library.HANDLERS[function], name, (self.w, *arguments), keywords)
        bind(handler := masks.FUNCTIONS[function], name, (self.w, *arguments), keywords)
        return handler(self.w, *arguments, **keywords)

    def _handle(self, function: object, name: str, arguments: Sequence[object], keywords: dict[str, object]) -> object:
        bind(handler := library.HANDLERS[function], name, (self.w, *arguments), keywords)
        if function not in library.ON_SCALARS:
            return handler(self.w, *arguments, **keywords)
        if keywords:
            raise SpvbinError(f"{name}() takes no keywords here")
        numbers = [numeric(forms.unwrapped(self.w, a) if isinstance(a, ArrayView) else a) for a in arguments]
        return operators.in_each_case(self.w, partial(handler, self.w), numbers)


def _works_on_sequences(op: ast.AST, operands: Sequence[object]) -> bool:
    """Whether it joins tuples, or repeats one a constant number of times."""
    match op, operands:
        case (ast.Add(), (tuple(), tuple())) | (ast.Mult(), (tuple(), int()) | (int(), tuple())):
            return True
    return False


def _is_users(function: object) -> bool:
    """Whether to inline it. An error inside NumPy's or Python's own would mean nothing to the kernel's author."""
    if not isinstance(function := getattr(function, "py_func", function), FunctionType) or function in library.HANDLERS:
        return False
    package = str(function.__module__).partition(".")[0]
    standard = function.__code__.co_filename.startswith((sys.base_prefix, "<frozen"))
    return package != "numpy" and not (standard and package in sys.stdlib_module_names)


def bind(function: Any, name: str, arguments: Sequence[object], keywords: dict[str, object]) -> dict[str, object]:
    """The value of each parameter."""
    try:
        bound = inspect.signature(function, follow_wrapped=False).bind(*arguments, **keywords)
    except TypeError as error:
        raise SpvbinError(f"{name}(): {error}") from None
    bound.apply_defaults()
    return bound.arguments
