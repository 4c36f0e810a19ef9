"""A vector access is one instruction exactly where it is proven contiguous and aligned."""

import numpy as np
import pytest

from tests.compiler.kernels import build, kernel


@pytest.mark.parametrize(
    ("type", "row", "column", "is_real"),
    [
        ("8x32xf32", 1, "%at = arith.muli %n, %c4 : index", True),
        ("8x32xf32", 1, "%at = arith.shli %n, %c2 : index", True),
        ("8x32xf32", 1, "%k = arith.addi %n, %c11 : index\n%at = arith.andi %k, %c28 : index", True),
        ("8x32xf32", 1, "%k = arith.muli %n, %c8 : index\n%at = arith.minsi %k, %c12 : index", True),
        ("8x32xf32", 1, "%at = arith.muli %n, %c6 : index", False),
        ("8x30xf32", 2, "%at = arith.muli %n, %c6 : index", False),
        ("8x30xf32", 1, "%k = arith.muli %n, %c4 : index\n%at = arith.addi %k, %c0 : index", False),
        ("8x?xf32", 1, "%at = arith.muli %n, %c4 : index", False),
        ("8x32xf32, strided<[33, 1]>", 1, "%at = arith.muli %n, %c4 : index", False),
        ("8x32xf32, strided<[32, 1], offset: 2>", 1, "%at = arith.muli %n, %c4 : index", False),
    ],
)
def test_a_load(device, type, row, column, is_real):
    body = f"""{column}
        %v = vector.load %m[%c{row}, %at] : memref<{type}>, vector<4xf32>
        vector.store %v, %out[%c0] : memref<4xf32>, vector<4xf32>
        memref.store %at, %where[] : memref<index>"""
    module = build(kernel(f"%n: index, %m: memref<{type}>, %out: memref<4xf32>, %where: memref<index>", body))
    matrix = np.arange(8 * 32, dtype=np.float32).reshape(8, 32)[:, : 30 if "30" in type else 32]
    out, where = np.zeros(4, np.float32), np.zeros((), np.int32)
    device.run(module, 3, matrix, out, where, groups=1)
    np.testing.assert_array_equal(out, matrix[row, where : where + 4])
    assert (
        any(module.definition(load.result_type).opname == "OpTypeVector" for load in module.find("OpLoad")) == is_real
    )


@pytest.mark.parametrize(
    ("first", "step", "shift", "is_real"), [(0, 4, 0, True), (1, 8, 3, True), (1, 4, 0, False), (0, 6, 0, False)]
)
def test_a_loop_counter_keeps_the_alignment_of_its_start_and_step(device, first, step, shift, is_real):
    body = f"""%v = arith.constant dense<[1, 2, 3, 4]> : vector<4xi32>
        scf.for %k = %c{first} to %c20 step %c{step} {{
          %at = arith.addi %k, %c{shift} : index
          vector.store %v, %out[%at] : memref<32xi32>, vector<4xi32>
        }}"""
    module, (out, expected) = build(kernel("%out: memref<32xi32>", body)), np.zeros((2, 32), np.int32)
    device.run(module, out, groups=1)
    for k in range(first + shift, 20 + shift, step):
        expected[k : k + 4] = 1, 2, 3, 4
    np.testing.assert_array_equal(out, expected)
    assert len(module.find("OpStore")) == (1 if is_real else 4)
