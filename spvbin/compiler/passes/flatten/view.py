"""A memref as the compiler knows it: some memory, a shape, and where each element lies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from spvbin.abi.expr import AffineExpr, Division, Variable, dim, total
from spvbin.abi.memref import MemRefType, Space
from spvbin.compiler.ir.core import Value
from spvbin.errors import SpvbinError


@dataclass(frozen=True)
class View:
    memories: tuple[Value, ...]
    """The memory behind it. There are several if control flow decides, and `choice` then tells which."""
    sizes: tuple[AffineExpr, ...]
    place: tuple[AffineExpr, ...]
    """In terms of the indices `d0, d1, ...`: one element number in an array, or x, y and z in an image."""
    choice: AffineExpr = field(default_factory=AffineExpr)

    @property
    def is_image(self) -> bool:
        return any(memory.typed(MemRefType).space is Space.IMAGE for memory in self.memories)

    @property
    def indices(self) -> list[AffineExpr]:
        return [dim(axis) for axis in range(len(self.sizes))]

    def at(self, indices: Sequence[AffineExpr | int]) -> tuple[AffineExpr, ...]:
        return tuple(
            expr.substitute(lambda atom: indices[atom.position] if isinstance(atom, Variable) else atom).simplify()
            for expr in self.place
        )

    def reindexed(self, sizes: Sequence[AffineExpr], old_indices: Sequence[AffineExpr]) -> View:
        """A view of this one, given the old indices in terms of the new."""
        return replace(self, sizes=tuple(sizes), place=self.at(old_indices))

    def restrided(self, offset: AffineExpr, sizes: Sequence[AffineExpr], strides: Sequence[AffineExpr]) -> View:
        """Another view of the same memory."""
        self._require_array()
        place = total([offset, *(dim(axis) * stride for axis, stride in enumerate(strides))])
        return replace(self, sizes=tuple(sizes), place=(place,))

    def offset_and_strides(self) -> tuple[AffineExpr, list[AffineExpr]]:
        self._require_array()
        axes = range(len(self.sizes))
        (offset,) = self.at([0 for _ in axes])
        return offset, [self.at([int(other == axis) for other in axes])[0] - offset for axis in axes]

    def narrowed(self, type: MemRefType) -> View:
        """With what `type` knows statically, which the program promises to be true."""
        sizes = _prefer(type.shape, self.sizes)
        if self.is_image or type.maps or any(isinstance(atom, Division) for atom in self.place[0].atoms()):
            return replace(self, sizes=tuple(sizes))
        offset, strides = self.offset_and_strides()
        if not type.strided:
            return replace(self, sizes=tuple(sizes), place=type.address.substitute(self.indices, _open(type, sizes)))
        (offset,) = _prefer([type.strided.offset], [offset])
        return self.restrided(offset, sizes, _prefer(type.strided.strides, strides))

    def _require_array(self) -> None:
        if self.is_image:
            raise SpvbinError("an image has no offset or strides, as the driver chooses how its texels lie")


def _prefer(static: Sequence[int | None], known: Sequence[AffineExpr]) -> list[AffineExpr]:
    return [expr if number is None else AffineExpr.of(number) for number, expr in zip(static, known, strict=True)]


def _open(type: MemRefType, sizes: Sequence[AffineExpr]) -> list[AffineExpr]:
    return [sizes[parameter.position] for parameter in type.parameters]
