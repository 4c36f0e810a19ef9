"""What a Python expression stands for while it is translated.

A constant is the Python object itself, and a tuple is a tuple of such things. The classes here are the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import product
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from spvbin.abi.expr import AffineExpr, Variable, dim
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import INDEX
from spvbin.compiler.analysis.intervals import MAX_INDEX, Interval
from spvbin.compiler.analysis.views import View
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.indexing import as_expr
from spvbin.compiler.python.kinds import BOOL, FLOAT, INT, Kind, holding
from spvbin.errors import SpvbinError

SIZE_FROM_MASK = (
    "the size of what a mask selects depends on data; reduce it, assign it through the same mask, "
    "or write np.where(mask, x, 0)"
)
NO_COMPLEX = "a kernel has no complex numbers; keep the real and the imaginary parts apart"


class Precision(IntEnum):
    """How well a `float32` stands for a number."""

    RESULT = 0
    """It may replace the number only where that becomes a `float32` anyway."""
    OPERAND = 1
    """It is an int or a constant that was rounded once, and is not out of range. That is enough to multiply by."""
    EXACT = 2


class Single(NamedTuple):
    value: Value
    precision: Precision


class Saturated(NamedTuple):
    """An `index` that equals an int, unless both are at least `limit` from zero, on the same side."""

    value: Value
    limit: int


class Drift(NamedTuple):
    """The least and the greatest that may have been added to a variable, in terms of the kernel's arguments."""

    low: AffineExpr = AffineExpr()
    high: AffineExpr = AffineExpr()


@dataclass(frozen=True, eq=False)
class Number:
    """A scalar that is known only at run time.

    A Python number may be computed in several forms at once. Each use takes the narrowest that gives the right
    result, and the others are dead code. That is how most kernels get by without 64-bit types.
    """

    value: Value
    kind: Kind
    known_span: Interval | None = None
    """Where an integer lies, if more is known than its kind tells. With `overflow` it may reach past the kind."""
    overflow: Value | None = None
    """True where a Python int has outgrown its kind, and `value` has only the low bits. Masking needs no more."""
    low: Value | None = None
    """An integer's low 32 bits, as an `index`. A NumPy integer has this only if it is the whole number."""
    high: Value | None = None
    """For a long sum, the sum of its terms' high halves. It shows an overflow afterwards, so no step needs a check."""
    saturated: Saturated | None = None
    single: Single | None = None
    expr: AffineExpr | None = None
    """What an unsigned Python int equals. The facts about `value` read its bits as signed."""
    drifts: Mapping[Value, Drift] = field(default_factory=dict)
    """How far a Python int is from what a variable was when the current round of a loop began."""


Scalar: TypeAlias = Number | bool | int | float | np.bool | np.integer[Any] | np.floating[Any]
Integer: TypeAlias = Number | int
"""A Python int."""
Index: TypeAlias = Number | int
"""One of the kind INT."""
Truth: TypeAlias = Number | bool


@dataclass(frozen=True, eq=False)
class Variant:
    """A scalar whose type depends on the path taken, as that of `min(pixel, 128)` does."""

    tag: Index
    """The `tag_of` the type that it has."""
    cases: Mapping[Kind, Scalar]
    """What it is if it has each type."""
    filled: frozenset[Kind] = frozenset()
    """The cases that hold the number whatever the tag, converted to their type."""


def tag_of(kind: Kind) -> int:
    return 2 * kind.dtype.num + kind.weak


def cases_of(number: Scalar | Variant) -> Mapping[Kind, Scalar]:
    return number.cases if isinstance(number, Variant) else {kind_of(number).python_type: number}


class Backing(NamedTuple):
    """The memory behind an array."""

    memref: Value
    number: int
    """Tells it from the kernel's others at run time."""
    kind: Kind
    shape: tuple[AffineExpr, ...]
    channels: int = 1
    """More than one in an image whose texels are vectors. Their lanes are then one more axis."""
    is_merged: bool = False
    """Whether a loop or a branch gives the memref, which may then be any older one."""
    is_progression: bool = False
    """Whether `np.arange` made it. That is only a hint, since the elements may have changed."""


@dataclass(frozen=True, eq=False)
class ArrayView:
    """An access to an element computes its indices into the whole memory. Only `memrefs` makes subviews."""

    memories: tuple[Backing, ...]
    """There are several where a branch has chosen between arrays. They agree in all but size."""
    choice: Index
    """The number of the one that is meant."""
    view: View
    valid: Truth = True
    """In a checked kernel, whether the indices that led to this view were in bounds."""
    is_writable: bool = True

    @staticmethod
    def whole(memory: Backing) -> ArrayView:
        shape = (*memory.shape, *[AffineExpr.of(memory.channels)] * (memory.channels > 1))
        return ArrayView((memory,), memory.number, View(shape, tuple(map(dim, range(len(shape))))))

    @property
    def shape(self) -> tuple[Index, ...]:
        return tuple(map(as_size, self.view.sizes))

    @property
    def ndim(self) -> int:
        return len(self.view.sizes)

    @property
    def origin(self) -> tuple[AffineExpr, ...]:
        """Where in the memory the first element is."""
        return self.view.at([0] * self.ndim)

    @property
    def steps(self) -> dict[tuple[int, int], AffineExpr]:
        """For an axis of the memory and one of the view that runs along it, the step."""
        pairs = product(enumerate(self.view.place), range(self.ndim))
        return {(own, axis): step for (own, at), axis in pairs if (step := at.coefficient(Variable("d", axis))).terms}

    @property
    def is_image(self) -> bool:
        return any(memory.memref.typed(MemRefType).space is Space.IMAGE for memory in self.memories)

    def reindexed(self, shape: Sequence[Index], old_indices: Sequence[AffineExpr | int]) -> ArrayView:
        """A view of this one, given the old indices in terms of the new."""
        return replace(self, view=View(tuple(map(atom, shape)), self.view.at(old_indices)))

    @property
    def kind(self) -> Kind:
        return self.memories[0].kind

    @property
    def channels(self) -> int:
        return self.memories[0].channels


@dataclass(frozen=True, eq=False)
class Selection:
    """`array[mask]`, as the whole array and the mask."""

    array: ArrayView
    mask: ArrayView
    trailing_axes: int
    """How many of the array's axes follow those that the mask goes along."""
    origin: object
    """Two selections that have the same one have the same elements selected."""

    @property
    def axes(self) -> range:
        """Those of the array that the mask goes along."""
        end = self.array.ndim - self.trailing_axes
        return range(end - self.mask.ndim, end)

    @property
    def ndim(self) -> int:
        return self.array.ndim - self.mask.ndim + 1


@dataclass(frozen=True, eq=False)
class LazySequence:
    """What a `for` loop runs over. A variable that holds one holds an iterator, such as `zip` gives."""

    length: Integer
    item: Callable[[Integer], object]
    finish: Callable[[Truth], None] = lambda is_exhausted: None
    """Checks what Python would on finding that there is no further item."""
    birth: Value = field(default_factory=lambda: Value(INDEX))
    """Newer than every value that `item` holds on to."""


@dataclass(frozen=True, eq=False)
class PythonRange:
    start: Integer
    stop: Integer
    step: Integer
    is_parallel: bool = False
    """Whether it is a `prange`, whose loop's rounds are promised to be independent."""


class FrozenList(tuple[object, ...]):
    """A list, which a kernel cannot change. It serves as a tuple, except that NumPy reads it otherwise as an index."""


@dataclass(frozen=True)
class Unusable:
    """A variable that has no one meaning. That is an error only if it is read."""

    reason: str


UNBOUND = Unusable("may have no value here; give it one before the `if` or the loop that sets it")


@dataclass(frozen=True, eq=False)
class MaybeBound:
    """A variable that only a loop sets."""

    is_bound: Truth
    thing: object


def atom(index: Index) -> AffineExpr:
    return as_expr(index.value) if isinstance(index, Number) else AffineExpr.of(index)


def as_size(expr: AffineExpr) -> Index:
    """For a number or one value."""
    return Number(expr.atom, INT, Interval(0, MAX_INDEX)) if isinstance(expr.atom, Value) else expr.offset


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


def is_numeric(thing: object) -> TypeGuard[Scalar | Variant]:
    return is_scalar(thing) or isinstance(thing, Variant)


def is_array(thing: object) -> TypeGuard[ArrayView | NDArray[Any]]:
    return isinstance(thing, ArrayView | np.ndarray)


def is_constant(thing: object) -> bool:
    if isinstance(thing, slice):
        return is_constant((thing.start, thing.stop, thing.step))
    if isinstance(thing, tuple):
        return all(map(is_constant, thing))
    return not isinstance(thing, Number | Variant | ArrayView | Selection | LazySequence | PythonRange)


def scalar(thing: object) -> Scalar:
    if is_scalar(thing):
        return thing
    if isinstance(thing, complex | np.complexfloating):
        raise SpvbinError(NO_COMPLEX)
    if isinstance(thing, Selection):
        raise SpvbinError(SIZE_FROM_MASK)
    advice = "; take an element, or use NumPy's function" if is_array(thing) or isinstance(thing, tuple) else ""
    if isinstance(thing, ArrayView) and not thing.shape:
        advice = "; index it with [()]"
    raise SpvbinError(f"expected a number, not {describe(thing)}{advice}")


def numeric(thing: object) -> Scalar | Variant:
    return thing if isinstance(thing, Variant) else scalar(thing)


def numpy_type(dtype: Any) -> Kind:
    """The kind that `np.dtype` makes of this."""
    try:
        found = np.dtype(dtype)
    except TypeError:
        raise SpvbinError(f"expected a dtype such as np.float32, not {describe(dtype)}") from None
    if found.kind == "c":
        raise SpvbinError(NO_COMPLEX)
    if found.kind not in "biuf" or found.itemsize > 8 or not found.isnative:
        raise SpvbinError(f"a kernel has no dtype {found}; use bool, an integer, float16, float32 or float64")
    return Kind(np.dtype(found.name))


def kind_of(number: Scalar) -> Kind:
    if isinstance(number, Number):
        return number.kind
    if isinstance(number, np.generic):
        return numpy_type(number.dtype)
    if isinstance(number, float):
        return FLOAT
    return BOOL if isinstance(number, bool) else holding(span_of(number))


def span_of(integer: Scalar) -> Interval:
    if isinstance(integer, Number):
        return integer.known_span or integer.kind.span
    return Interval(int(integer), int(integer))


def saturated_of(number: Scalar) -> Saturated | None:
    return number.saturated if isinstance(number, Number) else None


def overflow_of(number: Scalar) -> Value | None:
    return number.overflow if isinstance(number, Number) else None


def describe(thing: object) -> str:
    """How an error message speaks of it."""
    if is_numeric(thing):
        return f"a number of type {' or '.join(map(str, cases_of(thing)))}"
    if is_array(thing):
        return f"a {thing.ndim}-D array"
    if isinstance(thing, Selection):
        return "what a mask selects, whose size depends on data"
    if isinstance(thing, tuple):
        return f"a {'list' if isinstance(thing, FrozenList) else 'tuple'} of {len(thing)}"
    if isinstance(thing, PythonRange | LazySequence):
        return "a range" if isinstance(thing, PythonRange) else "an iterator"
    if isinstance(thing, type):
        return f"the type {thing.__name__}"
    return "None" if thing is None else f"an object of type {type(thing).__name__}"
