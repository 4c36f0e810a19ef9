import struct
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spvbin.compiler import mlir
from tests.compiler.mlir.reference import generic, only, read, refusal

FLOATS = {"f16": (np.float16, np.uint16), "f32": (np.float32, np.uint32), "f64": (np.float64, np.uint64)}


def function(constant):
    return f"func.func private @f() {{ %c = arith.constant {constant}\n return }}"


def bits(constant):
    return only(read(function(constant)), "arith.constant")["value"].bits


@pytest.mark.parametrize("name", FLOATS)
@given(data=st.data())
def test_a_decimal_rounds_once_to_the_nearest_float(name, data):
    real, unsigned = FLOATS[name]
    low = data.draw(st.integers(0, int(np.finfo(real).max.view(unsigned)) - 1))
    with localcontext(prec=1100):
        middle = sum(Decimal(float(unsigned(number).view(real))) for number in (low, low + 1)) / 2
        nudge = middle.scaleb(-40)  # Too small for a double to notice.
        found = [bits(f"{number:.1000e} : {name}") for number in (middle - nudge, middle, middle + nudge)]
    assert found == [(low,), (low + low % 2,), (low + 1,)]


@pytest.mark.parametrize("name", FLOATS)
@given(data=st.data())
def test_printed_floats_read_back_as_the_same_bits(name, data):
    number = data.draw(st.integers(0, np.iinfo(FLOATS[name][1]).max))
    printed = mlir.to_text(read(function(f"0x{number:x} : {name}")))
    assert only(read(printed), "arith.constant")["value"].bits == (number,)


@pytest.mark.parametrize(
    ("constant", "expected"),
    [
        ("1.0e999999999999999999999 : f32", (0x7F800000,)),
        ("-1.0e-999999999999999999999 : f32", (0x80000000,)),
        ("65520.0 : f16", (0x7C00,)),
        ("1. : bf16", (0x3F80,)),
        ("-1 : index", (0xFFFFFFFF,)),
        ("-1 : i1", (1,)),
        ("010 : i8", (10,)),
        ("dense<[3, 3]> : vector<2xi8>", (3,)),
        ('dense<"0x05"> : vector<3xi1>', (1, 0, 1)),
        ('dense<"0xFEFFFFFFFFFFFFFF"> : vector<3xindex>', (0xFFFFFFFE,)),
    ],
)
def test_literals_have_these_bits(constant, expected):
    assert bits(constant) == expected


def test_a_resource_in_the_metadata_gives_a_global_its_value():
    blob = "0x04000000" + struct.pack("<2f", 1.5, -2).hex()
    text = f"""memref.global "private" constant @t : memref<2xf32> = dense_resource<weights>
        {{-# dialect_resources: {{ builtin: {{ weights: "{blob}" }} }} #-}}"""
    assert "weights" in generic(text)
    assert only(read(text), "memref.global")["initial_value"].values == (1.5, -2)


@pytest.mark.parametrize("element", ["i8", "f16", "f32", "i64"])
@pytest.mark.parametrize("form", ['dense<"0x{}">', 'dense_resource<"fc-1.weight">'])
def test_weights_are_read_and_printed_bit_for_bit(form, element):
    weights = np.frombuffer(np.random.default_rng(0).bytes(8 * 500), f"<u{int(element[1:]) // 8}")
    digits = weights.tobytes().hex()
    metadata = f'{{-# dialect_resources: {{ builtin: {{ "fc-1.weight": "0x08000000{digits}" }} }} #-}}'
    root = read(function(f"{form.format(digits)} : tensor<{weights.size}x{element}>") + metadata)
    assert only(root, "arith.constant")["value"].bits == tuple(weights.tolist())
    assert digits.upper() in generic(mlir.to_text(root))


@pytest.mark.parametrize(
    ("constant", "problem"),
    [
        ("1 : f32", "write 1.0"),
        ("1e5 : f32", "needs a point"),
        ("1.5 : i32", "not an integer"),
        ("256 : i8", "does not fit in i8"),
        ("-129 : i8", "does not fit in i8"),
        ("0x1FFFF : f16", "its 16 bits"),
        ("1.0 : vector<2xf32>", "write dense<1.0>"),
        ("dense<[1, 2]> : vector<3xi32>", "a list of 3"),
        ("dense<[[1], [2, 3]]> : vector<2x1xi32>", "a list of 1"),
        ('dense<"0x0102"> : vector<3xi32>', "take 12 bytes"),
        ("dense<1> : memref<2xi32>", "vector or tensor"),
        ("9" * 5000 + " : i32", "at most 1200 digits"),
    ],
)
def test_a_bad_literal_is_explained(constant, problem):
    assert problem in refusal(function(constant)).problem
