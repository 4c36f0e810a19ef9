"""Says on each float operation, in MLIR's `fastmath` flags, what the kernel's mode allows.

By default that is `contract`, on each product and sum that may become one `math.fma`:

    %p = arith.mulf %a, %b : f32      %p = arith.mulf %a, %b fastmath<contract> : f32
    %r = arith.addf %p, %c : f32      %r = arith.addf %p, %c fastmath<contract> : f32

The choice is made on the source's own code, so every copy that tiling makes of it rounds alike. `fma.form_fma` acts on
it much later, and the passes between see plain sums. `spvbin.fast_math` allows all else, and leaves fusing to the
driver. `spvbin.strict_float` takes away `contract` and `reassoc`, and keeps in order the float sums of parallel loops
and of atomic updates, which are otherwise free.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator

from spvbin.abi.types import FloatType, VectorType
from spvbin.compiler.ir.core import Operation, Value, used_in
from spvbin.compiler.ir.effects import ATOMICS, READS, is_pure
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.private import FAST_MATH, PARALLEL, PRECISE, STRICT_FLOAT, UNORDERED
from spvbin.compiler.ir.rewriter import Replacement, Rewriter

_FAST = frozenset(("nnan", "ninf", "nsz", "arcp", "afn", "reassoc"))
_WITHOUT_FLAGS = ("arith.bitcast", "arith.fptosi", "arith.fptoui")


def set_float_flags(function: Operation, *, strict: bool, fast: bool) -> Operation:
    """`strict` and `fast` give the mode of a function that has none of its own."""
    if function.get(STRICT_FLOAT) or function.get(FAST_MATH):
        strict, fast = bool(function.get(STRICT_FLOAT)), bool(function.get(FAST_MATH))
    if strict and fast:
        raise function.error("fast math and strict floats exclude each other; choose one")
    if strict:
        flags = {op: _flags(op) - {"contract", "reassoc"} for op in function.walk() if _flags(op)}
    elif fast:
        flags = {op: _flags(op) | _FAST for op in function.walk() if _takes_flags(op)}
    else:
        flags = {op: _flags(op) | {"contract"} for pair in _contractions(function) for op in pair}
    flagged = _Flagger(function, flags).run()
    used = used_in([flagged])
    for op in flagged.walk():
        if strict and any(isinstance(result.type, FloatType) for result in op.results):
            op.attributes.pop(PARALLEL, None)
        elif function.name == "func.func" and op.get("kind") == "addf" and op.name in ATOMICS and op.result not in used:
            op.attributes[UNORDERED] = True
    if strict or fast:
        flagged.attributes[STRICT_FLOAT if strict else FAST_MATH] = True
    return flagged


def keep_roundings(function: Operation) -> Operation:
    """Drivers drop a narrowing that a widening follows. With a rounding mode, it is spelled out and stays."""
    sources = (op.source.made_by("arith.truncf") for op in function.walk() if op.name == "arith.extf")
    narrowings = {op for op in sources if op and not op.get("roundingmode")}
    if function.get(FAST_MATH) or not narrowings:
        return function
    copy = Rewriter(function).run()
    for before, after in zip(function.walk(), copy.walk(), strict=True):
        if before in narrowings:
            after.attributes["roundingmode"] = "to_nearest_even"
    return copy


class _Flagger(Rewriter):
    def __init__(self, function: Operation, flags: dict[Operation, frozenset[str]]) -> None:
        super().__init__(function)
        self.flags = flags

    def rewrite(self, op: Operation) -> Replacement:
        copy = self.copy(op)
        if self.flags.get(op):
            copy.attributes["fastmath"] = self.flags[op]
        elif op in self.flags:
            del copy.attributes["fastmath"]
        return copy.results


def _flags(op: Operation) -> frozenset[str]:
    return frozenset(op.get("fastmath", ()))


def _takes_flags(op: Operation) -> bool:
    if not op.name.startswith(("arith.", "math.", "vector.reduction")) or op.name in _WITHOUT_FLAGS or not op.operands:
        return False
    type = op.left.type
    return isinstance(type.element if isinstance(type, VectorType) else type, FloatType)


def _contractions(function: Operation) -> Iterator[tuple[Operation, Operation]]:
    """Each product, with its sum, that nothing else can tell was never rounded.

    So it has one use, however often it is written: `a * b - floor(a * b)` stays below 1. And it does not meet another
    product, unless both are squares: `a * b - c * d` is zero where the two are equal.
    """
    operations = list(function.walk())
    if not any(op.name == "arith.mulf" for op in operations):
        return
    numbers = _number_values(operations)
    uses = Counter(numbers[operand] for op in operations for operand in op.operands)

    def is_square(value: Value) -> bool:
        return bool((op := value.made_by("arith.mulf")) and numbers[op.left] == numbers[op.right])

    for op in operations:
        if op.name not in ("arith.addf", "arith.subf"):
            continue
        if all(map(_is_scaled, op.operands)) and not (op.name == "arith.addf" and all(map(is_square, op.operands))):
            continue
        for term in op.operands[::-1]:
            product = term.made_by("arith.mulf")
            if product and product.get(PRECISE):
                continue
            if product and uses[numbers[term]] == 1 and None in map(constant_of, product.operands):
                yield product, op
                break


def _is_scaled(value: Value) -> bool:
    """Whether it is a product, perhaps negated."""
    while negation := value.made_by("arith.negf"):
        value = negation.source
    return value.made_by("arith.mulf") is not None


def _number_values(operations: list[Operation]) -> dict[Value, int]:
    """The same number for values that may be the same: unlike `simplify`, this takes two loads alike for one."""
    numbers: dict[Value, int] = {}
    known: dict[Hashable, int] = {}
    for op in operations:
        operands = [numbers.setdefault(operand, len(numbers)) for operand in op.operands]
        attributes = repr(sorted((name, value) for name, value in op.attributes.items() if name != "fastmath"))
        key = (op.name, attributes, *(sorted(operands) if op.name in ("arith.addf", "arith.mulf") else operands))
        for at, result in enumerate(op.results):
            numbers[result] = known.setdefault((key if is_pure(op) or op.name in READS else op, at), len(numbers))
    return numbers
