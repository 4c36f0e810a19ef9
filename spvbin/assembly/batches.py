"""Sorts a module's instructions into batches whose operands lie alike.

Whatever costs Python much is then done once for a batch, and its words are handled a column at a time.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from enum import Enum, auto
from functools import cached_property, lru_cache
from itertools import repeat, takewhile
from typing import Any, NamedTuple, TypeVar

from spvbin import grammar
from spvbin.assembly.literals import FLOAT, survives_as_text
from spvbin.assembly.text_plans import callee_plan, named_set, text_plan
from spvbin.grammar import OperandKind
from spvbin.grammar.tables import is_nonsemantic
from spvbin.schema import plans
from spvbin.schema.binary import Binary
from spvbin.schema.definitions import Definitions
from spvbin.schema.numbers import NumberType
from spvbin.schema.plans import Plan, PlanStep, Shape
from spvbin.schema.words import OPCODE_MASK, WORD_BITS, WORD_BYTES, WORD_COUNT_SHIFT

_Key = TypeVar("_Key", bound=Hashable)


class Column(NamedTuple):
    """An operand of every instruction in a batch."""

    step: PlanStep
    start: int
    stop: int
    meaning: Any = None  # The text of an enumerant or callee, or the type of a number.


class Severity(Enum):
    ODD = auto()  # Understood, but only raw words can spell it exactly.
    UNKNOWN = auto()  # Perhaps from a newer grammar.
    DAMAGED = auto()


class Fault(NamedTuple):
    severity: Severity
    problem: str
    raw_from: int  # The word from which the text must fall back on raw words; 0 if all of them.


class Batch:
    """Instructions of one opcode and `size`, which begin at `starts` in `words`."""

    def __init__(self, words: Sequence[int], starts: list[int], fields: list[Column], fault: Fault | None) -> None:
        self.words = words
        self.starts = starts
        self.fields = fields
        self.fault = fault
        self.size, self.opcode = words[starts[0]] >> WORD_COUNT_SHIFT, words[starts[0]] & OPCODE_MASK
        self.opname = grammar.core().names.get(self.opcode)
        self.result_at = plans.result_position(self.opcode)

    @property
    def understood(self) -> bool:
        return not self.fault or self.fault.severity is Severity.ODD

    @property
    def damaged(self) -> bool:
        return self.fault is not None and self.fault.severity is Severity.DAMAGED

    def column(self, at: int) -> list[int]:
        words = self.words
        return [words[start + at] for start in self.starts]

    def deciding_ids(self) -> list[int]:
        return self.column(plans.dependent_step(self.opcode)[1])

    def bits(self, first: int, stop: int) -> list[int]:
        """A column of numbers that may be several words wide."""
        bits = self.column(stop - 1)
        for at in reversed(range(first, stop - 1)):
            bits = [high << WORD_BITS | low for high, low in zip(bits, self.column(at), strict=True)]
        return bits

    def split(self, keys: Sequence[_Key]) -> list[tuple[_Key, Batch]]:
        """One batch for each distinct key, given one key for each instruction."""
        if keys.count(keys[0]) == len(keys):
            return [(keys[0], self)]
        parts = defaultdict(list)
        for key, start in zip(keys, self.starts, strict=True):
            parts[key].append(start)
        return [(key, Batch(self.words, starts, self.fields[:], self.fault)) for key, starts in parts.items()]

    def add_fault(self, severity: Severity, problem: str, raw_from: int) -> None:
        """Keep the gravest problem, and the earliest word that is to be raw."""
        fault = Fault(severity, problem, raw_from)
        if self.fault:
            gravest = max(self.fault, fault, key=lambda one: one.severity.value)
            fault = gravest._replace(raw_from=min(self.fault.raw_from, raw_from))
        self.fault = fault


class DecodedBinary:
    """A binary as `batches`. With `exact`, bits that ordinary text would lose count as a fault."""

    def __init__(self, binary: Binary, *, exact: bool) -> None:
        self.binary = binary
        self.header = binary.header
        self.batches: list[Batch] = []
        self.defined_at: dict[int, int] = {}  # Where each id's first definition starts.
        self.redefinitions: list[int] = []  # Where the others do.
        self._exact = exact
        self._definitions = Definitions(self.defined_at.get, binary.words_at)
        groups = _by_first_word(binary)
        self._find_definitions(groups)
        for batch in groups:
            if not batch.opname:
                batch.add_fault(Severity.UNKNOWN, f"opcode {batch.opcode} is unknown", 0)
            fields, rest = _leading_fields(batch.opcode, batch.size)
            batch.fields += fields
            self._lay_out(batch, rest, 1 + len(fields))

    def strings(self, batch: Batch, at: int) -> list[bytes]:
        """A column of strings, each up to its terminator or else the end of its instruction."""
        data, size = self._bytes, batch.size
        return [data[WORD_BYTES * (s + at) : WORD_BYTES * (s + size)].partition(b"\0")[0] for s in batch.starts]

    def starts_before(self, end: int) -> Sequence[int]:
        return self.binary.starts[: bisect_left(self.binary.starts, end)]

    @cached_property
    def batch_at(self) -> dict[int, Batch]:
        return {start: batch for batch in self.batches for start in batch.starts}

    @cached_property
    def _bytes(self) -> bytes:
        return bytes(self.binary._replace(byte_order="little"))

    def _find_definitions(self, groups: list[Batch]) -> None:
        defining = [(one.column(one.result_at), one.starts) for one in groups if 0 < one.result_at < one.size]
        for results, starts in defining:
            self.defined_at.update(zip(results, starts, strict=True))
        if len(self.defined_at) < sum(len(starts) for _, starts in defining):
            every = sorted(pair for results, starts in defining for pair in zip(starts, results, strict=True))
            self.defined_at.update((result, start) for start, result in reversed(every))
            self.redefinitions = [start for start, result in every if self.defined_at[result] != start]

    def _lay_out(self, batch: Batch, plan: Plan, at: int) -> None:
        """Follow the plan from word `at`. Where the words decide what comes next, the batch splits."""
        for taken, step in enumerate(plan, 1):
            if at == batch.size:
                if step.quantifier:
                    continue
                return self._leave_raw(
                    batch, Severity.DAMAGED, f"{batch.opname} ends before its operand {step.name}", None
                )
            if step.shape == "id" or step.shape == "integer":
                stop = batch.size if step.quantifier == "*" else at + 1
                for word in range(at, stop):
                    batch.fields.append(Column(step, word, word + 1))
                at = stop
            else:
                return _SPLITTERS[step.shape](self, batch, step, at, plan[taken:])
        if at < batch.size and batch.understood:
            return self._leave_raw(batch, Severity.UNKNOWN, f"{batch.opname} has more words than operands", None)
        self.batches.append(batch)

    def _leave_raw(self, batch: Batch, severity: Severity, problem: str, at: int | None) -> None:
        """Leave the words raw from the operand at `at`, or else from the last operand found.

        The assembler takes a raw word into an instruction only in place of an operand that it expects.
        """
        if at is None:
            at = max((field.start for field in batch.fields if field.step.name != "result"), default=0)
        batch.add_fault(severity, problem, at if batch.result_at < batch.size else 0)
        self.batches.append(batch)

    def _enumerant(self, batch: Batch, step: PlanStep, at: int, rest: Plan) -> None:
        if step.quantifier == "*":  # No kind that repeats has parameters.
            for values, part in batch.split([tuple(batch.words[s + at : s + batch.size]) for s in batch.starts]):
                for word, value in enumerate(values, at):
                    _add_enumerant(part, step, word, value)
                self.batches.append(part)
            return
        for value, part in batch.split(batch.column(at)):
            # Nothing can be located past an unknown enumerant that may have parameters.
            is_clear = _add_enumerant(part, step, at, value) or not step.schema.kind.has_parameters
            self._lay_out(part, plans.parameter_plan(step.schema, value) + (rest if is_clear else ()), at + 1)

    def _string(self, batch: Batch, step: PlanStep, at: int, rest: Plan) -> None:
        strings = self.strings(batch, at)
        keys = [
            (at + len(string) // WORD_BYTES + 1, self._exact and not self._is_plain_text(string, start + at))
            for string, start in zip(strings, batch.starts, strict=True)
        ]
        for (stop, odd), part in batch.split(keys):
            if stop > part.size:
                self._leave_raw(part, Severity.DAMAGED, f"{part.opname} ends inside its string {step.name}", at)
                continue
            part.fields.append(Column(step, at, stop))
            if odd:
                part.add_fault(Severity.ODD, "not UTF-8, or not padded with zeros", at)
            self._lay_out(part, rest, stop)

    def _is_plain_text(self, string: bytes, word_offset: int) -> bool:
        """Whether an editor can show the string, and its last word holds nothing more."""
        end = WORD_BYTES * word_offset + len(string)
        padding = self._bytes[end : end + WORD_BYTES - end % WORD_BYTES]
        return not any(padding) and string.decode(errors="ignore").encode() == string

    def _float(self, batch: Batch, step: PlanStep, at: int, rest: Plan) -> None:
        batch.fields.append(Column(step, at, at + 1, FLOAT))
        self._lay_out(batch, rest, at + 1)

    def _number(self, batch: Batch, step: PlanStep, at: int, rest: Plan) -> None:
        for number, part in self._by_literal_type(batch, step):
            self._place_numbers(part, (step,), number, at, 1)

    def _pairs(self, batch: Batch, step: PlanStep, at: int, rest: Plan) -> None:
        first = step.parts[0]
        if first.shape == "number":
            for number, part in self._by_literal_type(batch, first):
                pair_words = number.literal_words + 1 if number else 1
                self._place_numbers(part, step.parts, number, at, -(-(part.size - at) // pair_words))
        else:
            self._lay_out(batch, step.parts * -(-(batch.size - at) // 2), at)

    def _by_literal_type(self, batch: Batch, step: PlanStep) -> list[tuple[NumberType | None, Batch]]:
        types = map(self._definitions.literal_type, repeat(step.schema), batch.deciding_ids(), batch.starts)
        return batch.split(list(types))

    def _place_numbers(self, batch: Batch, steps: Plan, number: NumberType | None, at: int, count: int) -> None:
        """End a batch with `count` numbers, each followed by its label if it is the case of a switch."""
        if not number or not number.is_supported:
            return self._leave_raw(batch, Severity.UNKNOWN, f"{batch.opname} has a literal of an unknown type", at)
        width, first_field = number.literal_words, len(batch.fields)
        stride = width + len(steps) - 1
        if at + count * stride != batch.size:
            return self._leave_raw(batch, Severity.DAMAGED, f"{batch.opname} has the wrong length for {number}", at)
        for start in range(at, batch.size, stride):
            batch.fields.append(Column(steps[0], start, start + width, number))
            batch.fields += [Column(label, start + width, start + stride) for label in steps[1:]]
        if not self._exact:
            return self.batches.append(batch)
        columns = [batch.bits(field.start, field.stop) for field in batch.fields[first_field :: len(steps)]]
        survive = [all(survives_as_text(number, bits) for bits in row) for row in zip(*columns, strict=True)]
        for plain, part in batch.split(survive):
            if not plain:
                part.add_fault(Severity.ODD, f"bits are set beyond those of {number}", at)
            self.batches.append(part)

    def _callee(self, batch: Batch, step: PlanStep, at: int, rest: Plan) -> None:
        set_names = map(self._definitions.import_name, batch.deciding_ids(), batch.starts)
        for (set_name, number), part in batch.split(list(zip(set_names, batch.column(at), strict=True))):
            instruction_set = named_set(set_name or "")
            info = instruction_set.find(number) if instruction_set else None
            part.fields.append(Column(step, at, at + 1, info.opname if info else str(number)))
            if set_name is None:
                part.add_fault(Severity.UNKNOWN, f"the set of an {part.opname} is not imported before it", at)
            elif not info and not is_nonsemantic(set_name):
                part.add_fault(Severity.UNKNOWN, f"instruction {number} of {set_name[:80]!r} is unknown", at)
            self._lay_out(part, callee_plan(set_name or "", info, rest), at + 1)


_SPLITTERS: dict[Shape, Callable[[DecodedBinary, Batch, PlanStep, int, Plan], None]] = {
    "enumerant": DecodedBinary._enumerant,
    "string": DecodedBinary._string,
    "float": DecodedBinary._float,
    "number": DecodedBinary._number,
    "pair": DecodedBinary._pairs,
    "callee": DecodedBinary._callee,
}


def _by_first_word(binary: Binary) -> list[Batch]:
    words, groups = binary.words, defaultdict(list)
    for start in binary.starts[:-1]:
        groups[words[start]].append(start)
    return [Batch(words, starts, [], None) for starts in groups.values()]


@lru_cache(maxsize=4096)
def _leading_fields(opcode: int, size: int) -> tuple[list[Column], Plan]:
    """The single words with which every such instruction begins, and the rest of its plan."""
    plan = text_plan(opcode)
    single = takewhile(lambda step: step.shape in ("id", "integer") and step.quantifier != "*", plan[: size - 1])
    fields = [Column(step, at, at + 1) for at, step in enumerate(single, 1)]
    return fields, plan[len(fields) :]


def _add_enumerant(batch: Batch, step: PlanStep, at: int, value: int) -> bool:
    """Tells whether the grammar knows it."""
    kind = step.schema.kind
    text = _enumerant_text(kind, value)
    batch.fields.append(Column(step, at, at + 1, text))
    if text is None:
        batch.add_fault(Severity.UNKNOWN, f"{kind.name} {value:{'#x' if kind.is_mask else 'd'}} is unknown", at)
    return text is not None


@lru_cache(maxsize=4096)
def _enumerant_text(kind: OperandKind, value: int) -> str | None:
    if not kind.is_mask or not value:
        return kind.names.get(value)
    selected = kind.selected(value)
    return "|".join(one.name for one in selected) if len(selected) == value.bit_count() else None
