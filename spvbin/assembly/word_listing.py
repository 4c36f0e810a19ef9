"""`dis --format words`: each word in hex, beside the field that it encodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from spvbin.assembly.batches import Batch, Decoded
from spvbin.assembly.printer import Printer
from spvbin.assembly.remarks import header_lines

_WORDS_A_LINE = 4

# The first word and the end of a part of an instruction, and what it says.
_Part = tuple[int, int, str]


def word_lines(decoded: Decoded, printer: Printer, starts: Sequence[int]) -> Iterator[str]:
    """The lines for the header, the instructions at these word offsets, and any padding after them."""
    words = decoded.binary.words
    parts_at: dict[int, Sequence[_Part]] = {}
    for batch in decoded.batches:
        parts_at.update(zip(batch.starts, zip(*_parts(batch, printer), strict=True), strict=True))
    for at, comment in enumerate(header_lines(decoded.header)):
        yield from _lines(words, at, at + 1, comment.removeprefix("; "))
    for start in starts:
        for first, stop, text in parts_at[start]:
            yield from _lines(words, start + first, start + stop, text)
    if len(starts) == len(parts_at):
        yield from _lines(words, decoded.binary.starts[-1], len(words), "padding")


def _parts(batch: Batch, printer: Printer) -> Iterator[list[_Part]]:
    """For each part of an instruction, its extent and text in every instruction of the batch."""
    count = len(batch.starts)
    yield [(0, 1, f"{batch.opname or 'OpUnknown'} (opcode {batch.opcode}, word count {batch.size})")] * count
    for field in batch.fields:
        unknown = field.step.shape == "enumerant" and field.meaning is None
        values = map(str, batch.column(field.start)) if unknown else printer.column(batch, field)
        texts = (f"  {field.step.name} = {value}" for value, _ in zip(values, batch.starts, strict=False))
        yield [(field.start, field.stop, text if text.isprintable() else repr(text)[1:-1]) for text in texts]
    yield [(batch.fields[-1].stop if batch.fields else 1, batch.size, "  (not understood)")] * count


def _lines(words: Sequence[int], start: int, stop: int, text: str) -> Iterator[str]:
    for at in range(start, stop, _WORDS_A_LINE):
        hexadecimal = " ".join(f"{word:08x}" for word in words[at : min(at + _WORDS_A_LINE, stop)])
        yield f"{at:6}  {hexadecimal:{9 * _WORDS_A_LINE}} {text if at == start else ''}".rstrip()
