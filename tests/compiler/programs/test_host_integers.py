"""What the host computes of a function's integers is what the device does."""

import random

import numpy as np
import pytest

from spvbin.abi.integers import evaluate
from spvbin.compiler import driver
from spvbin.compiler.analysis.host_integers import HostIntegers
from spvbin.errors import Source
from tests.compiler.programs.harness import build, described, function

NUMBERS = [0, 1, -1, 7, -7, 100, 2**31 - 1, -(2**31), -(2**31) + 1, 123456789]
BINARY = ["addi", "subi", "muli", "minsi", "maxsi", "minui", "maxui"]
BY_CONSTANT = ["divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui", "shli", "shrsi", "shrui"]
PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]


def step(rng, name, a, b):
    """Operations that give the i32 `name`."""
    predicate, narrow, extension = rng.choice(PREDICATES), rng.choice(["i1", "i8", "i16"]), rng.choice(["si", "ui"])
    constant = f"{name}k = arith.constant {{}} : i32  {name} = arith.{{}} {a}, {name}k : i32".format
    return rng.choice(
        [
            f"{name} = arith.{rng.choice(BINARY)} {a}, {b} : i32",
            constant(rng.choice([1, 3, 8, 30]), rng.choice(BY_CONSTANT)),
            constant(*rng.choice([(15, "andi"), (-4, "andi"), (-1, "xori"), (-3, "divsi"), (-3, "remsi")])),
            f"{name}t = arith.cmpi {predicate}, {a}, {b} : i32  {name} = arith.select {name}t, %a, {b} : i32",
            f"{name}t = arith.trunci {a} : i32 to {narrow}  {name} = arith.ext{extension} {name}t : {narrow} to i32",
        ]
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_host_agrees_with_the_device(device, seed):
    rng, names, body = random.Random(seed), ["%a", "%b"], ""
    for k in range(60):
        body += step(rng, f"%v{k}", *rng.choices(names[:2] * 4 + names[:20], k=2))
        body += f"\nmemref.store %v{k}, %out[%c{k}] : memref<60xi32>\n"
        names.append(f"%v{k}")
    text = function("%a: i32, %b: i32, %out: memref<60xi32>", body)
    (main,) = driver.read(Source("kernel.mlir", text)).body.operations
    host, module = HostIntegers(main), build(text)
    exprs = [host.expression(op.operands[0]) for op in main.walk() if op.name == "memref.store"]
    known = [at for at, expr in enumerate(exprs) if expr is not None]
    assert len(known) > 40  # Some grow too large.
    for numbers in zip(NUMBERS * 2, rng.choices(NUMBERS, k=20), strict=True):
        device.run(module, *numbers, out := np.zeros(60, np.int32))
        assert [evaluate(exprs[at], numbers) for at in known] == out[known].tolist()


def test_what_is_asked_under_a_condition_holds_outside_it():
    body = """%third = arith.divui %n, %c3 : index
        %is_natural = arith.cmpi sge, %n, %c0 : index
        scf.if %is_natural { scf.for %i = %c0 to %third step %c1 { %size = arith.addi %i, %c1 : index } }"""
    (main,) = driver.read(Source("test.mlir", function("%n: index", body))).body.operations
    values, host = {value.name: value for op in main.walk() for value in op.results}, HostIntegers(main)
    assert evaluate(host.upper_bound(values["size"]), [30]) == 10
    assert evaluate(host.expression(values["third"]), [-3]) == (2**32 - 3) // 3


@pytest.mark.parametrize(("type", "numbers"), [("index", [5, 50_000, 2**16]), ("i64", [5, 50_000, 2**32, 3 * 2**30])])
def test_a_branch_between_steps_sees_a_product_wrap_around(device, type, numbers):
    def reverse(source, target):
        return f"""scf.for %i = %c0 to %n step %c1 {{ %j = arith.subi %last, %i : index
            %v = memref.load {source}[%j] : ROW  %w = arith.addf %v, %v : f32  memref.store %w, {target}[%i] : ROW }}"""

    body = f"""%n = memref.dim %a, %c0 : ROW  %last = arith.subi %n, %c1 : index
        %square = arith.muli %k, %k : {type}  %zero = arith.constant 0 : {type}
        %is_positive = arith.cmpi sgt, %square, %zero : {type}
        scf.if %is_positive {{ {reverse("%a", "%t")} {reverse("%t", "%a")} }}"""
    module = build(function(f"%k: {type}, %a: ROW, %t: ROW", body))
    assert described(module).steps
    for k in numbers:
        device.run(module, k, a := np.ones(9, np.float32), np.zeros(9, np.float32))
        assert (a == (4 if np.square(np.array([k], np.int32 if type == "index" else np.int64)) > 0 else 1)).all()


@pytest.mark.parametrize(("type", "dtype"), [("i32", np.int32), ("i64", np.int64)])
def test_a_promise_not_to_overflow_says_nothing_of_the_operands(type, dtype):
    body = f"""%square = arith.muli %k, %k : {type}  %one = arith.constant 1 : {type}
        %next = arith.addi %square, %one overflow<nsw> : {type}"""
    (main,) = driver.read(Source("test.mlir", function(f"%k: {type}", body))).body.operations
    k = np.array([np.iinfo(dtype).max // 3])
    (value,) = (op.result for op in main.walk() if op.name == "arith.addi")
    assert evaluate(HostIntegers(main).expression(value), k) == np.square(k.astype(dtype)) + 1
