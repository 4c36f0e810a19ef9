"""Turns batches into the text of their instructions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat

from spvbin.assembly.batches import Batch, Decoded, Field
from spvbin.assembly.literals import format_number, format_string
from spvbin.assembly.options import Options
from spvbin.schema.plans import Shape

INDENT_COLUMNS = 15

RESET = "\x1b[0m"
GREY, RED, GREEN, YELLOW, BLUE = (f"\x1b[{code}m" for code in ("1;30", "31", "32", "33", "34"))

# spirv-dis resets after every operand, even where a literal has just done so.
_PAINT = {
    Shape.ID: f"{YELLOW}{{}}{RESET}",
    Shape.INTEGER: f"{RED}{{}}{RESET}{RESET}",
    Shape.FLOAT: f"{RED}{{}}{RESET}{RESET}",
    Shape.NUMBER: f"{RED}{{}}{RESET}{RESET}",
    Shape.CALLEE: f"{RED}{{}}{RESET}",
    Shape.ENUMERANT: f"{{}}{RESET}",
    Shape.STRING: f"{{}}{RESET}",
}


class _IdTexts(dict[int, str]):
    def __missing__(self, id: int) -> str:
        return f"%{id}"


class Printer:
    def __init__(self, decoded: Decoded, names: Mapping[int, str], options: Options) -> None:
        self.ids = _IdTexts({id: f"%{id}" for id in decoded.defined_at})
        self.ids.update({id: f"%{name}" for id, name in names.items()})
        self.indent = "" if options.no_indent else " " * INDENT_COLUMNS
        self._decoded = decoded
        self._options = options

    def lines(self) -> list[str]:
        """One for each instruction, in module order."""
        lines = [""] * len(self._decoded.rows)
        for batch in self._decoded.batches:
            for place, line in zip(batch.places, self._batch_lines(batch), strict=False):
                lines[place] = line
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
            if field.step.name == "result":
                continue
            if field.start < raw_from or (field.start > raw_from and field.step.shape is Shape.ID):
                columns.append(self._painted(self.column(batch, field), field))
            else:
                columns += _raw(batch, field.start, field.stop, field.step.shape is not Shape.ENUMERANT)
        if batch.fault:
            columns += _raw(batch, batch.fields[-1].stop if batch.fields else 1, batch.size, True)
        return columns

    def column(self, batch: Batch, field: Field) -> Iterable[str]:
        """The text of one field, for each instruction."""
        shape = field.step.shape
        if shape is Shape.ID:
            return map(self.ids.__getitem__, batch.column(field.start))
        if shape is Shape.INTEGER:
            return map(str, batch.column(field.start))
        if shape is Shape.STRING:
            return map(self._quoted, self._decoded.strings(batch, field.start))
        if shape is Shape.NUMBER or shape is Shape.FLOAT:
            return map(format_number, repeat(field.meaning), batch.bits(field.start, field.stop))
        return repeat(field.meaning)

    def _batch_lines(self, batch: Batch) -> Iterator[str]:
        if self.is_opaque(batch):
            return map(self._opaque_line, repeat(batch), batch.rows)
        head: list[Iterable[str]] = [repeat(f"{self.indent}{batch.opname}")]
        for field in batch.fields[:2]:
            if field.step.name == "result":
                results = map(str.rjust, self.column(batch, field), repeat(len(self.indent) - len(" = ")))
                painted = map(f"{BLUE}{{}}{RESET}".format, results) if self._options.color else results
                head = [painted, repeat(f"= {batch.opname}")]
        return map(" ".join, zip(*head, *self.operands(batch), strict=False))

    def _opaque_line(self, batch: Batch, words: tuple[int, ...]) -> str:
        operands = "".join(f" {word}" for word in words[1:])
        note = "ID bound may be incorrect after reassembly"
        if self._options.lossless and batch.fault:
            note = batch.fault.problem
        return f"{self.indent}OpUnknown({batch.opcode}, {batch.size}){operands}  ; note: {note}"

    def _quoted(self, string: bytes) -> str:
        text = format_string(string.decode(errors="surrogateescape"))
        if self._options.lossless:  # With no CRLF of its own, the text survives a change of line endings.
            text = text.replace("\r\n", "\r\\\n")
        return f'"{GREEN}{text}{RESET}"' if self._options.color else f'"{text}"'

    def _painted(self, column: Iterable[str], field: Field) -> Iterable[str]:
        if not self._options.color:
            return column
        is_operation = field.step.shape is Shape.ENUMERANT and field.step.schema.kind.name.startswith("Literal")
        return map(_PAINT[Shape.CALLEE if is_operation else field.step.shape].format, column)


def _raw(batch: Batch, start: int, stop: int, hexadecimal: bool) -> list[Iterable[str]]:
    return [map(("!{:#x}" if hexadecimal else "!{}").format, batch.column(at)) for at in range(start, stop)]
