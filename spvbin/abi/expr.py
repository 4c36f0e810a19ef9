"""Affine and semi-affine expressions, kept as sums of products so that equal sums compare equal."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from math import gcd, prod
from operator import mul
from typing import Any, NamedTuple, Protocol, TypeAlias

from spvbin.errors import SpvbinError

MAX_SIZE = 2000
"""The most factors in one expression. Multiplying out and composing can both grow it exponentially."""


class Atom(Protocol):
    """A factor of a term: a variable, a division or, inside the compiler, an SSA value."""

    @property
    def key(self) -> tuple[Any, ...]:
        """Identifies the atom, and orders the factors of a product."""


Product: TypeAlias = tuple[Atom, ...]


class Variable(NamedTuple):
    """A dimension (`d`) or a symbol (`s`) of a map."""

    kind: str
    position: int

    @property
    def key(self) -> tuple[Any, ...]:
        return (self.kind, self.position)

    def __str__(self) -> str:
        return f"{self.kind}{self.position}"


class Division(NamedTuple):
    """A `floordiv`, `ceildiv` or `mod`. The divisor is positive."""

    kind: str
    dividend: AffineExpr
    divisor: AffineExpr

    @property
    def key(self) -> tuple[Any, ...]:
        return ("~", self.kind, self.dividend.key, self.divisor.key)

    def __str__(self) -> str:
        return f"{_operand(self.dividend)} {self.kind} {_operand(self.divisor)}"


class AffineExpr:
    """An immutable expression. `+`, `-`, `*`, `//`, `%` and `ceildiv` take expressions and integers."""

    __slots__ = ("_hash", "size", "terms")

    def __init__(self, terms: Iterable[tuple[Product, int]] = ()) -> None:
        merged: dict[Product, int] = {}
        for product, coefficient in terms:
            merged[product] = merged.get(product, 0) + coefficient
        if 0 in merged.values():
            merged = {product: coefficient for product, coefficient in merged.items() if coefficient}
        size = 0
        for product in merged:
            for atom in product:
                size += 1 + atom.dividend.size + atom.divisor.size if type(atom) is Division else 1
        if size > MAX_SIZE:
            raise SpvbinError(f"an affine expression grows past the limit of {MAX_SIZE} factors")
        self.terms = merged
        """They keep the order they were written in, for printing. Comparisons ignore it."""
        self.size: int = size
        self._hash: int | None = None

    @staticmethod
    def of(value: AffineExpr | Atom | int) -> AffineExpr:
        if isinstance(value, AffineExpr):
            return value
        return AffineExpr([((), value) if isinstance(value, int) else ((value,), 1)])

    @property
    def key(self) -> tuple[Any, ...]:
        """Orders expressions."""
        return tuple(sorted((tuple(atom.key for atom in p), c) for p, c in self.terms.items()))

    @property
    def constant(self) -> int | None:
        """The value, if it depends on nothing."""
        return None if self.size else self.offset

    @property
    def offset(self) -> int:
        """The constant term."""
        return self.terms.get((), 0)

    @property
    def atom(self) -> Atom | None:
        """The one atom that this is, if it is no more than that."""
        if len(self.terms) != 1:
            return None
        ((product, coefficient),) = self.terms.items()
        return product[0] if len(product) == coefficient == 1 else None

    def atoms(self) -> Iterator[Atom]:
        """Every atom, those inside divisions too."""
        for product in self.terms:
            for atom in product:
                yield atom
                if isinstance(atom, Division):
                    yield from atom.dividend.atoms()
                    yield from atom.divisor.atoms()

    def coefficient(self, atom: Atom) -> AffineExpr:
        """What multiplies `atom`, outside any division."""
        found = ((p, p.index(atom), c) for p, c in self.terms.items() if atom in p)
        return AffineExpr((p[:at] + p[at + 1 :], c) for p, at, c in found)

    def substitute(self, replace: Callable[[Any], AffineExpr | Atom | int]) -> AffineExpr:
        """The expression with `replace(atom)` for each atom that is no division."""

        def factor(atom: Atom) -> AffineExpr:
            if isinstance(atom, Division):
                return atom.dividend.substitute(replace).divide(atom.kind, atom.divisor.substitute(replace))
            return AffineExpr.of(replace(atom))

        terms: list[tuple[Product, int]] = []
        for product, coefficient in self.terms.items():
            if product:
                terms += _scaled(reduce(mul, map(factor, product)), coefficient)
            else:
                terms.append((product, coefficient))
        return AffineExpr(terms) if self.size else self

    def evaluate(self, value_of: Callable[[Any], Any]) -> Any:
        """The value, given each variable's as an integer or a NumPy array."""

        def factor(atom: Atom) -> Any:
            if isinstance(atom, Division):
                return _DIVIDE[atom.kind](atom.dividend.evaluate(value_of), atom.divisor.evaluate(value_of))
            return value_of(atom)

        return sum(prod(map(factor, p), start=c) for p, c in self.terms.items())

    def divide(self, kind: str, by: AffineExpr | int) -> AffineExpr:
        """`floordiv`, `ceildiv` or `mod`, with the multiples of a constant divisor taken out."""
        divisor = AffineExpr.of(by).constant
        if divisor is None:
            return AffineExpr.of(Division(kind, self, AffineExpr.of(by))) if self.terms else self
        if divisor <= 0:
            raise SpvbinError(f"the right side of {kind} must be positive, not {divisor}")
        whole = AffineExpr((p, c // divisor) for p, c in self.terms.items() if c % divisor == 0)
        rest = _divide_rest(kind, self - whole * divisor, divisor)
        return rest if kind == "mod" else whole + rest

    def simplify(self) -> AffineExpr:
        """Also rejoin quotients and remainders: `(x floordiv 4) * 4 + x mod 4` is `x`."""
        for atom in dict.fromkeys([atom for product in self.terms for atom in product if isinstance(atom, Division)]):
            if atom.kind == "mod":
                zero = atom.dividend - atom.dividend // atom.divisor * atom.divisor - AffineExpr.of(atom)
                if (joined := self + zero * self.coefficient(atom)).size < self.size:
                    return joined.simplify()
        return self

    def ceildiv(self, other: AffineExpr | int) -> AffineExpr:
        return self.divide("ceildiv", other)

    def __floordiv__(self, other: AffineExpr | int) -> AffineExpr:
        return self.divide("floordiv", other)

    def __mod__(self, other: AffineExpr | int) -> AffineExpr:
        return self.divide("mod", other)

    def __add__(self, other: AffineExpr | int) -> AffineExpr:
        return AffineExpr([*self.terms.items(), *_scaled(other, 1)])

    def __mul__(self, other: AffineExpr | int) -> AffineExpr:
        if isinstance(other, int):
            return self if other == 1 else AffineExpr(_scaled(self, other))
        if not other.size:
            return self * other.offset
        if not self.size:
            return other * self.offset
        right = other.terms
        if len(self.terms) * len(right) > 2 * MAX_SIZE:
            raise SpvbinError(f"an affine expression grows past the limit of {MAX_SIZE} factors")
        return AffineExpr(
            (tuple(sorted(p + q, key=lambda atom: atom.key)), c * d)
            for p, c in self.terms.items()
            for q, d in right.items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> AffineExpr:
        return self * -1

    def __sub__(self, other: AffineExpr | int) -> AffineExpr:
        return AffineExpr([*self.terms.items(), *_scaled(other, -1)])

    def __rsub__(self, other: int) -> AffineExpr:
        return -self + other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AffineExpr) and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __str__(self) -> str:
        text = ""
        for product, coefficient in sorted(self.terms.items(), key=lambda term: not term[0]):
            if text:
                text += f" {'-' if coefficient < 0 else '+'} {_term(product, abs(coefficient))}"
            else:
                text = _term(product, coefficient)
        return text or "0"

    def __repr__(self) -> str:
        return f"AffineExpr({self})"


def dim(position: int) -> AffineExpr:
    return AffineExpr.of(Variable("d", position))


def symbol(position: int) -> AffineExpr:
    return AffineExpr.of(Variable("s", position))


def total(parts: Iterable[AffineExpr | int]) -> AffineExpr:
    """Like `sum`, in linear time."""
    return AffineExpr(term for part in parts for term in _scaled(part, 1))


def _scaled(expr: AffineExpr | int, scale: int) -> Iterable[tuple[Product, int]]:
    """The terms of `expr * scale`."""
    if isinstance(expr, int):
        return [((), expr * scale)]
    return expr.terms.items() if scale == 1 else [(product, c * scale) for product, c in expr.terms.items()]


_DIVIDE: dict[str, Callable[[Any, Any], Any]] = {
    "floordiv": lambda a, b: a // b,
    "ceildiv": lambda a, b: -(-a // b),
    "mod": lambda a, b: a % b,
}


def _divide_rest(kind: str, dividend: AffineExpr, divisor: int) -> AffineExpr:
    if dividend.constant is not None:
        return AffineExpr.of(_DIVIDE[kind](dividend.constant, divisor))
    if kind != "mod" and (common := gcd(divisor, *dividend.terms.values())) > 1:
        return (dividend // common).divide(kind, divisor // common)
    inner = dividend.atom
    if isinstance(inner, Division) and (first := inner.divisor.constant):
        if inner.kind == kind != "mod":
            return inner.dividend.divide(kind, first * divisor)
        if inner.kind == kind and first % divisor == 0:
            return inner.dividend % divisor
        if inner.kind == "mod" and kind != "ceildiv" and first <= divisor:
            return dividend if kind == "mod" else AffineExpr()
    return AffineExpr.of(Division(kind, dividend, AffineExpr.of(divisor)))


def _operand(expr: AffineExpr) -> str:
    return str(expr) if expr.constant is not None or isinstance(expr.atom, Variable) else f"({expr})"


def _term(product: Product, coefficient: int) -> str:
    if not product:
        return str(coefficient)
    if len(product) == coefficient == 1:
        return str(product[0])
    factors = " * ".join(f"({atom})" if isinstance(atom, Division) else str(atom) for atom in product)
    return {1: factors, -1: f"-{factors}"}.get(coefficient, f"{factors} * {coefficient}")
