"""A cursor over MLIR text. It has no token stream, as `4x8xf32` splits only in context."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self, TypeVar

from spvbin.errors import Location, Source, SourceError

T = TypeVar("T")

MAX_NESTING = 64

_BLANK = re.compile(r"(?:[ \t\r\n]+|//[^\r\n]*)*+")
_WORD = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII)
_INTEGER = re.compile(r"-?(?:0x[0-9a-fA-F]+|[0-9]+)")
_MAX_DIGITS = 400


class Scanner:
    """`offset` always rests on a token: blanks and comments are passed as soon as they are met."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = source.text
        self._depth = 0
        self.move_to(0)

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(Source("<string>", text))

    @property
    def location(self) -> Location:
        return Location(self.source, self.offset)

    @property
    def at_end(self) -> bool:
        return self.offset == len(self.text)

    def move_to(self, offset: int) -> None:
        blank = _BLANK.match(self.text, offset)
        self.offset = blank.end() if blank else offset

    def error(self, problem: str, location: Location | None = None) -> SourceError:
        return SourceError(problem, location or self.location)

    def expected(self, what: str) -> SourceError:
        found = _WORD.match(self.text, self.offset) or _INTEGER.match(self.text, self.offset)
        token = found[0][:40] if found else self.text[self.offset : self.offset + 1]
        return self.error(f"expected {what}, found {repr(token) if token else 'the end of the text'}")

    def peek(self, literal: str) -> bool:
        """Whether punctuation or a whole keyword comes next."""
        if not self.text.startswith(literal, self.offset):
            return False
        word = _WORD.match(self.text, self.offset)
        return not word or len(word[0]) <= len(literal)

    def accept(self, literal: str) -> bool:
        if found := self.peek(literal):
            self.move_to(self.offset + len(literal))
        return found

    def expect(self, *literals: str) -> None:
        for literal in literals:
            if not self.accept(literal):
                raise self.expected(f"'{literal}'")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.offset):
            self.move_to(found.end())
        return found

    def peek_word(self) -> str:
        found = _WORD.match(self.text, self.offset)
        return found[0] if found else ""

    def word(self, what: str = "a name") -> str:
        if not (found := self.match(_WORD)):
            raise self.expected(what)
        return found[0]

    def peek_integer(self) -> bool:
        return bool(_INTEGER.match(self.text, self.offset))

    def integer(self) -> int:
        start = self.location
        if not (found := self.match(_INTEGER)):
            raise self.expected("an integer")
        if len(found[0]) > _MAX_DIGITS:
            raise self.error(f"an integer has at most {_MAX_DIGITS} digits", start)
        return int(found[0], 16 if "x" in found[0] else 10)

    def separated(self, item: Callable[[], T]) -> list[T]:
        """One or more items, with commas between them."""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, brackets: str, item: Callable[[], T]) -> list[T]:
        """Any number of items in a pair of brackets such as `"[]"`."""
        self.expect(brackets[0])
        with self.nested():
            items = [] if self.peek(brackets[1]) else self.separated(item)
        self.expect(brackets[1])
        return items

    def whole(self, item: Callable[[], T]) -> T:
        """An item that nothing follows."""
        found = item()
        if not self.at_end:
            raise self.expected("the end of the text")
        return found

    @contextmanager
    def angled(self) -> Iterator[None]:
        self.expect("<")
        with self.nested():
            yield
        self.expect(">")

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Wrap every recursive rule in this, so that depth is an error and not a stack overflow."""
        if self._depth == MAX_NESTING:
            raise self.error(f"this is nested deeper than the limit of {MAX_NESTING}")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
