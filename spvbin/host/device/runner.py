"""`Device`: what users call."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache, partial
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from spvbin.abi.memref import MemRefType
from spvbin.abi.syntax import TypeReader
from spvbin.abi.types import Type
from spvbin.errors import SpvbinError
from spvbin.host.declarations import private_copy
from spvbin.host.device.arguments import call_kernel
from spvbin.host.device.arrays import DeviceArray
from spvbin.host.device.bindings import Bindings, Push, call_module
from spvbin.host.device.call import Call, check_operands
from spvbin.host.device.context import Context
from spvbin.host.device.launcher import Launcher
from spvbin.host.device.pipeline import Pipeline, Program
from spvbin.host.device.placement import Placement, fit
from spvbin.module import Module
from spvbin.module.model import ModuleSource

_CACHED_PROGRAMS = 128


class Specializing(Protocol):
    """Something whose module depends on its arguments, such as a Python kernel."""

    def _launching(
        self, arguments: tuple[object, ...]
    ) -> AbstractContextManager[tuple[Module | bytes, Sequence[object]]]:
        """The module and the arguments to pass to it. The launch takes place inside the block."""


class Device:
    """A Vulkan device that runs compute modules on NumPy arrays. Threads may share one.

    `name` is part of a device's name, or its position in Vulkan's list. Without it a GPU is preferred.
    """

    def __init__(self, name: str | int | None = None) -> None:
        self._context = Context(name)
        self._launcher = Launcher(self._context)
        self._program = lru_cache(_CACHED_PROGRAMS)(partial(Program, self._context))

    @property
    def name(self) -> str:
        return self._context.hardware.name

    def run(
        self,
        module: ModuleSource | Specializing,
        /,
        *arguments: object,
        entry: str | None = None,
        groups: int | Sequence[int] | None = None,
        bindings: Bindings | None = None,
        push: Push | None = None,
    ) -> None:
        """Dispatch once and wait. Arrays that the module may write are updated in place.

        A kernel that spvbin built takes `arguments`, and `push` only for layout parameters that its arrays
        do not tell. Any other module takes `bindings`, `push` and `groups`.
        """
        with self._prepared(module, arguments, entry, groups, bindings, push) as (pipeline, call):
            self._launcher.run(pipeline, call)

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
        """The median seconds of one dispatch, by the device's clock, over back-to-back dispatches that fill `seconds`.

        It takes what `run` takes. NumPy arrays are left as they were; device arrays may be written by each dispatch.
        """
        with self._prepared(module, arguments, entry, groups, bindings, push) as (pipeline, call):
            return self._launcher.time(pipeline, call, seconds)

    def array(self, values: ArrayLike, *, type: str | Type | None = None) -> DeviceArray:
        """A copy of `values` that stays on the device: row-major, or in the layout of the memref `type`."""
        array = np.asarray(values)
        if array.dtype.hasobject or not array.dtype.itemsize:
            raise SpvbinError(f"a device array cannot have dtype {array.dtype}")
        if type is None:
            return DeviceArray._holding(self, array, Placement.dense(array.dtype, array.shape))
        reader = TypeReader.of(str(type))
        if not isinstance(memref := reader.whole(reader.type), MemRefType):
            raise SpvbinError(f"{memref} is not a memref type")
        try:
            placement = fit(memref, array.dtype, array.shape, array.strides).placement
        except SpvbinError as error:
            raise SpvbinError(f"the array {error}") from None
        return DeviceArray._holding(self, array, placement)

    def close(self) -> None:
        """Free all that is on the device, its arrays included."""
        self._program.cache_clear()
        self._context.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Device: {self.name}>"

    @contextmanager
    def _prepared(
        self,
        module: ModuleSource | Specializing,
        arguments: tuple[object, ...],
        entry: str | None,
        groups: int | Sequence[int] | None,
        bindings: Bindings | None,
        push: Push | None,
    ) -> Iterator[tuple[Pipeline, Call]]:
        """Make every check that needs no memory on the device."""
        launching = module._launching(arguments) if hasattr(module, "_launching") else nullcontext((module, arguments))
        with launching as (source, values), self._context.working("run the module"):
            program = self._program(_code(source), entry)
            call = _call(program, values, groups, bindings, {} if push is None else push)
            check_operands(call.operands)
            yield program.pipeline(call), call


def _code(source: ModuleSource) -> bytes:
    return bytes(source if isinstance(source, bytes | Module) else private_copy(source))


def _call(
    program: Program,
    values: Sequence[object],
    groups: int | Sequence[int] | None,
    bindings: Bindings | None,
    push: Push,
) -> Call:
    if not isinstance(bindings, Mapping | None):
        raise SpvbinError(f"`bindings` takes a dictionary, not {type(bindings).__name__}")
    if not isinstance(push, Mapping | bytes | bytearray):
        raise SpvbinError(f"`push` takes a dictionary or bytes, not {type(push).__name__}")
    if bindings is None and program.kernel:
        if not isinstance(push, Mapping):
            raise SpvbinError("with arguments, `push` takes layout parameters by name, not bytes")
        return call_kernel(program.kernel, values, groups, push)
    if values and bindings is not None:
        raise SpvbinError("give either arguments or bindings, not both")
    if values:
        raise SpvbinError(
            "the module has no kernel description, so it takes no arguments in order: either spvbin did not build it, "
            "or another tool stripped it (`spvbin edit --strip` does not). Give its bindings, push constants and "
            "groups; `spvbin reflect` lists them"
        )
    return call_module(program.interface, program.entry, bindings or {}, push, groups)
