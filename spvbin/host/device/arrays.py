"""Arrays that stay on the device between launches."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from math import prod
from types import EllipsisType, NoneType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from spvbin.errors import SpvbinError
from spvbin.host.device.commands import Span
from spvbin.host.device.placement import Array, Form, Placement, Shape
from spvbin.host.device.pool import Loan

if TYPE_CHECKING:
    from spvbin.host.device.runner import Device

_BASIC_INDEX = (int, np.integer, slice, EllipsisType, NoneType)


def _by_value(function: Callable[..., Any]) -> Any:
    """A method that applies `function` to a copy on the host."""
    return lambda self, *arguments: function(self.numpy(), *arguments)


class DeviceArray:
    """An array in a device's memory, from `Device.array`, `empty`, `zeros` or a call. It ends with its last view.

    Slicing, `T` and `reshape` give views of the same memory, as in NumPy.
    """

    def __init__(self, device: Device, placement: Placement, loan: Loan) -> None:
        self.device = device
        self._placement = placement
        self._loan, self._buffer = loan, loan.buffer
        strides = (0,) * len(placement.logical_shape) if placement.tiling else placement.strides_bytes
        self._form = Form(placement.dtype, placement.logical_shape, strides, placement, self._buffer.size_bytes)
        self._identity = self._buffer.serial, placement

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._form.dtype

    @property
    def shape(self) -> Shape:
        return self._form.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        return self._form.strides_bytes

    @property
    def c_contiguous(self) -> bool:
        return not self._placement.tiling and self._strided().flags.c_contiguous

    @property
    def T(self) -> DeviceArray:
        return self.transpose()

    def transpose(self, *axes: Any) -> DeviceArray:
        return self._like(self._strided().transpose(*axes))

    def reshape(self, *shape: Any) -> DeviceArray:
        """A view where the strides allow one, and otherwise a copy."""
        if not self._placement.tiling:
            view = self._strided().reshape(*shape)
            if not view.size or np.may_share_memory(view, self._buffer.shadow):
                return self._like(view)
        return self.copy().reshape(*shape)

    def copy(self) -> DeviceArray:
        """A row-major copy on the same device."""
        if not self.c_contiguous:
            return self.device.array(self.numpy())
        made = self.device.empty(self.shape, self.dtype)
        with self.device._logical:
            self.device._transfers.copy(self._bytes()[0], made._bytes()[0])
        return made

    def numpy(self) -> Array:
        """A copy on the host."""
        array, (span, placement) = np.empty(self.shape, self.dtype), self._bytes()
        with self.device._logical:
            self.device._transfers.load(array, placement, span)
        return array

    def item(self, *index: Any) -> Any:
        """One element as a Python number: the only one, or the one at a flat index or at an index for each axis."""
        index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
        if len(index) == 1:
            index = np.unravel_index(range(self.size)[index[0]], self.shape)
        is_element = len(index) == self.ndim and not self._placement.tiling
        return self[index].numpy().item() if is_element else self.numpy().item(*index)

    def tolist(self) -> Any:
        return self.numpy().tolist()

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

    def __iter__(self) -> Iterator[DeviceArray]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: np.dtype[Any] | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a device array cannot be seen from the host without a copy")
        return np.asarray(self.numpy(), dtype)

    __eq__ = _by_value(operator.eq)
    __ne__ = _by_value(operator.ne)
    __lt__ = _by_value(operator.lt)
    __le__ = _by_value(operator.le)
    __gt__ = _by_value(operator.gt)
    __ge__ = _by_value(operator.ge)
    __contains__ = _by_value(operator.contains)
    __index__ = _by_value(operator.index)
    __bool__ = _by_value(bool)
    __int__ = _by_value(int)
    __float__ = _by_value(float)

    def __copy__(self) -> DeviceArray:
        return self.copy()

    def __deepcopy__(self, memo: object) -> DeviceArray:
        return self.copy()

    def __reduce__(self) -> Any:
        raise TypeError("a device array cannot be pickled; pickle its `numpy()`")

    def __format__(self, specification: str) -> str:
        return format(self.numpy(), specification) if specification else repr(self)

    def __repr__(self) -> str:
        return f"<DeviceArray: {self.dtype}, shape {self.shape}>"

    def _write(self, values: ArrayLike) -> None:
        if isinstance(values, np.ndarray) and (values.shape, values.dtype) == (self.shape, self.dtype):
            array = np.asarray(values)
        else:
            try:
                np.copyto(array := np.empty(self.shape, self.dtype), values)
            except (TypeError, ValueError, OverflowError) as error:
                raise SpvbinError(f"cannot write that to {self}: {error}") from None
        transfers, (span, placement) = self.device._transfers, self._bytes()
        with self.device._logical:
            if placement.is_dense:
                transfers.store(array, placement, span)
            else:
                transfers.download(data := np.empty(span.size_bytes, np.uint8), span)
                placement.store(array, data)
                transfers.upload(data, span)

    def _bytes(self) -> tuple[Span, Placement]:
        """The least part of the buffer that holds the elements, and how they lie in it."""
        start, placement = self._placement.trimmed()
        return self._buffer.span(placement.size_bytes, start), placement

    def _extent(self) -> Array:
        """An array that overlaps another's exactly where the device arrays overlap."""
        return self._placement.view(self._buffer.shadow)

    def _strided(self) -> Array:
        if self._placement.tiling:
            raise SpvbinError(f"an array laid out as {self._placement.tiling[0]} has no strides and no views")
        return self._extent()

    def _like(self, view: Array) -> DeviceArray:
        if not view.size:
            return DeviceArray(self.device, Placement.dense(self.dtype, view.shape), self._loan)
        start, end = self._buffer.shadow.ctypes.data, np.lib.array_utils.byte_bounds(view)[1]
        placement = Placement(self.dtype, view.shape, view.strides, view.ctypes.data - start, end - start)
        return DeviceArray(self.device, placement, self._loan)
