"""MLIR's integer operations, on Python's unbounded integers."""

import math
from fractions import Fraction

import numpy as np

WIDTHS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "index": 32}


class Int:
    """A bit pattern, and its two readings."""

    def __init__(self, number, width):
        self.width = width
        self.u = int(number) % 2**width
        self.s = self.u - 2**width if self.u >= 2 ** (width - 1) else self.u
        self.digits = format(self.u, f"0{width}b")


def edges(type):
    width = WIDTHS[type]
    half, least = 2 ** (width // 2), 2 ** (width - 1)
    numbers = [0, 1, 2, 3, 7, 12, 64, half - 1, half, least - 2, least - 1, least, 0x5A3C96E1_B4D2780F]
    return sorted({Int(sign * number, width).s for number in numbers for sign in (1, -1)})


def wrapped(numbers, type):
    """As the signed array in which `type` is compared."""
    return np.array([Int(number, WIDTHS[type]).s for number in numbers], np.int64).astype(bool if type == "i1" else int)


def _power(a, b):
    if b.s >= 0:
        return pow(a.s, b.s, 2**a.width)
    return a.s ** (b.s % 2) if abs(a.s) == 1 else 0


UNARY = {
    "math.absi": lambda a: abs(a.s),
    "math.ctpop": lambda a: a.digits.count("1"),
    "math.ctlz": lambda a: a.width - len(a.digits.lstrip("0")),
    "math.cttz": lambda a: a.width - len(a.digits.rstrip("0")),
}
TOTAL = {
    "arith.addi": lambda a, b: a.s + b.s,
    "arith.subi": lambda a, b: a.s - b.s,
    "arith.muli": lambda a, b: a.s * b.s,
    "arith.andi": lambda a, b: a.s & b.s,
    "arith.ori": lambda a, b: a.s | b.s,
    "arith.xori": lambda a, b: a.s ^ b.s,
    "arith.minsi": lambda a, b: min(a.s, b.s),
    "arith.maxsi": lambda a, b: max(a.s, b.s),
    "arith.minui": lambda a, b: min(a.u, b.u),
    "arith.maxui": lambda a, b: max(a.u, b.u),
}
DIVISIONS = {
    "arith.divui": lambda a, b: math.floor(Fraction(a.u, b.u)),
    "arith.ceildivui": lambda a, b: math.ceil(Fraction(a.u, b.u)),
    "arith.remui": lambda a, b: a.u % b.u,
    "arith.divsi": lambda a, b: math.trunc(Fraction(a.s, b.s)),
    "arith.floordivsi": lambda a, b: math.floor(Fraction(a.s, b.s)),
    "arith.ceildivsi": lambda a, b: math.ceil(Fraction(a.s, b.s)),
    "arith.remsi": lambda a, b: abs(a.s) % abs(b.s) * (-1 if a.s < 0 else 1),
}
SHIFTS = {
    "arith.shli": lambda a, b: a.u * 2**b.u,
    "arith.shrui": lambda a, b: a.u // 2**b.u,
    "arith.shrsi": lambda a, b: a.s // 2**b.u,
}
POWERS = {"math.ipowi": _power}
BINARY = TOTAL | DIVISIONS | SHIFTS | POWERS

EXTENDED = {
    "arith.addui_extended": lambda a, b: a.u + b.u,
    "arith.mului_extended": lambda a, b: a.u * b.u,
    "arith.mulsi_extended": lambda a, b: a.s * b.s,
}
PREDICATES = {
    "eq": lambda a, b: a.u == b.u,
    "ne": lambda a, b: a.u != b.u,
    "slt": lambda a, b: a.s < b.s,
    "sle": lambda a, b: a.s <= b.s,
    "sgt": lambda a, b: a.s > b.s,
    "sge": lambda a, b: a.s >= b.s,
    "ult": lambda a, b: a.u < b.u,
    "ule": lambda a, b: a.u <= b.u,
    "ugt": lambda a, b: a.u > b.u,
    "uge": lambda a, b: a.u >= b.u,
}


def is_defined(name, a, b):
    if name in DIVISIONS:
        return b.u != 0 and not (name.endswith("divsi") and a.s // b.s == 2 ** (a.width - 1))
    if name in POWERS:
        return a.u != 0 or b.s >= 0
    return name not in SHIFTS or b.u < a.width


def defined_pairs(names, type):
    """Every pair of edge values on which all of these operations are defined."""
    width = WIDTHS[type]
    seconds = sorted({*edges(type), width - 1, width // 2})
    pairs = [(Int(a, width), Int(b, width)) for a in edges(type) for b in seconds]
    return [(a, b) for a, b in pairs if all(is_defined(name, a, b) for name in names)]


def casts(source, target):
    """The operations from one integer type to another, and whether each reads its operand as signed."""
    if source == target:
        return {}
    if "index" in (source, target):
        return {"arith.index_cast": True, "arith.index_castui": False}
    return {"arith.extsi": True, "arith.extui": False} if WIDTHS[target] > WIDTHS[source] else {"arith.trunci": False}
