"""`Device`: what users call."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from spvbin.abi.limits import DeviceLimits
from spvbin.abi.memref import MemRefType
from spvbin.abi.syntax import TypeReader
from spvbin.abi.types import Type
from spvbin.errors import SpvbinError
from spvbin.host.declarations import private_copy
from spvbin.host.device.array_likes import view_of
from spvbin.host.device.arrays import DeviceArray
from spvbin.host.device.bindings import Bindings, Push
from spvbin.host.device.executable import Executable
from spvbin.host.device.hardware import VERSIONS
from spvbin.host.device.launch import Launch, Operand
from spvbin.host.device.launcher import Launcher
from spvbin.host.device.logical import LogicalDevice
from spvbin.host.device.placement import Placement, fit
from spvbin.host.device.pool import Loan
from spvbin.host.device.transfers import Transfers
from spvbin.module import Module
from spvbin.module.model import ModuleSource

_CACHED_EXECUTABLES = 128


class Specialized(NamedTuple):
    binary: bytes
    arguments: Sequence[object]
    """What the module takes."""
    finish: Callable[[list[Any]], Any] | None = None
    """Is given the module's results once it has run. It raises what the call should, or gives what that returns."""
    in_bounds: bool = False
    """Whether each of its accesses is proven or checked to be in bounds, so that the driver need not guard them."""
    has_faults: bool = False
    """Whether its last array is a record of faults, whose first word is -1 until there is one."""


class Specializing(Protocol):
    """Something whose module depends on its arguments, such as a Python kernel."""

    def _specialize(
        self, arguments: tuple[object, ...], groups: int | Sequence[int] | None, limits: DeviceLimits
    ) -> Specialized: ...


class Device:
    """A Vulkan device that runs compute modules on NumPy arrays. Threads may share one.

    `name` is part of a device's name, or its position in Vulkan's list. Without it a GPU is preferred.
    `vulkan_version` is the newest version to use: drivers may compile differently for each version.
    `robust_access` keeps a stray access inside its buffer, which costs some kernels time.
    """

    def __init__(
        self, name: str | int | None = None, *, vulkan_version: str = VERSIONS[-1], robust_access: bool = True
    ) -> None:
        if vulkan_version not in VERSIONS:
            raise SpvbinError(f"`vulkan_version` takes one of {', '.join(map(repr, VERSIONS))}, not {vulkan_version!r}")
        self._logical = LogicalDevice(name, vulkan_version, robust_access)
        weakref.finalize(self, self._logical.close).atexit = False
        self._profile = self._logical.hardware.profile()
        self._executable = lru_cache(_CACHED_EXECUTABLES)(partial(Executable, self._logical))
        with self._logical:
            self._transfers = Transfers(self._logical)
            self._launcher = Launcher(self._logical, self._transfers)

    @property
    def name(self) -> str:
        return self._logical.hardware.name

    def run(
        self,
        module: ModuleSource | Specializing,
        /,
        *arguments: object,
        entry: str | None = None,
        groups: int | Sequence[int] | None = None,
        bindings: Bindings | None = None,
        push: Push | None = None,
    ) -> Any:
        """Run the module, wait, and return None, its result or a tuple of several. Written arrays are updated in place.

        A kernel that spvbin built takes `arguments`, and `push` only for layout parameters that its arrays
        do not tell. Any other module takes `bindings`, `push` and `groups`. Arrays come back as device arrays if
        any argument is one, and otherwise as NumPy's. Numbers come back as NumPy's scalars.
        """
        call = self._resolve(module, arguments, groups)
        with self._logical:
            executable, launch = self._launch(call, entry, groups, bindings, push)
            results = self._results(launch.results, DeviceArray in map(type, arguments)) if launch.results else []
            self._launcher.run(executable, launch, results)
        for at, result in enumerate(launch.results):
            if result.is_scalar:
                results[at] = results[at][()]
            if result.failures and (number := int(results.pop())):
                raise SpvbinError(result.failures[(number - 1) % len(result.failures)])
        if call.finish:
            return call.finish(results)
        return tuple(results) if results[1:] else results[0] if results else None

    def time(
        self,
        module: ModuleSource | Specializing,
        /,
        *arguments: object,
        entry: str | None = None,
        groups: int | Sequence[int] | None = None,
        bindings: Bindings | None = None,
        push: Push | None = None,
        seconds: float = 1.0,
    ) -> float:
        """The median seconds of one run without its transfers, over back-to-back runs that fill `seconds`.

        It takes what `run` takes. NumPy arrays are left as they were; device arrays may be written by each run.
        """
        call = self._resolve(module, arguments, groups)
        with self._logical:
            executable, launch = self._launch(call, entry, groups, bindings, push)
            results = self._results(launch.results, on_device=True)
            return self._launcher.time(executable, launch, results, seconds)

    def array(self, values: ArrayLike, *, type: str | Type | None = None) -> DeviceArray:
        """A copy of `values` that stays on the device: row-major, or in the layout of the memref `type`."""
        array = values.numpy() if isinstance(values, DeviceArray) else view_of(values, "the array")
        array = np.asarray(values) if array is None else array
        placement = _row_major(array.shape, array.dtype)
        if type is not None:
            reader = TypeReader.of(str(type))
            if not isinstance(memref := reader.whole(reader.type), MemRefType):
                raise SpvbinError(f"{memref} is not a memref type")
            try:
                placement = fit(memref, array.dtype, array.shape, array.strides).placement
            except SpvbinError as error:
                raise SpvbinError(f"the array {error}") from None
        with self._logical:
            made = self._new(placement)
            self._transfers.store(array, placement, made._buffer.span(placement.size_bytes))
        return made

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike = float) -> DeviceArray:
        """A row-major array on the device, whose elements are not set."""
        try:
            model = np.broadcast_to(np.empty((), dtype), shape)
        except (TypeError, ValueError) as error:
            raise SpvbinError(f"there is no array of the shape {shape!r} and the dtype {dtype!r}: {error}") from None
        with self._logical:
            return self._new(_row_major(model.shape, model.dtype))

    def zeros(self, shape: int | Sequence[int], dtype: DTypeLike = float) -> DeviceArray:
        """A row-major array of zeros on the device."""
        made = self.empty(shape, dtype)
        with self._logical:
            self._transfers.clear(made._buffer.span(made._buffer.size_bytes))
        return made

    def close(self) -> None:
        """Free everything on the device, including its arrays."""
        self._logical.close()
        self._executable.cache_clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a device cannot be pickled or copied; open one in each process")

    def __repr__(self) -> str:
        return f"<Device: {self.name}>"

    def _new(self, placement: Placement) -> DeviceArray:
        return DeviceArray(self, placement, Loan(self._logical, placement.size_bytes))

    def _results(self, results: Sequence[Operand], on_device: bool) -> list[Any]:
        made: list[Any] = []
        for result in results:
            place, is_resident = result.placement, on_device and not result.is_scalar
            # The number of a failure is read between batches, perhaps before the program has set it.
            on_host = np.zeros if result.failures else np.empty
            made.append(self._new(place) if is_resident else on_host(place.shape, place.dtype))
        return made

    def _launch(
        self, call: Specialized, entry: str | None, groups: object, bindings: Bindings | None, push: Push | None
    ) -> tuple[Executable, Launch]:
        executable = self._executable(call.binary, entry, call.in_bounds)
        launch = executable.launch(call.arguments, groups, bindings, push)
        # Without scratch memory, no loop depends on data.
        if launch.scratch and (call.has_faults or (launch.results and launch.results[-1].failures)):
            sentinels = [(result.slot, 0) for result in launch.results if result.failures]
            sentinels += [(launch.operands[-1].slot, -1)] if call.has_faults else []
            launch = launch._replace(sentinels=tuple(sentinels))
        return executable, launch

    def _resolve(
        self, module: ModuleSource | Specializing, arguments: tuple[object, ...], groups: int | Sequence[int] | None
    ) -> Specialized:
        if hasattr(module, "_specialize"):
            return module._specialize(arguments, groups, self._profile)
        return Specialized(bytes(module if isinstance(module, bytes | Module) else private_copy(module)), arguments)


def _row_major(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Placement:
    if dtype.hasobject or not dtype.itemsize:
        raise SpvbinError(f"a device array cannot have dtype {dtype}")
    return Placement.dense(dtype, shape)


_default: list[Device] = []


def default_device() -> Device:
    """Where a plain call of a kernel runs. One that is lost, or stuck in an interrupted kernel, is replaced."""
    for device in _default:
        if not (device._logical.in_doubt and device._logical.problem()):
            return device
        device.close()
    _default[:] = [device := Device()]
    return device
