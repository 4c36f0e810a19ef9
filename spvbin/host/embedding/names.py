"""Identifiers that are safe in C, C++ and Rust alike, made from names that may hold anything."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

_MAX_LENGTH = 80

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue contract_assert decltype default delete do double
    dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new
    noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq
    Self abstract as async await become box crate dyn final fn gen impl in let loop macro match mod move mut override
    priv pub ref self super trait type unsafe unsized use where yield
"""
# What compilers and common headers define as macros, and crates that a Rust module must not hide.
_TAKEN = "EOF I INFINITY NAN NDEBUG NULL complex core errno far i386 linux near small std stderr stdin stdout unix"
_RESERVED = {*_KEYWORDS.split(), *_TAKEN.split()}


def stem(name: str, fallback: str) -> str:
    """Letters and digits, joined by single underscores and starting with a letter."""
    joined = "_".join(re.findall(r"[A-Za-z0-9]+", name[:_MAX_LENGTH]))
    return joined if joined[:1].isalpha() else f"{fallback}{joined}"


def module_prefixes(files: Collection[str]) -> dict[str, str]:
    """Each file's name without `.spv`, after as many of its folders as tell the files apart."""
    root, taken = os.path.commonpath([os.path.dirname(os.path.abspath(file)) for file in files]), NameTable()
    paths = {file: os.path.relpath(os.path.abspath(file), root).removesuffix(".spv") for file in files}
    return {file: taken.claim(stem(path[-_MAX_LENGTH:], "module").lower()) + "_" for file, path in paths.items()}


def unreserved(identifier: str) -> str:
    """For a name that stands alone. Typedefs end in `_t`, and macros are capitals with underscores."""
    risky = identifier in _RESERVED or identifier.endswith("_t") or (identifier.isupper() and "_" in identifier)
    return f"{identifier}_" if risky else identifier


class NameTable:
    """Hands out stems that differ from each other, even in capitals if `ignore_case`."""

    def __init__(self, *, ignore_case: bool = True) -> None:
        self._fold = str.lower if ignore_case else str
        self._uses: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        name = wanted
        while self._fold(name) in self._uses:
            self._uses[self._fold(wanted)] += 1
            name = f"{wanted}_{self._uses[self._fold(wanted)]}"
        self._uses[self._fold(name)] = 1
        return name


class SourceNames:
    """The names of one generated file. Constants and arrays have capitals in Rust; types and functions do not."""

    def __init__(self) -> None:
        self.values, self.items = NameTable(), NameTable()
