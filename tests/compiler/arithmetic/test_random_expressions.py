"""Random integer expressions over edge values. Constants are frequent, so folding is tried as much as lowering."""

import random
from typing import NamedTuple

import numpy as np
import pytest

from tests.compiler.arithmetic import integers
from tests.compiler.arithmetic.harness import Case, run
from tests.compiler.arithmetic.integers import WIDTHS, Int, edges, wrapped

SAMPLES = 96


class Node(NamedTuple):
    name: str
    type: str
    samples: list


class Expression:
    """Grows the text of an expression, and beside it the value of each step on every sample."""

    def __init__(self, rng, inputs):
        self.rng = rng
        self.nodes = list(inputs)
        self.lines = []

    def case(self, type):
        root = self.grow(type, depth=4)
        text = "\n".join([*self.lines, f"%r = arith.ori {root.name}, {root.name} : !{type}"])
        return Case(text, type), wrapped([sample.u for sample in root.samples], type)

    def define(self, text, type, function, *operands, results="{}"):
        columns = zip(*(operand.samples for operand in operands), strict=True) if operands else [()] * SAMPLES
        node = Node(f"%v{len(self.nodes)}", type, [Int(function(*column), WIDTHS[type]) for column in columns])
        self.lines.append(f"{results.format(node.name, node.name)} = {text}")
        self.nodes.append(node)
        return node

    def constant(self, type, number):
        literal = f"[[{number}]] : !{type}" if type != "i1" else f"[[{number & 1}]] : !i1"
        return self.define(f"arith.constant {literal}", type, lambda: number)

    def binary(self, name, a, b):
        return self.define(f"{name} {a.name}, {b.name} : !{a.type}", a.type, integers.BINARY[name], a, b)

    def compare(self, predicate, a, b):
        text = f"arith.cmpi {predicate}, {a.name}, {b.name} : !{a.type}"
        return self.define(text, "i1", integers.PREDICATES[predicate], a, b)

    def select(self, condition, a, b):
        text = f"arith.select {condition.name}, {a.name}, {b.name} : !i1, !{a.type}"
        return self.define(text, a.type, lambda c, a, b: (a if c.u else b).u, condition, a, b)

    def cast(self, a, type):
        if a.type == type:
            return a
        name, signed = self.rng.choice(list(integers.casts(a.type, type).items()))
        return self.define(f"{name} {a.name} : !{a.type} to !{type}", type, lambda a: a.s if signed else a.u, a)

    def grow(self, type, depth):
        rng, other = self.rng, self.rng.choice(list(WIDTHS))
        if depth <= 0:
            if rng.random() < 0.5:
                return self.constant(type, rng.choice([0, 1, -1, *edges(type)]))
            return self.cast(rng.choice([node for node in self.nodes if node.type == type] or self.nodes), type)

        def operands(type):
            return [self.grow(type, depth - 1), self.grow(type, rng.choice([0, depth - 1]))][:: rng.choice([1, 1, -1])]

        kind = rng.choices(["binary", "unary", "cast", "select", "high"], [12, 1, 3, 2, 1])[0]
        if type == "i1" and rng.random() < 0.6:
            return self.compare(rng.choice(list(integers.PREDICATES)), *operands(other))
        if kind == "cast":
            return self.cast(self.grow(other, depth - 1), type)
        if kind == "select":
            return self.select(self.grow("i1", depth - 1), *operands(type))
        if kind == "unary":
            name, a = rng.choice(list(integers.UNARY)), self.grow(type, depth - 1)
            return self.define(f"{name} {a.name} : !{type}", type, integers.UNARY[name], a)
        a, b = operands(type)
        if kind == "high":
            name = rng.choice(["arith.mului_extended", "arith.mulsi_extended"])
            text, product = f"{name} {a.name}, {b.name} : !{type}", integers.EXTENDED[name]
            return self.define(text, type, lambda a, b: product(a, b) >> a.width, a, b, results="{}_low, {}")
        return self.defined(rng.choice([*integers.TOTAL, *integers.DIVISIONS, *integers.SHIFTS]), a, b)

    def defined(self, name, a, b):
        """The operation, with its second operand mended if some sample would make it undefined."""
        if all(integers.is_defined(name, *pair) for pair in zip(a.samples, b.samples, strict=True)):
            return self.binary(name, a, b)
        if a.type == "i1":
            return self.binary("arith.addi", a, b)
        if name in integers.SHIFTS:
            return self.binary(name, a, self.binary("arith.andi", b, self.constant(b.type, WIDTHS[b.type] - 1)))
        is_zero_or_minus_one = self.compare("ule", self.binary("arith.addi", b, one := self.constant(b.type, 1)), one)
        return self.binary(name, a, self.select(is_zero_or_minus_one, self.constant(b.type, -4), b))


@pytest.mark.parametrize("seed", [*range(16), 200, 619])  # The last two need workarounds on NVIDIA's driver.
@pytest.mark.usefixtures("current_driver")
def test_random_expressions_give_what_unbounded_integers_do(device, seed):
    rng = random.Random(seed)
    types = [rng.choice(["i8", "i16", "i32", "i64", "index"])] * 2 + [rng.choice(list(WIDTHS))]
    inputs = [
        Node(name, type, [Int(rng.choice(edges(type)), WIDTHS[type]) for _ in range(SAMPLES)])
        for name, type in zip(("%a", "%b", "%c"), types, strict=True)
    ]
    cases, expected = zip(*(Expression(rng, inputs).case(rng.choice(types)) for _ in range(24)), strict=True)
    arrays = [(node.type, wrapped([sample.u for sample in node.samples], node.type)) for node in inputs]

    results = run(device, cases, arrays, lanes=rng.choice([1, 1, 2, 4]))

    for case, actual, wanted in zip(cases, results, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, case.text)
