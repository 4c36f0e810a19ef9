"""Where the members of a block lie in memory."""

from __future__ import annotations

from collections.abc import Iterator
from operator import mul
from typing import NamedTuple

from spvbin.errors import SpvbinError
from spvbin.host.declarations import array_length, decorated, without_arrays
from spvbin.module import Instruction, Module

_MAX_MEMBERS = 100_000
"""Structures that hold each other twice over would take exponential time."""


class Field(NamedTuple):
    """A scalar or a structure, repeated along the axes of any arrays, matrices and vectors around it."""

    name: str
    offset_bytes: int
    element_bytes: int
    dtype: str | None
    """NumPy's name for the scalar. None for a structure, and for a scalar that NumPy lacks."""
    members: tuple[Field, ...] = ()
    shape: tuple[int, ...] = ()
    """From the outside in. A runtime array counts 0, and a matrix has its columns first."""
    strides_bytes: tuple[int, ...] = ()
    lanes: int = 1
    """How many scalars lie side by side as one vector."""

    @property
    def end_bytes(self) -> int:
        """Just past the last byte. A runtime array is taken to be empty."""
        if 0 in self.shape:
            return self.offset_bytes
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides_bytes, strict=True))
        return self.offset_bytes + last + self.element_bytes

    @property
    def size_bytes(self) -> int:
        """The size with the padding after the last element of an array or a matrix."""
        if self.shape:
            return 0 if 0 in self.shape else max(map(mul, self.shape, self.strides_bytes))
        last = max(self.members, key=lambda member: member.offset_bytes, default=None)
        return last.offset_bytes + last.size_bytes if last else self.element_bytes

    def scalars(self) -> Iterator[Field]:
        """The scalar fields within, each with a dotted name and all the axes around it."""
        if not self.members:
            yield self
        for inner in (scalar for member in self.members for scalar in member.scalars()):
            yield inner._replace(
                name=f"{self.name}.{inner.name}" if self.name else inner.name,
                offset_bytes=self.offset_bytes + inner.offset_bytes,
                shape=self.shape + inner.shape,
                strides_bytes=self.strides_bytes + inner.strides_bytes,
            )


class Layouts:
    """The layouts of one module's types. Where no decoration says otherwise, things are packed tightly."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._structs: dict[int, Field] = {}
        self._member_counts: dict[int, int] = {}

    def of(self, type_id: int, matrix_stride: int | None = None, row_major: bool = False) -> Field:
        element, arrays = without_arrays(self._module, type_id)
        field = self._element(element, matrix_stride, row_major)
        for array in reversed(arrays):
            stride = decorated(self._module, array["result"], "ArrayStride")
            field = _repeated(field, array_length(self._module, array) or 0, stride)
        return field

    def _element(self, type: Instruction, matrix_stride: int | None, row_major: bool) -> Field:
        match type.opname:
            case "OpTypeStruct":
                return self._struct(type)
            case "OpTypeMatrix":
                column = self.of(type["column_type"])
                matrix = _repeated(column, type["column_count"], matrix_stride)
                if row_major:
                    return matrix._replace(strides_bytes=matrix.strides_bytes[::-1], lanes=type["column_count"])
                return matrix
            case "OpTypeVector":
                lanes = type["component_count"]
                return _repeated(self.of(type["component_type"]), lanes)._replace(lanes=lanes)
            case "OpTypeInt" | "OpTypeFloat":
                name = str(self._module.number_type(type["result"]))
                return Field("", 0, type["width"] // 8, name if name in _DTYPES else None)
            case "OpTypeBool":
                return Field("", 0, 4, "uint32")
            case "OpTypePointer" | "OpTypeUntypedPointerKHR":
                return Field("", 0, 8, "uint64")
        return Field("", 0, 0, None)

    def _struct(self, type: Instruction) -> Field:
        module, id = self._module, type["result"]
        if id not in self._structs:
            members, end = [], 0
            for position, member_type in enumerate(type["member_types"]):
                offset, stride, row_major = (decorated(module, id, name, position) for name in _MEMBER_DECORATIONS)
                name = module.name(id, position) or f"_m{position}"
                member = self.of(member_type, stride, bool(row_major))
                members.append(member._replace(name=name, offset_bytes=end if offset is None else offset))
                end = max(end, members[-1].end_bytes)
            inner = (without_arrays(module, member)[0]["result"] for member in type["member_types"])
            self._member_counts[id] = sum(1 + self._member_counts.get(member, 0) for member in inner)
            if self._member_counts[id] > _MAX_MEMBERS:
                raise SpvbinError(f"the structure %{id} holds more than the limit of {_MAX_MEMBERS:,} nested members")
            self._structs[id] = Field("", 0, end, None, tuple(members))
        return self._structs[id]


_MEMBER_DECORATIONS = ("Offset", "MatrixStride", "RowMajor")
_DTYPES = {f"{kind}{width}" for kind in ("int", "uint", "float") for width in (8, 16, 32, 64)} - {"float8"}


def _repeated(field: Field, count: int, stride_bytes: int | None = None) -> Field:
    stride_bytes = stride_bytes or field.end_bytes
    return field._replace(shape=(count, *field.shape), strides_bytes=(stride_bytes, *field.strides_bytes))


def is_aligned(block: Field, least: int = 1) -> bool:
    """Whether a block obeys Vulkan's standard layout, with arrays, matrices and structures aligned to `least` bytes."""
    free = 0
    for member in sorted(block.members, key=lambda member: member.offset_bytes):
        start, alignment = member.offset_bytes, _alignment(member, least)
        if start < free or not is_aligned(member, least):
            return False
        if _is_plain(member):
            # A vector needs only its scalar's alignment, as long as it does not straddle 16 bytes.
            if start % 16 and start // 16 != (member.end_bytes - 1) // 16:
                return False
            free = member.end_bytes
        else:
            strides = sorted(member.strides_bytes)[member.lanes > 1 :]
            if any(number % alignment for number in (start, *strides)):
                return False
            free = member.end_bytes + -member.end_bytes % alignment
    return True


def has_loose_vector(block: Field) -> bool:
    """Whether a vector in it has only its scalar's alignment, which Vulkan 1.0 does not allow by itself."""
    return any(
        member.offset_bytes % _alignment(member, 1) if _is_plain(member) else has_loose_vector(member)
        for member in block.members
    )


def _is_plain(field: Field) -> bool:
    """Whether it is a scalar or a vector."""
    return not field.members and len(field.shape) == (field.lanes > 1)


def _alignment(field: Field, least: int) -> int:
    inner = [_alignment(member, least) for member in field.members]
    base = max(inner, default=field.element_bytes * (4 if field.lanes == 3 else field.lanes))
    return max(base, 1 if _is_plain(field) else least)
