"""Assembly text as tokens. Their places are worked out only when an error needs one."""

from __future__ import annotations

import re
from itertools import islice

from spvbin.errors import Location, Source, SourceError

# A string that never ends takes the rest of the text, so that it is scanned only once.
_OPEN_STRING = r'"(?:[^"\\]++|\\.?|"")*+'
_STRING_OR_COMMENT = rf'{_OPEN_STRING}"?|;[^\n]*'
_PUNCTUATION = "(,)"


class Tokens:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.texts: list[str] = []
        self.comments: list[str] = []
        self.leading_comments: list[str] = []  # Those before the first token.
        if "\0" in source.text:
            raise SourceError("text cannot hold a NUL; is this a binary?", Location(source, source.text.index("\0")))
        # Between strings and comments `str.split` does the work, several times faster than a pattern.
        pieces = iter(re.split(f"({_STRING_OR_COMMENT})", source.text, flags=re.DOTALL))
        for code in pieces:
            for mark in _PUNCTUATION:
                code = code.replace(mark, f" {mark} ")
            self.texts += code.split()
            piece = next(pieces, "")
            if piece.startswith(";"):
                self.comments.append(piece)
                if not self.texts:
                    self.leading_comments.append(piece)
            elif piece:
                self.texts.append(piece)
        if self.texts and self.texts[-1][0] == '"' and re.fullmatch(_OPEN_STRING, self.texts[-1], re.DOTALL):
            raise self.error("this string never ends", len(self.texts) - 1)

    def location(self, index: int) -> Location:
        """Of the token at `index`, or just after the last one."""
        pattern = rf'(?s){_STRING_OR_COMMENT}|[{_PUNCTUATION}]|[^\s";{_PUNCTUATION}]+'
        matches = (found for found in re.finditer(pattern, self.source.text) if found[0][0] != ";")
        found = next(islice(matches, min(index, len(self.texts) - 1), None))
        return Location(self.source, found.start() if index < len(self.texts) else found.end())

    def error(self, problem: str, index: int) -> SourceError:
        return SourceError(problem, self.location(index))
