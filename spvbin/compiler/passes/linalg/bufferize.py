"""Gives each tensor a place in memory.

    %u = tensor.insert %x into %t[%i]             %copy = memref.alloc
    %v = arith.negf %u : tensor<8xf32>    ->      linalg.generic (copy) ins(%t) outs(%copy)
                                                  memref.store %x, %copy[%i]
                                                  %v = memref.alloc
                                                  linalg.generic (negf) ins(%copy) outs(%v)

A tensor is a value, so memory is changed in place only if it is a temporary whose tensors are never read again. An
operation that writes all of its result gets a new temporary, which fusion most often removes, along with the copies.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import Type
from spvbin.compiler.ir.core import Block, Operation, Value, used_in
from spvbin.compiler.ir.rewriter import Replacement, Rewriter, Rules
from spvbin.compiler.ir.structured import (
    GenericOp,
    allocate,
    element_of,
    emit_copy,
    emit_duplicate,
    emit_elementwise,
    emit_sizes,
    shape_of,
)
from spvbin.compiler.ir.types import FunctionType, TensorType
from spvbin.compiler.ir.view_builders import emit_cast
from spvbin.compiler.passes.linalg.nesting import Nesting

RULES: Rules[Bufferizer, Replacement] = Rules()
"""For the operations that take or give a tensor. `tensors` has more."""


@dataclass(eq=False)
class _Storage:
    """A temporary."""

    memref: Value
    loop: Operation
    """Each iteration of this has its own."""
    tensors: list[Value] = field(default_factory=list)
    """Those that lie in it, less some that are dead."""


class Bufferizer(Rewriter):
    def __init__(self, function: Operation, symbols: Sequence[str]) -> None:
        super().__init__(function, RULES)
        self.symbols = set(symbols)
        self.globals: dict[str, Operation] = {}
        self._nesting = Nesting(function)
        self._storage: dict[Value, _Storage] = {}
        self._readers: defaultdict[Value, list[Operation]] = defaultdict(list)
        masks = {op.body.operations[0]: op for op in function.walk() if op.name == "vector.mask"}
        for op in function.walk():
            for operand in op.operands if op.name not in ("tensor.dim", "tensor.rank") else ():
                self._readers[operand].append(masks.get(op, op))

    def run(self) -> Operation:
        function, type = super().run(), self.function["function_type"]
        sides = (tuple(map(buffer_type, types)) for types in (type.inputs, type.results))
        function.attributes["function_type"] = FunctionType(*sides)
        return function

    def rewrite(self, op: Operation) -> Replacement:
        if not (has_tensors(op) or op.name.startswith("bufferization.")):
            return self.copy(op).results
        if op.name in RULES:
            return RULES[op.name](self, op)
        if op.name.startswith(("arith.", "math.")):
            return self.elementwise(op, op.name)
        raise op.error(f"{op.name} is not supported on tensors; write it as a linalg.generic, or as loops")

    def copy_block(self, block: Block) -> Block:
        with self.inside(Block(Value(buffer_type(argument.type)) for argument in block.arguments)) as copy:
            self.bind(block.arguments, copy.arguments)
            for tensor in filter(is_tensor, block.arguments) if block is not self.function.body else ():
                self.own(tensor, self[tensor])
            self.visit(block.operations)
        return copy

    def own(self, tensor: Value, memref: Value) -> Value:
        """Note that `tensor` is all of a temporary that nothing else lies in."""
        self._storage[tensor] = _Storage(memref, self._nesting.loop_around(tensor), [tensor])
        return memref

    def share(self, tensor: Value, source: Value, memref: Value) -> Value:
        """Note that `tensor` lies in the memory of `source`."""
        if storage := self._storage.get(source):
            self._storage[tensor] = storage
            storage.tensors.append(tensor)
        return memref

    def allocate(self, tensor: Value, sizes: Sequence[int | Value]) -> Value:
        """A temporary for `tensor`. Only the sizes that its type leaves open are looked at."""
        type = tensor.typed(TensorType)
        wanted = (given if static is None else static for static, given in zip(type.shape, sizes, strict=True))
        return self.own(tensor, emit_cast(self, allocate(self, list(wanted), type.element), buffer_for(tensor)))

    def contiguous(self, tensor: Value) -> Value:
        return self[tensor] if self[tensor].type == buffer_for(tensor) else emit_duplicate(self, self[tensor])

    def returned(self, tensor: Value) -> Value:
        """A result never lies in an argument or a constant."""
        return self.contiguous(tensor) if tensor in self._storage else emit_duplicate(self, self[tensor])

    def updated(self, op: Operation, destination: Value) -> Value:
        """Memory that holds `destination`, for `op` to change into its result."""
        if self._may_overwrite(op, destination):
            return self.share(op.result, destination, self[destination])
        return self.own(op.result, self._private_copy(destination))

    def overlap(self, first: Value, second: Value) -> bool:
        return first in self._storage and self._storage[first] is self._storage.get(second)

    def handed_over(self, op: Operation) -> list[Value]:
        """The operands of control flow, with each tensor in a whole temporary that is now the receiver's alone."""
        taken: set[_Storage] = set()

        def take(tensor: Value) -> Value:
            storage = self._storage.get(tensor)
            if storage and storage.memref is self[tensor] and storage not in taken and self._may_overwrite(op, tensor):
                taken.add(storage)
                return storage.memref
            return self._private_copy(tensor)

        return [take(operand) if is_tensor(operand) else self[operand] for operand in op.operands]

    def elementwise(self, op: Operation, name: str) -> Replacement:
        """The scalar operation `name`, at each element."""
        sizes = emit_sizes(self, self[next(filter(is_tensor, op.operands))])
        outputs = [self.allocate(result, sizes) for result in op.results]

        def body(*elements: Value) -> list[Value]:
            types = [element_of(result.type) for result in op.results]
            return self.op(name, elements[: len(op.operands)], types, **op.attributes).results

        emit_elementwise(self, self.operands(op), outputs, body)
        return outputs

    def _private_copy(self, tensor: Value) -> Value:
        if tensor.made_by("tensor.empty"):
            return allocate(self, emit_sizes(self, self[tensor]), element_of(tensor.type))
        return emit_duplicate(self, self[tensor])

    def _may_overwrite(self, op: Operation, tensor: Value) -> bool:
        storage, nesting = self._storage.get(tensor), self._nesting
        if storage is None or storage.loop is not nesting.loop_around(op):
            return False
        readers = {other: self._readers[other] for other in storage.tensors}
        storage.tensors = [t for t, ops in readers.items() if ops and nesting.start[ops[-1]] > nesting.start[op]]
        later = (reader for other in storage.tensors for reader in readers[other][::-1])
        return not any(nesting.runs_after(reader, op) and not _puts_back(reader, op, tensor) for reader in later)


def _puts_back(insertion: Operation, update: Operation, part: Value) -> bool:
    """Whether it inserts the update's result just where `part` came from, and so never reads what was there."""
    if insertion.name != "tensor.insert_slice" or not (extraction := part.made_by("tensor.extract_slice")):
        return False
    is_same_place = insertion.operands[1:] == extraction.operands and insertion.attributes == extraction.attributes
    return is_same_place and [insertion.source] == update.results


def is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType)


def has_tensors(op: Operation) -> bool:
    return any(map(is_tensor, (*op.operands, *op.results)))


def buffer_for(tensor: Value) -> MemRefType:
    return MemRefType(shape_of(tensor.type), element_of(tensor.type))


def buffer_type(type: Type) -> Type:
    return MemRefType(type.shape, type.element) if isinstance(type, TensorType) else type


@RULES("linalg.generic")
def _generic(rw: Bufferizer, op: Operation) -> Replacement:
    generic, results = GenericOp.of(op), list[Value]()
    used = used_in(generic.body.operations)
    outputs = [rw[output] for output in generic.outputs]
    for at, (output, map) in enumerate(zip(generic.outputs, generic.output_maps, strict=True)):
        if is_tensor(output):
            outputs[at] = rw.allocate(op.results[len(results)], emit_sizes(rw, rw[output]))
            results.append(outputs[at])
            is_overwritten = generic.output_elements[at] not in used and map.permutation is not None
            if not is_overwritten and not output.made_by("tensor.empty"):
                emit_copy(rw, rw[output], outputs[at])
    inputs = [rw[operand] for operand in generic.inputs]
    rw.grouped(op.name, [inputs, outputs], [], [[rw.copy_block(generic.body)]], **op.attributes)
    return results


@RULES("scf.for", "scf.while", "scf.if", "scf.index_switch", "scf.yield", "scf.condition")
def _control_flow(rw: Bufferizer, op: Operation) -> Replacement:
    """It passes memrefs, which `carried` then takes out."""
    operands = rw.handed_over(op)
    regions = [[rw.copy_block(block) for block in region] for region in op.regions]
    results = rw.op(op.name, operands, [buffer_type(result.type) for result in op.results], regions, **op.attributes)
    return [rw.own(old, new) if is_tensor(old) else new for old, new in zip(op.results, results.results, strict=True)]


@RULES("func.return")
def _return(rw: Bufferizer, op: Operation) -> Replacement:
    return rw.op(op.name, [rw.returned(v) if is_tensor(v) else rw[v] for v in op.operands]).results


@RULES("vector.transfer_read", "vector.gather")
def _vector_read(rw: Bufferizer, op: Operation) -> Replacement:
    return rw.copy(op).results


@RULES("vector.transfer_write")
def _transfer_write(rw: Bufferizer, op: Operation) -> Replacement:
    _write_into(rw, op, target := rw.updated(op, op.operands[1]))
    return target


@RULES("vector.mask")
def _masked_write(rw: Bufferizer, op: Operation) -> Replacement:
    """Its region holds one operation, so any copy of the destination stands before it."""
    if (write := op.body.operations[0]).name != "vector.transfer_write":
        raise op.error("on tensors, vector.mask is supported only around a transfer; remove it")
    target = rw.updated(op, write.operands[1])
    rw.op(op.name, rw.operands(op), [], [rw.region([], lambda: _write_into(rw, write, target), "vector.yield")])
    return target


def _write_into(rw: Bufferizer, write: Operation, target: Value) -> None:
    vector, _, indices, mask = ([rw[value] for value in group] for group in write.groups)
    rw.grouped(write.name, [vector, [target], indices, mask], **write.attributes)


@RULES("bufferization.to_tensor")
def _to_tensor(rw: Bufferizer, op: Operation) -> Replacement:
    """The tensor must not follow later changes to the memref."""
    return rw.own(op.result, emit_duplicate(rw, rw[op.source]))


@RULES("bufferization.to_buffer", "bufferization.clone")
def _to_buffer(rw: Bufferizer, op: Operation) -> Replacement:
    type = op.result.typed(MemRefType)
    copy = emit_cast(rw, emit_duplicate(rw, rw[op.source]), replace(type, memory_space=""))
    return rw.value("memref.memory_space_cast", [copy], type) if type.memory_space else copy


@RULES("bufferization.materialize_in_destination")
def _materialize(rw: Bufferizer, op: Operation) -> Replacement:
    if op.results:
        return rw.own(op.result, emit_cast(rw, emit_duplicate(rw, rw[op.source]), buffer_for(op.result)))
    emit_copy(rw, *rw.operands(op))
    return None


@RULES("bufferization.dealloc", "bufferization.dealloc_tensor")
def _dealloc(rw: Bufferizer, op: Operation) -> Replacement:
    """The results say who must free a buffer, and nobody must."""
    return [rw.constant(0, result.type) for result in op.results]
