"""What is known of ids and counters makes code shorter, and never changes a result."""

import random

import numpy as np
import pytest

from tests.compiler.arithmetic import integers
from tests.compiler.arithmetic.integers import Int, wrapped
from tests.compiler.arithmetic.test_random_expressions import SAMPLES, Expression, Node
from tests.compiler.kernels import build, kernel, opnames

SIGN_HANDLING = {"OpSDiv", "OpSelect", "OpShiftRightArithmetic", "OpExtInst"}


@pytest.mark.parametrize(("shift", "may_be_negative"), [("addi", False), ("subi", True)])
def test_a_division_minds_the_sign_only_of_what_may_be_negative(device, shift, may_be_negative):
    body = f"""%thread = gpu.thread_id x
        affine.for %k = 0 to 5 {{
          %x = arith.{shift} %thread, %k : index
          %rest = arith.remsi %x, %c3 : index
          %r = affine.apply affine_map<(x, r) -> (x floordiv 3 * 1000 + x ceildiv 5 * 100 + x mod 7 * 10 + r)>
            (%x, %rest)
          memref.store %r, %out[%thread, %k] : memref<8x5xindex>
        }}"""
    module, out = build(kernel("%out: memref<8x5xindex>", body, size=8)), np.zeros((8, 5), np.int32)
    device.run(module, out, groups=1)
    x = (np.subtract if may_be_negative else np.add)(*np.indices((8, 5)))
    np.testing.assert_array_equal(out, x // 3 * 1000 + -(-x // 5) * 100 + x % 7 * 10 + np.fmod(x, 3))
    assert bool(SIGN_HANDLING & set(opnames(module))) == may_be_negative


@pytest.mark.parametrize(("bound", "is_tested"), [(8, False), (7, True)])
def test_a_comparison_that_always_holds_is_dropped(bound, is_tested):
    body = f"""%thread = gpu.thread_id x
        %inside = arith.cmpi ult, %thread, %c{bound} : index
        scf.if %inside {{ memref.store %i, %out[%thread] : memref<8xindex> }}"""
    assert ("OpSelectionMerge" in opnames(build(kernel("%out: memref<8xindex>", body, size=8)))) == is_tested


@pytest.mark.parametrize("seed", range(6))
def test_random_expressions_of_ids_and_counters_may_wrap_around(device, seed):
    rng, count = random.Random(seed), 20
    points = np.indices((SAMPLES // 24, 8, 3)).reshape(3, -1) - [[0], [0], [1]]
    names = ("%block", "%thread", "%k")
    inputs = [Node(name, "index", [Int(int(n), 32) for n in row]) for name, row in zip(names, points, strict=True)]
    expression, type = Expression(rng, inputs), f"memref<{count}x?x8x3xindex>"
    roots = [expression.grow("index", depth=3) for _ in range(count)]
    stores = [f"memref.store {root.name}, %out[%c{at}, %block, %thread, %j] : {type}" for at, root in enumerate(roots)]
    steps = "\n".join(expression.lines + stores).replace("[[", "").replace("]]", "")
    body = f"""%block = gpu.block_id x
        %thread = gpu.thread_id x
        affine.for %k = -1 to 2 {{
          %j = arith.addi %k, %c1 : index
          {steps}
        }}"""
    aliases = "".join(f"!{name} = {name}\n" for name in integers.WIDTHS)
    out = np.zeros((count, SAMPLES // 24, 8, 3), np.int32)
    device.run(build(aliases + kernel(f"%out: {type}", body, size=8)), out, groups=out.shape[1])
    for root, actual in zip(roots, out, strict=True):
        np.testing.assert_array_equal(actual.ravel(), wrapped([sample.u for sample in root.samples], "index"))
