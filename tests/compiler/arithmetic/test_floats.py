"""The float operations whose results are exact."""

import itertools
import math

import numpy as np
import pytest

import spvbin
from tests.compiler.arithmetic.harness import (
    FLOATS,
    Case,
    assert_same_floats,
    binary,
    cast,
    instructions,
    run,
    source,
    unary,
)
from tests.support import assert_valid

every_type = pytest.mark.parametrize("type", FLOATS)
scalar_and_vector = pytest.mark.parametrize("lanes", [1, 4])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def specials(type):
    limits = np.finfo(FLOATS[type])
    return np.array([np.nan, -np.inf, np.inf, 0.0, -0.0, 1, -2.5, limits.tiny, limits.max, -limits.max], FLOATS[type])


def all_pairs(numbers):
    return np.repeat(numbers, len(numbers)), np.tile(numbers, len(numbers))


def ieee_extreme(extreme, a, b):
    """NumPy propagates NaN, but does not put -0.0 below 0.0."""
    zero = np.copysign(0, extreme(np.copysign(1, a), np.copysign(1, b)))
    return np.where((a == 0) & (b == 0), zero, extreme(a, b))


@every_type
@scalar_and_vector
def test_comparisons_and_classes_mind_nan_and_infinity(device, type, lanes):
    a, b = all_pairs(specials(type))
    unordered = np.isnan(a) | np.isnan(b)
    holds = {"eq": a == b, "ne": a != b, "lt": a < b, "le": a <= b, "gt": a > b, "ge": a >= b}
    predicates = {"uno": unordered, "ord": ~unordered, "true": True, "false": False}
    predicates |= {f"o{name}": truth & ~unordered for name, truth in holds.items()}
    predicates |= {f"u{name}": truth | unordered for name, truth in holds.items()}
    expected = {f"arith.cmpf {name}, %a, %b": truth for name, truth in predicates.items()}
    expected |= {f"math.{name} %a": getattr(np, name)(a) for name in ("isnan", "isinf", "isfinite")}
    expected["math.isnormal %a"] = np.isfinite(a) & (a != 0)

    results = run(device, [Case(f"%r = {text} : !{type}", "i1") for text in expected], [(type, a), (type, b)], lanes)

    for (text, truth), actual in zip(expected.items(), results, strict=True):
        np.testing.assert_array_equal(actual, truth, text)


@every_type
@scalar_and_vector
def test_extremes_mind_nan_and_the_sign_of_zero(device, type, lanes):
    a, b = all_pairs(specials(type))
    cases = [binary(f"arith.{name}", type) for name in ("minimumf", "maximumf", "minnumf", "maxnumf")]

    minimum, maximum, minnum, maxnum = run(device, cases, [(type, a), (type, b)], lanes)

    assert_same_floats(minimum, ieee_extreme(np.minimum, a, b))
    assert_same_floats(maximum, ieee_extreme(np.maximum, a, b))
    np.testing.assert_array_equal(minnum, np.fmin(a, b))
    np.testing.assert_array_equal(maxnum, np.fmax(a, b))


def test_extremes_with_a_constant_are_no_less_careful(device):
    a = specials("f32")
    choices = list(
        itertools.product([np.minimum, np.maximum], ["0.0", "-0.0", "1.0", "0x7FC00000"], ["%a, %k", "%k, %a"])
    )
    cases = [
        Case(f"%k = arith.constant {literal} : f32\n%r = arith.{extreme.__name__}f {order} : f32", "f32")
        for extreme, literal, order in choices
    ]
    for (extreme, literal, _), case, actual in zip(choices, cases, run(device, cases, [("f32", a)]), strict=True):
        assert_same_floats(actual, ieee_extreme(extreme, a, math.nan if "x" in literal else float(literal)), case.text)


@every_type
@scalar_and_vector
def test_rounding_signs_and_clamping_are_exact(device, type, lanes):
    dtype = FLOATS[type]
    whole = 2.0 ** np.finfo(dtype).nmant
    under_half = np.nextafter(dtype(0.5), dtype(0))
    sizes = np.array([0, under_half, 0.5, 0.75, 1.5, 2.5, 3.25, whole - 0.5, whole + 1, np.finfo(dtype).max], dtype)
    a, b = all_pairs(np.concatenate([sizes, -sizes]))
    clamp = f"%low = arith.constant [[-1.0]] : !{type}\n%high = math.absf %b : !{type}\n"
    expected = {
        unary("math.floor", type): np.floor(a),
        unary("math.ceil", type): np.ceil(a),
        unary("math.trunc", type): np.trunc(a),
        unary("math.roundeven", type): np.rint(a),
        unary("math.round", type): np.trunc(a) + np.sign(a) * (abs(np.modf(a)[0]) >= 0.5),
        unary("math.absf", type): abs(a),
        unary("arith.negf", type): -a,
        binary("math.copysign", type): np.copysign(a, b),
        Case(f"{clamp}%r = math.clampf %a to [%low, %high] : !{type}", type): np.clip(a, -1, abs(b)),
    }
    for case, actual in zip(expected, run(device, list(expected), [(type, a), (type, b)], lanes), strict=True):
        np.testing.assert_array_equal(actual, expected[case], case.text)


@every_type
@scalar_and_vector
def test_arithmetic_on_small_numbers(device, type, lanes):
    rng = np.random.default_rng(1)
    a, b, c = (rng.integers(1, 40, 64) * rng.choice([-0.25, 0.25], 64) for _ in range(3))
    expected = {
        binary("arith.addf", type): a + b,
        binary("arith.subf", type): a - b,
        binary("arith.mulf", type): a * b,
        binary("arith.divf", type): a / b,
        Case(f"%r = math.fma %a, %b, %c : !{type}", type): a * b + c,
    }
    results = run(device, list(expected), [(type, a), (type, b), (type, c)], lanes)
    for case, actual in zip(expected, results, strict=True):
        tolerance = 3 * float(np.finfo(FLOATS[type]).eps) if "divf" in case.text else 0
        np.testing.assert_allclose(actual, expected[case], tolerance, err_msg=case.text)


@every_type
@scalar_and_vector
def test_remf_is_exact_however_large_the_quotient(device, type, lanes):
    limits, rng = np.finfo(FLOATS[type]), np.random.default_rng(2)
    exponents = rng.uniform(limits.minexp + limits.nmant, limits.maxexp - 0.1, 24)
    a, b = all_pairs(
        np.append(rng.choice([-1, 1], 24) * np.exp2(exponents), [0, 3, -6, 1.5, np.inf]).astype(limits.dtype)
    )

    (actual,) = run(device, [binary("arith.remf", type)], [(type, a), (type, b)], lanes)

    assert_same_floats(actual, np.fmod(a, b))


@pytest.mark.parametrize(("wide", "narrow"), [("f32", "f16"), ("f64", "f32"), ("f64", "f16")])
@scalar_and_vector
def test_truncf_obeys_its_rounding_mode(device, wide, narrow, lanes):
    limits, rng = np.finfo(FLOATS[narrow]), np.random.default_rng(3)
    below = np.append(np.exp2(rng.uniform(limits.minexp, limits.maxexp - 1, 40)), [1, limits.max]).astype(limits.dtype)
    gap = np.append(np.spacing(below[:-1]), below[-1] - np.nextafter(below[-1], 0)).astype(float)
    fraction = np.array([[0], [2**-10], [0.5 - 2**-10], [0.5], [0.5 + 2**-10], [1 - 2**-10]])
    size, above = below + fraction * gap, np.where(fraction > 0, np.nextafter(below, np.inf), below)
    expected = {
        "toward_zero": [below + 0 * size, -below + 0 * size],
        "downward": [below + 0 * size, -above],
        "upward": [above, -below + 0 * size],
        "to_nearest_away": [sign * np.where(fraction < 0.5, below, above) for sign in (1, -1)],
        "to_nearest_even": [(sign * size).astype(limits.dtype) for sign in (1, -1)],
    }
    cases = [cast("arith.truncf", wide, narrow, mode) for mode in [*expected, ""]]

    *results, default = run(device, cases, [(wide, np.ravel([size, -size]))], lanes)

    for mode, actual in zip(expected, results, strict=True):
        np.testing.assert_array_equal(actual, np.ravel(expected[mode]), mode)
    assert ((default == results[1]) | (default == results[2])).all()


@scalar_and_vector
def test_extf_bitcast_and_scaling_keep_every_bit(device, lanes):
    a = np.array([1.5, -0.1, 65504, 2**-14, 3], np.float16)
    scale = np.array([1, 3, 0.3, 16, 1000], np.float16)
    power = np.array([1, 2, 0.25, 16, 512])
    wide = "%w = arith.extf %a : !f16 to !f32\n%s = arith.scaling_extf %a, %b : !f16, !f16 to !f32\n"
    expected = {
        cast("arith.extf", "f16", "f32"): a,
        cast("arith.extf", "f16", "f64"): a,
        cast("arith.bitcast", "f16", "i16"): a.view(np.int16),
        Case(f"{wide}%r = arith.bitcast %w : !f32 to !i32", "i32"): a.astype(np.float32).view(np.int32),
        Case(f"{wide}%r = arith.negf %s : !f32", "f32"): -a * power,
        Case(f"{wide}%r = arith.scaling_truncf %s, %b to_nearest_even : !f32, !f16 to !f16", "f16"): a,
    }
    for case, actual in zip(expected, run(device, list(expected), [("f16", a), ("f16", scale)], lanes), strict=True):
        np.testing.assert_array_equal(actual, expected[case], case.text)


@pytest.mark.parametrize("target_env", ["vulkan1.0", "vulkan1.3"])
def test_one_condition_chooses_between_whole_vectors(device, target_env):
    text = "%first = vector.extract %a[0] : f32 from !f32\n%zero = arith.constant 0.0 : f32\n"
    case = Case(text + "%p = arith.cmpf olt, %first, %zero : f32\n%r = arith.select %p, %a, %b : !f32", "f32")
    assert_valid(spvbin.compile(source([case], ["f32", "f32"], 2), target_env=target_env), target_env)
    (actual,) = run(device, [case], [("f32", [-1, 2, 3, -4]), ("f32", [5, 6, 7, 8])], 2)
    assert actual.tolist() == [-1, 2, 7, 8]


@every_type
def test_no_instruction_that_is_loose_or_undefined_at_the_corners_is_emitted(type):
    names = ("minimumf", "maximumf", "minnumf", "maxnumf", "remf")
    cases = [*(binary(f"arith.{name}", type) for name in names), unary("math.round", type)]
    module = spvbin.compile(source([*cases, Case(f"%r = arith.cmpf uno, %a, %b : !{type}", "i1")], [type, type]))
    assert_valid(module)
    assert not instructions(module).keys() & {"FMin", "FMax", "FClamp", "Round", "OpFRem", "OpFMod", "OpUnordered"}


@pytest.mark.parametrize("type", ["f16", "f64"])
def test_signs_need_no_integers_as_wide_as_the_float(type):
    module = spvbin.compile(source([binary("math.copysign", type), binary("arith.minimumf", type)], [type, type]))
    assert {declaration.width for declaration in module.find("OpTypeInt")} == {32}


def test_fastmath_buys_single_instructions():
    cases = [
        Case("%r = arith.maximumf %a, %b fastmath<nnan,nsz> : f32", "f32"),
        Case("%r = arith.remf %a, %b fastmath<afn> : f32", "f32"),
    ]
    found = instructions(spvbin.compile(source(cases, ["f32", "f32"])))
    assert (found["NMax"], found["OpFRem"], found["OpSelect"]) == (1, 1, 0)
