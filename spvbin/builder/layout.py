"""Offsets and strides under the std140, std430 and scalar rules."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from spvbin.builder.draft import ModuleDraft
from spvbin.builder.sections import sorted_decorations
from spvbin.builder.values import Member, Type
from spvbin.errors import SpvbinError

_RULES = ("std140", "std430", "scalar")
_STD140_ALIGNMENT = 16
_POINTER_BYTES = 8


class _LaidOut(NamedTuple):
    type: Type  # With every stride and offset in it given.
    size: int | None  # None if only known at run time.
    alignment: int
    matrix_stride: int | None = None


class BlockLayout:
    """Fills in the offsets and strides that a type leaves open, and keeps those that it gives."""

    def __init__(self, draft: ModuleDraft, rule: str) -> None:
        if rule not in _RULES:
            raise SpvbinError(f"unknown layout {rule!r}; choose from {', '.join(_RULES)}")
        self._draft = draft
        self._rule = rule
        self._structs: dict[Type, _LaidOut] = {}

    def members(self, members: Iterable[Member]) -> tuple[list[Member], int | None, int]:
        """The members with their offsets, where they end, and their greatest alignment."""
        placed_members, alignment = [], 1
        end: int | None = 0
        for member in members:
            decorations = dict(member.decorations)
            (given_stride,) = decorations.get("MatrixStride", (None,))
            placed = self._place(member.type, "RowMajor" in decorations, given_stride)
            if placed.matrix_stride:
                decorations |= {} if "RowMajor" in decorations else {"ColMajor": ()}
                decorations["MatrixStride"] = (placed.matrix_stride,)
            offset = member.offset
            if offset is None:
                if end is None:
                    raise SpvbinError("a member that follows one of unknown size needs its offset given")
                offset = _round_up(end, placed.alignment)
            placed_members.append(Member(placed.type, member.name, offset, sorted_decorations(decorations)))
            end = None if placed.size is None else max(end or 0, offset + placed.size)
            alignment = max(alignment, placed.alignment)
        return placed_members, end, alignment

    def _place(self, type: Type, row_major: bool, matrix_stride: int | None) -> _LaidOut:
        if type.scalar.kind in ("int", "float") and (type.kind == "vector" or type is type.scalar):
            return _LaidOut(type, type.lanes * type.width // 8, self._vector_alignment(type.width // 8, type.lanes))
        if type.storage_class == "PhysicalStorageBuffer":
            return _LaidOut(type, _POINTER_BYTES, _POINTER_BYTES)
        if type.kind == "matrix":
            return self._matrix(type, row_major, matrix_stride)
        if type.kind in ("array", "runtime_array"):
            return self._array(type, self._place(type.element, row_major, matrix_stride))
        if type.kind == "struct":
            return self._struct(type)
        raise SpvbinError(f"{type} has no size in memory, so it cannot be laid out")

    def _matrix(self, type: Type, row_major: bool, stride: int | None) -> _LaidOut:
        columns, rows, scalar_bytes = type.fields["column_count"], type.element.lanes, type.element.width // 8
        vectors, lanes = (rows, columns) if row_major else (columns, rows)
        alignment = self._aggregate_alignment(self._vector_alignment(scalar_bytes, lanes))
        stride = stride or _round_up(lanes * scalar_bytes, alignment)
        return _LaidOut(type, vectors * stride, alignment, stride)

    def _array(self, type: Type, element: _LaidOut) -> _LaidOut:
        if element.size is None:
            raise SpvbinError(f"the elements of {type} have no fixed size")
        alignment = self._aggregate_alignment(element.alignment)
        stride = type.stride or _round_up(element.size, alignment)
        array = self._draft.array(element.type, type.fields.get("length"), stride)
        end = None if type.count is None else (type.count - 1) * stride + element.size
        return _LaidOut(array, self._padded(end, stride), alignment, element.matrix_stride)

    def _struct(self, type: Type) -> _LaidOut:
        if type not in self._structs:
            members, end, alignment = self.members(type.members)
            alignment = self._aggregate_alignment(alignment)
            struct = self._draft.struct(members, type.name, type.decorations)
            self._structs[type] = _LaidOut(struct, self._padded(end, alignment), alignment)
        return self._structs[type]

    def _padded(self, size: int | None, multiple: int) -> int | None:
        """Under the scalar rule, as in glslang, the next member may begin where an array's or struct's data ends."""
        return size if size is None or self._rule == "scalar" else _round_up(size, multiple)

    def _vector_alignment(self, scalar_bytes: int, lanes: int) -> int:
        return scalar_bytes if self._rule == "scalar" else scalar_bytes * (4 if lanes == 3 else lanes)

    def _aggregate_alignment(self, alignment: int) -> int:
        return _round_up(alignment, _STD140_ALIGNMENT) if self._rule == "std140" else alignment


def _round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment
