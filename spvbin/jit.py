"""The `kernel` decorator: compiles a Python function for the arguments of each call, and runs it."""

from __future__ import annotations

import inspect
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property, partial, update_wrapper
from math import prod
from types import FunctionType, NoneType
from typing import Any, Generic, NamedTuple, ParamSpec, overload

import numpy as np

from spvbin.compiler import driver, mlir
from spvbin.compiler.discovery import Size, as_size
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.python import script, signature, source
from spvbin.compiler.python.signature import ArrayParameter, ParameterTypes, RepeatedArray, ScalarParameter
from spvbin.compiler.python.translate import Request, Translation, module_of, translate
from spvbin.compiler.python.values import MODEST
from spvbin.errors import Location, Source, SourceError, SpvbinError, warn
from spvbin.gpu import Image
from spvbin.host.device import DeviceArray, DeviceProfile, Specialized, default_device
from spvbin.host.device.array_likes import PLAIN_TYPES, form_of, view_of
from spvbin.module import Module

P = ParamSpec("P")

_SPANS = range(-(2**31), -MODEST), range(-MODEST, 0), range(1), range(1, MODEST + 1), range(MODEST + 1, 2**31)
_SPAN_EDGES = -(2**63), *(span.start for span in _SPANS), 2**31, 2**63
_TAKEN_AS_THEY_ARE = PLAIN_TYPES | {bool, int, float, NoneType}
_REMEMBERED_CALLS = 1024
_LARGE_ELEMENTS = 2**16
_MOST_FIXED_SHAPES = 4
"""Sizes that are constants let rows be read as vectors. A kernel gets that for its first few large matrices."""


class _Compiled(NamedTuple):
    translation: Translation
    binary: bytes
    passed: tuple[int, ...]
    """The positions of the arguments that the module takes."""


class Kernel(Generic[P]):
    """A function that runs on a Vulkan device. `py_func` is the same function, for CPython."""

    def __init__(self, function: Callable[P, None], workgroup_size: Size | None, checked: bool, strict_float: bool):
        self.py_func = function
        if not isinstance(function, FunctionType):
            raise SpvbinError(f"kernel takes a function, and options by keyword; not {type(function).__name__}")
        update_wrapper(self, function, updated=())
        source.remember_text(function)
        self._function: FunctionType = function
        self._binder = signature.binder(function)
        self._names = tuple(self._binder.parameters)
        self._arity = len(self._names)
        self._workgroup_size = workgroup_size
        self._checked = checked
        self._strict_float = strict_float
        self._compiled: dict[tuple[ParameterTypes, DeviceProfile], _Compiled] = {}
        self._calls: dict[object, _Compiled] = {}
        """The same by `_call_key`, which takes far less time to work out than a signature."""
        self._fixed_shapes: set[tuple[object, ...]] = set()

    def __call__(self, /, *arguments: P.args, **keywords: P.kwargs) -> None:
        """Run on the device that holds the arrays, or else on the best one. Arrays are updated in place."""
        if self._workgroup_size:
            name = self._function.__name__
            raise SpvbinError(f"{name} has a workgroup size, so it needs a grid: write {name}[groups](...)")
        self._launch(None, *arguments, **keywords)

    def __getitem__(self, groups: int | Sequence[int]) -> Callable[P, None]:
        """The kernel on a grid of this many workgroups, along one to three axes."""
        return partial(self._launch, groups)

    def mlir(self, /, *arguments: object, **keywords: object) -> str:
        """The MLIR for arguments like these, or with none for the annotations."""
        return mlir.to_text(self._ir(arguments, keywords))

    def module(self, /, *arguments: object, **keywords: object) -> Module:
        """The binary for arguments like these, or with none for the annotations."""
        return driver.compile_ir(self._ir(arguments, keywords), driver.Options())

    def __repr__(self) -> str:
        return f"<kernel {self._function.__qualname__}>"

    @cached_property
    def _images(self) -> dict[str, Image]:
        return signature.image_marks(self._function)

    def _launch(self, groups: int | Sequence[int] | None, /, *arguments: object, **keywords: object) -> None:
        values = self._bind(arguments, keywords)
        for value in values:
            if type(value) is DeviceArray:
                return value.device.run(self, *values, groups=groups)
        default_device().run(self, *values, groups=groups)

    def _specialize(self, arguments: tuple[object, ...], profile: DeviceProfile) -> Specialized:
        """How `Device.run` takes a kernel. A warm call does little else, so all that can be is kept in `_Compiled`."""
        values = self._values(arguments, {})
        compiled = self._calls.get(key := _call_key(values, profile))
        if compiled is None or compiled.translation.constants.changed():
            if len(self._calls) >= _REMEMBERED_CALLS:
                self._calls.clear()
            compiled = self._calls[key] = self._compile(values, profile)
        passed = [values[position] for position in compiled.passed]
        if checks := compiled.translation.checks:
            record = checks.new_record()
            return Specialized(compiled.binary, [*passed, record], partial(checks.raise_first, record), in_bounds=True)
        return Specialized(compiled.binary, passed, in_bounds=self._checked)

    def _compile(self, values: Sequence[object], profile: DeviceProfile) -> _Compiled:
        types = _sharpened(self._signature(values), values, self._fixed_shapes)
        compiled = self._compiled.get((types, profile))
        if compiled is None or compiled.translation.constants.changed():
            translation = self._translate(types, checked=self._checked)
            binary = bytes(driver.compile_ir(module_of([translation.function]), driver.Options()))
            passed = tuple(at for at, type in enumerate(types) if isinstance(type, ScalarParameter | ArrayParameter))
            compiled = self._compiled[types, profile] = _Compiled(translation, binary, passed)
        return compiled

    def _values(self, arguments: tuple[object, ...], keywords: dict[str, object]) -> Sequence[object]:
        """One value for each parameter, with other libraries' arrays seen as NumPy's."""
        values = self._bind(arguments, keywords)
        if _TAKEN_AS_THEY_ARE.issuperset(map(type, values)):
            return values
        views: dict[int, object] = {}  # An array that is given twice stays one array.
        for name, value in zip(self._names, values, strict=True):
            if id(value) not in views and type(value) not in _TAKEN_AS_THEY_ARE:
                view = view_of(value, f"argument `{name}` of {self._function.__name__}()")
                views[id(value)] = value if view is None else view
        return [views.get(id(value), value) for value in values]

    def _bind(self, arguments: tuple[object, ...], keywords: dict[str, object]) -> tuple[object, ...]:
        """One value for each parameter."""
        if not keywords and len(arguments) == self._arity:
            return arguments
        try:
            bound = self._binder.bind(*arguments, **keywords)
        except TypeError as error:
            is_method = self._names[:1] == ("self",)
            advice = "; a kernel cannot take `self`, so make it a @staticmethod" if is_method else ""
            raise _CallError(f"{self._function.__name__}(): {error}{advice}") from None
        bound.apply_defaults()
        if self._function.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
            self._definition()
        return tuple(bound.arguments.values())

    def _signature(self, values: Sequence[object]) -> ParameterTypes:
        types = []
        for name, value in zip(self._names, values, strict=True):
            try:
                types.append(signature.of_argument(value, self._images.get(name)))
            except SpvbinError as error:
                raise _CallError(f"argument `{name}` of {self._function.__name__}(): {error}") from None
        return tuple(types)

    def _ir(self, arguments: tuple[object, ...], keywords: dict[str, object]) -> Operation:
        if not (arguments or keywords):
            return module_of([self._translate(signature.of_annotations(self._definition())).function])
        values = self._values(arguments, keywords)
        return module_of([self._translate(_with_fixed_shapes(self._signature(values), values, set())).function])

    def _definition(self) -> source.Definition:
        definition = source.definition_of(self._function)
        if starred := definition.node.args.vararg or definition.node.args.kwarg:
            raise SourceError("a kernel has a fixed list of parameters; name each", definition.location(starred))
        return definition

    def _translate(self, types: ParameterTypes, *, name: str = "", checked: bool = False) -> Translation:
        name = name or self._function.__name__
        return translate(Request(self._definition(), name, types, self._workgroup_size, checked, self._strict_float))


class _CallError(SpvbinError, TypeError):
    """The arguments do not fit."""


def _call_key(values: Sequence[Any], profile: DeviceProfile) -> object:
    """Calls with equal keys have the same signature."""
    identities = [*map(id, values)]
    return profile, *map(_argument_key, values), *map(identities.index, identities)


def _argument_key(value: Any) -> object:
    if (kind := type(value)) in PLAIN_TYPES:
        return form_of(value)
    is_integer = kind is not float and issubclass(kind, int | np.integer)
    return (kind, bisect_right(_SPAN_EDGES, int(value))) if is_integer else kind


def _sharpened(types: ParameterTypes, values: Sequence[Any], fixed_shapes: set[tuple[object, ...]]) -> ParameterTypes:
    """Add what is true of this call alone: signs, which spare indices a test, and arrays that are given twice."""
    sharp = list(_with_fixed_shapes(types, values, fixed_shapes))
    first_seen: dict[tuple[int, object], int] = {}
    for position, (type, value) in enumerate(zip(types, values, strict=True)):
        if isinstance(type, ScalarParameter):
            span = next((span for span in _SPANS if int(value) in span), None) if type.kind.is_integer else None
            sharp[position] = ScalarParameter(type.kind, span)
        elif type and (first := first_seen.setdefault((id(value), type), position)) != position:
            sharp[position] = RepeatedArray(first)
    return tuple(sharp)


def _with_fixed_shapes(
    types: ParameterTypes, values: Sequence[Any], granted: set[tuple[object, ...]]
) -> ParameterTypes:
    shapes = tuple(v.shape if isinstance(t, ArrayParameter) else () for t, v in zip(types, values, strict=True))
    if not any(len(shape) > 1 and prod(shape) >= _LARGE_ELEMENTS for shape in shapes):
        return types
    if shapes not in granted and len(granted) >= _MOST_FIXED_SHAPES:
        return types
    granted.add(shapes)
    return tuple(
        type._replace(shape=shape) if isinstance(type, ArrayParameter) and all(shape) else type
        for type, shape in zip(types, shapes, strict=True)
    )


@overload
def kernel(function: Callable[P, None], /) -> Kernel[P]: ...
@overload
def kernel(
    *, workgroup_size: int | Sequence[int] | None = None, checked: bool = False, strict_float: bool = False
) -> Callable[[Callable[P, None]], Kernel[P]]: ...
def kernel(
    function: Callable[P, None] | None = None,
    /,
    *,
    workgroup_size: int | Sequence[int] | None = None,
    checked: bool = False,
    strict_float: bool = False,
) -> Kernel[P] | Callable[[Callable[P, None]], Kernel[P]]:
    """Make a kernel of a function of NumPy arrays and numbers.

    Without `workgroup_size` it means what the function means in CPython, and the compiler spreads its loops over the
    device. With one, every invocation of a grid runs the body. `checked` turns an access that is out of bounds into
    an exception. `strict_float` forbids fused operations, and keeps NaN, infinity and -0.0.
    """
    size = None if workgroup_size is None else as_size(workgroup_size)

    def decorate(function: Callable[P, None]) -> Kernel[P]:
        return Kernel(function, size, checked, strict_float)

    return decorate if function is None else decorate(function)


def translate_file(text: Source) -> tuple[Operation, list[str]]:
    """A module of the file's annotated kernels, each under its global name, and the other files that it draws on."""
    with script.imported(text) as (module, files):
        functions = []
        for found, name in _own_kernels(vars(module)).items():
            definition = found._definition()
            if definition.parameters and not any(parameter.annotation for parameter in definition.parameters):
                warn(f"{name} is left out, because its parameters have no annotations", definition.location())
                continue
            translation = found._translate(signature.of_annotations(definition), name=name)
            functions.append(translation.function)
            files += filter(script.is_users, translation.constants.files)
    if not functions:
        problem = "this file has no annotated kernel; mark a top-level function with @spvbin.kernel, and annotate it"
        raise SourceError(problem, Location(text, 0))
    return module_of(functions), [file for file in dict.fromkeys(files) if file != text.name]


def _own_kernels(scope: dict[str, object]) -> dict[Kernel[...], str]:
    """Each kernel with the first name that it has here, less those that were only imported."""
    kernels: dict[Kernel[...], str] = {}
    for name, found in scope.items():
        if isinstance(found, Kernel):
            home = found._function.__globals__
            if home is scope or home.get(found._function.__name__) is not found:
                kernels.setdefault(found, name)
    return kernels
