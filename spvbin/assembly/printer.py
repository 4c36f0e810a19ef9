"""Turns batches into the text of their instructions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import repeat

from spvbin.assembly.batches import Batch, Column, DecodedBinary
from spvbin.assembly.literals import format_numbers, format_string
from spvbin.assembly.options import ListingOptions
from spvbin.schema.layout import HEADER_WORDS

INDENT_COLUMNS = 15

_BOUND_NOTE = "ID bound may be incorrect after reassembly"

RESET = "\x1b[0m"
GREY, RED, GREEN, YELLOW, BLUE = (f"\x1b[{code}m" for code in ("1;30", "31", "32", "33", "34"))

# What goes before and after an operand. spirv-dis resets after each, even where a literal has just done so.
_PAINT = {
    "id": (YELLOW, RESET),
    "integer": (RED, RESET * 2),
    "float": (RED, RESET * 2),
    "number": (RED, RESET * 2),
    "callee": (RED, RESET),
    "enumerant": ("", RESET),
    "string": ("", RESET),
}


class _IdCells(dict[int, str]):
    def __missing__(self, id: int) -> str:
        cell = self[id] = f" %{id}"
        return cell


def _cells_as_ids(decoded: DecodedBinary, names: Mapping[int, str]) -> list[str]:
    """A list serves the ids below the bound, as far as the size of the file bears that claim out."""
    words = decoded.binary.words
    limit = min(decoded.header.bound, len(words))
    near, far = [f" %{id}" for id in range(limit)], _IdCells()
    for id, name in names.items():
        (near if id < limit else far)[id] = f" %{name}"
    return [near[word] if word < limit else far[word] for word in words]


@lru_cache(maxsize=1024)
def _integer_cell(value: int) -> str:
    return f" {value}"


class InstructionPrinter:
    """Keeps a cell of text for each word; joined, they are the listing.

    Most words are ids, so every word is first taken for one, and each batch then puts its other operands right.
    An operand's cell begins with a space, and an instruction's first cell with a line break.
    """

    def __init__(self, decoded: DecodedBinary, names: Mapping[int, str], options: ListingOptions) -> None:
        self.indent = "" if options.no_indent else " " * INDENT_COLUMNS
        self._decoded = decoded
        self._options = options
        self._names = names
        self._cells = _cells_as_ids(decoded, names)
        for batch in decoded.batches:
            self._print_operands(batch)
        self._print_heads()
        for batch in filter(self.is_opaque, [batch for batch in decoded.batches if batch.fault]):
            self._print_opaque(batch)

    def whole_text(self, before: str, end: int) -> str:
        """`before`, then a line for each instruction up to the word offset `end`. This uses the printer up."""
        cells = self._cells
        del cells[end:]
        cells[:HEADER_WORDS] = [before] + [""] * (HEADER_WORDS - 1)
        if end > HEADER_WORDS:
            cells[HEADER_WORDS] = cells[HEADER_WORDS].removeprefix("\n")
            cells.append("\n")
        return "".join(cells)

    def text(self, start: int, stop: int) -> str:
        """Of the words between two offsets, less the space or line break before them."""
        return "".join(self._cells[start:stop])[1:]

    def id_text(self, id: int) -> str:
        return f"%{self._names.get(id, id)}"

    def is_opaque(self, batch: Batch) -> bool:
        """Whether it prints as OpUnknown."""
        if not batch.fault:
            return False
        return not batch.fault.raw_from or (self._options.handle_unknown_opcodes and not self._options.lossless)

    def _print_operands(self, batch: Batch) -> None:
        for field in batch.fields:
            if field.step.shape != "id":
                self._put(batch, field.start, field.stop, self._operands(batch, field))
        if self._options.color:
            self._paint(batch)
        if batch.fault:
            self._print_raw_words(batch, batch.fault.raw_from)

    def _print_heads(self) -> None:
        """Put each result before its opcode. Going in module order spares the processor's cache."""
        words, starts, _ = self._decoded.binary
        before, after = (f"\n{BLUE}", RESET) if self._options.color else ("\n", "")
        heads = {
            words[batch.starts[0]]: (batch.result_at, f"{after} = {batch.opname}")
            if 0 < batch.result_at < batch.size
            else (0, f"\n{self.indent}{batch.opname}")
            for batch in self._decoded.batches
        }
        cells, width = self._cells, len(self.indent) - len(" = ")
        margins = [before + " " * (width - length) for length in range(width + 1)]
        for start in starts[:-1]:
            result_at, opcode = heads[words[start]]
            if not result_at:
                cells[start] = opcode
                continue
            result, cells[start + result_at] = cells[start + result_at], ""
            if len(result) <= width:
                cells[start] = f"{margins[len(result)]}{result}{opcode}"
            else:  # There is no room for the cell's own space.
                cells[start] = f"{before}{result[1:]}{opcode}"

    def _operands(self, batch: Batch, field: Column) -> Iterable[str]:
        match field.step.shape:
            case "enumerant" | "callee":
                return repeat(f" {field.meaning}")
            case "integer":
                return map(_integer_cell, batch.column(field.start))
            case "string":
                return map(self._quoted, self._decoded.strings(batch, field.start))
        return [f" {text}" for text in format_numbers(field.meaning, batch.bits(field.start, field.stop))]

    def _put(self, batch: Batch, first: int, stop: int, column: Iterable[str]) -> None:
        """Let a column of texts stand for the words from `first` to `stop` of each instruction."""
        cells = self._cells
        for start, text in zip(batch.starts, column, strict=False):
            cells[start + first] = text
        if stop > first + 1:
            blanks = [""] * (stop - first - 1)
            for start in batch.starts:
                cells[start + first + 1 : start + stop] = blanks

    def _quoted(self, string: bytes) -> str:
        text = format_string(string.decode(errors="surrogateescape"))
        if self._options.lossless:  # With no CRLF of its own, the text survives a change of line endings.
            text = text.replace("\r\n", "\r\\\n")
        return f' "{GREEN}{text}{RESET}"' if self._options.color else f' "{text}"'

    def _paint(self, batch: Batch) -> None:
        for step, at, _, _ in batch.fields:
            if at != batch.result_at:
                is_operation = step.shape == "enumerant" and step.schema.kind.name == "LiteralSpecConstantOpInteger"
                before, after = _PAINT["callee" if is_operation else step.shape]
                self._put(batch, at, at + 1, [f" {before}{self._cells[s + at][1:]}{after}" for s in batch.starts])

    def _print_raw_words(self, batch: Batch, raw_from: int) -> None:
        """After the first raw word the assembler knows no operand by name, but it still knows ids."""
        shapes = {field.start: field.step.shape for field in batch.fields}
        for at in range(raw_from, batch.size):
            if at == raw_from or shapes.get(at) != "id":
                spelling = " !{}" if shapes.get(at) in ("id", "enumerant", "callee", "integer") else " !{:#x}"
                self._put(batch, at, at + 1, map(spelling.format, batch.column(at)))

    def _print_opaque(self, batch: Batch) -> None:
        note = batch.fault.problem if batch.fault and self._options.lossless else _BOUND_NOTE
        head = f"\n{self.indent}OpUnknown({batch.opcode}, {batch.size})"
        operands = ("".join(f" {word}" for word in batch.words[s + 1 : s + batch.size]) for s in batch.starts)
        self._put(batch, 0, batch.size, [f"{head}{words}  ; note: {note}" for words in operands])
