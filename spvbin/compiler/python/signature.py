"""The types of a kernel's parameters, from the arguments of a call or from annotations."""

from __future__ import annotations

import ast
import inspect
import sys
from types import FunctionType
from typing import Annotated, Any, ForwardRef, Literal, NamedTuple, TypeAlias, get_args, get_origin

import numpy as np

from spvbin.compiler.python.kinds import BOOL, FLOAT, INT, LONG, UINT, Kind
from spvbin.compiler.python.source import Definition
from spvbin.compiler.python.values import describe, is_scalar, kind_of, numpy_type, span_of
from spvbin.errors import SpvbinError, located
from spvbin.gpu import Image

# From Python 3.14 on, reading annotations evaluates them all, and by default one that names nothing raises.
if sys.version_info >= (3, 14):
    from annotationlib import Format

    _LENIENT: dict[str, Any] = {"annotation_format": Format.FORWARDREF}
else:
    _LENIENT: dict[str, Any] = {}

_PYTHON_TYPES = {bool: BOOL, int: INT, float: FLOAT}


class ScalarParameter(NamedTuple):
    kind: Kind


class ArrayParameter(NamedTuple):
    kind: Kind
    shape: tuple[int | None, ...]
    strided: bool = False
    image: Image | None = None


class RepeatedArray(NamedTuple):
    """The very array that an earlier parameter is."""

    position: int


Parameter: TypeAlias = ScalarParameter | ArrayParameter | RepeatedArray | None
"""A repeated array and None take no argument in the module."""
ParameterTypes: TypeAlias = tuple[Parameter, ...]


def binder(function: FunctionType) -> inspect.Signature:
    """Like CPython, this does not mind annotations that name nothing."""
    return inspect.signature(function, follow_wrapped=False, **_LENIENT)


def of_argument(argument: Any, image: Image | None) -> Parameter:
    """What it has in common with the other values that the same module can take."""
    if argument is None:
        return None
    if is_scalar(argument):
        if (kind := kind_of(argument)).is_integer and not kind.holds(span_of(argument)):
            raise SpvbinError("this int does not fit in 64 bits; pass a float")
        return ScalarParameter(LONG if kind == UINT else kind)
    if not (hasattr(argument, "shape") and isinstance(getattr(argument, "dtype", None), np.dtype)):
        advice = "np.asarray() makes an array of it" if isinstance(argument, list | tuple) else "read it from a closure"
        raise SpvbinError(f"a kernel takes numbers and NumPy arrays, not {describe(argument)}; {advice}")
    # The device packs a NumPy view as it copies it, but takes a view of its own memory as it lies.
    strided = not getattr(argument, "c_contiguous", True)
    return ArrayParameter(numpy_type(argument.dtype.newbyteorder("=")), (None,) * len(argument.shape), strided, image)


def image_marks(function: FunctionType) -> dict[str, Image]:
    """All that a call takes from annotations. Like CPython, it does not mind those that name nothing."""
    marks = {}
    for name in binder(function).parameters:
        try:
            mark = _split(_annotation(function, name))[1]
        except SpvbinError:
            continue
        if mark:
            marks[name] = mark
    return marks


def of_annotations(definition: Definition) -> ParameterTypes:
    parameters = []
    for parameter in definition.parameters:
        with located(definition.location(parameter.annotation or parameter)):
            annotation, image = _split(_annotation(definition.function, parameter.arg))
            rank = max(_axes_used(node, parameter.arg) for node in ast.walk(definition.node))
            parameters.append(_of_annotation(annotation, image, max(rank, 1)))
    return tuple(parameters)


def _axes_used(node: ast.AST, array: str) -> int:
    """How many axes this piece of syntax shows the array to have, at least."""
    match node:
        case ast.Assign([ast.Tuple(sizes)], ast.Attribute(ast.Name(name), "shape")) if name == array:
            return len(sizes)
        case ast.Subscript(ast.Attribute(ast.Name(name), "shape"), ast.Constant(int(axis))) if name == array:
            return axis + 1
        case ast.Subscript(ast.Name(name), key) if name == array:
            parts = key.elts if isinstance(key, ast.Tuple) else [key]
            return sum(not (isinstance(part, ast.Constant) and part.value in (..., None)) for part in parts)
        case ast.Subscript(ast.Subscript(_, ast.Name() | ast.BinOp() | ast.Constant(int())) as row):
            return (axes := _axes_used(row, array)) and axes + 1
    return 0


def _annotation(function: FunctionType, name: str) -> object:
    try:
        annotation = binder(function).parameters[name].annotation
        annotation = annotation.__forward_arg__ if isinstance(annotation, ForwardRef) else annotation
        # Quotes make a string of an annotation, and `from __future__ import annotations` does so once more.
        for _ in range(2):
            annotation = eval(annotation, dict(function.__globals__)) if isinstance(annotation, str) else annotation
    except Exception as error:
        raise SpvbinError(f"{error}; what a kernel's annotations name must be there at run time") from None
    if annotation is inspect.Parameter.empty:
        raise SpvbinError(f"`{name}` needs an annotation, such as `{name}: gpu.Array1D[np.float32]` or `{name}: float`")
    return annotation


def _split(annotation: Any) -> tuple[Any, Image | None]:
    """The type with aliases resolved, and the image mark on it."""
    annotation = _resolved(annotation)
    if get_origin(annotation) is not Annotated:
        return annotation, None
    inner, *marks = get_args(annotation)
    if any(mark is Image for mark in marks):
        return _resolved(inner), Image()
    return _resolved(inner), next((mark for mark in marks if isinstance(mark, Image)), None)


def _resolved(annotation: Any) -> Any:
    """See through an alias that a `type` statement made."""
    while hasattr(annotation, "__value__"):
        arguments = get_args(annotation)
        annotation = annotation.__value__[arguments] if arguments else annotation.__value__
    return annotation


def _of_annotation(annotation: Any, image: Image | None, rank_used: int) -> Parameter:
    if isinstance(annotation, type) and annotation in _PYTHON_TYPES:
        return ScalarParameter(_PYTHON_TYPES[annotation])
    if isinstance(annotation, type) and issubclass(annotation, np.generic):
        return ScalarParameter(numpy_type(annotation))
    match get_origin(annotation) is np.ndarray and get_args(annotation):
        case shape, dtype if get_args(dtype):
            return ArrayParameter(numpy_type(get_args(dtype)[0]), _shape(shape, rank_used), image=image)
    raise SpvbinError("expected int, float, bool, a type such as np.float32, or one such as gpu.Array2D[np.float32]")


def _shape(annotation: Any, rank_used: int) -> tuple[int | None, ...]:
    """`NDArray` leaves the rank open, so the body of the kernel tells it."""
    sizes = get_args(annotation)
    if get_origin(annotation) is not tuple or ... in sizes:
        return (None,) * rank_used
    fixed = [get_args(size) if get_origin(size) is Literal else (None,) for size in sizes]
    if not all(len(size) == 1 and (size[0] is None or (type(size[0]) is int and size[0] > 0)) for size in fixed):
        raise SpvbinError("a fixed size is one positive integer, such as Literal[256]")
    return tuple(size for (size,) in fixed)
