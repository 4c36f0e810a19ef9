import numpy as np
import pytest

import spvbin
from tests.compiler.arithmetic import integers
from tests.compiler.arithmetic.harness import FLOATS, INTEGERS, Case, binary, cast, instructions, run, source, unary
from tests.compiler.arithmetic.integers import WIDTHS, Int, defined_pairs, edges, wrapped
from tests.compiler.kernels import assert_refused
from tests.support import assert_valid

every_type = pytest.mark.parametrize("type", INTEGERS)
scalar_and_vector = pytest.mark.parametrize("lanes", [1, 3])


def check(device, references, type, pairs, lanes):
    """`references` gives each case's function of two `Int`s."""
    inputs = [(type, wrapped([pair[at].s for pair in pairs], type)) for at in (0, 1)]
    for (case, reference), actual in zip(references.items(), run(device, list(references), inputs, lanes), strict=True):
        np.testing.assert_array_equal(actual, wrapped([reference(*pair) for pair in pairs], case.result), case.text)


def total_cases(type):
    cases = {binary(name, type): function for name, function in integers.TOTAL.items()}
    cases |= {unary(name, type): lambda a, _, f=function: f(a) for name, function in integers.UNARY.items()}
    for predicate, function in integers.PREDICATES.items():
        cases[Case(f"%r = arith.cmpi {predicate}, %a, %b : !{type}", "i1")] = function
    for name, function in integers.EXTENDED.items():
        types = f"!{type}, !i1" if "add" in name else f"!{type}"
        cases[Case(f"%r, %high = {name} %a, %b : {types}", type)] = function
        high = Case(f"%low, %r = {name} %a, %b : {types}", "i1" if "add" in name else type)
        cases[high] = lambda a, b, f=function: f(a, b) >> a.width
    return cases


@every_type
@scalar_and_vector
def test_total_operations_are_right_on_every_pair_of_edge_values(device, type, lanes):
    check(device, total_cases(type), type, defined_pairs([], type), lanes)


@every_type
@scalar_and_vector
@pytest.mark.parametrize("table", [integers.DIVISIONS, integers.SHIFTS, integers.POWERS], ids=["div", "shift", "pow"])
def test_partial_operations_are_right_wherever_they_are_defined(device, table, type, lanes):
    references = {binary(name, type): function for name, function in table.items()}
    check(device, references, type, defined_pairs(table, type), lanes)


@pytest.mark.parametrize("type", ["i8", "i32", "i64"])
def test_remainder_of_the_least_integer_by_minus_one_is_zero(device, type):
    (rest,) = run(device, [binary("arith.remsi", type)], [(type, [edges(type)[0]]), (type, [-1])])
    assert rest.tolist() == [0]


@pytest.mark.parametrize("type", ["i8", "i32", "i64"])
def test_a_constant_second_operand_changes_no_result(device, type):
    width = WIDTHS[type]
    references = {}
    for name, function in (integers.DIVISIONS | integers.POWERS).items():
        for number in (1, 2, 3, 8, 127, -2, -3, -(2 ** (width - 1))):
            case = Case(f"%k = arith.constant {number} : {type}\n%r = {name} %a, %k : {type}", type)
            references[case] = lambda a, _, f=function, k=number: f(a, Int(k, width))
    check(device, references, type, [(Int(a, width), Int(0, width)) for a in edges(type) if a], lanes=1)


@every_type
@scalar_and_vector
def test_casts_between_integers_extend_or_truncate(device, type, lanes):
    references = {
        cast(name, type, target): lambda a, _, signed=signed: a.s if signed else a.u
        for target in INTEGERS
        for name, signed in integers.casts(type, target).items()
    }
    check(device, references, type, defined_pairs([], type), lanes)


@pytest.mark.parametrize("type", [type for type in INTEGERS if type != "index"])
@scalar_and_vector
def test_integers_convert_to_floats_and_back(device, type, lanes):
    numbers = [Int(number, WIDTHS[type]) for number in edges(type)]
    cases = [cast(f"arith.{sign}itofp", type, target) for target in FLOATS for sign in "su"]
    results = iter(run(device, cases, [(type, wrapped(edges(type), type))], lanes))
    for target, dtype in FLOATS.items():
        for sign in "su":
            exact = np.array([float(getattr(number, sign)) for number in numbers])
            fits = abs(exact) <= np.finfo(dtype).max
            # Vulkan lets a conversion round to either neighbour.
            np.testing.assert_allclose(next(results)[fits], exact[fits], float(np.finfo(dtype).eps), err_msg=target)

            reals = np.array([0, 0.5, -0.5, 0.99, 1, -1, 1.5, -1.5, 127.5, -128.5, 255, 6e4, 3e9, -2e9, 1e19, -9e18])
            reals = reals[abs(reals) <= np.finfo(dtype).max].astype(dtype)
            reals = [real for real in reals if getattr(Int(real, WIDTHS[type]), sign) == int(real)]
            (actual,) = run(device, [cast(f"arith.fpto{sign}i", target, type)], [(target, reals)], lanes)
            np.testing.assert_array_equal(actual, wrapped(reals, type), f"{sign} from {target}")


def test_index_dialect_means_what_arith_does_in_32_bits(device):
    references = {
        Case(f"%r = index.{name.removeprefix('arith.')[:-1]} %a, %b", "index"): function
        for name, function in (integers.TOTAL | integers.DIVISIONS).items()
    }
    for predicate, function in integers.PREDICATES.items():
        references[Case(f"%r = index.cmp {predicate}(%a, %b)", "i1")] = function
    references |= {
        Case("%r = index.casts %a : index to i64", "i64"): lambda a, _: a.s,
        Case("%r = index.castu %a : index to i64", "i64"): lambda a, _: a.u,
        Case("%n = index.castu %a : index to i8\n%r = index.casts %n : i8 to index", "index"): lambda a, _: (
            Int(a.u, 8).s
        ),
        Case("%r = index.sizeof", "index"): lambda *_: 32,
        Case("%r = index.constant -5", "index"): lambda *_: -5,
        Case("%r = index.bool.constant true", "i1"): lambda *_: 1,
        Case("%r = index.bool.constant false", "i1"): lambda *_: 0,
    }
    check(device, references, "index", defined_pairs(integers.DIVISIONS, "index"), lanes=1)
    shifts = {Case(f"%r = index.{name[6:-1]} %a, %b", "index"): shift for name, shift in integers.SHIFTS.items()}
    check(device, shifts, "index", defined_pairs(integers.SHIFTS, "index"), lanes=1)


@every_type
@scalar_and_vector
def test_nothing_that_vulkan_leaves_undefined_is_emitted(type, lanes):
    cases = [*total_cases(type), *(binary(name, type) for name in integers.BINARY)]
    module = spvbin.compile(source(cases, [type, type], lanes))
    assert_valid(module)  # The validator itself refuses bit counts at other widths than 32.
    assert not instructions(module).keys() & {"OpSRem", "OpSMod"}


@pytest.mark.parametrize(("type", "resize"), [("i0", "trunci"), ("i4", "trunci"), ("i128", "extui")])
@pytest.mark.parametrize("name", ["arith.remsi", "math.ipowi"])
def test_other_widths_are_an_error(type, resize, name):
    text = f"""%x = arith.{resize} %a : i32 to {type}
        %k = arith.constant 0 : {type}
        %y = {name} %x, %k : {type}
        %r = arith.uitofp %y : {type} to f32"""
    assert_refused(source([Case(text, "f32")], ["i32"]), f"{type} .*not supported", at=type)
