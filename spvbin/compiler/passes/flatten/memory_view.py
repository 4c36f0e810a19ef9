"""A view whose elements lie in memory itself, and no longer in another memref."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType, Space
from spvbin.compiler.analysis.views import Exprs, View, has_divisions, prefer_static
from spvbin.compiler.ir.core import Value
from spvbin.errors import SpvbinError


@dataclass(frozen=True)
class MemoryView(View):
    memories: tuple[Value, ...]
    """The memory behind it. There are several if control flow decides, and `choice` then tells which."""
    choice: AffineExpr = field(default_factory=AffineExpr)

    @property
    def is_image(self) -> bool:
        return any(memory.typed(MemRefType).space is Space.IMAGE for memory in self.memories)

    def restrided(self, offset: AffineExpr, sizes: Exprs, strides: Exprs) -> MemoryView:
        self._require_array()
        return super().restrided(offset, sizes, strides)

    def offset_and_strides(self) -> tuple[AffineExpr, list[AffineExpr]]:
        self._require_array()
        axes = range(len(self.sizes))
        (offset,) = self.at([0 for _ in axes])
        return offset, [self.at([int(other == axis) for other in axes])[0] - offset for axis in axes]

    def narrowed(self, type: MemRefType) -> MemoryView:
        """With what `type` knows statically, which the program promises to be true."""
        sizes = prefer_static(type.shape, self.sizes)
        if self.is_image or type.maps or has_divisions(*self.place):
            return replace(self, sizes=sizes)
        if not type.strided:
            numbers = [sizes[parameter.position] for parameter in type.parameters]
            return replace(self, sizes=sizes, place=type.address.substitute(self.indices, numbers))
        offset, strides = self.offset_and_strides()
        (offset,) = prefer_static([type.strided.offset], [offset])
        return self.restrided(offset, sizes, prefer_static(type.strided.strides, strides))

    def _require_array(self) -> None:
        if self.is_image:
            raise SpvbinError("an image has no offset or strides, as the driver chooses how its texels lie")
