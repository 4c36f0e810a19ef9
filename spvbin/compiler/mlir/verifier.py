"""Checks that IR is well formed, so that no pass has to. What no signature can say is in `rules`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib import import_module

from spvbin.compiler.ir.core import Block, Operation, Region, Value
from spvbin.compiler.mlir import host_code
from spvbin.compiler.mlir.constraints import DERIVATIONS, compatible, describe, holds, shape_of
from spvbin.compiler.mlir.dominance import dominator_tree
from spvbin.compiler.mlir.rules.check import Check, Surroundings
from spvbin.compiler.mlir.signatures import Signature, counted, distribute, find
from spvbin.compiler.mlir.spelling import commas
from spvbin.errors import SourceError, SpvbinError

_WITH_RULES = {"affine", "arith", "cf", "func", "gpu", "memref", "scf", "spirv", "vector"}


def verify(op: Operation) -> None:
    """Raise a SourceError at the first fault in `op` or inside it."""
    verifier = _Verifier()
    verifier.operation(op, Surroundings())
    if verifier.host_only:
        host_code.refuse_in_kernels(op, verifier.host_only)


class _Verifier:
    def __init__(self) -> None:
        self.visible: set[Value] = set()
        self.host_only: dict[Operation, str] = {}
        """The operations that a kernel may not hold, and why."""

    def operation(self, op: Operation, around: Surroundings) -> None:
        for position, operand in enumerate(op.operands):
            if operand not in self.visible:
                name = f"%{operand.name}" if operand.name else f"operand {position}"
                raise op.error(f"{name} is used where its definition does not dominate the use")
        if problem := host_code.problem(op):
            self.host_only[op] = problem
        if not (signature := find(op.name)) or host_code.is_unread(op):
            return
        try:
            check = Check(op, signature, around)
            _check_structure(check)
            if not problem:
                _check_types(check)
                _check_traits(check)
            if (rule := _rules(op.name.partition(".")[0]).get(op.name)) and (
                not problem or "sym_name" in op.attributes
            ):
                rule(check)
        except SourceError:
            raise
        except SpvbinError as error:
            raise op.error(f"{op.name}: {error}") from None
        if op.regions:
            self.regions(op, signature, around)

    def regions(self, op: Operation, signature: Signature, around: Surroundings) -> None:
        outer, is_module = self.visible, "SymbolTable" in signature.traits
        if "IsolatedFromAbove" in signature.traits:
            self.visible = set()
        inside = Surroundings((*around.parents, op), _symbol_table(op) if is_module else around.symbols)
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
            if op is not block.terminator and (op.successors or _is_terminator(op)):
                raise op.error(f"{op.name} must be the last operation of its block")
            self.operation(op, around)
            self.visible.update(op.results)
        return list(_definitions(block))


def _definitions(block: Block) -> Iterator[Value]:
    yield from block.arguments
    for op in block.operations:
        yield from op.results


def _is_terminator(op: Operation) -> bool:
    signature = find(op.name)
    return bool(signature and "Terminator" in signature.traits)


def _symbol_table(module: Operation) -> dict[str, Operation]:
    symbols: dict[str, Operation] = {}
    for op in module.body.operations:
        if isinstance(name := op.get("sym_name"), str) and symbols.setdefault(name, op) is not op:
            raise op.error(f"@{name} is already defined, on line {symbols[name].location.line}")
    return symbols


@cache
def _rules(dialect: str) -> Mapping[str, Callable[[Check], None]]:
    dialect = "arith" if dialect == "index" else dialect
    return import_module(f"spvbin.compiler.mlir.rules.{dialect}").rules if dialect in _WITH_RULES else {}


def _check_structure(check: Check) -> None:
    op, signature, parent = check.op, check.signature, check.parent
    for name, optional, *_ in signature.attributes.values():
        if not optional and name not in op.attributes and not signature.is_mask(name):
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
    if "sym_name" in signature.attributes and "sym_name" in op.attributes and parent and not _is_module(parent):
        raise SpvbinError(f"a symbol must be directly inside a module, not {parent.name}")
    if op.get("sym_visibility", "public") not in ("public", "private", "nested"):
        raise SpvbinError("visibility is public, private or nested")


def _is_module(op: Operation) -> bool:
    signature = find(op.name)
    return bool(signature and "SymbolTable" in signature.traits)


def _check_region(signature: Signature, region: Region, needs_block: bool) -> None:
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
        if find(last.name) and not _is_terminator(last):
            raise last.error(f"a block must end with a terminator, such as a return or a yield, not {last.name}")


def _check_types(check: Check) -> None:
    signature = check.signature
    for name, _, constraint in signature.operands + signature.results:
        for value in check[name]:
            if not holds(constraint, value.type):
                raise SpvbinError(f"'{name}' must be {describe(constraint)}, but is {value.type}")
    for group in signature.same:
        types = [
            type for name in group for type in (check.types(name) if name in check.values else [check.op[name].type])
        ]
        if any(type is not types[0] and type != types[0] for type in types):
            raise SpvbinError(f"{commas(map(repr, group))} must have one type, but have {commas(types)}")
    for target, rule, source in signature.derived:
        if check[target] or rule != "same":
            check.match(f"'{target}'", check[target], DERIVATIONS[rule](check.type(source)))


def _check_traits(check: Check) -> None:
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
    if "InModuleScope" in traits and check.parent and not _is_module(check.parent):
        raise SpvbinError("it must be directly inside a module")
    if "alignment" in check.signature.attributes:
        alignment = op.get("alignment", 1)
        if alignment < 0 or (alignment.bit_count() != 1 and not op.name.endswith(("alloc", "alloca"))):
            raise SpvbinError(f"alignment must be a power of two, not {alignment}")
