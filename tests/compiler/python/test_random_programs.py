"""Small programs with nested control flow, written by a seeded generator."""

import random

import numpy as np
import pytest

import spvbin
from tests.compiler.python.harness import agree, define

VARIABLES = ["a", "b", "c"]


class Author:
    """Every value is a small Python int, so CPython's result is the only right one."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0
        self.may_call = False

    def fill(self, forms, depth, names):
        """One of `forms`, with an expression for each E, a condition for each C and a variable for each V."""
        parts = {"E": self.expression, "C": self.condition, "V": lambda *_: self.random.choice(VARIABLES)}
        return "".join(parts[c](depth - 1, names) if c in parts else c for c in self.random.choice(forms))

    def expression(self, depth, names):
        if depth <= 0:
            return self.random.choice([*names, *names, str(self.random.randint(-3, 6))])
        forms = ["(E + E)", "(E - E)", "(E * E % 23)", "(E // 3)", "(E % -4)", "(E // (abs(E) + 1))", "(E & E)", "(-E)"]
        forms += ["(E if C else E)", "min(E, E)", "max(E, E)", "(E or E)", "(E and E)", "(E >> 1)", "E", "E"]
        forms += ["int(x[E % 16 - 8])", "int(x[max(min(E, 7), -8)])", "len(x[E:E])", "len(range(E, E, -2))"]
        return self.fill(forms + ["helper(x, E, E, E)"] * self.may_call, depth, names)

    def condition(self, depth, names):
        forms = ["E < E", "E == E", "E >= E", "E != E", "E % 2", "E < E <= E", "E > 0"]
        return self.fill(forms + ["(C and C)", "(C or C)", "(not C)"] * (depth > 0), min(depth, 2), names)

    def block(self, depth, names, exits):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, names, exits)]
        if self.random.random() < 0.15:
            lines.append(self.fill(exits, 2, names))
        return [f" {line}" for line in lines]

    def statement(self, depth, names, exits):
        kind = self.random.choice(["simple", "exit", *["if", "for", "while"] * (depth > 0)])
        if kind == "exit":
            return [f"if {self.condition(1, names)}: {self.fill(exits, 2, names)}"]
        if kind == "simple":
            forms = ["V = E % 50 - 20", "V += E % 3", "V, V = E % 9, V", "x[E % 8] = E % 99", "x[-1 - E % 8] ^= E % 99"]
            return [self.fill(forms, 3, names)]
        self.loops += 1
        counter, inner_names, inner_exits = f"i{self.loops}", [*names], [*exits, "break", "continue", "continue"]
        if kind == "if":
            head, inner_exits = [self.fill(["if C:"], 3, names)], exits
        elif kind == "while":
            head = [f"{counter} = 0", self.fill([f"while {counter} < 4 and C:"], 2, names), f" {counter} += 1"]
        else:
            ranges = ["range(E % 5)", "range(E % 4, -3, -2)", "range(-2, E % 6, 3)", "range(E % 3, E % 5, E % 3 or -1)"]
            target = self.random.choice([counter, counter, "V"])
            head = [
                self.fill([f"for {target} in {r}:" for r in [*ranges, "(1, E % 7)", "reversed(range(3))"]], 1, names)
            ]
            inner_names += [counter] * (target == counter)
        lines = head + self.block(depth - 1, inner_names, inner_exits)
        return lines + (["else:", *self.block(depth - 1, names, exits)] if self.random.random() < 0.3 else [])

    def program(self):
        helper = ["def helper(x, a, b, c):", *self.block(1, VARIABLES, ["return E % 30"]), " return a % 30"]
        self.may_call = True
        body = [line for _ in range(2) for line in self.block(3, VARIABLES, ["out[:3] = a, b, c; return"])]
        return "\n".join([*helper, "def f(x, out, a, b):", " c = 1", *body, " out[3:] = a, b, c"])


@pytest.mark.parametrize("seed", range(8))
def test_a_random_program_does_what_cpython_does(device, seed):
    text = Author(seed).program()
    print(text)
    kernel = spvbin.kernel(checked=seed % 5 == 0)(define(text))
    numbers = np.random.default_rng(seed)
    for _ in range(8):
        x = numbers.integers(-9, 10, 8, np.int32)
        agree(device, kernel, x, np.zeros(6, np.int32), int(numbers.integers(1, 9)), int(numbers.integers(-9, 0)))
