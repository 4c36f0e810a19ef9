"""Where an array's elements go in a buffer, for every layout that a memref can have."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spvbin.abi.expr import Division, Variable
from spvbin.abi.memref import MemRefType, Parameter
from spvbin.abi.types import VectorType, dtype_of, scalar_of, size_bytes
from spvbin.errors import SpvbinError

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

_MAX_INDEX = 2**31 - 1

# A view keeps its own strides unless the gaps would multiply what is sent to the device.
_MAX_SPREAD, _SMALL_ELEMENTS = 4, 1 << 14


class Placement(NamedTuple):
    """The bytes of a buffer, seen as an array."""

    dtype: np.dtype[Any]
    shape: Shape
    strides_bytes: Shape
    offset_bytes: int
    size_bytes: int
    tiling: tuple[MemRefType, Shape] | None = None
    """A layout that has no strides, with its parameters. The first axis is then the backing memory."""

    @staticmethod
    def dense(dtype: np.dtype[Any], shape: Shape) -> Placement:
        strides = _dense_strides(shape, dtype.itemsize)
        return Placement(dtype.newbyteorder("="), shape, strides, 0, prod(shape) * dtype.itemsize)

    @property
    def logical_shape(self) -> Shape:
        if not self.tiling:
            return self.shape
        type, parameters = self.tiling
        return tuple(size.evaluate(lambda symbol: parameters[symbol.position]) for size in type.sizes) + self.shape[1:]

    @property
    def is_dense(self) -> bool:
        """Whether every byte belongs to exactly one element."""
        return not self.tiling and self.size_bytes == prod(self.shape) * self.dtype.itemsize and not self.overlaps()

    def overlaps(self) -> bool:
        """Whether two elements share a place."""
        return _overlaps(self)

    def has_same_steps(self, other: Placement) -> bool:
        """Whether the two differ at most by where they start."""
        if self.tiling or other.tiling:
            return self._addressing() == other._addressing()
        steps = zip(self.shape, self.strides_bytes, other.strides_bytes, strict=True)
        return 0 in self.shape or all(size == 1 or ours == theirs for size, ours, theirs in steps)

    def trimmed(self) -> tuple[int, Placement]:
        """How many unused bytes come before the elements, and the placement without those."""
        if self.tiling or 0 in self.shape:
            return 0, self
        back = sum(min(stride, 0) * (size - 1) for size, stride in zip(self.shape, self.strides_bytes, strict=True))
        start = self.offset_bytes + back
        return start, self._replace(offset_bytes=-back, size_bytes=self.size_bytes - start)

    def as_bytes(self, array: Array) -> Array | None:
        """The array's own memory, if its elements already lie there as they do here."""
        own = self._replace(strides_bytes=array.strides)
        if self.is_dense and array.flags.forc and array.dtype == self.dtype and self.has_same_steps(own):
            return array.reshape(-1, order="A").view(np.uint8)
        return None

    def pack(self, array: Array, memory: Array) -> None:
        if not self.is_dense:
            memory[: self.size_bytes] = 0
        self.store(array, memory)

    def store(self, array: Array, memory: Array) -> None:
        self.view(memory)[self._places() if self.tiling else ...] = array

    def load(self, memory: Array) -> Array:
        """The elements, perhaps as a view of `memory`."""
        return self.view(memory)[self._places() if self.tiling else ...]

    def view(self, memory: Array) -> Array:
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        return np.ndarray(self.shape, self.dtype, memory, self.offset_bytes, self.strides_bytes)

    def _addressing(self) -> object:
        return self.tiling and self.tiling[0].address.substitute(_dims(self.tiling[0]), self.tiling[1])

    def _places(self) -> Array:
        assert self.tiling
        type, parameters = self.tiling
        shape = self.logical_shape[: type.rank]
        (places,) = type.address.evaluate(np.indices(shape, sparse=True), parameters)
        return np.broadcast_to(places, shape)


@lru_cache(maxsize=1024)
def _overlaps(placement: Placement) -> bool:
    if not placement.tiling:
        return overlaps_itself(placement.shape, placement.strides_bytes, placement.dtype.itemsize)
    taken = np.zeros(placement.shape[0], bool)
    taken[places := placement._places()] = True
    return bool(np.count_nonzero(taken) < places.size)


def overlaps_itself(shape: Sequence[int], strides_bytes: Sequence[int], item_bytes: int) -> bool:
    axes = sorted((abs(stride), size) for stride, size in zip(strides_bytes, shape, strict=True) if size != 1)
    reach, nested = item_bytes, True
    for stride, size in axes:
        nested &= stride >= reach
        reach += stride * (size - 1)
    if nested or 0 in shape:
        return False
    if reach < prod(shape) * item_bytes:
        return True
    starts = sum(np.ix_(*(np.arange(size) * stride for stride, size in axes)))
    return bool((np.diff(np.sort(starts, axis=None)) < item_bytes).any())


class Form(NamedTuple):
    """All about an array that decides how it is passed: everything but its address and its elements."""

    dtype: np.dtype[Any]
    shape: Shape
    strides_bytes: Shape
    resident: Placement | None = None
    """How a device array lies in its buffer, which has `buffer_bytes`."""
    buffer_bytes: int = 0

    def shift_bytes(self, wanted: Placement) -> int | None:
        """From where in its buffer a device array's elements lie as `wanted` places them, if they do."""
        if not self.resident:
            return None
        shift = 0 if 0 in self.shape else self.resident.offset_bytes - wanted.offset_bytes
        inside = 0 <= shift <= self.buffer_bytes - wanted.size_bytes
        # A shifted array may be copied there and back, which would undo other writes to any gaps in it.
        return shift if self.resident.has_same_steps(wanted) and inside and (not shift or wanted.is_dense) else None


class Fit(NamedTuple):
    """How one array is passed as one memref."""

    parameters: Shape
    """The values of the type's `parameters`."""
    placement: Placement


@lru_cache(maxsize=1024)
def fit(
    type: MemRefType,
    dtype: np.dtype[Any],
    shape: Shape,
    strides_bytes: Shape,
    given: tuple[tuple[Parameter, int], ...] = (),
    resident_offset_bytes: int | None = None,
) -> Fit:
    """Choose what the type leaves open. An array that is already on the device keeps its strides and offset."""
    _check_form(type, dtype, shape)
    known = {Parameter("size", axis): size for axis, size in enumerate(shape)} | dict(given)
    free_strides, free_offset = _free_parameters(type, known)
    element_bytes = size_bytes(type.element)

    def solution(strides: Mapping[Parameter, int], offset: int | None = None) -> tuple[Shape, range]:
        values = dict.fromkeys(type.parameters, 0) | known | dict(strides)
        if free_offset:
            values[free_offset] = max(-_footprint(type, values).start, 0) if offset is None else offset
        return tuple(values[parameter] for parameter in type.parameters), _footprint(type, values)

    own = {parameter: strides_bytes[axis] // element_bytes for axis, parameter in free_strides.items()}
    offset = None if resident_offset_bytes is None else resident_offset_bytes // element_bytes
    parameters, footprint = solution(own, offset)
    if free_strides and offset is None:
        kept = _placement(type, dtype, shape, parameters, footprint)
        compact = footprint.start >= 0 and footprint.stop <= max(_MAX_SPREAD * prod(shape), _SMALL_ELEMENTS)
        if kept.tiling or not (compact and kept.has_same_steps(kept._replace(strides_bytes=strides_bytes))):
            # Each open stride steps over all that lies within it.
            packed: dict[Parameter, int] = {}
            for axis in sorted(free_strides, key=lambda axis: abs(strides_bytes[axis])):
                packed[free_strides[axis]] = max(len(solution(packed)[1]), 1)
            parameters, footprint = solution(packed)
    if footprint.start < 0:
        raise SpvbinError(f"would reach {-footprint.start} elements before the start of its buffer, as {type}")
    if max(footprint.stop, *map(abs, parameters), 0) > _MAX_INDEX:
        raise SpvbinError("is too large: a kernel's indices have 32 bits")
    return Fit(parameters, _placement(type, dtype, shape, parameters, footprint))


def _lanes_of(type: MemRefType) -> Shape:
    return type.element.shape if isinstance(type.element, VectorType) else ()


def _check_form(type: MemRefType, dtype: np.dtype[Any], shape: Shape) -> None:
    wanted = dtype_of(type.element)
    signless = wanted.startswith("int") and not getattr(scalar_of(type.element), "sign", "")
    allowed = [wanted, f"u{wanted}"] if signless else [wanted]
    if dtype.name not in allowed:
        raise SpvbinError(f"has dtype {dtype}, but {type} takes {' or '.join(allowed)}")
    sizes = (*type.shape, *_lanes_of(type))
    spelt = f"({', '.join('?' if size is None else str(size) for size in sizes)}{',' * (len(sizes) == 1)})"
    if len(shape) != len(sizes):
        raise SpvbinError(f"has rank {len(shape)}, but {type} takes rank {len(sizes)}, with the shape {spelt}")
    if any(size not in (None, actual) for size, actual in zip(sizes, shape, strict=True)):
        raise SpvbinError(f"has the shape {shape}, but {type} takes {spelt}")


def _free_parameters(type: MemRefType, known: Mapping[Parameter, int]) -> tuple[dict[int, Parameter], Parameter | None]:
    """The open parameters that are just one axis's stride, and the one that just shifts every element."""
    (place,) = type.address.results
    divided = {atom for one in place.atoms() if isinstance(one, Division) for atom in _atoms_within(one)}
    strides: dict[int, Parameter] = {}
    offset = None
    for position, parameter in enumerate(type.parameters):
        symbol = Variable("s", position)
        if parameter in known or symbol not in place.atoms():
            continue
        factor = place.coefficient(symbol)
        axis = factor.atom.position if isinstance(factor.atom, Variable) and factor.atom.kind == "d" else None
        if symbol not in divided and factor.constant == 1:
            offset = parameter
        elif symbol not in divided and axis is not None and axis not in strides:
            strides[axis] = parameter
        else:
            raise UnknownParameterError(parameter)
    return strides, offset


class UnknownParameterError(SpvbinError):
    """A layout's symbol does not follow from the array."""

    def __init__(self, parameter: Parameter) -> None:
        super().__init__(f"does not tell the value of its layout's {parameter}")
        self.parameter = parameter


def _atoms_within(division: Division) -> list[object]:
    return [*division.dividend.atoms(), *division.divisor.atoms()]


def _dims(type: MemRefType) -> list[Variable]:
    return [Variable("d", axis) for axis in range(type.rank)]


def _footprint(type: MemRefType, values: Mapping[Parameter, int]) -> range:
    return type.footprint([values[parameter] for parameter in type.parameters])


def _placement(type: MemRefType, dtype: np.dtype[Any], shape: Shape, parameters: Shape, footprint: range) -> Placement:
    dtype, lanes, element_bytes = dtype.newbyteorder("="), _lanes_of(type), size_bytes(type.element)
    lane_strides, total_bytes = _dense_strides(lanes, dtype.itemsize), footprint.stop * element_bytes
    if 0 in shape:
        return Placement.dense(dtype, shape)
    (place,) = type.address.substitute(_dims(type), parameters)
    if any(len(product) > 1 or isinstance(atom, Division) for product in place.terms for atom in product):
        memory = (footprint.stop, *lanes)
        return Placement(dtype, memory, (element_bytes, *lane_strides), 0, total_bytes, (type, parameters))
    strides = (place.terms.get((dim,), 0) * element_bytes for dim in _dims(type))
    return Placement(dtype, shape, (*strides, *lane_strides), place.terms.get((), 0) * element_bytes, total_bytes)


def _dense_strides(shape: Shape, item_bytes: int) -> Shape:
    return tuple(item_bytes * prod(shape[axis + 1 :]) for axis in range(len(shape)))
