"""`dis --format words`: each word in hex, beside the field that it encodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from spvbin.assembly.batches import Batch, Decoded
from spvbin.assembly.printer import Printer
from spvbin.assembly.remarks import header_lines
from spvbin.module import Header
from spvbin.schema.layout import HEADER_WORDS
from spvbin.schema.plans import Shape

_WORDS_A_LINE = 4


def word_lines(decoded: Decoded, printer: Printer, count: int) -> list[str]:
    """The lines for the header and the first `count` instructions."""
    words, starts, _ = decoded.binary
    by_place: dict[int, list[str]] = {}
    for batch in decoded.batches:
        for place, parts in zip(batch.places, zip(*_parts(batch, printer), strict=False), strict=False):
            at = starts[place]
            by_place[place] = [
                line for start, stop, text in parts for line in _lines(words, at + start, at + stop, text)
            ]
    header = [line.removeprefix("; ") for line in header_lines(Header(*words[1:HEADER_WORDS]))]
    return [
        *chain.from_iterable(_lines(words, at, at + 1, text) for at, text in enumerate(header)),
        *chain.from_iterable(by_place[place] for place in range(count)),
        *(_lines(words, starts[-1], len(words), "padding") if count == len(by_place) else ()),
    ]


def _parts(batch: Batch, printer: Printer) -> Iterator[list[tuple[int, int, str]]]:
    """For each part of an instruction, its extent and text in every instruction of the batch."""
    count = len(batch.places)
    yield [(0, 1, f"{batch.opname or 'OpUnknown'} (opcode {batch.opcode}, word count {batch.size})")] * count
    for field in batch.fields:
        unknown = field.step.shape is Shape.ENUMERANT and field.meaning is None
        values = map(str, batch.column(field.start)) if unknown else printer.column(batch, field)
        texts = (f"  {field.step.name} = {value}" for value, _ in zip(values, batch.places, strict=False))
        yield [(field.start, field.stop, text if text.isprintable() else repr(text)[1:-1]) for text in texts]
    yield [(batch.fields[-1].stop if batch.fields else 1, batch.size, "  (not understood)")] * count


def _lines(words: Sequence[int], start: int, stop: int, text: str) -> Iterator[str]:
    for at in range(start, stop, _WORDS_A_LINE):
        hexadecimal = " ".join(f"{word:08x}" for word in words[at : min(at + _WORDS_A_LINE, stop)])
        yield f"{at:6}  {hexadecimal:{9 * _WORDS_A_LINE}} {text if at == start else ''}".rstrip()
