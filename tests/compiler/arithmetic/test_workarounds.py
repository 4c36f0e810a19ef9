"""lavapipe is right with or without these, so their spelling is what is held."""

import pytest

from tests.compiler.arithmetic.harness import Case, binary, instructions, source, unary
from tests.compiler.kernels import build

CHOICE = Case("%less = arith.cmpf olt, %b, %a : !f32\n%r = arith.select %less, %b, %a : !i1, !f32", "f32")


@pytest.mark.parametrize(
    ("case", "guard"),
    [
        (binary("arith.divui", "i64"), "UMin"),
        (binary("arith.remui", "i64"), "UMin"),
        (binary("arith.divsi", "i64"), "SMax"),
        (unary("math.absi", "i16"), "OpBitFieldUExtract"),
        (Case("%zero = arith.constant [[0]] : !i8\n%r = arith.subi %zero, %a : !i8", "i8"), "OpBitFieldUExtract"),
        (binary("arith.maxnumf", "f16"), "OpFConvert"),
        (CHOICE, "OpIsNan"),
    ],
)
def test_what_nvidias_driver_gets_wrong_is_guarded(case, guard):
    assert instructions(build(source([case], [case.result] * 2, lanes=2)))[guard]


@pytest.mark.parametrize(
    "case", [binary("arith.divui", "i32"), unary("math.absi", "i32"), binary("arith.maxnumf", "f32")]
)
def test_32_bits_need_no_guard(case):
    found = instructions(build(source([case], [case.result] * 2, lanes=2)))
    assert not found.keys() & {"UMin", "OpBitFieldUExtract", "OpFConvert"}
