"""Affine and semi-affine expressions, kept as sums of products so that equal sums compare equal."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from math import gcd, prod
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

    __slots__ = ("key", "size", "terms")

    def __init__(self, terms: Iterable[tuple[Product, int]] = ()) -> None:
        merged: dict[Product, int] = {}
        for product, coefficient in terms:
            merged[product] = merged.get(product, 0) + coefficient
        # Terms keep the order they were written in, for printing; `key` ignores it.
        self.terms = {product: coefficient for product, coefficient in merged.items() if coefficient}
        self.size: int = sum(_size(atom) for product in self.terms for atom in product)
        if self.size > MAX_SIZE:
            raise SpvbinError(f"an affine expression grows past the limit of {MAX_SIZE} factors")
        self.key = tuple(sorted((tuple(atom.key for atom in p), c) for p, c in self.terms.items()))

    @staticmethod
    def of(value: AffineExpr | Atom | int) -> AffineExpr:
        if isinstance(value, AffineExpr):
            return value
        return AffineExpr([((), value) if isinstance(value, int) else ((value,), 1)])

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
        match list(self.terms.items()):
            case [((atom,), 1)]:
                return atom
        return None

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

        return total(prod(map(factor, p), start=AffineExpr.of(c)) for p, c in self.terms.items())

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
        for atom in dict.fromkeys(atom for product in self.terms for atom in product):
            if isinstance(atom, Division) and atom.kind == "mod":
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
        return total([self, other])

    def __mul__(self, other: AffineExpr | int) -> AffineExpr:
        right = AffineExpr.of(other).terms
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
        return self + -other

    def __rsub__(self, other: int) -> AffineExpr:
        return -self + other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AffineExpr) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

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
    return AffineExpr(term for part in parts for term in AffineExpr.of(part).terms.items())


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


def _size(atom: Atom) -> int:
    return 1 + atom.dividend.size + atom.divisor.size if isinstance(atom, Division) else 1


def _operand(expr: AffineExpr) -> str:
    return str(expr) if expr.constant is not None or isinstance(expr.atom, Variable) else f"({expr})"


def _term(product: Product, coefficient: int) -> str:
    if not product:
        return str(coefficient)
    if len(product) == coefficient == 1:
        return str(product[0])
    factors = " * ".join(f"({atom})" if isinstance(atom, Division) else str(atom) for atom in product)
    return {1: factors, -1: f"-{factors}"}.get(coefficient, f"{factors} * {coefficient}")
