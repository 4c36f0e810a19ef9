"""Matching Python arguments to the operands that the grammar gives an instruction."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from operator import index
from typing import Any

from spvbin import grammar
from spvbin.builder.values import Decorations, Entity, Type
from spvbin.errors import SpvbinError
from spvbin.grammar import EnumerantInfo, InstructionInfo, OperandKind
from spvbin.module import Instruction


class BoundArgument:
    """One operand as it will be stored. An enumerant's `value` is its number."""

    __slots__ = ("kind", "name", "value")

    def __init__(self, name: str, kind: OperandKind, value: Any) -> None:
        self.name = name
        self.kind = kind
        self.value = value


class InstructionCall:
    """An instruction about to be emitted: its operands in stored order, less result type and result."""

    def __init__(
        self,
        info: InstructionInfo,
        positional: Sequence[Any],
        named: Mapping[str, Any],
        result_type: Type | None = None,
    ) -> None:
        self.info = info
        self.opname = info.opname
        self.result_type = result_type
        self.arguments: list[BoundArgument] = []
        self.enumerants: list[tuple[OperandKind, EnumerantInfo]] = []
        self._positional, self._named = list(reversed(positional)), dict(named)
        self._pairs_from: int | None = None
        self._bind(info.operands[info.has_result_type + info.has_result :])
        if self._named:
            raise SpvbinError(f"{self.opname} has no operand {next(iter(self._named))} here{self._usage()}")
        if self._positional:
            raise SpvbinError(f"{self.opname} was given {len(self._positional)} too many operands{self._usage()}")

    def ids(self) -> list[BoundArgument]:
        """The operands that are ids, other than scopes and memory semantics."""
        return [argument for argument in self.arguments if argument.kind.name == "IdRef"]

    def find(self, name: str) -> BoundArgument | None:
        return next((argument for argument in self.arguments if argument.name == name), None)

    def values(self, name: str) -> list[Any]:
        return [argument.value for argument in self.arguments if argument.name == name]

    def selects(self, name: str) -> bool:
        return any(enumerant.name == name for _, enumerant in self.enumerants)

    def spelt(self) -> tuple[Any, ...]:
        """The operands in order, with enumerants as names."""
        return tuple(map(_spelt, self.arguments))

    def fields(self) -> dict[str, Any]:
        """The operands by name, with enumerants as names and repeated operands as tuples."""
        fields = {one.name: _spelt(one) for one in self.arguments}
        return fields | {one.name: tuple(self.values(one.name)) for one in self.info.operands if one.quantifier == "*"}

    def encode(self, result: int | None = None, *, literal_words: int = 1) -> Instruction:
        values = [argument.value for argument in self.arguments]
        if (start := self._pairs_from) is not None:
            values[start:] = zip(values[start::2], values[start + 1 :: 2], strict=True)
        head = [self.result_type] * self.info.has_result_type + [result] * self.info.has_result
        return encode(self.opname, *head, *values, literal_words=literal_words)

    def _bind(self, operands: Iterable[grammar.Operand]) -> None:
        absent = None
        for operand in operands:
            values = self._take(operand)
            if not values and not operand.quantifier:
                raise SpvbinError(f"{self.opname} needs its operand {operand.name}{self._usage()}")
            if values and absent:
                raise SpvbinError(f"{self.opname} cannot have {operand.name} without {absent}")
            absent = absent if values else operand.name
            for value in values:
                self._add(operand.name, operand.kind, value)

    def _take(self, operand: grammar.Operand) -> list[Any]:
        if operand.name in self._named:
            value = self._named.pop(operand.name)
            return [] if value is None else _listed(value) if operand.quantifier == "*" else [value]
        if operand.quantifier == "*":
            values, self._positional = self._positional[::-1], []
            return values
        if self._positional:
            value = self._positional.pop()
            return [] if value is None else [value]
        return self._take_mask_bits(operand.kind) if operand.kind.is_mask else []

    def _take_mask_bits(self, kind: OperandKind) -> list[int]:
        """Turn keywords such as `Lod=0` into a mask, and queue their parameters in bit order."""
        bits = keyword_enumerants({name: self._named.pop(name) for name in kind.numbers if name in self._named})
        for name, parameters in sorted(bits, key=lambda bit: -kind.numbers[bit[0]]):
            is_vector = len(parameters) > len(kind.enumerant(name).parameters) == 1
            self._positional += [parameters] if is_vector else reversed(parameters)
        return [kind.value("|".join(name for name, _ in bits))] if bits else []

    def _add(self, name: str, kind: OperandKind, value: Any) -> None:
        if kind.bases:
            if len(pair := _listed(value)) != 2:
                raise SpvbinError(f"{self.opname} takes pairs as {name}, not {value!r:.80}")
            if self._pairs_from is None:
                self._pairs_from = len(self.arguments)
            self.arguments += [BoundArgument(name, base, part) for base, part in zip(kind.bases, pair, strict=True)]
        elif kind.is_enum:
            value = enumerant_value(kind, value)
            self.arguments.append(BoundArgument(name, kind, value))
            for enumerant in kind.selected(value):
                self.enumerants.append((kind, enumerant))
                self._bind(enumerant.parameters)
        elif kind.category == "Literal" and isinstance(value, Entity):
            raise SpvbinError(f"{self.opname} takes a literal as {name}, not {value!r}")
        else:
            value = check_integer(value, f"{self.opname}: {name}") if kind.name == "LiteralInteger" else value
            self.arguments.append(BoundArgument(name, kind, value))

    def _usage(self) -> str:
        operands = self.info.operands[self.info.has_result_type + self.info.has_result :]
        return f"; it takes {', '.join(one.name + one.quantifier for one in operands) or 'none'}"


def encode(opname: str, *operands: Any, **options: Any) -> Instruction:
    """An instruction whose operands may be entities, or pairs that hold them."""
    return Instruction(opname, *map(_stored, operands), **options)


def _stored(operand: Any) -> Any:
    if isinstance(operand, tuple):
        return tuple(map(_stored, operand))
    return operand.id if isinstance(operand, Entity) else operand


def enumerant_value(kind: OperandKind, given: Any) -> int:
    """The number of an enumerant that is given by name, by number or as a member of its enum."""
    foreign = isinstance(given, Enum) and type(given).__name__ != kind.name
    if foreign or not (isinstance(given, str) or hasattr(given, "__index__")):
        raise SpvbinError(f"a {kind.name} is needed, not {given!r:.80}")
    return kind.value(given) if isinstance(given, str) else check_integer(given, f"a {kind.name}")


def enumerant_name(kind_name: str, given: str | int) -> str:
    kind = grammar.kind(kind_name)
    return kind.enumerant(enumerant_value(kind, given)).name


def keyword_enumerants(keywords: Mapping[str, Any]) -> Decorations:
    """Read `Block=True, Binding=2, LocalSize=(8, 8, 1)`. False and None leave an enumerant out."""
    present = ((name, given) for name, given in keywords.items() if given is not None and given is not False)
    return tuple((name, () if given is True else tuple(_listed(given))) for name, given in present)


def check_integer(given: Any, role: str) -> int:
    if not hasattr(given, "__index__") or getattr(given, "shape", ()) != ():
        raise SpvbinError(f"{role} must be an integer, not {given!r:.80}")
    return index(given)


def check_flag(given: Any, role: str) -> int:
    """1 or 0, for Python's or NumPy's True or False."""
    if getattr(given, "shape", ()) != () or given not in (True, False):
        raise SpvbinError(f"{role} must be True or False, not {given!r:.80}")
    return int(given)


def check_text(given: Any, role: str) -> str:
    if not isinstance(given, str):
        raise SpvbinError(f"{role} must be a string, not {given!r:.80}")
    return given


def check_list(given: Any, role: str) -> list[Any]:
    if not isinstance(given, Iterable) or isinstance(given, str | bytes | Entity):
        raise SpvbinError(f"{role} must be a list, not {given!r:.80}")
    return list(given)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _spelt(argument: BoundArgument) -> Any:
    named = argument.kind.is_enum and not argument.kind.is_mask
    return argument.kind.names.get(argument.value, argument.value) if named else argument.value
