"""Encodes all statements of a text.

Statements that differ only in their ids encode alike. So each shape is parsed once, and NumPy puts the ids in.
"""

from __future__ import annotations

import re
from array import array
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from spvbin import grammar
from spvbin.assembly.statement import NO_SPACES, Statement, TextContext, is_opname
from spvbin.assembly.tokens import Tokens
from spvbin.schema import plans
from spvbin.schema.definitions import Definitions

_Integers = NDArray[np.integer]

# Given the ids in order of first mention, tells their numbers.
Numbering = Callable[[list[str]], list[int]]

_ANY_ID = -1


class TextEncoder:
    """Without a `numbering`, ids count up from 1. Without a `version`, whatever can be encoded is allowed.

    Arrays named `..._at` hold indexes of tokens, and a `place` is the index of a statement.
    """

    def __init__(self, tokens: Tokens, numbering: Numbering | None, version: tuple[int, int] | None) -> None:
        self._tokens = tokens
        self._codes = np.frombuffer(tokens.codes, np.intc)
        initials = np.frombuffer("".join([text[0] for text in tokens.vocabulary]).encode("ascii", "replace"), "S1")
        self._is_id = (initials == b"%")[self._codes]
        opnames = [text for code in np.flatnonzero(initials == b"O") if is_opname(text := tokens.vocabulary[code])]
        self._opnames = opnames
        self._opnames_at = np.flatnonzero(self._look_up(dict.fromkeys(opnames, 1), self._codes))

        assigned = self._is_assignment(self._opnames_at - 2)
        begins = self._opnames_at - 2 * assigned
        self._bounds = np.concatenate([[0], begins[begins > 0], [len(self._codes)] if tokens.codes else begins])

        results_at = begins[assigned]
        self._mentions = self._in_word_order(results_at)
        self._numbers = self._number(numbering)
        self.greatest_id = int(self._numbers.max(initial=0))
        self._context = TextContext(
            tokens, self._id_of, Definitions(self._definitions(results_at, version), self._words), version
        )

    def encode(self) -> array[int]:
        keys, offsets = self._shapes().tobytes(), (self._codes.itemsize * self._bounds).tolist()
        first_place: dict[bytes, int] = {}
        models = [
            first_place.setdefault(keys[begin:end], place) for place, (begin, end) in enumerate(pairwise(offsets))
        ]

        parsed, extents = array("q"), [0]
        for place in first_place.values():
            parsed.fromlist(self._parse(place, self._context))
            extents.append(len(parsed))
        order = np.zeros(len(models), np.intp)
        order[list(first_place.values())] = range(len(first_place))
        which = order[np.array(models, np.intp)]
        sources = _ranges(np.array(extents)[which], np.diff(extents)[which])

        signed = np.frombuffer(parsed, np.int64)
        words = signed.astype(np.uint32)[sources]
        words[(signed < 0)[sources]] = self._numbers[self._mentions]
        return array("I", words.tobytes())

    def _shapes(self) -> _Integers:
        shapes = np.where(self._is_id, _ANY_ID, self._codes)
        distances = self._look_up(
            {name: _deciding_distance(name) for name in self._opnames}, self._codes[self._opnames_at]
        )
        deciding_at = np.minimum(self._opnames_at + distances, len(shapes) - 1)
        shapes[deciding_at] = self._codes[deciding_at]
        return shapes

    def _look_up(self, values: Mapping[str, int], codes: _Integers) -> _Integers:
        """The small value of each token, or 0."""
        table, code_of = np.zeros(len(self._tokens.vocabulary), np.int8), self._tokens.code_of
        for text, value in values.items():
            if text in code_of:
                table[code_of[text]] = value
        return table.take(codes)

    def _is_assignment(self, at: _Integers) -> NDArray[np.bool]:
        equals = self._tokens.code_of.get("=", -1)
        assigned: NDArray[np.bool] = (at >= 0) & self._is_id.take(at, mode="clip")
        assigned &= self._codes.take(at + 1, mode="clip") == equals
        return assigned

    def _in_word_order(self, results_at: _Integers) -> _Integers:
        """The codes of all id tokens. Text puts a result before its type, and the binary after."""
        typed = {name: 1 for name in self._opnames if (info := grammar.core().find(name)) and info.has_result_type}
        has_type = self._look_up(typed, self._codes[results_at + 2]) > 0
        at = results_at[has_type & self._is_id.take(results_at + 3, mode="clip")]
        codes = self._codes.copy()
        codes[at], codes[at + 3] = self._codes[at + 3], self._codes[at]
        return np.compress(self._is_id, codes)

    def _number(self, numbering: Numbering | None) -> _Integers:
        """The id number of each code."""
        vocabulary, total = self._tokens.vocabulary, len(self._mentions)
        first_mention = np.full(len(vocabulary), total)
        np.minimum.at(first_mention, self._mentions, np.arange(total))
        codes = self._mentions[np.sort(first_mention[first_mention < total])]
        ids = [vocabulary[code] for code in codes.tolist()]
        if not re.fullmatch(r"(?:%\w++ )*+", " ".join([*ids, ""]), re.ASCII):
            invalid = next(id for id in ids if not re.fullmatch(r"%\w+", id, re.ASCII))
            problem = NO_SPACES if "=" in invalid else f"expected % and then letters, digits or _, found {invalid:.40}"
            raise self._tokens.error(problem, self._tokens.codes.index(self._tokens.code_of[invalid]))
        numbers = np.zeros(len(vocabulary), np.uint32)
        numbers[codes] = numbering(ids) if numbering else np.arange(1, len(ids) + 1)
        return numbers

    def _definitions(self, results_at: _Integers, version: tuple[int, int] | None) -> Callable[[int], int | None]:
        """A function from an id to the place of its first definition."""
        ids, firsts = np.unique(self._numbers[self._codes[results_at]], return_index=True)
        places = np.searchsorted(self._bounds, results_at[firsts])
        if version:
            for at in np.delete(results_at, firsts).tolist():
                result, _, opname = self._tokens.texts(at, at + 3)
                if opname.startswith("OpType"):
                    raise self._tokens.error(f"{result} is already defined", at)

        @cache
        def defined_at(id: int) -> int | None:
            index = int(ids.searchsorted(np.uint32(id)))
            return places.item(index) if index < len(ids) and ids[index] == id else None

        return defined_at

    def _id_of(self, token: str) -> int:
        return self._numbers.item(self._tokens.code_of[token])

    def _parse(self, place: int, context: TextContext) -> list[int]:
        return Statement(context, place, self._bounds.item(place), self._bounds.item(place + 1)).words

    def _words(self, place: int) -> list[int]:
        """Of an earlier statement, which has had its checks and warnings."""
        return [~word if word < 0 else word for word in self._parse(place, self._context._replace(version=None))]


@lru_cache(maxsize=1024)
def _deciding_distance(opname: str) -> int:
    """How far after an opname stands the id whose definition decides how operands are read, or 0."""
    info = grammar.core().find(opname)
    at = plans.dependent_step(info.opcode)[1] if info else 0
    return at - 1 if info and 0 < plans.result_position(info.opcode) < at else at  # The result comes before the opname.


def _ranges(starts: _Integers, sizes: _Integers) -> _Integers:
    """`range(start, start + size)` for each pair, one after the other."""
    ranges = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    ranges += np.arange(len(ranges))
    return ranges
