"""A block as a C-like structure, with every gap spelt out so that no compiler adds its own."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from math import prod
from typing import NamedTuple

from spvbin.host.blocks import Field
from spvbin.host.embedding.names import NameTable, stem, unreserved

# Neither language has a portable type for these, so they are held as their bits.
_STORED_AS = {"bool": "uint8", "float16": "uint16"}


class Struct(NamedTuple):
    name: str
    members: list[StructMember]
    size_bytes: int
    has_exact_size: bool
    """Push constants may end short of their alignment, so that a compiler adds padding which is not pushed."""


class StructMember(NamedTuple):
    name: str
    type: str | Struct
    """NumPy's name for a scalar."""
    shape: tuple[int, ...]
    offset_bytes: int
    source: str | None = None
    """The module's name for it. Padding has none."""


def lay_out(name: str, block: Field, size_bytes: int, types: NameTable) -> Struct:
    """Structures within are flattened, as `outer_inner`, unless they are in an array."""
    scope, members, end = NameTable(ignore_case=False), [], 0
    fields = sorted(_flattened(block), key=lambda field: field.offset_bytes)
    limits = [*(field.offset_bytes for field in fields[1:]), size_bytes]
    for field, limit in zip(fields, limits, strict=False):
        room = min(limit, size_bytes) - field.offset_bytes
        if room > 0 and field.end_bytes > field.offset_bytes:
            members += _padding(end, field.offset_bytes)
            label = scope.claim(stem(field.name, "m"))
            type, shape, length = _form(field, room, f"{name}_{label.lower()}", types)
            members.append(StructMember(unreserved(label), type, shape, field.offset_bytes, field.name))
            end = field.offset_bytes + length
    is_exact = size_bytes % alignment_bytes(block) == 0
    return Struct(types.claim(name), members + _padding(end, size_bytes), size_bytes, is_exact)


def alignment_bytes(field: Field) -> int:
    """That of its widest scalar, to which a compiler rounds a structure's size."""
    return max(scalar.element_bytes for scalar in field.scalars()) or 1


def inside_out(struct: Struct) -> Iterator[Struct]:
    """The structure, after all that it contains."""
    for member in struct.members:
        if isinstance(member.type, Struct):
            yield from inside_out(member.type)
    yield struct


def _flattened(block: Field) -> Iterator[Field]:
    for member in block.members:
        if member.shape or not member.members:
            yield member
            continue
        for inner in _flattened(member):
            yield inner._replace(
                name=f"{member.name}.{inner.name}", offset_bytes=member.offset_bytes + inner.offset_bytes
            )


def _padding(start: int, end: int) -> list[StructMember]:
    return [StructMember(f"_pad{start}", "uint8", (end - start,), start)] if end > start else []


def _form(field: Field, room: int, name: str, types: NameTable) -> tuple[str | Struct, tuple[int, ...], int]:
    """The element, the array's shape with padding, and the bytes taken. What has no such form is plain bytes."""
    axes = sorted(zip(field.strides_bytes, field.shape, strict=True), reverse=True)
    element_bytes = axes[-1][0] if field.members else field.element_bytes
    steps = [stride for stride, _ in axes]
    steps += [element_bytes] if steps[-1:] != [element_bytes] and axes else []
    shape = (*(size for _, size in axes[:1]), *(outer // inner for outer, inner in pairwise(steps)))
    length = prod(shape) * element_bytes
    widest = alignment_bytes(field)
    is_regular = all(outer % inner == 0 for outer, inner in pairwise(steps))
    is_aligned = field.offset_bytes % widest == element_bytes % widest == 0
    if not (is_regular and is_aligned and length <= room and (field.members or field.dtype)):
        length = min(field.end_bytes - field.offset_bytes, room)
        return "uint8", (length,), length
    if field.dtype:
        return _STORED_AS.get(field.dtype, field.dtype), shape, length
    return lay_out(name, field, element_bytes, types), shape, length
