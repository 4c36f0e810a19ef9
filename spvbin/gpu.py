"""What Python kernels import: types to annotate arrays with, `prange`, and the explicit GPU style.

Axes 0, 1 and 2 are Vulkan's x, y and z. An atomic returns the element's earlier value, and works outside a kernel too.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from spvbin.errors import SpvbinError

__all__ = [
    "Array1D",
    "Array2D",
    "Array3D",
    "Image",
    "atomic_add",
    "atomic_and",
    "atomic_compare_exchange",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_xor",
    "barrier",
    "global_id",
    "group_count",
    "group_id",
    "group_size",
    "local_id",
    "shared",
]

_Element = TypeVar("_Element", bound=np.generic)
_Index: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...]

Array1D: TypeAlias = np.ndarray[tuple[int], np.dtype[_Element]]
Array2D: TypeAlias = np.ndarray[tuple[int, int], np.dtype[_Element]]
Array3D: TypeAlias = np.ndarray[tuple[int, int, int], np.dtype[_Element]]


@dataclass(frozen=True, kw_only=True)
class Image:
    """Binds an array as an image: `Annotated[Array2D[np.float32], Image()]`. Several channels are the last axis."""

    channels: int = 1

    def __post_init__(self) -> None:
        if self.channels not in (1, 2, 4):
            raise SpvbinError(f"an image has 1, 2 or 4 channels, not {self.channels!r}")


def prange(*bounds: SupportsIndex) -> range:
    """`range`, with the promise that the loop's iterations are independent, apart from sums and other reductions."""
    return range(*bounds)


def _only_on_a_device(name: str) -> SpvbinError:
    return SpvbinError(f"gpu.{name}() has a meaning only while a kernel runs on a device, and none in its py_func")


def global_id(axis: int = 0) -> int:
    """This invocation's place in the whole grid."""
    raise _only_on_a_device("global_id")


def local_id(axis: int = 0) -> int:
    """This invocation's place in its workgroup."""
    raise _only_on_a_device("local_id")


def group_id(axis: int = 0) -> int:
    """This workgroup's place in the grid."""
    raise _only_on_a_device("group_id")


def group_size(axis: int = 0) -> int:
    """How many invocations a workgroup has. It is a constant."""
    raise _only_on_a_device("group_size")


def group_count(axis: int = 0) -> int:
    """How many workgroups the grid has."""
    raise _only_on_a_device("group_count")


def shared(shape: int | tuple[int, ...], dtype: type[_Element] | np.dtype[_Element]) -> NDArray[_Element]:
    """An array of a constant shape that the workgroup shares. It starts with no defined contents."""
    raise _only_on_a_device("shared")


def barrier() -> None:
    """Wait for the whole workgroup, and see what it has written. All of it must reach this call, or none."""
    raise _only_on_a_device("barrier")


def _update(array: NDArray[_Element], index: Any, combine: Callable[[Any, Any], Any], value: Any) -> _Element:
    old: _Element = array[index]
    array[index] = combine(old, array.dtype.type(value))
    return old


def atomic_add(array: NDArray[_Element], index: _Index, value: _Element | float) -> _Element:
    return _update(array, index, operator.add, value)


def atomic_min(array: NDArray[_Element], index: _Index, value: _Element | float) -> _Element:
    return _update(array, index, np.minimum, value)


def atomic_max(array: NDArray[_Element], index: _Index, value: _Element | float) -> _Element:
    return _update(array, index, np.maximum, value)


def atomic_and(array: NDArray[_Element], index: _Index, value: _Element | int) -> _Element:
    return _update(array, index, operator.and_, value)


def atomic_or(array: NDArray[_Element], index: _Index, value: _Element | int) -> _Element:
    return _update(array, index, operator.or_, value)


def atomic_xor(array: NDArray[_Element], index: _Index, value: _Element | int) -> _Element:
    return _update(array, index, operator.xor, value)


def atomic_exchange(array: NDArray[_Element], index: _Index, value: _Element | float) -> _Element:
    return _update(array, index, lambda _, new: new, value)


def atomic_compare_exchange(
    array: NDArray[_Element], index: _Index, expected: _Element | int, value: _Element | int
) -> _Element:
    """Store `value` if the element is `expected`."""
    return _update(array, index, lambda old, new: new if old == expected else old, value)
