"""What a rule sees, and the demands that several rules make."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from spvbin.abi.affine import AffineMap
from spvbin.abi.types import INDEX, FloatType, IntegerType, Type
from spvbin.compiler.ir.attributes import DialectAttribute
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.types import FunctionType
from spvbin.compiler.mlir.scopes import UNKNOWN
from spvbin.compiler.mlir.signatures import OperationParts, OperationSignature, counted
from spvbin.compiler.mlir.spelling import commas
from spvbin.errors import SpvbinError
from spvbin.grammar.tables import suggestion

_FUNCTIONS = ("func.func", "gpu.func", "spirv.func")


class SymbolTables(dict[Operation, dict[str, Operation]]):
    """The symbols of each module, gathered when first asked for."""

    def __missing__(self, module: Operation) -> dict[str, Operation]:
        symbols = self[module] = {}
        for op in (op for block in module.blocks for op in block.operations):
            if isinstance(name := op.get("sym_name"), str) and symbols.setdefault(name, op) is not op:
                raise op.error(f"@{name} is already defined, on line {symbols[name].location.line}")
        return symbols


class Surroundings(NamedTuple):
    tables: SymbolTables
    parents: tuple[Operation, ...]
    """From the outermost in."""
    symbols: Mapping[str, Operation]
    """Those of the nearest module."""


class Checker(OperationParts):
    """An operation whose operands, results, regions and required attributes are known to fit its signature.

    A rule raises SpvbinError, and the verifier adds the operation's name and place.
    """

    def __init__(self, op: Operation, signature: OperationSignature, around: Surroundings) -> None:
        super().__init__(op, signature)
        self.around = around
        self.parent = around.parents[-1] if around.parents else None

    @property
    def function(self) -> Operation | None:
        return next((op for op in reversed(self.around.parents) if op.name in _FUNCTIONS), None)

    def declared(self, name: str, default: Any) -> Any:
        """An attribute, if the signature has it. Any other of that name is the user's own, and may hold anything."""
        return self.op.get(name, default) if name in self.signature.attributes else default

    def match(self, what: str, found: Iterable[Value | Type], wanted: Iterable[Value | Type]) -> None:
        if problem := _mismatch(found, wanted):
            raise SpvbinError(f"{what} {problem}")

    def count(self, noun: str, found: Sequence[object], wanted: int) -> None:
        if len(found) != wanted:
            raise SpvbinError(f"expected {counted(wanted, noun)}, found {len(found)}")

    def indices(self, memref: str, indices: str = "indices") -> None:
        """One index for each dimension."""
        if len(self[indices]) != (type := self.type(memref)).rank:
            raise SpvbinError(f"{type} takes {counted(type.rank, 'index')}, not {len(self[indices])}")

    def mixed(self, static: str, dynamic: str) -> Any:
        """A list whose None entries are operands."""
        self.count(f"'{dynamic}' operand", self[dynamic], self.op[static].count(None))
        return self.op[static]

    def static(self, name: str) -> Any:
        """A list without dynamic entries."""
        if None in self.op[name]:
            raise SpvbinError(f"'{name}' cannot be dynamic")
        return self.op[name]

    def map_operands(self, map: AffineMap, operands: Sequence[Value]) -> None:
        if len(operands) != (wanted := map.dim_count + map.symbol_count):
            raise SpvbinError(f"{map} takes {counted(wanted, 'operand')}, not {len(operands)}")

    def arguments(self, block: Block, wanted: Iterable[Value | Type]) -> None:
        self.match("the arguments of its region", block.arguments, wanted)

    def yields(self, block: Block, terminator: str, wanted: Iterable[Value | Type], *, skip: int = 0) -> None:
        last = block.terminator
        if last.name != terminator:
            raise last.error(f"this region of {self.op.name} must end with {terminator}, not {last.name}")
        if problem := _mismatch(last.operands[skip:], wanted):
            raise last.error(f"in this {self.op.name}, the operands of {terminator} {problem}")

    def ends_region_of(self, *owners: str) -> None:
        if self.parent and self.parent.name not in owners:
            raise SpvbinError(f"it cannot end a region of {self.parent.name}")

    def symbol(self, name: str, *kinds: str) -> Operation:
        symbols = self.around.symbols
        if name not in symbols:
            hint = suggestion(f"@{name}", (f"@{known}" for known in symbols))
            raise SpvbinError(f"@{name} is not defined in the module around it{hint}")
        if symbols[name].name not in kinds:
            raise SpvbinError(f"@{name} is a {symbols[name].name}, but must be a {' or '.join(kinds)}")
        return symbols[name]


Rule = Callable[[Checker], None]


class RuleBook(dict[str, list[Rule]]):
    """The rules of one dialect, which run in the order given. Use it as a decorator: `@rules("load", "store")`."""

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect

    def __call__(self, *names: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            for name in names:
                self.setdefault(f"{self.dialect}.{name}", []).append(rule)
            return rule

        return register


def _mismatch(found: Iterable[Value | Type], wanted: Iterable[Value | Type]) -> str | None:
    left, right = ([item.type if isinstance(item, Value) else item for item in items] for items in (found, wanted))
    if left == right or UNKNOWN in left:
        return None
    return "must be {}, not {}".format(
        *(types[0] if len(types) == 1 else f"({commas(types)})" for types in (right, left))
    )


def function_type(function: Operation) -> FunctionType:
    if not isinstance(type := function["function_type"], FunctionType):
        raise function.error(f"a function's type cannot be {type}")
    return type


def check_function(check: Checker, *, attributions: bool = False) -> FunctionType:
    op, type = check.op, function_type(check.op)
    if op.blocks:
        arguments = op.body.arguments[: len(type.inputs)] if attributions else op.body.arguments
        check.match("the arguments of its body", arguments, type.inputs)
    for name, types in (("arg_attrs", type.inputs), ("res_attrs", type.results)):
        check.count(f"'{name}' dictionary item", op.get(name, types), len(types))
        for dictionary in op.get(name, ()):
            check_dialect_attribute(dictionary, "spirv.interface_var_abi")
            if plain := [key for key in dictionary if "." not in key]:
                raise SpvbinError(
                    f"an argument's or result's attribute needs a dialect prefix, which '{plain[0]}' lacks"
                )
    check_dialect_attribute(op.attributes, "spirv.entry_point_abi")
    for name in ("known_block_size", "known_grid_size", "known_cluster_size"):
        for size in (op.get(name, (1, 1, 1)), op.get(f"gpu.{name}", (1, 1, 1))):
            if not isinstance(size, tuple) or len(size) != 3 or not all(isinstance(number, int) for number in size):
                raise SpvbinError(f"{name} needs three sizes, as in array<i32: 64, 1, 1>")
    return type


def check_dialect_attribute(attributes: Mapping[str, Any], key: str) -> None:
    """The spirv dialect keeps some of its attributes under their own names, with or without the prefix."""
    name = f"spirv.{key.removeprefix('spirv.')}"
    if key in attributes and not (isinstance(found := attributes[key], DialectAttribute) and found.name == name):
        raise SpvbinError(f"{key} must be a #{name}<...>")


def check_call(check: Checker) -> None:
    """The callee is a function of the call's own dialect."""
    type = function_type(check.symbol(check.op["callee"], f"{check.op.name.partition('.')[0]}.func"))
    check.match(f"the arguments of @{check.op['callee']}", check.op.operands, type.inputs)
    check.match(f"the results of @{check.op['callee']}", check.op.results, type.results)


def check_return(check: Checker) -> None:
    if function := check.function:
        check.match(f"what @{function['sym_name']} returns", check.op.operands, function_type(function).results)


_FLOAT_KINDS = {"addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf"}


def check_combining_kind(kind: str, type: Type, *, index: bool = True) -> None:
    """Whether a reduction or an atomic operation of this kind can work on `type`."""
    is_integer = isinstance(type, IntegerType) or (index and type == INDEX)
    fits = isinstance(type, FloatType) if kind in _FLOAT_KINDS else is_integer
    if not fits and kind not in ("add", "mul", "assign"):
        raise SpvbinError(f"{kind} does not apply to {type}")
