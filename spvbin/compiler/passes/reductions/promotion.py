"""Turns the accumulators that a loop keeps in memory into values that it carries.

    scf.for %i {                          %sum, %changed = scf.for %i iter_args(%out[0], false) { ... }
      scf.if %c { %out[0] += ... }   ->   scf.if %changed { %out[0] = %sum }
    }

`in_registers` does so for the elements that every iteration accesses. This adds those under branches, atomic sums at
one place, and the element that each iteration leaves for the next, as in `out[i] = out[i - 1] + x[i]`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import combinations

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import I1, ScalarType
from spvbin.compiler.analysis.accesses import Memories, Memory
from spvbin.compiler.analysis.uniformity import varying
from spvbin.compiler.ir.accessors import ForLoop, MemoryAccess
from spvbin.compiler.ir.attributes import REASSOC
from spvbin.compiler.ir.combining import neutral
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in, used_in
from spvbin.compiler.ir.indexing import as_expr, compute, replaced, slope, values_in
from spvbin.compiler.ir.private import UNORDERED
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.reductions.keys import with_carried_keys
from spvbin.compiler.passes.reductions.partials import load_if_exists, mark_like
from spvbin.compiler.passes.reductions.restarts import with_nan_restarts
from spvbin.compiler.passes.tile.band import Band, holder_of
from spvbin.compiler.passes.tile.registers import Address, are_apart, in_registers
from spvbin.compiler.passes.tile.unroll import unroll_short_loops

_MAX_ELEMENTS = 16


def with_carried_accumulators(band: Band, memories: Memories) -> Band:
    """A copy of the band, in which loops carry as much as they can."""
    return carry_accumulators(in_registers(band, unroll_short_loops(band.body), memories), memories)


def carry_accumulators(band: Band, memories: Memories) -> Band:
    """For a band that `in_registers` gave."""
    loops = [op for op in band.body.walk() if op.name == "scf.for"]
    if any(fixed_elements(loop, memories) or _recurrences(loop, memories) for loop in loops):
        band = band.with_body(_Carrier(band.body, memories).run().body, memories.facts)
    return with_nan_restarts(with_carried_keys(band, memories), memories)


def _address(op: Operation) -> Address:
    memref, indices, _ = MemoryAccess.of(op)
    return memref, *indices


def _by_memory(loop: Operation, memories: Memories) -> list[list[Operation]]:
    """The accesses to each memory that the loop writes, if they all name the same memref from outside it."""
    groups: defaultdict[Memory, list[Operation]] = defaultdict(list)
    for access in memories.accesses([loop]):
        for memory in access.memories:
            groups[memory].append(access.op)
    local, (_, written) = defined_in([loop]), memories.touched(loop)

    def is_plain(op: Operation, first: Operation) -> bool:
        if op.name not in ("memref.load", "memref.store", "memref.atomic_rmw"):
            return False
        memref, *_ = _address(op)
        is_scalar = isinstance(memref.typed(MemRefType).element, ScalarType)
        return is_scalar and memref is _address(first)[0] and memref not in local and memories.is_injective(memref)

    return [ops for memory, ops in groups.items() if memory in written and all(is_plain(op, ops[0]) for op in ops)]


def fixed_elements(loop: Operation, memories: Memories) -> dict[Operation, Address]:
    """The accesses to the memories that the loop uses only at places that never change."""
    local, used = defined_in([loop]), used_in([loop])
    found: dict[Operation, Address] = {}
    hidden = {inner for op in loop.walk() if op.regions and op.name not in ("scf.for", "scf.if") for inner in op.walk()}

    def is_sum(op: Operation) -> bool:
        is_free = op.get("kind") == "addi" or (op.get("kind") == "addf" and UNORDERED in op.attributes)
        return is_free and op.result not in used

    def is_beside(load: Operation, others: Iterable[Operation]) -> bool:
        """Whether it reads a moving element that is never one of theirs, as `x[j]` does beside `x[i]` for `j < i`."""
        if load.name != "memref.load" or local.isdisjoint(load.operands):
            return False
        with (facts := memories.facts).at(load):
            pairs = (zip(_address(load)[1:], _address(op)[1:], strict=True) for op in others)
            gaps = ([facts[ours] - facts[theirs] for ours, theirs in axes] for axes in pairs)
            return all(any(facts.proves(gap - 1) or facts.proves(-gap - 1) for gap in axes) for axes in gaps)

    for accesses in _by_memory(loop, memories):
        still = [op for op in accesses if local.isdisjoint(_address(op))]
        if any(op.name != "memref.load" for op in still) and len(accesses) <= _MAX_ELEMENTS:
            accesses = [op for op in accesses if not is_beside(op, still)]
        addresses = set(map(_address, accesses))
        is_uniform = all(map(is_sum, accesses)) or all(op.name != "memref.atomic_rmw" for op in accesses)
        is_fixed = len(addresses) <= _MAX_ELEMENTS and all(map(local.isdisjoint, addresses))
        apart = (are_apart(*pair, memories.facts) for pair in combinations(addresses, 2))
        if is_uniform and is_fixed and hidden.isdisjoint(accesses) and all(apart):
            found |= {op: _address(op) for op in accesses}
    return found


def _recurrences(loop: Operation, memories: Memories) -> dict[Operation, Operation]:
    """The loads of what the iteration before has stored, each with that store, which depends on it."""
    counter, local, facts = ForLoop.of(loop).counter, defined_in(loop.body.operations), memories.facts
    found: dict[Operation, Operation] = {}
    for accesses in _by_memory(loop, memories):
        store, *others = (op for op in accesses if op.name != "memref.load")
        if others or store.name != "memref.store" or store not in loop.body.operations:
            continue
        places = list(map(facts.expanded, _address(store)[1:]))
        if local.union(loop.body.arguments[1:]).isdisjoint(values_in(*places)) and any(
            slope(p, counter) for p in places
        ):
            earlier = [replaced(place, {counter: as_expr(counter) - 1}) for place in places]
            loads = (op for op in accesses if op.results and op in loop.body.operations)
            loads = (load for load in loads if list(map(facts.expanded, _address(load)[1:])) == earlier)
            found |= {load: store for load in loads if store.operands[0] in varying(loop.body, load.results)}
    return found


class _Carrier(Rewriter):
    def __init__(self, body: Block, memories: Memories) -> None:
        super().__init__(holder_of(body))
        self.memories = memories
        self.accesses: dict[Operation, Address] = {}
        self.contents: dict[Address, tuple[Value, Value]] = {}
        """What each element holds, and whether it has been stored."""
        self.carried: dict[Operation, Value] = {}

    def rewrite(self, op: Operation) -> Replacement:
        if op in self.carried:
            return self.carried[op]
        if address := self.accesses.get(op):
            return self._access(op, address)
        if op.name == "scf.for":
            return self._loop(op)
        return self._branch(op) if op.name == "scf.if" and self._inside(op) else self.copy(op).results

    def _access(self, op: Operation, address: Address) -> Replacement:
        old, _ = self.contents[address]
        if op.name != "memref.load":
            new = self[op.operands[0]]
            flags = {"fastmath": REASSOC} if op.get("kind") == "addf" else {}
            new = self.value(f"arith.{op['kind']}", [old, new], None, **flags) if op.results else new
            self.contents[address] = new, self.constant(True, I1)
        return old if op.results else None

    def _inside(self, op: Operation) -> list[Address]:
        return list(dict.fromkeys(self.accesses[inner] for inner in op.walk() if inner in self.accesses))

    def _state(self, addresses: Sequence[Address]) -> list[Value]:
        return [value for address in addresses for value in self.contents[address]]

    def _take(self, addresses: Sequence[Address], values: Sequence[Value]) -> Sequence[Value]:
        """The last values are the elements' state. Returns the others."""
        count = len(values) - 2 * len(addresses)
        self.contents.update(zip(addresses, zip(values[count::2], values[count + 1 :: 2], strict=True), strict=True))
        return values[:count]

    def _branch(self, op: Operation) -> Sequence[Value]:
        addresses = self._inside(op)
        before = self._state(addresses)

        def side(region: Sequence[Block]) -> list[Value]:
            self._take(addresses, before)
            return [*(self.inline(region[0]) if region else ()), *self._state(addresses)]

        return self._take(addresses, self.if_(self[op.condition], *(partial(side, region) for region in op.regions)))

    def _loop(self, op: Operation) -> Sequence[Value]:
        new = {one: at for one, at in fixed_elements(op, self.memories).items() if one not in self.accesses}
        kinds = {address: one.get("kind") for one, address in new.items()}
        self.accesses |= new
        for address, kind in kinds.items():
            element = address[0].typed(MemRefType).element
            first = (
                self.constant(neutral(kind, element), element)
                if kind
                else load_if_exists(self, list(map(self.__getitem__, address)))
            )
            self.contents[address] = first, self.constant(False, I1)
        addresses, recurrences = self._inside(op), _recurrences(op, self.memories)
        parts = ForLoop.of(op, self.operands(op))
        start = {parts.counter: as_expr(ForLoop.of(op).lower)}
        firsts = []
        for memref, *indices in map(_address, recurrences):
            places = (replaced(self.memories.facts.expanded(index), start) for index in indices)
            firsts.append(
                load_if_exists(self, [self[memref], *(compute(self, place, self.__getitem__) for place in places)])
            )

        def body(counter: Value, *values: Value) -> list[Value]:
            own = self._take(addresses, values)
            self.carried.update(zip(recurrences, own[len(op.results) :], strict=True))
            yielded = self.inline(op.body, [counter, *own[: len(op.results)]])
            return [*yielded, *(self[store.operands[0]] for store in recurrences.values()), *self._state(addresses)]

        results = self.for_(
            parts.lower, parts.upper, parts.step, [*parts.initial, *firsts, *self._state(addresses)], body
        )
        mark_like(self.block.operations[-1], op)
        results = list(self._take(addresses, results))
        for address, kind in kinds.items():
            value, is_stored = self.contents.pop(address)
            self.if_(is_stored, partial(self._store, value, list(map(self.__getitem__, address)), kind))
        return results[: len(op.results)]

    def _store(self, value: Value, address: Sequence[Value], kind: str | None) -> None:
        if kind:
            self.op("memref.atomic_rmw", [value, *address], [value.type], kind=kind, **{UNORDERED: True})
        else:
            self.op("memref.store", [value, *address])
