"""Everything that spvbin raises or warns about."""

from __future__ import annotations

import re
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

_EXCERPT_COLUMNS = 160


class Source(NamedTuple):
    """A text and the name that messages give it."""

    name: str
    text: str

    def __repr__(self) -> str:
        return f"Source({self.name!r})"


class Location(NamedTuple):
    """A place in a text. Line and column count from 1, and are worked out only when asked for."""

    source: Source
    offset: int

    @property
    def line(self) -> int:
        return bisect_right(_line_starts(self.source.text), self.offset)

    @property
    def column(self) -> int:
        return self.offset - _line_starts(self.source.text)[self.line - 1] + 1

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def annotate(self, message: str) -> str:
        """`message` as compilers print it: after the place, and over the line with a caret."""
        start = self.offset - min(self.column - 1, _EXCERPT_COLUMNS // 2)
        line = self.source.text[start : start + _EXCERPT_COLUMNS].partition("\n")[0].partition("\r")[0]
        shown = "".join(c if c.isprintable() else " " for c in line)
        return f"{self}: {message}\n{shown}\n{' ' * (self.offset - start)}^"


@lru_cache(maxsize=4)
def _line_starts(text: str) -> list[int]:
    return [0, *(newline.end() for newline in re.finditer("\r\n?|\n", text))]


class SpvbinError(Exception):
    """Bad or unsupported input. Every error that spvbin raises on purpose is one of these."""


class SourceError(SpvbinError):
    """A fault at a place in MLIR, assembly or Python text."""

    def __init__(self, problem: str, location: Location) -> None:
        super().__init__(problem, location)
        self.problem = problem
        self.location = location

    def __str__(self) -> str:
        return self.location.annotate(f"error: {self.problem}")


class DecodeError(SpvbinError):
    """A fault at a word of a binary."""

    def __init__(self, problem: str, word_offset: int) -> None:
        super().__init__(problem, word_offset)
        self.problem = problem
        self.word_offset = word_offset

    def __str__(self) -> str:
        return f"word {self.word_offset}: {self.problem}"


class FileError(OSError, SpvbinError):
    """A file cannot be read or written. Python's habits expect the one base, and spvbin's callers the other."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or its folder does not exist."""


class SpvbinWarning(UserWarning):
    """The result is right, but the user should know something about it."""


def warn(problem: str, location: Location | None = None) -> None:
    message = location.annotate(f"warning: {problem}") if location else f"warning: {problem}"
    warnings.warn(message, SpvbinWarning, stacklevel=2)


@contextmanager
def located(location: Location) -> Iterator[None]:
    """Give `location` to any error that has no place of its own."""
    try:
        yield
    except SourceError:
        raise
    except SpvbinError as error:
        raise SourceError(str(error), location) from None
    except RecursionError:  # Readers limit nesting, but one operation can stand for many loops.
        raise SourceError("this is nested too deeply to compile", location) from None
