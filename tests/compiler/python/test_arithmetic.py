import itertools
import math
import re

import numpy as np
import pytest

import spvbin
from tests.compiler.python.harness import agree, define, refused, well_formed

INTEGERS = [np.dtype(name) for name in "i1 i2 i4 i8 u1 u2 u4 u8".split()]  # noqa: SIM905
FLOATS = [np.dtype(name) for name in ("f2", "f4", "f8")]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]
OPERATORS = ["+", "-", "*", "/", "//", "%", "<<", ">>", "&", "|", "^", "==", "!=", "<", "<=", ">", ">="]


def samples(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        return np.array([-7.5, -2, -0.25, 0.5, 1, 3, 100], dtype)
    info = np.iinfo(dtype)
    wanted = [info.min, -7, -1, 0, 1, 2, 7, info.bits - 1, info.bits, 100, info.max]
    return np.array([n for n in wanted if n >= info.min], dtype)


def agree_on(device, expressions, xs, ys, *, rtol=0, scalars=()):
    """Those of the expressions in `x`, `y`, `s` and `t` that CPython accepts, on every pair."""
    x, y = (np.array(column) for column in zip(*itertools.product(xs, ys), strict=True))
    scalars = dict(zip("st", scalars, strict=False))
    lines = []
    for expression in expressions:
        try:
            with np.errstate(all="ignore"):
                code = compile(expression, "", "eval")
                results = [
                    eval(code, {"np": np, "math": math, "x": a, "y": b, **scalars}) for a, b in zip(x, y, strict=True)
                ]
        except (TypeError, OverflowError):
            continue
        if any(isinstance(result, float | np.floating) for result in results):
            lines.append(f"reals[{len(lines)}, i] = finite({expression})")
        else:
            lines.append(
                f"bits[{len(lines)}, i] = np.uint64({expression})"
                if isinstance(results[0], np.generic)
                else f"signed[{len(lines)}, i] = {expression}"
            )
    assert lines
    function = define(f"""
        def finite(value):
            return value if math.isfinite(value) else 0
        def f(xs, ys, bits, signed, reals, {", ".join(scalars)}):
            for i in range(len(xs)):
                x, y = xs[i], ys[i]
                {"; ".join(lines)}
    """)
    outputs = [np.zeros((len(lines), len(x)), dtype) for dtype in (np.uint64, np.int64, np.float64)]
    agree(device, function, x, y, *outputs, *scalars.values(), rtol=rtol, strict_float=True)


def pair_id(pair):
    return "-".join(map(str, pair))


MIXED = "?:u1 ?:f4 i1:u1 i2:i8 u1:i4 u4:i4 i8:u8 u8:i1 u2:u4 u1:f2 i2:f2 i4:f4 f4:u8 f4:f8 f2:f4"
PAIRS = [(dtype, dtype) for dtype in DTYPES] + [tuple(map(np.dtype, pair.split(":"))) for pair in MIXED.split()]


@pytest.mark.parametrize("pair", PAIRS, ids=pair_id)
def test_operators_promote_and_behave_at_the_edges_as_in_numpy(device, pair):
    left, right = pair
    expressions = [f"x {operator} y" for operator in OPERATORS] + ["-x", "+x", "~x", "abs(x)", "not x"]
    result = np.result_type(left, right)
    agree_on(device, expressions, samples(left), samples(right), rtol=np.finfo(result).eps if result.kind == "f" else 0)


@pytest.mark.parametrize("dtype", [np.dtype(name) for name in ("?", "i1", "u1", "i4", "u8", "f4")], ids=str)
@pytest.mark.usefixtures("current_driver")
def test_python_numbers_take_the_type_of_the_other_operand(device, dtype):
    forms = ["x {} 3", "x {} -2", "100 {} x", "x {} 0.5", "x {} True", "x {} s", "t {} x"]
    expressions = [form.format(operator) for form in forms for operator in ("+", "*", "/", "//", "%", ">>", "<", "==")]
    expressions += ["x < 300", "x >= -1", "x == 2**40", "x > -(2**70)", "x < s - 1000", "x > s * 2**33"]
    agree_on(
        device, expressions, samples(dtype), [0], scalars=(5, 2.5), rtol=np.finfo(dtype).eps if dtype.kind == "f" else 0
    )


def test_python_ints_floor_and_shift_as_in_python(device):
    forms = ["{} // {}", "{} % {}", "{} / {}", "{} * {} - 1", "{} & {}", "{} | {}", "{} ^ {}", "{} >> abs({})"]
    forms += ["{} << abs({})", "{} ** abs({})", "min({}, {})", "max({}, {}, 2)", "divmod({}, {})[1]", "~{} + -{}"]
    expressions = [form.format("int(x)", "int(y)") for form in forms] + ["int(y) ** -2", "(int(x) > 0) + (int(y) > 0)"]
    agree_on(device, expressions, np.int32([-100, -7, -1, 0, 1, 6, 99]), np.int32([-7, -2, -1, 1, 3, 8]))


def test_python_ints_outgrow_32_bits_where_that_is_likely(device):
    def f(out, big):
        total, a, b, factorial, seed = 0, 0, 1, 1, 42
        for i in range(70):
            total += i + 2_000_000_000 - 10**9
            a, b = b, a + b
            factorial *= min(i + 1, 20) if i < 20 else 1
            seed = (seed * 1103515245 + 12345) % 2**31
            out[5] += (i * 100_000) ** 2 % 1_000_003 + (1 << i % 60) % 7
        n, steps = 113_383, 0
        while n != 1:
            n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
        out[0], out[1], out[2], out[3], out[4], out[6] = total, a, factorial, seed, steps, big + 1

    agree(device, f, np.zeros(7, np.int64), 2**40)


@pytest.mark.parametrize(
    "step",
    [
        "h = (h * 10 + i) % 1_000_000_007",
        "h = (h * 3 + m) % m + (h + m) % 5",
        "h = (h << 1) | (i & 1)",
        "h = (3 * h + 1) // 2",
        "h = (h * 7 & 0x7FFFFFFF) + 1",
        "h = (int(x[0]) + int(x[1])) // 2 - abs(int(x[2])) + -int(x[2]) + max(int(x[0]), i) * 2",
        "h = m + m + i * 16 * 16 * 16 * 16 * 16 * 16 * 16",
    ],
)
def test_sums_and_small_multiples_of_large_python_ints_do_not_wrap(device, step):
    function = define(f"def f(x, m, out):\n h = 1\n for i in range(len(out)):\n  {step}\n  out[i] = h")
    agree(device, function, np.int32([2**31 - 1, 2**31 - 3, -(2**31)]), 2_000_000_011, np.zeros(60, np.int64))


def test_counters_and_midpoints_keep_to_32_bits():
    @spvbin.kernel
    def f(x, pixels):
        low, high = 0, len(x)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if x[middle] < 0 else (low, middle)
        x[low] = high + (int(pixels[0]) * 77 + int(pixels[1]) * 150 >> 8)

    assert "i64" not in f.mlir(np.zeros(4, np.int32), np.zeros(4, np.uint8))


def test_a_python_int_to_a_negative_power_is_a_float(device):
    def f(out, k):
        for i in range(len(out)):
            out[i] = 2**-i + 2**i + 4**k

    agree(device, f, np.zeros(5, np.float32), -1, rtol=1e-6)


def test_floats_floor_by_their_exact_remainder(device):
    values = [-5.5, -1.0, -0.1, 0.1, 0.3, 1.0, 7.0]
    for dtype in np.float32, np.float64:
        agree_on(device, ["x // y", "x % y", "math.fmod(x, y)"], np.array(values, dtype), np.array(values, dtype))


def test_powers(device):
    agree_on(
        device, ["x ** y", "x ** 0", "x ** 5", "2 ** y", "pow(x, y)"], np.int32([-3, 0, 2, 1000]), np.int32([0, 1, 7])
    )
    agree_on(
        device,
        ["x ** y", "x ** 2", "x ** 3", "x ** -1", "abs(x) ** 0.5"],
        np.float32([-3, 2]),
        np.float32([-2, 3]),
        rtol=1e-5,
    )


def test_min_and_max_treat_nan_as_python_and_numpy_each_do(device):
    def f(x, y, out):
        for i in range(len(x)):
            out[0, i], out[1, i] = min(x[i], y[i]), max(x[i], y[i])
            out[2, i], out[3, i] = np.minimum(x[i], y[i]), np.fmax(x[i], y[i])
            out[4, i] = (x[i] != y[i]) + 2 * (x[i] < y[i]) + 4 * bool(x[i]) + 8 * math.isnan(y[i])

    agree(device, f, np.float32([np.nan, 1, 1, 0]), np.float32([1, np.nan, 2, -np.inf]), np.zeros((5, 4), np.float32))


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts_and_assignments_convert_as_in_numpy(device, source):
    values = np.array([0, 1, 2.75, 100], source) if source.kind == "f" else samples(source)
    casts = [f"np.{dtype.name}(x)" for dtype in DTYPES] + ["bool(x)", "float(x)", "int(x) // 2", "x.dtype.type(3)"]
    casts += ["x.astype(np.int16)", "x.item()"] + [f"x.view(np.uint{source.itemsize * 8})"] * (source.kind != "b")
    agree_on(device, casts, [value for value in values if abs(int(value)) < 2**15], [0])


def test_an_assignment_truncates_to_the_array(device):
    def f(x, small, flags):
        for i in range(len(x)):
            small[i] = x[i]
            small[i] *= 1.5
            flags[i] = x[i]

    agree(device, f, np.float32([-2.9, 0, 0.5, 80.9]), np.zeros(4, np.int8), np.zeros(4, bool))


ONE = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh atanh fabs"


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_math_functions(device, dtype, rtol):
    names = f"{ONE} erf erfc" if dtype is np.float32 else "sqrt cbrt fabs exp"
    calls = [f"math.{name}(x)" for name in f"{names} degrees radians".split()]
    calls += ["math.acosh(x + 1)", "math.log(x, 3)", "math.modf(x * 9)[0]", "math.ldexp(x, 5)", "math.hypot(x, y, 2)"]
    calls += [f"math.{name}(x, y)" for name in ("atan2", "copysign", "pow", "hypot")] + [
        "math.isclose(x, y, abs_tol=2)"
    ]
    calls += ["math.dist((x, y), (1, 2))", "math.remainder(y * 7, x)", "math.frexp(x * y)[0]", "math.frexp(x * y)[1]"]
    calls += ["math.gamma(x * y)", "math.lgamma(x * y * 3)"]
    lines = "; ".join(f"out[{row}, i] = {call}" for row, call in enumerate(calls))
    function = define(f"def f(xs, ys, out):\n for i in range(len(xs)):\n  x, y = xs[i], ys[i]; {lines}")
    x, y = np.array([0.1, 0.5, 0.9], dtype), np.array([-2, 0.25, 3], dtype)
    agree(device, function, x, y, np.zeros((len(calls), 3), dtype), rtol=rtol)


def test_rounding_gives_python_ints(device):
    calls = [f"{name}(x)" for name in ("round", "int", "math.floor", "math.ceil", "math.trunc")]
    agree_on(
        device, [*calls, "np.rint(x)", "np.floor(x)", "np.sign(x)"], np.float32([-2.5, -0.5, 0, 1.5, 2.5, 3e12]), [0]
    )


def test_integer_functions(device):
    calls = ["math.gcd(x, y)", "math.lcm(x, y)", "math.isqrt(x)", "math.comb(x % 30, y)", "math.factorial(y)"]
    calls += ["math.perm(x % 15, y)", "pow(int(x), int(y), 1000003)", "math.prod((x, y))", "sum((x, y), 1)"]
    agree_on(device, calls, np.int32([0, 1, 2, 3, 4, 8, 24, 25, 123456]), np.int32([0, 1, 6, 15]))


def test_numpy_functions_keep_numpy_types(device):
    calls = ["np.sqrt(y)", "np.add(x, y)", "np.clip(x, 2, 100)", "np.square(x)", "np.maximum(x, y)", "np.sign(x)"]
    calls += ["np.less(x, y)", "np.fmod(x, y)", "np.abs(x)", "np.floor(x)", "np.isnan(x)", "np.iinfo(x.dtype).max - x"]
    calls += ["np.where(x > 0, x, 0.5)", "np.array([3, 5])[y % 2]", "range(y, 0, -2)[-1]", "min(range(2, y))"]
    calls += ["np.round(x)", "np.round(y / 2)", "np.logical_and(x, y)", "np.logical_or(x, 0)", "np.logical_not(x)"]
    calls += ["np.hypot(y * 3, y * 4)"]
    agree_on(device, calls, np.int16([-32768, -5, 0, 200]), np.int16([4, 9]))


def test_a_kernel_of_single_floats_needs_no_wider_type():
    @spvbin.kernel
    def f(a, x, y):
        for i in range(1, len(x)):
            y[i] = a * x[i] + math.sqrt(x[i - 1]) + i / len(x) + x[2 * i // 3] * 0.1

    arguments = 2.0, np.ones(4, np.float32), np.ones(4, np.float32)
    assert not re.search("[if]64", f.mlir(*arguments))
    well_formed(f, *arguments)


def test_python_floats_are_doubles_once_the_kernel_has_doubles(device):
    def f(a, counts, x, out):
        for i in range(len(x)):
            out[i] = counts[i] * a > x[i]

    assert agree(device, f, 0.1, np.int32([10]), np.float32([1]), np.ones(1, bool))[3].tolist() == [False]


def test_python_floats_are_doubles_where_they_become_integers(device):
    def resample(x, y, scale):
        for i in range(len(y)):
            y[i] = x[int(i * scale)]

    agree(device, resample, np.arange(100, dtype=np.float32), np.zeros(100, np.float32), 0.7)


@pytest.mark.parametrize(
    ("expression", "match", "at"),
    [
        ("x[0] + 300", "300 does not fit in uint8", "x[0] + 300"),
        ("1 + (x[0] + -1)", "-1 does not fit in uint8", "x[0] + -1"),
        ("len(x) // 2**70", "needs more than 64 bits", "len(x)"),
        ("x[0] / 2 & 1", "NumPy has no bitwise_and for np.float64 and int", "x[0] / 2"),
        ("len(x) % 0", "by zero", "len(x)"),
        ("math.sqrt(-1)", "ValueError", "math.sqrt"),
        ("x[0] + 1j", "no complex numbers", "x[0] +"),
        ("np.int8(x[0]) ** -1", "no negative power", "np.int8"),
    ],
)
def test_what_numpy_would_refuse_is_refused_at_its_place(expression, match, at):
    refused(define(f"def f(x):\n    x[0] = {expression}"), np.zeros(1, np.uint8), match=match, at=at)


@pytest.mark.parametrize(("wide", "narrow"), [("f4", "f2"), ("f8", "f4"), ("f8", "f2"), ("i4", "f4"), ("i8", "f8")])
def test_a_number_that_is_narrowed_and_widened_again_is_rounded(device, wide, narrow):
    function = define(f"def f(x): return x.astype('{narrow}').astype('{wide}')")
    floats = [0.1, -1 / 3, -0.0, 2049, 70000.1, 1e-30, np.inf, np.nan, 1e30]
    values = floats if wide[0] == "f" else [7, 2**24 + 1, np.iinfo(wide).max // 2 - 2]
    agree(device, function, np.array(values, wide))


def test_an_integer_is_rounded_on_its_way_through_a_float32(device):
    agree(device, lambda k: k.astype(np.float32) == k, np.int32([7, 2**24 + 1]))
