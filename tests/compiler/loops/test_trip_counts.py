"""A loop of 2**31 iterations or more is run whole or refused, and never cut short."""

import numpy as np
import pytest

import spvbin
from tests.compiler.loops.harness import assert_runs_like, build, function, outcome, transformed


def summing(type, bounds, sign=""):
    """The kernel adds up its counter, between bounds that are arguments or else loaded."""
    names = ["lower", "upper", "step"]
    parameters = ", ".join(f"%{name}: {type}" for name in names)
    loads = [f"%{name} = memref.load %bounds[%c{at}] : memref<3x{type}>" for at, name in enumerate(names)]
    body = f"""{" ".join(loads) if bounds == "loaded" else ""}
        %zero = arith.constant 0 : {type}
        %total = scf.for {sign} %i = %lower to %upper step %step iter_args(%sum = %zero) -> {type} : {type} {{
          %next = arith.addi %sum, %i : {type}
          scf.yield %next : {type} }}
        memref.store %total, %out[] : memref<{type}>"""
    return function(f"{f'%bounds: memref<3x{type}>' if bounds == 'loaded' else parameters}, %out: memref<{type}>", body)


@pytest.mark.parametrize(
    ("type", "sign", "short", "long"),
    [
        ("i64", "", (-(2**40), 2**40, 2**37 + 1), (0, 2**32 + 5, 1)),
        ("i32", "", (-(2**31), 2**31 - 1, 2**29 + 1), (-(2**30), 2**30, 1)),
        ("i32", "unsigned", (5, 2**32 - 1, 2**29 + 1), (0, 2**31, 1)),
    ],
)
def test_the_host_refuses_bounds_that_are_too_far_apart(device, type, sign, short, long):
    module, out = build(summing(type, "arguments", sign)), np.zeros((), f"int{type[1:]}")
    device.run(module, *short, out)
    assert out == np.int64(sum(range(*short))).astype(out.dtype)
    with pytest.raises(spvbin.SpvbinError, match=r"line 4 may have 2\*\*31 - 1 iterations"):
        device.run(module, *long, out)


@pytest.mark.parametrize("bounds", [(-(2**62), 2**63 - 1, 2**61 + 1), (3, 100, 7), (9, 2, 1)])
def test_a_loop_between_loaded_bounds_keeps_its_width(device, bounds):
    text = summing("i64", "loaded")
    assert "scf.while" in transformed(text)[0]
    total = np.arange(*bounds, dtype=object).astype(np.int64).sum()
    assert_runs_like(device, text, lambda _, out: out.fill(total), [np.array(bounds), np.zeros((), np.int64)], [None])


def test_a_counter_that_is_a_subscript_needs_no_check():
    body = """%n = memref.load %count[] : memref<i64>
        %zero = arith.constant 0 : i64
        %one = arith.constant 1 : i64
        scf.for %i = %zero to %n step %one : i64 {
          %at = arith.index_cast %i : i64 to index
          memref.store %i, %a[%at] : memref<?xi64> }"""
    assert outcome(function("%count: memref<i64>, %a: memref<?xi64>", body)) == "grid"
