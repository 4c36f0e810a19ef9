"""Loops whose counters are huge and whose data wraps around inside a tile give what they give in Python."""

import itertools
import operator
import random

import numpy as np
import pytest

from tests.compiler.analysis.test_facts import PREDICATES, SIGNED, UNSIGNED, wrap
from tests.compiler.loops.harness import assert_runs_like, assert_simulates_like, function, outcome
from tests.compiler.loops.test_bounds import check_fused

WIDTHS = {"i8": 8, "i16": 16, "i32": 32, "index": 32, "i64": 64}
SIZE = 32


class EdgeNest:
    """One loop over two arguments that lie near the edges of their type. A node is its name and its Python function."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.type = type = rng.choice([*WIDTHS, "i32", "index"])
        self.width, self.lines, self.serials = WIDTHS[type], [], itertools.count()
        self.arguments = [self.edge(), self.edge()]
        self.first = rng.choice([0, 0, 3, 2**31 - 1 - SIZE, -(2**31), 2**26 + 1])
        counter = "%i" if type == "index" else self.emit(f"arith.index_cast %i : index to {type}")
        self.leaves = [(counter, lambda i: wrap(i, self.width))] * 2
        self.leaves += [(f"%{name}", lambda i, n=n: n) for name, n in zip("pq", self.arguments, strict=True)]

        (value, self.value), (place, self.place), guard = self.expression(3), ("%k", lambda i: i - self.first), None
        if rng.random() < 0.3:
            masked, self.place = self.binary("andi", self.expression(2), self.constant(SIZE - 1))
            place = self.as_type(masked, "index")
        elif type != "index" and rng.random() < 0.3:  # A subscript of type `index` may not overflow.
            hashed, self.place = self.binary("muli", self.sum(), self.constant(2 ** (self.width - rng.randint(1, 4))))
            place, guard = self.as_type(hashed, "index"), self.compare("ult", (hashed, self.place), self.constant(SIZE))
        test, self.test = guard or (self.condition(1) if rng.random() < 0.4 else ("%true", lambda i: True))
        lines = "\n".join(self.lines)
        self.text = function(
            f"%p: {type}, %q: {type}, %out: memref<{SIZE}xi32>",
            f"""%true = arith.constant true
            %first = arith.constant {self.first} : index
            %last = arith.addi %first, %c{SIZE} : index
            scf.for %i = %first to %last step %c1 {{
              %k = arith.subi %i, %first : index
              {lines}
              %word = {self.cast(value, "i32")}
              scf.if {test} {{
                %old = memref.load %out[{place}] : memref<{SIZE}xi32>
                %twice = arith.addi %old, %old : i32
                %new = arith.xori %twice, %word : i32
                memref.store %new, %out[{place}] : memref<{SIZE}xi32> }} }}""",
        )

    def reference(self, p, q, out):
        for i in filter(self.test, range(self.first, self.first + SIZE)):
            out[self.place(i)] = wrap(2 * int(out[self.place(i)]) ^ self.value(i), 32)

    def edge(self):
        return wrap(self.random.choice([0, 2 ** (self.width - 1)]) + self.random.randint(-12, 6), self.width)

    def emit(self, text):
        self.lines.append(f"{(name := f'%v{next(self.serials)}')} = {text}")
        return name

    def cast(self, name, type):
        if type == self.type:
            return f"arith.ori {name}, {name} : {type}"
        how = "index_cast" if "index" in (type, self.type) else "extsi" if self.width < 32 else "trunci"
        return f"arith.{how} {name} : {self.type} to {type}"

    def as_type(self, name, type):
        return name if type == self.type else self.emit(self.cast(name, type))

    def constant(self, number):
        return self.emit(f"arith.constant {wrap(number, self.width)} : {self.type}"), lambda i: wrap(number, self.width)

    def operands(self, is_signed, i, *nodes):
        return [node[1](i) if is_signed else node[1](i) % 2**self.width for node in nodes]

    def binary(self, name, left, right):
        compute = SIGNED.get(name) or UNSIGNED[name]
        text = f"arith.{name} {left[0]}, {right[0]} : {self.type}"
        return self.emit(text), lambda i: wrap(compute(*self.operands(name in SIGNED, i, left, right)), self.width)

    def compare(self, predicate, left, right):
        holds, text = getattr(operator, predicate[-2:]), f"arith.cmpi {predicate}, {left[0]}, {right[0]} : {self.type}"
        return self.emit(text), lambda i: holds(*self.operands(predicate[0] != "u", i, left, right))

    def sum(self):
        counter = self.binary("muli", self.leaves[0], self.constant(self.random.choice([1, 1, 1, 2, -1, 3])))
        return self.binary(self.random.choice(["addi", "subi"]), self.random.choice(self.leaves[2:]), counter)

    def condition(self, depth):
        return self.compare(
            self.random.choice(PREDICATES[:6] * 2 + PREDICATES), self.expression(depth), self.expression(0)
        )

    def expression(self, depth):
        rng = self.random
        if not depth:
            return rng.choice(
                [self.sum, self.sum, lambda: rng.choice(self.leaves), lambda: self.constant(self.edge())]
            )()
        if rng.random() < 0.3:
            test, yes, no = self.condition(depth - 1), self.expression(depth - 1), self.expression(0)
            text = f"arith.select {test[0]}, {yes[0]}, {no[0]} : {self.type}"
            return self.emit(text), lambda i: (yes if test[1](i) else no)[1](i)
        if rng.random() < 0.2:
            name = rng.choice(["floordivsi", "divsi", "remsi", "divui", "shrsi"])
            return self.binary(name, self.expression(depth - 1), self.constant(rng.choice([2, 3, 4])))
        name = rng.choice(["minsi", "maxsi", "minsi", "maxsi", "addi", "subi", "minui"])
        return self.binary(name, self.expression(depth - 1), self.expression(0))


def check(device, seed):
    if seed % 4 == 3:
        return check_fused(device, seed)
    nest = EdgeNest(seed)
    arguments = [*nest.arguments, np.arange(SIZE, dtype=np.int32)]
    assert_runs_like(device, nest.text, nest.reference, arguments, grids=[None])
    if nest.width == 32:
        assert_simulates_like(nest.text, nest.reference, arguments)


@pytest.mark.parametrize("seed", range(60))
def test_data_wraps_as_it_does_in_order(device, current_driver, seed):
    check(device, seed)


@pytest.mark.parametrize("type", ["i32", "index"])
def test_a_comparison_across_the_sign_bit_is_not_settled_for_a_whole_tile(device, type):
    counter = "arith.index_cast %i : index to i32" if type == "i32" else "arith.ori %i, %i : index"
    text = function(
        f"%base: {type}, %key: {type}, %out: memref<8xi32>",
        f"""affine.for %i = 0 to 8 {{
            %n = {counter}
            %id = arith.addi %base, %n : {type}
            %same = arith.cmpi eq, %id, %key : {type}
            %flag = arith.extui %same : i1 to i32
            affine.store %flag, %out[%i] : memref<8xi32> }}""",
    )
    assert outcome(text) == "grid"
    assert_runs_like(device, text, lambda base, key, out: out.put(2, 1), [2**31 - 2, -(2**31), np.zeros(8, np.int32)])


def test_a_vector_store_beside_a_loop_keeps_its_place_in_the_order(device):
    text = function(
        "%x: memref<64xi32>",
        """%one = arith.constant 1 : i32
        %sevens = arith.constant dense<7> : vector<4xi32>
        affine.for %i = 0 to 64 { affine.store %one, %x[%i] : memref<64xi32> }
        vector.store %sevens, %x[%c0] : memref<64xi32>, vector<4xi32>""",
    )
    assert_runs_like(device, text, lambda x: np.copyto(x, [7] * 4 + [1] * 60), [np.zeros(64, np.int32)])


def test_what_a_branch_proves_is_not_assumed_of_the_lanes_that_skip_it(device):
    text = function(
        "%p: i32, %limit: i32, %out: memref<8xi32>",
        """%zero = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        %million = arith.constant 1000000 : i32
        affine.for %i = 0 to 8 {
          %n = arith.index_cast %i : index to i32
          %is_safe = arith.cmpi ult, %n, %limit : i32
          %flag = scf.if %is_safe -> i32 {
            %sum = arith.addi %p, %n overflow<nsw> : i32
            %is_low = arith.cmpi slt, %sum, %million : i32
            %word = arith.select %is_low, %one, %zero : i32
            scf.yield %word : i32
          } else { scf.yield %zero : i32 }
          affine.store %flag, %out[%i] : memref<8xi32> }""",
    )
    assert_runs_like(device, text, lambda p, limit, out: out.fill(0), [2**31 - 2, 2, np.ones(8, np.int32)], [None])


def test_constants_that_add_up_past_32_bits_wrap_around(device):
    text = function(
        "%p: i32, %out: memref<8xi32>",
        """%far = arith.constant 2147483647 : i32
        affine.for %i = 0 to 8 {
          %n = arith.index_cast %i : index to i32
          %once = arith.addi %n, %far : i32
          %clamped = arith.maxsi %once, %p : i32
          %twice = arith.addi %clamped, %far : i32
          %least = arith.minsi %twice, %p : i32
          affine.store %least, %out[%i] : memref<8xi32> }""",
    )
    expected = [min(wrap(max(wrap(i + 2**31 - 1, 32), 5) + 2**31 - 1, 32), 5) for i in range(8)]
    assert_runs_like(device, text, lambda p, out: np.copyto(out, expected), [5, np.ones(8, np.int32)], [None])
