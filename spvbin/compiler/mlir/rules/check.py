"""What a rule sees, and the demands that several rules make."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from spvbin.abi.affine import AffineMap
from spvbin.abi.types import FloatType, IntegerType, Type
from spvbin.compiler.ir.attributes import DialectAttribute
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.types import FunctionType
from spvbin.compiler.mlir.scopes import UNKNOWN
from spvbin.compiler.mlir.signatures import Parts, Signature, counted
from spvbin.compiler.mlir.spelling import commas
from spvbin.compiler.mlir.syntax.common import successor_operands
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


class Check(Parts):
    """An operation whose operands, results, regions and required attributes are known to fit its signature.

    A rule raises SpvbinError, and the verifier adds the operation's name and place.
    """

    def __init__(self, op: Operation, signature: Signature, around: Surroundings) -> None:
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

    def symbol(self, name: str, *kinds: str) -> Operation:
        symbols = self.around.symbols
        if name not in symbols:
            hint = suggestion(f"@{name}", (f"@{known}" for known in symbols))
            raise SpvbinError(f"@{name} is not defined in the module around it{hint}")
        if symbols[name].name not in kinds:
            raise SpvbinError(f"@{name} is a {symbols[name].name}, but must be a {' or '.join(kinds)}")
        return symbols[name]


class RuleBook(dict[str, Callable[[Check], None]]):
    """The rules of one dialect. Use it as a decorator: `@rules("load", "store")`."""

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect

    def __call__(self, *names: str) -> Callable[[Callable[[Check], None]], Callable[[Check], None]]:
        def register(rule: Callable[[Check], None]) -> Callable[[Check], None]:
            self.update((f"{self.dialect}.{name}", rule) for name in names)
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


def check_function(check: Check, *, attributions: bool = False) -> FunctionType:
    op, type = check.op, function_type(check.op)
    if op.blocks:
        arguments = op.body.arguments[: len(type.inputs)] if attributions else op.body.arguments
        check.match("the arguments of its body", arguments, type.inputs)
    for name, types in (("arg_attrs", type.inputs), ("res_attrs", type.results)):
        check.count(f"'{name}' dictionary item", op.get(name, types), len(types))
        for dictionary in op.get(name, ()):
            _check_abi(dictionary, "spirv.interface_var_abi")
            if plain := [key for key in dictionary if "." not in key]:
                raise SpvbinError(
                    f"an argument's or result's attribute needs a dialect prefix, which '{plain[0]}' lacks"
                )
    _check_abi(op.attributes, "spirv.entry_point_abi")
    for name in ("known_block_size", "known_grid_size", "known_cluster_size"):
        for size in (op.get(name, (1, 1, 1)), op.get(f"gpu.{name}", (1, 1, 1))):
            if not isinstance(size, tuple) or len(size) != 3 or not all(isinstance(number, int) for number in size):
                raise SpvbinError(f"{name} needs three sizes, as in array<i32: 64, 1, 1>")
    return type


def _check_abi(attributes: Mapping[str, Any], name: str) -> None:
    if name in attributes and not (isinstance(found := attributes[name], DialectAttribute) and found.name == name):
        raise SpvbinError(f"{name} must be a #{name}<...>")


def check_call(check: Check, type: FunctionType) -> None:
    check.match(f"the arguments of @{check.op['callee']}", check.op.operands, type.inputs)
    check.match(f"the results of @{check.op['callee']}", check.op.results, type.results)


def check_return(check: Check) -> None:
    if function := check.function:
        check.match(f"what @{function['sym_name']} returns", check.op.operands, function_type(function).results)


def check_branch(check: Check) -> None:
    op = check.op
    if "case_operand_segments" in check.signature.attributes:
        sizes, cases = op["case_operand_segments"], op.successors[1:]
        check.count("case value", check.declared("case_values", check.declared("literals", ())), len(cases))
        if len(sizes) != len(cases) or min(sizes, default=0) < 0 or sum(sizes) != len(op.groups[-1]):
            raise SpvbinError("case_operand_segments does not match the cases and their operands")
    for block, values in zip(op.successors, successor_operands(check), strict=True):
        check.match("the values passed to a block", values, block.arguments)
    check.count("branch weight", check.declared("branch_weights", op.successors), len(op.successors))


_FLOAT_KINDS = {"addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf"}


def check_combining_kind(kind: str, type: Type, *, index: bool = True) -> None:
    """Whether a reduction or an atomic operation of this kind can work on `type`."""
    is_float = isinstance(type, FloatType)
    if kind not in ("add", "mul", "assign") and not (
        is_float if kind in _FLOAT_KINDS else isinstance(type, IntegerType) or (index and str(type) == "index")
    ):
        raise SpvbinError(f"{kind} does not apply to {type}")
