"""The kinds by which reductions and atomic updates combine numbers."""

from __future__ import annotations

from math import inf, nan

from spvbin.abi.types import I32, FloatType, Type, scalar_of
from spvbin.errors import SpvbinError

_SHORT_KINDS = {"maxs": "maxsi", "maxu": "maxui", "mins": "minsi", "minu": "minui"}
_UNTYPED_KINDS = ("add", "mul", "and", "or", "xor")


def combiner(kind: str, type: Type = I32) -> str:
    """The name in `arith` of a kind, as any dialect spells it. `type` matters only if the spelling leaves it open."""
    if kind in _UNTYPED_KINDS:
        return kind + ("f" if isinstance(scalar_of(type), FloatType) else "i")
    return _SHORT_KINDS.get(kind, kind)


def atomic_kind(kind: str) -> str:
    """A kind as `memref.atomic_rmw` spells it."""
    return next((short for short, name in _SHORT_KINDS.items() if name == kind), kind)


def neutral(kind: str, type: Type) -> float:
    """The number that changes nothing when it is combined."""
    sign_bit = 1 << scalar_of(type).width - 1
    numbers = {
        **dict.fromkeys(("addi", "ori", "xori", "maxui"), 0),
        **dict.fromkeys(("muli", "mulf"), 1),
        **dict.fromkeys(("andi", "minui"), -1),
        **dict.fromkeys(("minnumf", "maxnumf"), nan),
        "addf": -0.0,
        "maxsi": -sign_bit,
        "minsi": sign_bit - 1,
        "maximumf": -inf,
        "minimumf": inf,
    }
    if (name := combiner(kind, type)) not in numbers:
        raise SpvbinError(f"'{kind}' is not a reduction: its result would depend on the order of the iterations")
    return numbers[name]
