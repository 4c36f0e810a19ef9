"""Encodes all statements of a text.

Statements that differ only in their ids encode alike. So each shape is parsed once, and NumPy puts the ids in.
"""

from __future__ import annotations

import re
from array import array
from collections import defaultdict
from collections.abc import Callable
from itertools import count, pairwise

import numpy as np
from numpy.typing import NDArray

from spvbin import grammar
from spvbin.assembly.statement import Context, Statement, is_opname
from spvbin.assembly.tokens import Tokens
from spvbin.module.scope import Scope

_Integers = NDArray[np.integer]

# How far after these opcodes stands the id whose definition decides how their operands are read.
_DECIDING_IDS = {"OpConstant": 1, "OpSpecConstant": 1, "OpSwitch": 1, "OpExtInst": 2, "OpExtInstWithForwardRefsKHR": 2}

_ANY_ID = -1


class Program:
    """`number_ids` is given the ids in order of first mention, and returns their numbers."""

    def __init__(self, tokens: Tokens, number_ids: Callable[[list[str]], list[int]], version: tuple[int, int] | None):
        self._tokens = tokens
        self._code_of: dict[str, int] = defaultdict(count().__next__)
        self._codes = np.fromiter(map(self._code_of.__getitem__, tokens.texts), np.int32, len(tokens.texts))
        self._vocabulary = list(self._code_of)
        initials = np.array(self._vocabulary, "U1")
        self._is_id = (initials == "%")[self._codes]
        opnames = [text for code in np.flatnonzero(initials == "O") if is_opname(text := self._vocabulary[code])]
        self._opnames_at = np.flatnonzero(self._per_token(dict.fromkeys(opnames, 1), self._codes))

        at = self._opnames_at[self._opnames_at >= 2]
        assigned_at = at[(self._codes[at - 1] == self._code_of.get("=", -1)) & self._is_id[at - 2]]
        begins = self._opnames_at - 2 * np.isin(self._opnames_at, assigned_at, kind="table")
        self._bounds = np.concatenate([[0], begins[begins > 0], [len(self._codes)] if tokens.texts else begins])

        typed = {name: 1 for name in opnames if (info := grammar.core().find(name)) and info.has_result_type}
        self._mentions = self._in_word_order(assigned_at[self._per_token(typed, self._codes[assigned_at]) > 0])
        self._numbers = self._number(number_ids)
        results = self._numbers[self._codes[assigned_at - 2]].tolist()
        places = (np.searchsorted(self._bounds, assigned_at, "right") - 1).tolist()
        defined_at = dict(zip(reversed(results), reversed(places), strict=True))
        if version and len(defined_at) < len(results):
            self._check_types_are_unique(results, assigned_at.tolist())
        self._context = Context(tokens, self._id_of, Scope(defined_at, self._words_at), version)
        self.greatest_id = int(self._numbers.max(initial=0))

    def encode(self) -> bytes:
        """The words, in this machine's byte order."""
        shapes = np.where(self._is_id, _ANY_ID, self._codes)
        distances = self._per_token(_DECIDING_IDS, self._codes[self._opnames_at])
        deciding = np.minimum(self._opnames_at + distances, len(shapes) - 1)
        shapes[deciding] = self._codes[deciding]
        keys, offsets = shapes.tobytes(), (shapes.itemsize * self._bounds).tolist()
        first_place: dict[bytes, int] = {}
        alike = [first_place.setdefault(keys[begin:end], place) for place, (begin, end) in enumerate(pairwise(offsets))]

        templates = array("q")
        template_starts, sizes = np.zeros((2, len(alike)), np.int64)
        for place in first_place.values():
            words = self._parse(place)
            template_starts[place], sizes[place] = len(templates), len(words)
            templates.extend(words)
        alike_array = np.array(alike, np.int64)
        sources = _ranges(template_starts[alike_array], sizes[alike_array])
        signed = np.array(templates, np.int64)
        encoded = signed.astype(np.uint32)[sources]
        encoded[(signed < 0)[sources]] = self._numbers[self._mentions]
        return encoded.tobytes()

    def _per_token(self, values: dict[str, int], codes: _Integers) -> _Integers:
        """The value of each token, or 0."""
        table = np.zeros(len(self._vocabulary), np.int64)
        for text in values.keys() & self._code_of.keys():
            table[self._code_of[text]] = values[text]
        return table[codes]

    def _in_word_order(self, typed_at: _Integers) -> _Integers:
        """The codes of all id tokens. Text puts a result before its type, and the binary after."""
        at = typed_at[typed_at + 1 < len(self._codes)]
        at = at[self._is_id[at + 1]]
        codes = self._codes.copy()
        codes[at - 2], codes[at + 1] = self._codes[at + 1], self._codes[at - 2]
        return np.compress(self._is_id, codes)

    def _number(self, number_ids: Callable[[list[str]], list[int]]) -> _Integers:
        first_mention = np.full(len(self._vocabulary), len(self._mentions))
        np.minimum.at(first_mention, self._mentions, np.arange(len(self._mentions)))
        codes = self._mentions[np.sort(first_mention[first_mention < len(self._mentions)])]
        ids = [self._vocabulary[code] for code in codes.tolist()]
        if invalid := re.search(r"(?m)^(?!%\w++$).+", "\n".join(ids), re.ASCII):
            spacing = "the = after a result needs a space on each side"
            problem = spacing if "=" in invalid[0] else "an id is % and then letters, digits or _"
            raise self._tokens.error(problem, self._tokens.texts.index(invalid[0]))
        numbers = np.zeros(len(self._vocabulary), np.int64)
        numbers[codes] = number_ids(ids)
        return numbers

    def _check_types_are_unique(self, results: list[int], opnames_at: list[int]) -> None:
        types = set()
        for result, at in zip(results, opnames_at, strict=True):
            if self._tokens.texts[at].startswith("OpType"):
                if result in types:
                    raise self._tokens.error(f"{self._tokens.texts[at - 2]} is already a type", at - 2)
                types.add(result)

    def _id_of(self, token: str) -> int:
        return self._numbers.item(self._code_of[token])

    def _parse(self, place: int) -> list[int]:
        return Statement(self._context, place, self._bounds.item(place), self._bounds.item(place + 1)).words

    def _words_at(self, place: int) -> list[int]:
        return [~word if word < 0 else word for word in self._parse(place)]


def _ranges(starts: _Integers, sizes: _Integers) -> _Integers:
    """`range(start, start + size)` for each pair, one after the other."""
    ranges = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    ranges += np.arange(len(ranges))
    return ranges
