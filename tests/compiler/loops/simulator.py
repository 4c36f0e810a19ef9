"""Runs a transformed kernel one invocation at a time, and fails on a race or on an access outside a memref.

A device hides both: it may happen to run the invocations in a harmless order, and it ignores stray reads.
A memref here is an array of places in its memory, so that NumPy's indexing does the work of the views.
"""

import itertools
import operator
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from spvbin.abi.types import I1, VectorType
from spvbin.compiler.ir.combining import combiner
from spvbin.compiler.passes.outline.barriers import launches_that_wait
from spvbin.compiler.passes.outline.steps import HostFunction


class Memory:
    def __init__(self, values):
        self.values = values
        self.writers = {}
        self.readers = {}
        self.updaters = {}


class View(NamedTuple):
    memory: Memory
    places: np.ndarray
    offset: int = 0

    def place(self, indices):
        inside = all(0 <= index < size for index, size in zip(indices, self.places.shape, strict=True))
        assert inside, f"{indices} is outside {self.places.shape}"
        return int(self.places[tuple(indices)])


def simulate(function, arguments, groups):
    """Runs a `gpu.func`, or a host function with every launch on this grid.

    Arrays of `int32`, which may be slices of larger ones, are updated in place.
    """
    values = dict(zip(function.body.arguments, map(_argument, arguments), strict=True))
    if function.name == "gpu.func":
        _dispatch(function.body, values, groups, function["known_block_size"], (0, 0))
    else:
        assert not list(_Host(function, values, groups).run(function.body, []))


def _dispatch(body, values, groups, size, turn):
    """`turn` counts the barriers between dispatches so far, and the dispatches."""
    threads = list(itertools.product(*map(range, size)))
    for group in itertools.product(*map(range, groups)):
        shared = {}
        running = [_Invocation(values, groups, group, thread, shared, turn).run(body, []) for thread in threads]
        while barriers := {next(invocation, None) for invocation in running} - {None}:
            assert len(barriers) == 1, "the invocations wait at different barriers"


def _argument(value):
    if not isinstance(value, np.ndarray):
        return value
    whole = (value if value.base is None else value.base).reshape(-1)
    offset = (value.ctypes.data - whole.ctypes.data) // 4
    return _strided(Memory(whole), offset, value.shape, [stride // 4 for stride in value.strides])


def _strided(memory, offset, sizes, strides):
    places = np.arange(len(memory.values), dtype=np.int64)[offset:]
    return View(memory, as_strided(places, sizes, [8 * stride for stride in strides]), offset)


def _unsigned(number):
    return number & 0xFFFFFFFF


def _signed(number):
    return _unsigned(number + 2**31) - 2**31


_ARITHMETIC = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "shli": operator.lshift,
    "shrsi": operator.rshift,
    "shrui": lambda a, b: _unsigned(a) >> b,
    "floordivsi": operator.floordiv,
    "divsi": lambda a, b: (a - np.fmod(a, b)) // b,
    "remsi": np.fmod,
    "extui": lambda a: a,
    "trunci": lambda a: a,
    "ceildivsi": lambda a, b: -(-a // b),
    "divui": lambda a, b: _unsigned(a) // _unsigned(b),
    "remui": lambda a, b: _unsigned(a) % _unsigned(b),
    "ceildivui": lambda a, b: -(-_unsigned(a) // _unsigned(b)),
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "minui": lambda a, b: np.minimum(_unsigned(a), _unsigned(b)),
    "maxui": lambda a, b: np.maximum(_unsigned(a), _unsigned(b)),
    "select": np.where,
    "index_cast": lambda a: a,
    "index_castui": lambda a: a,
}


class _Invocation:
    def __init__(self, values, groups, group, thread, shared, turn):
        self.values = dict(values)
        self.ids = {"gpu.grid_dim": groups, "gpu.block_id": group, "gpu.thread_id": thread}
        self.group, self.thread, self.shared, self.turn = group, thread, shared, turn
        self.barriers_passed = self.reductions_passed = 0

    def run(self, block, arguments):
        """A generator, which pauses at each barrier."""
        self.values.update(zip(block.arguments, arguments, strict=False))
        for op in block.operations:
            operands = [self.values[operand] for operand in op.operands]
            if op is block.terminator:
                return operands
            if op.name == "gpu.barrier":
                self.barriers_passed += 1
                yield op
            elif op.name == "gpu.all_reduce":
                (parts := self.shared.setdefault((op, self.reductions_passed), [])).extend(operands)
                self.reductions_passed += 1
                yield op
                self.values[op.result] = _signed(int(reduce(_ARITHMETIC[combiner(op["op"])], parts)))
            elif op.name == "scf.if":
                region = op.regions[0 if operands[0] else 1]
                results = (yield from self.run(region[0], [])) if region else []
                self.values.update(zip(op.results, results, strict=True))
            elif op.name == "scf.for":
                carried = operands[3:]
                for index in range(*(map(_unsigned, operands[:3]) if op.get("unsignedCmp") else operands[:3])):
                    carried = yield from self.run(op.body, [index, *carried])
                self.values.update(zip(op.results, carried, strict=True))
            elif op.name == "scf.while":
                while (passed := (yield from self.run(op.body, operands)))[0]:
                    operands = yield from self.run(op.blocks[1], passed[1:])
                self.values.update(zip(op.results, passed[1:], strict=True))
            elif op.name == "arith.select" and isinstance(operands[1], View):
                self.values[op.result] = operands[1 if operands[0] else 2]
            elif op.name.startswith("arith."):
                self.values[op.result] = self.compute(op, operands)
            else:
                self.values.update(zip(op.results, self.perform(op, operands), strict=True))

    def compute(self, op, operands):
        type = op.result.type
        shape = type.shape if isinstance(type, VectorType) else ()
        if op.name == "arith.constant":
            return np.resize(np.array(op["value"].values), shape) if shape else op["value"].value
        if op.name == "arith.cmpi":
            compare = getattr(operator, op["predicate"][-2:])
            result = compare(*(map(_unsigned, operands) if op["predicate"][0] == "u" else operands))
        else:
            result = _ARITHMETIC[op.name.removeprefix("arith.")](*operands)
        result = result & 1 if getattr(type, "element", type) == I1 else _signed(result)
        return result if shape else int(result)

    def perform(self, op, operands):
        match op.name, operands:
            case name, _ if name in self.ids:
                return [self.ids[name]["xyz".index(op["dimension"])]]
            case "memref.alloc" | "memref.alloca", _:
                shape = [operands.pop(0) if size is None else size for size in op.result.type.shape]
                places = np.arange(np.prod(shape, dtype=int)).reshape(shape)
                fresh = View(Memory(np.full(places.size, -99999)), places)
                return [self.shared.setdefault(op, fresh) if op.result.type.memory_space else fresh]
            case "math.absi", [number]:
                return [_signed(abs(number))]
            case "math.ctlz", [number]:
                return [32 - _unsigned(number).bit_length()]
            case "ub.poison", _:
                return [None]
            case "memref.dim", [view, axis]:
                return [view.places.shape[axis]]
            case "memref.extract_strided_metadata", [view]:
                return [view, view.offset, *view.places.shape, *(s // 8 for s in view.places.strides)]
            case "memref.load", [view, *indices]:
                return [self.load(view, indices)]
            case "memref.store", [value, view, *indices]:
                self.store(value, view, indices)
            case "memref.atomic_rmw", [value, view, *indices]:
                return [self.update(_ARITHMETIC[combiner(op["kind"])], value, view, indices)]
            case "vector.transfer_read", [view, *indices, _]:
                lanes = _lanes(op, op.result.type.shape, indices)
                return [np.array([self.load(view, at) for at in lanes]).reshape(op.result.type.shape)]
            case "vector.transfer_write", [vector, view, *indices]:
                for value, at in zip(vector.flat, _lanes(op, vector.shape, indices), strict=True):
                    self.store(value, view, at)
            case "vector.broadcast", [scalar]:
                return [np.full(op.result.type.shape, scalar, np.int64)]
            case "vector.from_elements", _:
                return [np.array(operands, np.int64).reshape(op.result.type.shape)]
            case "vector.shuffle", _:
                return [np.concatenate(operands)[list(op["mask"])]]
            case "vector.extract", [vector]:
                return [int(vector[op["static_position"]])]
            case _:
                raise NotImplementedError(op.name)
        return []

    def load(self, view, indices):
        place, memory = view.place(indices), view.memory
        self.check([memory.writers, memory.updaters], place)
        memory.readers.setdefault(place, set()).add(self.moment)
        return int(memory.values[place])

    def store(self, value, view, indices):
        place, memory = view.place(indices), view.memory
        self.check([memory.writers, memory.readers, memory.updaters], place)
        memory.writers[place] = [self.moment]
        memory.values[place] = value

    def update(self, combine, value, view, indices):
        place, memory = view.place(indices), view.memory
        self.check([memory.writers, memory.readers], place)
        memory.updaters.setdefault(place, set()).add(self.moment)
        old = int(memory.values[place])
        memory.values[place] = _signed(combine(old, value))
        return old

    @property
    def moment(self):
        return self.turn, self.group, self.thread, self.barriers_passed

    def check(self, rivals, place):
        for turn, group, thread, barriers_passed in (moment for kind in rivals for moment in kind.get(place, ())):
            ordered = group == self.group and (thread == self.thread or barriers_passed < self.barriers_passed)
            assert turn[0] < self.turn[0] or (turn == self.turn and ordered), (
                f"{group, thread} and {self.group, self.thread} race at element {place}"
            )


class _Host(_Invocation):
    """Dispatches overlap unless the program has a barrier between them."""

    def __init__(self, function, values, groups):
        super().__init__(values, groups, None, None, {}, (0, 0))
        self.groups, self.waiting = groups, launches_that_wait(HostFunction(function))

    def perform(self, op, operands):
        if op.name != "gpu.launch":
            return super().perform(op, operands)
        self.turn = self.turn[0] + (op in self.waiting), self.turn[1] + 1
        _dispatch(op.body, self.values, self.groups, operands[3:], self.turn)
        return []

    def load(self, view, indices):
        return int(view.memory.values[view.place(indices)])


def _lanes(transfer, shape, indices):
    for lane in np.ndindex(shape):
        steps = dict(zip(transfer["permutation_map"].projection, lane, strict=True))
        yield [index + steps.get(axis, 0) for axis, index in enumerate(indices)]
