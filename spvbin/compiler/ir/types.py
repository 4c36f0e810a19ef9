"""The built-in types that a kernel's memory never holds. The others are in `spvbin.abi`."""

from __future__ import annotations

from dataclasses import dataclass

from spvbin.abi.types import Type


@dataclass(frozen=True, repr=False)
class FunctionType(Type):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...] = ()

    def __str__(self) -> str:
        inputs, results = (", ".join(map(str, types)) for types in (self.inputs, self.results))
        bare = len(self.results) == 1 and not isinstance(self.results[0], FunctionType)
        return f"({inputs}) -> {results}" if bare else f"({inputs}) -> ({results})"
