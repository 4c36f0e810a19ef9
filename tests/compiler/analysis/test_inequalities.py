"""Elimination never refutes a system that has a solution, and does refute those that only parity rules out."""

import itertools
import random

import pytest

from spvbin.abi.expr import AffineExpr, total
from spvbin.abi.types import INDEX
from spvbin.compiler.analysis.inequalities import consequences, refutes
from spvbin.compiler.ir.core import Value


@pytest.mark.parametrize("seed", range(4))
def test_every_solution_survives_elimination(seed):
    rng, values = random.Random(seed), [Value(INDEX) for _ in range(3)]
    unknowns = list(map(AffineExpr.of, values))
    terms = [*unknowns, *unknowns, unknowns[0] * unknowns[1]]
    points = [dict(zip(values, point, strict=True)) for point in itertools.product(range(-2, 3), repeat=3)]
    refuted = 0
    for _ in range(60):
        zero, *facts = (
            total(term * rng.randint(-3, 3) for term in rng.sample(terms, 2)) + rng.randint(-4, 3) for _ in range(5)
        )
        equalities = [zero] * rng.randrange(2)
        solutions = [point for point in points if all(fact.evaluate(point.get) >= 0 for fact in facts)]
        for fact in consequences(facts, lambda product: values[0] in product):
            assert all(fact.evaluate(point.get) >= 0 for point in solutions)
        if refutes(facts, equalities, {values[0]}.__contains__):
            assert not any(all(one.evaluate(point.get) == 0 for one in equalities) for point in solutions)
            refuted += 1
    assert refuted


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_neighbours_on_a_chessboard_differ_in_colour(order):
    values = [AffineExpr.of(Value(INDEX)) for _ in range(3)]
    square, first, second = (values[at] for at in order)
    zeros = [square - 2 * first, square + 1 - 2 * second][:: 1 if order[0] else -1]
    bounds = [square, 100 - square, square + 1, 1000 - square]
    assert refutes([*zeros, *(-zero for zero in zeros), *bounds], (), lambda _: False)
