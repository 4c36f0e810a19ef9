"""Atomic updates: one instruction where Vulkan has it, and a compare-and-swap loop elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import F32, F64, I32, FloatType, IntegerType, ScalarType, Type, size_bytes
from spvbin.compiler.ir.accessors import MemoryAccess
from spvbin.compiler.ir.combining import combiner
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.indexing import materialize
from spvbin.compiler.ir.rewriter import Replacement
from spvbin.compiler.ir.terms import Term
from spvbin.compiler.passes.flatten.flattener import RULES, Flattener
from spvbin.errors import SpvbinError, warn

Update = Callable[[Value], Value]

_INTEGER_KINDS = {"addi", "andi", "ori", "xori", "maxs", "maxu", "mins", "minu", "assign"}
_FLOAT_CAPABILITIES = {
    "addf": "AtomicFloat{}AddEXT",
    "maxnumf": "AtomicFloat{}MinMaxEXT",
    "minnumf": "AtomicFloat{}MinMaxEXT",
}


@RULES("memref.atomic_rmw")
def _atomic_rmw(rw: Flattener, op: Operation) -> Replacement:
    updated, (operand, *_), kind = MemoryAccess.of(op), rw.operands(op), op["kind"]
    view, place = rw.view(updated.memref), rw.place(updated)

    def update(old: Value) -> Value:
        return operand if kind == "assign" else rw.arith(combiner(kind), old, operand)

    def access(memory: Value) -> list[Value]:
        if kind == "assign" and operand.type in (F32, F64) and memory.typed(MemRefType).space is Space.BUFFER:
            bits = _to_word(rw, operand)
            at = [materialize(rw, expr) for expr in place]
            return [Term(rw, rw.value("spvbin.atomic", [memory, *at, bits], bits.type, kind=kind)).as_float.value]
        if not _is_native(rw, kind, operand.type, memory):
            return [_apply(rw, memory, place, operand.type, update)]
        at = [materialize(rw, expr) for expr in place]
        return [rw.value("spvbin.atomic", [memory, *at, operand], operand.type, kind=kind)]

    return rw.on_memory(view, access)


@RULES("memref.generic_atomic_rmw")
def _generic_atomic_rmw(rw: Flattener, op: Operation) -> Replacement:
    view, place = rw.view(op.source), rw.place(MemoryAccess.of(op))

    def update(old: Value) -> Value:
        return rw.inline(op.body, [old])[0]

    return rw.on_memory(view, lambda memory: [_apply(rw, memory, place, op.result.type, update)])


def _is_native(rw: Flattener, kind: str, type: Type, memory: Value) -> bool:
    space = memory.typed(MemRefType).space
    if not isinstance(type, ScalarType) or space is Space.PRIVATE or (space is Space.IMAGE and type != I32):
        return False
    if isinstance(type, FloatType):
        # Workgroup memory has one type, which is an integer if any update of it is a loop.
        return space is Space.BUFFER and _FLOAT_CAPABILITIES.get(kind, "").format(type.width) in rw.capabilities
    return type.width >= 32 and kind in _INTEGER_KINDS


def _apply(rw: Flattener, memory: Value, place: Sequence[AffineExpr], type: Type, update: Update) -> Value:
    """Put `update(old)` in place of the old value, and return the old value."""
    space = memory.typed(MemRefType).space
    if not isinstance(type, ScalarType):
        raise SpvbinError(f"an atomic update works on a scalar, not on {type}")
    if space is Space.IMAGE and (not isinstance(type, IntegerType) or type.width != 32):
        raise SpvbinError(f"Vulkan has atomic updates of 32-bit integer texels only, not of {type}")
    at = [materialize(rw, expr) for expr in place]
    if space is Space.PRIVATE:
        old = rw.value("spvbin.load", [memory, *at], type)
        rw.op("spvbin.store", [update(old), memory, *at])
        return old
    if type.width < 32 and space is Space.BUFFER:
        return _apply_within_word(rw, memory, at[0], type, update)
    word = IntegerType(max(type.width, 32))
    old = _compare_and_swap(rw, memory, at, word, lambda bits: _to_word(rw, update(_from_word(rw, bits, type))))
    return _from_word(rw, old, type)


def _apply_within_word(rw: Flattener, memory: Value, index: Value, type: ScalarType, update: Update) -> Value:
    """Vulkan has no atomics below 32 bits, so the whole word around the element is swapped."""
    whole, reason = memory.typed(MemRefType), f"an atomic update of {type} rewrites the 32-bit word around it"
    is_argument = not memory.definition  # The buffer of a result or of the temporaries has whole words.
    if is_argument and whole.parameters:
        warn(f"{reason}, so the application must bind whole words for %{memory.name}", rw.location)
    elif is_argument and whole.footprint().stop * size_bytes(type) % 4:
        raise SpvbinError(f"{reason}, so it needs a buffer of whole words; pad the memref or use 32-bit elements")
    per_word = 4 // size_bytes(type)
    lane = rw.value("arith.index_cast", [rw.arith("andi", index, per_word - 1)], I32)
    shift = rw.arith("muli", lane, 32 // per_word)

    def element_of(word: Value) -> Value:
        return _from_word(rw, rw.arith("shrui", word, shift), type)

    def update_word(word: Value) -> Value:
        old = element_of(word)
        change = rw.arith("xori", _to_word(rw, old), _to_word(rw, update(old)))
        return rw.arith("xori", word, rw.arith("shli", change, shift))

    return element_of(_compare_and_swap(rw, memory, [rw.arith("divui", index, per_word)], I32, update_word))


def _compare_and_swap(rw: Flattener, memory: Value, at: Sequence[Value], word: Type, update: Update) -> Value:
    def attempt(expected: Value) -> list[Value]:
        found = rw.value("spvbin.atomic", [memory, *at, update(expected), expected], word, kind="compare_exchange")
        return [rw.cmpi("ne", found, expected), found]

    first = rw.value("spvbin.atomic", [memory, *at], word, kind="load")
    return rw.while_([first], attempt, lambda found: [found])[0]


def _to_word(rw: Flattener, value: Value) -> Value:
    """An integer of at least 32 bits, whose lowest are those of `value`."""
    term = Term(rw, value)
    return (term.bits if term.is_float else term).widened().value


def _from_word(rw: Flattener, word: Value, type: ScalarType) -> Value:
    bits = Term(rw, word).to(IntegerType(type.width))
    return (bits.as_float if isinstance(type, FloatType) else bits).value
