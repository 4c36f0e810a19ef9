"""Turns batches into the text of their instructions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat

from spvbin.assembly.batches import Batch, Decoded, Field
from spvbin.assembly.literals import format_numbers, format_string
from spvbin.assembly.options import Options

INDENT_COLUMNS = 15

RESET = "\x1b[0m"
GREY, RED, GREEN, YELLOW, BLUE = (f"\x1b[{code}m" for code in ("1;30", "31", "32", "33", "34"))

# spirv-dis resets after every operand, even where a literal has just done so.
_PAINT = {
    "id": f"{YELLOW}{{}}{RESET}",
    "integer": f"{RED}{{}}{RESET}{RESET}",
    "float": f"{RED}{{}}{RESET}{RESET}",
    "number": f"{RED}{{}}{RESET}{RESET}",
    "callee": f"{RED}{{}}{RESET}",
    "enumerant": f"{{}}{RESET}",
    "string": f"{{}}{RESET}",
}


class _IdTexts(dict[int, str]):
    def __missing__(self, id: int) -> str:
        return f"%{id}"


class Printer:
    def __init__(self, decoded: Decoded, names: Mapping[int, str], options: Options) -> None:
        # The bound is only a claim, so it does not size the table alone.
        small = range(min(decoded.header.bound, len(decoded.binary.words)))
        self.ids = _IdTexts(zip(small, [f"%{id}" for id in small], strict=True))
        self.ids.update({id: f"%{name}" for id, name in names.items()})
        self.indent = "" if options.no_indent else " " * INDENT_COLUMNS
        self._decoded = decoded
        self._options = options

    def lines(self) -> list[str]:
        """The text of each instruction at the index of its first word; the other items are empty."""
        lines = [""] * self._decoded.binary.starts[-1]
        for batch in self._decoded.batches:
            for start, line in zip(batch.starts, self._batch_lines(batch), strict=False):
                lines[start] = line
        return lines

    def is_opaque(self, batch: Batch) -> bool:
        """Whether it prints as OpUnknown."""
        if not batch.fault:
            return False
        return not batch.fault.raw_from or (self._options.handle_unknown_opcodes and not self._options.lossless)

    def operands(self, batch: Batch, first: int = 0) -> list[Iterable[str]]:
        """A column of text for each operand from field `first` on, apart from the result."""
        raw_from = batch.fault.raw_from if batch.fault else batch.size
        columns: list[Iterable[str]] = []
        for field in batch.fields[first:]:
            if field.start == batch.result_at:
                continue
            if field.start < raw_from or (field.start > raw_from and field.step.shape == "id"):
                column = self.column(batch, field)
                columns.append(_painted(column, field) if self._options.color else column)
            else:
                columns += _raw(batch, field.start, field.stop, field.step.shape != "enumerant")
        if batch.fault:
            columns += _raw(batch, batch.fields[-1].stop if batch.fields else 1, batch.size, True)
        return columns

    def column(self, batch: Batch, field: Field) -> Iterable[str]:
        """The text of one field, for each instruction."""
        shape = field.step.shape
        if shape == "id":
            return self._id_column(batch, field.start)
        if shape == "integer":
            return map(str, batch.column(field.start))
        if shape == "string":
            return map(self._quoted, self._decoded.strings(batch, field.start))
        if shape == "number" or shape == "float":
            return format_numbers(field.meaning, batch.bits(field.start, field.stop))
        return repeat(field.meaning)

    def _id_column(self, batch: Batch, at: int) -> list[str]:
        ids, words = self.ids, batch.words
        return [ids[words[start + at]] for start in batch.starts]

    def _batch_lines(self, batch: Batch) -> Iterator[str]:
        if self.is_opaque(batch):
            return map(self._opaque_line, repeat(batch), batch.starts)
        if not batch.result_at:
            return map(" ".join, zip(repeat(f"{self.indent}{batch.opname}"), *self.operands(batch), strict=False))
        results = map(str.rjust, self._id_column(batch, batch.result_at), repeat(len(self.indent) - len(" = ")))
        if self._options.color:
            results = map(f"{BLUE}{{}}{RESET}".format, results)
        return map(" ".join, zip(results, repeat(f"= {batch.opname}"), *self.operands(batch), strict=False))

    def _opaque_line(self, batch: Batch, start: int) -> str:
        operands = "".join(f" {word}" for word in batch.words[start + 1 : start + batch.size])
        note = "ID bound may be incorrect after reassembly"
        if self._options.lossless and batch.fault:
            note = batch.fault.problem
        return f"{self.indent}OpUnknown({batch.opcode}, {batch.size}){operands}  ; note: {note}"

    def _quoted(self, string: bytes) -> str:
        text = format_string(string.decode(errors="surrogateescape"))
        if self._options.lossless:  # With no CRLF of its own, the text survives a change of line endings.
            text = text.replace("\r\n", "\r\\\n")
        return f'"{GREEN}{text}{RESET}"' if self._options.color else f'"{text}"'


def _painted(column: Iterable[str], field: Field) -> Iterable[str]:
    is_operation = field.step.shape == "enumerant" and field.step.schema.kind.name.startswith("Literal")
    return map(_PAINT["callee" if is_operation else field.step.shape].format, column)


def _raw(batch: Batch, start: int, stop: int, hexadecimal: bool) -> list[Iterable[str]]:
    return [map(("!{:#x}" if hexadecimal else "!{}").format, batch.column(at)) for at in range(start, stop)]
