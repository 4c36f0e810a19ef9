"""Turns a function's blocks and phis into the dialect's nested regions and block arguments.

A region is sealed in two ways that a SPIR-V construct is not:

- A value is visible only in its own region. One that is used beyond becomes a result of the selection or loop.
- A branch stays in its own region. A `break` or `continue` inside a selection therefore goes to that selection's
  merge block with a number, and a branch on the number follows the selection.

mlir-translate 22 writes the id 0 for the arguments of a loop's merge block, and for a construct's result that is handed
to a block which it has already written. Such values go through variables, so that it can serialize our text too.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from spvbin import grammar
from spvbin.abi.scanner import MAX_NESTING
from spvbin.abi.types import I1, I32, IntegerType
from spvbin.compiler.dialect.serializer import CONSTRUCTS
from spvbin.compiler.dialect.translator import InstructionTranslator
from spvbin.compiler.dialect.type_deserializer import blame, blaming, enumerant
from spvbin.compiler.ir.attributes import Constant, signed
from spvbin.compiler.ir.core import Block, Operation, Region, Value
from spvbin.compiler.ir.spirv_types import PointerType
from spvbin.errors import Location, SpvbinError
from spvbin.module import FunctionView, Instruction
from spvbin.module.functions import BRANCHES, branch_targets

_MAX_DEPTH = MAX_NESTING - 16  # The parser counts the module, the function and types too.


class SourceBlock(NamedTuple):
    """A block of the binary."""

    label: int
    position: int
    phis: list[Instruction]
    body: list[Instruction]
    merge: Instruction | None
    terminator: Instruction


class _Edge(NamedTuple):
    source: int
    target: int


class _BlockJump(NamedTuple):
    block: Block
    values: list[Value]


class _RegionState:
    """A region in the making: the function's, a selection's or a loop's."""

    def __init__(
        self, parent: _RegionState | None, op: Operation | None = None, merge: int = 0, latch: int = 0
    ) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.op = op
        self.merge = merge
        self.latch = latch
        self.header = 0
        self.blocks: dict[int, Block] = {}
        self.region: Region = []
        self.pending: list[tuple[int, int]] = []  # The position and label of each block that is yet to be filled.
        self.exits: list[_Edge] = []  # Edges to targets outside it, which pass through its merge block.
        self.arrivals: list[tuple[Operation, int, int]] = []  # Each branch to the merge block: its place, and its exit.
        self.variables: list[Value] = []  # Of a loop: one in place of each phi of its merge block.
        self.holder = Block()  # The block that holds `op`.
        self.is_open = True

    def is_left_by(self, target: int) -> bool:
        outer = self.parent
        while outer and target not in (outer.merge, outer.latch):
            outer = outer.parent
        return outer is not None and target not in (self.merge, self.latch, self.header)


class _PlacedValue(NamedTuple):
    value: Value
    scope: _RegionState
    block: Block


class Structurizer:
    def __init__(
        self, translator: InstructionTranslator, sources: Mapping[int, SourceBlock], arguments: Mapping[int, Value]
    ) -> None:
        self._translator = translator
        self._context = translator.context
        self._sources = sources
        self._root = _RegionState(None)
        self._entry = Block(arguments.values())
        self._definitions = {id: _PlacedValue(value, self._root, self._entry) for id, value in arguments.items()}
        self._filled: set[int] = set()

    def run(self) -> Region:
        self._root.region.append(self._entry)
        self._fill(self._root, self._entry, next(iter(self._sources.values())))
        self._fill_pending(self._root)
        if self._entry.terminator.name == "spirv.Unreachable":  # MLIR forbids it in an entry block.
            self._root.region.append(end := Block(operations=[self._entry.operations.pop()]))
            self._entry.operations.append(_branch(_BlockJump(end, []), end.terminator.location))
        self._entry.operations[:0] = self._translator.prelude
        return self._root.region

    def _source(self, label: int) -> SourceBlock:
        if label not in self._sources:
            raise SpvbinError(f"%{label} is not a block of this function")
        return self._sources[label]

    def _new_block(self, label: int) -> Block:
        phis = self._source(label).phis
        return Block(self._context.named(Value(self._context.type(phi["result_type"])), phi["result"]) for phi in phis)

    def _bind(self, source: SourceBlock, values: Sequence[Value], scope: _RegionState, block: Block) -> None:
        for phi, value in zip(source.phis, values, strict=False):
            self._definitions[phi["result"]] = _PlacedValue(value, scope, block)

    def _fill_pending(self, scope: _RegionState) -> None:
        """Fill the blocks that branches have asked for, in the binary's order, which has dominators first."""
        while scope.pending:
            source = self._source(heapq.heappop(scope.pending)[1])
            scope.region.append(block := scope.blocks[source.label])
            self._bind(source, block.arguments, scope, block)
            self._fill(scope, block, source)

    def _fill(self, scope: _RegionState, block: Block, source: SourceBlock) -> None:
        """Translate `source` into `block`. If it heads a construct, go on there with the construct's merge block."""
        while True:
            if source.label in self._filled:
                raise blame(
                    source.terminator, "its block is reached from two constructs, so the control flow is not structured"
                )
            self._filled.add(source.label)
            if source.merge and source.merge.opname == "OpLoopMerge":
                inner = self._loop(scope, block, source, source.merge)
            else:
                self._body(scope, block, source)
                if not source.merge:
                    return self._terminator(scope, block, source)
                inner = self._selection(scope, block, source, source.merge)
            block, source = self._close(inner), self._source(inner.merge)

    def _body(self, scope: _RegionState, block: Block, source: SourceBlock) -> None:
        for one in source.body:
            with blaming(one):
                if value := self._translator.translate(one, self._value, block):
                    self._definitions[one["result"]] = _PlacedValue(value, scope, block)

    def _open(self, outer: _RegionState, holder: Block, merge: Instruction, kind: str) -> _RegionState:
        with blaming(merge):
            if outer.depth >= _MAX_DEPTH:
                raise SpvbinError(f"it is nested deeper than the limit of {_MAX_DEPTH}")
            control = enumerant(f"{kind}_control", _plain_hints(kind, merge[f"{kind}_control"]))
            op = Operation(
                f"spirv.mlir.{kind}",
                self._context.location(merge),
                attributes={f"{kind}_control": control} if control else {},
            )
            scope = _RegionState(outer, op, merge.merge_block, merge.fields.get("continue_target", 0))
            scope.blocks[scope.merge] = block = self._new_block(scope.merge)
            if kind == "loop":
                scope.variables = [self._translator.new_variable(one.type, op.location) for one in block.arguments]
                block.arguments.clear()
        scope.holder = holder
        scope.region.append(Block())
        holder.operations.append(op)
        op.regions = [scope.region]
        return scope

    def _selection(self, outer: _RegionState, holder: Block, source: SourceBlock, merge: Instruction) -> _RegionState:
        scope = self._open(outer, holder, merge, "selection")
        self._terminator(scope, scope.region[0], source)
        self._fill_pending(scope)
        return scope

    def _loop(self, outer: _RegionState, holder: Block, source: SourceBlock, merge: Instruction) -> _RegionState:
        scope, location = self._open(outer, holder, merge, "loop"), self._context.location(merge)
        scope.header = source.label
        header = scope.blocks[source.label] = self._new_block(source.label)
        initial = [self._value(phi["result"]) for phi in source.phis]
        scope.region[0].operations.append(_branch(_BlockJump(header, initial), location))
        scope.region.append(header)
        self._bind(source, header.arguments, scope, header)
        with blaming(merge):
            latch = (
                Block(Value(value.type) for value in header.arguments)
                if scope.latch == source.label
                else self._new_block(scope.latch)
            )
        scope.blocks[scope.latch] = latch
        self._body(scope, header, source)
        self._terminator(scope, header, source)
        self._fill_pending(scope)
        if scope.latch == source.label:  # The dialect needs a continue block of its own.
            latch.operations.append(_branch(_BlockJump(header, latch.arguments), location))
        else:
            self._continue_construct(scope, latch)
        scope.region.append(latch)
        return scope

    def _continue_construct(self, scope: _RegionState, latch: Block) -> None:
        """The dialect has one block for it, so a chain of blocks is joined."""
        source = self._source(scope.latch)
        self._bind(source, latch.arguments, scope, latch)
        self._fill(scope, latch, source)
        while scope.pending:
            source = self._source(scope.pending.pop()[1])
            if scope.pending or (branch := latch.operations.pop()).name != "spirv.Branch":
                raise blame(source.terminator, "the dialect cannot express this block in a continue construct")
            self._bind(source, branch.operands, scope, latch)
            self._fill(scope, latch, source)

    def _close(self, scope: _RegionState) -> Block:
        """Finish a construct, take each exit that it recorded, and return the block for what follows it."""
        op, outer, block, merge = scope.op, scope.parent, scope.holder, scope.blocks[scope.merge]
        assert op and outer
        location = op.location
        if scope.exits:
            merge.arguments.append(Value(I32, "exit"))
            for branch, place, number in scope.arrivals:
                _hand_over(branch, place, self._number(number, location))
        merge.operations.append(Operation("spirv.mlir.merge", location, merge.arguments))
        op.results = [Value(value.type, value.name, op) for value in merge.arguments]
        scope.region.append(merge)
        scope.is_open = False
        loads = [_load(variable, location) for variable in scope.variables]
        block.operations += loads
        self._bind(self._source(scope.merge), [load.result for load in loads] or op.results, outer, block)
        taken = op.results[-1:]
        for number, edge in enumerate(scope.exits, 1):
            test = Operation("spirv.IEqual", location, [*taken, self._number(number, location)], [I1])
            block.operations.append(test)
            following = Block()
            self._branch_to(
                outer, block, "spirv.BranchConditional", [test.result], [edge, _BlockJump(following, [])], location
            )
            outer.region.append(block := following)
        return block

    def _terminator(self, scope: _RegionState, block: Block, source: SourceBlock) -> None:
        with blaming(one := source.terminator):
            if one.opname not in BRANCHES:
                self._translator.translate(one, self._value, block)
                return
            edges = [_Edge(source.label, target) for target in branch_targets(one)]
            operands = [] if one.opname == "OpBranch" else [self._value(one.used_ids()[0])]
            self._branch_to(scope, block, f"spirv.{one.opname[2:]}", operands, edges, self._context.location(one))
            if weights := one.fields.get("branch_weights"):
                block.terminator.attributes["branch_weights"] = tuple(signed(weight, 32) for weight in weights)
            if cases := one.fields.get("target"):
                type = operands[0].typed(IntegerType)
                block.terminator.attributes["literals"] = tuple(Constant.of(bits, type).value for bits, _ in cases)

    def _branch_to(
        self,
        scope: _RegionState,
        block: Block,
        name: str,
        operands: list[Value],
        ways: Sequence[_Edge | _BlockJump],
        location: Location,
    ) -> None:
        """End `block` with a branch along edges of the binary, or to blocks of our own."""
        edges = list(dict.fromkeys(way for way in ways if isinstance(way, _Edge)))
        jumps = {edge: self._jump(scope, block, edge, location) for edge in edges}
        numbers = {edge: scope.exits.index(edge) + 1 if scope.is_left_by(edge.target) else 0 for edge in edges}
        merge = scope.blocks.get(scope.merge)
        # One block cannot hand different values to one phi, so all but one way to the merge block make a detour.
        for edge in sorted((edge for edge in edges if jumps[edge].block is merge), key=numbers.__getitem__)[1:]:
            scope.region.append(detour := Block(operations=[_branch(jumps[edge], location)]))
            scope.arrivals.append((detour.terminator, 0, numbers[edge]))
            jumps[edge] = _BlockJump(detour, [])
        chosen = [jumps[way] if isinstance(way, _Edge) else way for way in ways]
        block.operations.append(op := _branch_operation(name, operands, chosen, location))
        for place, way in enumerate(ways):
            if isinstance(way, _Edge) and jumps[way].block is merge:
                scope.arrivals.append((op, place, numbers[way]))

    def _jump(self, scope: _RegionState, block: Block, edge: _Edge, location: Location) -> _BlockJump:
        if scope.is_left_by(edge.target):
            if scope.header:
                raise SpvbinError("it leaves a loop other than by its merge block")
            scope.exits.append(edge)
            merge = scope.blocks[scope.merge]
            return _BlockJump(
                merge, [self._translator.literal(value.type, None, location) for value in merge.arguments]
            )
        target = self._source(edge.target)
        if edge.target not in scope.blocks:
            scope.blocks[edge.target] = self._new_block(edge.target)
            heapq.heappush(scope.pending, (target.position, edge.target))
        values = [self._value(_incoming(phi, edge.source)) for phi in target.phis]
        if edge.target == scope.merge and scope.variables:
            block.operations += [_store(*pair, location) for pair in zip(scope.variables, values, strict=True)]
            values = []
        elif edge.target not in (scope.merge, scope.latch):  # These two are written after all that branch to them.
            values = [self._copy(value, block, location) if value.made_by(*CONSTRUCTS) else value for value in values]
        return _BlockJump(scope.blocks[edge.target], values)

    def _copy(self, value: Value, block: Block, location: Location) -> Value:
        variable = self._translator.new_variable(value.type, location)
        block.operations += [_store(variable, value, location), load := _load(variable, location)]
        return load.result

    def _number(self, number: int, location: Location) -> Value:
        return self._translator.literal(I32, Constant.of(number, I32), location)

    def _value(self, id: int) -> Value:
        """The value for an id, brought out of any constructs that have closed since it was defined."""
        if id not in self._definitions:
            return self._translator.imported(id)
        while not self._definitions[id].scope.is_open:
            self._definitions[id] = self._export(self._definitions[id])
        return self._definitions[id].value

    def _export(self, definition: _PlacedValue) -> _PlacedValue:
        value, scope, block = definition
        op, outer = scope.op, scope.parent
        assert op and outer
        if not scope.exits:
            scope.region[-1].terminator.operands.append(value)
            op.results.append(Value(value.type, value.name, op))
            return _PlacedValue(op.results[-1], outer, scope.holder)
        # The exits reach the merge block too, so the value need not dominate that. A variable carries it instead.
        if isinstance(value.type, PointerType) and value.type.storage_class != "PhysicalStorageBuffer":
            raise SpvbinError("the dialect cannot carry a pointer out of a selection that holds a break or a continue")
        variable = self._translator.new_variable(value.type, op.location)
        block.operations.insert(-1, _store(variable, value, op.location))
        load = _load(variable, op.location)
        scope.holder.operations.insert(scope.holder.operations.index(op) + 1, load)
        return _PlacedValue(load.result, outer, scope.holder)


def _plain_hints(kind: str, control: int) -> int:
    """The dialect has no place for the operands of hints such as PartialCount, so those are left out."""
    return sum(hint.value for hint in grammar.kind(f"{kind.title()}Control").selected(control) if not hint.parameters)


def _store(variable: Value, value: Value, location: Location) -> Operation:
    return Operation("spirv.Store", location, [variable, value])


def _load(variable: Value, location: Location) -> Operation:
    return Operation("spirv.Load", location, [variable], [variable.typed(PointerType).pointee])


def _incoming(phi: Instruction, predecessor: int) -> int:
    found = next((value for value, parent in phi.incoming if parent == predecessor), None)
    if found is None:
        raise blame(phi, f"it has no value for the branch from %{predecessor}")
    return int(found)


def _branch(jump: _BlockJump, location: Location) -> Operation:
    return _branch_operation("spirv.Branch", [], [jump], location)


def _branch_operation(name: str, operands: list[Value], jumps: Sequence[_BlockJump], location: Location) -> Operation:
    values, sizes = [value for jump in jumps for value in jump.values], [len(jump.values) for jump in jumps]
    op = Operation(name, location, [*operands, *values], successors=[jump.block for jump in jumps])
    _set_sizes(op, sizes)
    return op


def _set_sizes(branch: Operation, sizes: Sequence[int]) -> None:
    """Say how many values go to each successor."""
    if branch.name != "spirv.Branch":
        branch.segments = [1, sizes[0], sum(sizes[1:])]
    if branch.name == "spirv.Switch":
        branch.attributes["case_operand_segments"] = tuple(sizes[1:])


def _hand_over(branch: Operation, place: int, value: Value) -> None:
    """Add a value to those that a branch hands to its successor at `place`."""
    sizes = [len(branch.operands)]
    if branch.segments:
        sizes = [branch.segments[1], *branch.get("case_operand_segments", branch.segments[2:])]
    branch.operands.insert(bool(branch.segments) + sum(sizes[: place + 1]), value)
    sizes[place] += 1
    _set_sizes(branch, sizes)


def source_blocks(function: FunctionView, is_ignored: Callable[[Instruction], bool]) -> dict[int, SourceBlock]:
    sources, placed = {}, {function.definition, *function.parameters}
    for position, block in enumerate(function.blocks):
        label, *inside = block.instructions
        if not inside:
            raise blame(label, "the block is empty")
        placed.update([label, *inside])
        terminator, merge = inside.pop(), block.merge
        inside = [one for one in inside if one is not merge and not is_ignored(one)]
        phis, rest = ([one for one in inside if (one.opname == "OpPhi") == wanted] for wanted in (True, False))
        sources[block.id] = SourceBlock(block.id, position, phis, rest, merge, terminator)
    for one in function.instructions[:-1]:
        if one not in placed and not is_ignored(one):
            raise blame(one, "it is in no block")
    return sources
