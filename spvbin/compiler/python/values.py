"""What a Python expression stands for while it is translated.

A constant is the Python object itself, and a tuple is a tuple of such things. The classes here are the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from spvbin.abi.expr import AffineExpr, dim
from spvbin.abi.types import INDEX
from spvbin.compiler.analysis.views import View
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.indexing import as_expr
from spvbin.errors import SpvbinError


class Kind(NamedTuple):
    """A scalar's type. Python's own are weak: they give way to the NumPy type that they meet."""

    dtype: np.dtype[Any]
    weak: bool = False

    @staticmethod
    def of(dtype: Any) -> Kind:
        """The NumPy type that `np.dtype` makes of this."""
        try:
            found = np.dtype(dtype)
        except TypeError:
            raise SpvbinError(f"expected a dtype such as np.float32, not {describe(dtype)}") from None
        if found.kind not in "biuf" or found.itemsize > 8 or not found.isnative:
            raise SpvbinError(f"a kernel has no dtype {found}; use bool, an integer, float16, float32 or float64")
        return Kind(found)

    @property
    def is_bool(self) -> bool:
        return self.dtype.kind == "b"

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu"

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_signed(self) -> bool:
        return self.dtype.kind == "i"

    def holds(self, integer: int) -> bool:
        return self.is_integer and np.iinfo(self.dtype).min <= integer <= np.iinfo(self.dtype).max

    def __str__(self) -> str:
        return self.dtype.name.rstrip("2346") if self.weak else f"np.{self.dtype.name}"


BOOL, INT, LONG, FLOAT = _WEAK_KINDS = [Kind(np.dtype(name), True) for name in ("bool", "int32", "int64", "float64")]
"""A Python int is an `index` (INT), or an `i64` (LONG) where 32 bits are likely too few."""

LARGEST_SIZE = 2**30
"""Proofs that a product fits in an INT take no axis to be longer than this."""

MODEST = 2**26
"""What a counter or a size is taken not to exceed, when the width of a sum or a multiple is chosen."""


@dataclass(frozen=True, eq=False)
class Number:
    """A scalar that is known only at run time."""

    value: Value
    kind: Kind
    low: Value | None = None
    """Its low 32 bits, computed in `index` alone. If only this is used, as in a subscript, the rest is dead code."""
    reach: int = MODEST
    """How far from zero an INT is expected to be, at most. This chooses widths, and no proof relies on it."""
    options: tuple[Scalar, ...] = ()
    """Where paths have merged, the scalars that it may be."""


Scalar: TypeAlias = Number | bool | int | float | np.bool | np.integer[Any] | np.floating[Any]
Index: TypeAlias = Number | int
"""An INT."""
Truth: TypeAlias = Number | bool


class Backing(NamedTuple):
    memref: Value
    number: int
    """Tells it from the kernel's others at run time."""
    kind: Kind
    channels: int = 1
    """More than one in an image whose texels are vectors. Their lanes are then one more axis."""


@dataclass(frozen=True, eq=False)
class ArrayView:
    """A view. Views exist only here: each access computes its indices into the whole memory."""

    memories: tuple[Backing, ...]
    """There are several where paths have merged, as when a loop swaps two arrays. They agree in all but size."""
    choice: Index
    """The number of the one that is meant."""
    view: View
    valid: Truth = True
    """In a checked kernel, whether the indices that led to this view were in bounds."""

    @staticmethod
    def whole(memory: Backing, shape: Sequence[Index]) -> ArrayView:
        return ArrayView((memory,), memory.number, View(tuple(map(atom, shape)), tuple(map(dim, range(len(shape))))))

    @property
    def shape(self) -> tuple[Index, ...]:
        sizes = self.view.sizes
        return tuple(Number(size.atom, INT) if isinstance(size.atom, Value) else size.offset for size in sizes)

    @property
    def origin(self) -> tuple[AffineExpr, ...]:
        """Where in the memory the first element is."""
        return self.view.at([0] * len(self.view.sizes))

    @property
    def steps(self) -> dict[int, AffineExpr]:
        """For each of the view's axes in order, the axis of the memory that it runs along, and by what step."""
        place = list(enumerate(self.view.place))
        return {
            axis: step for at in self.view.indices for axis, e in place if (step := e.coefficient(*at.atoms())).terms
        }

    @property
    def kind(self) -> Kind:
        return self.memories[0].kind

    @property
    def channels(self) -> int:
        return self.memories[0].channels


@dataclass(frozen=True, eq=False)
class LazySequence:
    """What a `for` loop runs over."""

    length: Index
    item: Callable[[Index], object]
    birth: Value = field(default_factory=lambda: Value(INDEX))
    """Newer than every value that `item` holds on to."""


@dataclass(frozen=True, eq=False)
class PythonRange:
    start: Index
    stop: Index
    step: Index


class FrozenList(tuple[object, ...]):
    """A list, which a kernel cannot change. It serves as a tuple, except that NumPy reads it otherwise as an index."""


@dataclass(frozen=True)
class Unusable:
    """A variable that has no one type. That is an error only if it is read."""

    reason: str


def atom(index: Index) -> AffineExpr:
    return as_expr(index.value) if isinstance(index, Number) else AffineExpr.of(index)


def tuple_like(model: object, items: Iterable[object]) -> object:
    """These items in a container of the model's sort: a list, a named tuple or a tuple."""
    return FrozenList(items) if isinstance(model, list | FrozenList) else getattr(model, "_make", tuple)(items)


def as_tuples(table: Any) -> Any:
    """A constant array as nested tuples of its scalars. Anything else stays as it is."""
    return tuple(map(as_tuples, table)) if isinstance(table, np.ndarray) else table


def usable(thing: object, name: str) -> object:
    if isinstance(thing, Unusable):
        raise SpvbinError(f"{name} {thing.reason}")
    return thing


def is_scalar(thing: object) -> TypeGuard[Scalar]:
    return isinstance(thing, Number | int | float | np.bool | np.integer | np.floating)


def is_constant(thing: object) -> bool:
    if isinstance(thing, slice):
        return is_constant((thing.start, thing.stop, thing.step))
    if isinstance(thing, tuple):
        return all(map(is_constant, thing))
    return not isinstance(thing, Number | ArrayView | LazySequence | PythonRange)


def scalar(thing: object) -> Scalar:
    if is_scalar(thing):
        return thing
    advice = "; loop over its elements" if isinstance(thing, ArrayView | np.ndarray | tuple) else ""
    if isinstance(thing, ArrayView) and not thing.shape:
        advice = "; index it with [()]"
    raise SpvbinError(f"expected a number, not {describe(thing)}{advice}")


def kind_of(number: Scalar) -> Kind:
    if isinstance(number, Number):
        return number.kind
    if isinstance(number, np.generic):
        return Kind.of(number.dtype)
    if isinstance(number, float):
        return FLOAT
    return BOOL if isinstance(number, bool) else INT if INT.holds(number) else LONG


def reach_of(integer: Scalar) -> int:
    if not isinstance(integer, Number):
        return abs(int(integer))
    if integer.kind == INT:
        return integer.reach
    return 1 if integer.kind.is_bool else int(np.iinfo(integer.kind.dtype).max)


def widest(kinds: Iterable[Kind]) -> Kind:
    """Of some weak kinds, the one that holds the others."""
    return max(kinds, key=_WEAK_KINDS.index)


def describe(thing: object) -> str:
    """How an error message speaks of it."""
    if is_scalar(thing):
        return f"a number of type {kind_of(thing)}"
    if isinstance(thing, ArrayView):
        return f"a {len(thing.shape)}-D array"
    if isinstance(thing, tuple):
        return f"a {'list' if isinstance(thing, FrozenList) else 'tuple'} of {len(thing)}"
    if isinstance(thing, PythonRange | LazySequence):
        return "a range" if isinstance(thing, PythonRange) else "an iterator"
    if isinstance(thing, type):
        return f"the type {thing.__name__}"
    return "None" if thing is None else f"an object of type {type(thing).__name__}"
