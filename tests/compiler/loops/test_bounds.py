"""Nests that are fused or shifted give what they give in order, wherever their bounds lie."""

import random

import numpy as np
import pytest

import spvbin
from tests.compiler.analysis.test_facts import wrap
from tests.compiler.loops.harness import assert_runs_like, assert_simulates_like, function, numbers, outcome

LEAST, GREATEST = -(2**31), 2**31 - 1
ROWS, COLUMNS = 48, 8
MATRIX = f"memref<{ROWS}x{COLUMNS}xi32>"


class FusedNests:
    """Two or three nests over two matrices. Their bounds are constants or arguments, near zero or an edge."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.scalars, self.steps = {}, []
        body = "\n".join(self.nest(number) for number in range(self.random.choice([1, 2, 2, 3])))
        parameters = [f"{name}: {type}" for name, (type, _) in self.scalars.items()]
        self.text = function(", ".join([*parameters, f"%a: {MATRIX}", f"%b: {MATRIX}"]), body)
        self.arguments = [*(n for _, n in self.scalars.values()), numbers(ROWS, COLUMNS), numbers(ROWS, COLUMNS) * 3]
        self.can_simulate = all(type in ("index", "i32") for type, _ in self.scalars.values()) and "i64" not in body

    def number(self, name, type, value):
        if self.random.random() < 0.5:
            return f"{name} = arith.constant {value} : {type}"
        self.scalars[name] = type, value
        return ""

    def nest(self, n):
        rng = self.random
        type, step = rng.choice(["index"] * 4 + ["i32", "i32", "i64"]), rng.choice([1, 1, 1, 1, 2])
        count, unsigned = rng.choice([1, 5, 18, 20]), rng.random() < 0.1
        lower = rng.choice([0, 0, 1, -3, LEAST, LEAST + 1, GREATEST - count * step, 2**30])
        lower = GREATEST - 6 if unsigned and type != "i64" else abs(lower) if unsigned else lower
        upper = lower + count * step
        if not unsigned and rng.random() < 0.25:
            lower, upper = rng.choice([(0, LEAST), (1, LEAST + 1), (GREATEST, GREATEST), (GREATEST, LEAST), (3, 0)])
        width = 64 if type == "i64" else 32
        target, source, written, read = *rng.choices("ab", k=2), rng.randint(0, 2), rng.randint(0, 2)
        shape = rng.choice(["column", "row", "triangle"])
        counters = range(lower, upper, step)

        def run(a, b):
            arrays = {"a": a, "b": b}
            for i in counters:
                k = i - lower
                for j in {"column": [0], "row": range(COLUMNS), "triangle": range(min(k, COLUMNS))}[shape]:
                    bonus = 100 * (wrap(i, width) < 0)
                    arrays[target][k + written, j] = wrap(2 * int(arrays[source][k + read, j]) + i + bonus, 32)

        self.steps.append(run)
        to_index = "arith.ori %d, %d : index" if type == "index" else f"arith.index_cast %d : {type} to index"
        word = {"index": "index_cast %i : index to i32", "i32": "ori %i, %i : i32", "i64": "trunci %i : i64 to i32"}
        columns = {"column": "%c1, %c1", "row": f"%c{COLUMNS}, %c{COLUMNS}", "triangle": f"%k, %c{COLUMNS}"}[shape]
        text = f"""{self.number(f"%lower{n}", type, lower)}
            {self.number(f"%upper{n}", type, wrap(upper, width))}
            %step{n} = arith.constant {step} : {type}
            scf.for {"unsigned" * unsigned} %i = %lower{n} to %upper{n} step %step{n} : {type} {{
              %d = arith.subi %i, %lower{n} : {type}
              %k = {to_index}
              %from = arith.addi %k, %c{read} : index
              %to = arith.addi %k, %c{written} : index
              %columns = arith.minsi {columns} : index
              %word = arith.{word[type]}
              %zero = arith.constant 0 : {type}
              %negative = arith.cmpi slt, %i, %zero : {type}
              %chosen = arith.select %negative, %c100, %c0 : index
              %bonus = arith.index_cast %chosen : index to i32
              scf.for %j = %c0 to %columns step %c1 {{
                %old = memref.load %{source}[%from, %j] : {MATRIX}
                %twice = arith.addi %old, %old : i32
                %sum = arith.addi %twice, %word : i32
                %new = arith.addi %sum, %bonus : i32
                memref.store %new, %{target}[%to, %j] : {MATRIX} }} }}"""
        if rng.random() < 0.25:
            self.steps.append(lambda a, b: b.put((ROWS - 1) * COLUMNS, n))
            text += f"\n%n{n} = arith.constant {n} : i32 memref.store %n{n}, %b[%c{ROWS - 1}, %c0] : {MATRIX}"
        return text

    def reference(self, *arguments):
        for step in self.steps:
            step(*arguments[-2:])


def check_fused(device, seed):
    nests = FusedNests(seed)
    assert_runs_like(device, nests.text, nests.reference, nests.arguments, grids=[(2, 2, 1)])
    if nests.can_simulate:
        assert_simulates_like(nests.text, nests.reference, nests.arguments)


FILL = "scf.for %i = {} step %c1 {{ {} memref.store %one, {} : memref<64xi32> }}"
ONE = "%one = arith.constant 1 : i32\n"
VECTORS = "%p: index, %q: index, %a: memref<64xi32>, %b: memref<64xi32>"


def assert_fills(device, body, reference, p, q):
    text, arguments = function(VECTORS, ONE + body), [p, q, np.zeros(64, np.int32), np.zeros(64, np.int32)]
    assert outcome(text) == "grid"
    assert_simulates_like(text, reference, arguments)
    assert_runs_like(device, text, reference, arguments, grids=[(2, 1, 1)])


@pytest.mark.parametrize("p", [5, GREATEST - 4])
def test_a_long_loop_is_fused_with_a_short_one_that_ends_at_the_greatest_index(device, p):
    body = FILL.format("%p to %q", "%k = arith.subi %i, %p : index", "%a[%k]") + FILL.format(
        "%c0 to %c64", "", "%b[%i]"
    )
    assert_fills(device, body, lambda p, q, a, b: (a[:4].fill(1), b.fill(1)), p, p + 4)


def test_a_statement_runs_beside_an_empty_loop_at_the_greatest_index(device):
    body = FILL.format("%p to %q", "", "%a[%i]") + "memref.store %one, %b[%c0] : memref<64xi32>"
    assert_fills(device, body, lambda p, q, a, b: b.put(0, 1), GREATEST, GREATEST)


@pytest.mark.parametrize(("bounds", "p"), [("%c0 to %p", LEAST), ("%p to %c60", GREATEST)])
def test_an_empty_loop_stays_empty_when_its_stores_are_aligned(device, bounds, p):
    assert_fills(device, FILL.format(bounds, "%k = arith.addi %i, %c1 : index", "%a[%k]"), lambda *_: None, p, 0)


@pytest.mark.parametrize(
    ("first", "subscript"),
    [
        (LEAST, "%k = arith.subi %i, %first : index"),
        (
            2**30,
            """%n = arith.index_cast %i : index to i32
            %two = arith.constant 2 : i32
            %wrapped = arith.shli %n, %two : i32
            %k = arith.index_cast %wrapped : i32 to index""",
        ),
    ],
)
def test_a_subscript_of_a_huge_counter_meets_a_small_one(first, subscript):
    text = function(
        "%a: memref<64xi32>, %b: memref<64xi32>",
        f"""{ONE} %first = arith.constant {first} : index
        %last = arith.addi %first, %c16 : index
        {FILL.format("%first to %last", subscript, "%a[%k]")}
        affine.for %j = 0 to 64 {{
          %x = affine.load %a[63 - %j] : memref<64xi32>
          affine.store %x, %b[%j] : memref<64xi32> }}""",
    )

    def reference(a, b):
        a[slice(16) if first < 0 else slice(0, 64, 4)] = 1
        b[:] = a[::-1]

    assert_simulates_like(text, reference, [np.zeros(64, np.int32), np.zeros(64, np.int32)])


def test_an_unsigned_counter_passes_the_sign_bit(device):
    body = """scf.for unsigned %i = %p to %q step %c1 {
        %k = arith.subi %i, %p : index
        %is_high = arith.cmpi slt, %i, %c0 : index
        %flag = arith.extui %is_high : i1 to i32
        memref.store %flag, %a[%k] : memref<64xi32> }"""
    assert_fills(device, body, lambda p, q, a, b: a[6:16].fill(1), GREATEST - 5, LEAST + 10)


def test_more_iterations_than_an_index_counts_are_refused():
    body = f"""%zero = arith.constant 0 : i64
        %step = arith.constant 1 : i64
        %many = arith.constant {2**32 + 5} : i64
        scf.for %i = %zero to %many step %step : i64 {{
          %old = memref.atomic_rmw addi %step, %total[] : (i64, memref<i64>) -> i64 }}"""
    with pytest.raises(spvbin.SpvbinError, match=r"5:9: .*more iterations than an index can count"):
        spvbin.compile(function("%total: memref<i64>", body))


@pytest.mark.parametrize(("type", "step"), [("i64", "%unit"), ("i32", "%by")])
def test_loops_of_other_widths_are_spread(device, type, step):
    text = function(
        f"%n: {type}, %by: {type}, %a: memref<64xi32>",
        f"""{ONE} %zero = arith.constant 0 : {type}
        %unit = arith.constant 1 : {type}
        scf.for %i = %zero to %n step {step} : {type} {{
          %next = arith.addi %i, %unit : {type}
          %is_inside = arith.cmpi slt, %next, %n : {type}
          %k = arith.index_cast %next : {type} to index
          scf.if %is_inside {{ memref.store %one, %a[%k] : memref<64xi32> }} }}""",
    )
    assert outcome(text) == "grid"
    by = 3 if step == "%by" else 1
    assert_runs_like(device, text, lambda n, by, a: a[1:n:by].fill(1), [41, by, np.zeros(64, np.int32)], [None])
