"""Runs a file of kernels, as `spvbin build` must before it can translate them."""

from __future__ import annotations

import linecache
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import decode_source
from io import StringIO
from itertools import takewhile
from pathlib import Path
from types import ModuleType

import spvbin
from spvbin.errors import Location, Source, SourceError, SpvbinError

_NAME = "__spvbin_build__"
"""Not `__main__`, so that the file's own demonstration stays out of the build."""


@contextmanager
def imported(source: Source) -> Iterator[tuple[ModuleType, list[str]]]:
    """The file as a module, and the user's other files that it imported.

    Afterwards those are forgotten, since the next file may have neighbours of the same names.
    """
    try:
        text = decode_source(source.text.encode(errors="surrogateescape"))
    except (SyntaxError, UnicodeError) as error:
        raise SourceError(f"Python cannot decode this file ({error}); save it as UTF-8", Location(source, 0)) from None
    source = Source(source.name, text)
    module = ModuleType(_NAME)
    module.__file__ = source.name
    folder = Path(os.path.abspath(source.name)).parent
    packages = list(takewhile(lambda parent: (parent / "__init__.py").is_file(), [folder, *folder.parents]))
    module.__package__ = ".".join(package.name for package in reversed(packages))
    path, known = list(sys.path), set(sys.modules)
    # It may import as a script does, or as a member of its package.
    sys.path[:0] = [str(package.parent) for package in packages[-1:]] + [str(folder)]
    sys.modules[_NAME] = module
    # With no time stamp, linecache never goes back to the disk for it.
    linecache.cache[source.name] = len(text), None, StringIO(text).readlines(), source.name
    try:
        with redirect_stdout(sys.stderr):  # The binary may be going to standard output.
            _execute(source, module)
            yield module, [file for name, file in _own_modules(known).items() if name != _NAME]
    finally:
        for name in {*_own_modules(known), _NAME}:
            del sys.modules[name]
        sys.path[:] = path
        linecache.cache.pop(source.name, None)


def _execute(source: Source, module: ModuleType) -> None:
    try:
        exec(compile(source.text, source.name, "exec", dont_inherit=True), vars(module))
    except SourceError:
        raise
    except (Exception, SystemExit) as error:
        line, column = 1, 0
        for frame in traceback.extract_tb(error.__traceback__):
            if frame.filename == source.name:
                line, column = frame.lineno or 1, frame.colno or 0
        problem = str(error) if isinstance(error, SpvbinError) else f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError) and error.filename == source.name:
            line, column, problem = error.lineno or 1, (error.offset or 1) - 1, error.msg
        offset = sum(len(earlier) + 1 for earlier in source.text.split("\n")[: line - 1]) + max(column, 0)
        raise SourceError(problem, Location(source, min(offset, len(source.text)))) from None


def _own_modules(known: set[str]) -> dict[str, str]:
    files = {
        name: getattr(module, "__file__", None) for name, module in sys.modules.copy().items() if name not in known
    }
    return {name: file for name, file in files.items() if file and is_users(file)}


def is_users(file: str) -> bool:
    """Whether this is no part of Python, of an installed package or of spvbin."""
    path = Path(file).resolve()
    homes = Path(sysconfig.get_path("stdlib")), Path(spvbin.__file__).parent
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not installed and not any(path.is_relative_to(home.resolve()) for home in homes)
