"""`dis --format words`: each word in hex, beside the field that it encodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from spvbin.assembly.batches import Batch, DecodedBinary
from spvbin.assembly.comments import header_lines
from spvbin.assembly.printer import InstructionPrinter
from spvbin.schema.instructions import UNKNOWN_OPNAME

_WORDS_A_LINE = 4


def word_lines(decoded: DecodedBinary, printer: InstructionPrinter, end: int) -> Iterator[str]:
    """The lines for the header, the instructions before the word offset `end`, and any padding after them."""
    words, starts, _ = decoded.binary
    for at, comment in enumerate(header_lines(decoded.header)):
        yield from _lines(words, at, at + 1, comment.removeprefix("; "))
    for start in decoded.starts_before(end):
        yield from _instruction_lines(decoded.batch_at[start], start, printer)
    if end == starts[-1]:
        yield from _lines(words, end, len(words), "padding")


def _instruction_lines(batch: Batch, start: int, printer: InstructionPrinter) -> Iterator[str]:
    words, at, opname = batch.words, start + 1, batch.opname or UNKNOWN_OPNAME
    yield from _lines(words, start, at, f"{opname} (opcode {batch.opcode}, word count {batch.size})")
    for field in () if printer.is_opaque(batch) else batch.fields:
        first, at = start + field.start, start + field.stop
        value = printer.id_text(words[first]) if field.step.shape == "id" else printer.text(first, at)
        shown = value if value.isprintable() else repr(value)[1:-1]
        yield from _lines(words, first, at, f"  {field.step.name} = {shown}")
    yield from _lines(words, at, start + batch.size, "  (not understood)")


def _lines(words: Sequence[int], start: int, stop: int, text: str) -> Iterator[str]:
    for at in range(start, stop, _WORDS_A_LINE):
        hexadecimal = " ".join(f"{word:08x}" for word in words[at : min(at + _WORDS_A_LINE, stop)])
        yield f"{at:6}  {hexadecimal:{9 * _WORDS_A_LINE}} {text if at == start else ''}".rstrip()
