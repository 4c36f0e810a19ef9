"""The `kernel` decorator: compiles a Python function for the arguments of each call, and runs it."""

from __future__ import annotations

import inspect
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial, update_wrapper
from math import inf, prod
from numbers import Integral
from types import FunctionType, NoneType
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

from spvbin.abi.limits import PORTABLE, DeviceLimits
from spvbin.compiler import driver, mlir
from spvbin.compiler.discovery import as_size
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.python import script, signature, source, translate
from spvbin.compiler.python.host import HostFunction
from spvbin.compiler.python.preconditions import CallValues
from spvbin.compiler.python.signature import ArrayParameter, ParameterTypes, RepeatedArray
from spvbin.compiler.python.translate import CallTranslation, KernelOptions, Request, module_of
from spvbin.errors import Location, Source, SourceError, SpvbinError, warn
from spvbin.gpu import Image
from spvbin.host.device import Device, DeviceArray, Specialized, default_device
from spvbin.host.device.array_likes import PLAIN_TYPES, form_of, view_of
from spvbin.host.device.launch import as_groups
from spvbin.module import Module

P = ParamSpec("P")
R = TypeVar("R")

_INT_EDGES = -(2**63), -(2**31), 2**31, 2**63, 2**64
"""Where a Python int's kind changes."""
_ONE_GROUP = 1, 1, 1
_MOST_EXCLUSIVE = 8
"""So many of a signature's translations refuse a call for which a quicker one could be made. Later ones take it."""
_MOST_TRANSLATIONS = 64
_TAKEN_AS_THEY_ARE = PLAIN_TYPES | {bool, int, float, NoneType}
_REMEMBERED_CALLS = 1024
_LARGE_ELEMENTS = 2**16
_FIXED_SHAPES = {inf: 4, 512: 8}
"""From the longest size that is compiled in, to how many combinations of large shapes get that.

Constant sizes let rows be read as vectors. The short ones matter more: they tell which loops are worth spreading.
"""

_Granted = set[tuple[float, object]]


class _Compiled(NamedTuple):
    translation: CallTranslation
    binary: bytes
    accepts: HostFunction


class Kernel(Generic[P, R]):
    """A function that runs on a Vulkan device. `py_func` is the same function, for CPython."""

    def __init__(self, function: Callable[P, R], options: KernelOptions):
        self.py_func = function
        if not isinstance(function, FunctionType):
            raise SpvbinError(f"kernel takes a function, and options by keyword; not {type(function).__name__}")
        update_wrapper(self, function, updated=())
        source.remember_text(function)
        self._function: FunctionType = function
        self._binder = signature.binder(function)
        self._names = tuple(self._binder.parameters)
        self._arity = len(self._names)
        self._options = options
        self._compiled: dict[tuple[ParameterTypes, DeviceLimits], list[_Compiled]] = {}
        """Those of one signature differ in their preconditions."""
        self._calls: dict[object, tuple[ParameterTypes, list[_Compiled]]] = {}
        """The same by `_call_key`, which takes far less time to work out than a signature."""
        self._fixed_shapes: _Granted = set()

    def __call__(self, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        """Run on the device that holds the arrays, or else on the best one, and return what the function would."""
        if self._options.workgroup_size:
            name = self._function.__name__
            raise SpvbinError(f"{name} has a workgroup size, so it needs a grid: write {name}[groups](...)")
        return self._launch(None, *arguments, **keywords)

    def __getitem__(self, groups: int | Sequence[int]) -> Callable[P, R]:
        """The kernel on a grid of this many workgroups, along one to three axes."""
        return partial(self._launch, groups)

    def mlir(self, /, *arguments: object, **keywords: object) -> str:
        """The MLIR for arguments like these, or with none for the annotations."""
        return mlir.to_text(self._ir(arguments, keywords))

    def module(self, /, *arguments: object, **keywords: object) -> Module:
        """The binary for arguments like these, or with none for the annotations."""
        return driver.compile_ir(self._ir(arguments, keywords), driver.Options())

    def explain(self, /, *arguments: object, **keywords: object) -> str:
        """The steps that a call with these arguments would run on its device, their grids, and why. Nothing is run.

        With no arguments, or where there is no device, they are the steps for any device.
        """
        if not (arguments or keywords):
            return driver.explain(self._ir((), {}), driver.Options())
        values, limits = self._values(arguments, keywords), PORTABLE
        with suppress(SpvbinError):
            limits = _device_for(values)._profile
        request = self._request(self._call_types(values, set(self._fixed_shapes)), CallValues(values))
        options = driver.Options(device=limits, explain_for=_quantities(dict(zip(self._names, values, strict=True))))
        return driver.explain(module_of([translate.for_call(request).function]), options)

    def __repr__(self) -> str:
        return f"<kernel {self._function.__qualname__}>"

    @cached_property
    def _images(self) -> dict[str, Image]:
        return signature.image_marks(self._function)

    def _launch(self, groups: int | Sequence[int] | None, /, *arguments: object, **keywords: object) -> R:
        values = self._bind(arguments, keywords)
        result: R = _device_for(values).run(self, *values, groups=groups)
        return result

    def _specialize(
        self, arguments: tuple[object, ...], groups: int | Sequence[int] | None, limits: DeviceLimits
    ) -> Specialized:
        """How `Device.run` takes a kernel. A warm call does little else, so all that can be is kept in `_Compiled`."""
        values = self._values(arguments, {})
        grid = as_groups(groups) if groups is not None and self._options.workgroup_size else _ONE_GROUP
        types, candidates = self._calls.get(key := _call_key(values, limits)) or self._look_up(key, values, limits)
        for compiled in candidates:
            if compiled.accepts(values, grid) and not compiled.translation.constants.changed():
                break
        else:
            compiled = self._compile(self._request(types, CallValues(values, grid)), candidates, limits)
        translation = compiled.translation
        passed = [values[position] for position in translation.passed]
        if translation.computed:
            passed += translation.computed(values, grid)
        if checks := translation.checks:
            passed.append(checks.new_record())
        finish = partial(_finish, translation, values, passed)
        return Specialized(compiled.binary, passed, finish, self._options.checked, has_faults=bool(checks))

    def _look_up(
        self, key: object, values: Sequence[object], limits: DeviceLimits
    ) -> tuple[ParameterTypes, list[_Compiled]]:
        if len(self._calls) >= _REMEMBERED_CALLS:
            self._calls.clear()
        types = self._call_types(values, self._fixed_shapes)
        found = self._calls[key] = types, self._compiled.setdefault((types, limits), [])
        return found

    def _call_types(self, values: Sequence[object], fixed_shapes: _Granted) -> ParameterTypes:
        return _with_repeats(_with_fixed_shapes(self._signature(values), values, fixed_shapes), values)

    def _compile(self, request: Request, others: list[_Compiled], limits: DeviceLimits) -> _Compiled:
        translation = translate.for_call(request)
        translate.refuse_missing_types(translation.function, limits.missing_types, limits.name)
        binary = bytes(driver.compile_ir(module_of([translation.function]), driver.Options(device=limits)))
        kept = [other for other in others[-_MOST_TRANSLATIONS:] if not other.translation.constants.changed()]
        compiled = _Compiled(translation, binary, translation.preconditions.test(exclusive=len(kept) < _MOST_EXCLUSIVE))
        others[:] = [*kept, compiled]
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
            request = self._request(signature.of_annotations(self._definition()))
        else:
            values = self._values(arguments, keywords)
            request = self._request(_with_fixed_shapes(self._signature(values), values, set()), CallValues(values))
        return module_of([translate.for_module(request)[0]])

    def _definition(self) -> source.Definition:
        definition = source.definition_of(self._function)
        if starred := definition.node.args.vararg or definition.node.args.kwarg:
            raise SourceError("a kernel has a fixed list of parameters; name each", definition.location(starred))
        return definition

    def _request(self, types: ParameterTypes, values: CallValues | None = None) -> Request:
        return Request(self._definition(), self._function.__name__, types, self._options, values)


class _CallError(SpvbinError, TypeError):
    """The arguments do not fit."""


def _finish(translation: CallTranslation, values: Sequence[object], passed: list[Any], results: list[Any]) -> Any:
    if translation.checks:
        translation.checks.raise_first(passed[-1])
    return translation.rebuild(results, values) if translation.rebuild else None


def _quantities(arguments: dict[str, Any]) -> dict[str, int]:
    """The sizes and integers, by the names that a description gives them."""
    found = {name: int(value) for name, value in arguments.items() if isinstance(value, Integral)}
    for name, value in arguments.items():
        found |= {f"{name}_size{axis}": size for axis, size in enumerate(getattr(value, "shape", ()))}
    return found


def _device_for(values: Sequence[object]) -> Device:
    for value in values:
        if type(value) is DeviceArray:
            return value.device
    return default_device()


def _call_key(values: Sequence[Any], limits: DeviceLimits) -> object:
    """Calls with equal keys have the same signature."""
    identities = [*map(id, values)]
    return limits, *map(_argument_key, values), *map(identities.index, identities)


def _argument_key(value: Any) -> object:
    if (kind := type(value)) in PLAIN_TYPES:
        return form_of(value)
    return (kind, bisect_right(_INT_EDGES, value)) if isinstance(value, int) else kind


def _with_repeats(types: ParameterTypes, values: Sequence[object]) -> ParameterTypes:
    """An array that is given twice is one array."""
    found = list(types)
    first_seen: dict[tuple[int, object], int] = {}
    for position, (type, value) in enumerate(zip(types, values, strict=True)):
        if (
            isinstance(type, ArrayParameter)
            and (first := first_seen.setdefault((id(value), type), position)) != position
        ):
            found[position] = RepeatedArray(first)
    return tuple(found)


def _with_fixed_shapes(types: ParameterTypes, values: Sequence[Any], granted: _Granted) -> ParameterTypes:
    shapes = tuple(v.shape if isinstance(t, ArrayParameter) else () for t, v in zip(types, values, strict=True))
    if not any(len(shape) > 1 and prod(shape) >= _LARGE_ELEMENTS for shape in shapes):
        return types
    for longest, most in _FIXED_SHAPES.items():
        fixed = tuple(tuple(size if size <= longest else None for size in shape) for shape in shapes)
        if (longest, fixed) in granted or sum(limit == longest for limit, _ in granted) < most:
            granted.add((longest, fixed))
            return tuple(
                type._replace(shape=shape) if isinstance(type, ArrayParameter) and 0 not in shape else type
                for type, shape in zip(types, fixed, strict=True)
            )
    return types


@overload
def kernel(function: Callable[P, R], /) -> Kernel[P, R]: ...
@overload
def kernel(
    *,
    workgroup_size: int | Sequence[int] | None = None,
    checked: bool = True,
    strict_float: bool = False,
    fastmath: bool = False,
) -> Callable[[Callable[P, R]], Kernel[P, R]]: ...
def kernel(
    function: Callable[P, R] | None = None,
    /,
    *,
    workgroup_size: int | Sequence[int] | None = None,
    checked: bool = True,
    strict_float: bool = False,
    fastmath: bool = False,
) -> Kernel[P, R] | Callable[[Callable[P, R]], Kernel[P, R]]:
    """Make a kernel of a function of NumPy arrays and numbers.

    Without `workgroup_size` it means what the function means in CPython, and the compiler spreads its loops over the
    device. With one, every invocation of a grid runs the body. A call raises what CPython would, unless `checked` is
    false. `strict_float` forbids fused operations. `fastmath` gives up NaN, infinity, -0.0 and doubles for speed.
    """
    if strict_float and fastmath:
        raise SpvbinError("strict_float and fastmath are opposites; choose one")
    options = KernelOptions(
        None if workgroup_size is None else as_size(workgroup_size), checked, strict_float, fastmath
    )

    def decorate(function: Callable[P, R]) -> Kernel[P, R]:
        return Kernel(function, options)

    return decorate if function is None else decorate(function)


def translate_file(text: Source, *, checked: bool = False) -> tuple[Operation, list[str]]:
    """A module of the file's annotated kernels, each under its global name, and the other files that it draws on."""
    with script.imported(text) as (module, files):
        functions = []
        for found, name in _own_kernels(vars(module)).items():
            definition = found._definition()
            if definition.parameters and not any(parameter.annotation for parameter in definition.parameters):
                warn(f"{name} is left out, because its parameters have no annotations", definition.location())
                continue
            request = found._request(signature.of_annotations(definition))._replace(name=name)
            request = request._replace(checks_module=checked and not found._options.workgroup_size)
            function, constants = translate.for_module(request)
            functions.append(function)
            files += filter(script.is_users, constants.files)
    if not functions:
        problem = "this file has no annotated kernel; mark a top-level function with @spvbin.kernel, and annotate it"
        raise SourceError(problem, Location(text, 0))
    return module_of(functions), [file for file in dict.fromkeys(files) if file != text.name]


def _own_kernels(scope: dict[str, object]) -> dict[Kernel[..., Any], str]:
    """Each kernel with the first name that it has here, less those that were only imported."""
    kernels: dict[Kernel[..., Any], str] = {}
    for name, found in scope.items():
        if isinstance(found, Kernel):
            home = found._function.__globals__
            if home is scope or home.get(found._function.__name__) is not found:
                kernels.setdefault(found, name)
    return kernels
