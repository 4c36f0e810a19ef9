"""Arrays that stay on the device between launches."""

from __future__ import annotations

from types import EllipsisType, NoneType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from spvbin.errors import SpvbinError
from spvbin.host.device.memory import Buffer, Span, Staging
from spvbin.host.device.placement import Array, Placement, Shape

if TYPE_CHECKING:
    from spvbin.host.device.runner import Device

_BASIC_INDEX = (int, np.integer, slice, EllipsisType, NoneType)


class DeviceArray:
    """An array in a device's memory, made by `Device.array`. It is freed with its last view.

    Slicing and `T` give views of the same memory, as in NumPy.
    """

    def __init__(self, device: Device, buffer: Buffer, placement: Placement, shadow: memoryview | None = None) -> None:
        self.device = device
        self._buffer = buffer
        self._placement = placement
        # Host memory that is never touched, so that NumPy can work out views and overlaps for us.
        self._shadow = np.empty(buffer.size_bytes, np.uint8).data if shadow is None else shadow

    @classmethod
    def _holding(cls, device: Device, array: Array, placement: Placement) -> DeviceArray:
        context = device._context
        with context.working("make an array"):
            made = cls(device, Buffer(context, placement.size_bytes), placement)
            staging = Staging(context, placement.size_bytes)
            placement.pack(array, staging.data)
            made._copy(staging, made._buffer)
        return made

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._placement.dtype

    @property
    def shape(self) -> Shape:
        return self._placement.logical_shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def c_contiguous(self) -> bool:
        return not self._placement.tiling and self._strided().flags.c_contiguous

    @property
    def T(self) -> DeviceArray:
        return self.transpose()

    def transpose(self, *axes: int) -> DeviceArray:
        return self._like(self._strided().transpose(*axes))

    def __getitem__(self, key: Any) -> DeviceArray:
        parts = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(part, _BASIC_INDEX) and not isinstance(part, bool) for part in parts):
            raise SpvbinError("a device array takes only integers, slices, `...` and None as indices")
        return self._like(self._strided()[parts if ... in parts else (*parts, ...)])

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        """`values` is broadcast, and cast if that keeps its kind."""
        (self if key is ... else self[key])._write(values)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of rank 0 has no length")
        return self.shape[0]

    def numpy(self) -> Array:
        """A copy on the host."""
        with self._buffer.context.working("read an array"):
            staging = Staging(self._buffer.context, self._placement.size_bytes)
            self._copy(self._buffer, staging)
            return self._placement.load(staging.data).copy()

    def __array__(self, dtype: np.dtype[Any] | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a device array cannot be seen from the host without a copy")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"<DeviceArray: {self.dtype}, shape {self.shape}>"

    def _write(self, values: ArrayLike) -> None:
        array = np.empty(self.shape, self.dtype)
        try:
            np.copyto(array, values)
        except (TypeError, ValueError, OverflowError) as error:
            raise SpvbinError(f"cannot write that to {self}: {error}") from None
        with self._buffer.context.working("write an array"):
            staging = Staging(self._buffer.context, self._placement.size_bytes)
            if not self._placement.is_dense:
                self._copy(self._buffer, staging)
            self._placement.store(array, staging.data)
            self._copy(staging, self._buffer)

    def _span(self, wanted: Placement) -> Span | None:
        """The part of the buffer that already holds the elements as `wanted` places them, if there is one."""
        shift = 0 if 0 in self.shape else self._placement.offset_bytes - wanted.offset_bytes
        inside = 0 <= shift <= self._buffer.size_bytes - wanted.size_bytes
        # A shifted array is copied there and back, which would undo other writes to any gaps in it.
        if self._placement.has_same_steps(wanted) and inside and (not shift or wanted.is_dense):
            return Span(self._buffer, shift, wanted.size_bytes)
        return None

    def _copy(self, source: Buffer, target: Buffer) -> None:
        size_bytes = self._placement.size_bytes
        with source.context.recording() as commands:
            Span(source, 0, size_bytes).download(commands, Span(target, 0, size_bytes))

    def _extent(self) -> Array:
        """An array that overlaps another's exactly where the device arrays overlap."""
        return self._placement.view(self._shadow)

    def _strided(self) -> Array:
        if self._placement.tiling:
            raise SpvbinError(f"an array laid out as {self._placement.tiling[0]} has no strides and no views")
        return self._extent()

    def _like(self, view: Array) -> DeviceArray:
        start = np.frombuffer(self._shadow, np.uint8).ctypes.data
        if not view.size:
            return DeviceArray(self.device, self._buffer, Placement.dense(self.dtype, view.shape), self._shadow)
        end = np.lib.array_utils.byte_bounds(view)[1]
        placement = Placement(self.dtype, view.shape, view.strides, view.ctypes.data - start, end - start)
        return DeviceArray(self.device, self._buffer, placement, self._shadow)
