"""lavapipe is right with or without these, so their spelling is what is held."""

import numpy as np
import pytest

from tests.compiler.arithmetic.harness import Case, binary, instructions, run, source, unary
from tests.compiler.kernels import build

CHOICE = Case("%less = arith.cmpf olt, %b, %a : !f32\n%r = arith.select %less, %b, %a : !i1, !f32", "f32")
SMALL_DIVIDEND = Case(
    "%k = arith.constant [[24]] : !i32\n%s = arith.shrsi %a, %k : !i32\n%r = arith.divui %s, %b : !i32", "i32"
)


@pytest.mark.parametrize(
    ("case", "guard"),
    [
        (binary("arith.divui", "i64"), "UMin"),
        (binary("arith.remui", "i64"), "UMin"),
        (binary("arith.divsi", "i64"), "SMax"),
        (binary("arith.maxui", "i32"), "SMax"),
        (Case("%one = arith.constant [[1]] : !i64\n%r = arith.andi %a, %one : !i64", "i64"), "OpBitFieldUExtract"),
        (unary("math.absi", "i32"), "UMin"),
        (unary("math.ctpop", "i8"), "OpBitFieldUExtract"),
        (SMALL_DIVIDEND, "OpUGreaterThanEqual"),
        (binary("arith.maxnumf", "f16"), "OpFConvert"),
        (CHOICE, "OpIsNan"),
    ],
)
def test_what_nvidias_driver_gets_wrong_is_guarded(case, guard):
    assert instructions(build(source([case], [case.result] * 2, lanes=2)))[guard]


@pytest.mark.parametrize("case", [binary("arith.divui", "i32"), binary("arith.maxnumf", "f32")])
def test_32_bits_need_no_guard(case):
    found = instructions(build(source([case], [case.result] * 2, lanes=2)))
    assert not found.keys() & {"UMin", "OpFConvert"}


def test_a_small_negative_dividend_is_huge_as_unsigned(device):
    divisors = np.array([1, 2, 3, 12, 2**31 - 1, 2**31, 2**32 - 65, 2**32 - 64, 2**32 - 1])
    a, b = np.repeat([-128, -64, -1, 0, 127], len(divisors)), np.tile(divisors, 5)
    cases = [SMALL_DIVIDEND, Case(SMALL_DIVIDEND.text.replace("divui", "remui"), "i32")]
    results = run(device, cases, [("i32", a << 24), ("i32", b)])
    np.testing.assert_array_equal(np.array(results).view(np.uint32), np.divmod(a % 2**32, b))
