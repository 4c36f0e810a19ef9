"""Floats mean what IEEE 754 says, unless the source or an option allows otherwise."""

import math

import numpy as np
import pytest

import spvbin
from tests.compiler.arithmetic.accuracy import FUNCTIONS
from tests.compiler.arithmetic.harness import FLOATS, Case, binary, cast, instructions, run, source, unary
from tests.compiler.kernels import build

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
every_type = pytest.mark.parametrize(("type", "lanes"), [("f16", 1), ("f16", 2), ("f32", 1), ("f32", 4), ("f64", 1)])


def corners(type):
    sizes = [0, 0.25, 0.5, 1, 2, 3, 200, 1001, np.finfo(FLOATS[type]).max / 8, math.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), math.nan], FLOATS[type])


def disagreements(actual, exact, *operands):
    """Where NaN, an infinity or a zero is due and missing, or is there and not due. Subnormals may be flushed."""
    expected = np.asarray(exact).astype(actual.dtype)
    is_special = ~np.isfinite(expected) | (expected == 0) | ~np.isfinite(actual) | (actual == 0)
    is_tiny = (expected != 0) & (abs(expected) < np.finfo(actual.dtype).tiny)
    same = (actual == expected) & (np.signbit(actual) == np.signbit(expected)) | np.isnan(actual) & np.isnan(expected)
    wrong = np.where(is_special, ~same, ~np.isclose(actual, expected, 5e-3, 0)) & ~is_tiny
    return np.transpose([*operands, actual, expected])[wrong].tolist()


def check(device, type, lanes, references):
    numbers = corners(type)
    a, b = np.repeat(numbers, len(numbers)), np.tile(numbers, len(numbers))
    results = run(device, list(references), [(type, a), (type, b)], lanes)
    wrong = {}
    for (case, reference), actual in zip(references.items(), results, strict=True):
        operands = [a, b] if "%b" in case.text else [a]
        if found := disagreements(actual, reference(*(operand.astype(float) for operand in operands)), *operands):
            wrong[case.text] = sorted(set(map(str, found)))[:8]
    assert not wrong, "\n".join(f"{text}: {found}" for text, found in wrong.items())


@every_type
def test_functions_give_cs_results_at_the_corners(device, type, lanes):
    cases = {(unary, binary)[f.arity - 1](f"math.{name}", type): f.reference for name, f in FUNCTIONS.items()}
    check(device, type, lanes, cases)


def with_hidden_constant(number, operation, type):
    """`%k` is 0 or 1. A driver that unrolls the loop finds that out, and spvbin does not."""
    text = f"""%c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c3 = arith.constant 3 : index
        %first = arith.constant [[{number}]] : !{type}
        %k = scf.for %i = %c0 to %c3 step %c1 iter_args(%last = %first) -> !{type} {{
          %next = arith.mulf %last, %last : !{type}
          scf.yield %next : !{type}
        }}
        {operation}"""
    return Case(text, type)


@pytest.mark.parametrize("number", [0.0, 1.0])
@pytest.mark.parametrize(("type", "lanes"), [("f16", 1), ("f32", 4), ("f64", 1)])
def test_a_constant_that_only_the_driver_finds_gives_the_same_results(device, type, lanes, number):
    references = {"arith.divf": (np.divide, 2)} | {f"math.{n}": (f.reference, f.arity) for n, f in FUNCTIONS.items()}
    operations = {
        f"%power = arith.constant [[-2]] : !i32\n%r = math.fpowi %k, %power : !{type}, !i32": lambda a, k: k**-2
    }
    for name, (reference, arity) in references.items():
        if arity == 1:
            operations[f"%r = {name} %k : !{type}"] = lambda a, k, f=reference: f(k)
        else:
            operations[f"%r = {name} %a, %k : !{type}"] = reference
            operations[f"%r = {name} %k, %a : !{type}"] = lambda a, k, f=reference: f(k, a)
    cases = {
        with_hidden_constant(number, text, type): lambda a, f=reference: f(a, np.full_like(a, number))
        for text, reference in operations.items()
    }
    check(device, type, lanes, cases)


@every_type
def test_exact_operations_and_conversions_keep_the_corners(device, type, lanes):
    of_one = {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "roundeven": np.rint, "absf": np.abs}
    of_one["round"] = lambda a: np.copysign(np.floor(abs(a) + 0.5), a)
    of_two = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide, "remf": np.fmod}
    cases = {unary(f"math.{name}", type): reference for name, reference in of_one.items()}
    cases |= {binary(f"arith.{name}", type): reference for name, reference in of_two.items()}
    cases |= {unary("arith.negf", type): np.negative, binary("math.copysign", type): np.copysign}
    for other in FLOATS.keys() - {type}:
        cases[cast("arith.extf" if other > type else "arith.truncf", type, other)] = np.positive
    for power in (-3, -2, 0, 3):
        text = f"%k = arith.constant [[{power}]] : !i32\n%r = math.fpowi %a, %k : !{type}, !i32"
        cases[Case(text, type)] = lambda a, power=power: a**power
    check(device, type, lanes, cases)


def formula(text, type="f32"):
    """A case from steps such as `p = mulf a b; r = addf p 0.0`."""
    lines = []
    for step in text.split(";"):
        result, _, name, *operands = step.split()
        flags = operands.pop() if operands[-1].startswith("fastmath") else ""
        for at, operand in enumerate(operands):
            if not operand.isalpha():
                lines.append(f"%{result}{at} = arith.constant [[{operand}]] : !{type}")
                operands[at] = f"{result}{at}"
        name = name if "." in name else f"arith.{name}"
        lines.append(f"%{result} = {name} {', '.join(f'%{operand}' for operand in operands)} {flags} : !{type}")
    return Case("\n".join(lines), type)


@every_type
def test_the_driver_applies_no_identity_that_fails_at_the_corners(device, type, lanes):
    references = {
        "r = mulf a 0.0": lambda a: a * 0,
        "r = addf a 0.0": lambda a: a + 0,
        "r = subf 0.0 a": lambda a: 0 - a,
        "r = subf a a": lambda a: a - a,
        "r = divf a a": lambda a: a / a,
        "r = divf 0.0 a": lambda a: 0 / a,
        "r = divf a -0.0": lambda a: a / -0.0,
        "d = subf a b; r = negf d": lambda a, b: -(a - b),
        "p = mulf a 0.0; r = addf p b": lambda a, b: a * 0 + b,
        "p = mulf b 2.0; r = subf 0.0 p": lambda _, b: 0 - b * 2,
        "p = mulf b 4.0; r = addf p 0.0": lambda _, b: b * 4 + 0,
        "s = math.sqrt a; r = mulf s s": lambda a: np.sqrt(a) ** 2,
        "s = math.sqrt a; r = divf 1.0 s": lambda a: 1 / np.sqrt(a),
        "s = math.absf a; r = math.sqrt s": lambda a: np.sqrt(abs(a)),
        "s = math.absf a; t = addf s 1.0; r = math.rsqrt t": lambda a: 1 / np.sqrt(abs(a) + 1),
        "s = math.log a; r = math.exp s": lambda a: np.exp(np.log(a)),
        "e = math.exp a; r = math.log e": lambda a: np.log(np.exp(a).astype(FLOATS[type])),
    }
    cases = {formula(text, type): reference for text, reference in references.items()}
    for predicate, choose in ("olt", np.less), ("oge", np.greater_equal):
        text = f"%p = arith.cmpf {predicate}, %a, %b : !{type}\n%r = arith.select %p, %a, %b : !i1, !{type}"
        cases[Case(text, type)] = lambda a, b, choose=choose: np.where(choose(a, b), a, b)
    check(device, type, lanes, cases)


def counts(text, **options):
    return instructions(build(source([formula(text)], ["f32"] * 3), **options))


@pytest.mark.parametrize(
    ("text", "fused"),
    [
        ("p = mulf a b; r = addf p c", 1),
        ("p = mulf a b; r = subf c p", 1),
        ("p = mulf a a; q = mulf b b; s = addf p q; t = mulf c c; r = addf s t", 2),
        ("p = mulf a b; s = addf p c; r = divf s p", 0),
        ("p = mulf a b; q = mulf b a; f = math.floor q; r = subf p f", 0),
        ("p = mulf a b; q = mulf a c; r = subf p q", 0),
        ("p = mulf a a; q = mulf b b; r = subf p q", 0),
        ("p = mulf a b; q = mulf a c; n = negf q; r = addf p n", 0),
        ("p = mulf a 4097.0; d = subf p a; r = subf p d", 0),
        ("p = mulf a b fastmath<contract>; s = addf p c fastmath<contract>; r = divf s p", 1),
    ],
)
def test_a_product_is_fused_only_where_nothing_else_sees_it_rounded(text, fused):
    assert counts(text)["Fma"] == fused
    assert counts(text, strict_float=True)["Fma"] == 0


@pytest.mark.parametrize("lanes", [1, 4])
def test_fused_code_is_right_and_sums_keep_their_order(device, lanes):
    rng = np.random.default_rng(0)
    a, b, c = rng.uniform(1, 2, (3, 200)).astype(np.float32) * np.float32([[1], [1e-5], [1]])
    split = a * np.float32(4097)
    exact = {
        "p = mulf a c; q = mulf c a; r = subf p q": 0 * a,
        "s = addf a b; d = subf s a; r = subf d b": (a + b - a) - b,
        "p = mulf a 4097.0; d = subf p a; r = subf p d": split - (split - a),
    }
    for text, expected in exact.items():
        (actual,) = run(device, [formula(text)], [("f32", a), ("f32", b), ("f32", c)], lanes)
        np.testing.assert_array_equal(actual, expected, text)
    for text, expected in {"addf p b": a * c + b, "subf p b": a * c - b, "subf b p": b - a * c}.items():
        (actual,) = run(device, [formula(f"p = mulf a c; r = {text}")], [("f32", a), ("f32", b), ("f32", c)], lanes)
        np.testing.assert_allclose(actual, expected, 2e-7, err_msg=text)


ROWS = """
func.func @rows(%w: memref<?xf32>, %x: memref<?x?xf32>, %s: f32) ATTRIBUTES {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = memref.dim %x, %c0 : memref<?x?xf32>
  %n = memref.dim %x, %c1 : memref<?x?xf32>
  affine.for %i = 0 to %m {
    affine.for %j = 0 to %n {
      %a = affine.load %w[%i] : memref<?xf32>
      %b = affine.load %x[%i, %j] : memref<?x?xf32>
      %p = arith.mulf %a, %s : f32
      %r = arith.addf %p, %b : f32
      affine.store %r, %x[%i, %j] : memref<?x?xf32>
    }
  }
  return
}"""


def test_a_tiles_edge_rounds_as_its_vector_body_does(device):
    module = build(ROWS.replace("ATTRIBUTES", ""))
    found = instructions(module)
    assert found["Fma"] > 1 and not found["OpFMul"] and not found["OpFAdd"]

    x = np.full((9, 23), -1 - 2**-12, np.float32)
    device.run(module, np.full(9, 1 + 2**-13, np.float32), x, 1 + 2**-13)
    assert np.unique(x).tolist() in ([0], [2**-26])


def modes(module):
    return [mode.parameters[0] for mode in module.find("OpExecutionMode", mode="SignedZeroInfNanPreserve")]


@pytest.mark.parametrize("target_env", ["vulkan1.0", "vulkan1.1", "vulkan1.3"])
@pytest.mark.parametrize("strict_float", [False, True])
def test_each_operation_and_each_width_is_protected(target_env, strict_float):
    cases = [formula("p = mulf a b; s = subf p c; r = divf s a"), cast("arith.truncf", "f32", "f16")]
    module = build(source(cases, ["f32"] * 3), strict_float=strict_float, target_env=target_env)
    operations = [op for name in ("OpFMul", "OpFSub", "OpFDiv", "OpExtInst") for op in module.find(name)]
    assert operations and all(module.decoration(op.result, "NoContraction") for op in operations)
    assert modes(module) == [16, 32]


def test_strict_float_rounds_a_product_before_it_is_added(device):
    near_one = [("f32", [1 + 2**-13])] * 2  # Its square is 1 + 2^-12 + 2^-26.
    case = formula("p = mulf a b; r = subf p c")
    assert run(device, [case], [*near_one, ("f32", [1 + 2**-12])], strict_float=True)[0].tolist() == [0]


def test_strict_float_does_not_fuse_a_product_of_vectors():
    text = "%s = vector.extract %c[0] : f32 from !f32\n%r = vector.outerproduct %a, %s, %b : !f32, f32"
    text = source([Case(text, "f32")], ["f32"] * 3, lanes=4)
    assert [instructions(build(text, strict_float=strict))["Fma"] for strict in (False, True)] == [1, 0]


def test_reassoc_frees_one_operation_unless_floats_are_strict():
    text = source([formula("s = addf a b fastmath<reassoc>; r = subf s c")], ["f32"] * 3)
    for strict_float in False, True:
        module = build(text, strict_float=strict_float)
        assert [bool(module.decoration(op.result, "NoContraction")) for op in module.find("OpFAdd")] == [strict_float]
        assert all(module.decoration(op.result, "NoContraction") for op in module.find("OpFSub"))


def test_fast_math_leaves_everything_to_the_device():
    text = source([formula("s = math.sin a; t = math.sqrt b; m = maximumf s t; r = addf m c")], ["f32"] * 3)
    module = build(text, fast_math=True)
    found = instructions(module)
    assert (found["Sin"], found["Sqrt"], found["NMax"], found["OpSelect"]) == (1, 1, 1, 0)
    assert not modes(module) and "NoContraction" not in spvbin.disassemble(module)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_fast_math_keeps_f64_functions_accurate(device, name):
    function = FUNCTIONS[name]
    operands = np.random.default_rng(0).uniform(*function.interval, (function.arity, 200))
    case = (unary, binary)[function.arity - 1](f"math.{name}", "f64")
    (actual,) = run(device, [case], [("f64", operand) for operand in operands], fast_math=True)
    np.testing.assert_allclose(actual, function.reference(*operands), 1e-13)


def test_a_functions_own_mode_comes_before_the_options():
    assert not modes(build(ROWS.replace("ATTRIBUTES", "attributes {spvbin.fast_math}"), strict_float=True))
    strict = build(ROWS.replace("ATTRIBUTES", "attributes {spvbin.strict_float}"), fast_math=True)
    assert modes(strict) and not instructions(strict)["Fma"]
    with pytest.raises(spvbin.SpvbinError, match="choose one"):
        spvbin.compile(ROWS.replace("ATTRIBUTES", ""), fast_math=True, strict_float=True)


@pytest.mark.parametrize(
    ("needs", "expected"),
    [
        ("v1.3, [Shader]", []),
        ("v1.3, [Shader, SignedZeroInfNanPreserve]", []),
        ("v1.4, [Shader, SignedZeroInfNanPreserve]", [32]),
    ],
)
def test_a_target_without_the_mode_builds_without_it(needs, expected):
    target = f"#spirv.target_env<#spirv.vce<{needs}, []>, #spirv.resource_limits<>>"
    text = f"module attributes {{spirv.target_env = {target}}} {{ {ROWS.replace('ATTRIBUTES', '')} }}"
    assert modes(build(text, target_env="vulkan1.2")) == expected


@pytest.mark.parametrize("root", ["math.sqrt", "math.rsqrt"])
def test_the_root_of_a_sum_of_squares_needs_no_guard(root):
    assert not counts(f"p = mulf a a; q = mulf b b; s = addf p q; t = addf s 0.01; r = {root} t")["OpSelect"]
    assert counts(f"p = mulf a a; q = mulf b b; s = addf p q; t = addf s -0.01; r = {root} t")["OpSelect"]
