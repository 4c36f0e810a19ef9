"""Affine maps and integer sets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from spvbin.abi.expr import AffineExpr, Atom, Variable, dim
from spvbin.errors import SpvbinError


@dataclass(frozen=True)
class AffineMap:
    """A function from dimensions and symbols to integers, such as `(d0, d1)[s0] -> (d0 + s0, d1)`."""

    dim_count: int
    symbol_count: int
    results: tuple[AffineExpr, ...]

    @staticmethod
    def parse(text: str) -> AffineMap:
        """Read a map, with or without `affine_map<...>` around it."""
        from spvbin.abi.syntax import TypeReader

        reader = TypeReader.of(text)
        return reader.whole(reader.affine_map)

    @staticmethod
    def identity(rank: int) -> AffineMap:
        return AffineMap.from_permutation(range(rank))

    @staticmethod
    def from_permutation(order: Sequence[int]) -> AffineMap:
        """The map whose result `i` is dimension `order[i]`."""
        if sorted(order) != list(range(len(order))):
            raise SpvbinError(f"{list(order)} is not a permutation of 0 to {len(order) - 1}")
        return AffineMap(len(order), 0, tuple(dim(int(position)) for position in order))

    @property
    def projection(self) -> tuple[int | None, ...]:
        """For each result, the dimension that it merely passes on, or None."""
        atoms = (result.atom for result in self.results)
        return tuple(a.position if isinstance(a, Variable) and a.kind == "d" else None for a in atoms)

    @property
    def permutation(self) -> tuple[int, ...] | None:
        """The dimension behind each result, if the map only reorders them, and otherwise None."""
        order = tuple(position for position in self.projection if position is not None)
        return order if len(order) == len(self.results) and sorted(order) == list(range(self.dim_count)) else None

    def inverse(self) -> AffineMap:
        """The permutation that undoes this one."""
        if (order := self.permutation) is None:
            raise SpvbinError(f"{self} is not a permutation, so it cannot be inverted")
        return AffineMap.from_permutation([order.index(position) for position in range(len(order))])

    def compose(self, inner: AffineMap) -> AffineMap:
        """The map that applies `inner` and then this one. They share their symbols by position."""
        if len(inner.results) != self.dim_count:
            raise SpvbinError(f"{inner} gives {len(inner.results)} results, but {self} takes {self.dim_count}")
        symbols = [Variable("s", position) for position in range(self.symbol_count)]
        results = self.substitute(inner.results, symbols)
        return AffineMap(inner.dim_count, max(self.symbol_count, inner.symbol_count), results).simplify()

    def simplify(self) -> AffineMap:
        """The same map, with quotients and remainders joined again where they cancel."""
        return replace(self, results=tuple(result.simplify() for result in self.results))

    def substitute(
        self, dims: Sequence[AffineExpr | Atom | int], symbols: Sequence[AffineExpr | Atom | int] = ()
    ) -> tuple[AffineExpr, ...]:
        """The results, with expressions in place of the variables."""
        given = {"d": dims, "s": symbols}
        return tuple(result.substitute(lambda v: given[v.kind][v.position]) for result in self.results)

    def evaluate(self, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> tuple[Any, ...]:
        """The results for these integers or NumPy arrays."""
        if (len(dims), len(symbols)) != (self.dim_count, self.symbol_count):
            raise SpvbinError(f"{self} takes {self.dim_count} dimensions and {self.symbol_count} symbols")
        given = {"d": dims, "s": symbols}
        try:
            return tuple(result.evaluate(lambda v: given[v.kind][v.position]) for result in self.results)
        except ZeroDivisionError:
            raise SpvbinError(f"{self} divides by zero with the symbols {list(symbols)}") from None

    @property
    def header(self) -> str:
        dims = ", ".join(f"d{position}" for position in range(self.dim_count))
        symbols = ", ".join(f"s{position}" for position in range(self.symbol_count))
        return f"({dims})[{symbols}]" if symbols else f"({dims})"

    def __str__(self) -> str:
        return f"{self.header} -> ({', '.join(map(str, self.results))})"

    def __repr__(self) -> str:
        return f"AffineMap.parse({str(self)!r})"


@dataclass(frozen=True)
class IntegerSet:
    """The points at which each result of `map` is at least zero or, for an equality, exactly zero."""

    map: AffineMap
    equalities: tuple[bool, ...]

    def __str__(self) -> str:
        constraints = zip(self.map.results, self.equalities, strict=True)
        return f"{self.map.header} : ({', '.join(f'{e} == 0' if equal else f'{e} >= 0' for e, equal in constraints)})"
