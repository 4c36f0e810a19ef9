import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spvbin import AffineMap, SourceError, SpvbinError
from tests.support import tool

# Each expression is a pair: its text in MLIR, and the same in Python.
leaves = st.one_of(st.sampled_from(["d0", "d1", "s0"]), st.integers(-9, 9).map(str)).map(lambda text: (text, text))


def combined(inner):
    def binary(mlir, python, right):
        return st.tuples(inner, right).map(
            lambda sides: (mlir.format(sides[0][0], sides[1][0]), python.format(sides[0][1], sides[1][1]))
        )

    positive = st.sampled_from(["1", "2", "3", "4", "8", "s0"]).map(lambda text: (text, text))
    return st.one_of(
        binary("({} + {})", "({} + {})", inner),
        binary("({} - {})", "({} - {})", inner),
        binary("({} * {})", "({} * {})", positive),
        binary("({} floordiv {})", "({} // {})", positive),
        binary("({} ceildiv {})", "-(-{} // {})", positive),
        binary("({} mod {})", "({} % {})", positive),
    )


expressions = st.recursive(leaves, combined, max_leaves=8)
POINTS = dict(zip(["d0", "d1", "s0"], np.mgrid[-9:10, -5:6, 1:4], strict=True))


@given(expressions)
def test_simplifying_and_printing_keep_the_value(expression):
    parsed = AffineMap.parse(f"(d0, d1)[s0] -> ({expression[0]})")
    expected = eval(expression[1], dict(POINTS))
    for form in (parsed, parsed.simplify(), AffineMap.parse(str(parsed))):
        (actual,) = form.evaluate([POINTS["d0"], POINTS["d1"]], [POINTS["s0"]])
        assert np.all(actual == expected)


@pytest.mark.parametrize(
    ("text", "simple"),
    [
        ("d0 + d1 - d0", "d1"),
        ("(d0 * 8 + d1) floordiv 4", "d0 * 2 + d1 floordiv 4"),
        ("(d0 * 8 + 3) mod 4", "3"),
        ("(d0 floordiv 2) floordiv 3", "d0 floordiv 6"),
        ("(d0 floordiv 4) * 4 + d0 mod 4", "d0"),
        ("-7 floordiv 2 + 7 ceildiv 2", "0"),
    ],
)
def test_simplifies(text, simple):
    assert str(AffineMap.parse(f"(d0, d1) -> ({text})").simplify()) == f"(d0, d1) -> ({simple})"


@pytest.mark.parametrize(
    "text", ["(d0, d1)[s0] -> (d0 * s0 + d1 * 4 - 1, -d0, (d0 - 20) floordiv 6, (d1 mod 3) * 2)", "() -> ()"]
)
def test_prints_as_mlir_does(text):
    printed = tool("mlir-opt", "--mlir-print-local-scope", stdin=f"module attributes {{x.y = affine_map<{text}>}} {{}}")
    assert f"affine_map<{AffineMap.parse(text)}>" in printed.stdout.decode()


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_permutation_has_numpys_inverse(order):
    forward = AffineMap.from_permutation(order)
    assert forward.permutation == order
    assert forward.inverse().permutation == tuple(np.argsort(order))
    assert forward.inverse().compose(forward) == AffineMap.identity(3)


def test_compose_applies_the_inner_map_first():
    outer, inner = AffineMap.parse("(a, b)[n] -> (a * n + b)"), AffineMap.parse("(i)[n] -> (i + 1, i mod 3 + n)")
    assert outer.compose(inner).evaluate([7], [10]) == (8 * 10 + 1 + 10,)


def test_only_a_permutation_inverts():
    assert AffineMap.parse("(a, b) -> (a, a)").permutation is None
    with pytest.raises(SpvbinError, match="not a permutation"):
        AffineMap.parse("(a, b) -> (a + b, b)").inverse()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(a, b) -> (a * b)", "not affine"),
        ("(a, b) -> (a mod b)", "not affine"),
        ("(a) -> (a floordiv 0)", "must be positive"),
        ("(a, a) -> (a)", "named twice"),
        ("(a) -> (b)", "found 'b'"),
        ("(a) -> (" + "(" * 10_000, "nested deeper"),
        ("()[a, b, c, d] -> (" + " * ".join(["(a + b + c + d)"] * 40) + ")", "limit"),
    ],
    ids=lambda text: text[:24],
)
def test_refuses(text, message):
    with pytest.raises(SourceError, match=message):
        AffineMap.parse(text)
