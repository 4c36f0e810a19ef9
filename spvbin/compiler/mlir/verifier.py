"""Checks that IR is well formed, so that no pass has to. What no signature can say is in `rules`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module

from spvbin.compiler.ir.core import Block, Operation, Region, Value
from spvbin.compiler.ir.types import OpaqueType
from spvbin.compiler.mlir import host_code, unknown
from spvbin.compiler.mlir.constraints import DERIVATIONS, compatible, describe, holds, shape_of
from spvbin.compiler.mlir.dominance import dominator_tree
from spvbin.compiler.mlir.rules.checker import Checker, Rule, Surroundings, SymbolTables
from spvbin.compiler.mlir.signatures import (
    DIALECTS,
    OperationParts,
    OperationSignature,
    counted,
    distribute,
    find,
    has_trait,
)
from spvbin.compiler.mlir.spelling import commas
from spvbin.errors import SourceError, SpvbinError

_RULE_FILES = {name: name for name in DIALECTS if name not in ("builtin", "cf", "math", "ub")} | {"index": "arith"}
_FOR_ANY_TYPES = {"func.call", "func.func", "func.return", "gpu.func", "gpu.launch_func", "spirv.func"}
"""The rules that also hold where host code has types that the others do not expect."""


def verify(op: Operation, entry: str | None = None) -> None:
    """Raise a SourceError at the first fault in `op` or inside it. `entry` names the one function to build."""
    verifier = _Verifier()
    verifier.operation(op, Surroundings(SymbolTables(), (), {}))
    if verifier.unknown or verifier.host_only:
        in_kernels = host_code.kernel_operations(op, entry)
        # An unknown operation goes first, as the pass that removes it may remove the other faults.
        for inner in filter(in_kernels.__contains__, [*verifier.unknown, *verifier.host_only]):
            raise inner.error(verifier.host_only.get(inner) or unknown.problem(inner.name))


class _Verifier:
    def __init__(self) -> None:
        self.visible: set[Value] = set()
        self.unknown: list[Operation] = []
        self.host_only: dict[Operation, str] = {}
        """The other operations that a kernel may not hold, and why."""

    def operation(self, op: Operation, around: Surroundings) -> None:
        for position, operand in enumerate(op.operands):
            if operand not in self.visible:
                name = f"%{operand.name}" if operand.name else f"operand {position}"
                raise op.error(f"{name} is used where its definition does not dominate the use")
        if not (signature := _readable(op)):
            self.unknown.append(op)
            _check_counts(op)
            return
        type_problem = host_code.type_problem(op)
        if problem := type_problem or host_code.constant_problem(op):
            self.host_only[op] = problem
        with _blamed(op):
            check = Checker(op, signature, around)
            _check_structure(check)
            _check_constraints(check)
            if not type_problem:
                _check_relations(check)
                _check_traits(check)
                if op.successors:
                    _check_branch(check)
            if not type_problem or op.name in _FOR_ANY_TYPES:
                for rule in _rules(op.name.partition(".")[0]).get(op.name, ()):
                    rule(check)
        if op.regions:
            self.regions(op, signature, around)

    def regions(self, op: Operation, signature: OperationSignature, around: Surroundings) -> None:
        outer, is_module = self.visible, "SymbolTable" in signature.traits
        if "IsolatedFromAbove" in signature.traits:
            self.visible = set()
        inside = Surroundings(around.tables, (*around.parents, op), around.tables[op] if is_module else around.symbols)
        for region in filter(None, op.regions):
            if is_module or len(region) > 1 or (region[0].operations and region[0].terminator.successors):
                self.graph(region, inside, ordered=not is_module)
            else:
                self.visible.difference_update(self.block(region[0], inside))
        self.visible = outer

    def graph(self, region: Region, around: Surroundings, *, ordered: bool) -> None:
        """Visit each block with the values of those that dominate it. In a block that never runs, all will do."""
        for block in region:
            if block.operations and region[0] in block.terminator.successors:
                raise block.terminator.error("a branch cannot go to the first block of its region")
        children = dominator_tree(region) if ordered else {}
        pending: list[Block | list[Value]] = [region[0]] if ordered else []
        while pending:
            if isinstance(step := pending.pop(), Block):
                pending += [self.block(step, around), *reversed(children[step])]
            else:
                self.visible.difference_update(step)
        values = [value for block in region for value in _definitions(block)]
        self.visible.update(values)
        for block in region:
            if block not in children:
                self.block(block, around)
        self.visible.difference_update(values)

    def block(self, block: Block, around: Surroundings) -> list[Value]:
        """Visit a block, and return the values that it made visible."""
        self.visible.update(block.arguments)
        for op in block.operations:
            if op is not block.terminator and (op.successors or has_trait(op.name, "Terminator")):
                raise op.error(f"{op.name} must be the last operation of its block")
            self.operation(op, around)
            self.visible.update(op.results)
        return list(_definitions(block))


@contextmanager
def _blamed(op: Operation) -> Iterator[None]:
    try:
        yield
    except SourceError:
        raise
    except SpvbinError as error:
        raise op.error(f"{op.name}: {error}") from None


def _readable(op: Operation) -> OperationSignature | None:
    signature = find(op.name)
    return None if not signature or signature.has_result_segments or unknown.TEXT in op.attributes else signature


def _check_counts(outer: Operation) -> None:
    """What an unknown operation's regions mean is unknown too, but the launches in them are still read."""
    for op in outer.walk():
        if signature := _readable(op):
            with _blamed(op):
                _check_constraints(OperationParts(op, signature))


def _definitions(block: Block) -> Iterator[Value]:
    yield from block.arguments
    for op in block.operations:
        yield from op.results


@cache
def _rules(dialect: str) -> Mapping[str, list[Rule]]:
    return import_module(f"spvbin.compiler.mlir.rules.{_RULE_FILES[dialect]}").rules if dialect in _RULE_FILES else {}


def _check_structure(check: Checker) -> None:
    op, signature, parent = check.op, check.signature, check.parent
    for name, attribute in signature.attributes.items():
        if not (attribute.optional or name in op.attributes or attribute.is_mask):
            raise SpvbinError(f"the attribute '{name}' is missing")
    if op.successors or signature.successors:
        distribute(signature.successors, op.successors, "successor")
    if op.regions or signature.regions:
        regions = distribute(signature.regions, op.regions, "region")
        for name, _, blocks in signature.regions:
            for region in regions[name]:
                _check_region(signature, region, blocks == "1" or "SymbolTable" in signature.traits)
    if signature.parents and parent and parent.name not in signature.parents:
        raise SpvbinError(f"it must be directly inside {' or '.join(signature.parents)}, not {parent.name}")
    if parent and check.declared("sym_name", None) is not None and not has_trait(parent.name, "SymbolTable"):
        raise SpvbinError(f"a symbol must be directly inside a module, not {parent.name}")
    if check.declared("sym_visibility", "public") not in ("public", "private", "nested"):
        raise SpvbinError("visibility is public, private or nested")


def _check_region(signature: OperationSignature, region: Region, needs_block: bool) -> None:
    traits = signature.traits
    if (len(region) > 1 and (needs_block or "SingleBlock" in traits)) or (needs_block and not region):
        raise SpvbinError(f"expected a region of one block, found {counted(len(region), 'block')}")
    if region and region[0].arguments and "NoRegionArguments" in traits:
        raise SpvbinError("its regions take no arguments")
    for block in () if "NoTerminator" in traits else region:
        if not block.operations:
            raise SpvbinError("a block cannot be empty; end it with a terminator, such as a return or a yield")
        last = block.terminator
        if signature.terminator and last.name != signature.terminator:
            raise last.error(f"a region of {signature.name} must end with {signature.terminator}, not {last.name}")
        if find(last.name) and not has_trait(last.name, "Terminator"):
            raise last.error(f"a block must end with a terminator, such as a return or a yield, not {last.name}")


def _check_constraints(parts: OperationParts) -> None:
    for name, _, constraint in parts.signature.operands + parts.signature.results:
        for value in parts[name]:
            if not holds(constraint, value.type) and not isinstance(value.type, OpaqueType):
                raise SpvbinError(f"'{name}' must be {describe(constraint)}, but is {value.type}")


def _check_relations(check: Checker) -> None:
    signature = check.signature
    for group in signature.same:
        types = [
            type for name in group for type in (check.types(name) if name in check.values else [check.op[name].type])
        ]
        if any(type is not types[0] and type != types[0] for type in types):
            raise SpvbinError(f"{commas(map(repr, group))} must have one type, but have {commas(types)}")
    for target, rule, source in signature.derived:
        if check[target] or rule != "same":
            check.match(f"'{target}'", check[target], DERIVATIONS[rule](check.type(source)))


def _check_traits(check: Checker) -> None:
    op, traits = check.op, check.signature.traits
    alike: list[Value] = []
    if "SameOperandsAndResultShape" in traits:
        alike = op.operands + op.results
    elif "SameOperandsShape" in traits:
        alike = op.operands
    elif "Elementwise" in traits:  # A scalar operand may stand beside vectors, as the condition of a select does.
        alike = ([value for value in op.operands if shape_of(value.type) is not None] or op.operands) + op.results
    if not all(compatible(shape_of(alike[0].type), shape_of(value.type)) for value in alike[1:]):
        raise SpvbinError(f"expected types of one shape, found {commas(value.type for value in alike)}")
    if "InFunctionScope" in traits and not check.function:
        raise SpvbinError("it must be inside a function")
    if "InModuleScope" in traits and check.parent and not has_trait(check.parent.name, "SymbolTable"):
        raise SpvbinError("it must be directly inside a module")
    alignment = check.declared("alignment", 1)
    if alignment < 0 or (alignment.bit_count() != 1 and not op.name.endswith(("alloc", "alloca"))):
        raise SpvbinError(f"alignment must be a power of two, not {alignment}")
    if not 0 <= check.declared("localityHint", 0) <= 3:
        raise SpvbinError("locality is 0 to 3")


def _check_branch(check: Checker) -> None:
    op = check.op
    if "case_operand_segments" in check.signature.attributes:
        sizes, cases = op["case_operand_segments"], op.successors[1:]
        check.count("case value", check.declared("case_values", check.declared("literals", ())), len(cases))
        if len(sizes) != len(cases) or min(sizes, default=0) < 0 or sum(sizes) != len(op.groups[-1]):
            raise SpvbinError("case_operand_segments does not match the cases and their operands")
    for block, values in zip(op.successors, check.successor_operands(), strict=True):
        check.match("the values passed to a block", values, block.arguments)
    check.count("branch weight", check.declared("branch_weights", op.successors), len(op.successors))
