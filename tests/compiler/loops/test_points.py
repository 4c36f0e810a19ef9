"""What is done to the code of a point that runs alone, and how small bands fill their workgroups."""

import numpy as np
import pytest

import spvbin
from spvbin.compiler import driver
from spvbin.errors import Source
from tests.compiler.loops.harness import assert_runs_like, assert_same, assert_simulates_like, copies, numbers
from tests.compiler.loops.harness import transformed as transformed_text
from tests.compiler.loops.test_staging import arrays, einsum


def transformed(kernel, *arguments):
    return transformed_text(kernel.mlir(*arguments))[1]


def assert_like_numpy(device, function, *arguments):
    expected = function(*(wanted := copies(arguments)))
    result = device.run(spvbin.kernel(function), *(actual := copies(arguments)))
    assert_same([*actual, result], [*wanted, expected])


def halvings(x, counts):
    for i in range(len(x)):
        counts[i], value = 0, x[i]
        while value != 0:
            if value & 1:
                counts[i] += 1
            value = abs(value) >> 1


def marks(x, table):
    for i in range(len(x)):
        table[i, 0], value = 0, abs(x[i])
        while value != 0:
            if value & 1:
                table[i, 0] += 1
            table[i, value & 1] += 10
            value >>= 1


@pytest.mark.parametrize(("function", "shape", "stores"), [(halvings, (70,), 0), (marks, (70, 2), 2)])
def test_an_element_that_a_loop_may_update_stays_out_of_memory(device, function, shape, stores):
    arguments = numbers(70), numbers(*shape)
    kernel = transformed(spvbin.kernel(function, checked=False), *arguments)
    (loop,) = (op for op in kernel.walk() if op.name == "scf.while")
    assert sum(op.name == "memref.store" and op.operands[1] in kernel.body.arguments for op in loop.walk()) == stores
    assert_like_numpy(device, function, *arguments)


def add_product(spec):
    return lambda a, b, c: np.add(c, np.einsum(spec, a, b), out=c)


@pytest.mark.parametrize(
    ("spec", "sizes", "groups"),
    [("nik,nkj->nij", {"n": 300, "i": 8, "j": 8, "k": 3}, 38), ("ik,kj->ij", {"i": 3, "j": 100, "k": 256}, 38)],
)
def test_a_small_band_fills_its_workgroups_and_has_several(device, spec, sizes, groups):
    text = einsum(spec, sizes)
    assert f"grid: {groups} workgroups of" in explained(text)
    assert_runs_like(device, text, add_product(spec), arrays(spec, sizes))


def test_a_batch_of_small_products_has_no_race():
    spec, sizes = "nik,nkj->nij", {"n": 5, "i": 9, "j": 6, "k": 2}
    assert_simulates_like(einsum(spec, sizes), add_product(spec), arrays(spec, sizes))


def explained(text):
    return driver.explain(driver.read(Source("kernel.mlir", text)), driver.Options(one_dispatch=True))
