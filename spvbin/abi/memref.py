"""Memref types, and the address that their layouts give each element."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, reduce
from math import gcd, prod
from typing import NamedTuple

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, Atom, Division, Variable, dim, symbol, total
from spvbin.abi.types import Type
from spvbin.errors import SpvbinError


class Space(Enum):
    """Where a memref lives. The value is the usual spelling."""

    BUFFER = ""
    WORKGROUP = "#gpu.address_space<workgroup>"
    PRIVATE = "#gpu.address_space<private>"
    IMAGE = "#spirv.storage_class<Image>"


# The numbers are those of MLIR's own mapping for Vulkan, and 1 is the global space of its gpu dialect.
_SPACES = {space.value: space for space in Space} | {
    **dict.fromkeys(["1", "#gpu.address_space<global>", "#spirv.storage_class<StorageBuffer>"], Space.BUFFER),
    **dict.fromkeys(["3", "#spirv.storage_class<Workgroup>"], Space.WORKGROUP),
    **dict.fromkeys(["5", "6", "#spirv.storage_class<Private>", "#spirv.storage_class<Function>"], Space.PRIVATE),
    "12": Space.IMAGE,
}


class Strided(NamedTuple):
    """`strided<[...], offset: ...>`, in elements. None is dynamic."""

    strides: tuple[int | None, ...]
    offset: int | None = 0

    def __str__(self) -> str:
        offset = "" if self.offset == 0 else f", offset: {_spell(self.offset)}"
        return f"strided<[{', '.join(map(_spell, self.strides))}]{offset}>"


class Parameter(NamedTuple):
    """A number that a memref's type leaves open: its `offset`, a `size`, a `stride` or a `symbol`."""

    kind: str
    position: int = 0

    def __str__(self) -> str:
        return self.kind if self.kind == "offset" else f"{self.kind}{self.position}"


@dataclass(frozen=True, repr=False)
class MemRefType(Type):
    shape: tuple[int | None, ...]
    element: Type
    strided: Strided | None = None
    maps: tuple[AffineMap, ...] = ()
    """The layout as maps, applied left to right. With neither these nor `strided` it is row-major."""
    memory_space: str = ""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def space(self) -> Space:
        if self.memory_space not in _SPACES:
            raise SpvbinError(
                f"memory space {self.memory_space} is not supported; use a buffer, workgroup, private or image memref"
            )
        return _SPACES[self.memory_space]

    @cached_property
    def layout_map(self) -> AffineMap:
        """All of `maps` as one."""
        return reduce(lambda inner, outer: outer.compose(inner), self.maps, AffineMap.identity(self.rank))

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """What is known only at run time, in the order of the push constants."""
        strides, offset = self.strided or ((), 0)
        return (
            *([Parameter("offset")] if offset is None else []),
            *(Parameter("size", axis) for axis, size in enumerate(self.shape) if size is None),
            *(Parameter("stride", axis) for axis, stride in enumerate(strides) if stride is None),
            *(Parameter("symbol", position) for position in range(self.layout_map.symbol_count)),
        )

    @cached_property
    def sizes(self) -> tuple[AffineExpr, ...]:
        """The shape, with `parameters` as symbols."""
        return tuple(self._number(size, "size", axis) for axis, size in enumerate(self.shape))

    @cached_property
    def address(self) -> AffineMap:
        """From the indices, with `parameters` as symbols, to the element's place in the backing memory."""
        if self.strided:
            strides = [self._number(stride, "stride", axis) for axis, stride in enumerate(self.strided.strides)]
            place = total(dim(axis) * s for axis, s in enumerate(strides)) + self._number(self.strided.offset, "offset")
        else:
            place = row_major(self._coordinates(), self._extents())
        return AffineMap(self.rank, len(self.parameters), (place,))

    def footprint(self, parameters: Sequence[int] = ()) -> range:
        """The places that the backing memory must have, whole tiles included."""
        numbers = AffineMap(0, len(self.parameters), self.sizes).evaluate((), parameters)
        if 0 in numbers:
            return range(0)
        dims = [dim(axis) for axis in range(self.rank)]
        (place,) = self.address.substitute(dims, parameters)
        low, high = (end.constant or 0 for end in _range(place, [AffineExpr.of(size) for size in numbers]))
        if len(self.layout_map.results) > 1 and not self.strided:
            high = prod(AffineMap(0, len(parameters), self._extents()).evaluate((), parameters)) - 1
        return range(low, high + 1)

    def strides_and_offset(self) -> tuple[tuple[int | None, ...], int | None]:
        """Each dimension's stride and the first element's offset, in elements. None is dynamic."""
        for atom in (atom for result in self.layout_map.results for atom in result.atoms()):
            if isinstance(atom, Division):
                raise SpvbinError(f"{self} has no strides: under `{atom}` equal steps in an index are not equal steps")
        (place,) = self.address.results
        offset = place.substitute(lambda variable: 0 if variable.kind == "d" else variable)
        return tuple(place.coefficient(Variable("d", axis)).constant for axis in range(self.rank)), offset.constant

    def _number(self, static: int | None, kind: str, position: int = 0) -> AffineExpr:
        return symbol(self.parameters.index(Parameter(kind, position))) if static is None else AffineExpr.of(static)

    def _coordinates(self) -> tuple[AffineExpr, ...]:
        symbols = [self._number(None, "symbol", position) for position in range(self.layout_map.symbol_count)]
        return self.layout_map.substitute([dim(axis) for axis in range(self.rank)], symbols)

    def _extents(self) -> tuple[AffineExpr, ...]:
        """One more than the greatest value of each of the layout's results."""
        return tuple(_range(coordinate, self.sizes)[1] + 1 for coordinate in self._coordinates())

    def __str__(self) -> str:
        shaped = "".join(f"{_spell(size)}x" for size in self.shape) + str(self.element)
        parts = [shaped, self.strided, *(f"affine_map<{layout}>" for layout in self.maps), self.memory_space]
        return f"memref<{', '.join(str(part) for part in parts if part)}>"


def row_major(coordinates: Sequence[AffineExpr], extents: Sequence[AffineExpr]) -> AffineExpr:
    """The place of `coordinates` in a dense array of these extents."""
    place = AffineExpr()
    for coordinate, extent in zip(coordinates, extents, strict=True):
        place = place * extent + coordinate
    return place


def _range(expr: AffineExpr, sizes: Sequence[AffineExpr]) -> tuple[AffineExpr, AffineExpr]:
    """The least and greatest value of `expr` over a shape. A remainder spans its whole tile.

    MLIR's normalization has one exception: in a sum of indices and remainders, it does not pad a sole, partial tile.
    """
    summands = [product for product in expr.terms if product]
    has_quotient = any(isinstance(atom, Division) and atom.kind != "mod" for atom in expr.atoms())
    pads_sole_tile = len(summands) == 1 or has_quotient

    def of_atom(atom: Atom) -> tuple[AffineExpr, AffineExpr]:
        match atom:
            case Variable("d", axis):
                return AffineExpr(), sizes[axis] - 1
            case Division("mod", dividend, divisor):
                low, high = _range(dividend, sizes)
                if not pads_sole_tile and (low // divisor).constant == (high // divisor).constant == 0:
                    return low, high
                return AffineExpr(), divisor - gcd(divisor.constant or 1, *dividend.terms.values())
            case Division(kind, dividend, divisor):
                low, high = _range(dividend, sizes)
                return low.divide(kind, divisor), high.divide(kind, divisor)
        return AffineExpr.of(atom), AffineExpr.of(atom)

    lows, highs = [], []
    for product, coefficient in expr.terms.items():
        factors = [of_atom(atom) for atom in product]
        low, high = (prod((ends[side] for ends in factors), start=AffineExpr.of(coefficient)) for side in (0, 1))
        lows.append(low if coefficient > 0 else high)
        highs.append(high if coefficient > 0 else low)
    return total(lows), total(highs)


def _spell(number: int | None) -> str:
    return "?" if number is None else str(number)
