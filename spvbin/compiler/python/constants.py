"""What a kernel reads from outside itself: globals, closure values and their attributes."""

from __future__ import annotations

from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from spvbin.compiler.python.values import PythonRange, tuple_like
from spvbin.errors import SpvbinError

_LARGEST_TUPLE, _LARGEST_ARRAY = 1024, 2**20

_UNCHANGING = {bool, int, float, str, type, BuiltinFunctionType, ModuleType, np.ufunc}
"""A module's or a class's attributes are reads of their own."""


class Constants:
    """Remembers each read, so that it can tell later whether a translation is out of date."""

    def __init__(self) -> None:
        self._reads: dict[tuple[int, str], tuple[Callable[[], object], object, object, bool]] = {}
        """How to fetch each, what was found, its fingerprint, and whether only another object could have another."""
        self.files: dict[str, None] = {}
        """Where the functions came from."""

    def read(self, owner: object, name: str, fetch: Callable[[], object]) -> object:
        """What `fetch` gives now, as a kernel sees it. `fetch` must keep `owner` alive."""
        found = fetch()
        frozen = _frozen(found, name)
        # Holding `found` keeps its identity from passing to another object.
        fingerprint = _fingerprint(found)
        self._reads[id(owner), name] = fetch, found, fingerprint, type(found) in _UNCHANGING or fingerprint == id(found)
        return frozen

    def changed(self) -> bool:
        try:
            for fetch, before, fingerprint, is_fixed in self._reads.values():
                # Every launch asks, and most reads are of things that stay as they are.
                if not ((now := fetch()) is before and is_fixed) and _fingerprint(now) != fingerprint:
                    return True
        except Exception:  # It is gone, or the user's property fails. Translating again will say where.
            return True
        return False


def _fingerprint(thing: Any) -> object:
    """Equal for two objects only if a kernel cannot tell them apart, as it can 1 and 1.0, or 0.0 and -0.0."""
    if isinstance(thing, FunctionType):
        defaults = thing.__defaults__, thing.__kwdefaults__
        return id(thing), id(thing.__code__), any(defaults) and _fingerprint(defaults)
    if isinstance(thing, np.ndarray | np.generic):
        return thing.dtype, thing.shape, thing.tobytes()
    if isinstance(thing, int | str | range | np.dtype | BuiltinFunctionType):
        return type(thing), thing
    if isinstance(thing, float):
        return thing.hex()
    if isinstance(thing, tuple | list | set | frozenset):
        return type(thing), *map(_fingerprint, thing)
    if isinstance(thing, dict):
        return _fingerprint(tuple(thing.items()))
    if isinstance(thing, MethodType):
        return _fingerprint((thing.__func__, thing.__self__))
    return id(thing)


def _frozen(thing: object, name: str) -> object:
    size = thing.size if isinstance(thing, np.ndarray) else len(thing) if isinstance(thing, list | tuple) else 0
    if size > (most := _LARGEST_ARRAY if isinstance(thing, np.ndarray) else _LARGEST_TUPLE):
        raise SpvbinError(f"`{name}` has {size} elements, and a constant may have {most}; pass it as an array argument")
    if isinstance(thing, range):
        return PythonRange(thing.start, thing.stop, thing.step)
    if isinstance(thing, list | tuple):
        return tuple_like(thing, (_frozen(item, name) for item in thing))
    if isinstance(thing, dict):
        return {key: _frozen(item, name) for key, item in thing.items()}
    return thing[()] if isinstance(thing, np.ndarray) else thing
