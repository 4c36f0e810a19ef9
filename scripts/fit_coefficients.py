#!/usr/bin/env python3
"""Print the polynomials and the digits of constants behind `math` operations.

scripts/fit_coefficients.py > spvbin/compiler/passes/arithmetic/coefficients.py
"""

import math
import textwrap
from collections.abc import Callable, Iterable
from decimal import Decimal, getcontext, localcontext
from typing import NamedTuple

import numpy as np

getcontext().prec = 80

Function = Callable[[Decimal], Decimal]


def series(term: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    """The sum of a first term and of those after it, of which the nth is `ratio(n)` times the one before."""
    total, n = Decimal(0), 0
    while total + term != total:
        total, n = total + term, n + 1
        term *= ratio(n)
    return total


def sin(x: Decimal) -> Decimal:
    return series(x, lambda n: -x * x / (2 * n * (2 * n + 1)))


def atan(x: Decimal) -> Decimal:
    share = x * x / (1 + x * x)
    return series(share / x, lambda n: share * 2 * n / (2 * n + 1))


def sinh(x: Decimal) -> Decimal:
    return (x.exp() - (-x).exp()) / 2


_MANY_DIGITS = 420  # erfc(28) is 1e-342, and the largest double needs 1,216 bits of pi.
with localcontext(prec=_MANY_DIGITS):
    PI = 4 * atan(Decimal(1))


def erf(x: Decimal) -> Decimal:
    return 2 / PI.sqrt() * (-x * x).exp() * series(x, lambda n: 2 * x * x / (2 * n + 1))


class Problem(NamedTuple):
    """A polynomial P to find. An error in P, times `weight`, is the relative error of the formula."""

    formula: str
    target: Function
    weight: Function
    low: float
    high: float
    counts: dict[int, int]
    """The number of coefficients for each width of float."""

    def nodes(self, count: int) -> list[Decimal]:
        """Chebyshev's."""
        angles = (np.arange(count) + 0.5) * np.pi / count
        return [Decimal(node) for node in self.low + (self.high - self.low) * (1 - np.cos(angles)) / 2]


def odd(name: str, f: Function, limit: float, counts: dict[int, int]) -> Problem:
    return Problem(
        f"{name}(x) = x + x^3 P(x^2) for |x| <= {limit:.3g}",
        lambda s: (f(s.sqrt()) / s.sqrt() - 1) / s,
        lambda s: s * s.sqrt() / f(s.sqrt()),
        *(0, limit**2, counts),
    )


def exponential(limit: float, counts: dict[int, int]) -> Problem:
    return Problem(
        f"expm1(x) = x + x^2 P(x) for |x| <= {limit}",
        lambda x: (x.exp() - 1 - x) / (x * x),
        lambda x: x * x / (x.exp() - 1),
        *(-limit, limit, counts),
    )


def cos_of_root(s: Decimal) -> Decimal:
    return sin(PI / 2 - s.sqrt())


def scaled_erfc(t: Decimal) -> Decimal:
    x = 3 * (1 + t) / (1 - t)
    with localcontext(prec=_MANY_DIGITS):
        return (1 - erf(x)) * (x * x).exp() * (1 + 2 * x)


def erfc(limit: int, counts: dict[int, int]) -> Problem:
    return Problem(
        f"erfc(x) = exp(-x^2) P((x - 3) / (x + 3)) / (1 + 2 x) for 0 <= x <= {limit}",
        *(scaled_erfc, lambda t: 1 / scaled_erfc(t), -1, (limit - 3) / (limit + 3), counts),
    )


PROBLEMS = [
    ("SIN", odd("sin", sin, 0.79, {32: 3, 64: 7})),
    (
        "COS",
        Problem(
            "cos(x) = 1 + x^2 P(x^2) for |x| <= 0.79",
            *(lambda s: (cos_of_root(s) - 1) / s, lambda s: s / cos_of_root(s), 0, 0.79**2, {32: 4, 64: 7}),
        ),
    ),
    ("ASIN", odd("asin", lambda x: atan(x / (1 - x * x).sqrt()), 0.5, {32: 5, 64: 13})),
    ("ATAN", odd("atan", atan, 1, {32: 8, 64: 21})),
    ("SINH", odd("sinh", sinh, 1, {32: 3, 64: 7})),
    ("TANH", odd("tanh", lambda x: 1 - 2 / ((2 * x).exp() + 1), 0.625, {32: 5, 64: 11})),
    ("ATANH", odd("atanh", lambda x: ((1 + x) / (1 - x)).ln() / 2, 1 / 3, {32: 4, 64: 11})),
    ("EXP", exponential(0.35, {64: 11})),
    ("EXPM1", exponential(0.75, {32: 6, 64: 13})),
    (
        "ERF",
        Problem(
            "erf(x) = x P(x^2) for |x| <= 1",
            *(lambda s: erf(s.sqrt()) / s.sqrt(), lambda s: s.sqrt() / erf(s.sqrt()), 0, 1, {32: 7, 64: 12}),
        ),
    ),
    (
        "ERF_TAIL",
        Problem(
            "erf(x) = 1 - exp2(P(x)) for 1 <= x <= 4",
            *(lambda x: (1 - erf(x)).ln() / Decimal(2).ln(), lambda x: 1 / erf(x) - 1, 1, 4, {32: 7}),
        ),
    ),
    ("ERFC", erfc(11, {32: 10})),
    ("ERFC", erfc(28, {64: 23})),
]


def minimax(problem: Problem, count: int) -> list[float]:
    """The f32 coefficients whose greatest weighted error is least.

    This is Lawson's algorithm: least squares, again and again, with more weight where the error was large.
    """
    nodes = problem.nodes(200)
    weights = np.array([float(problem.weight(node)) for node in nodes])
    basis = np.vander(np.array(nodes, float), count, increasing=True) * weights[:, None]
    wanted = np.array([float(problem.target(node)) for node in nodes]) * weights
    emphasis = np.ones(len(nodes))
    for _ in range(200):
        root = np.sqrt(emphasis / emphasis.sum())
        coefficients = np.linalg.lstsq(basis * root[:, None], wanted * root)[0]
        emphasis = root**2 * (np.abs(basis @ coefficients - wanted) + 1e-30)
    return [float(str(number)) for number in coefficients.astype(np.float32)]


def interpolate(problem: Problem, count: int) -> list[float]:
    """Newton's divided differences. The result is nearly the best, and least squares in doubles would be too coarse."""
    nodes = problem.nodes(count)
    differences = [problem.target(node) for node in nodes]
    for order in range(1, count):
        for at in range(count - 1, order - 1, -1):
            differences[at] = (differences[at] - differences[at - 1]) / (nodes[at] - nodes[at - order])
    total: list[Decimal] = []
    for node, difference in zip(nodes[::-1], differences[::-1], strict=True):
        total = [shifted - node * same for shifted, same in zip([difference, *total], [*total, 0], strict=True)]
    return [float(number) for number in total]


def error(problem: Problem, coefficients: list[float]) -> Decimal:
    return max(
        abs((sum(Decimal(c) * x**n for n, c in enumerate(coefficients)) - problem.target(x)) * problem.weight(x))
        for x in problem.nodes(60)
    )


def split(number: Decimal, *widths: int) -> list[float]:
    """Floats with so many significant bits, whose sum is nearly `number`."""
    pieces = []
    for width in widths:
        place = Decimal(2) ** (math.frexp(number)[1] - width)
        pieces.append(round(number / place) * place)
        number -= pieces[-1]
    return [float(piece) for piece in pieces]


def turns_per_radian(width: int, count: int) -> list[str]:
    with localcontext(prec=_MANY_DIGITS):
        return [f"0x{int(2 ** (width * place) / (2 * PI)) % 2**width:0{width // 4}X}" for place in range(count)]


def show(name: str, comment: str, numbers: Iterable[object]) -> None:
    line = f'"{name}": ({", ".join(map(str, numbers))}),'
    print(f"    # {comment}.\n{textwrap.fill(line, 120, initial_indent=' ' * 4, subsequent_indent=' ' * 8)}")


def main() -> None:
    print('"""Generated by scripts/fit_coefficients.py. Polynomials list their constant term first."""\n\n# fmt: off')
    for width, solve, (short, full), words in ((32, minimax, (12, 24), 8), (64, interpolate, (33, 53), 20)):
        print(f"FOR_F{width}: dict[str, tuple[float, ...]] = {{")
        for name, problem in PROBLEMS:
            if width in problem.counts:
                coefficients = solve(problem, problem.counts[width])
                show(name, f"{problem.formula}. Relative error {error(problem, coefficients):.1e}", coefficients)
        exact = f"as a sum. All terms but the last have {short} bits, so that products with small integers are exact"
        show("HALF_PI", f"pi / 2 {exact}", split(PI / 2, short, short, short, full))
        if width == 64:
            show("LOG_2", f"log(2) {exact}", split(Decimal(2).ln(), short, full))
            show("LOG10_2", "log10(2), likewise", split(Decimal(2).log10(), short, full))
        show("TURNS_PER_RADIAN", f"1 / (2 pi) in base 2^{width}, from its whole part", turns_per_radian(width, words))
        print("}")


if __name__ == "__main__":
    main()
