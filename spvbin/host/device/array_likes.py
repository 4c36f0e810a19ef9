"""Seeing other libraries' arrays as NumPy's, in place."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from spvbin.errors import SpvbinError
from spvbin.host.device.arrays import DeviceArray
from spvbin.host.device.placement import Array, Form

AnyArray: TypeAlias = "Array | DeviceArray"

PLAIN_TYPES = frozenset({np.ndarray, DeviceArray})
"""What `as_array` leaves as it is."""


def as_array(value: object, name: str) -> AnyArray:
    array = value if type(value) in PLAIN_TYPES else view_of(value, name)
    if array is None:
        raise SpvbinError(f"{name} must be a NumPy array or a device array, not {type(value).__name__}")
    return array  # type: ignore[return-value]


def form_of(array: Any) -> Form:
    return array._form if type(array) is DeviceArray else Form(array.dtype, array.shape, array.strides)


def view_of(value: Any, name: str) -> Array | None:
    """None if it is no kind of array. One that can only be copied comes back read-only, as writes would be lost."""
    if isinstance(value, np.generic | type):
        return None
    if isinstance(value, np.ndarray):
        if hasattr(value, "_mask"):
            raise SpvbinError(
                f"{name} is a masked array, whose mask a device would ignore; pass its `filled()` or `data`"
            )
        return np.asarray(value)
    try:
        return _foreign_view(value)
    except Exception as error:  # Each library has its own, as for a tensor that is on a GPU or needs gradients.
        raise SpvbinError(f"{name} is a {type(value).__name__} that NumPy cannot view: {error}") from None


def _foreign_view(value: Any) -> Array | None:
    if any(hasattr(value, protocol) for protocol in ("__array__", "__array_interface__", "__array_struct__")):
        # Few libraries honour `copy=False`, but two copies never lie in one place.
        array, again = np.asarray(value), np.asarray(value)
        if array.size and array.ctypes.data != again.ctypes.data:
            array = array.view()
            array.flags.writeable = False
        return array
    if hasattr(value, "__dlpack__"):
        return np.from_dlpack(value)
    with suppress(TypeError):
        return np.asarray(memoryview(value))
    return None
