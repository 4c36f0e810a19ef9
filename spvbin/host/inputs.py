"""The several modules that are reflected, edited or linked together, and how messages speak of them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias, TypeGuard, cast

from spvbin.errors import SpvbinError
from spvbin.host.declarations import assuming_valid, private_copy
from spvbin.module import Module
from spvbin.module.model import ModuleSource

Modules: TypeAlias = Iterable[ModuleSource] | Mapping[str, ModuleSource]
"""A mapping gives each module a name. Otherwise a file has its path, and any other module its position."""


class NamedModule(NamedTuple):
    name: str
    """Empty where there is no other module to tell it from."""
    module: Module


def is_single(modules: ModuleSource | Modules) -> TypeGuard[ModuleSource]:
    """Paths and buffers can be iterated too."""
    if isinstance(modules, Module | str | os.PathLike):
        return True
    try:
        memoryview(cast("bytes", modules))
    except TypeError:
        return not isinstance(modules, Iterable)
    return True


def named_copies(given: ModuleSource | Modules) -> list[NamedModule]:
    sources = [given] if is_single(given) else cast("Modules", given)
    named = (
        sources.items() if isinstance(sources, Mapping) else ((_name(one, at), one) for at, one in enumerate(sources))
    )
    copies = []
    for name, source in named:
        with reading(name):
            copies.append(NamedModule(name, private_copy(source)))
    if not copies:
        raise SpvbinError("expected at least one module")
    return copies


def _name(source: ModuleSource, position: int) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"module {position}"


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Say which of several modules an error is about."""
    try:
        with assuming_valid():
            yield
    except SpvbinError as error:
        if not name or isinstance(error, OSError):
            raise
        raise SpvbinError(f"{name}: {error}") from None


def missing(problem: str, modules: Sized, present: Iterable[str]) -> SpvbinError:
    """The error for something that none of the modules has, with what they have instead."""
    owner = "the module has" if len(modules) == 1 else "the modules have"
    return SpvbinError(f"{problem}; {owner} {', '.join(present) or 'none'}")
