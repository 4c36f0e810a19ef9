"""Assembly text as tokens. Their places are worked out only when an error needs one."""

from __future__ import annotations

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice

from spvbin.errors import Location, Source, SourceError, SpvbinError

_PUNCTUATION = "(,)"
_OPEN_STRING = r'"(?:[^"\\]++|\\.?|"")*+'
_STRING_OR_COMMENT = re.compile(rf'{_OPEN_STRING}"?|;[^\n]*', re.DOTALL)

# Tokens are turned into codes a stretch at a time, while they are still in the processor's cache.
_STRETCH_CHARACTERS = 1 << 14


class Tokens:
    """Each distinct token is in `vocabulary` once, and `codes` index it in the order of the text."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.codes = array("i")
        self.code_of: dict[str, int] = defaultdict(count().__next__)
        self.comments: list[str] = []
        self.leading_comments: list[str] = []  # Those before the first token.
        if source.text.startswith("\x03\x02\x23\x07"):
            raise SpvbinError("this is a SPIR-V binary; try `spvbin dis`")
        if "\0" in source.text:
            raise SourceError("text cannot hold a NUL; is this a binary?", Location(source, source.text.index("\0")))
        for piece in _pieces(source.text):
            if piece[0] == ";":
                self.comments.append(piece)
                if not self.codes:
                    self.leading_comments.append(piece)
            elif piece[0] == '"':
                self.codes.append(self.code_of[piece])
            else:
                for mark in _PUNCTUATION:
                    piece = piece.replace(mark, f" {mark} ")
                self.codes.fromlist(list(map(self.code_of.__getitem__, piece.split())))
        self.vocabulary = list(self.code_of)
        if self.codes and re.fullmatch(_OPEN_STRING, self.vocabulary[self.codes[-1]], re.DOTALL):
            raise self.error("this string never ends", len(self.codes) - 1)

    def texts(self, begin: int, end: int) -> list[str]:
        return [self.vocabulary[code] for code in self.codes[begin:end]]

    def location(self, index: int) -> Location:
        pattern = rf'{_STRING_OR_COMMENT.pattern}|[{_PUNCTUATION}]|[^\s";{_PUNCTUATION}]+'
        matches = (found for found in re.finditer(pattern, self.source.text, re.DOTALL) if found[0][0] != ";")
        return Location(self.source, next(islice(matches, index, None)).start())

    def error(self, problem: str, index: int) -> SourceError:
        return SourceError(problem, self.location(index))


def _pieces(text: str) -> Iterator[str]:
    """Strings, comments, and the stretches between them. `str.find` is many times faster than a pattern."""

    def find(character: str, start: int) -> int:
        return text.find(character, start) % (len(text) + 1)  # The end of the text, if there is none.

    at = 0
    quote = semicolon = line_end = -1
    while at < len(text):
        quote = quote if quote >= at else find('"', at)
        semicolon = semicolon if semicolon >= at else find(";", at)
        line_end = line_end if line_end > at else find("\n", at + _STRETCH_CHARACTERS)
        special = _STRING_OR_COMMENT.match(text, at)
        end = special.end() if special else min(quote, semicolon, line_end)
        yield text[at:end]
        at = end
