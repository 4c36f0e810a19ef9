"""Folding. The random expressions try its integer rules on a device."""

import numpy as np
import pytest

from spvbin import parse_type
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.passes.simplify.evaluate import evaluate
from spvbin.errors import Location, Source
from tests.compiler.arithmetic import integers
from tests.compiler.arithmetic.accuracy import FUNCTIONS
from tests.compiler.arithmetic.harness import FLOATS, Case, assert_same_floats, instructions, run, source
from tests.compiler.arithmetic.integers import WIDTHS, Int, defined_pairs
from tests.compiler.kernels import build

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def folded(name, type, *numbers, to=None, **attributes):
    """The constant that an operation on these numbers becomes, or None."""
    emit = Emitter(Location(Source("", ""), 0))
    constants = [Constant.of(number, parse_type(type)) for number in numbers]
    operands = [emit.value("arith.constant", [], each.type, value=each) for each in constants]
    return evaluate(emit.op(name, operands, [parse_type(to or type)], **attributes), constants)


@pytest.mark.parametrize("type", WIDTHS)
def test_integer_constants_fold_to_the_right_bits(type):
    def same(constant, number, type):
        return constant.bits == (Int(number, WIDTHS[type]).u,)

    for a, b in defined_pairs([], type)[::3]:
        for name, function in integers.BINARY.items():
            if integers.is_defined(name, a, b):
                assert same(folded(name, type, a.s, b.s), function(a, b), type), (name, a.s, b.s)
        for predicate, function in integers.PREDICATES.items():
            assert same(folded("arith.cmpi", type, a.s, b.s, to="i1", predicate=predicate), function(a, b), "i1")
    for a in (Int(number, WIDTHS[type]) for number in integers.edges(type)):
        for name, function in integers.UNARY.items():
            assert same(folded(name, type, a.s), function(a), type), (name, a.s)
        for target in WIDTHS:
            for name, signed in integers.casts(type, target).items():
                assert same(folded(name, type, a.s, to=target), a.s if signed else a.u, target), (name, a.s)


EXACT = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "math.absf": np.abs,
    "math.copysign": np.copysign,
    "math.sqrt": np.sqrt,
    "math.floor": np.floor,
    "math.ceil": np.ceil,
    "math.trunc": np.trunc,
    "math.roundeven": np.rint,
}


@pytest.mark.parametrize("type", FLOATS)
@pytest.mark.parametrize("name", EXACT)
def test_float_constants_fold_as_ieee_arithmetic_would(name, type):
    limits = np.finfo(FLOATS[type])
    numbers = np.array([0.0, -0.0, 0.1, -0.5, 2.5, -3, 1 + limits.eps, limits.max, np.inf, np.nan], limits.dtype)
    for operands in {(a, b)[: EXACT[name].nin] for a in numbers for b in numbers}:
        constant, expected = folded(name, type, *map(float, operands)), EXACT[name](*operands)
        if constant is not None or np.isfinite(expected):
            assert_same_floats(np.array(constant.values), np.array([expected]), f"{operands}")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_of_constants_fold(name):
    operands = [1.25 if name == "acosh" else 0.25, 0.75][: FUNCTIONS[name].arity]
    assert folded(f"math.{name}", "f32", *operands).value == np.float32(FUNCTIONS[name].reference(*operands))


def test_folding_rounds_once():
    assert folded("arith.sitofp", "i64", 2**60 + 2**36 + 1, to="f32").value == 2**60 + 2**37
    assert folded("math.fma", "f64", 1 + 2**-30, 1 - 2**-30, -1.0).value == -(2**-60)
    assert folded("arith.uitofp", "i32", -1, to="f16").value == np.inf
    assert folded("math.round", "f64", 0.49999999999999994).value == 0
    assert folded("math.round", "f32", -2.5).value == -3


def test_extremes_and_comparisons_of_constants_mind_nan_and_zeros():
    assert np.isnan(folded("arith.minimumf", "f32", 1.0, np.nan).value)
    assert folded("arith.maxnumf", "f32", np.nan, 1.0).value == 1
    assert np.signbit(folded("arith.minimumf", "f32", 0.0, -0.0).value)
    assert not np.signbit(folded("arith.maximumf", "f32", -0.0, 0.0).value)
    for predicate, truths in {"olt": (1, 0), "uge": (0, 1), "ord": (1, 0), "uno": (0, 1), "one": (1, 0)}.items():
        result = folded("arith.cmpf", "vector<2xf32>", [1, np.nan], [2, 2], to="vector<2xi1>", predicate=predicate)
        assert result.bits == truths, predicate


@pytest.mark.parametrize(
    ("name", "type", "numbers", "to"),
    [
        *((name, "i32", (1, 0), None) for name in integers.DIVISIONS),
        *((name, "i64", (1, -1), None) for name in integers.SHIFTS),
        ("math.ipowi", "i32", (0, -1), None),
        ("arith.fptosi", "f32", (128.0,), "i8"),
        ("arith.fptoui", "f32", (-1.0,), "i8"),
        ("arith.fptosi", "f32", (np.nan,), "i32"),
        ("math.log", "f32", (-1.0,), None),
        ("math.exp", "f32", (1e30,), None),
        ("math.powf", "f32", (-1.0, 0.5), None),
    ],
)
def test_what_has_no_value_is_left_alone(name, type, numbers, to):
    assert folded(name, type, *numbers, to=to) is None


def emitted(text, type):
    """The instructions that `text` adds to a kernel that only copies `%a`. `K(5)` in it is a constant."""

    def count(text):
        return instructions(build(source([Case(with_constants(text, type), type)], [type])))

    added = count(text) - count("%true = arith.constant true\n%r = arith.select %true, %a, %a : T")
    declarations = ("OpName", "OpDecorate", "OpConstant", "OpType", "OpExt")
    return sorted(name for name in added.elements() if not name.startswith(declarations))


def with_constants(text, type):
    while "K(" in text:
        head, _, rest = text.partition("K(")
        number, _, tail = rest.partition(")")
        name = f"%k{text.count('K(')}"
        text = f"{name} = arith.constant {number} : T\n{head}{name}{tail}"
    return text.replace(": T", f": {type}").replace("to T", f"to {type}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%r = arith.addi K(0), %a : T", []),
        ("%r = arith.muli %a, K(1) : T", []),
        ("%z = arith.muli %a, K(0) : T\n%r = arith.ori %z, %a : T", []),
        ("%s = arith.addi %a, K(3) : T\n%r = arith.subi %s, K(3) : T", []),
        ("%s = arith.addi K(3), %a : T\n%r = arith.subi %s, K(8) : T", ["OpISub"]),
        ("%s = arith.muli %a, K(3) : T\n%r = arith.muli K(5), %s : T", ["OpIMul"]),
        ("%r = arith.divui %a, K(8) : T", ["OpShiftRightLogical"]),
        ("%r = arith.floordivsi %a, K(8) : T", ["OpShiftRightArithmetic"]),
        ("%r = arith.remui %a, K(8) : T", ["OpBitwiseAnd"]),
        ("%r = arith.divsi %a, K(8) : T", ["OpSDiv"]),
        ("%s = arith.shrui %a, K(1) : T\n%r = arith.remsi %s, K(3) : T", ["OpShiftRightLogical", "OpUMod"]),
        ("%w = arith.extsi %a : T to i64\n%r = arith.trunci %w : i64 to T", []),
        ("%l, %h = arith.mulsi_extended K(-1), K(7) : T\n%r = arith.andi %a, %h : T", []),
        ("%r = arith.subi K(0), %a : T", ["OpSNegate"]),
        ("%r = arith.xori %a, K(-1) : T", ["OpNot"]),
    ],
)
def test_integer_identities_leave_clean_code(text, expected):
    assert emitted(text, "i32") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%r = arith.mulf K(1.0), %a : T", []),
        ("%r = arith.subf %a, K(0.0) : T", []),
        ("%r = arith.addf %a, K(0.0) fastmath<nsz> : T", []),
        ("%r = arith.divf %a, K(4.0) : T", ["OpFMul"]),
        ("%r = math.powf %a, K(3.0) : T", ["OpFMul", "OpFMul"]),
        ("%r = arith.addf %a, K(0.0) : T", ["OpFAdd"]),
        ("%r = arith.mulf %a, K(0.0) : T", ["OpFMul"]),
        ("%r = arith.subf %a, %a : T", ["OpFSub"]),
        ("%r = arith.divf %a, K(3.0) : T", ["OpFDiv"]),
        ("%r = arith.divf %a, K(0x7F000000) : T", ["OpFDiv"]),
        ("%s = arith.addf %a, K(1.0) : T\n%r = arith.addf %s, K(2.0) : T", ["OpFAdd", "OpFAdd"]),
    ],
)
def test_floats_fold_only_where_no_result_changes(text, expected):
    assert emitted(text, "f32") == expected


def test_an_extension_of_what_was_cut_goes_only_if_nothing_was_lost():
    text = "%m = arith.andi %a, K({}) : T\n%n = arith.trunci %m : T to i8\n%r = arith.ext{}i %n : i8 to T"
    assert emitted(text.format(255, "u"), "i32") == emitted(text.format(127, "s"), "i32") == ["OpBitwiseAnd"]
    assert emitted(text.format(255, "s"), "i32") == ["OpBitFieldSExtract", "OpBitwiseAnd"]
    assert emitted(text.format(511, "u"), "i32") == ["OpBitFieldUExtract", "OpBitwiseAnd"]


def test_a_division_by_zero_that_never_runs_does_no_harm(device):
    text = """%p = arith.cmpi eq, %a, K(9) : T
        %r = scf.if %p -> i32 {
          %never = arith.remsi K(1), K(0) : T
          scf.yield %never : T
        } else {
          scf.yield %a : T
        }"""
    (actual,) = run(device, [Case(with_constants(text, "i32"), "i32")], [("i32", [1, 2])])
    assert actual.tolist() == [1, 2]
