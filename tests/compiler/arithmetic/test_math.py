"""The float operations whose results are approximate."""

import numpy as np
import pytest

import spvbin
from tests.compiler.arithmetic.accuracy import FUNCTIONS, errors_ulp, measure
from tests.compiler.arithmetic.harness import FLOATS, Case, binary, instructions, run, source, unary
from tests.support import assert_valid

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def case_of(name, type):
    return (unary if FUNCTIONS[name].arity == 1 else binary)(f"math.{name}", type)


def assert_within(errors, bounds, operands):
    worst = np.argmax(np.where(errors > 0, errors - bounds, -1))
    at = [operand[worst] for operand in operands]
    assert not (errors > bounds).any(), f"{errors[worst]} ULP at {at}"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_f32_error_is_small_at_every_magnitude(device, name):
    operands, errors = measure(device, name)
    assert_within(errors, FUNCTIONS[name].bound_ulp(*operands), operands)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_f16_vectors_are_off_by_little_more_than_their_rounding(device, name):
    operands, errors = measure(device, name, "f16", count=3000, lanes=3)
    assert_within(errors, 7 if name in ("sqrt", "rsqrt") else 1.1, operands)


@pytest.mark.parametrize("lanes", [1, 3])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_f64_error_is_small_at_every_magnitude(device, name, lanes):
    operands, errors = measure(device, name, "f64", lanes=lanes)
    assert_within(errors, 6, operands)


def test_f64_powers_stay_accurate_where_they_are_huge_or_tiny(device):
    rng = np.random.default_rng(0)
    x = np.exp(rng.uniform(-1, 1, 20_000) * 10 ** rng.uniform(-12, 2, 20_000))
    y = rng.uniform(-700, 700, len(x)) / np.log(x)
    (actual,) = run(device, [binary("math.powf", "f64")], [("f64", x), ("f64", y)])
    assert_within(errors_ulp(actual, np.power, [x, y]), 2 + abs(y * np.log(x)) / 20, [x, y])


def test_f64_answers_that_are_whole_are_exact(device):
    powers = [(base, n, base**n) for base in range(2, 200) for n in range(54) if base**n <= 2**53]
    x, y, wanted = np.array(
        [*powers, *((10, n, 10**n) for n in range(23)), *((n * n, 0.5, n) for n in range(999))], float
    ).T
    np.testing.assert_array_equal(run(device, [binary("math.powf", "f64")], [("f64", x), ("f64", y)])[0], wanted)

    tens, twos = np.arange(-300, 300), np.arange(-1022, 1024)
    for name, x, wanted in ("log10", 10.0**tens, tens), ("log2", 2.0**twos, twos), ("exp2", twos, 2.0**twos):
        np.testing.assert_array_equal(run(device, [case_of(name, "f64")], [("f64", x)])[0], wanted, name)


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_sine_and_cosine_stay_accurate_beside_their_zeros(device, type):
    multiples = np.concatenate([np.arange(1, 6000), np.random.default_rng(0).integers(6000, 2**22, 20000)])
    # With two f32s that are known to lie unusually close to a multiple.
    x = np.append(multiples * (np.pi / 2), [16367173 * 2.0**72, 10741887 * 2.0**11]).astype(FLOATS[type])
    cases = [Case(f"{results} = math.sincos %a : !{type}", type) for results in ("%r, %cos", "%sin, %r")]
    for actual, reference in zip(run(device, cases, [(type, x)], lanes=4), (np.sin, np.cos), strict=True):
        assert_within(errors_ulp(actual, reference, [x]), 4, [x])


def test_cosine_of_the_f64_closest_to_a_multiple_of_half_pi(device):
    (actual,) = run(device, [case_of("cos", "f64")], [("f64", [6381956970095103 * 2.0**797])])
    np.testing.assert_allclose(actual, -4.687165924254627611e-19, 5e-16)  # The C library itself is off by 7 ULP here.


def test_atan2_is_right_on_the_axes_and_diagonals(device):
    numbers = np.array([0.0, -0.0, 1, -1, 3e38, -3e38, 2e-38, np.inf, -np.inf], np.float32)
    y, x = np.repeat(numbers, len(numbers)), np.tile(numbers, len(numbers))
    (actual,) = run(device, [binary("math.atan2", "f32")], [("f32", y), ("f32", x)])
    np.testing.assert_allclose(actual, np.arctan2(y, x), 1e-6, 1e-37)
    np.testing.assert_array_equal(np.signbit(actual), np.signbit(y))


@pytest.mark.parametrize("lanes", [1, 4])
def test_powf_takes_negative_and_zero_bases(device, lanes):
    bases = np.array([-7, -2, -1, -0.5, -0.0, 0.0, 0.5, 1, 3], np.float32)
    powers = [-3, -2, -0.5, 0, 0.5, 1, 2, 3, 7, 33, 34]
    x, y = np.repeat(bases, len(powers)), np.tile(np.float32(powers), len(bases))
    constants = [
        Case(f"%k = arith.constant [[{power:.1f}]] : !f32\n%r = math.powf %a, %k : !f32", "f32") for power in powers
    ]

    general, *fixed = run(device, [binary("math.powf", "f32"), *constants], [("f32", x), ("f32", y)], lanes)

    for actual, power in zip([general, *fixed], [y, *powers], strict=True):
        expected = np.power(x.astype(float), power)
        is_promised = np.isfinite(expected)
        np.testing.assert_allclose(actual[is_promised], expected[is_promised], 1e-4)
    assert np.isnan(general[(x < 0) & (y % 1 != 0)]).all()


@pytest.mark.parametrize("type", FLOATS)
@pytest.mark.parametrize(("power_type", "lanes"), [("i8", 1), ("i32", 2), ("i64", 1)])
def test_fpowi_takes_any_whole_power(device, type, power_type, lanes):
    bases, powers = np.array([-2, -1, -0.75, 1, 1.5]), np.array([-9, -2, -1, 0, 1, 2, 5, 12])
    x, y = np.repeat(bases, len(powers)), np.tile(powers, len(bases))
    power = f"%r = math.fpowi %a, {{}} : !{type}, !{power_type}"
    cases = [
        Case(power.format("%b"), type),
        Case(f"%k = arith.constant [[-5]] : !{power_type}\n" + power.format("%k"), type),
    ]

    general, fixed = run(device, cases, [(type, x), (power_type, y)], lanes)

    np.testing.assert_allclose(general, x**y, 1e-3 if type == "f16" else 2e-6)
    np.testing.assert_allclose(fixed, x**-5, 1e-3 if type == "f16" else 2e-6)


@pytest.mark.parametrize("lanes", [1, 4])
def test_no_instruction_that_vulkan_specifies_loosely_is_emitted(lanes):
    module = spvbin.compile(source([case_of(name, "f32") for name in FUNCTIONS], ["f32", "f32"], lanes))
    assert_valid(module)
    loose = {"Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Atan2", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"}
    assert not instructions(module).keys() & {*loose, "Pow"}


def test_argument_reduction_is_shielded_from_the_driver():
    module = spvbin.compile(source([unary("math.sin", "f32")], ["f32"]))
    subtractions = list(module.find("OpFSub"))
    assert subtractions and all(module.decoration(each.result, "NoContraction") for each in subtractions)


def test_afn_chooses_the_devices_own_instructions(device):
    names = ["sin", "cos", "tan", "asin", "acos", "atan", "log", "log2", "log10"]
    cases = [Case(f"%r = math.{name} %a fastmath<afn> : f32", "f32") for name in names]
    x = np.linspace(0.1, 0.8, 15)

    found = instructions(spvbin.compile(source(cases, ["f32"])))

    assert found["OpExtInst"] == 8 and all(found[name.title()] for name in names[:-1])
    for name, actual in zip(names, run(device, cases, [("f32", x)]), strict=True):
        np.testing.assert_allclose(actual, FUNCTIONS[name].reference(x), atol=2e-3, err_msg=name)
