"""What each output was built from, as rules that Make, Ninja and CMake all read."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from spvbin.cli.batch import usage_error, write_output
from spvbin.errors import SpvbinError

# In a target, Make would take these for a pattern and for an assignment.
_TARGET_ESCAPES = {"%": r"\%", "=": "$(strip =)"}


class Depfile:
    def __init__(self, path: str, given: Iterable[str]) -> None:
        """`given` are the inputs and the output as the command line names them."""
        self._path = path
        self._rules: list[str] = []
        self._sources: dict[str, None] = {}
        self._keep_apart(given)

    def add(self, target: str, sources: Sequence[str]) -> None:
        self._keep_apart([target, *sources])
        sources = [_plainest(source) for source in sources]
        plain, prerequisites = _plainest(target), _prerequisites(sources)
        # Make reads the first spelling, and CMake the second.
        spellings = dict.fromkeys([_target(plain), _word(plain).replace("%", r"\%")])
        self._rules.append(f"{' '.join(spellings)}: {prerequisites}\n")
        if plain != target:  # To Make that is another file. CMake skips a rule with no space after its colon.
            self._rules.append(f"{_target(target)}:{prerequisites}\n")
        self._sources |= dict.fromkeys(sources)

    def write(self) -> None:
        """Each source gets an empty rule too, or Make would stop once that file is deleted."""
        rules = [*self._rules, *(f"{_target(source)}:\n" for source in self._sources)]
        if any(escape in rule for rule in rules for escape in _TARGET_ESCAPES.values()):
            # Ninja without `deps = gcc` fails on a target that it cannot read, but only rebuilds if that is the first.
            rules.insert(0, ".spvbin:\n")
        write_output(self._path, "".join(rules), inputs=self._sources)

    def _keep_apart(self, paths: Iterable[str]) -> None:
        if os.path.realpath(self._path) in map(os.path.realpath, paths):
            raise usage_error("the depfile would replace an input or the output; give it another name")


def _plainest(path: str) -> str:
    """An `=` in the project's own folder need not be spelt at all."""
    relative = os.path.relpath(os.path.realpath(path)) if "=" in path else path
    return path if "=" in relative else relative


def _target(path: str) -> str:
    return _word(path).translate(str.maketrans(_TARGET_ESCAPES))


def _prerequisites(paths: Sequence[str]) -> str:
    """Ninja knows no escape for `=`, and Make needs none after the first word.

    Where every path has one, `$^` goes first: outside a recipe Make expands it to nothing, and Ninja skips it.
    """
    words = sorted(map(_word, paths), key=lambda word: "=" in word)
    return " ".join(["$^", *words] if words and "=" in words[0] else words)


def _word(path: str) -> str:
    if found := re.search(r"[\n\r\t;|]|\\\Z", path):
        raise SpvbinError(f"a depfile cannot name {path!r}: Make and Ninja would misread its {found[0]!r}")
    # Backslashes count double only before a character that is itself escaped.
    return re.sub(r"(\\*)([ #:])", r"\1\1\\\2", path).replace("$", "$$")
