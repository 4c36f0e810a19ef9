"""One instruction: its words, seen as named fields."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Protocol, Self, TypeAlias

from spvbin import grammar
from spvbin.errors import DecodeError, SpvbinError
from spvbin.grammar import InstructionInfo
from spvbin.grammar.tables import is_nonsemantic
from spvbin.module.encoding import PLAIN, OperandContext, encode
from spvbin.schema import codec, plans
from spvbin.schema.definitions import declared_number, imported_name
from spvbin.schema.instructions import UNKNOWN_OPNAME, opcode_of
from spvbin.schema.plans import Malformed
from spvbin.schema.words import OPCODE_MASK, pack

# None is possible, but callers usually know better, and should not have to prove it to a type checker.
MaybeNone: TypeAlias = Any


class Watcher(Protocol):
    """The index of a module that holds the instruction."""

    def resolved(self, instruction: Instruction) -> Instruction: ...

    def before_change(self, instruction: Instruction) -> None: ...


Watchers = tuple[Callable[[], Watcher | None], ...]  # Weak references.


class Instruction:
    """An instruction whose operands are attributes: `decoration.target`, `decoration.array_stride = 16`.

    Operands are given by name, or in the order of assembly text, with any result type and result first:

        Instruction("OpDecorate", target=5, decoration="ArrayStride", array_stride=16)
        Instruction("OpDecorate", 5, "ArrayStride", 16)
        Instruction("OpIAdd", 7, 8, result_type=2, result=9)

    Ids are integers. An absent optional operand is None and a repeated one a tuple. The `value` of OpConstant and
    the cases of OpSwitch are bits, `literal_words` words wide. `extra` words come last.

    A constant's `value` may be a float, and an OpExtInst's `instruction` a name. The module that the instruction
    joins encodes them for its type or its set. Outside a module, `extended_set` can give the set's import name.
    """

    __slots__ = ("_context", "_fields", "_watchers", "_word_offset", "_words")
    _words: tuple[int, ...]
    _context: OperandContext
    _fields: dict[str, Any] | None
    _word_offset: int | None
    _watchers: Watchers

    def __init__(
        self,
        opname: str | int,
        /,
        *operands: Any,
        literal_words: int = 1,
        extended_set: str | None = None,
        extra: Iterable[int] = (),
        **fields: Any,
    ) -> None:
        self._initialize(*encode(opcode_of(opname), operands, fields, literal_words, extended_set, extra))

    @classmethod
    def from_words(
        cls,
        words: Iterable[int],
        *,
        literal_words: int = 1,
        extended_set: str | None = None,
        word_offset: int | None = None,
    ) -> Instruction:
        """Wrap words that are already framed. They are not looked at until a field is."""
        is_plain = literal_words == 1 and extended_set is None
        context = PLAIN if is_plain else OperandContext(literal_words, extended_set)
        return cls.__new__(cls)._initialize(tuple(words), context, word_offset)

    def _initialize(self, words: tuple[int, ...], context: OperandContext, word_offset: int | None = None) -> Self:
        _set(self, "_words", words)
        _set(self, "_context", context)
        _set(self, "_fields", None)
        _set(self, "_word_offset", word_offset)
        _set(self, "_watchers", ())
        return self

    @property
    def words(self) -> tuple[int, ...]:
        """Its words, starting with the one that holds the opcode."""
        return self._words

    @property
    def word_offset(self) -> int | None:
        """Its offset in the binary from which it was loaded."""
        return self._word_offset

    @property
    def opcode(self) -> int:
        return self._words[0] & OPCODE_MASK

    @property
    def opname(self) -> str:
        return grammar.core().names.get(self._words[0] & OPCODE_MASK, UNKNOWN_OPNAME)

    @property
    def info(self) -> InstructionInfo | None:
        """The grammar's entry for its opcode, or None if that is unknown."""
        return grammar.core().find(self.opcode)

    @property
    def extended(self) -> InstructionInfo | None:
        """The grammar's entry for the instruction that an OpExtInst calls, or None if that is unknown."""
        instruction_set = grammar.extended_set(self._context.extended_set or "")
        return instruction_set.find(self["instruction"]) if instruction_set else None

    @property
    def result(self) -> int | MaybeNone:
        """The id that it defines, if any."""
        at = plans.result_position(self.opcode)
        return self._word(at) if at else None

    @property
    def result_type(self) -> int | MaybeNone:
        return self._word(1) if plans.result_position(self.opcode) == 2 else None

    @property
    def fields(self) -> Mapping[str, Any]:
        """Every operand by name, in order, with the parameters of enumerants."""
        if self._fields is None:
            try:
                _set(self, "_fields", codec.decode(self._words, self._context.literal_words))
            except Malformed as fault:
                raise self._damaged(str(fault)) from None
        return MappingProxyType(self._fields or {})

    @property
    def parameters(self) -> tuple[Any, ...]:
        """The parameters of its enumerants: `(16,)` for `OpDecorate %5 ArrayStride 16`."""
        own = {step.name for step in plans.instruction_plan(self.opcode)}
        return tuple(value for name, value in self.fields.items() if name not in own)

    @property
    def extra(self) -> tuple[int, ...]:
        """The words at its end that the grammar does not account for."""
        spans = self._spans()
        return self._words[spans[-1][2] if spans else 1 :]

    def id_positions(self, *, complete: bool = False) -> list[int]:
        """The indexes of those `words` that are ids, including the result type and the result.

        With `complete`, words that the grammar does not explain are an error, since they may be ids too.
        """
        callee: plans.Plan | None = None
        if (import_name := self._context.extended_set) and not is_nonsemantic(import_name):
            callee = plans.plan_of(info.operands) if (info := self.extended) else () if complete else None
        try:
            positions, end = codec.id_layout(self._words, self._context.literal_words, callee)
        except Malformed as fault:
            raise self._damaged(str(fault)) from None
        if complete and end < len(self._words):
            raise self._error(
                f"{self!r:.120} has operands that the grammar does not know, so spvbin cannot tell which words are ids"
            )
        return list(positions)

    def used_ids(self) -> list[int]:
        """The ids that it refers to, in order: all but its result."""
        result_at = plans.result_position(self.opcode)
        return [self._words[at] for at in self.id_positions() if at != result_at]

    def renumbered(self, mapping: Mapping[int, int]) -> Instruction:
        """A copy in which each id of `mapping` is replaced, its result too."""
        words = self._words
        changes = {at: mapping[words[at]] for at in self.id_positions(complete=True) if words[at] in mapping}
        return _make(self._changed_words(changes), self._context)

    def set_words(self, changes: Mapping[int, int]) -> None:
        """Overwrite the words at some positions, such as those of `id_positions`."""
        self._change(self._changed_words(changes), self._context)

    def replace(self, **changes: Any) -> Instruction:
        """A copy with some fields changed. Parameters that a changed enumerant no longer has are dropped."""
        literal_words = changes.pop("literal_words", None) or self._number_words()
        extra = changes.pop("extra", self.extra)
        fields, extended_set = self._given_fields(), self._context.extended_set
        if self.is_unresolved or changes.get("set", fields.get("set")) != fields.get("set"):
            extended_set = None  # It is only a guess from here on.
        droppable = fields.keys() - changes.keys()
        words, context = encode(self.opcode, (), fields | changes, literal_words, extended_set, extra, droppable)
        return _make(words, context._replace(extended_set=context.extended_set or self._context.extended_set))

    def update(self, **changes: Any) -> None:
        """Change several fields at once. An enumerant and its parameters must change together."""
        changed = self.replace(**changes)
        for watcher in self._live_watchers():
            changed = watcher.resolved(changed)
        self.become(changed)

    def become(self, other: Instruction) -> None:
        """Take on the operands of an instruction of the same opcode."""
        self._change(other._words, other._context)

    @property
    def is_unresolved(self) -> bool:
        """Whether it has a float or a callee that no module has yet encoded for its type or set."""
        return self._context.unresolved is not None

    @property
    def deciding_id(self) -> int:
        """The type of a constant, the selector of a switch, or the set of an extended instruction."""
        return self._word(plans.dependent_step(self.opcode)[1])

    def resolved(self, definition: Instruction) -> Instruction:
        """A copy with its float or callee encoded, given the definition of its `deciding_id`."""
        given = self._context.unresolved
        if isinstance(given, float):
            if not (number := declared_number(definition.words)):
                raise SpvbinError(f"{self.opname} %{self.result} is {given}, but its type is an {definition.opname}")
            return self.replace(value=number.encode(given), literal_words=number.literal_words)
        if (import_name := imported_name(definition.words)) is None:
            return self
        return _make(*encode(self.opcode, (), self._given_fields(), 1, import_name, ()))

    def watch(self, watchers: Watchers) -> None:
        """Have these told before each change, as the index of every module that holds the instruction must be."""
        if self._watchers and self._watchers is not watchers:
            watchers += tuple(one for one in self._watchers if one() and one not in watchers)
        _set(self, "_watchers", watchers)

    def __getitem__(self, name: str) -> Any:
        return (self._fields or self.fields)[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in (fields := self._fields or self.fields):
            raise AttributeError(f"this {self.opname} has no field {name}, only: {', '.join(fields)}")
        return fields[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self.update(**{name: value})

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.fields]

    def __reduce__(self) -> tuple[Any, ...]:
        return _make, (self._words, self._context)

    def __bytes__(self) -> bytes:
        return pack(self._words)

    def __repr__(self) -> str:
        try:
            fields = {name: value for name, value in self._given_fields().items() if value is not None}
        except SpvbinError:
            return f"Instruction.from_words({self._words})"
        if self._number_words() != 1:
            fields["literal_words"] = self._number_words()
        if self.extra:
            fields["extra"] = self.extra
        shown = [f"{name}={_shown(value)!r}" for name, value in fields.items()]
        return f"Instruction({', '.join([repr(self.opname if self.info else self.opcode), *shown])})"

    def _given_fields(self) -> dict[str, Any]:
        """The fields, with what was given in place of any guess."""
        step, _ = plans.dependent_step(self.opcode)
        return {**self.fields, step.name: self._context.unresolved} if step and self.is_unresolved else {**self.fields}

    def _changed_words(self, changes: Mapping[int, int]) -> tuple[int, ...]:
        words = list(self._words)
        for at, word in changes.items():
            try:
                words[at] = codec.as_word(word)
            except (TypeError, ValueError) as error:
                raise SpvbinError(f"{self.opname} cannot take {word!r:.80} as word {at}: {error}") from None
        return tuple(words)

    def _live_watchers(self) -> list[Watcher]:
        return [watcher for reference in self._watchers if (watcher := reference())]

    def _change(self, words: tuple[int, ...], context: OperandContext) -> None:
        for watcher in self._live_watchers():
            watcher.before_change(self)
        _set(self, "_words", words)
        _set(self, "_context", context)
        _set(self, "_fields", None)

    def _word(self, at: int) -> int:
        if at >= len(self._words):
            raise self._damaged("ends before its result")
        return self._words[at]

    def _number_words(self) -> int:
        widths = (stop - start for step, start, stop in self._spans() if step.shape == "number")
        return next(widths, self._context.literal_words)

    def _spans(self) -> list[codec.Span]:
        try:
            return codec.locate(self._words, self._context.literal_words)
        except Malformed as fault:
            raise self._damaged(str(fault)) from None

    def _damaged(self, fault: str) -> SpvbinError:
        return self._error(f"{self.opname} {fault}; is its word count of {len(self._words)} damaged?")

    def _error(self, problem: str) -> SpvbinError:
        return SpvbinError(problem) if self._word_offset is None else DecodeError(problem, self._word_offset)


_set = object.__setattr__


def _make(words: tuple[int, ...], context: OperandContext) -> Instruction:
    return Instruction.__new__(Instruction)._initialize(words, context)


def _shown(value: Any) -> Any:
    """An enumerant as the name that would build it."""
    name = getattr(value, "name", None)
    if name is None:
        return int(value) if isinstance(value, int) else value
    return name if all(part in type(value).__members__ for part in name.split("|")) else int(value)
