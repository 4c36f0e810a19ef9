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


@dataclass(frozen=True, repr=False)
class TensorType(Type):
    """An array as a value. Bufferization gives it a place in memory."""

    shape: tuple[int | None, ...]
    element: Type

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __str__(self) -> str:
        return f"tensor<{''.join('?x' if size is None else f'{size}x' for size in self.shape)}{self.element}>"


@dataclass(frozen=True, repr=False)
class OpaqueType(Type):
    """A type that the compiler never looks into, such as `memref<*xf32>`, `complex<f32>` or `!llvm.ptr`."""

    text: str

    @property
    def keyword(self) -> str:
        return self.text.partition("<")[0]

    def __str__(self) -> str:
        return self.text
